"""The sample on which a modal fit to many rows finds its start."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from plmx.bases.rows import QuadraticForm, RowSums
from plmx.design.blocks import Block, concatenate
from plmx.design.layout import Layout
from plmx.solvers.modal.surface import Surface, prior_of
from plmx.summaries.thinned import Thinned, luck

_START_ROWS = 1 << 11
# About this many rows are drawn for each coefficient that an even sample says little about.
_ROWS_EACH = 24


def start_sample(sample: Thinned, n_columns: int) -> Thinned:
    most_rows = max(_START_ROWS, 40 * n_columns)
    return sample.limited(most_rows, 2 * most_rows)


def with_rare_rows(surface: Surface, sample: Block, seed: int) -> Block:
    """The sample, with rows drawn by their leverage if some coefficient rests on too few.

    That finds rare levels, cells, dummies and curves alike.
    """
    coordinates, layout = surface.coordinates, surface.coordinates.layout
    rows, sums = layout.rows(sample), RowSums(layout.size, 0)
    sums.add(rows, None, [])
    factored = surface.factored(surface.matrix(sums))
    if factored.is_whole:
        inverse = factored.inverse()
        form = QuadraticForm.of(coordinates.raw(inverse))
        # A direction that the sample misses shows in the trace, and a thin one in the leverages.
        share = sample.n_rows / (surface.n_rows * prior_of(sample).mean())
        excess = share * np.sum(inverse * surface.gram) / max(len(inverse), 1)
        if excess < 1.5 and rows.forms(form).max() < 0.2:
            return sample
    form = QuadraticForm.of(coordinates.raw(_ROWS_EACH * surface.factored(surface.gram).inverse()))
    drawn = cast(_Drawn, surface.rows.reduce_placed(partial(_Drawn.of, layout, form, seed)))
    return replace(concatenate([sample, *drawn.blocks], layout.plan), tally=sample.tally)


@dataclass(frozen=True, slots=True)
class _Drawn:
    blocks: tuple[Block, ...]

    @classmethod
    def of(
        cls, layout: Layout, form: QuadraticForm, seed: int, block: Block, first: int
    ) -> "_Drawn":
        leverages = np.concatenate([layout.rows(own).forms(form) for own in layout.pieces(block)])
        drawn = luck(np.arange(first, first + block.n_rows), seed) < leverages * prior_of(block)
        return cls((block.reordered(np.flatnonzero(drawn)),))

    def merge(self, other: "_Drawn") -> "_Drawn":
        return _Drawn(self.blocks + other.blocks)
