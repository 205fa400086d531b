"""Chooses the bandwidth of a partially linear model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from plmx.arrays import Floats, Mask
from plmx.design.matrix import rekeyed
from plmx.solvers.curve import Bandwidth, KernelCurve
from plmx.solvers.local_fit import LocalFit
from plmx.solvers.plugin import plug_in
from plmx.solvers.robinson import Regression
from plmx.summaries.nodes import Nodes
from plmx.summaries.samples import Sample

# Maps a point to a criterion's value and the smoother's effective degrees of freedom.
Objective: TypeAlias = Callable[[Floats], tuple[float, float]]

RULES = ("gcv", "cv", "plugin")
# A row whose leverage is nearer to 1 than this can only be predicted by extrapolation.
_ISOLATED = 1e-3


@dataclass(frozen=True, slots=True)
class Selection:
    """A bandwidth for `n_rows` rows.

    On an `unresolved` axis the cells are too wide for the bandwidth that was wanted. The one
    given there is only fit for provisional use.
    """

    bandwidth: Bandwidth
    unresolved: Mask
    n_rows: int


@dataclass(frozen=True, slots=True)
class Criteria:
    """The prediction error of the whole model at a bandwidth, with the slopes profiled out."""

    sample: Sample
    regression: Regression
    degree: int
    n_threads: int

    def _smoothed(self, h: Floats, rough: bool) -> tuple[Nodes, LocalFit]:
        curve = KernelCurve(self.sample, Bandwidth(h), self.degree, self.n_threads, rough)
        return curve.nodes, curve.at_nodes()

    def gcv(self, h: Floats, rough: bool = False) -> tuple[float, float]:
        """(RSS / W) / (1 - edf / n)^2, with W the sum of the weights, and the edf."""
        nodes, local = self._smoothed(h, rough)
        edf = float(nodes.mass @ local.leverage)
        rss = self.regression.solve(nodes.residual_gram(local.fitted)).rss
        room = 1 - edf / self.sample.n_distinct
        return rss / self.sample.gram.mass / room**2 if room > 0 else np.inf, edf

    def cv(self, h: Floats) -> float:
        """The weighted mean of the squared leave-one-out errors."""
        nodes, local = self._smoothed(h, rough=False)
        rest = self._rest(nodes, local)
        inflation = (rest > _ISOLATED) / np.maximum(rest, _ISOLATED) ** 2
        lone = np.unique(nodes.z.T[rest <= _ISOLATED], axis=0)
        gram = sum(
            (self._lone_error(z, h) for z in lone), nodes.residual_gram(local.fitted, inflation)
        )
        return self.regression.solve(gram).rss / self.sample.gram.mass

    def _trimmed_cv(self, least: Floats) -> Objective:
        """`cv` and the edf, without the rows that are isolated at the bandwidth `least`.

        One such row could set the bandwidth for all. The same rows are left out at every
        bandwidth, since dropping a hard row only at small ones would favour those.
        """
        nodes, local = self._smoothed(least, rough=True)
        lone = nodes.z[0, self._rest(nodes, local) <= _ISOLATED]

        def objective(h: Floats) -> tuple[float, float]:
            nodes, local = self._smoothed(h, rough=True)
            counted = ~np.isin(nodes.z[0], lone)
            inflation = counted / np.maximum(self._rest(nodes, local), _ISOLATED) ** 2
            rss = self.regression.solve(nodes.residual_gram(local.fitted, inflation)).rss
            mass = float(nodes.mass @ counted)
            return rss / mass if mass > 0 else np.inf, float(nodes.mass @ local.leverage)

        return objective

    def _rest(self, nodes: Nodes, local: LocalFit) -> Floats:
        """One less the leverage of a row, with its copies, at each node."""
        copies = self.sample.gram.n_rows / self.sample.n_distinct
        return 1 - nodes.row_leverage(copies * local.leverage)

    def _lone_error(self, z: Floats, h: Floats) -> Floats:
        """w e e' for an isolated row, whose leave-one-out error e the sums lose to rounding."""
        distance = (self.sample.sites.T - z) / h
        squared = (distance**2).sum(axis=1)
        own, mass = squared.argmin(), self.sample.site_values[0]
        means = (self.sample.site_values[1:] / mass).T
        squared[own] = np.inf
        root = np.sqrt(mass * np.exp((squared.min() - squared) / 2))[:, None]
        basis = np.column_stack([np.ones(len(mass)), distance])[:, : 1 + self.degree * len(h)]
        error = means[own] - np.linalg.lstsq(root * basis, root * means)[0][0]
        return mass[own] * np.outer(error, error)

    def select(self, rule: str | Bandwidth) -> Selection:
        sample, n_rows = self.sample, self.sample.gram.n_rows
        if isinstance(rule, Bandwidth):
            return Selection(rule, rule.least < sample.finest, n_rows)
        least, most = _bounds(sample)
        usual = sample.spread * n_rows ** (-1 / (4 + len(least)))
        if rule == "plugin":
            h = self._plug_in(np.clip(usual, least, most), most)
            stuck = h < sample.finest
        else:
            h = self._search(lambda own: self.gcv(own, rough=True), least, most)
            if rule == "cv":
                floor = np.maximum(least, np.minimum(h, usual) / 2)
                h = self._search(self._trimmed_cv(floor), floor, most)
            stuck = h <= sample.finest * (1 + 1e-9)
        # Cells wider than the usual bandwidth can hide the whole curve, and no rule would know.
        return Selection(
            Bandwidth(np.clip(h, least, most)), stuck | (usual < sample.finest), n_rows
        )

    def _search(self, criterion: Objective, least: Floats, most: Floats) -> Floats:
        unit, n_rows = self.sample.spread, self.sample.n_distinct
        room = (n_rows - len(self.regression.active)) / 2

        def objective(octaves: Floats) -> tuple[float, float]:
            value, edf = criterion(unit * np.exp2(octaves))
            # Near interpolation both criteria are erratic.
            return value if edf <= room else np.inf, edf

        return unit * np.exp2(minimise(objective, np.log2(least / unit), np.log2(most / unit)))

    def _plug_in(self, pilot: Floats, most: Floats) -> Floats:
        """Apply the plug-in rule to y - x'slopes, with the slopes from a pilot fit."""
        sample = self.sample
        nodes, local = replace(self, degree=1)._smoothed(pilot, rough=True)
        slopes = self.regression.solve(nodes.residual_gram(local.fitted))
        gram = sample.gram
        squares = (
            slopes.contrast @ rekeyed(gram.matrix, gram.keys, sample.keys, 2) @ slopes.contrast
        )
        noise = slopes.rss / max(sample.n_distinct - nodes.mass @ local.leverage, 1.0)
        h = plug_in(sample, slopes.contrast @ sample.site_values[1:], float(squares), float(noise))
        return np.where(np.isnan(h), pilot, np.minimum(h, most))


