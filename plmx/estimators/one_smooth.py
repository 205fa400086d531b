"""Checks that are shared by the models with one joint smooth."""

from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from plmx.arrays import Floats
from plmx.design.plan import Plan
from plmx.design.reading import LARGEST
from plmx.errors import PlmxError


def check_one_smooth(plan: Plan, model: str, instead: str) -> None:
    """`instead` is a sentence that says what takes the place of a smooth's options."""
    smooths = plan.terms.smooths
    if len(smooths) != 1:
        raise PlmxError(
            f"{model} takes one smooth, and {plan.terms.text()!r} has {len(smooths)}. Write s(z) "
            "for a curve, or s(z1, z2) for a surface."
        )
    if smooths[0].function != "s" or smooths[0].options:
        raise PlmxError(
            f"{model} takes only s({', '.join(plan.labels(plan.smooths[0]))}), with no options. "
            + instead
        )


def axis_values(argument: str, given: Any, n_axes: int) -> Floats:
    """One positive number an axis. A duration is turned into seconds, as dates are."""
    values = [
        pd.Timedelta(own).total_seconds() if isinstance(own, timedelta | np.timedelta64) else own
        for own in (list(given) if is_list_like(given) else [np.asarray(given)[()]] * n_axes)
    ]
    if len(values) != n_axes or not all(
        isinstance(h, Real) and 1 / LARGEST <= float(h) < 1e100 for h in values
    ):
        raise PlmxError(
            f"{argument} must be a positive number, or one for each of the {n_axes} smooth "
            f"variable(s), not {given!r}."
        )
    return np.array(values, dtype=np.float64)
