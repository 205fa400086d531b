"""The kernel regression m(z) of the response and of each linear column on z."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from scipy.spatial import cKDTree

from plmx.arrays import Axes, Floats, Positions
from plmx.design.matrix import Key
from plmx.solvers.local_fit import LocalFit, engine_for, local_sums, solve_local
from plmx.summaries.grid import Interpolant, Picks, levels_within, occupied_cells, widths
from plmx.summaries.nodes import CellNodes, Nodes, Points
from plmx.summaries.samples import CellSample, Detail, Sample

# The curve is held constant past this many bandwidths from the nearest row.
REACH = 2.0
# Cell width over bandwidth when a curve is interpolated, by number of axes.
_TABLE_WIDTH = {1: 0.125, 2: 0.5}


@dataclass(frozen=True)
class Bandwidth:
    """The response's bandwidth on each axis, and that of each linear term that has its own."""

    common: Floats
    by_term: Mapping[int, Floats] = field(default_factory=dict)

    @property
    def least(self) -> Floats:
        return reduce(np.minimum, self.by_term.values(), self.common)

    def others(self, keys: tuple[Key, ...]) -> Iterator[tuple[Positions, Floats]]:
        for term, own in self.by_term.items():
            yield np.flatnonzero([key[0] == term for key in keys]), own


@dataclass(frozen=True, slots=True)
class Estimate:
    """m at some rows, one line a column, and what its standard error needs.

    `sd` is for a unit of noise variance, and `noise` is the local noise variance, or NaN if the
    fit kept none. `leverage` is that of a unit of weight.
    """

    fitted: Floats
    leverage: Floats
    density: Floats
    sd: Floats
    noise: Floats

    def lines(self) -> Floats:
        return np.vstack([self.fitted, self.leverage, self.density, self.sd, self.noise])

    @classmethod
    def from_lines(cls, lines: Floats) -> "Estimate":
        return cls(lines[:-4], lines[-4], lines[-3], np.abs(lines[-2]), np.abs(lines[-1]))


class Curve(ABC):
    @abstractmethod
    def combined(self, z: Axes, contrast: Floats) -> Floats:
        """contrast' m(z), which is much cheaper than `estimate`."""

    @abstractmethod
    def estimate(self, z: Axes, derivative: int | None = None) -> Estimate: ...


def local_noise(scores: Floats, mass: Floats, overall: float, row_weight: float) -> Floats:
    """The local mean of w e^2. One row at the overall mean keeps a lone row from giving zero.

    Where many rows agree on far less noise, that row would outweigh them, so it is held near them.
    """
    scores, held = np.maximum(scores, 0.0), np.maximum(mass, row_weight)
    added = np.minimum(4 * (scores / held + overall * (row_weight / held) ** 2), overall)
    return (scores + row_weight * added) / (mass + row_weight)