def _bounds(sample: Sample) -> tuple[Floats, Floats]:
    """Bandwidths outside these change nothing, or cannot be had."""
    gaps = np.diff(np.take_along_axis(sample.sites, sample.orders, axis=1))
    least = sample.finest.copy()
    for axis in np.flatnonzero(least == 0):
        steps = gaps[axis, gaps[axis] > 0]
        least[axis] = np.median(steps) / 4 if len(steps) else sample.spread[axis]
    least = np.maximum(least, 1e-12 * sample.spread)
    return least, np.maximum(least, np.minimum(4 * gaps.sum(axis=1), 64 * sample.spread))


def minimise(objective: Objective, low: Floats, high: Floats) -> Floats:
    """Minimise a criterion of log2 bandwidths, which also returns the edf.

    The trial points lie on a fixed lattice and the last step is a parabola, so rounding error in
    the criterion moves the result by as little. A line search would amplify it.
    """
    seen: dict[tuple[float, ...], tuple[float, float]] = {}

    def at(point: Floats) -> tuple[float, float]:
        if (key := tuple(point)) not in seen:
            seen[key] = objective(point)
        return seen[key]

    def better(point: Floats, than: Floats) -> bool:
        return at(point)[0] < at(than)[0] * (1 - 1e-11)

    # Go down from a nearly straight line, and on past the first minimum: a fast cycle shows
    # only at a bandwidth that resolves it.
    octave, rises = 1.0, 0
    best = point = np.clip(np.full(len(low), octave), low, high)
    while (point > low).any():
        value, edf = at(point)
        if value == np.inf or (rises > 1 and (edf > 700 or value > 1.3 * at(best)[0])):
            break
        octave -= 3 if rises > 1 and edf > 64 and len(low) == 1 else 1
        point = np.clip(np.full(len(low), octave), low, high)
        best, rises = (point, 0) if better(point, best) else (best, rises + 1)
    if at(best)[0] == np.inf:
        return high

    moves = np.eye(len(low))
    for step in (1.0, 0.5, 0.25):
        start = None
        while start is not best:
            start = best
            for move in (*(step * moves), *(-step * moves)):
                while better(point := np.clip(best + move, low, high), best):
                    best = point
    vertex = best.copy()
    for axis, move in enumerate(step * moves):
        if low[axis] <= best[axis] - step and best[axis] + step <= high[axis]:
            left, middle, right = at(best - move)[0], at(best)[0], at(best + move)[0]
            if 1e-10 * middle < (bend := left + right - 2 * middle) < np.inf:
                vertex[axis] += step * (left - right) / (2 * bend)
    return vertex
