"""Each row's score, from which robust and clustered covariances are built.

A row's score is w e [1, f^2 (v - m(z))], with e its residual and f the density of z, or 1
without density weights. The first entry belongs to the level of the curve.
"""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.matrix import CONSTANT, Key, key_union, rekeyed
from plmx.linalg import cholesky_inverse, quadratic_forms
from plmx.solvers.robinson import Slopes
from plmx.summaries.clusters import ClusterSums

# Residuals are divided by this power of one less their leverage.
LEVERAGE_POWER = {"hc2": 0.5, "hc3": 1.0}


@dataclass(frozen=True, slots=True)
class ClusterScores:
    """Scores by cluster, and the squares sum w f^2 (v - m)^2 that they were made from.

    On a stream, rows are scored with the fit of their day. `squares`, whose first entry is that
    of the residuals, shows how far those fits were from the last.
    """

    sums: ClusterSums
    keys: tuple[Key, ...]
    squares: Floats

    def merge(self, other: "ClusterScores") -> "ClusterScores":
        keys = key_union(self.keys, other.keys)
        squares = rekeyed(self.squares, self.keys, keys) + rekeyed(other.squares, other.keys, keys)
        return ClusterScores(self.sums.merge(other.sums), keys, squares)


def squared_scores(block: Block, errors: Floats) -> Floats:
    """(w e)^2, kept above zero so that it can weight a cell."""
    return np.maximum((errors if block.weights is None else errors * block.weights) ** 2, 1e-200)


def score_rows(
    block: Block,
    z: Floats,
    keys: tuple[Key, ...],
    residuals: Floats,
    leverage: Floats,
    factor: Floats | float,
    slopes: Slopes,
    cov_type: str,
) -> tuple[Floats, ClusterScores | None]:
    """The rows' squared scores for the level, and their clusters' scores.

    `residuals` is v - m(z), `leverage` is the smoother's for a unit of weight, and `factor` is f^2.
    """
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    errors = slopes.contrast @ residuals
    if cov_type in LEVERAGE_POWER:
        linear = quadratic_forms(cholesky_inverse(slopes.factor), residuals[slopes.kept])
        room = (1 - weights * leverage) * (1 - weights * factor * linear)
        # A row that is fitted by itself alone has a residual of rounding error.
        errors = errors / np.maximum(room, 0.01) ** LEVERAGE_POWER[cov_type]
    clusters = None
    if block.cluster is not None:
        scores = np.vstack([np.ones(block.n_rows), factor * residuals]) * (weights * errors)
        squares = residuals**2 @ (weights * factor)
        squares[0] = errors**2 @ (weights * factor)
        sums = ClusterSums.of(block.cluster, (CONSTANT, *keys), scores, z)
        clusters = ClusterScores(sums, keys, squares)
    return squared_scores(block, errors), clusters


@dataclass(frozen=True, slots=True)
class Meat:
    """The sum over rows of each score's outer product, laid out for [CONSTANT, *keys].

    `on_curve` is the sum of (w e)^2 times the smoother's leverage, which is the noise variance
    times the edf if the noise is even.
    """

    keys: tuple[Key, ...]
    matrix: Floats
    on_curve: float

    def laid_out(self, keys: tuple[Key, ...]) -> Floats:
        return rekeyed(self.matrix, (CONSTANT, *self.keys), (CONSTANT, *keys), n_axes=2)

    def merge(self, other: "Meat") -> "Meat":
        keys = key_union(self.keys, other.keys)
        return Meat(
            keys, self.laid_out(keys) + other.laid_out(keys), self.on_curve + other.on_curve
        )
