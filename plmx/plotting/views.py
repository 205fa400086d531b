"""Chooses the panels that show a term, and the points at which each needs its effect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.errors import PlmxError
from plmx.inference.effects import find_term, partial_effect
from plmx.inference.fit import Fit
from plmx.plotting.canvas import MOST_COLOURS
from plmx.plotting.scales import Scale, find_variable, value_text

# The most curves of one smooth that get a panel each by default.
_MOST_APART = 12
_SURFACE_POINTS, _MOST_POINTS = 50, 500_000

Density = Callable[[tuple[int, ...]], Block | None]


@dataclass(frozen=True)
class View:
    """One panel. The `free` variables run over their ranges, and the `held` take listed values.

    A linear term is measured from `origin` in its free variable.
    """

    fit: Fit
    plan: Plan
    term: str
    name: str
    title: str
    free: tuple[int, ...]
    held: dict[int, list[Any]]
    n_points: int
    is_random: bool
    is_linear: bool
    origin: float = 0.0

    def scale(self, slot: int) -> Scale:
        return Scale.of(self.plan, self.fit.tally, slot)

    def grid(self, slot: int) -> Floats:
        low, high = self.fit.tally.ranges[:, slot]
        return np.linspace(low, high, self.n_points)

    def effect(self, level: float, simultaneous: bool) -> Floats:
        """The estimate and its bounds, with an axis for each held and then each free variable."""
        free = {slot: self.scale(slot).shown(self.grid(slot) - self.origin) for slot in self.free}
        axes = self.held | free
        shape = [len(own) for own in axes.values()]
        if prod(shape) > _MOST_POINTS:
            raise PlmxError(f"{self.name} has too many levels to draw. Choose some with at=.")
        columns = zip(*product(*axes.values()), strict=True)
        at = dict(zip(self.plan.labels(tuple(axes)), columns, strict=True))
        simultaneous &= find_term(self.plan, self.fit.tally, self.term)[0] < len(self.plan.smooths)
        table = partial_effect(self.fit, self.plan, self.term, at, 0, level, simultaneous)
        return table.iloc[:, [-4, -2, -1]].to_numpy().T.reshape(3, *shape)

    def rows(self, density: Density) -> tuple[list[Floats], Floats | None] | None:
        """The free variables and the weights of the known rows that have this panel's levels."""
        factors = [slot for slot in self.held if slot in self.fit.tally.levels]
        chosen = [own for own in factors if len(self.held[own]) < len(self.scale(own).levels or ())]
        if (block := density((*self.free, *chosen))) is None:
            return None
        values = block.numbers(self.free)
        keep = np.ones(block.n_rows, dtype=bool)
        for slot in chosen:
            keep &= Scale("", levels=self.held[slot]).numbers(block.values[slot]) >= 0
        for slot, own in zip(self.free, values, strict=True):
            low, high = self.fit.tally.ranges[:, slot]
            keep &= np.abs(own - np.clip(own, low, high)) <= 1e-6 * (high - low)
        return [own[keep] for own in values], None if block.weights is None else block.weights[keep]

    def titled(self, but: int | None = None) -> str:
        """The title, with each variable that is held at one value and that the name leaves out."""
        parts = [
            f"{name} = {value_text(own[0])}"
            for slot, own in self.held.items()
            if len(own) == 1
            and slot != but
            and f":{(name := self.scale(slot).name)}[" not in self.name
        ]
        return f"{self.title}\nAt {', '.join(parts)}" if parts else self.title


def default_terms(fit: Fit, plan: Plan, all_terms: bool, n_axes: int | None) -> list[str]:
    """Every smooth, or else every main effect. A smooth's few curves by level are apart."""
    terms: list[str] = []
    curves = list(fit.smooth_table().index)
    for smooth in plan.terms.smooths:
        own = [name for name in curves if name.startswith(f"{smooth.label}[")]
        terms += (
            own if own and (len(own) <= _MOST_APART or n_axes == len(curves)) else [smooth.label]
        )
    if all_terms or not terms:
        terms += [own.label for own in plan.terms.linear if all_terms or len(own.variables) == 1]
    if not terms:
        raise PlmxError(f"{plan.terms.text()!r} has no smooth or main effect to draw.")
    return terms


