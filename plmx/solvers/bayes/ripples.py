"""Finds a regular wave in the residuals along one axis, by their periodogram.

Such a wave shows here when it is far too faint for nearby residuals to agree.
"""

import numpy as np
from scipy.fft import rfft

from plmx.arrays import Floats

_BINS, _MOST_CYCLES = 1024, 256
# About how often pure noise shows a wave.
_LEVEL = 0.002


def strongest_ripple(points: Floats, residuals: Floats) -> tuple[int, float] | None:
    """The axis of a wave that is more than chance, and its number of cycles over the range."""
    low, span = points.min(axis=1, keepdims=True), np.ptp(points, axis=1, keepdims=True)
    bins = ((points - low) / np.where(span > 0, span, 1.0) * (_BINS - 1) + 0.5).astype(np.intp)
    sums = np.array([np.bincount(own, residuals, _BINS) for own in bins])
    # Steps of half a cycle, for as long as a cycle has two of the axis's values.
    counts = np.minimum(np.count_nonzero(sums, axis=1), 2 * _MOST_CYCLES)
    power = np.abs(rfft(sums, 2 * _BINS)[:, : 2 * _MOST_CYCLES]) ** 2
    power *= np.arange(2 * _MOST_CYCLES) < counts[:, None]
    # For noise, even or not, the power over the squares is about exponential with mean 1.
    if not power.max() > (residuals @ residuals) * np.log((1 + counts.sum()) / _LEVEL):
        return None
    axis, half_cycles = np.unravel_index(power.argmax(), power.shape)
    return int(axis), max(int(half_cycles), 1) / 2
