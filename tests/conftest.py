from pathlib import Path

import pandas as pd
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def chicago(shared_data):
    return pd.read_csv(shared_data / "chicago.csv")


@pytest.fixture(scope="session")
def plasma(shared_data):
    return pd.read_csv(shared_data / "plasma.csv")
