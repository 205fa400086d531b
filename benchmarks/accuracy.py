"""Correct digits on NIST's problems.

This needs the linear least squares files of its Statistical Reference Datasets, in the folder given
as the first argument.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from plmx import IncrementalOLS
from tests.nist import PROBLEMS, read_problem
from tests.tables import streamed


def digits(folder):
    for name in PROBLEMS:
        formula, frame, certified = read_problem(folder, name)
        models = IncrementalOLS(formula).fit(frame), streamed(IncrementalOLS(formula), frame, 7)
        errors = [np.abs(own.coef_table().estimate / certified[:, 0] - 1).max() for own in models]
        yield name, *(f"{-np.log10(max(own, 1e-15)):.1f}" for own in errors)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print_table(["Problem", "Whole", "In blocks of 7"], digits(Path(sys.argv[1])))
