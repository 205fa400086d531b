"""Least squares in which each s(t) is a sum of sines and cosines."""

import numpy as np
import pandas as pd

from plmx import PlmxError, TooFewRowsError
from plmx.plugin import Plugin, Solution


class HarmonicRegression(Plugin):
    """The summary is the number of rows, and the R of the QR factorisation of [X, y]."""

    def __init__(self, formula=None, *, period=1.0, n_harmonics=3, weights=None):
        self.formula = formula
        self.period = period
        self.n_harmonics = n_harmonics
        self.weights = weights

    def check_arguments(self):
        if not (self.period > 0 and self.n_harmonics >= 1):
            raise PlmxError("period must be positive, and n_harmonics at least 1.")

    def basis(self, z):
        if z.shape[1] != 1:
            raise PlmxError("A seasonal curve takes one variable.")
        angles = 2 * np.pi * (z / self.period % 1) * np.arange(1, self.n_harmonics + 1)
        return np.hstack([np.sin(angles), np.cos(angles)])

    def summarise(self, rows):
        weighted = rows.X.assign(y=rows.y).mul(np.sqrt(rows.weights), axis=0)
        return len(rows.y), _triangle(weighted)

    def combine(self, first, second):
        return first[0] + second[0], _triangle(pd.concat([first[1], second[1]]).fillna(0.0))

    def solve(self, summary, columns):
        n_rows, factor = summary
        X = factor.reindex(columns=columns, fill_value=0.0).to_numpy()
        y = factor["y"].to_numpy(copy=True)
        kept = _independent(X)
        df = n_rows - kept.sum()
        if df < 1:
            raise TooFewRowsError(f"{len(columns)} coefficients need more than {n_rows} rows.")
        q, r = np.linalg.qr(X[:, kept])
        inverse = np.linalg.inv(r)
        noise = np.sum((y - q @ (q.T @ y)) ** 2) / df
        coefficients, covariance = np.full(len(kept), np.nan), np.zeros((len(kept), len(kept)))
        coefficients[kept] = inverse @ (q.T @ y)
        covariance[np.ix_(kept, kept)] = noise * inverse @ inverse.T
        return Solution(coefficients, covariance, noise, df)


def _triangle(frame):
    return pd.DataFrame(np.linalg.qr(frame.to_numpy(), mode="r"), columns=frame.columns)


def _independent(X):
    """Which columns the earlier ones do not span."""
    span, kept = np.empty((len(X), 0)), np.zeros(X.shape[1], dtype=bool)
    for j, column in enumerate(X.T):
        rest = column - span @ (span.T @ column)
        rest -= span @ (span.T @ rest)
        kept[j] = np.linalg.norm(rest) > 1e-11 * np.linalg.norm(column)
        if kept[j]:
            span = np.column_stack([span, rest / np.linalg.norm(rest)])
    return kept
