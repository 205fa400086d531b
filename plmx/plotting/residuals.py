"""Residual diagnostics. A point may stand for many rows, and every summary allows for that."""

from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from plmx.arrays import Floats
from plmx.inference.residuals import Residuals
from plmx.plotting import canvas
from plmx.plotting.density import draw_residual_cloud, jittered
from plmx.plotting.scales import Scale

KINDS = ("fitted", "qq", "histogram", "observed")
# With residuals past the first number, the axis is logarithmic past the second.
_WILD, _LINEAR = 15, 4


def draw_panel(ax: Any, kind: str, residuals: Residuals, response: str) -> None:
    if kind == "fitted":
        draw_trend(ax, residuals, *fitted_axis(residuals, response))
    elif kind == "observed":
        _draw_calibration(ax, residuals, response)
    else:
        (_draw_quantiles if kind == "qq" else _draw_histogram)(ax, residuals)


def fitted_axis(residuals: Residuals, response: str) -> tuple[Scale, Floats]:
    linear = np.array_equal(residuals.predictor, residuals.fitted)
    return Scale(f"Fitted {response}" if linear else "Linear predictor"), residuals.predictor


def tame(ax: Any, values: Floats, unit: float = 1.0) -> None:
    """Keep a few wild values from flattening the rest."""
    if np.abs(values).max() > _WILD * unit > 0:
        from matplotlib.ticker import FixedLocator

        edge = float(f"{_LINEAR * unit:.1g}")
        first, last = np.ceil(np.log10([2 * edge, np.abs(values).max()]))
        step = max(np.ceil((last - first) / 5), 1)
        ticks = np.r_[edge / 2, edge, 10 ** np.arange(first, last + 1, step)]
        ax.set_yscale("symlog", linthresh=edge, linscale=step)
        ax.yaxis.set_major_locator(FixedLocator([*-ticks[::-1], 0, *ticks]))
        canvas.plain_ticks(ax.yaxis)


def draw_trend(ax: Any, residuals: Residuals, scale: Scale, x: Floats) -> None:
    """The median and the middle 90% in bins, beside where those should be."""
    y, counts = residuals.standardised, residuals.rows.counts
    tame(ax, y)
    draw_residual_cloud(ax, scale, x if scale.levels is None else jittered(x), y, counts, "0.4")
    bins = _bins(x, counts, scale.levels is not None)
    centres = scale.shown(np.array([np.average(x[own], weights=counts[own]) for own in bins]))
    low, median, high = np.transpose(
        [_quantiles(y[own], counts[own], [0.05, 0.5, 0.95]) for own in bins]
    )
    style = "-" if scale.levels is None and len(bins) > 1 else "_"
    lines = ax.plot(centres, median, style, color="C0", linewidth=2, markersize=12, mew=2)
    names = ["median"]
    few = np.array([len(own) < 40 for own in bins])
    if not few.all():
        low[few] = high[few] = np.nan
        lines += ax.plot(centres, np.c_[low, high], style, color="C1", lw=1.2, markersize=12)[:1]
        names.append("5% and 95%")
        for end in ndtri([0.05, 0.95]):
            ax.axhline(end, color="0.2", linewidth=0.6, linestyle=":")
    canvas.zero_line(ax)
    canvas.key_above(ax, lines, names)
    scale.mark(ax.xaxis)
    canvas.label(ax, scale.name, residuals.name, f"Residuals of {counts.sum():,.0f} rows")


def _draw_quantiles(ax: Any, residuals: Residuals) -> None:
    order = np.argsort(residuals.standardised)
    values, counts = residuals.standardised[order], residuals.rows.counts[order]
    ranks, n_rows = np.cumsum(counts) - (counts - 1) / 2, counts.sum()
    normal = ndtri((ranks - 0.5) / n_rows)
    # Points that would cover each other are left out.
    shown = np.union1d(np.unique(np.round(normal / 0.01), return_index=True)[1], [len(ranks) - 1])
    tame(ax, values)
    ax.plot(normal[shown], values[shown], "o", markersize=2.5)
    ax.plot(normal[shown], normal[shown], color="0.2", linewidth=0.8)
    # In the middle, the sample's size limits the precision. In the tails every row is there.
    size = n_rows / counts[shown]
    place = (ranks[shown] - 0.5) / n_rows * size + 0.5
    band = [ndtri(betaincinv(place, size + 1 - place, own)) for own in (0.025, 0.975)]
    ax.fill_between(normal[shown], *band, color=canvas.GREY, alpha=0.3, linewidth=0)
    canvas.label(ax, "Normal quantile", residuals.name, "Quantiles, with a pointwise 95% band")


def _draw_histogram(ax: Any, residuals: Residuals) -> None:
    values, counts = residuals.standardised, residuals.rows.counts
    reach = np.clip(_quantiles(np.abs(values), counts, [0.999])[0], 3.5, 8)
    edges = np.linspace(-reach, reach, int(np.clip(2 * len(values) ** 0.4, 10, 70)))
    shares = np.histogram(values, edges, weights=counts)[0] / counts.sum()
    ax.stairs(shares / np.diff(edges), edges, fill=True, alpha=0.5)
    fine = np.linspace(-reach, reach, 201)
    ax.plot((fine[1:] + fine[:-1]) / 2, np.diff(ndtr(fine)) / np.diff(fine), color="0.2", lw=0.8)
    title = "Beside the normal density"
    if (beyond := 1 - shares.sum()) > 0.002:
        title += f" ({beyond:.1%} lie outside)"
    canvas.label(ax, residuals.name, "Density", title)


def _draw_calibration(ax: Any, residuals: Residuals, response: str) -> None:
    """The mean response in bins of the fit, which makes sense of a binary one too."""
    fitted, observed, counts = residuals.fitted, residuals.observed, residuals.rows.counts
    # A bin whose rows were all set aside still has a mean.
    mass = counts * np.maximum(residuals.weights, 1e-300)
    points = []
    for own in _bins(fitted, counts, False):
        shares, errors = mass[own] / mass[own].sum(), observed[own] - fitted[own]
        se = np.linalg.norm(shares * (errors - shares @ errors))
        points.append([shares @ fitted[own], shares @ observed[own], ndtri(0.975) * se])
    x, y, margins = np.transpose(points)
    ax.errorbar(x, y, margins, fmt="o", markersize=3.5, linewidth=1)
    ax.plot(x[[0, -1]], x[[0, -1]], color="0.2", linewidth=0.8)
    title = (
        f"{'Weighted means' if np.ptp(residuals.weights) else 'Means'} in bins, with 95% intervals"
    )
    canvas.label(ax, f"Fitted {response}", f"Observed {response}", title)


def _bins(x: Floats, counts: Floats, by_value: bool) -> list[Any]:
    """The rows in each of some bins of about equal size, which never split a tie."""
    n_bins = int(np.clip(len(x) ** 0.5 / 3, 1, 30))
    cuts = np.unique(x)
    if not by_value and len(cuts) > n_bins:
        cuts = np.unique(_quantiles(x, counts, np.arange(1, n_bins) / n_bins))
    places = np.searchsorted(cuts, x)
    order = np.argsort(places, kind="stable")
    return np.split(order, 1 + np.flatnonzero(np.diff(places[order])))


def _quantiles(values: Floats, counts: Floats, shares: Any) -> Floats:
    return np.quantile(values, shares, weights=counts, method="inverted_cdf")
