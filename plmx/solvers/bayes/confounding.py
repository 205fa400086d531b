"""Finds linear columns whose own dependence on u has the shape of f.

The prior shrinks f, and a column x = h(u) + noise takes up whatever part of f it shrinks along h.
That biases x's slope, by a standard error or more when f is rough and the rows are few.
This is known as regularisation-induced confounding. The remedy here is a flat prior on f's
component along the estimate of h, which depends on x and u alone.
"""

import numpy as np

from plmx.arrays import Floats
from plmx.design.triangular import inverse_factor
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.ridge import Ridge, partialled

_MOST_COLUMNS = 10
# Shapes are freed if f has more of one than the prior expects. A test at a usual level would miss
# a likeness that biases a slope by half a standard error.
_LEAST_SCORE = 1.0


def shared_shapes(
    matrix: Floats,
    n_slopes: int,
    n_flat: int,
    root: Floats,
    estimate: Floats,
    ratio: float,
    df: int,
    log_ratios: tuple[float, float],
    frees_all: bool,
) -> tuple[list[int], Floats]:
    """The confounded columns, and orthonormal coefficients of the features that span their h.

    `matrix` is the centred cross-product of the slopes' columns, the trend and the features.
    Under the plain prior, the coefficients over the noise's standard deviation have the mean
    `estimate` and the covariance root'root. `frees_all` is as in `Settings`.
    """
    n_features = len(matrix) - n_flat
    variances = (root**2).sum(axis=0)
    edf = n_features - variances[n_flat:].sum() / ratio
    # The share of each column that the features explain is about edf/df by chance.
    alone = (inverse_factor(matrix[:n_flat, :n_flat]) ** 2).sum(axis=0)
    explained = df * (1 - alone / variances[:n_flat])[:n_slopes]
    columns = np.flatnonzero(explained > edf + 4 * np.sqrt(2 * max(edf, 1.0)))
    if not len(columns):
        return [], np.empty((n_features, 0))

    order = np.r_[n_slopes : len(matrix), columns]
    rest = partialled(matrix[np.ix_(order, order)], n_flat - n_slopes)
    ridge, shapes = Ridge(rest[:n_features, :n_features], df), []
    for cross, total in zip(rest[n_features:], rest.diagonal()[n_features:], strict=True):
        own = ridge.best_log_ratio(cross[:n_features], total, 1e-14 * total, Prior(), log_ratios)
        shapes.append(ridge.coefficients(cross[:n_features], np.exp(own)))
    directions = np.array(shapes).T / np.linalg.norm(shapes, axis=1)

    # The squared score of f's component along each, which is chi-squared under the plain prior.
    information = ratio - ((root[n_flat:, n_flat:] @ directions) ** 2).sum(axis=0)
    scores = (estimate[n_flat:] @ directions) ** 2 / np.maximum(information, 1e-6 * ratio)
    strongest = np.argsort(-scores)[: min(_MOST_COLUMNS, df // 10)]
    if frees_all:
        # With one shape free, the rest of f is shrunk harder, which would bias the other columns.
        chosen = np.sort(strongest)[: None if scores.max() > _LEAST_SCORE else 0]
    else:
        chosen = np.sort(strongest[scores[strongest] > 4 + 2 * np.log(len(columns))])
    return columns[chosen].tolist(), np.linalg.qr(directions[:, chosen])[0]


def with_flat_shapes(rest: Floats, shapes: Floats) -> Floats:
    """The cross-product `rest` of the features and the response, once the shapes are taken out."""
    cross = rest[:, :-1] @ shapes
    return partialled(np.block([[shapes.T @ cross[:-1], cross.T], [cross, rest]]), shapes.shape[1])
