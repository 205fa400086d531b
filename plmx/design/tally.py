"""What the rows so far have shown about each variable."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal, TypeAlias

import numpy as np

from plmx.arrays import Floats
from plmx.data.levels import Levels
from plmx.design.plan import Plan
from plmx.errors import PlmxError

Kind: TypeAlias = Literal["numbers", "dates", "categories"]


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

    @property
    def n_read(self) -> int:
        return self.n_obs + self.n_dropped + self.n_weightless

    def merge(self, other: "Tally", plan: Plan) -> "Tally":
        n_dropped = self.n_dropped + other.n_dropped
        n_weightless = self.n_weightless + other.n_weightless
        if not (self.n_obs and other.n_obs):
            used = self if self.n_obs else other
            return replace(used, n_dropped=n_dropped, n_weightless=n_weightless)
        if self.kinds != other.kinds:
            for slot, kind in enumerate(other.kinds):
                self.check_kind(slot, kind, plan)
        levels = {slot: own.merge(other.levels[slot]) for slot, own in self.levels.items()}
        ranges = np.minimum(self.ranges, other.ranges)
        np.maximum(self.ranges[1], other.ranges[1], out=ranges[1])
        merged = Tally(
            self.n_obs + other.n_obs, n_dropped, n_weightless, self.kinds, levels, ranges
        )
        merged.check_size(plan)
        return merged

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

    def check_size(self, plan: Plan) -> None:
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
            widest = plan.terms.linear[int(np.argmax(widths))]
            raise PlmxError(
                f"The linear part needs {sum(widths):,} columns, and this model takes at most "
                f"{plan.max_columns:,}. Its widest term is {widest.label!r}, with {max(widths):,}."
            )
