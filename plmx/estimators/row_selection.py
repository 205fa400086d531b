"""Chooses rows for an additive model, without fitting to them."""

from dataclasses import replace
from inspect import signature
from typing import Any, Never, cast

import numpy as np

from plmx.arrays import Positions
from plmx.data.columns import Factor, as_numbers
from plmx.data.sources import Source
from plmx.design.candidates import Candidates
from plmx.design.plan import Plan
from plmx.errors import ArgumentError, PlmxError, check_count, suggestion
from plmx.estimators.inputs import model_terms
from plmx.estimators.subsampled_gam import POOL_ROWS, SubsampledGAM
from plmx.formula.expressions import evaluate
from plmx.formula.parser import parse
from plmx.formula.terms import Variable
from plmx.inference.gam_fit import GAMFit
from plmx.passes.threads import serial_blas
from plmx.solvers.additive_solution import Solution
from plmx.solvers.strata import distinct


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
        A table, an iterable of tables or a query, whose rows are counted in order.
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
    source, response = source.held(Plan.of(terms, weights).columns()), terms.response
    assert response is not None
    if family is None:
        present = stated and set(response.columns) <= set(source.first.names)
        binary = present and _is_binary(response, source)
        family = "binomial" if binary else "gaussian"
    estimator = SubsampledGAM(
        formula,
        n_rows=check_count("n", n, 1),
        method=method,
        pool=pool,
        basis=basis,
        family=family,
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
    stream = estimator._open(source.first, True)
    with estimator._progress_bar(source) as on_rows, serial_blas:
        selector = estimator._selector(source, stream, on_rows)
        if labelled is not None:
            positions = _positions(labelled, sum(own.n_rows for own in selector.tables), int(n))
            selector = replace(selector, request=replace(selector.request, labelled=positions))
        if method == "matched":
            candidates = Candidates.read(selector.plan, selector.tables)
            selection, full = selector.matched(candidates)
            solution = cast(Solution, full.solution)
            estimator._warn(GAMFit(solution, full.settings, candidates.block.tally))
        else:
            needed = stated and not selector.settings.family.is_linear
            selection = selector.blind(selector.answered() if needed else None)
    return (selection.rows, selection.weights) if return_weights else selection.rows


def _is_binary(response: Variable, source: Source) -> bool:
    seen: set[float] = set()
    for table in source:
        columns = {name: table.column(name) for name in response.columns if table.n_rows}
        if not columns:
            continue
        y = columns[response.columns[0]]
        y = y if response.is_column else evaluate(response.expression, columns)
        if response.is_factor or (isinstance(y, Factor) and len(y.labels)):
            return True
        y = as_numbers(response.label, y)
        for own in (y[:100], y):
            if not ((own == 0) | (own == 1) | np.isnan(own)).all():
                return False
        seen.update(value for value in (0.0, 1.0) if (y == value).any())
    return len(seen) == 2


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
