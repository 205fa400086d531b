"""Draws a subsample among the rows that it was chosen from."""

from typing import Any

import numpy as np

from plmx.design.plan import Plan
from plmx.errors import PlmxError
from plmx.inference.row_sample import SampledRows
from plmx.plotting import canvas
from plmx.plotting.density import draw_cloud, jittered
from plmx.plotting.scales import Scale, find_variable
from plmx.solvers.subsample import Selection


def plotted_variables(plan: Plan, names: Any) -> list[int]:
    if names is None:
        slots = [*dict.fromkeys(slot for term in (*plan.smooths, *plan.linear) for slot in term)][
            :2
        ]
    else:
        slots = [find_variable(plan, own) for own in (names if np.ndim(names) else [names])]
    if len(slots) not in (1, 2):
        raise PlmxError(f"Rows are drawn in one or two variables, not in {len(slots)}.")
    return slots


def draw_chosen(
    ax: Any, plan: Plan, slots: list[int], rows: SampledRows, selection: Selection
) -> Any:
    """In one variable, two histograms. In two, points on a cloud."""
    chosen, counts = np.isin(rows.positions, selection.rows), rows.counts
    if chosen.sum() < len(selection.rows):
        raise PlmxError("X lacks some of the chosen rows. Give the rows that fit was given.")
    scales = [Scale.of(plan, rows.block.tally, slot) for slot in slots]
    values = [own.numbers(rows.block.values[slot]) for own, slot in zip(scales, slots, strict=True)]
    (ax,) = canvas.panels(ax, 1)
    from matplotlib.patches import Patch

    if len(scales) == 1:
        (scale,), (x,), y_name = scales, values, "Share of rows"
        edges = np.histogram_bin_edges(x, 30)
        if len(distinct := np.unique(x)) <= 60 or scale.levels is not None:
            half = np.diff(distinct).min() / 2 if len(distinct) > 1 else 0.5
            edges = np.r_[
                distinct[0] - half, (distinct[1:] + distinct[:-1]) / 2, distinct[-1] + half
            ]
        every, own = (
            np.histogram(x, edges, weights=w / w.sum())[0] for w in (counts, 1.0 * chosen)
        )
        ax.stairs(every, scale.shown(edges), fill=True, color="0.75")
        mark = ax.stairs(own, scale.shown(edges), color="C1", linewidth=1.8, gid="chosen")
    else:
        y_name = scales[1].name
        x, y = (
            own if scale.levels is None else jittered(own, slot)
            for scale, own, slot in zip(scales, values, slots, strict=True)
        )
        draw_cloud(ax, (scales[0], scales[1]), x, y, counts, "0.45")
        size = np.clip(6000 / chosen.sum(), 2, 18)
        points = scales[0].shown(x[chosen]), scales[1].shown(y[chosen])
        mark = ax.scatter(*points, s=size, color="C1", linewidths=0, gid="chosen")
        scales[1].mark(ax.yaxis)
    scales[0].mark(ax.xaxis)
    canvas.key_above(ax, [Patch(color="0.75"), mark], ["all rows", "chosen"])
    title = f"The {selection.method} method chose {chosen.sum():,} of {counts.sum():,.0f} rows"
    canvas.label(ax, scales[0].name, y_name, title)
    return ax
