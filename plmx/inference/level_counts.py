"""How a factor's rows divide among its levels, from the totals of a model's columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.matrix import Key, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally


def level_counts(
    plan: Plan, tally: Tally, slots: tuple[int, ...], keys: Sequence[Key], totals: Floats
) -> Block | None:
    """The levels, weighted by their rows. None unless `slots` is a factor with a main effect."""
    if len(slots) != 1 or slots[0] not in tally.levels or slots not in plan.linear:
        return None
    labels, term = tally.levels[slots[0]].ordered(), plan.linear.index(slots)
    counts = rekeyed(totals, keys, [(term, (label,)) for label in labels])
    factor = Factor(np.arange(len(labels), dtype=np.int32), pd.Series(labels).to_numpy())
    return Block(len(labels), {slots[0]: factor}, tally, counts)
