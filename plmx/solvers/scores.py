"""Each row's score, from which robust and clustered covariances are built.

A row's score is w e [1, f^2 (v - m(z))], with e its residual and f the density of z, or 1
without density weights. The first entry belongs to the level of the curve.
"""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Axes, Floats
from plmx.design.blocks import Block
from plmx.design.matrix import CONSTANT, RESPONSE, Key, key_union, rekeyed
from plmx.linalg import cholesky_inverse, quadratic_forms
from plmx.passes.local import merged
from plmx.solvers.robinson import Slopes
from plmx.summaries.clusters import ClusterSums, sum_keys

# Residuals are divided by this power of one less their leverage.
LEVERAGE_POWER = {"hc2": 0.5, "hc3": 1.0}


@dataclass(frozen=True, slots=True)
class Scored:
    """What scoring leaves besides the squared scores.

    On a stream, rows are scored with the fit of their day, so the rest shows how far those fits
    were from the last. `squares` holds sum w e^2 and then, with clusters, sum w f^2 (x - m)^2
    for each key. `own_share` is the sum over rows of their cluster's share of that fit's rows.
    """

    keys: tuple[Key, ...]
    squares: Floats
    clusters: ClusterSums | None = None
    own_share: float = 0.0

    def merge(self, other: "Scored") -> "Scored":
        keys = key_union(self.keys, other.keys)
        squares = rekeyed(self.squares, self.keys, keys) + rekeyed(other.squares, other.keys, keys)
        clusters = merged(self.clusters, other.clusters)
        return Scored(keys, squares, clusters, self.own_share + other.own_share)


def score_errors(block: Block, errors: Floats) -> tuple[Floats, Scored]:
    """(w e)^2, kept above zero so that it can weight a cell."""
    weighted = errors if block.weights is None else errors * block.weights
    return np.maximum(weighted**2, 1e-200), Scored((RESPONSE,), np.array([weighted @ errors]))


def score_rows(
    block: Block,
    keys: tuple[Key, ...],
    residuals: Floats,
    leverage: Floats,
    factor: Floats | float,
    slopes: Slopes,
    cov_type: str,
    n_fitted: int,
    level: Floats | None = None,
) -> tuple[Floats, Scored]:
    """`score_errors`, with leverage and with clusters, for a fit to `n_fitted` rows.

    `residuals` is v - m(z), `leverage` is the smoother's for a unit of weight, and `factor` is f^2.
    `level` holds the errors of the curve's level, if they are not the residuals.
    """
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    errors = slopes.contrast @ residuals
    squares, scored = score_errors(block, errors)
    if cov_type in LEVERAGE_POWER:
        linear = quadratic_forms(cholesky_inverse(slopes.factor), residuals[slopes.kept])
        room = (1 - weights * leverage) * (1 - weights * factor * linear)
        # A row that is fitted by itself alone has a residual of rounding error.
        squares /= np.maximum(room, 0.01) ** (2 * LEVERAGE_POWER[cov_type])
    if block.cluster is None:
        return squares, scored
    rows, own = np.vstack([weights, factor * weights * residuals]), (CONSTANT, *keys)
    scores = np.vstack([weights * (errors if level is None else level), errors * rows[1:], rows])
    sums = ClusterSums.of(block.cluster, own + sum_keys(own), scores)
    columns = np.r_[scored.squares, residuals[1:] ** 2 @ (weights * factor)]
    return squares, Scored(keys, columns, sums, np.sum(sums.totals().counts ** 2) / n_fitted)


def cluster_places(block: Block, z: Axes) -> ClusterSums | None:
    """Where each cluster lies in z, and then in the response."""
    if block.cluster is None:
        return None
    return ClusterSums.of(
        block.cluster, (), np.empty((0, block.n_rows)), np.array([*z, *block.numbers([0])])
    )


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
