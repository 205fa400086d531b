"""Chooses the bandwidth of a partially linear model."""

from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats, Mask
from plmx.design.matrix import rekeyed
from plmx.linalg import cholesky_inverse
from plmx.solvers.curve import Bandwidth, KernelCurve
from plmx.solvers.local_fit import LocalFit
from plmx.solvers.octave_search import minimise
from plmx.solvers.plugin import plug_in
from plmx.solvers.robinson import Regression, Slopes
from plmx.solvers.wide_rss import WideRSS
from plmx.summaries.nodes import Nodes, Points
from plmx.summaries.samples import CellSample, Detail, Sample

RULES = ("gcv", "cv", "plugin")
# A row whose leverage is nearer to 1 than this can only be predicted by extrapolation.
_ISOLATED = 1e-3
# One nearer than this has no near neighbours.
_LONE = 0.02
# In one variable, at most this share of the rows may be fitted mostly by themselves.
_MOST_ALONE = 0.1
# GCV's bandwidth is doubled if that saves this many edf, and costs under this many of the
# criterion's standard errors.
_LEAST_SAVING, _CHANCE = 8.0, 2.0
# In that cost, a lone row's residual counts as at most this many standard deviations.
_OUTLIER = 2.0
# The changes in a slope, in standard errors, that show a biased fit.
_HALVING_GAP, _PLUG_IN_GAP = 1.0, 3.0
# Clusters count in the search if they raise the curve's variance this many times.
_LEAST_DESIGN_EFFECT, _CORRELATION_STEPS = 1.3, 8
# With fewer rows than this, coarse nodes save little.
_SCREENED_ROWS = 4_000


@dataclass(frozen=True, slots=True)
class Selection:
    """A bandwidth for `n_rows` rows, and what the summary should say of it.

    On an `unresolved` axis the cells are too wide for the bandwidth that was wanted. The one
    given there is only fit for provisional use.
    """

    bandwidth: Bandwidth
    unresolved: Mask
    n_rows: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Trial:
    """A fit at one bandwidth. If `erratic`, it is too near to interpolating to be judged.

    `lone` has the places whose rows are fitted mostly by themselves, with their sums.
    """

    value: float
    edf: float
    erratic: bool
    slopes: Slopes
    lone: tuple[Points, Floats] | None = None


