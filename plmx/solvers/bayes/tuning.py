"""Finds a kernel's length scales and knots on one sample of the rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.design.correlation import GAUSSIAN, Correlation, Detail
from plmx.design.interpolator import JITTER, Interpolator
from plmx.design.warp import Warp
from plmx.solvers.bayes.ascent import Peak, Search, ascend
from plmx.solvers.bayes.knot_evidence import KnotEvidence
from plmx.solvers.bayes.knot_rows import KnotRows
from plmx.solvers.bayes.neighbours import Neighbours
from plmx.solvers.bayes.ripples import strongest_ripple
from plmx.solvers.bayes.settings import Settings, spreads

KNOTS_AN_AXIS = 10
# The most products in one evaluation of the evidence, for the knots to grow.
_MOST_WORK = 3e9
# Knots double until the log evidence gains less than this.
_LEAST_GAIN = 2.0
# Up to this many knots and products, a doubling is cheap enough to try whatever the signs.
_FEW_KNOTS, _LITTLE_WORK = 160, 6e7
# Past this many, no evaluation is made for a gain that is likely to be slight.
_MUCH_WORK = 5e8
# The share of the posterior's variance that enough knots may leave out, and the rows to judge by.
_ENOUGH, _PROBES = 0.2, 512
# Residuals that hold this share of the squares about the flat columns may be only rounding.
_NO_NOISE = 1e-7
# How far behind a kernel may be, in log evidence, and still be given more knots.
_CLOSE = 10.0
# On one axis, the evidence with fewer knots than this says little of a rougher kernel.
_SPARSE_KNOTS = 40
# The gain in log evidence that is not worth another step: on the way, and at the end.
_ROUGH, FINE = 0.5, 0.1
# The most steps on the way. With too few knots the evidence is rugged, and not worth more.
_ROUGH_STEPS = 10
# About how much longer than the Gaussian's a Matern kernel's length scale is, for one surface.
_STRETCH = {GAUSSIAN: 1.0, 2.5: 2.0, 1.5: 4.0}
# The limits of a second process's variance, over that of the first.
_SHARES = 1e-12, 1e3
_KNOTS_A_CYCLE = 4


@dataclass(frozen=True, slots=True)
class Candidate:
    """A kernel at its best length scales and ratio for a sample of `n_rows`."""

    correlation: Correlation
    peak: Peak
    n_rows: int

    @property
    def ratio(self) -> float:
        return float(np.exp(self.peak.position[-1]))


def excess_leftover(basis: Interpolator, points: Floats, signal: float) -> float:
    """At most 1 if what the knots leave out of f is small beside what the rows leave uncertain.

    `signal` is the ratio times the total weight of the rows. Summed over them, the first is
    `signal` times the mean leftover, and the second is the edf, which is of the order of the
    number of knots. So this can be said of rows that have not been read.
    """
    return float(leftovers(basis, points).mean() / small_leftover(basis, signal))


def leftovers(basis: Interpolator, points: Floats) -> Floats:
    """What the knots leave out of a unit process, at some hundreds of the points."""
    probes = points[:, :: -(-points.shape[1] // _PROBES)]
    return basis.leftover(probes, basis.features(probes))


def small_leftover(basis: Interpolator, signal: float) -> float:
    # No number of knots takes the leftover much below the jitter.
    return max(_ENOUGH * len(basis.order) / signal, 3 * JITTER)


def converted(position: Floats, source: float, target: float) -> Floats:
    """A start for the kernel with nu = target, from the peak of that with nu = source."""
    return np.r_[position[:-1] + np.log(_STRETCH[target] / _STRETCH[source]), position[-1]]


class Tuner:
    """Searches on one sample. Unless it is `thorough`, it makes no costly search for detail."""

    def __init__(
        self, rows: KnotRows, settings: Settings, warp: Warp | None, n_threads: int, thorough: bool
    ) -> None:
        self.rows, self.warp, self._settings, self._n_threads = rows, warp, settings, n_threads
        self._thorough = thorough
        self._warped = points = warp(rows.points) if warp else rows.points
        self._search = settings.search(points, rows.mass / rows.n_rows)
        self._most_knots = min(settings.max_knots, int((_MOST_WORK / rows.n_rows) ** 0.5))
        self._varies = np.ptp(points, axis=1) > 0
        self._n_axes = max(int(self._varies.sum()), 1)
        self._spread = spreads(points)
        self._neighbours = Neighbours(points, self._spread)

    def first(self, nu: float, knots: Floats | None) -> Candidate:
        settings = self._settings
        scale = self._spread if settings.length_scale is None else settings.length_scale
        if knots is None:
            correlation = self._spread_out(nu, scale, KNOTS_AN_AXIS * self._n_axes)
        else:
            correlation = Correlation(nu, scale, knots, self.warp)
        finest, *along_axes = self._fine_starts(correlation)
        starts = [finest + np.log(own) for own in (1, 2, 4)] + along_axes
        return self.tuned(correlation, starts, new_ratio=True)

    def _spread_out(self, nu: float, scale: Floats, count: int) -> Correlation:
        points, warped = self.rows.points, self._warped
        offsets = (warped - np.median(warped, axis=1, keepdims=True)) / scale[:, None]
        centre = Correlation(nu, scale, points[:, [np.argmin((offsets**2).sum(axis=0))]], self.warp)
        return centre.extended(points, min(count, self._most_knots))

    def _fine_starts(self, correlation: Correlation) -> list[Floats]:
        """The shortest length scales that the knots resolve: along all axes, and along each."""
        count, axes = correlation.n_knots, np.eye(len(self._spread))[self._varies]
        shares = [count ** (-1 / self._n_axes)]
        shares += list(np.where(axes, 1.5 / count, 5.0)) * (self._n_axes > 1)
        width = 3 * self._spread * _STRETCH[correlation.nu]
        return [np.r_[np.log(width * own), 0.0] for own in shares]

    def tuned(
        self,
        correlation: Correlation,
        starts: list[Floats],
        new_ratio: bool = False,
        rival: float = -np.inf,
    ) -> Candidate:
        """Ascend from the best start. `new_ratio` says that their ratios are only guesses."""
        search = self._search_for(correlation)
        bounds = (search.lower[-1], search.upper[-1]) if new_ratio else None
        positions = np.unique(search.clipped(np.array(starts)), axis=0)
        evaluate = self._evidence(correlation)
        limited = replace(search, max_iter=min(search.max_iter, _ROUGH_STEPS))
        found = (evaluate(own, bounds) for own in positions)
        return self._candidate(correlation, ascend(evaluate, found, limited, _ROUGH, rival))

    def _search_for(self, correlation: Correlation) -> Search:
        search = self._search
        if correlation.detail is None:
            return search
        ends = zip((search.lower, search.upper), np.log(_SHARES), strict=True)
        lower, upper = (np.r_[own[:-1], own[:-1], share, own[-1]] for own, share in ends)
        return replace(search, lower=lower, upper=upper)

    def finished(self, best: Candidate) -> Candidate:
        """The last steps, to a finer tolerance if they are cheap."""
        work = len(self.rows.ties.roots) * best.correlation.n_knots**2
        if best.peak.prospect < (FINE if work < _MUCH_WORK else _ROUGH):
            return best
        evaluate, search = self._evidence(best.correlation), self._search_for(best.correlation)
        starts = [best.peak] if best.peak.known else map(evaluate, [best.peak.position])
        return self._candidate(best.correlation, ascend(evaluate, starts, search, FINE))

    def _evidence(self, correlation: Correlation) -> Callable[..., KnotEvidence]:
        basis = Interpolator.of(correlation)
        return partial(KnotEvidence, self.rows, basis, self._settings.prior, self._n_threads)

    def _candidate(self, correlation: Correlation, peak: Peak) -> Candidate:
        if self._settings.length_scale is None:
            correlation = correlation.moved(peak.position[:-1])
        return Candidate(correlation, peak, self.rows.n_rows)

    def misses_detail(self, candidate: Candidate) -> bool:
        return self._neighbours.agree(candidate.peak.residuals, candidate.correlation.n_knots)

    def _woken(self, candidate: Candidate) -> list[Floats]:
        """A start that takes up again the idle axes along which the residuals show detail.

        The evidence is flat in a very long length scale, so no search would come back from one.
        """
        position = candidate.peak.position
        usual = np.log(self._spread * _STRETCH[candidate.correlation.nu])
        idle = self._varies & (position[:-1] > usual + 2)
        if idle.any():
            idle &= self._neighbours.axes(candidate.peak.residuals)
        return [np.r_[np.where(idle, usual, position[:-1]), position[-1]]] if idle.any() else []

    def _is_exact(self, candidate: Candidate) -> bool:
        """Whether the fit is as close as rounding allows.

        A ratio at its limit does not show that, since too few knots can also take it there.
        """
        peak, rows = candidate.peak, self.rows
        at_limit = self._search.lower[-1] < self._search.upper[-1] <= peak.position[-1]
        least = rows.least_squares + at_limit * _NO_NOISE * (rows.residuals @ rows.residuals)
        return bool(peak.residuals @ peak.residuals <= least)

    def grown(
        self, best: Candidate, rival: float = -np.inf, explores: bool = True, least_knots: int = 0
    ) -> Candidate:
        """Double the knots while that pays, and while it could lead past the value `rival`.

        Fine detail gains nothing until there are knots enough to show it. So as long as the
        residuals hold some, the search goes on past doublings that do not pay, until two show it.
        If it `explores`, it tries finer length scales while they are cheap, whatever the signs.
        The rival counts only once there are `least_knots`.
        """
        points, correlation, shown = self.rows.points, best.correlation, 0
        while self._settings.grows_knots and not self._is_exact(best):
            count, signal = correlation.n_knots, best.ratio * self.rows.mass
            enough = excess_leftover(Interpolator.of(best.correlation), points, signal) <= 1
            few = count <= _FEW_KNOTS and self.rows.n_rows * count**2 <= _LITTLE_WORK
            # A cheap doubling that the knots need is taken whatever the residuals show. With too
            # few, a rival can seem to lead.
            taken = few and not enough and (explores or best.peak.value > rival > -np.inf)
            missing = taken or self.misses_detail(best)
            if enough and not (missing or (few and explores)):
                break
            # Length scales that need no more knots say nothing of where the detail lies.
            blind = enough and missing
            if blind and not (few or self._thorough):
                break
            if blind:
                correlation = replace(correlation, length_scale=self._spread)
            correlation = correlation.extended(points, min(2 * count, self._most_knots))
            if correlation.n_knots == count:
                break
            n_fine = None if blind else int(missing or (few and explores))
            fine = self._fine_starts(correlation)[:n_fine]
            # A peak that needs no more knots would be the best start, and would lead nowhere.
            starts = [best.peak.position] * (not blind) + fine
            starts += self._woken(best) if missing else []
            bar = rival if correlation.n_knots >= least_knots else -np.inf
            needed = max(best.peak.value + _LEAST_GAIN, bar)
            trial = self.tuned(correlation, starts, bool(fine), rival=needed)
            gain = trial.peak.value - best.peak.value
            if gain >= _LEAST_GAIN or taken:
                best, correlation = trial, trial.correlation
            elif not missing or (shown := shown + (blind and not self.misses_detail(trial))) > 1:
                break
            beaten = best.peak.value + max(gain, _LEAST_GAIN) < bar
            if beaten or self._is_full(correlation):
                break
        return best

    def _is_full(self, correlation: Correlation) -> bool:
        return 1.25 * correlation.n_knots > self._most_knots

    def rival(self, best: Candidate, nu: float) -> Candidate:
        """Another kernel, which starts from the knots of the best so far."""
        start = converted(best.peak.position, best.correlation.nu, nu)
        value = best.peak.value
        own = self.tuned(replace(best.correlation, nu=nu), [start], True, rival=value - _CLOSE)
        count, lead = own.correlation.n_knots, own.peak.value - value
        sparse = self._n_axes == 1 and count < _SPARSE_KNOTS
        if self.misses_detail(own):
            # A rougher kernel needs more knots, so on a few it can be far behind and yet be better.
            grows = lead > -_CLOSE or count <= _FEW_KNOTS // 2
        elif sparse:
            grows = lead > -_CLOSE
        else:
            grows = lead > -_ROUGH and len(self.rows.ties.roots) * count**2 < _MUCH_WORK
        grows &= not self._is_full(own.correlation)
        return self.grown(own, value, explores=sparse) if grows else own

    def detailed(self, best: Candidate) -> Candidate:
        """With a second process, if the residuals hold detail and the evidence favours that.

        One length scale cannot suit both a large wave and a faint ripple on it. The evidence
        then calls the ripple noise, and the bands miss it. In the residuals it is alone.
        """
        if self._is_exact(best) or self._is_full(best.correlation):
            return best
        ripple = strongest_ripple(self._warped, best.peak.residuals)
        if not (ripple or self.misses_detail(best)):
            return best
        rest = copy(self)
        rest.rows, rest._thorough = replace(self.rows, residuals=best.peak.residuals), True
        fine = rest._along(*ripple) if ripple else rest.first(GAUSSIAN, None)
        fine = rest.grown(fine, explores=not ripple)
        count = min(best.correlation.n_knots + fine.correlation.n_knots, self._most_knots)
        ratio = max(best.peak.position[-1], fine.peak.position[-1] - np.log(_SHARES[1]))
        start = np.r_[best.peak.position[:-1], fine.peak.position, ratio]
        start[-2] -= ratio
        both = replace(best.correlation, detail=Detail(fine.correlation.length_scale, 1.0))
        # A ripple has already passed a test of its own.
        needed = best.peak.value + _LEAST_GAIN * (not ripple)
        trial = self.tuned(both.extended(self.rows.points, count), [start], rival=needed)
        return trial if trial.peak.value > needed else best

    def _along(self, axis: int, n_cycles: float) -> Candidate:
        """The best kernel near that which suits a wave along one axis."""
        scale = 30 * self._spread
        scale[axis] = np.ptp(self._warped[axis]) / (5 * n_cycles)
        count = int(_KNOTS_A_CYCLE * n_cycles) + KNOTS_AN_AXIS * self._n_axes
        correlation = self._spread_out(GAUSSIAN, scale, count)
        return self.tuned(correlation, [np.r_[np.log(scale), 0.0]], new_ratio=True)
