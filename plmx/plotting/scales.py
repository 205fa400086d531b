"""A variable as an axis of a plot: its numbers, its dates, or the places of its levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.data.columns import Factor, Label, as_times
from plmx.data.levels import label_text
from plmx.design.blocks import Values
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError, suggestion
from plmx.plotting.canvas import date_ticks, name_ticks


@dataclass(frozen=True)
class Scale:
    name: str
    is_date: bool = False
    levels: list[Label] | None = None

    @classmethod
    def of(cls, plan: Plan, tally: Tally, slot: int) -> "Scale":
        levels = tally.levels[slot].ordered() if slot in tally.levels else None
        return cls(plan.variables[slot].label, tally.kinds[slot] == "dates", levels)

    def numbers(self, values: Values) -> Floats:
        """A level's number is its place, or -1 if it is not one of these."""
        if not isinstance(values, Factor):
            return values
        places = {label: place for place, label in enumerate(self.levels or ())}
        return np.array([places.get(own, -1.0) for own in values.labels.tolist()])[values.codes]

    def shown(self, numbers: Floats) -> Any:
        """What matplotlib should be given for these numbers."""
        return as_times(numbers) if self.is_date else numbers

    def mark(self, axis: Any) -> None:
        if self.levels is not None:
            name_ticks(axis, [label_text(own) for own in self.levels])
        elif self.is_date:
            date_ticks(axis)


def find_variable(plan: Plan, name: Any, slots: Any = None) -> int:
    """The position of a predictor, given its label or the one column that it is computed from."""
    variables = {slot: plan.variables[slot] for slot in slots or range(1, len(plan.variables))}
    known = {own.columns[0]: slot for slot, own in variables.items() if len(own.columns) == 1}
    known |= {own.label: slot for slot, own in variables.items()}
    if str(name) not in known:
        raise PlmxError(f"There is no variable {name!r} to draw. {suggestion(name, known)}")
    return known[str(name)]


def value_text(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value.astype("datetime64[s]"), "auto"))
    return f"{value:.10g}" if isinstance(value, float) else label_text(value)
