"""Checks what is left of a linear model once rows are taken out of it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from plmx.data.levels import Levels
from plmx.design.contrasts import coefficient_names
from plmx.design.matrix import RESPONSE
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.solvers.least_squares import LeastSquares
from plmx.solvers.linear_state import LinearState
from plmx.summaries.clusters import ClusterSums

# Each residual sum of squares must keep this many digits.
_LEAST_DIGITS = 6


def checked_removal(
    before: LinearState, after: LinearState, plan: Plan, tally: Tally, removed: Tally
) -> tuple[LinearState, Tally]:
    """The state and tally of the remaining rows, less the levels that none of them has."""
    if not removed.n_obs:
        return before, _remaining(before, plan, tally, removed)
    sums, products = after.sums, after.products
    clusters = products.sums if products is not None else None
    if (sums.counts < 0).any() or (
        isinstance(clusters, ClusterSums) and (clusters.totals().counts < 0).any()
    ):
        raise _never_seen()
    if not sums.n_rows:
        raise PlmxError("Removing these rows would leave none. Call fit to start afresh.")
    present = zip(sums.cross.keys, sums.counts, strict=True)
    after = after.renamed({key: key for key, count in present if count})
    left = _remaining(after, plan, tally, removed)

    old, new = (LeastSquares.of(own.sums.cross, plan, left) for own in (before, after))
    if (new.steps.pivots < -100 * new.rounding - 1e-20 * np.abs(old.steps.pivots)).any():
        raise _never_seen()
    had_digits = old.steps.kept & (old.steps.pivots > 10**_LEAST_DIGITS * old.rounding)
    lost = had_digits & (new.steps.pivots <= 10**_LEAST_DIGITS * new.rounding)
    # A column may rightly be left constant, or spanned by the others. That is certain if the
    # rounding is slight beside the rows that remain, or beside any step that the column takes.
    squares = new.cross.matrix.rounded.diagonal()
    grain = np.array([sums.grain.get(key, 0.0) for key in new.keys])
    one_step = np.where(grain < np.inf, grain, 0.0) ** 2 * after.sums.mean_weight
    slight = new.rounding <= np.maximum(1e-22 * new.steps.residuals**2 @ squares, 1e-6 * one_step)
    lost &= ~(slight & (new.steps.pivots <= 10 * new.rounding))
    names = coefficient_names(plan, left) | {RESPONSE: plan.variables[0].label}
    for key in compress(new.keys, lost):
        indicator = key[1] and len(key[1]) == len(plan.linear[key[0]])
        if not indicator and key in after.sums.cross.keys:
            raise PlmxError(
                f"Removing these rows would leave no trustworthy digits for {names[key]!r}: the "
                "other rows say too little of it. Fit the remaining rows afresh."
            )
    if left.n_obs <= np.count_nonzero(new.kept) and not after.ridge:
        raise PlmxError(
            f"Removing these rows would leave {left.n_obs}, which is too few for a fit."
        )
    return after, left


def _never_seen() -> PlmxError:
    return PlmxError("These rows cannot be removed, because the model has not seen them all.")


def _remaining(state: LinearState, plan: Plan, tally: Tally, removed: Tally) -> Tally:
    seen: dict[int, set[object]] = {slot: set() for slot in tally.levels}
    for term, labels in state.sums.cross.keys:
        factors = [slot for slot in plan.linear[term] if slot in seen] if labels else []
        for slot, label in zip(factors, labels, strict=True):
            seen[slot].add(label)
    return replace(
        tally,
        n_obs=tally.n_obs - removed.n_obs,
        n_dropped=max(tally.n_dropped - removed.n_dropped, 0),
        n_weightless=max(tally.n_weightless - removed.n_weightless, 0),
        levels={
            slot: Levels(frozenset(seen[slot]), own.declared) for slot, own in tally.levels.items()
        },
    )
