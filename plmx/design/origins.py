"""Interactions of variables, such as timestamps, that lie far from zero beside their range.

A summary's shift cannot help there: t:g is all but a multiple of g. So a fit measures t from an
origin within its range, and its coefficients are then taken back to those of the formula.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import combinations, islice, zip_longest
from math import prod
from typing import TypeAlias

import numpy as np

from plmx.arrays import Floats
from plmx.data.columns import Label, as_numbers, has_labels
from plmx.data.sources import Source
from plmx.data.tables import Table
from plmx.design.matrix import CONSTANT, Key
from plmx.design.plan import Plan
from plmx.design.reading import read_block
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.formula.terms import Variable

# With a range under this share of its size, a column nears the floor at which it is aliased.
# For timestamps that is some 19 hours.
_NARROW = 4e-5
# The same for sums in extended precision.
NARROW_EXTENDED = 1e-7
# Under this share, squaring a column loses six digits or more.
_OFFSET = 1e-3
# A variable with this share or more keeps its origin.
_WIDE = 0.1
# Round origins are multiples of a power of two that is at least this share of their size.
_ROUND = 2.0**-14
_PROBE_ROWS = 64

Origins: TypeAlias = tuple[float, ...]


def may_move(plan: Plan) -> bool:
    return plan.terms.intercept and any(len(term) > 1 for term in plan.linear)


def is_narrow(plan: Plan, tally: Tally) -> bool:
    return bool(tally.n_obs and set(_far_slots(plan, tally)))


def origins_for(plan: Plan, tally: Tally) -> list[Origins]:
    """The middle of the range, the round values on either side of it, and zero. Or nothing.

    Round values lie further apart than a narrow range is long, so its shards share one of them.
    """
    if not (tally.n_obs and may_move(plan)):
        return []
    plan, far = replace(plan, origins=()), np.zeros(len(plan.variables), dtype=bool)
    far[[slot for slot in _far_slots(plan, tally) if _is_movable(plan, slot)]] = True
    if not far.any():
        return []
    middles = tally.ranges.mean(axis=0)
    steps = np.ldexp(2 * _ROUND, np.frexp(middles)[1] - 1)
    below = np.floor(middles / steps) * steps
    choices = (tuple(np.where(far, own, 0.0).tolist()) for own in (middles, below, below + steps))
    return [*dict.fromkeys(choices), ()]


def find_origins(plan: Plan, source: Source, count: Callable[[], Tally]) -> list[Origins]:
    """`origins_for` a repeatable source. A few rows mostly show that it need not be counted."""
    if not may_move(plan):
        return []
    filled = (own for own in source if own.n_rows)
    tables = list(filled if source.in_memory else islice(filled, 1))
    if not tables:
        return []
    head, last = tables[0].slice(0, _PROBE_ROWS), tables[-1].n_rows
    # Bad rows are left for the fit to name.
    with suppress(PlmxError):
        crossed = {slot for term in plan.linear if len(term) > 1 for slot in term}
        if all(_is_wide(plan.variables[slot], head) for slot in crossed):
            return []
        ends = _tally(plan, (head, tables[-1].slice(max(last - _PROBE_ROWS, 0), last)))
        numbers = list(crossed - ends.levels.keys())
        if not ends.n_obs or is_narrow(plan, ends) or not np.diff(ends.ranges.T[numbers]).all():
            return origins_for(plan, count())
    return []


def _is_wide(variable: Variable, head: Table) -> bool:
    """Whether a glance at the first rows shows that a variable needs no origin."""
    if variable.is_factor or not (variable.is_column and head.n_rows):
        return variable.is_factor
    if has_labels(column := head.column(variable.columns[0])):
        return True
    x = as_numbers(variable.label, column)
    return bool(x.min() < x.max() - _WIDE * np.abs(x).max()) if np.isfinite(x).all() else False


def _tally(plan: Plan, tables: Iterable[Table]) -> Tally:
    return reduce(
        lambda total, own: total.merge(read_block(plan, own).tally, plan), tables, Tally()
    )


def offset_terms(plan: Plan, tally: Tally) -> set[int]:
    """The terms whose columns are nearly multiples of those of the terms below them."""
    shares = _shares(plan, tally)
    return {j for j, term in enumerate(plan.linear) if shares[list(term)].prod() < _OFFSET}


def _shares(plan: Plan, tally: Tally) -> Floats:
    """Each variable's range over its distance from its origin."""
    low, high = tally.ranges - (plan.origins or 0.0)
    size = np.maximum(np.abs(low), np.abs(high))
    # A constant has no digits to lose.
    return np.divide(high - low, size, out=np.ones(len(size)), where=high > low)


