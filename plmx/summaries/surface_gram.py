"""The cross-product of the linear columns, a surface's trend and its features."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.interpolator import Interpolator
from plmx.design.matrix import CONSTANT, Design, Key, axis_keys, rekeyed
from plmx.design.plan import Plan
from plmx.design.ties import Ties
from plmx.summaries.gram import Gram
from plmx.summaries.thinned import Thinned

# Rows whose features are held at once.
TILE_ROWS = 512
# Rows of a block for which the variance that the knots leave out is computed.
_PROBES = 256
# About the fewest rows on which one basis is fitted by another.
_LEAST_FITTED = 4096


@dataclass(frozen=True, slots=True)
class SurfaceGram:
    """`leftover` is the weighted sum of `Interpolator.leftover`, estimated from a few rows."""

    gram: Gram
    leftover: float

    def merge(self, other: "SurfaceGram") -> "SurfaceGram":
        return SurfaceGram(self.gram.merge(other.gram), self.leftover + other.leftover)

    def rebased(self, old: Interpolator, new: Interpolator, sample: Thinned) -> "SurfaceGram":
        """The sums for another basis, from a sample of the rows that were summed.

        Each new column becomes its least-squares fit by the old ones. What that drops is
        orthogonal to the old columns, so a surface that they could show loses nothing.
        """
        gram, block = self.gram, sample.limited(max(_LEAST_FITTED, 8 * len(old.order))).block
        # The old knots settle the directions of which the sample says little.
        points = np.hstack([block.numbers(sample.plan.smooths[0]), old.knots])
        weights = np.ones(block.n_rows) if block.weights is None else block.weights
        roots = np.sqrt(np.r_[weights, np.full(len(old.order), weights.min())])
        source, target = ((CONSTANT, *chain(*surface_keys(own))) for own in (old, new))
        before, after = (np.vstack([own.trend(points), own.features(points)]) for own in (old, new))
        shift = np.r_[0.0, np.median(after[1:], axis=1)]
        before = (before.T - rekeyed(gram.shift, gram.keys, source)) * roots[:, None]
        lengths = np.linalg.norm(before, axis=0) + 1e-150
        fitted = np.linalg.lstsq(before / lengths, (after[1:].T - shift[1:]) * roots[:, None])[0]

        surface = set(source[1:])
        linear = tuple(key for key in gram.keys if key not in surface)
        lines = rekeyed(fitted / lengths[:, None], source, gram.keys)
        mapping = np.hstack([rekeyed(np.eye(len(linear)), linear, gram.keys), lines])
        shift = np.r_[rekeyed(gram.shift, gram.keys, linear), shift[1:]]
        matrix = mapping.T @ gram.matrix @ mapping
        leftover = np.average(new.leftover(points, after[1 + len(points) :]), weights=roots**2)
        return SurfaceGram(
            Gram(linear + target[1:], shift, (matrix + matrix.T) / 2, gram.n_rows),
            gram.mass * float(leftover),
        )


def surface_keys(basis: Interpolator) -> tuple[tuple[Key, ...], tuple[Key, ...]]:
    """The keys of the trend's axes, and those of the features."""
    n_axes = len(basis.correlation.knots)
    keys = axis_keys(n_axes + basis.n_features)
    return keys[:n_axes], keys[n_axes:]


def surface_gram(
    plan: Plan, basis: Interpolator, block: Block, over: Callable[..., Iterable[Any]] = map
) -> SurfaceGram:
    """`over` maps a function over the tiles, and may use threads if it keeps their order."""
    points = np.array(block.numbers(plan.smooths[0]))
    design = Design.of(block, plan).with_axes(basis.trend(points)[1:])
    linear = Gram.of(design, block.weights)
    size, n_dense = len(linear.keys), 1 + len(design.dense)
    roots = np.ones(block.n_rows) if block.weights is None else np.sqrt(block.weights)
    dense = np.empty((n_dense, block.n_rows))
    for line, values, shift in zip(dense, (1.0, *design.dense), linear.shift, strict=False):
        np.subtract(values, shift, out=line)
        line *= roots
    ties = Ties.of(points, roots)
    dense = ties.gathered(dense)
    coded = ties.gathered(coded_columns(design, roots)).tocsc() if len(design.index) else None

    tile = TILE_ROWS * max(1, 256 // len(basis.order))
    split = basis.split if len(ties.roots) > 4 * basis.n_features else None

    def products(start: int) -> tuple[Floats, Floats]:
        rows = slice(start, start + tile)
        at = ties.points[:, rows], ties.roots[rows]
        features = split.begun(basis.correlation.at(*at)) if split else basis.features(*at)
        cross = np.zeros((size, len(features))) if coded is None else coded[:, rows] @ features.T
        cross[:n_dense] += dense[:, rows] @ features.T
        return features @ features.T, cross

    own, cross = np.zeros((basis.n_features,) * 2), np.zeros((size, basis.n_features))
    for own_part, cross_part in over(products, range(0, len(ties.roots), tile)):
        own += own_part
        cross += cross_part
    if split:
        own, cross = split.finished(split.finished(own).T), split.finished(cross.T).T
        own = (own + own.T) / 2

    probes = slice(None, None, -(-block.n_rows // _PROBES))
    leftover = basis.leftover(points[:, probes], basis.features(points[:, probes]))
    gram = Gram(
        linear.keys + surface_keys(basis)[1],
        np.r_[linear.shift, np.zeros(basis.n_features)],
        np.block([[linear.matrix, cross], [cross.T, own]]),
        block.n_rows,
    )
    return SurfaceGram(gram, linear.mass * float(np.average(leftover, weights=roots[probes] ** 2)))


def coded_columns(design: Design, roots: Floats) -> csr_array:
    """The factors' columns times the roots of the weights, with a line for each of the keys."""
    index = design.index
    values = roots * (np.ones(index.shape) if design.value is None else design.value)
    positions = np.broadcast_to(np.arange(index.shape[1]), index.shape)
    shape = (len(design.keys), index.shape[1])
    return csr_array((values.ravel(), (index.ravel(), positions.ravel())), shape)
