import numpy as np

from benchmarks.study.__main__ import main
from benchmarks.study.report import figures


def test_a_part_of_the_study_is_the_same_on_each_run(capsys):
    printed = []
    for _ in range(2):
        main(["gam", "--design", "clusters", "--scale", "0.02"])
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    (row,) = (line for line in printed[0].splitlines() if line.startswith("| clusters"))
    assert row.startswith("| clusters | 500 | cluster |")


def test_misses_are_marked_and_a_fit_is_the_unit_of_error():
    replicates = [{"slopes": np.full(4, index >= 10), "mean": 0.9} for index in range(100)]
    found = figures(replicates)
    assert found["Slopes"].text(judged=True) == "**0.900 (30)**"
    assert found["Slopes"].text(judged=False) == "0.900 (30)"
    assert found["Mean"].text(judged=True) == "0.900 (0)"
