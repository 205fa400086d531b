"""The direct plug-in bandwidth of Ruppert, Sheather and Wand (1995), JASA 90, 1257-1270.

For a local line, h^5 = s2 (b - a) / (2 sqrt(pi) theta n), with theta the mean of g''(z)^2.
Quartics fitted in blocks give pilot bandwidths, at which a local cubic estimates theta and a
local line estimates s2. Points too sparse for a local cubic are left out of theta, so skewed and
heavy-tailed z are no obstacle.

With q axes, each axis's theta comes from the regression on that axis alone, and
h_a^4 theta_a = s2 volume / ((2 sqrt(pi))^q n prod(h)), which is optimal for an additive g.
"""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats
from plmx.solvers.gauss_sums import gauss_sums
from plmx.solvers.local_fit import local_sums, solve_local
from plmx.summaries.nodes import RowNodes
from plmx.summaries.samples import Sample

_TRIMMED_ROWS = 0.01
_TRIMMED_RANGE = 0.05
_MOST_BLOCKS = 5
_ROOT_PI = np.sqrt(np.pi)


@dataclass(frozen=True, slots=True)
class _Scatter:
    """Groups of rows in order of z, from 0 to 1. `within` is their inner sum of squares."""

    z: Floats
    count: Floats
    mean: Floats
    within: float

    def binned(self, width: float) -> "_Scatter":
        keys = np.floor(self.z / width)
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        count = np.add.reduceat(self.count, starts)
        z, mean = (np.add.reduceat(self.count * own, starts) / count for own in (self.z, self.mean))
        between = self.count @ (self.mean - np.repeat(mean, np.diff(starts, append=len(keys)))) ** 2
        return _Scatter(z, count, mean, self.within + float(between))

    @property
    def values(self) -> Floats:
        return np.array([self.count, self.count * self.mean])


def plug_in(sample: Sample, contrast: Floats, squares: float, pilot_noise: float) -> Floats:
    """The bandwidths for the response r = contrast'v, or NaN on an axis with too few values.

    `squares` is sum w r^2 over all rows.
    """
    n_rows = sample.n_units
    row_weight = sample.gram.mass / n_rows
    noise = pilot_noise / row_weight
    thetas, spans = np.full((2, len(sample.sites)), np.nan)
    kept_rows = n_rows - 2 * int(_TRIMMED_ROWS * n_rows)
    for axis in range(len(thetas)):
        z, values = sample.margin(axis)
        count, mean = values[0] / row_weight, contrast @ values[1:] / values[0]
        within = max(squares / row_weight - count @ mean**2, 0.0)
        kept = _between(count, (n_rows - kept_rows) / 2, (n_rows + kept_rows) / 2)
        rows = kept > 1e-6
        z = z[rows]
        if np.count_nonzero(np.diff(z)) < 5 or kept_rows < 10:
            continue
        span = z[-1] - z[0]
        # A group's inner sum of squares is not kept, so trimmed groups take their share of it.
        spare = np.maximum(count - 1, 0.0)
        inner = within * spare @ (kept / count) / spare.sum() if spare.any() else 0.0
        scatter = _Scatter((z - z[0]) / span, kept[rows], mean[rows], inner)
        rough_noise, theta = _curvature(scatter, kept_rows)
        thetas[axis], spans[axis] = theta / span**4, span
        if len(thetas) == 1 and theta > 0:
            noise = _noise(scatter, kept_rows, rough_noise, theta)
    curved = thetas > 0
    h = np.where(thetas == 0, np.inf, np.nan)
    if curved.any() and noise > 0:
        n_axes, roots = curved.sum(), thetas[curved] ** 0.25
        product = noise * np.prod(spans[curved] * roots / (2 * _ROOT_PI)) / kept_rows
        h[curved] = product ** (1 / (4 + n_axes)) / roots
    return h


def _between(count: Floats, first: float, last: float) -> Floats:
    """How many rows of each group have a rank between `first` and `last`."""
    return np.diff(np.clip(np.cumsum(count), first, last), prepend=first)


