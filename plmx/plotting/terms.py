"""Draws terms: curves with their bands, and levels with their intervals."""

from collections.abc import Sequence
from itertools import groupby, product
from numbers import Real
from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.plotting import canvas
from plmx.plotting.density import draw_strip
from plmx.plotting.scales import Scale, value_text
from plmx.plotting.surfaces import draw_surfaces
from plmx.plotting.views import Density, View

# More levels than this are not each named.
_MOST_NAMED = 30


def draw_terms(
    ax: Any, views: list[View], density: Density, level: float, simultaneous: bool
) -> list[Any]:
    # The effects come first, so that a refusal leaves no empty figure behind.
    canvas.check_panels(ax, len(views))
    effects = [view.effect(level, simultaneous) for view in views]
    axes = canvas.panels(ax, len(views))
    every = zip(axes, views, effects, strict=True)
    for _, run in groupby(every, lambda own: own[1].name.partition("[")[0]):
        panels = list(run)
        draw_surfaces([own for own in panels if len(own[1].free) == 2], density)
        for own, view, effect in panels:
            if len(view.free) < 2:
                (_draw_curves if view.free else _draw_levels)(own, view, effect, density)
            if np.isnan(effect[0]).mean() > 0.9:
                own.text(0.5, 0.6, "aliased", transform=own.transAxes, ha="center")
    return axes


def _groups(view: View, slots: Sequence[int]) -> tuple[str, list[str]]:
    """The variables that take several values, and each combination of those."""
    slots = [slot for slot in slots if len(view.held[slot]) > 1]
    names = [", ".join(map(value_text, own)) for own in product(*(view.held[s] for s in slots))]
    return ", ".join(view.plan.labels(tuple(slots))), names


def _draw_curves(ax: Any, view: View, effect: Floats, density: Density) -> None:
    scale = view.scale(view.free[0])
    x = scale.shown(view.grid(view.free[0]))
    estimate, lower, upper = effect.reshape(3, -1, len(x))
    by, names = _groups(view, list(view.held))
    title = view.titled()
    if len(names) > canvas.MOST_COLOURS:
        alpha = np.clip(3 / len(names) ** 0.5, 0.1, 0.7)
        ax.plot(x, estimate.T, color="C0", linewidth=0.7, alpha=alpha)
        title += f"\nA line for each of {len(names):,} values of {by}"
    else:
        lines = ax.plot(x, estimate.T)
        alpha = 0.25 if len(lines) < 4 else 0.12
        for line, low, high in zip(lines, lower, upper, strict=True):
            ax.fill_between(x, low, high, color=line.get_color(), alpha=alpha, linewidth=0)
        if by:
            canvas.legend(ax, lines, names, by)
    if np.nanmin(lower, initial=np.inf) <= 0 <= np.nanmax(upper, initial=-np.inf):
        canvas.zero_line(ax)
    if (rows := view.rows(density)) is not None:
        draw_strip(ax, scale, rows[0][0], rows[1], view.fit.tally.n_obs)
    scale.mark(ax.xaxis)
    canvas.label(ax, scale.name, view.name, title)


def _draw_levels(ax: Any, view: View, effect: Floats, density: Density) -> None:
    """The variable with most levels runs along the axis, and the others are told by colour."""
    slots = list(view.held)
    slot = max(slots, key=lambda own: len(view.held[own]))
    levels, name = view.held[slot], view.scale(slot).name
    names = [value_text(own) for own in levels]
    by, groups = _groups(view, [own for own in slots if own != slot])
    is_ordered = not view.is_random and all(isinstance(own, Real) for own in levels)
    if len(groups) > canvas.MOST_COLOURS:
        (name, names), by, is_ordered = _groups(view, slots), "", False
        effect, block = effect.reshape(3, 1, -1), None
    else:
        effect = np.moveaxis(effect, 1 + slots.index(slot), -1).reshape(3, -1, len(levels))
        block = density((slot,))

    crowded = len(names) > _MOST_NAMED
    order = np.arange(len(names))
    if crowded and not is_ordered:
        order = np.argsort(effect[0].mean(axis=0), kind="stable")
    effect, names = effect[..., order], [names[own] for own in order]
    shifts = np.linspace(-0.4, 0.4, effect.shape[1] + 2)[1:-1]
    marks = []
    for shift, (estimate, lower, upper) in zip(shifts, effect.swapaxes(0, 1), strict=True):
        x = np.arange(len(names)) + shift
        (mark,) = ax.plot(x, estimate, "o", markersize=2 if crowded else 5)
        width, alpha = (np.clip(150 / len(x), 0.5, 1.5), 0.3) if crowded else (1.5, 1.0)
        ax.vlines(x, lower, upper, color=mark.get_color(), linewidth=width, alpha=alpha)
        fixed = (lower == 0) & (upper == 0)
        ax.plot(x[fixed], estimate[fixed], "o", ms=mark.get_ms(), c=mark.get_color(), mfc="white")
        marks.append(mark)
    if by:
        canvas.legend(ax, marks, groups, by)
    canvas.zero_line(ax)
    margin = max(0.5, len(names) / 50)
    ax.set_xlim(-margin, len(names) - 1 + margin)

    if crowded and not is_ordered:
        ax.set_xticks([])
        name += f" ({len(names):,} levels, in order of effect)"
        last = max(int(np.isfinite(effect[0, 0]).sum()) - 1, 0)
        for place in (0, last):
            canvas.remark(ax, names[place], (place, effect[0, 0, place]), leftwards=place > 0)
    else:
        canvas.name_ticks(ax.xaxis, names, _MOST_NAMED)
    if block is not None and slot in view.fit.tally.levels:
        scale = Scale(name, levels=[levels[own] for own in order])
        x = scale.numbers(block.values[slot])
        weights = None if block.weights is None else block.weights[x >= 0]
        draw_strip(ax, scale, x[x >= 0], weights, view.fit.tally.n_obs)
    canvas.label(ax, name, view.name, view.titled(but=slot))
