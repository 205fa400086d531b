"""Chooses how many functions each smooth has, by leave-one-out cross-validation of the objective.

Outliers stay rejected from one candidate to the next, because each starts from the weights of a
robust fit. That fit has a generous basis, so that it mistakes no feature of a curve for outliers.

The best size for prediction leaves a bias about as large as the standard error, which bands do
not allow for. So each smooth then gets a third more functions. A cubic spline's bias falls as the
fourth power of its knots' spacing, and its variance grows only with their number.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import TypeAlias

import numpy as np

from plmx.design.smooth_bases import SmoothBases
from plmx.passes.local import HeldRows, Rows
from plmx.solvers.modal.apart import Apart
from plmx.solvers.modal.bandwidth import PILOT
from plmx.solvers.modal.ladder import SIZES, Ladder, Rungs
from plmx.solvers.modal.sample import start_sample
from plmx.solvers.modal.settings import Ground, ModalSettings
from plmx.solvers.modal.start import robust_start
from plmx.solvers.modal.stretches import least_steady
from plmx.solvers.modal.surface import Line
from plmx.solvers.modal.trials import Candidate, Trial, Trials
from plmx.summaries.thinned import Thinned

_GENEROUS = SIZES.index(19)
# On all the rows, the search ends once this many larger candidates in a row are no better.
_PATIENCE = 2
# A row that cannot be predicted costs h^2, so the search holds h within this many scales.
_WIDEST = 1e3


def choose_bases(
    ground: Ground,
    settings: ModalSettings,
    bases: Sequence[SmoothBases],
    sample: Thinned,
    rows: Rows,
) -> tuple[SmoothBases, ...]:
    """Search downwards on a sample, and then upwards on all the rows, which may resolve more."""
    ladder = Ladder(bases)
    if not ladder.open:
        return tuple(bases)
    n_rows = sample.block.tally.n_obs
    n_linear = sum(sample.block.tally.widths(ground.plan))
    few = start_sample(sample, n_linear + ladder.n_columns(ladder.even(4)))
    spare = few.block.n_rows - n_linear
    top = max(r for r in range(_GENEROUS + 1) if not r or ladder.fits(ladder.even(r), spare / 10))
    tops, held = ladder.even(top), HeldRows(few.block)
    while True:
        surface = ground.surface(held, ladder.bases(tops))
        start = robust_start(surface, few.block, ground.spread, ground.least)
        line = surface.line(start.coefficients)
        bandwidth = _bandwidth(settings, start.scale, least_steady(line, surface, few.block))
        trials = Trials(ground, settings.cov_type == "cluster", ladder, held, bandwidth)
        best = _searched(trials, tops, line, _Descent)
        higher = tops
        for smooth in ladder.open:
            for _ in range(3 * (best.rungs[smooth] >= tops[smooth] - 1)):
                higher = ladder.above(higher, smooth, spare / 4) or higher
        if higher == tops:
            break
        tops = higher
    rungs, room = best.rungs, (n_rows - n_linear) / 4
    if not few.is_whole:
        trials = replace(trials, rows=rows)
        wanted = _searched(trials, rungs, best.line, partial(_Ascent, room)).rungs
        # Smooths that were sized apart may together want more than there is room for.
        rungs = ladder.raised(rungs, [own.n_columns for own in ladder.bases(wanted)], room)
    return ladder.bases(ladder.undersmoothed(rungs, room))


def _bandwidth(settings: ModalSettings, scale: float, steady: float) -> float:
    """Below the scale, the objective is too rough to compare fits by."""
    if isinstance(settings.bandwidth, str):
        return max(PILOT, steady) * scale
    return float(np.clip(settings.bandwidth, scale, _WIDEST * scale))


class _Descent:
    """Tries every smaller size of one smooth. A tie goes to the smaller."""

    def __init__(self, trials: Trials, smooth: int, best: Trial) -> None:
        self.best, self.guide, self._ground = best, best.line, trials.ground
        self._left = trials.ladder.beyond(best.rungs, smooth, -1)
        # Candidates of the whole model are large, and the rows are at hand.
        self._at_once = 1 if trials.apart is None else None

    def wanted(self) -> list[Rungs]:
        return list(islice(self._left, self._at_once))

    def tell(self, trial: Trial) -> None:
        if trial.loss <= self.best.loss + _noise(self._ground, self.best):
            self.best = trial


class _Ascent:
    """Tries larger sizes of one smooth, as many at once as are sure to be needed."""

    def __init__(self, room: float, trials: Trials, smooth: int, best: Trial) -> None:
        self.best, self.guide, self._ground, self._misses = best, best.line, trials.ground, 0
        larger = trials.ladder.beyond(best.rungs, smooth, 1)
        self._left = takewhile(partial(trials.ladder.fits, room=room), larger)

    def wanted(self) -> list[Rungs]:
        return list(islice(self._left, _PATIENCE - self._misses))

    def tell(self, trial: Trial) -> None:
        self._misses += 1
        if trial.loss < self.best.loss - _noise(self._ground, self.best):
            self.best, self.guide, self._misses = trial, trial.line, 0


_Walk: TypeAlias = _Descent | _Ascent


def _noise(ground: Ground, best: Trial) -> float:
    return 1e-11 * best.loss + (1e2 * ground.rounding) ** 2


def _searched(
    trials: Trials, rungs: Rungs, guide: Line, walk: Callable[[Trials, int, Trial], _Walk]
) -> Trial:
    """Size the smooths that stand apart all at once, and then the others in turn."""
    (best,), smooths = trials.of(Candidate(rungs, guide)), trials.ladder.open
    apart = best.surface and Apart.of(trials.ground, best.surface, best.line, smooths)
    if apart and apart.parts:
        own = replace(trials, apart=apart)
        firsts = own.of(*(Candidate(rungs, line, j) for j, line in apart.parts.items()))
        walks = {j: walk(own, j, first) for j, first in zip(apart.parts, firsts, strict=True)}
        _finish(own, walks)
        wanted = tuple(walks[j].best.rungs[j] if j in walks else r for j, r in enumerate(rungs))
        best = replace(best, rungs=wanted)
        if (smooths := [j for j in smooths if j not in walks]) and wanted != rungs:
            (best,) = trials.of(Candidate(wanted, best.line))
    for smooth in smooths:
        one = walk(trials, smooth, best)
        _finish(trials, {smooth: one})
        best = one.best
    return best


def _finish(trials: Trials, walks: Mapping[int, _Walk]) -> None:
    """Run walks side by side, so that they share their passes."""
    while asked := [(j, rungs) for j, walk in walks.items() for rungs in walk.wanted()]:
        candidates = (
            Candidate(rungs, walks[j].guide, j if trials.apart else None) for j, rungs in asked
        )
        for (j, _), trial in zip(asked, trials.of(*candidates), strict=True):
            walks[j].tell(trial)