@dataclass(frozen=True, slots=True)
class Criteria:
    """The prediction error of the whole model at a bandwidth, with the slopes profiled out."""

    sample: Sample
    regression: Regression
    degree: int
    n_threads: int
    # The correlation of the noise in two rows of a cluster.
    correlation: float = 0.0

    def _n_units(self, h: Floats) -> float:
        """The independent rows that these are worth, to a fit at this bandwidth."""
        sample = self.sample
        if not self.correlation or sample.clusters is None:
            return sample.n_units
        pairs = sample.clusters.totals().near_pairs(h)
        return sample.n_units / (1 + self.correlation * pairs / sample.gram.n_rows)

    def _smoothed(self, h: Floats, detail: Detail) -> tuple[Nodes, LocalFit]:
        curve = KernelCurve(self.sample, Bandwidth(h), self.degree, self.n_threads, detail)
        return curve.nodes, curve.at_nodes()

    def _judged(self, nodes: Nodes, local: LocalFit, h: Floats) -> tuple[float, Floats, bool]:
        """The edf, `_rest`, and whether the fit is erratic."""
        edf, rest = float(nodes.mass @ local.leverage), self._rest(nodes, local, h)
        mass = self.sample.gram.mass
        erratic = edf > (self._n_units(h) - len(self.regression.active)) / 2
        erratic |= len(h) == 1 and float(nodes.mass @ (rest < 0.5)) > _MOST_ALONE * mass
        return edf, rest, erratic

    def _gcv(self, rss: float, edf: float, h: Floats) -> float:
        n_units = self._n_units(h)
        return rss / self.sample.gram.mass / (1 - edf / n_units) ** 2 if edf < n_units else np.inf

    def _trial(self, rule: str, h: Floats, detail: Detail = "rough") -> _Trial:
        nodes, local = self._smoothed(h, detail)
        edf, rest, erratic = self._judged(nodes, local, h)
        if rule == "cv":
            value, slopes = self._bounded_cv(nodes, local, rest)
            return _Trial(value, edf, erratic, slopes)
        slopes = self.regression.solve(nodes.residual_gram(local.fitted))
        value = self._gcv(slopes.rss, edf, h)
        if len(h) > 1 or not len(own := np.flatnonzero(rest < 0.5)):
            return _Trial(value, edf, erratic, slopes)
        points = Points(nodes.z[:, own], self.sample.point_floor(h), False)
        return _Trial(value, edf, erratic, slopes, (points, nodes.values[:, own]))

    def _bounded_cv(self, nodes: Nodes, local: LocalFit, rest: Floats) -> tuple[float, Slopes]:
        """`cv`, with bounds on the squared error of each row that has no near neighbours.

        Without the upper bound, one wild extrapolation would set the bandwidth for all. Without
        the lower, a row would cost nothing once the bandwidth is too small to reach any other.
        """
        lone = rest < _LONE
        inflation = ~lone / np.maximum(rest, _LONE) ** 2
        slopes = self.regression.solve(nodes.residual_gram(local.fitted, inflation))
        mass, weights = self.sample.gram.mass, nodes.mass[lone]
        if weights.sum() > mass / 2:
            return np.inf, slopes
        residuals = slopes.contrast @ (nodes.values[1:, lone] / weights - local.fitted[:, lone])
        usual = slopes.rss / (mass - weights.sum())
        squares = np.clip((residuals / np.maximum(rest[lone], 1e-6)) ** 2, 2 * usual, 100 * usual)
        return float(slopes.rss + weights @ squares) / mass, slopes

    def gcv(self, h: Floats) -> float:
        """(RSS / W) / (1 - edf / n)^2, with W the sum of the weights."""
        return self._trial("gcv", h, "fine").value

    def cv(self, h: Floats) -> float:
        """The weighted mean of the squared leave-one-out errors."""
        nodes, local = self._smoothed(h, "fine")
        rest = self._rest(nodes, local, h)
        inflation = (rest > _ISOLATED) / np.maximum(rest, _ISOLATED) ** 2
        lone = np.unique(nodes.z.T[rest <= _ISOLATED], axis=0)
        gram = sum(
            (self._lone_error(z, h) for z in lone), nodes.residual_gram(local.fitted, inflation)
        )
        return self.regression.solve(gram).rss / self.sample.gram.mass

    def _rest(self, nodes: Nodes, local: LocalFit, h: Floats) -> Floats:
        """One less the leverage of a row, with its copies, at each node."""
        copies = self.sample.gram.n_rows / self._n_units(h)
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
        else:
            h = self._search(rule, least, most)
        # Cells wider than the usual bandwidth can hide the whole curve, and no rule would know.
        unresolved = np.minimum(h, usual) <= sample.finest * (1 + 1e-9)
        unresolved |= sample.hidden()
        return Selection(Bandwidth(np.clip(h, least, most)), unresolved, n_rows)

    def guarded(self, rule: str | Bandwidth) -> Selection:
        """`select`, with a check that the slopes are not biased by too smooth a curve.

        The rules aim at prediction. Where x follows a part of g that they smooth away, the slopes
        take it up, and then they move when the bandwidth shrinks.
        """
        if rule in ("gcv", "cv") and self.sample.has_local_clusters:
            return replace(self, correlation=self._cluster_correlation())._guarded(rule)
        return self._guarded(rule)

    def _guarded(self, rule: str | Bandwidth) -> Selection:
        selection = self.select(rule)
        if (
            isinstance(rule, Bandwidth)
            or selection.unresolved.any()
            or not len(self.regression.active)
        ):
            return selection
        h, notes = selection.bandwidth.common, []
        trial = self._trial("gcv", h)
        if rule == "gcv":
            h, trial = self._doubled(h, trial)
        if rule == "plugin":
            searched = self.select("gcv")
            other = self._trial("gcv", searched.bandwidth.common)
            if other.value < trial.value and self._gap(trial, other, h) > _PLUG_IN_GAP:
                selection, trial, h = searched, other, searched.bandwidth.common
                notes.append("The plug-in rule missed part of the curve, so GCV chose instead.")
        least, unresolved, chosen = _bounds(self.sample)[0], selection.unresolved, h
        while ((half := np.maximum(h / 2, least)) < 0.8 * h).any():
            finer = self._trial("gcv", half)
            if finer.erratic or self._gap(trial, finer, half) <= _HALVING_GAP:
                break
            h, trial = half, finer
            unresolved = unresolved | (0.8 * h <= self.sample.finest)
        if h is not chosen:
            notes.append(
                "The bandwidth was cut until the slopes settled. If the smooth variable is skewed, "
                "its logarithm may serve better."
            )
        return Selection(Bandwidth(h), unresolved, selection.n_rows, tuple(notes))

    def _doubled(self, h: Floats, trial: _Trial) -> tuple[Floats, _Trial]:
        """On a grid or in a sparse tail, the edf stops growing as the bandwidth falls.

        GCV is then flat, and chance or one outlier sets its minimum. At a true minimum, twice the
        bandwidth is far worse.
        """
        while trial.edf > _LEAST_SAVING + 2:
            wider = self._trial("gcv", 2 * h)
            saving = trial.edf - wider.edf
            chance = _CHANCE * np.sqrt(2 * max(saving, 0.0)) / self._n_units(h)
            rise = wider.value / trial.value - 1 if trial.value else np.inf
            if saving < _LEAST_SAVING or (
                rise > chance and rise - self._chased(h, trial, wider) > chance
            ):
                break
            h, trial = 2 * h, wider
        return h, trial

    def _chased(self, h: Floats, trial: _Trial, wider: _Trial) -> float:
        """The share of the RSS that a fit saves by following lone outliers."""
        if trial.lone is None or self.regression.is_nearly_exact(trial.slopes.rss):
            return 0.0
        points, values = trial.lone
        curve = KernelCurve(self.sample, Bandwidth(2 * h), self.degree, self.n_threads, "rough")
        residuals = wider.slopes.contrast @ (
            values[1:] / values[0] - curve.at_points(points).fitted
        )
        shares = values[0] * residuals**2 / trial.slopes.rss
        return float(np.maximum(shares - _OUTLIER**2 / self._n_units(h), 0.0).sum())

    def _cluster_correlation(self) -> float:
        """Where each cluster lies in one place, a rule takes its shared noise for the curve.

        So that fit leaves only the rest of the noise, and one that counts a cluster as a single row
        leaves it all. The second is too smooth, so it is repeated with the correlation found.
        """

        def fitted(correlation: float) -> tuple[float, Floats]:
            own = replace(self, correlation=correlation)
            h = own._search("gcv", *_bounds(self.sample))
            trial = own._trial("gcv", h)
            return trial.slopes.rss / max(self.sample.n_units - trial.edf, 1.0), h

        within, correlation = fitted(0.0)[0], 1.0
        for _ in range(_CORRELATION_STEPS):
            total, h = fitted(correlation)
            last, correlation = correlation, 1 - within / total if total > within else 0.0
            units = replace(self, correlation=correlation)._n_units(h)
            if self.sample.n_units < _LEAST_DESIGN_EFFECT * units:
                return 0.0
            if correlation > 0.8 * last:
                break
        return correlation

    def _gap(self, trial: _Trial, finer: _Trial, h: Floats) -> float:
        """The largest change in a slope between two fits, in standard errors."""
        slopes = finer.slopes
        if not (len(slopes.kept) and slopes.rss) or self.regression.is_nearly_exact(slopes.rss):
            return 0.0
        noise = max(slopes.rss, trial.slopes.rss) / max(self._n_units(h) - finer.edf, 1.0)
        se = np.sqrt(noise * cholesky_inverse(slopes.factor).diagonal())
        return float(np.max(np.abs(slopes.contrast - trial.slopes.contrast)[slopes.kept] / se))

    def _search(self, rule: str, least: Floats, most: Floats) -> Floats:
        unit = self.sample.spread
        wide = WideRSS(self.sample, self.regression) if rule == "gcv" else None

        def objective(octaves: Floats, detail: Detail = "rough") -> tuple[float, float]:
            h = unit * np.exp2(octaves)
            if wide is not None and wide.is_usable:
                nodes, local = self._smoothed(h, detail)
                edf, _, erratic = self._judged(nodes, local, h)
                if erratic:
                    return np.inf, edf
                if (rss := wide.at(nodes, local.fitted)) is not None:
                    return self._gcv(rss, edf, h), edf
            trial = self._trial(rule, h, detail)
            return np.inf if trial.erratic else trial.value, trial.edf

        def screen(octaves: Floats, best: float) -> tuple[float, float] | None:
            # Too fine a bandwidth raises the criterion by about edf / n. Coarse nodes, at a
            # fraction of the cost, are wrong by a small part of that.
            value, edf = objective(octaves, "coarse")
            return (value, edf) if best * (1 + 0.25 * edf / n_units) < value < np.inf else None

        n_units = self.sample.n_units
        screens = isinstance(self.sample, CellSample) and n_units >= _SCREENED_ROWS
        low, high = np.log2(least / unit), np.log2(most / unit)
        return unit * np.exp2(minimise(objective, low, high, screen if screens else None))

    def _plug_in(self, pilot: Floats, most: Floats) -> Floats:
        """Apply the plug-in rule to y - x'slopes, with the slopes from a pilot fit."""
        sample = self.sample
        nodes, local = replace(self, degree=1)._smoothed(pilot, "rough")
        slopes = self.regression.solve(nodes.residual_gram(local.fitted))
        gram = sample.gram
        squares = (
            slopes.contrast @ rekeyed(gram.matrix, gram.keys, sample.keys, 2) @ slopes.contrast
        )
        noise = slopes.rss / max(sample.n_units - nodes.mass @ local.leverage, 1.0)
        h = plug_in(sample, slopes.contrast, float(squares), float(noise))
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
