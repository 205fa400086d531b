import os

import pytest


@pytest.fixture(scope="session")
def r():
    """Runs R code. In CI a missing R is a failure, never a skip."""
    try:
        from r_compare.bridge import load, run

        load("np", "mgcv", "KernSmooth", "sandwich", "biglm", "MASS", "robustbase")
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"needs the R packages that `make test` installs: {error}")
    return run
