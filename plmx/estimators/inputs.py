"""Turns the arguments of `fit`, with or without a formula, into terms and tables."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from plmx.data.columns import as_numbers, read_column
from plmx.data.sources import SAMPLE_WEIGHT
from plmx.data.tables import Table
from plmx.design.plan import Plan
from plmx.errors import PlmxError, suggestion
from plmx.formula.expressions import evaluate
from plmx.formula.parser import parse
from plmx.formula.syntax import Call, Chain, Dot, Name, Node
from plmx.formula.terms import Terms, Variable, expand


def model_terms(
    formula: str | None,
    smooths: Sequence[Sequence[Any]],
    names: Sequence[str],
    reserved: Sequence[Any],
    response: Variable | bool,
) -> Terms:
    """The terms for a table with these column names.

    Without a formula, each of `smooths` lists one smooth's columns, and the other columns are
    linear. `reserved` columns, such as the weights, are not predictors unless a formula says so.
    `response` stands in for a missing left side. It is True if y was passed beside the table.
    """
    if not (formula is None or isinstance(formula, str)):
        raise PlmxError(f"formula must be text such as 'y ~ x + s(z)', not {formula!r}.")
    predictors = tuple(name for name in names if name not in reserved)
    listed = smooths if formula is None else ()
    axes = tuple(tuple(_column(own, predictors) for own in s) for s in listed)
    if response is True:
        name = "y"
        while name in names:
            name += "_"
        response = Variable.of(Name(name))
    return _expanded(formula, axes, predictors, response or None)


# A bootstrap or a cross-validation fits one formula many times.
@lru_cache(maxsize=32)
def _expanded(
    formula: str | None,
    smooths: tuple[tuple[str, ...], ...],
    predictors: tuple[str, ...],
    response: Variable | None,
) -> Terms:
    left: Node | None = None
    if formula is None:
        calls = [Call("s", tuple(map(Name, own))) for own in smooths]
        right: Node = Chain(Dot(), tuple(("+", call) for call in calls)) if calls else Dot()
    else:
        left, right = parse(formula)
    if left is None:
        if response is None:
            raise PlmxError(
                "With no response in a formula, fit requires y to be passed, "
                "but the target y is None."
            )
        left = response.expression
    return expand(left, right, predictors)


def _column(column: Any, names: Sequence[str]) -> str:
    if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
        return names[int(column)]
    if str(column) not in names:
        raise PlmxError(f"smooth={column!r} is not a column. {suggestion(column, names)}")
    return str(column)


def with_extras(table: Table, plan: Plan, y: Any, sample_weight: Any) -> Table:
    """A table that also holds the response and the weights that were passed beside it."""
    extras = extra_columns(table, plan, y, sample_weight)
    return table.with_vectors(extras) if extras else table


def extra_columns(table: Table, plan: Plan, y: Any, sample_weight: Any) -> dict[str, Any]:
    """The response and the weights, under the names by which the plan reads them."""
    extras, response = {}, plan.variables[0]
    if y is not None:
        if response.is_column:
            extras[response.columns[0]] = y
        elif not _agrees(table, response, y):
            raise PlmxError(
                f"y was passed, but the formula computes the response as {response.label}, and "
                "it is not clear which is meant. Leave out y, or the formula's left side."
            )
    if isinstance(sample_weight, str):
        raise PlmxError(
            f"To take weights from a column, make the model with weights={sample_weight!r}."
        )
    if sample_weight is not None:
        if plan.weights is not None:
            raise PlmxError(f"Give either weights={plan.weights!r} or sample_weight=, not both.")
        extras[SAMPLE_WEIGHT] = sample_weight
    return extras


def _agrees(table: Table, response: Variable, y: Any) -> bool:
    if not set(response.columns) <= set(table.names):
        return False
    computed = evaluate(
        response.expression, {name: table.column(name) for name in response.columns}
    )
    given = as_numbers("y", read_column("y", np.ravel(y)))
    return given.shape == computed.shape and np.allclose(given, computed, equal_nan=True)
