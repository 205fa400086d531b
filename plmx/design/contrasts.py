"""Chooses and names the columns that get coefficients, by R's treatment contrasts."""

from itertools import product

from plmx.data.levels import label_text
from plmx.design.matrix import CONSTANT, Key
from plmx.design.plan import Plan
from plmx.design.tally import Tally

INTERCEPT = "Intercept"


def coefficient_names(plan: Plan, tally: Tally, has_level: bool = False) -> dict[Key, str]:
    """Every coefficient in order: the intercept, if the formula has one, and the linear part."""
    slopes = slope_names(plan, tally, has_level or plan.terms.intercept)
    return {CONSTANT: INTERCEPT} | slopes if plan.terms.intercept else slopes


def slope_names(plan: Plan, tally: Tally, has_level: bool) -> dict[Key, str]:
    """The linear part's coefficients in order, without the intercept.

    A factor drops its baseline in a term when the rest of that term is already in the model.
    `has_level` says whether a constant is, through an intercept or a smooth.
    """
    names: dict[Key, str] = {}
    for position, term in enumerate(plan.linear):
        factors = [slot for slot in term if slot in tally.levels]
        choices = []
        for slot in factors:
            rest = set(term) - {slot}
            if rest:
                spanned = any(rest.issubset(earlier) for earlier in plan.linear[:position])
            else:
                spanned, has_level = has_level, True
            choices.append(tally.levels[slot].ordered()[int(spanned) :])
        levels = dict(zip(factors, choices, strict=True))
        texts = [
            [f"{label}[{label_text(own)}]" for own in levels[slot]] if slot in levels else [label]
            for slot, label in zip(term, plan.labels(term), strict=True)
        ]
        # The first factor varies fastest.
        for labels, parts in zip(product(*choices[::-1]), product(*texts[::-1]), strict=True):
            names[position, labels[::-1]] = ":".join(parts[::-1])
    return names
