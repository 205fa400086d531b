"""Draws the rows that a modal fit sets aside."""

from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.inference.residuals import Residuals
from plmx.plotting import canvas
from plmx.plotting.density import draw_cloud, draw_residual_cloud, jittered
from plmx.plotting.residuals import tame
from plmx.plotting.scales import Scale

_MOST_NAMED = 3


def draw_outliers(
    ax: Any,
    residuals: Residuals,
    scale: Scale,
    x: Floats,
    bandwidth: float,
    below: float,
    index: Any,
) -> Any:
    """`index` names the source's rows, if it has one."""
    (ax,) = canvas.panels(ax, 1)
    y, rows = residuals.observed - residuals.fitted, residuals.rows
    limit = np.inf if np.isinf(bandwidth) else bandwidth * np.sqrt(-2 * np.log(below))
    outlying = np.abs(y) > limit
    tame(ax, y, limit / 3)
    if scale.levels is not None:
        x = jittered(x)
    draw_cloud(ax, (scale, Scale("")), x[~outlying], y[~outlying], rows.counts[~outlying], "0.3")
    draw_residual_cloud(ax, scale, x[outlying], y[outlying], rows.counts[outlying], canvas.ALARM)
    if np.isfinite(limit):
        for end in (-limit, limit):
            ax.axhline(end, color=canvas.ALARM, linewidth=0.8, linestyle="--")
        ax.update_datalim([(0, -1.3 * limit), (0, 1.3 * limit)], updatex=False)
        ax.autoscale_view()
    canvas.zero_line(ax)
    for place in np.argsort(-np.abs(y))[: min(_MOST_NAMED, outlying.sum())]:
        row, point = rows.positions[place], (scale.shown(x[[place]])[0], y[place])
        name = f"row {row if index is None else index[row]}"
        canvas.remark(ax, name, point, leftwards=x[place] > (x.min() + x.max()) / 2)
    count, n_rows = rows.counts[outlying].sum(), rows.counts.sum()
    about = "About " * bool((rows.counts[outlying] > 1).any())
    title = (
        f"{about}{count:,.0f} of {n_rows:,.0f} rows ({count / n_rows:.1%}) weigh under {below:g}"
    )
    scale.mark(ax.xaxis)
    canvas.label(ax, scale.name, "Residual", title)
    return ax
