"""Draws a criterion against the bandwidth, with the bandwidth in use."""

from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.plotting import canvas

# The multiples of the bandwidth in use at which a criterion is drawn.
STEPS = np.exp2(np.arange(-8, 13) / 4)


def draw_criterion(
    ax: Any, bandwidths: Floats, values: Floats, used: float, x_name: str, y_name: str
) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.plot(bandwidths, values, marker="o", markersize=2.5)
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_minor_formatter(NullFormatter())
    canvas.plain_ticks(ax.xaxis)
    ax.ticklabel_format(axis="y", useOffset=False)
    known = values[np.isfinite(values)]
    if len(known) and known.max() > 3 * known.min() > 0:
        # The dip is what matters, and a steep side would flatten it.
        ax.set_ylim(0.9 * known.min(), 3 * known.min())
    line = ax.axvline(used, color="C1", linewidth=1, linestyle="--")
    canvas.legend(ax, [line], [f"in use: {used:.4g}"])
    canvas.label(ax, x_name, y_name)
