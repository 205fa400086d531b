"""The linear least squares problems of NIST's Statistical Reference Datasets."""

import numpy as np
import pandas as pd


def _polynomial(degree):
    return "y ~ " + " + ".join(f"I(x1^{power})" for power in range(1, degree + 1))


PROBLEMS = {
    "Filip": _polynomial(10),
    "Longley": "y ~ .",
    "NoInt1": "y ~ 0 + x1",
    "NoInt2": "y ~ 0 + x1",
    "Norris": _polynomial(1),
    "Pontius": _polynomial(2),
    **{f"Wampler{k}": _polynomial(5) for k in range(1, 6)},
}


def read_problem(folder, name):
    """The formula, the data, and the certified estimates and standard errors."""
    lines = (folder / f"{name}.dat").read_text().splitlines()
    certified = [line.split()[1:] for line in lines[30:60] if line.strip().startswith("B")]
    data = np.loadtxt(lines[60:])
    frame = pd.DataFrame(data, columns=["y", *(f"x{j}" for j in range(1, data.shape[1]))])
    return PROBLEMS[name], frame, np.array(certified, dtype=float)
