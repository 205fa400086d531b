"""Where the rows lie: a rug or a histogram under a curve, and a cloud of points."""

from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.plotting.canvas import GREY
from plmx.plotting.scales import Scale

# The share of the axes' height that the strip takes.
_STRIP = 0.1
_MOST_RUG, _MOST_SPIKES, _MOST_POINTS = 500, 120, 3000
_MOST_FAR = 30


def draw_strip(ax: Any, scale: Scale, x: Floats, weights: Floats | None, n_rows: int) -> None:
    """A rug for few rows, a bar at each of a few values, or else a histogram."""
    if not len(x):
        return
    style = {"transform": ax.get_xaxis_transform(), "color": GREY, "gid": "density"}
    limits = ax.get_xlim()
    values, places = np.unique(x, return_inverse=True)
    counts = np.bincount(places, weights)
    if scale.levels is None and len(values) > _MOST_SPIKES and n_rows > _MOST_RUG:
        counts, edges = np.histogram(x, 60, weights=weights)
        heights = _STRIP * np.r_[counts, 0] / counts.max()
        ax.fill_between(scale.shown(edges), heights, step="post", alpha=0.45, lw=0, **style)
    elif scale.levels is None and n_rows <= _MOST_RUG and 2 * len(values) > n_rows:
        ax.vlines(scale.shown(values), 0, _STRIP / 3, linewidth=0.6, **style)
    else:
        gap = np.diff(values).min() / np.ptp(values) if len(values) > 1 else 1.0
        width = np.clip(150 * gap, 1.2, 8)
        heights = _STRIP * counts / counts.max()
        ax.vlines(scale.shown(values), 0, heights, linewidth=width, alpha=0.55, **style)
    low, high = ax.get_ylim()
    ax.set_ylim(low - _STRIP * (high - low), high, auto=None)
    ax.set_xlim(limits, auto=None)


def jittered(places: Floats, seed: int = 0) -> Floats:
    """Spread the rows of each level, so that they do not cover each other."""
    return places + np.random.default_rng(seed).uniform(-0.3, 0.3, len(places))


def draw_cloud(
    ax: Any, scales: tuple[Scale, Scale], x: Floats, y: Floats, counts: Floats, colour: str = "0.25"
) -> Any:
    """Points if they are few. Otherwise cells, which are darker for more rows, on a log scale."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba

    if len(x) <= _MOST_POINTS:
        alpha = np.clip(12 / (1 + len(x)) ** 0.5, 0.25, 0.8)
        shown = scales[0].shown(x), scales[1].shown(y)
        return ax.scatter(*shown, s=9, color=colour, alpha=alpha, linewidths=0, gid="rows")
    edges = [_edges(x, None, 110), _edges(y, ax.yaxis.get_transform(), 80)]
    cells = np.histogram2d(x, y, edges, weights=counts)[0].T
    mesh = ax.pcolormesh(
        *(scale.shown(own) for scale, own in zip(scales, edges, strict=True)),
        np.ma.masked_equal(cells, 0),
        cmap=LinearSegmentedColormap.from_list("", [to_rgba(colour, a) for a in (0.25, 0.85)]),
        norm=LogNorm(np.median(counts), max(cells.max(), 2 * np.median(counts)), clip=True),
        rasterized=True,
        gid="rows",
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    return mesh


def draw_residual_cloud(
    ax: Any, scale: Scale, x: Floats, y: Floats, counts: Floats, colour: str
) -> None:
    """A cell of one row is faint, so the furthest rows are also points."""
    draw_cloud(ax, (scale, Scale("")), x, y, counts, colour)
    if len(x) > _MOST_POINTS:
        far = np.argpartition(-np.abs(y), _MOST_FAR)[:_MOST_FAR]
        ax.scatter(scale.shown(x[far]), y[far], s=7, color=colour, linewidths=0, gid="furthest")


def _edges(values: Floats, transform: Any, count: int) -> Floats:
    """Cells of one size on the page, or one around each value if those are few and even."""
    distinct = np.unique(values)
    gaps = np.diff(distinct) if len(distinct) > 1 else np.ones(1)
    if np.ptp(values) < 1.5 * count * gaps.min():
        n_cells = round(np.ptp(values) / gaps.min()) + 1
        return np.linspace(distinct[0] - gaps.min() / 2, distinct[-1] + gaps.min() / 2, n_cells + 1)
    ends = distinct[[0, -1]]
    low, high = ends if transform is None else transform.transform(ends)
    edges = np.linspace(low, high, count + 1)
    edges = edges if transform is None else transform.inverted().transform(edges)
    edges[[0, -1]] = ends
    return edges
