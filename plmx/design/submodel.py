"""Matches the terms of a smaller formula with those of a fitted one."""

from collections.abc import Iterable
from dataclasses import replace

from plmx.design.matrix import Key
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError, suggestion


def restricted(
    full: Plan, tally: Tally, keys: Iterable[Key], part: Plan
) -> tuple[dict[Key, Key], Tally]:
    """The new key of each column that `part` keeps, and its tally of the same rows."""
    if part.terms.response != full.terms.response or set(part.terms.offsets) != set(
        full.terms.offsets
    ):
        raise PlmxError(f"A submodel of {full.terms.text()!r} must keep its response and offsets.")
    positions = {frozenset(term.variables): j for j, term in enumerate(full.terms.linear)}
    for wanted in part.terms.linear:
        if frozenset(wanted.variables) not in positions:
            known = suggestion(wanted.label, [own.label for own in full.terms.linear])
            raise PlmxError(f"The full model has no term {wanted.label!r}. {known}")
    slots = [0, *(full.variables.index(own, 1) for own in part.variables[1:])]
    kept = {positions[frozenset(term.variables)]: j for j, term in enumerate(part.terms.linear)}

    names: dict[Key, Key] = {}
    for term, labels in keys:
        if term < 0:
            names[term, labels] = (term, labels)
        elif term in kept:
            factors = [slot for slot in full.linear[term] if slot in tally.levels]
            by_slot = dict(zip(factors, labels, strict=True))
            order = [slots[slot] for slot in part.linear[kept[term]]]
            names[term, labels] = (
                kept[term],
                tuple(by_slot[own] for own in order if own in by_slot),
            )
    return names, replace(
        tally,
        kinds=tuple(tally.kinds[slot] for slot in slots),
        levels={new: tally.levels[old] for new, old in enumerate(slots) if old in tally.levels},
        ranges=tally.ranges[:, slots],
    )
