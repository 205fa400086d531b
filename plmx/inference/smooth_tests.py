"""Tests that a smooth is zero.

Each statistic is a weighted sum of chi-squared variables under the hypothesis, which is referred to
the F distribution with the same mean and variance.
"""

import numpy as np

from plmx.arrays import Floats
from plmx.inference.hypotheses import f_tail


def leading_test(
    estimate: Floats, covariance: Floats, working: Floats, gram: Floats, rank: float, df: float
) -> tuple[float, float, float]:
    """A Wald test on the `rank` directions in which the fitted curve varies most.

    The last has a fractional weight. The statistic uses the model's `working` covariance, since a
    sandwich is too noisy to invert, and `covariance` gives its spread.

    Returns F, its degrees of freedom and the p-value. See Wood
    (2013), On p-values for smooth components of an extended generalized additive model,
    Biometrika 100.
    """
    sizes, turns = np.linalg.eigh(gram)
    root = turns * np.sqrt(np.maximum(sizes, 0.0))
    variances, directions = np.linalg.eigh(root.T @ working @ root)
    weights = np.clip(rank - np.arange(len(variances))[::-1], 0.0, 1.0)
    used = (weights > 0) & (variances > 1e-14 * variances[-1])
    lines = root @ directions[:, used] * np.sqrt(weights[used] / variances[used])
    spread = lines.T @ covariance @ lines
    return _referred(np.sum((estimate @ lines) ** 2), np.trace(spread), np.sum(spread**2), df)


def variance_test(
    estimate: Floats, covariance: Floats, inverse: Floats, penalty: Floats, scale: float, df: float
) -> tuple[float, float, float]:
    """For a term that its penalty can remove whole, the test that its variance is zero.

    `inverse` is the term's block of the inverse of G + S. See Wood (2013), A simple test for random
    effects in regression models, Biometrika 100.
    """
    root = np.sqrt(penalty)
    # In units of the penalty, each direction is shrunk by an eigenvalue of the inverse.
    shrinkage, turns = np.linalg.eigh(inverse * root * root[:, None])
    shrinkage = np.clip(shrinkage, 1e-15, 1.0)
    information = (1 - shrinkage) / shrinkage
    lines = turns * root[:, None]
    sampling = lines.T @ covariance @ lines - scale * np.diag(shrinkage**2)
    weights = sampling * information
    statistic = information @ (estimate @ lines) ** 2
    return _referred(statistic, np.trace(weights), np.sum(weights * weights.T), df)


def working_test(
    estimate: Floats, covariance: Floats, working: Floats, df: float
) -> tuple[float, float, float]:
    """A Wald statistic in a `working` covariance, referred to its spread under the true one.

    Inverting a sandwich covariance of many coefficients would reject far too often.
    """
    precision = np.linalg.pinv(working, rcond=1e-14, hermitian=True)
    weights = precision @ covariance
    statistic = float(estimate @ precision @ estimate)
    return _referred(statistic, weights.diagonal().sum(), np.sum(weights * weights.T), df)


def _referred(
    statistic: float, total: float, squares: float, df: float
) -> tuple[float, float, float]:
    if not (total > 0 and squares > 0):
        return np.nan, np.nan, np.nan
    own_df = total**2 / squares
    return statistic / total, own_df, f_tail(statistic / total, own_df, df)
