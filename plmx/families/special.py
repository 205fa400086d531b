"""The special functions in saturated likelihoods, and a summary that sums them over rows."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.special import digamma, gammaln, logsumexp, polygamma, xlogy

from plmx.arrays import Floats, Positions


@dataclass(frozen=True, slots=True)
class Histogram:
    """Weighted values that are not negative, in bins so narrow that their means can stand in.

    A bin is the floats that share their first eight bits, so whole numbers below 512 are exact.
    """

    bins: Positions
    masses: Floats
    sums: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> "Histogram":
        values = np.maximum(values, 0.0)
        # The sign is masked because of -0.0, and zero goes beside the rest to keep the bins few.
        bins = (values.view(np.int64) >> 44) & 0x7FFFF
        np.maximum(bins, bins.max(initial=0) - (64 << 8), out=bins)
        return cls._grouped(bins, weights, values if weights is None else values * weights)

    @classmethod
    def _grouped(cls, bins: Positions, masses: Floats | None, sums: Floats) -> "Histogram":
        least = bins.min() if len(bins) else 0
        bins = bins - least
        total = np.bincount(bins, masses).astype(np.float64)
        used = np.flatnonzero(total)
        return cls(used + least, total[used], np.bincount(bins, sums)[used])

    def merge(self, other: "Histogram") -> "Histogram":
        pairs = (self.bins, other.bins), (self.masses, other.masses), (self.sums, other.sums)
        return self._grouped(*(np.concatenate(pair) for pair in pairs))

    @property
    def values(self) -> Floats:
        return self.sums / self.masses


def stirling(m: Floats, order: int = 0) -> Floats:
    """log m! - (m log m - m), or a derivative. A series keeps its digits for large m."""
    small, large = np.minimum(m, 50.0), np.maximum(m, 50.0)
    if order == 0:
        exact = gammaln(small + 1) - xlogy(small, small) + small
        series = np.log(2 * np.pi * large) / 2 + (1 / 12 - large**-2.0 / 360) / large
    elif order == 1:
        exact = digamma(small + 1) - np.log(small)
        series = (1 / 2 - (1 / 12 - large**-2.0 / 120) / large) / large
    else:
        exact = polygamma(1, small + 1) - 1 / small
        series = (-1 / 2 + (1 / 6 - large**-2.0 / 30) / large) * large**-2.0
    return np.where(m < 50, exact, series)


def tweedie_peak(size: Floats, power: float) -> tuple[Floats, Floats]:
    """log(y f(y)) for a Tweedie density with mean y, and its derivative in log size.

    Both depend only on size = y^(2 - power) / scale. The response is a sum of a Poisson number of
    gamma variables, and the density adds up those numbers (Dunn and Smyth, 2005).
    """
    table, logs = _tweedie_table(power), np.log(size)
    inside = np.clip(logs, table.x[0], table.x[-1])
    slope = table(inside, 1)
    return table(inside) + slope * (logs - inside), slope


@lru_cache(maxsize=8)
def _tweedie_table(power: float) -> CubicHermiteSpline:
    """Beyond this table, one term is all of the density, or else it is normal."""
    logs, shape = np.arange(-30, 12, 1 / 32), (2 - power) / (power - 1)
    rate = np.exp(logs)[:, None]
    # The terms peak near `rate`, and every stride-th one is enough where the peak is wide.
    stride = np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 2), 1)
    counts = np.maximum(np.round(rate) - 32 * stride, 1) + stride * np.arange(72)
    terms = counts * np.log(rate) - rate - gammaln(counts + 1)
    terms += counts * shape * np.log(rate * shape) - rate * shape - gammaln(counts * shape)
    total = logsumexp(terms, axis=1, keepdims=True)
    slope = (1 + shape) * np.sum(np.exp(terms - total) * (counts - rate), axis=1)
    return CubicHermiteSpline(logs + np.log(2 - power), (total + np.log(stride))[:, 0], slope)
