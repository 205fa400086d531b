"""Fits an additive model: from one cross-product if it is Gaussian, and otherwise by PIRLS."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.design.layout import Layout, spans_constant
from plmx.design.plan import Plan
from plmx.design.smooth_bases import SmoothBases, build_bases
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.families.family import ResponseSums
from plmx.families.special import Histogram
from plmx.passes.local import HeldRows, Rows, total_over
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.criteria import Criterion, Quadratic
from plmx.solvers.growth import Solver, grow
from plmx.solvers.likelihood import Likelihood
from plmx.solvers.pirls import pirls, with_expected_information
from plmx.solvers.smoothness import choose_smoothness
from plmx.summaries.spline_gram import SplineGram, response_sums
from plmx.summaries.thinned import Thinned

# A generalised fit to more than four times this many rows starts from one to this many.
_PILOT_ROWS = 1 << 14


def layout_of(plan: Plan, bases: Sequence[SmoothBases], sample: Block) -> Layout:
    spaces = [tuple(margin.raw for margin in own.margins) for own in bases]
    return Layout.of(plan, [own.spec for own in bases], spaces, sample)


def response_level(plan: Plan, sample: Block) -> float:
    """A typical response, to take off before squaring."""
    if not spans_constant(plan, sample):
        return 0.0
    step = max(1, sample.n_rows // 63)
    y = np.sort(sample.response(plan.offsets)[::step])
    return float(y[len(y) // 2])


def fit_gaussian(
    plan: Plan,
    settings: Settings,
    sample: Block,
    summarise: Callable[[Layout, float], SplineGram],
    checked: Block | None = None,
    within: Layout | None = None,
) -> Solution:
    """`summarise` gives the rows' cross-product in any layout, about any level.

    Bases grow by the residuals of `checked`. A stream's knots are among those of `within`.
    """
    level = response_level(plan, sample)

    def solve(bases: Sequence[SmoothBases], _: Solution | None) -> Solution:
        sums = summarise(layout_of(plan, bases, sample), level)
        return solve_gaussian(sums, bases, settings, sample.tally)

    spaces = {} if within is None else {j: own.space for j, own in within.smooths.items()}
    bases = build_bases(settings.specs, sample, spaces)
    return grow(solve, bases, None, settings.criterion, checked or sample, within is not None)


def gram_over(rows: Rows, layout: Layout, level: float) -> SplineGram:
    # With this many levels, a matrix for each share of the rows would cost more than the rows.
    if isinstance(rows, HeldRows) and len(layout.positions) ** 2 > 8 * rows.block.n_rows:
        return SplineGram.of(layout, level, rows.block)
    sums = total_over(rows, partial(response_sums, layout, level))
    return SplineGram.finished(layout, level, sums)


def solve_gaussian(
    sums: SplineGram, bases: Sequence[SmoothBases], settings: Settings, tally: Tally
) -> Solution:
    matrix, n_rows = sums.matrix, sums.n_rows
    coordinates = Coordinates.of(sums.layout, bases, tally, sums.totals / n_rows)
    coordinates = replace(coordinates, sp=settings.fixed_sp(coordinates))
    coordinates, gram = coordinates.identified(matrix[:-1, :-1])
    mass, total, squares = matrix[0, 0], matrix[0, -1], matrix[-1, -1]
    score = coordinates.lines(matrix[-1, :-1])
    quadratic = Quadratic(gram, score, squares, np.zeros(len(score)), 1e-13 * squares + 1e-290)
    smoothness = choose_smoothness(
        quadratic,
        Criterion(settings.criterion, n_rows, n_rows),
        coordinates.penalties[:, coordinates.kept],
        coordinates.sp,
        settings.max_iter,
    )
    fit = smoothness.fit
    deviance = quadratic.deviance_at(fit.coefficients)
    deviance *= deviance > 2 * quadratic.floor
    response = ResponseSums(
        n_rows, mass, total + mass * sums.level, sums.log_weights / 2, Histogram.of(np.empty(0))
    )
    return Solution(
        coordinates,
        settings.family,
        smoothness,
        fit.coefficients + sums.level * coordinates.constant[coordinates.kept],
        gram,
        fit.inverse,
        response,
        deviance,
        deviance,
        smoothness.converged,
        squares - total**2 / mass,
    )


def fit_general(plan: Plan, settings: Settings, sample: Thinned, rows: Rows) -> Solution:
    block, checked = sample.block, sample.limited(_PILOT_ROWS).block
    likelihood = Likelihood.of(rows, settings.family, plan, block.tally)
    bases, start = build_bases(settings.specs, block), None

    def solver(likelihood: Likelihood, settings: Settings, looseness: float) -> Solver:
        return lambda own, start: pirls(
            likelihood, settings, layout_of(plan, own, block), own, start, looseness
        )

    if block.tally.n_obs > 4 * _PILOT_ROWS:
        # Whatever stops a pilot, the fit to all the rows will say if it matters.
        with suppress(PlmxError):
            pilot = Likelihood.of(HeldRows(checked), settings.family, plan, block.tally)
            few = replace(settings, max_iter=min(settings.max_iter, 12))
            found = grow(solver(pilot, few, 1e5), bases, None, settings.criterion, checked)
            if found.converged and found.separated is None:
                bases, start = found.coordinates.bases, found
    solution = grow(solver(likelihood, settings, 1.0), bases, start, settings.criterion, checked)
    solution = with_expected_information(likelihood, solution)
    return replace(solution, null_deviance=likelihood.null_deviance(solution.family))
