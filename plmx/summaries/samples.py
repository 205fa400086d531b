"""The rows of a kernel regression, either kept whole or summarised, behind one interface."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from plmx.arrays import Axes, Codes, Floats, Mask, Positions
from plmx.design.matrix import Design, Key, rekeyed
from plmx.summaries.cells import Cells
from plmx.summaries.clusters import ClusterSums
from plmx.summaries.gram import Gram
from plmx.summaries.grid import (
    FINEST,
    chebyshev_nodes,
    cubic_from_nodes,
    levels_within,
    widths,
)
from plmx.summaries.kernel_moments import KernelMoments
from plmx.summaries.nodes import CellNodes, Nodes, RowNodes

# Cells up to this many bandwidths wide still give the kernel estimator to a small fraction of a
# standard error.
WIDEST_CELL = 2.0
# Nodes are good enough to rule a bandwidth out, to compare bandwidths, or to give the fit.
Detail: TypeAlias = Literal["coarse", "rough", "fine"]
# Cell width over bandwidth, in one variable and in two.
_WIDTH = {"coarse": (WIDEST_CELL, WIDEST_CELL), "rough": (0.5, 1.25), "fine": (0.25, 0.6)}
# Past this many scattered nodes in two variables, a full lattice is faster.
_MOST_SCATTERED = {"coarse": 1_500, "rough": 1_500, "fine": 20_000}
# Cells with more moments than this are widened in stages, which several bandwidths share.
_STAGED_MOMENTS = 50_000


class Sample(ABC):
    """Rows of z and v = [response, linear columns], with v taken about `shift`.

    `keys` names the columns of v. `sites` are the distinct values of z, or the centroids of the
    finest cells, and `site_values` holds sum w [1, v] at each. `finest` is the least bandwidth
    that can be had on each axis, and is zero where values are kept exactly.
    """

    keys: tuple[Key, ...]
    shift: Floats
    gram: Gram
    sites: Floats
    site_values: Floats
    finest: Floats
    clusters: ClusterSums | None
    # Sites that share a key on an axis are not told apart along it.
    _site_keys: Floats

    @abstractmethod
    def nodes(self, bandwidth: Floats, detail: Detail = "fine") -> Nodes:
        """Nodes that resolve a bandwidth."""

    def hidden(self) -> Mask:
        """The axes on which most of the rows differ, but too little for the sample to show it."""
        return np.zeros(len(self.sites), dtype=bool)

    @cached_property
    def orders(self) -> Positions:
        """The order of the sites along each axis."""
        return np.argsort(self.sites, axis=1)

    def margin(self, axis: int) -> tuple[Floats, Floats]:
        """The sites and their values when the other axes are ignored, in order."""
        order = self.orders[axis]
        starts = np.flatnonzero(np.r_[True, np.diff(self._site_keys[axis, order]) != 0])
        z, values = self.sites[axis, order], self.site_values.take(order, axis=1)
        first, totals = z[starts], np.add.reduceat(values, starts, axis=1)
        spread = (z - np.repeat(first, np.diff(starts, append=len(z)))) * values[0]
        return first + np.add.reduceat(spread, starts) / totals[0], totals

    @cached_property
    def spread(self) -> Floats:
        """The interquartile range of each axis, or its range if that is zero, or else 1."""
        spreads = []
        for z, order in zip(self.sites, self.orders, strict=True):
            below = np.cumsum(self.site_values[0, order])
            # Just off the quartiles, where equal weights would leave the choice to rounding.
            low, high = order[np.searchsorted(below, below[-1] * np.array([0.24999871, 0.7499987]))]
            spreads.append(z[high] - z[low] or z[order[-1]] - z[order[0]] or 1.0)
        return np.array(spreads)

    @cached_property
    def n_units(self) -> int:
        """The number of rows, not counting copies if every cluster, or every tie in z, is copies.

        A copy predicts its original perfectly, which would drive any bandwidth rule to zero.
        """
        if self.clusters is not None:
            own = self.clusters.totals()
            if (own.scatter <= 1e-26 * own.counts * own.centre**2).all():
                return len(own.labels)
        gram, n_sites = self.gram, self.sites.shape[1]
        if 50 <= n_sites < gram.n_rows and not self.finest.any():
            total = gram.matrix[1, 1]
            if total - np.sum(self.site_values[1] ** 2 / self.site_values[0]) < 1e-11 * total:
                return n_sites
        return gram.n_rows

    @cached_property
    def has_local_clusters(self) -> bool:
        """Whether a cluster's rows lie close together along some axis, without being tied."""
        if self.clusters is None or self.n_units < self.gram.n_rows:
            return False
        own = self.clusters.totals()
        return bool(
            (own.scatter[:-1].sum(axis=1) < np.sum(own.counts - 1) * self.spread**2 / 4).any()
        )

    def scale(self, bandwidth: Floats) -> Floats:
        """The distance over which a local fit changes: the bandwidth, or the spread if less."""
        return np.minimum(bandwidth, self.spread)

    def point_floor(self, bandwidth: Floats) -> Floats:
        return 1e-4 * self.scale(bandwidth)[:, None] ** 2

    def cell_floor(self, bandwidth: Floats, levels: Positions) -> Floats:
        """A floor that keeps a local line smooth across a cell, even beside an isolated row."""
        least = np.minimum(widths(levels) ** 2 / 8, bandwidth**2 / 4)[:, None]
        return np.maximum(least, self.point_floor(bandwidth))


