"""Draws a term's partial effect."""

from typing import Any

import pandas as pd

from plmx.errors import PlmxError


def new_axes(count: int) -> list[Any]:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    width = min(count, 3)
    height = -(-count // width)
    figure = plt.figure(figsize=(2 + 4 * width, 1 + 3 * height), layout="constrained")
    return [figure.add_subplot(height, width, 1 + position) for position in range(count)]


def draw_effect(ax: Any, effect: pd.DataFrame, term: str) -> None:
    """A curve with its band, levels with their intervals, or filled contours."""
    *covariates, estimate, _, lower, upper = (column for _, column in effect.items())
    x = covariates[0]
    continuous = [own.dtype.kind in "fM" and own.nunique() > 20 for own in covariates]
    # parse_math=False keeps a name such as $a_1$ as it was written.
    if len(covariates) == 1:
        if continuous[0]:
            ax.fill_between(x, lower, upper, alpha=0.25, linewidth=0)
            ax.plot(x, estimate)
        else:
            ax.errorbar(range(len(x)), estimate, upper - estimate, fmt="o")
            ax.set_xticks(range(len(x)), map(str, x), parse_math=False)
        ax.set_ylabel(term, parse_math=False)
    elif continuous == [True, True]:
        y = covariates[1]
        surface = estimate.to_numpy().reshape(x.nunique(), y.nunique()).T
        contours = ax.contourf(x.unique(), y.unique(), surface, levels=15)
        ax.figure.colorbar(contours, ax=ax).set_label(term, parse_math=False)
        ax.set_ylabel(y.name, parse_math=False)
    else:
        raise PlmxError(f"{term!r} cannot be drawn. partial_effect({term!r}) gives its values.")
    ax.set_xlabel(x.name, parse_math=False)
