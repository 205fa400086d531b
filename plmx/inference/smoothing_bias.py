"""Allows for the bias that a chosen smoothness leaves in a default smooth and in the slopes.

The Bayesian covariance takes the smoothing parameters as known. That fails in two ways. A faint
curve is shrunk to a line, and gets a line's narrow band. And a column that follows a smooth's
variable takes up what was shrunk, which biases its slope. Each bias is estimated by the step to a
fit with less penalty, and its square is added to the covariance. With no bias, the step is short.
"""

import numpy as np

from plmx.arrays import Floats, Mask
from plmx.linalg import Inverse, diagonal_run, ridge_solve
from plmx.solvers.additive_solution import Solution

# A band is that of a fit whose penalty at most halves this many of the functions that it acts on.
_LEAST_FUNCTIONS = 3
# The slopes are compared with those at this share of that penalty, with some 2.5 times the edf.
_SHARE = 0.02


def bias_covariance(solution: Solution) -> Floats:
    gram, penalty, run = solution.gram, solution.penalty, diagonal_run(solution.gram)
    eased, defaults = _eased(solution)
    if not (defaults.any() and solution.scale) or solution.separated is not None:
        return np.zeros_like(gram)

    def moved(other: Floats) -> tuple[Inverse | None, Floats]:
        solved = ridge_solve(gram, other, run) if (other < penalty).any() else None
        if solved is None:
            return None, np.zeros(len(gram))
        return solved[0], solved[0].times((penalty - other) * solution.smoothness.fit.coefficients)

    inverse, step = moved(eased)
    steps = [step]
    n_linear = np.count_nonzero(solution.coordinates.kept < len(solution.coordinates.names))
    if n_linear > 1:
        linear, rest = slice(n_linear), slice(n_linear, None)
        step = moved(np.where(defaults, _SHARE * eased, penalty))[1]
        # The curves move only as far as the slopes take them.
        curves = gram[rest, rest]
        if (solved := ridge_solve(curves, eased[rest], diagonal_run(curves))) is not None:
            step[rest] = -solved[0].times(gram[rest, linear] @ step[linear])
            steps.append(step)
    added = np.stack(steps, axis=1) @ np.stack(steps)
    if inverse is not None:
        added += solution.scale * (inverse.whole() - solution.inverse)
    return added


def _eased(solution: Solution) -> tuple[Floats, Mask]:
    """The penalty for the bands, and the columns of curves with no given size or smoothness."""
    coordinates, smoothness = solution.coordinates, solution.smoothness
    eased, defaults = solution.penalty.copy(), np.zeros(len(solution.gram), bool)
    for curve in coordinates.curves:
        is_open = any(own.is_open for own in coordinates.bases[curve.smooth].spec.margins)
        if is_open and smoothness.searched[curve.penalties].all():
            own = coordinates.kept_columns(curve)
            lines = coordinates.penalties[curve.penalties][:, coordinates.kept[own]]
            most = [_halving(solution.gram.diagonal()[own], line) for line in lines]
            sp = smoothness.sp[curve.penalties]
            if (most < sp).any():
                eased[own] = np.minimum(sp, most) @ lines
            defaults[own] = True
    return eased, defaults


def _halving(information: Floats, line: Floats) -> float:
    used = (line > 0) & (information > 0)
    ratios = np.sort(information[used] / line[used])[-_LEAST_FUNCTIONS:]
    return float(ratios[0]) if len(ratios) else np.inf