@dataclass(frozen=True)
class KernelCurve(Curve):
    """m(z) from a sample. `scores` are nodes of the same rows with the weights (w e)^2."""

    sample: Sample
    bandwidth: Bandwidth
    degree: int
    n_threads: int
    detail: Detail = "fine"
    scores: Nodes | None = None

    @cached_property
    def nodes(self) -> Nodes:
        return self.sample.nodes(self.bandwidth.least, self.detail)

    @cached_property
    def _interpolants(self) -> dict[Hashable, Interpolant]:
        return {}

    def at_nodes(self) -> LocalFit:
        """The fit at the sample's own nodes, about the sample's shift."""
        return self._fit(self.nodes, anchored=False)

    def density(self, mass: Floats) -> Floats:
        return mass / (self.sample.gram.mass * np.prod(self.bandwidth.common * (2 * np.pi) ** 0.5))

    def combined(self, z: Axes, contrast: Floats) -> Floats:
        def lines(points: Points) -> Floats:
            if self.bandwidth.by_term:
                return contrast[None] @ self._fit(points).fitted
            values = np.array([self.nodes.mass, contrast @ self.nodes.values[1:]])
            return self._fit(points, values=values).fitted

        return self._evaluate(contrast.tobytes(), lines, z)[0] + contrast @ self.sample.shift

    def estimate(self, z: Axes, derivative: int | None = None) -> Estimate:
        lines = self._evaluate(derivative, lambda at: self._estimate(at, derivative).lines(), z)
        if derivative is None:
            lines[: len(self.sample.keys)] += self.sample.shift[:, None]
        return Estimate.from_lines(lines)

    def looked_up(
        self, name: str, lines: Callable[[Estimate], Floats], z: Axes, picks: Picks
    ) -> Floats:
        """Some `lines` of a smooth function of the estimate, for cells. `name` stands for it."""

        def at_nodes(points: Points) -> Floats:
            local = self._estimate(points, None)
            return lines(replace(local, fitted=local.fitted + self.sample.shift[:, None]))

        return self._interpolated(name, at_nodes, z, picks)

    def at_points(self, points: Points) -> LocalFit:
        """The fit at other points, about the sample's shift."""
        return self._fit(points)

    def _evaluate(self, name: Hashable, lines: Callable[[Points], Floats], z: Axes) -> Floats:
        if not isinstance(self.sample, CellSample):
            return lines(Points(np.array(z), self.sample.point_floor(self.bandwidth.least), False))
        return self._interpolated(name, lines, z)

    def _interpolated(
        self, name: Hashable, lines: Callable[[Points], Floats], z: Axes, picks: Picks = None
    ) -> Floats:
        levels, floor = self._table_cells
        interpolant = self._interpolants.setdefault(name, Interpolant(levels))
        return interpolant.at(z, lambda at: lines(Points(at, floor, True)), picks)

    @cached_property
    def _table_cells(self) -> tuple[Positions, Floats]:
        """The levels of the cells in which curves are interpolated, and their nodes' floor."""
        least, nodes = self.bandwidth.least, self.nodes
        ratio = _TABLE_WIDTH[len(least) if nodes.lattice else 1]
        levels = levels_within(ratio * self.sample.scale(least))
        floor = np.maximum(self.sample.cell_floor(least, levels), nodes.floor.min(1)[:, None])
        return levels, floor

    def _estimate(self, points: Points, derivative: int | None) -> Estimate:
        local = self._fit(points, derivative, variance=True)
        assert local.variance is not None
        noise = np.full_like(local.mass, np.nan)
        if self.scores is not None:
            gram, common = self.sample.gram, self.bandwidth.common
            scores = np.empty_like(noise)
            for rows, part, _ in self._within_reach(points, common):
                weight = [((0,) * len(common), 1)]
                scores[rows] = engine_for(self.scores, part)(
                    self.scores.z, self.scores.values[:1], part.z, common, weight, self.n_threads
                )[0][0]
            overall = self.scores.mass.sum() / gram.mass
            noise = local_noise(scores, local.mass, overall, gram.mass / gram.n_rows)
        return Estimate(
            local.fitted, local.leverage, self.density(local.mass), np.sqrt(local.variance), noise
        )

    def _fit(
        self,
        points: Points,
        derivative: int | None = None,
        variance: bool = False,
        anchored: bool = True,
        values: Floats | None = None,
    ) -> LocalFit:
        order = max(self.degree, derivative is not None)

        def solve(values: Floats, at: Points, h: Floats, squares: bool) -> LocalFit:
            sums = local_sums(self.nodes, values, at, h, order, squares, self.n_threads)
            return solve_local(sums, at.floor, h, self.degree, derivative)

        def smooth(values: Floats, h: Floats, squares: bool) -> LocalFit:
            if not anchored:
                return solve(values, points, h, squares)
            lines = np.zeros((len(values) + 2, points.z.shape[1]))
            for rows, part, beyond in self._within_reach(points, h):
                local = solve(values, part, h, squares)
                lines[:-3, rows] = local.fitted
                lines[-3, rows], lines[-2, rows] = local.mass, local.leverage
                if local.variance is not None:
                    lines[-1, rows] = local.variance * (1 + beyond**2)
            return LocalFit(lines[:-3], lines[-3], lines[-2], lines[-1] if squares else None)

        values = self.nodes.values if values is None else values
        local = smooth(values, self.bandwidth.common, variance)
        for columns, own in self.bandwidth.others(self.sample.keys):
            local.fitted[columns] = smooth(values[np.r_[0, 1 + columns]], own, False).fitted
        return local

    def _within_reach(
        self, points: Points, h: Floats
    ) -> Iterator[tuple[Positions | slice, Points, Floats | float]]:
        """The points that lie near rows, then the others, moved to the edge of reach.

        Each part comes with its positions, and with how many bandwidths it was moved.
        """
        nearest = self._nearest(points.z, h)
        distance = np.linalg.norm(np.clip((points.z - nearest) / h[:, None], -1e6, 1e6), axis=0)
        far = np.flatnonzero(distance > REACH)
        # A line through a few close rows must not be followed far beyond them.
        gaps = np.minimum(np.abs(points.z - nearest), REACH * h[:, None])
        floor = np.maximum(points.floor, (gaps / 4) ** 2)
        if not len(far):
            yield slice(None), replace(points, floor=floor), 0.0
            return
        near = np.flatnonzero(distance <= REACH)
        if len(near):
            yield near, replace(points, z=points.z.take(near, 1), floor=floor.take(near, 1)), 0.0
        anchor = nearest[:, far]
        gap = points.z[:, far] - anchor
        distance = np.linalg.norm(gap / h[:, None], axis=0)
        yield far, Points(anchor + gap * (REACH / distance), floor[:, far], False), distance - REACH

    def _nearest(self, z: Floats, h: Floats) -> Floats:
        """The nearest place with rows. In a lattice's cell that is all in reach, any will do."""
        nodes, support = self.nodes, self.nodes.support
        if len(z) == 1:
            line = np.sort(support[0])
            return line[np.searchsorted(line[:-1] + np.diff(line) / 2, z)]
        nearest, outside, n_places = z.copy(), np.arange(z.shape[1]), support.shape[1]
        if (
            isinstance(nodes, CellNodes)
            and nodes.lattice
            and np.linalg.norm(widths(nodes.levels) / h) <= REACH
        ):
            cell, _ = occupied_cells(list(np.hstack([support, z])), nodes.levels)
            outside = np.flatnonzero(cell[n_places:] > cell[:n_places].max())
        if len(outside):
            tree = cKDTree((support / h[:, None]).T, balanced_tree=False)
            # From very far off, every row would seem as near as any other.
            asked = np.clip(z.take(outside, 1).T / h, tree.mins - 1e6, tree.maxes + 1e6)
            nearest[:, outside] = support.take(tree.query(asked)[1], 1)
        return nearest
