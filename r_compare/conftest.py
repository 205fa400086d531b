import os

import pytest


@pytest.fixture(scope="session")
def r():
    """Runs R code. In CI a missing R is a failure, never a skip."""
    try:
        from r_compare.session import load, run

        load("np", "mgcv", "KernSmooth", "sandwich")
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(
            f"needs R with np, mgcv, KernSmooth and sandwich, as `make test` builds: {error}"
        )
    return run
