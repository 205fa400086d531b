"""Draws a term in two variables as filled contours."""

from typing import Any

import numpy as np
from scipy.ndimage import binary_closing, distance_transform_edt

from plmx.arrays import Floats, Mask
from plmx.plotting import canvas
from plmx.plotting.views import Density, View

# A surface is left blank further than this share of its sides from every known row.
_TOO_FAR = 0.1
_MOST_DOTS = 1500
# A band this many times the typical one says little.
_VAGUE = 4


def draw_surfaces(panels: list[tuple[Any, View, Floats]], density: Density) -> None:
    """Slices or levels of one term, in one scale of colour."""
    from matplotlib.colors import CenteredNorm
    from matplotlib.ticker import MaxNLocator

    if not panels:
        return
    rows = [view.rows(density) for _, view, _ in panels]
    surfaces = [
        np.ma.masked_invalid(np.where(_far(view, own), np.nan, effect.squeeze()))
        for (_, view, effect), own in zip(panels, rows, strict=True)
    ]
    values = np.ma.concatenate([own[0].ravel() for own in surfaces])
    margins = np.ma.concatenate([(own[2] - own[1]).ravel() for own in surfaces])
    # A corner that the rows say little of must not take all the colours.
    if values.count() and not panels[0][1].is_linear:
        values = values[margins <= _VAGUE * np.ma.median(margins)]
    firm = values.compressed()
    low, high = (firm.min(), firm.max()) if len(firm) else (0.0, 0.0)
    levels = MaxNLocator(16, steps=[1, 2, 5, 10]).tick_values(low, high)
    colours: dict[str, Any] = {"cmap": "viridis"}
    if low <= 0 <= high:
        colours = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=1.15 * np.abs(levels).max())}
    for (ax, view, _), (estimate, lower, upper), own in zip(panels, surfaces, rows, strict=True):
        scales = [view.scale(slot) for slot in view.free]
        x, y = (scale.shown(view.grid(slot)) for scale, slot in zip(scales, view.free, strict=True))
        filled = ax.contourf(x, y, estimate.T, levels, extend="both", **colours)
        ax.figure.colorbar(filled, ax=ax).set_label(view.name, **canvas.PLAIN)
        typical = _draw_margins(ax, x, y, (upper - lower).T / 2)
        if own is not None and len(own[0][0]):
            dots = [scale.shown(z) for scale, z in zip(scales, _dots(*own), strict=True)]
            ax.scatter(*dots, s=2, color="0.1", alpha=0.25, linewidths=0, gid="density")
        ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
        scales[0].mark(ax.xaxis)
        scales[1].mark(ax.yaxis)
        canvas.label(ax, scales[0].name, scales[1].name, view.titled() + typical)


def _draw_margins(ax: Any, x: Any, y: Any, margins: Any) -> str:
    """Contours where the band is much wider than is typical, and a line to say what is."""
    typical = np.ma.median(margins) if margins.count() else 0.0
    if not typical:
        return ""
    levels = [float(f"{own * typical:.1g}") for own in (2, _VAGUE + 1)]
    if levels := [own for own in levels if own < margins.max()]:
        lines = ax.contour(x, y, margins, levels, colors="0.2", linewidths=0.6, linestyles="--")
        ax.clabel(lines, fmt="±%g", fontsize="x-small")
    return f"\nThe band is typically ±{float(f'{typical:.2g}'):g}"


def _far(view: View, rows: tuple[list[Floats], Floats | None] | None) -> Mask:
    far = np.zeros((view.n_points,) * 2, dtype=bool)
    if rows is None or not len(rows[0][0]):
        return far
    (x, y), weights = rows
    ranges = view.fit.tally.ranges[:, view.free].T
    cells = np.histogram2d(x, y, view.n_points, ranges, weights=weights)[0]
    # Smoothed counts are nowhere quite zero.
    occupied = cells > 0.05 * cells.sum() / view.fit.tally.n_obs
    # The gaps between the values of a discrete variable are not far from the rows.
    gaps = [np.diff(np.flatnonzero(occupied.any(axis=axis))) for axis in (1, 0)]
    reach = [max(_TOO_FAR * view.n_points, np.median(own) if len(own) else 0) for own in gaps]
    near = distance_transform_edt(~occupied, 1 / np.array(reach)) <= 1
    # A small hole is only the chance of a sample.
    return ~(near | binary_closing(near, iterations=3))


def _dots(points: list[Floats], weights: Floats | None) -> list[Floats]:
    count = len(points[0])
    if count <= _MOST_DOTS and (weights is None or weights.min() > 1e-3 * weights.max()):
        return points
    shares = None if weights is None else np.maximum(weights, 0) / np.maximum(weights, 0).sum()
    rows = np.random.default_rng(0).choice(count, _MOST_DOTS, p=shares)
    return [own[rows] for own in points]
