"""Fits an additive model to the rows that a method chooses."""

from dataclasses import dataclass, replace
from typing import cast

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.candidates import Candidates
from plmx.design.tally import Tally
from plmx.passes.local import Backlog, Pass
from plmx.solvers.additive_solution import Solution
from plmx.solvers.additive_state import AdditiveState
from plmx.solvers.matching import refit
from plmx.solvers.subsample import Selection, Selector


@dataclass(frozen=True, eq=False, kw_only=True)
class SubsampleState(AdditiveState):
    """The state of the chosen rows, whose tally is `chosen`.

    For matched rows it is that of all the rows, with coefficients that have moved by `gap`.
    """

    selection: Selection
    chosen: Tally
    gap: Floats | None = None


def fit_subsample(selector: Selector) -> SubsampleState:
    plan, settings = selector.plan, selector.settings
    if selector.request.method == "matched":
        candidates = selector.candidates(plan)
        selection, state = selector.matched(candidates)
        block, full = _chosen(candidates, selection), cast(Solution, state.solution)
        solution = refit(full, block, settings.max_iter)
        gap = solution.coefficients - full.coefficients
        return _with_choice(replace(state, solution=solution), selection, block.tally, gap)
    answered = selector.answered()
    selection = selector.blind(answered)
    if (answered.rows(selection.rows) < 0).any():
        # Only now do missing responses matter, and their rows are dropped or refused like any.
        answered = answered if plan.drop_missing else selector.candidates(plan)
        selection = selector.among(answered, answered)
    block = _chosen(answered, selection)
    n_dropped = block.tally.n_dropped + answered.n_usable - selection.n_candidates
    block = replace(block, tally=replace(block.tally, n_dropped=n_dropped))
    if selection.method == "leverage" and settings.cov_type == "classical":
        # Sampling weights are not precisions, so only a sandwich is valid.
        settings = replace(settings, cov_type="hc3")
    rows = Pass(plan, (), waiting=Backlog().add(block, plan), n_threads=selector.n_threads)
    return _with_choice(AdditiveState(plan, settings).absorb(rows).solved(), selection, block.tally)


def _with_choice(
    state: AdditiveState, selection: Selection, chosen: Tally, gap: Floats | None = None
) -> SubsampleState:
    fitted = vars(replace(state, sums=None))
    return SubsampleState(**fitted, selection=selection, chosen=chosen, gap=gap)


def _chosen(candidates: Candidates, selection: Selection) -> Block:
    block, weights = candidates.subset(candidates.rows(selection.rows)), selection.weights
    if (weights == 1).all():
        return block
    return replace(block, weights=weights if block.weights is None else weights * block.weights)
