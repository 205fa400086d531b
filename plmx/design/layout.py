"""The raw columns of an additive model: every level of a factor, and every spline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product, repeat
from math import prod
from typing import TypeAlias, cast

import numpy as np

from plmx.arrays import Floats
from plmx.bases.radial import Radial
from plmx.bases.rows import SmoothRows, SplineRows, padded_width
from plmx.bases.splines import Splines
from plmx.data.columns import Factor, Label
from plmx.design.blocks import Block
from plmx.design.matrix import CONSTANT, Design, Key
from plmx.design.plan import Plan
from plmx.design.smooth_spec import SmoothSpec
from plmx.design.tally import check_widths
from plmx.errors import PlmxError

# The margins of a tensor of splines, or one radial basis, or nothing for a random effect.
Space: TypeAlias = tuple[Splines | Radial, ...]

# Long blocks are worked on in pieces whose temporary arrays stay in the cache.
_PIECE_ROWS = 1 << 15
_ROWS_A_LEVEL = 128
_PIECE_NUMBERS = 1 << 19


@dataclass(frozen=True, eq=False)
class SmoothColumns:
    """A smooth has a run of `width` columns for each level of its `by`, from `first` on."""

    spec: SmoothSpec
    space: Space
    first: int
    # Each level's position. Without a factor as `by`, the only level is None.
    levels: dict[Label, int]

    @property
    def width(self) -> int:
        return prod(margin.size for margin in self.space)

    def run(self, position: int = 0) -> slice:
        return slice(self.first + position * self.width, self.first + (position + 1) * self.width)

    def basis_rows(self, z: Sequence[Floats], first: int, axis: int | None = None) -> SmoothRows:
        """The raw functions, or their slopes along an axis, before `by`."""
        margins, table = cast(tuple[Splines, ...], self.space), None
        if isinstance(radial := self.space[0], Radial):
            margins, table = radial.grid, radial.table
        if isinstance(radial, Radial) and table is None:
            given = np.zeros((len(z[0]), padded_width(radial.size)))
            given[:, : radial.size] = radial.at(z, axis)
            return SmoothRows(first, given=given)
        tensor = [m.margin(z[j], int(j == axis)) for j, m in enumerate(margins)]
        return SmoothRows(first, tensor, table=table)

    def rows(self, block: Block) -> SmoothRows:
        rows = self.basis_rows(block.numbers(self.spec.slots), self.first)
        if self.spec.by is None:
            return rows
        by = block.values[self.spec.by]
        if not isinstance(by, Factor):
            return replace(rows, scale=by)
        positions = np.array([self.levels[label] for label in by.labels.tolist()], dtype=np.int32)
        return replace(rows, offsets=(positions * np.int32(self.width)).take(by.codes))


@dataclass(frozen=True, eq=False)
class Layout:
    """Columns [1, dense terms less `shift`, smooths, terms with factors], `size` in all.

    `plan` has each random effect as one more linear term, in the order of `random`. `positions`
    says where the columns of the linear terms stand. `smooths` are by position in the formula.
    """

    plan: Plan
    positions: dict[Key, int]
    shift: Floats
    smooths: dict[int, SmoothColumns]
    random: tuple[int, ...]
    size: int
    # The smooths that have a stream's knots, at multiples of powers of two.
    fine: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls, plan: Plan, specs: Sequence[SmoothSpec], spaces: Sequence[Space], sample: Block
    ) -> "Layout":
        """The sample gives the shift, and its tally the levels."""
        tally = sample.tally
        random = tuple(position for position, spec in enumerate(specs) if not spec.margins)
        plan = replace(plan, linear=(*plan.linear, *(specs[own].slots for own in random)))
        factors = [[slot for slot in term if slot in tally.levels] for term in plan.linear]
        dense = [term for term, own in enumerate(factors) if not own]
        keys: list[Key] = [CONSTANT, *((term, ()) for term in dense)]
        size, smooths = len(keys), {}
        widths = dict(
            zip((own.label for own in plan.terms.linear), tally.widths(plan), strict=False)
        )
        for position, (spec, space) in enumerate(zip(specs, spaces, strict=True)):
            if space:
                labels = tally.levels[spec.by].ordered() if spec.by in tally.levels else [None]
                levels = {label: place for place, label in enumerate(labels)}
                smooths[position] = SmoothColumns(spec, space, size, levels)
                widths[spec.label] = len(levels) * smooths[position].width
                size += widths[spec.label]
            else:
                widths[spec.label] = _random_width(spec, sample)
        check_widths(widths)
        positions = {key: place for place, key in enumerate(keys)}
        for term, slots in enumerate(factors):
            for own in product(*(tally.levels[slot].ordered() for slot in slots)) if slots else ():
                positions[term, own] = size
                size += 1
        shift = np.zeros(len(keys))
        if dense and spans_constant(plan, sample):
            shift = Design.of(sample.predictors(), plan, dense).typical_row()
        return cls(plan, positions, shift, smooths, random, size)

    def rows(self, block: Block) -> SplineRows:
        """A level that has no column, which only a random effect allows, counts for nothing."""
        design = Design.of(block.predictors(), self.plan)
        index = design.index
        if len(index):
            places = map(self.positions.get, design.keys, repeat(self.size))
            index = np.fromiter(places, np.int32, len(design.keys)).take(index)
        smooths = [smooth.rows(block) for smooth in self.smooths.values()]
        return SplineRows(self.size, design.dense, self.shift, smooths, index, design.value)

    def random_term(self, smooth: int) -> int:
        """The position of a random effect among the plan's linear terms."""
        return len(self.plan.terms.linear) + self.random.index(smooth)

    def pieces(self, block: Block, for_cache: bool = True) -> Iterator[Block]:
        """Runs of rows, in which a basis that must be written out stays small."""
        radials = [own for s in self.smooths.values() if isinstance(own := s.space[0], Radial)]
        # A table is seldom written out, and is worth applying only to many rows at once.
        room = _PIECE_NUMBERS * (8 if any(own.grid for own in radials) else 1)
        written = max(sum(own.size for own in radials), 1)
        # Each piece looks up every level anew, which must stay a small part of its cost.
        cached = max(_PIECE_ROWS, _ROWS_A_LEVEL * len(self.positions))
        most = min(cached if for_cache else block.n_rows, room // written)
        return block.pieces(most) if block.n_rows > most else iter([block])


def spans_constant(plan: Plan, sample: Block) -> bool:
    """Whether the linear part can take up a shift, through an intercept or a factor."""
    terms = plan.linear[: len(plan.terms.linear)]
    return plan.terms.intercept or any(
        len(own) == 1 and own[0] in sample.tally.levels for own in terms
    )


def _random_width(spec: SmoothSpec, sample: Block) -> int:
    factors = [sample.tally.levels[slot].seen for slot in spec.slots if slot in sample.tally.levels]
    if not factors:
        raise PlmxError(
            f"{spec.label} is a random effect, so it needs a factor. Write factor(g) for groups "
            "that are numbered."
        )
    for label in factors[0] if len(spec.slots) == 1 else ():
        if isinstance(label, float) and not label.is_integer():
            raise PlmxError(
                f"{spec.label} is a random effect, but {label!r} does not look like a group. "
                "Convert the column to text or categories if it is one."
            )
    return prod(map(len, factors))