def _quartics(scatter: _Scatter, n_rows: int, n_blocks: int) -> tuple[float, float]:
    """The residual sum of squares, and the mean of g'' g'''', from a quartic in each block."""
    rss, theta, size = scatter.within, 0.0, n_rows // n_blocks
    for block in range(n_blocks):
        last = n_rows if block == n_blocks - 1 else size * (block + 1)
        count = _between(scatter.count, size * block, last)
        rows = count > 1e-6
        z, count, mean = scatter.z[rows], count[rows], scatter.mean[rows]
        if np.count_nonzero(np.diff(z)) < 4:
            return np.inf, 0.0
        half = (z[-1] - z[0]) / 2
        powers = np.vander((z - z[0]) / half - 1, 5, increasing=True).T
        weighted = powers * count
        c = np.linalg.lstsq(weighted @ powers.T, weighted @ mean)[0]
        rss += count @ (mean - c @ powers) ** 2
        theta += 24 * c[4] * (c[2:] * [2, 6, 12]) @ weighted[:3].sum(axis=1) / half**6
    return rss, theta / n_rows


def _curvature(scatter: _Scatter, n_rows: int) -> tuple[float, float]:
    """A first estimate of the noise variance, and theta."""
    tried = [
        _quartics(scatter, n_rows, k + 1) for k in range(np.clip(n_rows // 20, 1, _MOST_BLOCKS))
    ]
    fits = [(*fit, 5 * (k + 1)) for k, fit in enumerate(tried) if fit[0] < np.inf]
    # Mallows' Cp picks the number of blocks.
    least_noise = fits[-1][0] / (n_rows - fits[-1][2])
    rss, theta_24, size = min(fits, key=lambda fit: fit[0] + 2 * fit[2] * least_noise)
    noise = rss / (n_rows - size)
    if not (noise > 0 and theta_24):
        return noise, 0.0
    constant = (3 / 8 if theta_24 < 0 else 15 / 16) / _ROOT_PI
    pilot = min((constant * noise / (abs(theta_24) * n_rows)) ** (1 / 7), 1.0)
    while pilot <= 1.0:
        bins = scatter.binned(pilot / 16)
        inner = (bins.z > _TRIMMED_RANGE) & (bins.z < 1 - _TRIMMED_RANGE)
        if not inner[bins.count.argmax()] and bins.count[inner].sum() < n_rows / 2:
            # With long tails the bulk itself can lie within 5% of an end of the range.
            inner = _between(bins.count, 0.05 * n_rows, 0.95 * n_rows) > 0
        monomials = [((power,), 2) for power in range(7)]
        sums = np.array(
            gauss_sums(bins.z[None], bins.values, bins.z[None, inner], np.array([pilot]), monomials)
        ).T
        normal = sums[:, 0, np.add.outer(np.arange(4), np.arange(4))]
        posed = np.linalg.eigvalsh(normal)[:, 0] > 1e-4 * normal[:, 0, 0]
        count = bins.count[inner]
        if count[posed].sum() > count.sum() / 2:
            second = (
                2 * np.linalg.solve(normal[posed], sums[posed, 1, :4, None])[:, 2, 0] / pilot**2
            )
            return noise, float(count[posed] @ second**2) / n_rows
        pilot *= 1.5
    return noise, np.nan


def _noise(scatter: _Scatter, n_rows: int, rough_noise: float, theta: float) -> float:
    """The residual variance of a local line, at the bandwidth that estimates it best."""
    constant = 4 * (0.5 + 2 * np.sqrt(2) - 4 / 3 * np.sqrt(3)) / np.sqrt(2 * np.pi)
    h = np.array([min((constant * (rough_noise / (theta * n_rows)) ** 2) ** (1 / 9), 1.0)])
    bins = scatter.binned(h[0] / 32)
    z = bins.z[None]
    nodes = RowNodes(z, 1e-4 * h[:, None] ** 2, False, bins.values, z, bins.mean[None])
    local = solve_local(local_sums(nodes, nodes.values, nodes, h, 1, True, 1), nodes.floor, h, 1)
    assert local.variance is not None
    df = n_rows - bins.count @ (2 * local.leverage - local.variance)
    return (bins.within + nodes.residual_gram(local.fitted)[0, 0]) / df if df > 1 else rough_noise
