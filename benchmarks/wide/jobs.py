"""A call to time, and how its result is scored.

"error" is a root mean squared distance from the truth, and "se" a standard error.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# The rows at which a partial effect is asked for, and the most that are scored.
EFFECT_ROWS, SCORED_ROWS = 100, 2000


@dataclass(frozen=True)
class Job:
    """`fresh` is not timed. It gives the arguments of `call`, so that no run finds cached work."""

    call: Callable
    score: Callable
    floor: tuple[str, Callable] | None = None
    fresh: Callable = tuple


def _error(estimate, truth):
    return {"error": float(np.sqrt(np.mean((np.ravel(estimate) - np.asarray(truth)) ** 2)))}


def at_new_rows(data, estimate):
    return _error(estimate, data.truth)


def at_own_rows(data, estimate, se=None):
    found = _error(np.asarray(estimate)[:SCORED_ROWS], data.mean(data.frame[:SCORED_ROWS]))
    return found if se is None else found | {"se": float(np.mean(np.asarray(se)[:SCORED_ROWS]))}


def of_effect(data, at, estimate):
    """An effect is known only up to a constant."""
    gap = np.ravel(estimate) - np.asarray(data.effect(at))
    return _error(gap, gap.mean())
