"""Chooses how many functions each smooth has, by leave-one-out cross-validation of the objective.

Outliers stay rejected from one candidate to the next, because each starts from the weights of a
robust fit. That fit has a generous basis, so that it mistakes no feature of a curve for outliers.

The best size for prediction leaves a bias about as large as the standard error, which bands do
not allow for. So each smooth then gets a third more functions. A cubic spline's bias falls as the
fourth power of its knots' spacing, and its variance grows only with their number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.design.blocks import Block
from plmx.design.layout import Layout
from plmx.design.smooth_bases import SmoothBases, build_margin, n_polynomials
from plmx.design.smooth_spec import MarginSpec
from plmx.errors import TooFewRowsError
from plmx.passes.local import HeldRows, Rows, total_over
from plmx.solvers.modal.ascent import Climber
from plmx.solvers.modal.bandwidth import PILOT
from plmx.solvers.modal.errors import Influence, bread, modal_meat
from plmx.solvers.modal.sample import start_sample
from plmx.solvers.modal.settings import Ground, ModalSettings
from plmx.solvers.modal.start import robust_start
from plmx.solvers.modal.stretches import least_steady
from plmx.solvers.modal.surface import (
    Factored,
    Line,
    Surface,
    prior_of,
    robustness_weights,
    squared_ratios,
)
from plmx.solvers.working import Sums
from plmx.summaries.spline_gram import SplineGram
from plmx.summaries.thinned import Thinned

# The candidate sizes of a smooth in one variable. A smooth's place on this ladder is its rung.
SIZES = (4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30, 38, 48, 60, 76, 96, 120)
# The smallest size of a tensor's margin.
LEAST_MARGIN = 3
_GENEROUS = SIZES.index(19)
# On all the rows, the search ends once this many larger candidates in a row are no better.
_PATIENCE = 2
_MOST_COLUMNS = 1500
# A smooth ends with at least this many times the functions that predict best.
UNDERSMOOTHING = 4 / 3
# A row that cannot be predicted costs h^2, so the search holds h within this many scales.
_WIDEST = 1e3
_CLIMBER = Climber(newton=True, max_iter=50)

Rungs = tuple[int, ...]


def choose_bases(
    ground: Ground,
    settings: ModalSettings,
    bases: Sequence[SmoothBases],
    sample: Thinned,
    rows: Rows,
) -> tuple[SmoothBases, ...]:
    """Search downwards on a sample, and then upwards on all the rows, which may resolve more."""
    ladder = _Ladder(bases)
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
        search = _Search(ground, settings, ladder, held, bandwidth)
        best = search.downwards(search.trial(tops, line))
        higher = tops
        for smooth in ladder.open:
            for _ in range(3 * (best.rungs[smooth] >= tops[smooth] - 1)):
                higher = ladder.above(higher, smooth, spare / 4) or higher
        if higher == tops:
            break
        tops = higher
    room = (n_rows - n_linear) / 4
    if not few.is_whole:
        search = replace(search, rows=rows)
        best = search.upwards(search.trial(best.rungs, best.line), room)
    return ladder.bases(ladder.undersmoothed(best.rungs, room))


def _bandwidth(settings: ModalSettings, scale: float, steady: float) -> float:
    """Below the scale, the objective is too rough to compare fits by."""
    if isinstance(settings.bandwidth, str):
        return max(PILOT, steady) * scale
    return float(np.clip(settings.bandwidth, scale, _WIDEST * scale))


class _Ladder:
    """Each smooth's bases at each rung, built when they are first wanted."""

    def __init__(self, bases: Sequence[SmoothBases]) -> None:
        self._first = bases
        self._built: dict[tuple[int, tuple[int, ...]], SmoothBases] = {}
        self.open = [j for j, own in enumerate(bases) if any(m.is_open for m in own.spec.margins)]

    def even(self, rung: int) -> Rungs:
        return (rung,) * len(self._first)

    def one(self, smooth: int, rung: int) -> SmoothBases:
        first = self._first[smooth]
        if smooth not in self.open:
            return first
        spec = first.spec
        rooms = tuple(_room(margin, len(spec.slots), SIZES[rung]) for margin in spec.margins)
        if (smooth, rooms) not in self._built:
            margins = map(partial(build_margin, spec), spec.margins, first.sites, rooms)
            self._built[smooth, rooms] = replace(first, margins=tuple(margins))
        return self._built[smooth, rooms]

    def bases(self, rungs: Rungs) -> tuple[SmoothBases, ...]:
        return tuple(self.one(smooth, rung) for smooth, rung in enumerate(rungs))

    def n_columns(self, rungs: Rungs) -> int:
        return sum(own.n_columns for own in self.bases(rungs))

    def fits(self, rungs: Rungs, room: float) -> bool:
        return self.n_columns(rungs) <= min(room, _MOST_COLUMNS)

    def beside(self, rungs: Rungs, smooth: int, direction: int) -> Rungs | None:
        """The nearest rungs in a direction at which one smooth has another size."""
        size = self.one(smooth, rungs[smooth]).n_columns
        for rung in range(
            rungs[smooth] + direction, len(SIZES) if direction > 0 else -1, direction
        ):
            if self.one(smooth, rung).n_columns != size:
                return (*rungs[:smooth], rung, *rungs[smooth + 1 :])
        return None

    def above(self, rungs: Rungs, smooth: int, room: float) -> Rungs | None:
        higher = self.beside(rungs, smooth, 1)
        return higher if higher is not None and self.fits(higher, room) else None

    def undersmoothed(self, rungs: Rungs, room: float) -> Rungs:
        """The smooths grow in turn, so that they share what room there is."""
        wanted = [UNDERSMOOTHING * own.n_columns for own in self.bases(rungs)]
        before = None
        while rungs != before:
            before = rungs
            for smooth in self.open:
                if self.one(smooth, rungs[smooth]).n_columns < wanted[smooth]:
                    rungs = self.above(rungs, smooth, room) or rungs
        return rungs


