"""Draws coefficients: side by side, or each along a stream."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from plmx.design.matrix import CONSTANT
from plmx.design.plan import Plan
from plmx.errors import PlmxError, suggestion
from plmx.inference.coefficients import Coefficients
from plmx.plotting import canvas

MOST_ROWS, MOST_PATHS = 40, 12
_WIDE_TERM = 25


def choose(coefficients: Coefficients, plan: Plan, terms: Any) -> list[int]:
    """The positions of some coefficients or whole terms. The default is all but the intercept."""
    keys = coefficients.keys
    if terms is None:
        places = [j for j, key in enumerate(keys) if key != CONSTANT or len(keys) == 1]
    else:
        known = {name: [j] for j, name in enumerate(coefficients.names)}
        for position, term in enumerate(plan.terms.linear):
            known[term.label] = [j for j, key in enumerate(keys) if key[0] == position]
        places = []
        for name in map(str, terms if np.ndim(terms) else [terms]):
            if name not in known:
                raise PlmxError(f"The model has no coefficient {name!r}. {suggestion(name, known)}")
            places += known[name]
    if not places:
        raise PlmxError(f"{plan.terms.text()!r} has no such coefficients to draw.")
    return list(dict.fromkeys(places))


def clearest(coefficients: Coefficients, places: list[int], most: int) -> list[int]:
    """The places that are most standard errors from zero, in their order.

    The levels of a wide factor come last, or fixed effects would crowd out every slope.
    """
    terms = [coefficients.keys[j][0] for j in places]
    widths = Counter(terms)
    size = np.abs(coefficients.table()["statistic"].to_numpy()[places])
    order = np.lexsort([-size, [widths[own] > _WIDE_TERM for own in terms]])
    return [places[j] for j in np.sort(order[:most])]


def draw_coefficients(
    ax: Any, coefficients: Coefficients, places: list[int], level: float, effect: str
) -> Any:
    shown = coefficients.table(level).iloc[clearest(coefficients, places, MOST_ROWS)]
    (ax,) = canvas.panels(ax, 1, (6.0, 1.3 + 0.24 * len(shown)))
    y = np.arange(len(shown))
    (mark,) = ax.plot(shown["estimate"], y, "o", markersize=4.5)
    ax.hlines(y, shown["lower"], shown["upper"], color=mark.get_color(), linewidth=1.5)
    for place in y[shown["estimate"].isna()]:
        canvas.remark(ax, "aliased", (0, place))
    canvas.zero_line(ax, upright=True)
    canvas.name_ticks(ax.yaxis, list(shown.index), MOST_ROWS)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")
    title = f"Coefficients with {100 * level:g}% intervals"
    if len(shown) < len(places):
        title += f"\n{len(shown)} of {len(places):,}, by p-value, with wide factors last"
    canvas.label(ax, f"Effect on {effect}", "", title)
    return ax


def draw_path(ax: Any, path: pd.DataFrame, name: str, n_rows: int) -> None:
    from matplotlib.ticker import EngFormatter

    rows, estimate = path["rows"], path["estimate"]
    (line,) = ax.plot(rows, estimate, marker="o", markersize=2.5)
    ax.fill_between(rows, path["lower"], path["upper"], color=line.get_color(), alpha=0.25, lw=0)
    if estimate.count() == 1:
        ax.vlines(rows, path["lower"], path["upper"], color=line.get_color())
    ax.axhline(estimate.iloc[-1], color="0.2", linewidth=0.6, linestyle=":")
    ax.set_xlim(0, 1.02 * n_rows)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    canvas.label(ax, "Rows read", "Estimate", name)