class RowSample(Sample):
    """Every row, for exact sums in any number of variables. `rows` is v, taken in `order`."""

    def __init__(
        self, design: Design, z: Axes, weights: Floats | None, clusters: ClusterSums | None = None
    ) -> None:
        self.clusters = clusters
        self.gram = Gram.of(design.with_axes(z), weights)
        self.keys = design.keys[1:]
        self.shift = rekeyed(self.gram.shift, self.gram.keys, self.keys)
        self.finest = np.zeros(len(z))
        self.order = order = np.lexsort(z[::-1])
        self._z = np.array([axis[order] for axis in z])
        self.rows = design.expanded(self.keys).take(order, axis=1) - self.shift[:, None]
        mass = np.ones(len(order)) if weights is None else weights[order]
        self._values = np.vstack([mass, self.rows * mass])
        starts = np.flatnonzero(np.r_[True, np.diff(self._z).any(axis=0)])
        self.sites = self._site_keys = self._z[:, starts]
        self.site_values = np.add.reduceat(self._values, starts, axis=1)

    def nodes(self, bandwidth: Floats, detail: Detail = "fine") -> Nodes:
        floor = self.point_floor(bandwidth)
        return RowNodes(self._z, floor, False, self._values, self.sites, self.rows)


class CellSample(Sample):
    """Cell moments in one or two variables."""

    def __init__(self, summary: KernelMoments, clusters: ClusterSums | None = None) -> None:
        self.clusters, self._site_keys = clusters, summary.cells.corners
        self.gram = summary.gram
        self.keys = summary.keys[1:]
        self.shift = rekeyed(self.gram.shift, self.gram.keys, self.keys)
        self._products = rekeyed(self.gram.matrix, self.gram.keys, self.keys, n_axes=2)
        self._cells = cells = summary.cells
        self._ties = summary.ties
        self._made: dict[tuple[object, ...], tuple[Floats, Floats, Mask, Floats, bool]] = {}
        width = widths(cells.levels)
        self.finest = np.where(cells.levels == FINEST, 0.0, width / WIDEST_CELL)
        self.sites, variance = _centroids(cells)
        self.site_values = cells.moments[:, : 1 + len(self.keys), 0].T
        # A cell that is not a point needs more nodes than a wider cell's Chebyshev nodes.
        self._needed = np.where((variance < 1e-9).all(axis=0), 1.0, 4.0 ** len(width) + 1)
        self._stages: dict[tuple[int, ...], tuple[Cells, Codes]] = {}

    def hidden(self) -> Mask:
        # Many wild values can widen the cells until one holds all the rest. Its moments then look
        # like those of a tie.
        if not self.finest.any():
            return super().hidden()
        fullest = [
            np.bincount(np.unique(keys, return_inverse=True)[1], self.site_values[0]).max()
            for keys in self._site_keys
        ]
        share = np.array(fullest) / self.gram.mass
        tied = self._ties.max(axis=1) / self._ties.sum(axis=1)
        return (self.finest > 0) & (share > 0.5) & (tied < 0.8 * share)

    def nodes(self, bandwidth: Floats, detail: Detail = "fine") -> Nodes:
        ratio = _WIDTH[detail][len(bandwidth) - 1]
        levels = np.maximum(levels_within(ratio * self.scale(bandwidth)), self._cells.levels)
        key = (*levels.tolist(), len(levels) == 2 and _MOST_SCATTERED[detail])
        if key not in self._made:
            if len(self._made) > 3:
                del self._made[next(iter(self._made))]
            self._made[key] = self._make(levels, _MOST_SCATTERED[detail])
        z, features, is_point, support, lattice = self._made[key]

        # Beside Chebyshev nodes, a point's floor must cover their error in the local variance.
        error = (widths(levels) ** 2 / (8 * bandwidth))[:, None] ** 2
        point_floor = np.maximum(self.point_floor(bandwidth), 0.0 if is_point.all() else error)
        floor = np.where(is_point, point_floor, self.cell_floor(bandwidth, levels))
        cut = 1 + len(self.keys)
        return CellNodes(
            z,
            floor,
            lattice,
            features[:cut],
            support,
            self._products,
            features[cut:],
            self.gram.mass / self.gram.n_rows,
            is_point,
            levels,
        )

    def _make(
        self, levels: Positions, most_scattered: int
    ) -> tuple[Floats, Floats, Mask, Floats, bool]:
        """Give each wide cell Chebyshev nodes, or its own points if it has no more of those."""
        n_axes = len(levels)
        per_cell = 4**n_axes
        wide, parent = self._widened(levels)
        needed = np.bincount(parent, self._needed)
        lattice = n_axes == 2 and bool(np.minimum(needed, per_cell).sum() > most_scattered)
        crowded = (needed > per_cell) | lattice
        if not (whole := crowded.all()):
            wide = Cells(levels, wide.corners[:, crowded], wide.moments[crowded])
        z, support = chebyshev_nodes(wide.corners, levels), _centroids(wide)[0]
        n_nodes = z.shape[1]
        features = wide.moments.swapaxes(0, 1) @ cubic_from_nodes(n_axes)
        features = features.reshape(len(features), n_nodes)
        if not whole:
            points = np.flatnonzero(~crowded[parent])
            z, support = (np.hstack([own, self.sites[:, points]]) for own in (z, support))
            features = np.hstack([features, self._cells.moments[points, :, 0].T])
        order = np.argsort(z[0], kind="stable")
        lattice |= n_axes == 2 and bool(whole)
        return z.take(order, 1), features.take(order, 1), order >= n_nodes, support, lattice

    def _widened(self, levels: Positions) -> tuple[Cells, Codes]:
        """`Cells.widened`, by way of a kept grid that is a set fraction of the spread wide.

        The way depends on the levels alone, so rounding does not depend on earlier calls.
        """
        cells = self._cells
        if cells.moments.size < _STAGED_MOMENTS:
            return cells.widened(levels)
        top = levels_within(self.spread)
        # For each axis, the widest such grid that is no wider than asked for; and then a finer one.
        step, n_steps = (3, 3) if len(levels) == 1 else (2, 2)
        for further in (0, 1):
            count = np.maximum(-((levels - top) // step), 1) + further
            stage = np.maximum(np.where(count <= n_steps, top - step * count, FINEST), cells.levels)
            if (stage != levels).any() and (stage != cells.levels).any():
                if (key := tuple(stage.tolist())) not in self._stages:
                    self._stages[key] = self._widened(stage)
                between, first = self._stages[key]
                wide, second = between.widened(levels)
                return wide, second.take(first)
        return cells.widened(levels)


def _centroids(cells: Cells) -> tuple[Floats, Floats]:
    """The mean of z and the variance of u in each cell."""
    strides = np.array([4, 1][-len(cells.levels) :])
    weight = cells.moments[:, 0].T
    mean = weight[strides] / weight[0]
    z = cells.corners + (mean + 1) * widths(cells.levels - 1)[:, None]
    return z, weight[2 * strides] / weight[0] - mean**2