def _room(margin: MarginSpec, n_axes: int, size: int) -> int:
    """A surface has about twice the functions that a curve has at the same rung."""
    if n_axes == 1:
        return size
    if len(margin.slots) == 1:
        return max(LEAST_MARGIN, round(1.5 * size ** (1 / n_axes)))
    return n_polynomials(margin) + 2 * size


@dataclass(frozen=True, eq=False)
class _Trial:
    rungs: Rungs
    line: Line
    loss: float


@dataclass(frozen=True, eq=False)
class _Search:
    """Compares candidates on one set of rows, at one bandwidth."""

    ground: Ground
    settings: ModalSettings
    ladder: _Ladder
    rows: Rows
    bandwidth: float

    def downwards(self, best: _Trial) -> _Trial:
        """Try every smaller size of each smooth in turn. A tie goes to the smaller."""
        for smooth in self.ladder.open:
            guide, rungs = best, self.ladder.beside(best.rungs, smooth, -1)
            while rungs is not None:
                trial = self.trial(rungs, guide.line)
                if trial.loss <= best.loss + self._noise(best):
                    best = trial
                rungs = self.ladder.beside(rungs, smooth, -1)
        return best

    def upwards(self, best: _Trial, room: float) -> _Trial:
        for smooth in self.ladder.open:
            rungs, misses = self.ladder.above(best.rungs, smooth, room), 0
            while rungs is not None and misses < _PATIENCE:
                trial, misses = self.trial(rungs, best.line), misses + 1
                if trial.loss < best.loss - self._noise(best):
                    best, misses = trial, 0
                rungs = self.ladder.above(rungs, smooth, room)
        return best

    def _noise(self, best: _Trial) -> float:
        return 1e-11 * best.loss + (1e2 * self.ground.rounding) ** 2

    def trial(self, rungs: Rungs, guide: Line) -> _Trial:
        """Fit a candidate, from an EM step with the guide's weights, and find its mean loss."""
        ground, bases, h = self.ground, self.ladder.bases(rungs), self.bandwidth
        sums = total_over(self.rows, partial(_guided_gram, ground.layout(bases), guide, h))
        try:
            surface = Surface.of(self.rows, sums, bases, ground.sample.tally, ground.rounding)
        except TooFewRowsError:
            return _Trial(rungs, guide, np.inf)
        start = Factored.of(surface.gram).solve(surface.coordinates.lines(sums.matrix[-1, :-1]))
        peak = _CLIMBER.climb(surface, start, h, rough=True)
        inverse = bread(surface, peak.point)
        influence = Influence.of(surface, peak, inverse)
        loss = total_over(self.rows, partial(_left_out_loss, influence)).values[0]
        if self.settings.cov_type == "cluster":
            # To first order, leaving out each cluster adds its score's square in the metric H^-1.
            meat = modal_meat(surface, influence, inverse, "cluster")
            added = np.sum(inverse * meat.matrix) * meat.n_clusters / max(meat.n_clusters - 1, 1)
            loss = max(loss, peak.point.loss + added)
        return _Trial(rungs, influence.line, loss / peak.point.mass)


def _guided_gram(layout: Layout, guide: Line, bandwidth: float, block: Block) -> SplineGram:
    weights = robustness_weights(guide.residuals(block), bandwidth) * prior_of(block)
    return SplineGram.of(layout, guide.level, replace(block, weights=weights))


def _left_out_loss(influence: Influence, block: Block) -> Sums:
    h, total = influence.bandwidth, 0.0
    for piece in influence.line.layout.pieces(block):
        squares = squared_ratios(influence.left_out(piece), h)
        total -= h * h * (np.expm1(-0.5 * squares) @ prior_of(piece))
    return Sums(np.array([total]))