def term_views(
    fit: Fit,
    plan: Plan,
    term: str,
    at: Mapping[int, list[Any]],
    density: Density,
    edf: float,
    one_slice: bool,
) -> list[View]:
    """Curves or levels share a panel, and each surface has its own."""
    tally = fit.tally
    position, by_levels = find_term(plan, tally, term)
    slots = (*plan.smooths, *plan.linear)[position]
    name = [own.label for part in (plan.terms.smooths, plan.terms.linear) for own in part][position]
    by = plan.bys[position] if position < len(plan.smooths) else None
    is_random = position < len(plan.smooths) and plan.terms.smooths[position].is_random
    is_linear = is_random or position >= len(plan.smooths)

    held = {slot: tally.levels[slot].ordered() for slot in slots if slot in tally.levels}
    scale = fit.effect_scale(plan.variables[0].label)
    title = f"Effect on {scale}"
    if by is not None and by_levels:
        held[by] = by_levels
        name += f"[{value_text(by_levels[0])}]" * (len(by_levels) == 1)
    elif by is not None:
        title += f", per unit of {plan.variables[by].label}"
    held |= {slot: own for slot, own in at.items() if slot in slots or len(held.get(slot, ())) > 1}

    for slot in slots:
        low, high = tally.ranges[:, slot]
        n_free = len(set(slots) - held.keys())
        # In a product, a number that runs from 0 to 1 is most often a dummy.
        if slot not in held and (
            low == high or (is_linear and n_free > 1 and (low, high) == (0, 1))
        ):
            held[slot] = list(Scale.of(plan, tally, slot).shown(np.unique([low, high])))
    free = [slot for slot in slots if slot not in held]
    for slot in free[2:]:
        shares = [0.1, 0.5, 0.9] if slot == free[2] and not one_slice else [0.5]
        values = _quantiles(density((slot,)), slot, shares, tally.ranges[:, slot])
        held[slot] = list(Scale.of(plan, tally, slot).shown(values))

    view = View(
        fit, plan, term, name, title, tuple(free[:2]), held, _SURFACE_POINTS, is_random, is_linear
    )
    if len(view.free) == 2:
        return [
            replace(view, held={slot: [own] for slot, own in zip(held, values, strict=True)})
            for values in product(*held.values())
        ]
    n_points = int(np.clip(5 * edf, 100, 2000))
    if prod(map(len, held.values())) > MOST_COLOURS:
        n_points = 2 if is_linear else 50
    view = replace(view, n_points=n_points)
    if free and is_linear and not is_random:
        low, high = tally.ranges[:, free[0]]
        own = view.scale(free[0])
        # Seen from a distant zero, a band shows only how distant that is.
        if own.is_date or max(low, -high) > high - low:
            start = f"{own.name} = {value_text(own.shown(np.array([low]))[0])}"
            view = replace(view, origin=low, title=f"{title}, from {start}")
    return [view]


def held_values(plan: Plan, at: Any) -> dict[int, list[Any]]:
    if not isinstance(at, Mapping):
        raise PlmxError(f"at maps variables to the values at which to hold them, unlike {at!r}.")
    held = {name: list(own) if np.ndim(own) else [own] for name, own in at.items()}
    labels = [own.label for own in plan.variables]
    for name, values in held.items():
        if not values:
            raise PlmxError(f"at gives no values for {name!r}.")
        variable = plan.variables[find_variable(plan, name)]
        if name not in labels and not variable.is_column:
            raise PlmxError(f"at must give the values of {variable.label!r}, not of {name!r}.")
    return {find_variable(plan, name): own for name, own in held.items()}


def _quantiles(block: Block | None, slot: int, shares: list[float], ends: Floats) -> Floats:
    """Round values near those quantiles of the rows, or of the range if no rows are known."""
    if block is None:
        values = np.quantile(ends, shares)
    else:
        (x,) = block.numbers([slot])
        values = np.quantile(x, shares, weights=block.weights, method="inverted_cdf")
    return np.unique(np.round(values, 2 - int(np.floor(np.log10(np.ptp(ends))))))
