"""The partial effect of one term, at chosen values or over its fitted range."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.columns import Factor, Label, as_times
from plmx.data.levels import label_text
from plmx.data.sources import one_table
from plmx.data.tables import Table, as_table
from plmx.design.blocks import Block, Values
from plmx.design.matrix import Design
from plmx.design.plan import Plan
from plmx.design.reading import read_new_rows
from plmx.design.tally import Tally
from plmx.errors import PlmxError, suggestion
from plmx.formula.syntax import Name
from plmx.formula.terms import Variable
from plmx.inference.coefficients import critical_value, interval_columns
from plmx.inference.fit import Fit
from plmx.inference.frames import frame_of
from plmx.linalg import quadratic_forms


def partial_effect(
    fit: Fit, plan: Plan, term: str, at: Any, derivative: Any, level: float, simultaneous: bool
) -> pd.DataFrame:
    tally = fit.tally
    position, by_levels = find_term(plan, tally, term)
    slots = (*plan.smooths, *plan.linear)[position]
    labels = plan.labels(slots)
    axis = _derivative_axis(derivative, labels, term)
    table = one_table(_grid(plan, tally, slots)) if at is None else given_table(at, labels)
    by = plan.bys[position] if by_levels else None
    if by is not None and len(by_levels) > 1 and _has(table, plan.variables[by]):
        slots, by = (*slots, by), None
    block = term_block(plan, tally, slots, term, table)
    if by is not None:
        block = _for_each_level(block, by, by_levels)
        slots = (*slots, by) if len(by_levels) > 1 else slots

    z = list(block.values.values())
    multiple: Floats | float = critical_value(level, fit.coefficients.df)
    if position < len(plan.smooths):
        estimate, se = fit.smooth_effect(position, z, axis)
        if simultaneous:
            multiple = np.maximum(multiple, fit.band_multiple(position, z, axis, level))
    elif simultaneous:
        raise PlmxError(f"Simultaneous bands are for smooths, and {term!r} is linear.")
    else:
        estimate, se, multiple = _linear_effect(
            fit, plan, position - len(plan.smooths), block, axis, level
        )
    values = {slot: block.values[slot] for slot in slots}
    return effect_table(plan, tally, values, interval_columns(estimate, se, multiple))


def term_block(
    plan: Plan, tally: Tally, slots: tuple[int, ...], term: str, table: Table, argument: str = "at"
) -> Block:
    """A term's variables, from a table that the user passed as `argument`."""
    block, keep = read_new_rows(_by_label(plan, slots, table), tally, table, slots)
    if keep is not None or not block.n_rows:
        raise PlmxError(
            f"{argument}= must give one or more values for {term!r}, with none missing."
        )
    return block


def effect_table(
    plan: Plan, tally: Tally, values: Mapping[int, Values], columns: dict[str, Floats]
) -> pd.DataFrame:
    """Some variables, by their positions in the plan, beside the columns of their intervals."""
    numbers = {slot: own for slot, own in values.items() if tally.kinds[slot] == "numbers"}
    names = (*plan.labels(tuple(numbers)), *columns)
    table = frame_of(np.array([*numbers.values(), *columns.values()]), names)
    for position, (slot, own) in enumerate(values.items()):
        if slot not in numbers:
            shown = own.labels[own.codes] if isinstance(own, Factor) else as_times(own)
            # A covariate may itself be called "se".
            table.insert(position, plan.variables[slot].label, shown, allow_duplicates=True)
    return table


def find_term(plan: Plan, tally: Tally, term: str) -> tuple[int, list[Label]]:
    """The position among the smooths and then the linear terms, and the levels of `by` it means.

    A smooth's variable names it, and its `by` may be left out, if that names only one.
    """
    terms: dict[str, tuple[int, list[Label]]] = {}
    short: dict[str, list[str]] = {}
    for position, (smooth, by) in enumerate(zip(plan.terms.smooths, plan.bys, strict=True)):
        levels = tally.levels[by].ordered() if by in tally.levels else []
        terms[smooth.label] = position, levels
        terms |= {f"{smooth.label}[{label_text(own)}]": (position, [own]) for own in levels}
        short.setdefault(replace(smooth, by=None).label, []).append(smooth.label)
    for position, own in enumerate(plan.terms.linear, len(plan.smooths)):
        terms[own.label] = position, []
    known = {name: terms[own[0]] for name, own in short.items() if len(own) == 1} | terms
    squeezed = {label.replace(" ", ""): own for label, own in known.items()}
    wanted = str(term).replace(" ", "").replace("`", "")
    found = known.get(str(term)) or squeezed.get(wanted) or squeezed.get(f"s({wanted})")
    if found is None:
        raise PlmxError(f"The model has no term {term!r}. {suggestion(term, terms)}")
    return found


