"""Finds n of N rows whose own fit is the full fit, and makes that fit.

The full fit b solves sum r s = S b, for scores s and the penalty S. Rows that each count N/n times
have the same solution if their sum is (n/N) S b. Swaps close the gap between the two.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from plmx._ext.row_choice import swap
from plmx.arrays import Floats, Positions
from plmx.design.blocks import Block
from plmx.passes.local import HeldRows, total_over
from plmx.solvers.additive_meat import FamilyScores
from plmx.solvers.additive_solution import Solution
from plmx.solvers.row_pool import Features, draw, each_row, marked, whitener
from plmx.solvers.working import Predictor, Response, WorkingPass

_POOL_ROWS = 512
_ROWS_A_POOL = 128
_MOST_SWEEPS = 6
# Swaps end when the gap has shrunk to this share of that of a uniform sample.
_CLOSE_ENOUGH = 1e-3


def influences(full: Solution, block: Block, n_threads: int) -> tuple[Features, Floats]:
    """How each row moves the fitted values, and the mean of that over all the rows.

    A sum g of r s moves the coefficients by H^-1 g, for H = G + S, and its squared length here is
    g'H^-1 g. The fitted values move by g'H^-1 G H^-1 g, but by that measure the directions that
    the penalty holds count so little that no swap mends them, and the search stalls early.
    """
    coordinates = full.coordinates
    layout = coordinates.layout
    response = Response.of(layout.plan, block.tally)
    scorer = FamilyScores.of(full, response, "hc0")
    scores = each_row(lambda own: scorer(own, layout.rows(own))[0], layout, block, n_threads)
    matrix = whitener(full.gram + np.diag(full.penalty), 0 * full.penalty)
    mean = (full.penalty * full.coefficients) @ matrix / full.response.n_rows
    return Features(block, layout, coordinates.raw_columns(matrix), scores), mean


def match(
    features: Features, mean: Floats, rows: Positions, n_fixed: int, rng: np.random.Generator
) -> Positions:
    """Swap all but the first `n_fixed` rows, until their mean is near that of all the rows."""
    rows, count, n_rows = rows.copy(), len(rows), features.block.n_rows
    taken, total, squares = marked(rows, n_rows), -count * mean, 0.0
    for lines in features.pieces(rows):
        total += lines.sum(axis=0)
        squares += np.sum((lines - mean) ** 2)
    goal = _CLOSE_ENOUGH**2 * squares * (1 - count / n_rows)
    # With few rows, a sweep is cheap and offers few swaps.
    n_sweeps = _MOST_SWEEPS * max(1, _POOL_ROWS // count) * (count < n_rows)
    for start in [*range(n_fixed, count, _ROWS_A_POOL)] * n_sweeps:
        if total @ total <= goal:
            break
        own, names = rows[start : start + _ROWS_A_POOL], draw(rng, taken, count, _POOL_ROWS)
        taken[own] = False
        swap(*features.pool(names), names, np.ascontiguousarray(features.at(own)), own, total)
        taken[own] = True
    return rows


def refit(full: Solution, chosen: Block, max_iter: int) -> Solution:
    """The full solution with the coefficients that fit the chosen rows, by Newton's method.

    The bases, the penalties and theta stay. The rows' weights must make up for those left out.
    """
    coordinates, penalty = full.coordinates, full.penalty
    layout = coordinates.layout
    run = WorkingPass(layout, full.family, Response.of(layout.plan, chosen.tally), 0.0, None)
    # Keeps the steps finite in any direction of which these rows say nothing.
    damping = 1e-10 * full.gram.diagonal()
    scale = 1.0 if full.family.known_scale else full.pearson / full.response.n_rows
    point, step, best, converged = full.coefficients, 0 * penalty, np.inf, False
    for _ in range(max_iter):
        trial = point + step
        at = Predictor(layout, coordinates.raw(trial))
        working = total_over(HeldRows(chosen), replace(run, at=at))
        value = working["deviance"] + penalty @ trial**2
        if value <= best:
            point, best = trial, value
            slope = coordinates.lines(working.sums.vectors[0]) - penalty * point
            system = coordinates.gram(working.sums.gram) + np.diag(penalty + damping)
            step = cho_solve(cho_factor(system), slope)
        else:
            step = step / 2
        if converged := step @ slope <= 1e-8 * scale + 1e-13 * best or not full.deviance:
            point = point + step
            break
    return replace(full, coefficients=point, converged=full.converged and bool(converged))
