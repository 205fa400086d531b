"""What plmx keeps for a plugin, and the columns that it hands one."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.columns import Label
from plmx.design.blocks import Block
from plmx.design.matrix import CONSTANT, RESPONSE, Design, Key
from plmx.design.plan import Plan
from plmx.inference.plugin_fit import basis_at
from plmx.passes.local import Pass

# A plugin's columns are written out, so it gets few rows at once.
PLUGIN_ROWS = 4096


@dataclass(frozen=True)
class Rows:
    """Checked rows with no missing value. `y` is the response less any offsets.

    `X` has the intercept, the linear terms and each smooth's basis. A factor has a column for each
    level in these rows, so blocks differ in their columns. A column's label is text that means the
    same in every block and release.
    """

    X: pd.DataFrame
    y: Floats
    weights: Floats


@dataclass(frozen=True)
class PluginState:
    """`model` is an unfitted copy of the estimator, and `mass` the sum of the weights."""

    version: int
    summary: Any = None
    mass: float = 0.0
    model: Any = None

    def absorb(self, rows: Pass) -> "PluginState":
        empty = PluginState(self.version, model=self.model)
        added = rows.reduce(partial(empty._of, rows.plan), PLUGIN_ROWS)
        return self if added is None else self.merge(added)

    def merge(self, other: "PluginState") -> "PluginState":
        if not (self.mass and other.mass):
            return self if self.mass else other
        summary = self.model.combine(self.summary, other.summary)
        return replace(self, summary=summary, mass=self.mass + other.mass)

    def _of(self, plan: Plan, block: Block) -> "PluginState":
        design = Design.of(block, plan)
        skipped = (RESPONSE,) if plan.terms.intercept else (RESPONSE, CONSTANT)
        keys = [key for key in design.keys if key not in skipped]
        bases = [basis_at(self.model.basis, block.numbers(slots)) for slots in plan.smooths]
        labels = column_labels(keys, [own.shape[1] for own in bases])
        X = pd.DataFrame(np.hstack([design.expanded(keys).T, *bases]), columns=labels, copy=False)
        weights = np.ones(block.n_rows) if block.weights is None else block.weights.copy()
        summary = self.model.summarise(Rows(X, block.response(plan.offsets).copy(), weights))
        return replace(self, summary=summary, mass=float(weights.sum()))


def column_labels(keys: list[Key], widths: list[int]) -> list[str]:
    """Saved summaries hold these labels, so their form is part of the file format."""
    linear = [
        "intercept" if term < 0 else " ".join([f"term {term}", *map(_canonical, levels)])
        for term, levels in keys
    ]
    return linear + [f"smooth {s} {j}" for s, width in enumerate(widths) for j in range(width)]


def _canonical(label: Label) -> str:
    """The same text for labels that are equal, such as 1, 1.0 and True."""
    label = label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label
    if isinstance(label, int | float | Decimal) and abs(label) != np.inf:
        return str(Fraction(label))
    if isinstance(label, datetime) and label.tzinfo is not None:
        return str(label.astimezone(UTC))
    return ascii(label) if isinstance(label, str) else str(label)
