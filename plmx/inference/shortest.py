"""The shortest interval that holds a given share of future residuals."""

import numpy as np

from plmx.arrays import Floats
from plmx.inference.coefficients import critical_value


def shortest_interval(ordered: Floats, weights: Floats, level: float) -> tuple[float, float]:
    """The narrowest run of the sorted residuals with enough of their weight.

    It is narrowest partly by luck, so it takes sqrt((1 - level) / n) more than the level. If even
    their whole range is too little, that is stretched as a t interval would be.
    """
    n_rows = weights.sum() ** 2 / (weights @ weights)
    share = level + np.sqrt((1 - level) / n_rows)
    after = np.cumsum(weights / weights.sum())
    last = np.searchsorted(after, np.r_[0.0, after[:-1]] + min(share, 1.0) - 1e-9)
    first = np.flatnonzero(last < len(ordered))
    best = first[np.argmin(ordered[last[first]] - ordered[first])]
    low, high = float(ordered[best]), float(ordered[last[best]])
    held = max((n_rows - 1) / (n_rows + 1), 0.3)
    if level <= held:
        return low, high
    stretch = critical_value(level, len(ordered)) / critical_value(held, len(ordered))
    margin = (stretch - 1) * (high - low) / 2
    return low - margin, high + margin
