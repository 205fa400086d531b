"""Measures of how near a fit is to a known truth, for simulations."""

from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.data.columns import as_numbers, read_column
from plmx.errors import PlmxError


def rase(estimate: Any, truth: Any) -> float:
    """The root average squared error of a curve's values on a grid."""
    return float(np.sqrt(np.mean(_errors(estimate, truth) ** 2)))


def gmse(estimate: Any, truth: Any, second_moments: Any) -> float:
    """The generalised mean squared error of some slopes, (b - beta)' E[x x'] (b - beta)."""
    errors = _errors(estimate, truth)
    if np.shape(second_moments) != 2 * errors.shape:
        raise PlmxError(
            f"second_moments must be the {len(errors)} by {len(errors)} matrix E[x x'], and has "
            f"the shape {np.shape(second_moments)}."
        )
    return float(errors @ np.asarray(second_moments, dtype=np.float64) @ errors)


def _errors(estimate: Any, truth: Any) -> Floats:
    first, second = (
        as_numbers(name, read_column(name, np.atleast_1d(own)))
        for name, own in (("estimate", estimate), ("truth", truth))
    )
    if len(first) != len(second) or not len(first):
        raise PlmxError(
            f"estimate and truth must have one length, and have {len(first)} and {len(second)}."
        )
    return first - second
