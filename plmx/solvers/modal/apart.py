"""Lets a wide model size each smooth on its partial residuals, with the other terms held still.

A candidate then costs what it would in a model of that smooth alone. That is sound only for a
smooth that the other terms could not stand in for.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.design.blocks import Block
from plmx.design.layout import Layout
from plmx.passes.local import Rows, SomeSummary
from plmx.solvers.modal.settings import Ground
from plmx.solvers.modal.surface import Line, Surface

# A model is wide from this many smooths to size, or this many columns outside them.
_MANY_SMOOTHS, _MANY_COLUMNS = 5, 100
# How much more than by chance the other terms may inflate the variance of a smooth that is apart.
_MOST_INFLATION = 1.5


@dataclass(frozen=True, eq=False)
class Apart:
    """Each smooth's own part of a `whole` fit, and what its residuals are multiplied by.

    The other terms have shrunk the residuals, which would make a smooth's noise look like signal.
    The `stretch` makes them about what they would be if each row had been left out.
    """

    whole: Line
    parts: dict[int, Line]
    stretch: dict[int, float]

    @classmethod
    def of(cls, ground: Ground, surface: Surface, line: Line, smooths: Sequence[int]) -> "Apart":
        coordinates, gram = surface.coordinates, surface.gram
        owners = np.full(len(gram), -1)
        for curve in coordinates.curves:
            owners[coordinates.kept_columns(curve)] = curve.smooth
        columns = {smooth: np.flatnonzero(owners == smooth) for smooth in smooths}
        apart = cls(line, {}, {})
        others = len(gram) - sum(map(len, columns.values()))
        if len(smooths) < _MANY_SMOOTHS and others < _MANY_COLUMNS:
            return apart
        inverse = surface.factored(gram).inverse()
        for smooth, own in columns.items():
            block, chance = np.ix_(own, own), 1 / (1 - (len(gram) - len(own)) / surface.n_rows)
            if np.sum(gram[block] * inverse[block]) < _MOST_INFLATION * chance * len(own):
                layout = alone(ground).layout([coordinates.bases[smooth]])
                apart.parts[smooth], apart.stretch[smooth] = _part(line, smooth, layout), chance
        return apart

    def blocks(self, block: Block, smooths: Iterable[int]) -> Iterator[tuple[int, Block]]:
        """The rows, with each smooth's partial residuals in turn as their response."""
        residuals = self.whole.residuals(block)
        for smooth in smooths:
            response = self.parts[smooth].fitted(block) + self.stretch[smooth] * residuals
            yield smooth, replace(block, values=block.values | {0: response})


@dataclass(frozen=True, slots=True)
class PartialRows:
    """Rows whose response is one smooth's partial residual."""

    rows: Rows
    apart: Apart
    smooth: int

    def reduce(self, summarise: Callable[[Block], SomeSummary]) -> SomeSummary | None:
        return self.rows.reduce(partial(_on_partial, self.apart, self.smooth, summarise))

    def reduce_placed(self, summarise: Callable[[Block, int], SomeSummary]) -> SomeSummary | None:
        return self.rows.reduce_placed(partial(_on_partial, self.apart, self.smooth, summarise))


def _on_partial(
    apart: Apart, smooth: int, summarise: Callable[..., SomeSummary], block: Block, *first: int
) -> SomeSummary:
    return summarise(next(apart.blocks(block, [smooth]))[1], *first)


def alone(ground: Ground) -> Ground:
    """For a model of partial residuals, which has an intercept and no other linear term."""
    terms = replace(ground.plan.terms, intercept=True, linear=())
    return replace(ground, plan=replace(ground.plan, terms=terms, linear=(), offsets=()), level=0.0)


def _part(line: Line, smooth: int, layout: Layout) -> Line:
    first = line.layout.smooths[smooth].first
    return Line(layout, 0.0, np.r_[0.0, line.raw[first : first + layout.size - 1]])
