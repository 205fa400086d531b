"""The scripts in examples/ run, and show what they are said to."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        names = runpy.run_path(str(EXAMPLES / name))
        assert len(list(tmp_path.glob("*.png"))) == 1
        return names

    yield run
    plt.close("all")


def test_wages(run):
    model = run("wages.py")["model"]
    assert model.coef_[0] == pytest.approx(0.084, abs=0.003)
    assert 1.3 < model.bandwidth_[0] < 3


def test_typical_wage(run):
    slopes = [own.estimate for own in run("typical_wage.py")["slopes"].values()]
    assert slopes[0] > slopes[1] > slopes[2] > 0


def test_bike_demand(run, shared_data):
    names = run("bike_demand.py", shared_data / "bike_hour.csv")
    assert names["forecast"].estimate.corr(names["unknown"].cnt) > 0.9
    assert names["covered"].mean() == pytest.approx(0.9, abs=0.04)


def test_typing_errors(run):
    names = run("typing_errors.py")
    assert set(names["diamonds"].y[names["worst"].index[:9]]) == {0, 31.8, 58.9}