def _has(table: Table, variable: Variable) -> bool:
    return variable.label in table.names or set(variable.columns) <= set(table.names)


def _for_each_level(block: Block, by: int, levels: list[Label]) -> Block:
    codes = np.repeat(np.arange(len(levels), dtype=np.int32), block.n_rows)
    block = block.reordered(np.tile(np.arange(block.n_rows), len(levels)))
    return replace(block, values=block.values | {by: Factor(codes, pd.Series(levels).to_numpy())})


def _derivative_axis(derivative: Any, labels: list[str], term: str) -> int | None:
    if isinstance(derivative, str) and derivative in labels:
        return labels.index(derivative)
    if isinstance(derivative, Real) and (derivative == 0 or (derivative == 1 == len(labels))):
        return 0 if derivative else None
    choices = "0 or 1" if len(labels) == 1 else f"0, or one of {', '.join(map(repr, labels))}"
    raise PlmxError(f"For {term!r}, derivative must be {choices}, not {derivative!r}.")


def _grid(plan: Plan, tally: Tally, slots: tuple[int, ...]) -> dict[str, Any]:
    n_numeric = sum(slot not in tally.levels for slot in slots)
    count = 100 if n_numeric < 2 else max(2, round(1600 ** (1 / n_numeric)))
    axes: list[Any] = []
    for slot in slots:
        if slot in tally.levels:
            axes.append(tally.levels[slot].ordered())
        else:
            values = np.linspace(tally.ranges[0, slot], tally.ranges[1, slot], count)
            axes.append(as_times(values) if tally.kinds[slot] == "dates" else values)
    return dict(zip(plan.labels(slots), zip(*product(*axes), strict=True), strict=True))


def given_table(at: Any, labels: list[str], argument: str = "at") -> Table:
    if not isinstance(at, Mapping) and not hasattr(at, "columns") and np.ndim(at) < 2:
        if len(labels) > 1:
            raise PlmxError(
                f"{argument}= needs a table with the columns {', '.join(map(repr, labels))}."
            )
        at = {labels[0]: at if np.ndim(at) else [at]}
    return as_table(at, labels) or one_table(at)


def _by_label(plan: Plan, slots: tuple[int, ...], table: Table) -> Plan:
    """A plan that reads `log(x)` from a column of that name, if the table has one."""
    variables = list(plan.variables)
    for slot in slots:
        if (label := variables[slot].label) in table.names:
            variables[slot] = replace(variables[slot], expression=Name(label), columns=(label,))
    return replace(plan, variables=tuple(variables))


def _linear_effect(
    fit: Fit, plan: Plan, term: int, block: Block, axis: int | None, level: float
) -> tuple[Floats, Floats, Floats | float]:
    """The term's columns times their coefficients. It is zero at zero, and at a baseline."""
    if axis is not None:
        slot = plan.linear[term][axis]
        if isinstance(block.values[slot], Factor):
            raise PlmxError(f"{plan.variables[slot].label!r} is a factor, and has no derivative.")
        block = replace(block, values=block.values | {slot: np.ones(block.n_rows)})
    coefficients = fit.coefficients
    own = np.flatnonzero([key[0] == term for key in coefficients.keys])
    x = Design.of(block, replace(plan, origins=()), [term]).expanded(
        [coefficients.keys[j] for j in own]
    )
    estimate, covariance = coefficients.estimate[own], coefficients.covariance[np.ix_(own, own)]
    aliased = np.where(x[np.isnan(estimate)].any(axis=0), np.nan, 0.0)
    se = np.sqrt(np.maximum(quadratic_forms(np.nan_to_num(covariance), x), 0.0))
    multiple = coefficients.multiples(level, own, x, se)
    return np.nan_to_num(estimate) @ x + aliased, se + aliased, multiple
