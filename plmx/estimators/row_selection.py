"""Chooses rows for an additive model, without fitting to them."""

from dataclasses import replace
from inspect import signature
from typing import Any, Never, cast

import numpy as np

from plmx.arrays import Positions
from plmx.data.columns import Factor
from plmx.data.sources import Source
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.errors import ArgumentError, PlmxError, check_count, suggestion, warn_of_convergence
from plmx.estimators.inputs import model_terms
from plmx.estimators.subsampled_gam import POOL_ROWS, SubsampledGAM
from plmx.formula.parser import parse
from plmx.formula.terms import Terms, Variable
from plmx.inference.gam_fit import GAMFit
from plmx.passes.spread import pass_over
from plmx.passes.threads import serial_blas
from plmx.solvers.additive_solution import Solution
from plmx.solvers.strata import distinct
from plmx.solvers.working import Sums


def select_rows(
    formula: str,
    data: Any,
    n: int,
    method: str | None = None,
    *,
    labelled: Any = None,
    return_weights: bool = False,
    pool: int | None = POOL_ROWS,
    basis: str = "generous",
    family: str | None = None,
    link: str | None = None,
    criterion: str = "reml",
    knots: Any = None,
    sp: Any = None,
    theta: float | None = None,
    power: float | None = None,
    max_iter: int = 200,
    weights: str | None = None,
    missing: str = "drop",
    n_threads: int | None = None,
    progress: bool | None = None,
    random_state: int | None = None,
    **unknown: Never,
) -> Any:
    """The positions of `n` distinct rows of `data`, counted from 0 with dropped rows included.

    Every factor level is among them, both values of an indicator, and both classes of a binary
    response.

    Parameters
    ----------
    formula
        As for `GAM`. The left side may be empty, as in ``"~ s(x) + g"``.
    data
        A table, an iterable of tables, a query or a Dask frame, whose rows are counted in order.
    method
        ``"orthogonal"``, ``"variance"``, ``"leverage"`` or ``"uniform"``, which also choose rows
        that have no response yet, or ``"matched"``. The default is ``"matched"`` if the formula has
        a response, and otherwise ``"orthogonal"``.
    labelled
        Rows to go on from, as positions or a mask. They come first, and count towards `n`.
    return_weights
        Whether to return also the weights with which the rows should be fitted.
    family
        The default is ``"binomial"`` for a response of labels or of 0 and 1, else ``"gaussian"``.

    The other arguments are those of `SubsampledGAM`.
    """
    for name in unknown:
        known = [own for own in signature(select_rows).parameters if own != "unknown"]
        raise ArgumentError(f"select_rows has no argument {name!r}. {suggestion(name, known)}")
    source = Source(data)
    if not isinstance(formula, str):
        raise PlmxError(f"formula must be text such as '~ x + s(z)', not {formula!r}.")
    stated = parse(formula)[0] is not None
    if method is None:
        method = "matched" if stated else "orthogonal"
    if method == "matched" and not stated:
        raise PlmxError('method="matched" needs a response on the left of the formula.')
    terms = model_terms(formula, (), source.first.names, (weights,), True)
    estimator = SubsampledGAM(
        formula,
        n_rows=check_count("n", n, 1),
        method=method,
        pool=pool,
        basis=basis,
        link=link,
        criterion=criterion,
        knots=knots,
        sp=sp,
        theta=theta,
        power=power,
        max_iter=max_iter,
        weights=weights,
        missing=missing,
        n_threads=n_threads,
        progress=progress,
        random_state=random_state,
    )
    columns = Plan.of(terms, weights).columns(first_slot=1)
    answers = cast(Variable, terms.response).columns
    present = stated and set(answers) <= set(source.first.names)
    source = source.using([*dict.fromkeys([*answers * present, *columns])])
    with (
        estimator._progress_bar(source) as on_rows,
        source.repeated(on_rows) as source,
        serial_blas,
    ):
        if family is None:
            family = "binomial" if present and _is_binary(terms, source) else "gaussian"
        estimator.family = family
        selector = estimator._selector(source, estimator._open(source.first, True), on_rows)
        if labelled is not None:
            positions = _positions(labelled, source.count_rows(), int(n))
            selector = replace(selector, request=replace(selector.request, labelled=positions))
        if method == "matched":
            candidates = selector.candidates(selector.plan)
            selection, full = selector.matched(candidates)
            solution = cast(Solution, full.solution)
            for problem in GAMFit(solution, full.settings, candidates.block.tally).problems():
                warn_of_convergence(problem)
        else:
            needed = stated and not selector.settings.family.is_linear
            selection = selector.blind(selector.answered() if needed else None)
    return (selection.rows, selection.weights) if return_weights else selection.rows


def _is_binary(terms: Terms, source: Source) -> bool:
    plan = Plan.of(replace(terms, linear=(), smooths=(), offsets=()))
    rows = pass_over(replace(plan, numeric=frozenset()), source.using(plan.columns()))
    others = rows.reduce(_count_others)
    if others is None or rows.tally.levels:
        return others is not None
    return not others.values[0] and rows.tally.ranges[:, 0].tolist() == [0, 1]


def _count_others(block: Block) -> Sums:
    """The responses that are numbers other than 0 and 1."""
    y = block.values[0]
    return Sums(np.array([0 if isinstance(y, Factor) else np.count_nonzero((y != 0) & (y != 1))]))


def _positions(labelled: Any, n_rows: int, most: int) -> Positions:
    try:
        given = np.asarray(sorted(labelled) if isinstance(labelled, set | frozenset) else labelled)
    except (TypeError, ValueError):
        given = np.asarray(None)
    if given.dtype == bool and given.shape == (n_rows,):
        given = np.flatnonzero(given)
    if given.ndim != 1 or given.dtype.kind not in "iuf" or (given != np.round(given)).any():
        raise PlmxError(
            f"labelled= must list row positions, or be a mask with an entry for each of the "
            f"{n_rows:,} rows."
        )
    if (outside := (given < 0) | (given >= n_rows)).any():
        raise PlmxError(
            f"labelled= has row {given[outside.argmax()]}, and the data's rows are counted from 0 "
            f"to {n_rows - 1}."
        )
    positions = distinct(given.astype(np.intp))
    if len(positions) > most:
        raise PlmxError(
            f"n counts the labelled rows too, so it must be at least {len(positions):,}, "
            f"not {most:,}."
        )
    return positions
