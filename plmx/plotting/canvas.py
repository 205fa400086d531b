"""Axes, and the text on them. A name is never read as mathematics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from plmx.errors import PlmxError

MOST_PANELS = 100
# The colours of matplotlib's cycle, past which a legend could not tell lines apart.
MOST_COLOURS = 10
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GREY, ALARM = "0.55", "C3"
_MOST_LETTERS = 32
_SLANTED = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


def check_panels(ax: Any, count: int) -> None:
    if ax is None:
        if count > MOST_PANELS:
            raise PlmxError(
                f"That would be {count:,} panels, and a figure takes {MOST_PANELS}. Name fewer."
            )
    elif not all(hasattr(own, "errorbar") for own in np.ravel(ax)):
        raise PlmxError(f"ax must be matplotlib axes, not {type(ax).__name__}.")
    elif np.size(ax) != count:
        raise PlmxError(f"There are {count} panels to draw, but ax holds {np.size(ax)} axes.")


def panels(ax: Any, count: int, size: tuple[float, float] | None = None) -> list[Any]:
    """The user's axes, or a new figure with that many. `size` is each one's, in inches."""
    check_panels(ax, count)
    if ax is not None:
        return list(np.ravel(ax))
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib") from error
    n_columns = count if count < 4 else int(np.ceil(count**0.5))
    n_rows = -(-count // n_columns)
    width, height = size or ((6.0, 4.0) if count == 1 else (4.2, 3.1))
    figure = plt.figure(figsize=(width * n_columns, height * n_rows), layout="constrained")
    axes = [figure.add_subplot(n_rows, n_columns, 1 + place) for place in range(count)]
    for own in axes:
        own.spines[["top", "right"]].set_visible(False)
    return axes


def returned(axes: list[Any]) -> Any:
    return axes[0] if len(axes) == 1 else axes


def label(ax: Any, x: str, y: str, title: str = "") -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    if title:
        ax.set_title(title, loc="left", fontsize="medium", **PLAIN)


def shortened(name: str) -> str:
    """Both ends are kept, since levels often differ only at one."""
    half = _MOST_LETTERS // 2
    return name if len(name) <= _MOST_LETTERS else f"{name[: half - 1]}…{name[-half:]}"


def name_ticks(axis: Any, names: Sequence[str], most: int = 30) -> None:
    """Name the places 0, 1, ..., or some of them if they are more than `most`."""
    step = 1 if len(names) <= most else -(-2 * len(names) // most)
    shown = [shortened(own) for own in names[::step]]
    style: dict[str, Any] = {}
    # About this many letters fit across the axes.
    room = 14 * axis.axes.get_position().width * axis.figure.bbox.width / axis.figure.dpi
    longest = max(map(len, shown))
    if axis.axis_name == "x" and len(shown) * (longest + 0.5) > room:
        style = {"rotation": 90} if len(shown) > 12 else {**_SLANTED}
        style["fontsize"] = "small" if len(shown) <= 20 else "x-small"
    axis.set_ticks(range(0, len(names), step), shown, **style, **PLAIN)


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], title: str | None = None) -> None:
    # The names go in afterwards, or one that begins with an underscore would be left out.
    box = ax.legend(
        handles,
        ["name"] * len(handles),
        title=title,
        ncols=1 + (len(names) > 5),
        fontsize="small",
        title_fontsize="small",
        edgecolor="none",
    )
    box.get_title().set(**PLAIN)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=shortened(name), **PLAIN)


def key_above(ax: Any, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend in room of its own, over points that may fill the axes."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(ax.get_ylim())
    ax.set_ylim(top=scale.inverted().transform([high + (high - low) / 10])[0])
    style = {"loc": "upper right", "fontsize": "small", "frameon": False, "borderaxespad": 0}
    ax.legend(handles, names, ncols=len(names), **style)


def remark(ax: Any, text: str, point: Any, leftwards: bool = False) -> None:
    """A few words beside a point."""
    ax.annotate(
        shortened(text),
        point,
        (-5 if leftwards else 5, 0),
        textcoords="offset points",
        ha="right" if leftwards else "left",
        va="center",
        fontsize="x-small",
        **PLAIN,
    )


def zero_line(ax: Any, upright: bool = False) -> None:
    (ax.axvline if upright else ax.axhline)(0, color=GREY, linewidth=0.6, zorder=1.5)


def date_ticks(axis: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def plain_ticks(axis: Any) -> None:
    """Write 1,000 in full, and never as a power."""
    axis.set_major_formatter("{x:,.10g}")
