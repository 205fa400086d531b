"""Whether near rows have like residuals, as they do when a basis is too small."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from plmx.arrays import Floats, Positions
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.coordinates import Curve
from plmx.design.smooth_spec import SmoothSpec
from plmx.solvers.additive_solution import Solution
from plmx.solvers.working import Response


@dataclass(frozen=True, slots=True)
class Likeness:
    """The correlation between neighbours' residuals, and its z statistic."""

    correlation: float
    statistic: float


def pearson_residuals(solution: Solution, sample: Block) -> Floats:
    layout, family = solution.coordinates.layout, solution.family
    response, raw = (
        Response.of(layout.plan, sample.tally),
        solution.coordinates.raw(solution.coefficients),
    )
    own = np.concatenate([layout.rows(piece).times(raw)[0] for piece in layout.pieces(sample)])
    mean = family.link.mean(response.with_offsets(sample, own))
    weights = 1.0 if sample.weights is None else sample.weights
    with np.errstate(all="ignore"):
        residuals = response.values(sample) - mean
        # What an iteration leaves of an exact fit is smooth, and is not detail.
        residuals *= family.is_linear or np.abs(residuals) > 1e-6 * np.abs(mean)
        residuals *= np.sqrt(weights / family.variance(mean))
    return np.nan_to_num(residuals, posinf=0.0, neginf=0.0)


def likeness(curve: Curve, spec: SmoothSpec, sample: Block, residuals: Floats) -> Likeness:
    """Rows at one point, or in one cluster, may be alike for other reasons, and are not paired."""
    rows = np.random.default_rng(0).permutation(sample.n_rows)
    by = None if spec.by is None else sample.values[spec.by]
    if isinstance(by, Factor):
        rows = rows[np.array([own == curve.level for own in by.labels.tolist()])[by.codes[rows]]]
    elif by is not None:
        residuals = residuals * by
    if len(rows) < 4 or not residuals[rows].any():
        return Likeness(np.nan, np.nan)
    pairs = rows[_neighbours(np.array(sample.numbers(spec.slots))[:, rows])]
    if sample.cluster is not None:
        pairs = pairs[:, np.not_equal(*sample.cluster.codes[pairs])]
    first, second = residuals[pairs] / np.abs(residuals[rows]).max()
    products = first * second
    if not products.any():
        return Likeness(np.nan, np.nan)
    total = products.sum()
    return Likeness(2 * total / (first @ first + second @ second), total / np.linalg.norm(products))


def _neighbours(z: Floats) -> Positions:
    """Pairs of near points that differ, each pair once."""
    order = np.lexsort(z)
    order = order[np.r_[True, np.diff(z[:, order]).any(axis=0)]]
    if len(z) == 1 or len(order) < 3:
        return np.array([order[:-1], order[1:]])
    # By ranks, which have no units.
    ranks = np.transpose([np.searchsorted(np.sort(own), own) for own in z[:, order]])
    nearest, own = KDTree(ranks).query(ranks, 2)[1][:, 1], np.arange(len(order))
    once = (nearest[nearest] != own) | (own < nearest)
    return order[np.array([own[once], nearest[once]])]
