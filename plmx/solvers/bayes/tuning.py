"""Chooses the reconstruction's kernel, length scales and knots on a sample of the rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.design.correlation import GAUSSIAN, Correlation
from plmx.design.interpolator import JITTER, Interpolator
from plmx.solvers.bayes.ascent import Peak, ascend
from plmx.solvers.bayes.knot_evidence import KnotEvidence
from plmx.solvers.bayes.knot_rows import KnotRows
from plmx.solvers.bayes.neighbours import Neighbours
from plmx.solvers.bayes.settings import Settings, spreads
from plmx.summaries.thinned import Thinned

FIRST_ROWS, MOST_ROWS = 2048, 32_768
KNOTS_AN_AXIS = 10
# The most products in one evaluation of the evidence, for the sample to grow and for the knots to.
_MOST_SAMPLE_WORK, _MOST_KNOT_WORK = 1.5e9, 3e9
# Knots double until the log evidence gains less than this.
_LEAST_GAIN = 2.0
# Up to this many knots and products, a doubling is cheap enough to try whatever the signs.
_FEW_KNOTS, _LITTLE_WORK = 160, 6e7
# The share of the posterior's variance that enough knots may leave out, and the rows to judge by.
_ENOUGH, _PROBES = 0.2, 512
# Residuals that hold this share of the squares about the flat columns may be only rounding.
_NO_NOISE = 1e-7
# How far behind a kernel may be, in log evidence, and still be given more knots.
_CLOSE = 10.0
# The gain in log evidence that is not worth another step: on the way, and at the end.
_ROUGH, FINE = 0.5, 0.1
# The most steps on the way. With too few knots the evidence is rugged, and not worth more.
_ROUGH_STEPS = 10
# About how much longer than the Gaussian's a Matern kernel's length scale is, for one surface.
_STRETCH = {GAUSSIAN: 1.0, 2.5: 2.0, 1.5: 4.0}


@dataclass(frozen=True, slots=True)
class Candidate:
    """A kernel at its best length scales and ratio for a sample of `n_rows`."""

    correlation: Correlation
    peak: Peak
    n_rows: int

    @property
    def ratio(self) -> float:
        return float(np.exp(self.peak.position[-1]))


def has_enough_knots(basis: Interpolator, points: Floats, signal: float) -> bool:
    """Whether what the knots leave out of f is small beside what the rows leave uncertain.

    `signal` is the ratio times the total weight of the rows. Summed over them, the first is
    `signal` times the mean leftover, and the second is the edf, which is of the order of the
    number of knots. So this can be said of rows that have not been read.
    """
    return bool(leftovers(basis, points).mean() <= small_leftover(basis, signal))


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


@dataclass(slots=True)
class _Record:
    """What the searches on all samples share. `peaks` lets a second go reuse the first's ascents.

    Unless they are `thorough`, they put off costly searches for finer detail.
    """

    thorough: bool
    has_put_off: bool = False
    peaks: dict[Hashable, Peak] = field(default_factory=dict)


class Tuner:
    """Searches on one sample."""

    def __init__(self, rows: KnotRows, settings: Settings, n_threads: int, record: _Record) -> None:
        self._record = record
        self.rows, self._settings, self._n_threads = rows, settings, n_threads
        self._search = settings.search(rows.points, rows.mass / rows.n_rows)
        self._most_knots = min(settings.max_knots, int((_MOST_KNOT_WORK / rows.n_rows) ** 0.5))
        self._varies = np.ptp(rows.points, axis=1) > 0
        self._n_axes = max(int(self._varies.sum()), 1)
        self._spread = spreads(rows.points)
        self._neighbours = Neighbours(rows.points, self._spread)
        # Fine fits that were tried for missed detail, and that the evidence turned down.
        self._passed_over: list[Candidate] = []

    def first(self, nu: float, knots: Floats | None) -> Candidate:
        points, settings = self.rows.points, self._settings
        scale = self._spread if settings.length_scale is None else settings.length_scale
        if knots is None:
            offsets = (points - np.median(points, axis=1, keepdims=True)) / scale[:, None]
            centre = Correlation(nu, scale, points[:, [np.argmin((offsets**2).sum(axis=0))]])
            count = min(KNOTS_AN_AXIS * self._n_axes, self._most_knots)
            knots = centre.extended(points, count).knots
        correlation = Correlation(nu, scale, knots)
        finest, *along_axes = self._fine_starts(correlation)
        starts = [finest + np.log(own) for own in (1, 2, 4)] + along_axes
        return self.tuned(correlation, starts, new_ratio=True)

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
        search = self._search
        bounds = (search.lower[-1], search.upper[-1]) if new_ratio else None
        positions = np.unique(search.clipped(np.array(starts)), axis=0)
        key = correlation.nu, correlation.knots.tobytes(), positions.tobytes(), bounds, rival
        if (peak := self._record.peaks.get((self.rows.n_rows, key))) is None:
            evaluate = self._evidence(correlation)
            limited = replace(search, max_iter=min(search.max_iter, _ROUGH_STEPS))
            found = (evaluate(own, bounds) for own in positions)
            peak = ascend(evaluate, found, limited, _ROUGH, rival)
            self._record.peaks[self.rows.n_rows, key] = peak
        return self._candidate(correlation, peak)

    def finished(self, best: Candidate) -> Candidate:
        """The last steps, to a finer tolerance."""
        if best.peak.prospect < FINE:
            return best
        evaluate = self._evidence(best.correlation)
        starts = [best.peak] if best.peak.known else map(evaluate, [best.peak.position])
        return self._candidate(best.correlation, ascend(evaluate, starts, self._search, FINE))

    def _evidence(self, correlation: Correlation) -> Callable[..., KnotEvidence]:
        return partial(KnotEvidence, self.rows, correlation, self._settings.prior, self._n_threads)

    def _candidate(self, correlation: Correlation, peak: Peak) -> Candidate:
        scale = self._settings.length_scale
        scale = np.exp(peak.position[:-1]) if scale is None else scale
        return Candidate(replace(correlation, length_scale=scale), peak, self.rows.n_rows)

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

    def grown(self, best: Candidate, rival: float = -np.inf) -> Candidate:
        """Double the knots while that pays, and while it could lead past the value `rival`.

        Fine detail gains nothing until there are knots enough to show it. So as long as the
        residuals hold some, the search goes on past doublings that do not pay, until two show it.
        """
        points, correlation, shown = self.rows.points, best.correlation, 0
        while self._settings.grows_knots and not self._is_exact(best):
            count, signal = correlation.n_knots, best.ratio * self.rows.mass
            enough = has_enough_knots(Interpolator.of(best.correlation), points, signal)
            few = count <= _FEW_KNOTS and self.rows.n_rows * count**2 <= _LITTLE_WORK
            # A cheap doubling that the knots need is taken whatever the residuals show.
            taken = few and not enough
            missing = taken or self.misses_detail(best)
            if enough and not (few or missing):
                break
            # Length scales that need no more knots say nothing of where the detail lies.
            blind = enough and missing
            if blind and not (few or self._record.thorough):
                self._record.has_put_off = True
                break
            if blind:
                correlation = replace(correlation, length_scale=self._spread)
            correlation = correlation.extended(points, min(2 * count, self._most_knots))
            if correlation.n_knots == count:
                break
            fine = self._fine_starts(correlation)[: None if blind else int(few or missing)]
            # A peak that needs no more knots would be the best start, and would lead nowhere.
            starts = [best.peak.position] * (not blind) + fine
            starts += self._woken(best) if missing else []
            needed = max(best.peak.value + _LEAST_GAIN, rival)
            trial = self.tuned(correlation, starts, bool(fine), rival=needed)
            gain = trial.peak.value - best.peak.value
            if missing and gain < _LEAST_GAIN:
                self._passed_over.append(trial)
            if gain >= _LEAST_GAIN or taken:
                best, correlation = trial, trial.correlation
            elif not missing or (shown := shown + (blind and not self.misses_detail(trial))) > 1:
                break
            beaten = best.peak.value + max(gain, _LEAST_GAIN) < rival
            if beaten or 1.25 * correlation.n_knots > self._most_knots:
                break
        return best

    def rival(self, best: Candidate, nu: float) -> Candidate:
        """Another kernel, which starts from the knots of the best so far."""
        start = converted(best.peak.position, best.correlation.nu, nu)
        value = best.peak.value
        own = self.tuned(replace(best.correlation, nu=nu), [start], True, rival=value - _CLOSE)
        # A rougher kernel needs more knots, so on a few it can be far behind and yet be better.
        starved = own.correlation.n_knots <= _FEW_KNOTS // 2 and self.misses_detail(own)
        return self.grown(own, value) if starved or own.peak.value > value - _CLOSE else own

    def detailed(self, best: Candidate) -> Candidate:
        """A finer fit, if the best leaves detail in its residuals and that one predicts better.

        One length scale cannot suit both a large wave and a faint ripple on it. The evidence
        then calls the ripple noise, and the bands miss it.
        """
        if not self._passed_over or self._is_exact(best) or not self.misses_detail(best):
            return best

        def aic(own: Candidate) -> float:
            return self._evidence(own.correlation)(own.peak.position).aic()

        whole = [own for own in self._passed_over if not self.misses_detail(own)]
        if not whole or (finer := min([best, *whole], key=aic)) is best:
            return best
        return replace(finer, peak=replace(finer.peak, prospect=0.0))


def first_sample(sample: Thinned) -> Thinned:
    """The rows on which a search begins, of which the linear columns take at most half."""
    return sample.limited(max(FIRST_ROWS, 4 * sum(sample.block.tally.widths(sample.plan))))


def tune(sample: Thinned, settings: Settings, knots: Floats | None, n_threads: int) -> Candidate:
    """The best kernel, on as many rows as its knots make affordable.

    Detail that a smooth kernel misses is more often a kink than a ripple. So rougher kernels are
    tried before many knots are spent on it, and the search is made in full only if they fail.
    """
    record = _Record(thorough=len(settings.smoothness) == 1)
    tuner, best = _best_kernel(sample, settings, knots, n_threads, record)
    is_smoothest = best.correlation.nu == settings.smoothness[0]
    if record.has_put_off and (is_smoothest or tuner.misses_detail(best)):
        record.thorough = True
        tuner, best = _best_kernel(sample, settings, knots, n_threads, record)
    return tuner.finished(tuner.detailed(best))


def _best_kernel(
    sample: Thinned, settings: Settings, knots: Floats | None, n_threads: int, record: _Record
) -> tuple[Tuner, Candidate]:
    def tuner_for(part: Thinned) -> Tuner:
        return Tuner(KnotRows.of(part.block, sample.plan), settings, n_threads, record)

    part = first_sample(sample)
    tuner = tuner_for(part)
    best = tuner.grown(tuner.first(settings.smoothness[0], knots))
    while part.step > sample.step:
        width = best.correlation.n_knots + tuner.rows.width
        larger = sample.limited(4 * part.most_rows)
        if larger.block.n_rows * width**2 > _MOST_SAMPLE_WORK:
            break
        part, tuner = larger, tuner_for(larger)
        best = tuner.grown(tuner.tuned(best.correlation, [best.peak.position], new_ratio=True))
    for nu in settings.smoothness[1:]:
        other = tuner.rival(best, nu)
        if other.peak.value <= best.peak.value:
            break
        best = other
    return tuner, best
