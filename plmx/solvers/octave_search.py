"""A search over log2 bandwidths whose result does not hang on rounding error."""

from collections.abc import Callable

import numpy as np

from plmx.arrays import Floats


def minimise(
    objective: Callable[[Floats], tuple[float, float]],
    low: Floats,
    high: Floats,
    screen: Callable[[Floats, float], tuple[float, float] | None] | None = None,
) -> Floats:
    """Minimise a criterion of log2 bandwidths, which also returns the edf.

    The trial points lie on a fixed lattice and the last step is a parabola, so rounding error in
    the criterion moves the result by as little. A line search would amplify it.

    `screen` is a cheaper objective that gives None unless it is clearly above a given value.
    """
    seen: dict[tuple[float, ...], tuple[float, float]] = {}

    def at(point: Floats) -> tuple[float, float]:
        if (key := tuple(point)) not in seen:
            seen[key] = objective(point)
        return seen[key]

    def better(point: Floats, than: Floats) -> bool:
        return at(point)[0] < at(than)[0] * (1 - 1e-11)

    # Go down from a nearly straight line, and on past the first minimum: a fast cycle shows
    # only at a bandwidth that resolves it.
    octave, rises = 1.0, 0
    best = point = np.clip(np.full(len(low), octave), low, high)
    found = None
    while (point > low).any():
        value, edf = found or at(point)
        if value == np.inf or (rises > 1 and (edf > 700 or value > 1.3 * at(best)[0])):
            break
        octave -= 3 if rises > 1 and edf > 64 and len(low) == 1 else 1
        point = np.clip(np.full(len(low), octave), low, high)
        found = screen(point, at(best)[0]) if screen and rises else None
        best, rises = (point, 0) if not found and better(point, best) else (best, rises + 1)
    if at(best)[0] == np.inf:
        return high

    moves = np.eye(len(low))
    for step in (1.0, 0.5, 0.25):
        start = None
        while start is not best:
            start = best
            for move in (*(step * moves), *(-step * moves)):
                while better(point := np.clip(best + move, low, high), best):
                    best = point
    vertex = best.copy()
    for axis, move in enumerate(step * moves):
        if low[axis] <= best[axis] - step and best[axis] + step <= high[axis]:
            left, middle, right = at(best - move)[0], at(best)[0], at(best + move)[0]
            if 1e-10 * middle < (bend := left + right - 2 * middle) < np.inf:
                vertex[axis] += step * (left - right) / (2 * bend)
    return vertex
