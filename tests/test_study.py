import numpy as np
import pytest

from benchmarks.study.__main__ import main
from benchmarks.study.cells import Cell
from benchmarks.study.report import figures, samples
from benchmarks.study.sampling import sampled


def test_a_part_of_the_study_is_the_same_on_any_number_of_processes(capsys):
    printed = []
    for count in "12":
        main(["gam", "--design", "clusters", "--scale", "0.04", "--processes", count])
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert printed[0].startswith("\n## GAM\n\n### Common designs\n")
    (row,) = (line for line in printed[0].splitlines() if line.startswith("| clusters"))
    assert row.startswith("| clusters | 500 | cluster |")


def test_misses_are_marked_and_a_fit_is_the_unit_of_error():
    replicates = [{"slopes": np.full(4, index >= 10), "mean": 0.9} for index in range(100)]
    found = figures(replicates)
    assert found["Slopes"].text(judged=True) == "**0.900 (30)**"
    assert found["Slopes"].text(judged=False) == "0.900 (30)"
    assert found["Mean"].text(judged=True) == "0.900 (0)"


@pytest.mark.parametrize(
    ("wald_period", "smooth_period", "expected"),
    [(50, 50, "400"), (50, 14, "400 / 1,000"), (14, 50, "1,000 / 400"), (5, 5, "400")],
)
def test_more_samples_go_only_to_a_figure_in_doubt(wald_period, smooth_period, expected):
    def draw(parts, indices):
        tests = {"rows": ("wald_test", wald_period), "flat": ("smooth_test", smooth_period)}
        return [{tests[own][0]: j % tests[own][1] == 0 for own in parts} for j in indices]

    assert samples(sampled(Cell("", 1, "", 400, None, None, n_rounds=3), 1.0, draw)) == expected
