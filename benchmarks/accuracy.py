"""Error and coverage on the published designs, and correct digits on NIST's problems.

The NIST table needs the linear least squares files of its Statistical Reference Datasets, in the
folder given as the first argument.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from plmx import IncrementalOLS, OnlinePLM
from plmx.datasets import plm_case
from tests.nist import PROBLEMS, read_problem
from tests.tables import blocks, streamed


def coverage():
    for number, n_rows, repeats in [
        (1, 500, 1000),
        (2, 500, 1000),
        (3, 2000, 300),
        (2, 1_000_000, 200),
    ]:
        case, rng, results = plm_case(number), np.random.default_rng(number), []
        grid = case.grid()
        for _ in range(repeats):
            model = OnlinePLM(case.formula).fit(case.sample(n_rows, rng))
            slopes, band, g = model.coef_table()[1:], model.predict_interval(grid), case.g(grid)
            results.append(
                [
                    np.mean((band.estimate - g) ** 2),
                    np.mean((slopes.lower < case.beta) & (case.beta < slopes.upper)),
                    np.mean((band.lower < g) & (g < band.upper)),
                ]
            )
        error, *covered = np.mean(results, axis=0)
        yield (
            str(number),
            f"{n_rows:,}",
            f"{repeats:,}",
            f"{error:.2g}",
            *(f"{own:.3f}" for own in covered),
        )


def methods():
    case = plm_case(2)
    parts, grid = blocks(case.sample(1_000_000, 0), 200), case.grid()
    for method, rule in (("pooled", "gcv"), ("blockwise", "cv")):
        model = OnlinePLM(case.formula, method=method, bandwidth=rule).fit(iter(parts))
        error = np.mean((model.predict(grid) - case.g(grid)) ** 2)
        yield f"`{method}`, `{rule}`", f"{error:.2g}"


def digits(folder):
    for name in PROBLEMS:
        formula, frame, certified = read_problem(folder, name)
        models = IncrementalOLS(formula).fit(frame), streamed(IncrementalOLS(formula), frame, 7)
        errors = [np.abs(own.coef_table().estimate / certified[:, 0] - 1).max() for own in models]
        yield name, *(f"{-np.log10(max(own, 1e-15)):.1f}" for own in errors)


if __name__ == "__main__":
    print_table(["Case", "Rows", "Samples", "MSE of g", "β covered", "g covered"], coverage())
    print_table(["Method", "MSE of g"], methods())
    if len(sys.argv) > 1:
        print_table(["Problem", "Whole", "In blocks of 7"], digits(Path(sys.argv[1])))
