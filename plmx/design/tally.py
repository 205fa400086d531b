"""What the rows so far have shown about each variable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal, TypeAlias

import numpy as np

from plmx.arrays import Floats
from plmx.data.levels import Levels
from plmx.data.mishaps import check_labels
from plmx.design.plan import MAX_COLUMNS, Plan
from plmx.errors import PlmxError

Kind: TypeAlias = Literal["numbers", "dates", "categories"]
_SMALLEST, _LIGHTEST = 1e-70, 1e-200
OUTWEIGHED = 1e-10


@dataclass(frozen=True, slots=True)
class Tally:
    """Counts of rows, and each variable's kind with its levels or its range.

    Only rows that are used say anything of the variables, so an all-missing block, whose
    types are whatever its reader guessed, cannot contradict another block.
    """

    n_obs: int = 0
    n_dropped: int = 0
    n_weightless: int = 0
    kinds: tuple[Kind, ...] = ()
    levels: dict[int, Levels] = field(default_factory=dict)
    # Minima in line 0 and maxima in line 1; zero for a factor.
    ranges: Floats = field(default_factory=lambda: np.empty((2, 0)))
    # The largest weight, and about how many rows have under `OUTWEIGHED` of it.
    heaviest: float = 0.0
    n_outweighed: int = 0
    # If no row is used, the columns that are missing in every one.
    empty: frozenset[str] = frozenset()

    @property
    def n_read(self) -> int:
        return self.n_obs + self.n_dropped + self.n_weightless

    def merge(self, other: "Tally", plan: Plan) -> "Tally":
        n_dropped = self.n_dropped + other.n_dropped
        n_weightless = self.n_weightless + other.n_weightless
        if not (self.n_obs and other.n_obs):
            used = self if self.n_obs or not other.n_read else other
            empty = used.empty & self.empty if self.n_read else used.empty
            return replace(used, n_dropped=n_dropped, n_weightless=n_weightless, empty=empty)
        if self.kinds != other.kinds:
            for slot, kind in enumerate(other.kinds):
                self.check_kind(slot, kind, plan)
        levels = {slot: own.merge(other.levels[slot]) for slot, own in self.levels.items()}
        ranges = np.minimum(self.ranges, other.ranges)
        np.maximum(self.ranges[1], other.ranges[1], out=ranges[1])
        counts = self.n_obs + other.n_obs, n_dropped, n_weightless
        heaviest = max(self.heaviest, other.heaviest)
        n_outweighed = self._outweighed_by(heaviest) + other._outweighed_by(heaviest)
        merged = Tally(*counts, self.kinds, levels, ranges, heaviest, n_outweighed)
        merged._check_size(plan)
        merged._check_labels(plan, [j for j, own in levels.items() if own is not self.levels[j]])
        return merged

    def _outweighed_by(self, weight: float) -> int:
        return self.n_obs if self.heaviest < OUTWEIGHED * weight else self.n_outweighed

    def check_weights(self, plan: Plan) -> None:
        """Refuse a fit that rests on rows which plain sums lose beside a few heavy ones."""
        n_heavy = self.n_obs - self.n_outweighed
        if n_heavy < self.n_outweighed and n_heavy < 10 + sum(self.widths(plan)):
            raise PlmxError(
                f"The weights of {n_heavy} row(s), up to {self.heaviest:.3g}, leave too few digits "
                "for all the others. Cap the weights at a million times a typical one."
            )

    def check_kind(self, slot: int, kind: Kind, plan: Plan) -> None:
        if self.kinds and kind != self.kinds[slot]:
            raise PlmxError(
                f"{plan.variables[slot].label!r} holds {kind} here, but it held "
                f"{self.kinds[slot]} in the rows that the model has seen."
            )

    def widths(self, plan: Plan) -> list[int]:
        """The columns that each linear term takes, with no level left out as a baseline."""
        return [
            prod(len(self.levels[slot].seen) for slot in term if slot in self.levels)
            for term in plan.linear
        ]

    def n_products(self, plan: Plan) -> int:
        """How many products of two columns can be other than zero, with 1 and the response."""
        widths = np.array([1, 1, *self.widths(plan)], dtype=np.float64)
        return int((widths.sum() ** 2 - widths @ widths) / 2 + widths.sum())

    def shortage(self, plan: Plan) -> str:
        """What may have left too few rows, as a sentence that starts with a space, or nothing."""
        if self.empty:
            return f" Column {min(self.empty)!r} has no values."
        for slot, own in self.levels.items():
            if len(own.seen) >= max(0.9 * self.n_obs, 10):
                label = plan.variables[slot].label
                return f" {label!r} has {len(own.seen):,} levels. If it names rows, leave it out."
        return ""

    def check_magnitudes(self, plan: Plan) -> None:
        """Refuse a variable, or weights, whose powers would underflow."""
        sizes = np.array([np.abs(self.ranges).max(axis=0), self.ranges[1] - self.ranges[0]])
        if self.n_obs > 1 and (tiny := (sizes > 0) & (sizes < _SMALLEST)).any():
            raise PlmxError(
                f"{plan.variables[tiny.any(axis=0).argmax()].label!r} varies by less than "
                f"{_SMALLEST:g}. Multiply it by a constant."
            )
        if 0 < self.heaviest < _LIGHTEST:
            raise PlmxError(f"Every weight is under {_LIGHTEST:g}. Multiply them by a constant.")

    def check_size(self, plan: Plan) -> None:
        self._check_labels(plan, self.levels)
        self._check_size(plan)

    def _check_labels(self, plan: Plan, slots: Iterable[int]) -> None:
        for slot in slots:
            if not plan.variables[slot].is_factor:
                check_labels(plan.variables[slot].label, self.levels[slot].seen)

    def _check_size(self, plan: Plan) -> None:
        if plan.max_products is not None and self.n_products(plan) > plan.max_products:
            raise PlmxError(
                f"Robust errors in one pass keep the product of every two columns, up to "
                f"{plan.max_products:,}, and this model has {self.n_products(plan):,}. Give fit() "
                "the table or a list of its blocks, which it can read twice."
            )
        if plan.max_rows is not None and self.n_obs > plan.max_rows:
            raise PlmxError(
                f"This method keeps every row, and takes at most {plan.max_rows:,}. "
                "The default method has no such limit."
            )
        if not self.levels and len(plan.linear) <= plan.max_columns:
            return
        widths = self.widths(plan)
        if sum(widths) > plan.max_columns:
            labels = (term.label for term in plan.terms.linear)
            check_widths(dict(zip(labels, widths, strict=False)), plan.max_columns)


def check_widths(widths: Mapping[str, int], most: int = MAX_COLUMNS) -> None:
    """Refuse terms that have too many columns in all."""
    if (total := sum(widths.values())) > most:
        widest = max(widths, key=widths.__getitem__)
        raise PlmxError(
            f"The model needs {total:,} columns or more, and takes at most {most:,}. Its widest "
            f"term is {widest!r}, with {widths[widest]:,}."
        )
