"""What a modal fit is asked to do, and what it learns of its rows before any basis is built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.design.blocks import Block
from plmx.design.layout import Layout, spans_constant
from plmx.design.plan import Plan
from plmx.design.smooth_bases import SmoothBases
from plmx.design.smooth_spec import SmoothSpec
from plmx.passes.local import Rows, total_over
from plmx.solvers.additive import layout_of
from plmx.solvers.modal.ascent import Climber
from plmx.solvers.modal.start import Spread, least_scale, middle
from plmx.solvers.modal.surface import Surface, prior_of
from plmx.summaries.spline_gram import SplineGram

# A row more than this many MADs out in x is weighted down when aliased columns are sought.
_WILD = 1e3


@dataclass(frozen=True, eq=False)
class ModalSettings:
    """`bandwidth` is a rule's name or a number. `bases`, if given, are those of another fit."""

    specs: tuple[SmoothSpec, ...]
    bandwidth: str | float
    climber: Climber
    robust_start: bool
    n_starts: int
    cov_type: str
    seed: int
    bases: tuple[SmoothBases, ...] | None = None


@dataclass(frozen=True, eq=False)
class Ground:
    """The response's median `level`, the `rounding` in a residual, and the `least` scale."""

    plan: Plan
    sample: Block
    level: float
    rounding: float
    least: float
    spread: Spread

    @classmethod
    def of(cls, plan: Plan, sample: Block) -> "Ground":
        y = sample.response(plan.offsets)
        level = middle(y) if spans_constant(plan, sample) else 0.0
        sizes = np.abs(y)
        size = middle(sizes[sizes > 0]) if sizes.any() else 1.0
        rounding = max(2e-15 * size, 1e-140)
        return cls(plan, sample, level, rounding, least_scale(y, rounding), Spread.of(plan, sample))

    def layout(self, bases: Sequence[SmoothBases]) -> Layout:
        return layout_of(self.plan, bases, self.sample)

    def surface(self, rows: Rows, bases: Sequence[SmoothBases]) -> Surface:
        wild = self.spread.reach(self.sample.tally.ranges) > _WILD
        run = partial(_tamed_gram, self.layout(bases), self.level, self.spread if wild else None)
        return Surface.of(rows, total_over(rows, run), bases, self.sample.tally, self.rounding)


def _tamed_gram(layout: Layout, level: float, spread: Spread | None, block: Block) -> SplineGram:
    """One row with 1e9 in two columns would otherwise make them look like copies."""
    if spread is not None:
        excess = np.maximum(spread.squared_distances(block) / _WILD**2, 1.0)
        block = replace(block, weights=prior_of(block) / excess)
    return SplineGram.of(layout, level, block)
