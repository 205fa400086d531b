"""Data for additive models, and a slow twin of their design."""

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.special import expit


def bumps(x):
    """A standard test function, from Gu and Wahba (1991)."""
    return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10


def responses(n_rows=600, seed=0):
    """One predictor, with a response named for each family."""
    rng = np.random.default_rng(seed)
    x, (a, b), c = rng.normal(size=n_rows), rng.random((2, n_rows)), rng.beta(2, 5, n_rows)
    g, h = rng.integers(0, 3, n_rows), rng.integers(0, 25, n_rows)
    truth = 0.3 * x + np.sin(6 * a) + 2 * a * b * (g == 0) + b**2 + 0.3 * rng.normal(size=25)[h]
    mean, trials = np.exp(0.7 * truth), rng.integers(1, 20, n_rows)
    return pd.DataFrame(
        {
            "x": x,
            "a": a,
            "b": b,
            "c": c,
            "g": pd.Categorical(np.array(list("pqr"))[g]),
            "h": pd.Categorical(h.astype(str)),
            "w": rng.uniform(0.5, 2, n_rows),
            "o": 0.2 * rng.normal(size=n_rows),
            "trials": trials,
            "y": rng.normal(truth, 0.5),
            "poisson": rng.poisson(mean),
            "binary": rng.binomial(1, expit(truth - 0.5)),
            "share": rng.binomial(trials, expit(truth)) / trials,
            "gamma": rng.gamma(3, mean / 3),
            "spread": rng.poisson(rng.gamma(2, 2 * mean)),
            "tweedie": rng.gamma(rng.poisson(mean**0.5), mean**0.5),
        }
    )


def spline_twin(breaks, x, derivative=0):
    """Clamped cubic B-splines, straight beyond their ends."""
    splines = BSpline(np.r_[[breaks[0]] * 3, breaks, [breaks[-1]] * 3], np.eye(len(breaks) + 2), 3)
    inside = np.clip(x, breaks[0], breaks[-1])
    return (
        splines(inside, derivative) + (not derivative) * splines(inside, 1) * (x - inside)[:, None]
    )


def row_products(*matrices):
    """The tensor product of each row, with the last matrix's columns varying fastest."""
    total = np.ones((len(matrices[0]), 1))
    for matrix in matrices:
        total = (total[:, :, None] * matrix[:, None, :]).reshape(len(total), -1)
    return total
