"""Finds n of N rows whose own fit is the full fit, and makes that fit.

The full fit b solves sum r s = S b, for scores s and the penalty S. Rows that each count N/n times
have the same solution if their sum is (n/N) S b. Swaps close the gap between the two.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from plmx._ext.row_choice import swap
from plmx.arrays import Codes, Floats, Positions
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.passes.local import HeldRows, total_over
from plmx.solvers.additive_meat import FamilyScores
from plmx.solvers.additive_solution import Solution
from plmx.solvers.row_pool import Features, draw, each_row, marked, whitener
from plmx.solvers.strata import widest_factor
from plmx.solvers.working import Predictor, Response, WorkingPass

_POOL_ROWS = 512
_ROWS_A_POOL = 128
_MOST_SWEEPS = 6
# Swaps end when the gap has shrunk to this share of that of a uniform sample.
_CLOSE_ENOUGH = 1e-3


@dataclass(frozen=True, eq=False)
class Influences:
    """A line for each row, and the mean of those over all the rows.

    The columns of a factor with many levels follow the `features`, and are not written out. Among
    them, a row has only its entry in `values`, in the column that `codes` gives.
    """

    features: Features
    mean: Floats
    codes: Codes | None = None
    values: Floats | None = None

    def sums(self, rows: Positions) -> tuple[Floats, float]:
        """The sum of these rows' lines about the mean, and of their squares."""
        total, squares, width = -len(rows) * self.mean, 0.0, self.features.width
        for lines in self.features.pieces(rows):
            total[:width] += lines.sum(axis=0)
            squares += np.sum((lines - self.mean[:width]) ** 2)
        if self.codes is not None and self.values is not None:
            codes, values, mean = self.codes[rows], self.values[rows], self.mean[width:]
            total[width:] += np.bincount(codes, values, len(mean))
            squares += values @ (values - 2 * mean[codes]) + len(rows) * mean @ mean
        return total, squares


def influences(full: Solution, block: Block, n_threads: int) -> Influences:
    """How each row moves the fitted values.

    A sum g of r s moves the coefficients by H^-1 g, for H = G + S, and its squared length here is
    g'H^-1 g. The fitted values move by g'H^-1 G H^-1 g, but by that measure the directions that
    the penalty holds count so little that no swap mends them, and the search stalls early.
    """
    coordinates = full.coordinates
    layout = coordinates.layout
    response = Response.of(layout.plan, block.tally)
    scorer = FamilyScores.of(full, response, "hc0")
    scores = each_row(lambda own: scorer(own, layout.rows(own))[0], layout, block, n_threads)
    system = full.gram + np.diag(full.penalty)
    pull = full.penalty * full.coefficients / full.response.n_rows
    if (slot := widest_factor(layout.plan.linear, block.tally)) is None:
        matrix = whitener(system, 0 * full.penalty)
        features = Features(block, layout, coordinates.raw_columns(matrix), scores)
        return Influences(features, pull @ matrix)
    # With the levels whitened first, each of them stays a column of its own.
    factor, term = cast(Factor, block.values[slot]), layout.plan.linear.index((slot,))
    raw = np.array([layout.positions.get((term, (own,)), -1) for own in factor.labels.tolist()])
    # Where each level stands among the kept columns, counted from 1, or 0 if it is not kept.
    places = np.append(coordinates.raw(np.arange(1.0, len(system) + 1)), 0)[raw].astype(np.intp)
    kept = places > 0
    levels = places[kept] - 1
    rest = np.setdiff1d(np.arange(len(system)), levels)
    roots, side = np.zeros(len(places)), system[np.ix_(levels, rest)]
    roots[kept] = system.diagonal()[levels] ** -0.5
    slopes = side * roots[kept, None] ** 2
    inner = whitener(system[np.ix_(rest, rest)] - side.T @ slopes, np.zeros(len(rest)))
    # The kernel needs a column, even if the factor is the only term.
    matrix = np.zeros((len(system), max(inner.shape[1], 1)))
    matrix[rest, : inner.shape[1]], matrix[levels, : inner.shape[1]] = inner, -slopes @ inner
    return Influences(
        Features(block, layout, coordinates.raw_columns(matrix), scores),
        np.append(pull @ matrix, pull[places - 1] * roots),
        np.ascontiguousarray(factor.codes),
        scores * roots[factor.codes],
    )


def match(moves: Influences, rows: Positions, n_fixed: int, rng: np.random.Generator) -> Positions:
    """Swap all but the first `n_fixed` rows, until their mean is near that of all the rows."""
    features = moves.features
    rows, count, n_rows = rows.copy(), len(rows), features.block.n_rows
    taken, (total, squares) = marked(rows, n_rows), moves.sums(rows)
    goal = _CLOSE_ENOUGH**2 * squares * (1 - count / n_rows)
    # With few rows, a sweep is cheap and offers few swaps.
    n_sweeps = _MOST_SWEEPS * max(1, _POOL_ROWS // count) * (count < n_rows)
    for start in [*range(n_fixed, count, _ROWS_A_POOL)] * n_sweeps:
        if total @ total <= goal:
            break
        own, names = rows[start : start + _ROWS_A_POOL], draw(rng, taken, count, _POOL_ROWS)
        taken[own] = False
        held = np.ascontiguousarray(features.at(own))
        swap(*features.pool(names), names, held, own, total, moves.codes, moves.values)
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
