"""Fits candidate bases and finds their leave-one-out loss, several in the same passes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from plmx.bases.rows import RowSums
from plmx.design.blocks import Block
from plmx.design.layout import Layout
from plmx.design.smooth_bases import SmoothBases
from plmx.errors import TooFewRowsError
from plmx.passes.local import Rows, Summary, total_over
from plmx.solvers.modal.apart import Apart, PartialRows, alone
from plmx.solvers.modal.ascent import Climber
from plmx.solvers.modal.errors import Influence, bread, left_out_gain
from plmx.solvers.modal.ladder import Ladder, Rungs
from plmx.solvers.modal.settings import Ground
from plmx.solvers.modal.surface import Line, Surface, robustness_weights
from plmx.solvers.working import Sums
from plmx.summaries.spline_gram import SplineGram, response_sums

_CLIMBER = Climber(newton=True, max_iter=50)


class Candidate(NamedTuple):
    """The whole model, or else the one smooth that is fitted `alone` to its partial residuals."""

    rungs: Rungs
    guide: Line
    alone: int | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """There is no `surface` if the rows are too few for the candidate."""

    rungs: Rungs
    line: Line
    loss: float
    surface: Surface | None = None


@dataclass(frozen=True, eq=False)
class Trials:
    """Compares candidates on one set of rows, at one bandwidth."""

    ground: Ground
    clustered: bool
    ladder: Ladder
    rows: Rows
    bandwidth: float
    apart: Apart | None = None

    def of(self, *candidates: Candidate) -> list[Trial]:
        """Fit each, from an EM step with its guide's weights, and find its mean loss.

        That takes three passes in all, and more only for a candidate that has far to climb.
        """
        h, ground = self.bandwidth, self.ground
        run = partial(self._one_pass, candidates)
        layouts = list(map(self._layout, candidates))
        grams = {
            j: partial(_guided_gram, layouts[j], own.guide, h) for j, own in enumerate(candidates)
        }
        surfaces, starts = {}, {}
        for j, total in run(grams).items():
            sums = SplineGram.finished(layouts[j], candidates[j].guide.level, total)
            rows, bases = self._rows(candidates[j]), self._bases(candidates[j])
            with suppress(TooFewRowsError):
                surfaces[j] = own = Surface.of(
                    rows, sums, bases, ground.sample.tally, ground.rounding, plain=True
                )
                starts[j] = own.factored(own.gram).solve(
                    own.coordinates.lines(sums.matrix[-1, :-1])
                )
        fits = {}
        for j, sums in run({j: surfaces[j].summariser(starts[j], h, True) for j in starts}).items():
            own = surfaces[j]
            peak = _CLIMBER.climb_from(own, own.point(sums, starts[j], h, True), rough=True)
            inverse = bread(own, peak.point)
            influence, least = Influence.of(own, peak, inverse), 0.0
            if self.clustered:
                least = peak.point.loss + left_out_gain(own, influence, inverse)
            fits[j] = influence, least, peak.point.mass
        trials = [Trial(own.rungs, own.guide, np.inf) for own in candidates]
        for j, sums in run({j: partial(_left_out_loss, own[0]) for j, own in fits.items()}).items():
            influence, least, mass = fits[j]
            loss = max(sums.values[0], least) / mass
            trials[j] = Trial(candidates[j].rungs, influence.line, loss, surfaces[j])
        return trials

    def _bases(self, candidate: Candidate) -> tuple[SmoothBases, ...]:
        rungs, _, smooth = candidate
        if smooth is None:
            return self.ladder.bases(rungs)
        return (self.ladder.one(smooth, rungs[smooth]),)

    def _layout(self, candidate: Candidate) -> Layout:
        ground = self.ground if candidate.alone is None else alone(self.ground)
        return ground.layout(self._bases(candidate))

    def _rows(self, candidate: Candidate) -> Rows:
        if self.apart is None or candidate.alone is None:
            return self.rows
        return PartialRows(self.rows, self.apart, candidate.alone)

    def _one_pass(
        self, candidates: Sequence[Candidate], summarisers: Mapping[int, Callable[[Block], Summary]]
    ) -> dict[int, Any]:
        jobs = {j: (candidates[j].alone, own) for j, own in summarisers.items()}
        return total_over(self.rows, partial(_Several.of, self.apart, jobs)).parts if jobs else {}


@dataclass(frozen=True, slots=True)
class _Several:
    parts: dict[int, Summary]

    @classmethod
    def of(
        cls,
        apart: Apart | None,
        jobs: Mapping[int, tuple[int | None, Callable[[Block], Summary]]],
        block: Block,
    ) -> "_Several":
        if apart is None:
            return cls({j: summarise(block) for j, (_, summarise) in jobs.items()})
        parts: dict[int, Summary] = {}
        smooths = {smooth for smooth, _ in jobs.values() if smooth is not None}
        for smooth, own in apart.blocks(block, smooths):
            parts |= {j: summarise(own) for j, (of, summarise) in jobs.items() if of == smooth}
        return cls(parts)

    def merge(self, other: "_Several") -> "_Several":
        return _Several({j: own.merge(other.parts[j]) for j, own in self.parts.items()})


def _guided_gram(layout: Layout, guide: Line, bandwidth: float, block: Block) -> RowSums:
    def sums(piece: Block) -> RowSums:
        weights = robustness_weights(guide.residuals(piece), bandwidth, piece.weights)
        return response_sums(layout, guide.level, replace(piece, weights=weights))

    return reduce(RowSums.merge, map(sums, layout.pieces(block)))


def _left_out_loss(influence: Influence, block: Block) -> Sums:
    pieces = influence.line.layout.pieces(block)
    return Sums(np.array([sum(map(influence.left_out_loss, pieces))]))