def _far_slots(
    plan: Plan, tally: Tally, terms: Iterable[int] | None = None, narrow: float = _NARROW
) -> Iterator[int]:
    """The variables whose distance from their origins takes the digits of an interaction."""
    shares = _shares(plan, tally)
    for position in range(len(plan.linear) * bool(tally.n_obs)) if terms is None else terms:
        term = plan.linear[position]
        if len(term) > 1 and prod(shares[slot] for slot in term) < narrow:
            yield from (slot for slot in term if shares[slot] < _WIDE)


def _is_movable(plan: Plan, slot: int) -> bool:
    """Whether the model has the terms that take up a change in a variable's origin."""
    terms = {frozenset(own) for own in plan.linear}
    rests = [term - {slot} for term in terms if slot in term]
    return all(
        frozenset(part) in terms
        for rest in rests
        for size in range(1, len(rest) + 1)
        for part in combinations(rest, size)
    )


def about_zero(plan: Plan, tally: Tally, keys: Sequence[Key]) -> Floats:
    """The matrix that takes coefficients about the origins to those about zero."""
    places = {key: place for place, key in enumerate(keys)}
    terms = {frozenset(own): position for position, own in enumerate(plan.linear)}
    matrix = np.eye(len(keys))

    def add(column: int, slots: frozenset[int], labels: Mapping[int, Label], times: float) -> None:
        """Write the product of some variables in the columns that have coefficients."""
        term = terms[slots] if slots else CONSTANT[0]
        factors = [slot for slot in plan.linear[term] if slot in labels] if slots else []
        key = term, tuple(labels[slot] for slot in factors)
        if key in places:
            matrix[places[key], column] += times
            return
        # A baseline is the whole, less the other levels.
        for j, slot in enumerate(factors):
            if not any(own[0] == term and own[1][j] == labels[slot] for own in keys):
                add(column, slots - {slot}, labels, times)
                for other in tally.levels[slot].ordered()[1:]:
                    add(column, slots, {**labels, slot: other}, -times)
                return

    for column, (term, own) in enumerate(keys):
        slots = plan.linear[term] if term >= 0 else ()
        labels = dict(zip((slot for slot in slots if slot in tally.levels), own, strict=True))
        moved = [slot for slot in slots if plan.origins[slot] and len(slots) > 1]
        for size in range(1, len(moved) + 1):
            for part in combinations(moved, size):
                times = prod(-plan.origins[slot] for slot in part)
                add(column, frozenset(slots).difference(part), labels, times)
    return matrix


def check_aliased(
    plan: Plan, tally: Tally, aliased: Sequence[Key], narrow: float = _NARROW
) -> None:
    """Refuse a fit in which columns may look aliased only because rounding took their digits."""
    for slot in _far_slots(plan, tally, sorted({term for term, _ in aliased if term >= 0}), narrow):
        raise PlmxError(
            f"{plan.variables[slot].label!r} varies too little beside its size for an interaction "
            f"to keep its digits. {_advice(plan, slot, tally.ranges[:, slot].mean())}"
        )


def check_same_origins(plan: Plan, other: Plan) -> None:
    for slot, (first, second) in enumerate(zip_longest(plan.origins, other.origins, fillvalue=0)):
        if first != second:
            raise PlmxError(
                f"The two models measure {plan.variables[slot].label!r} from different origins, "
                f"as its range in one is so narrow. {_advice(plan, slot, first or second)}"
            )


def _advice(plan: Plan, slot: int, origin: float) -> str:
    sign = "+" if origin < 0 else "-"
    return f"Write I({plan.variables[slot].source} {sign} {abs(origin):.12g}) in its place."
