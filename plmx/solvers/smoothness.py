"""Newton's method for the log smoothing parameters."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats, Mask
from plmx.errors import PlmxError, TooFewRowsError
from plmx.linalg import diagonal_run
from plmx.solvers.criteria import Criterion, Evaluation, Jet, Quadratic, Trial, evaluate

# The search ends when a step promises to gain less than this in twice the log-likelihood.
_LEAST_GAIN = 1e-7
_LONGEST_STEP = 4.0


@dataclass(frozen=True, slots=True)
class Smoothness:
    """`log_sp` is that of the penalties that were `searched`, and `sp` covers all."""

    sp: Floats
    searched: Mask
    log_sp: Floats
    fit: Evaluation
    converged: bool


def choose_smoothness(
    quadratic: Quadratic,
    criterion: Criterion,
    penalties: Floats,
    sp: Floats,
    max_iter: int,
    start: Floats | None = None,
    reach: Floats | float = np.inf,
    revive: bool = False,
    least_gain: float = 0.0,
) -> Smoothness:
    """Search for each `sp` that is NaN, no further than `reach` from `start` on the log scale.

    `revive` starts from where every penalty still has a say, since no gradient leads back from a
    smooth that is already straight. A `least_gain` ends the search early.
    """
    searched = np.isnan(sp) & penalties.any(axis=1)
    fixed, lines = np.nan_to_num(sp) @ penalties, penalties[searched]
    n_free = np.count_nonzero(fixed + lines.sum(axis=0) == 0)
    if n_free >= criterion.n_rows:
        raise TooFewRowsError(
            f"The model has {n_free} or more coefficients that no penalty holds, so it needs more "
            f"than the {criterion.n_rows} rows that it has."
        )
    low, middle, high = _landmarks(quadratic.gram.diagonal(), lines)
    # BIC has a local minimum wherever a curve goes straight, so it starts from the rough side.
    point = low if criterion.name == "bic" else middle
    low, flat, high = low - 32, high + 3, high + 18
    if start is not None:
        low, high = np.clip(start - reach, low, high), np.clip(start + reach, low, high)
        point = np.clip(np.minimum(start, flat) if revive else start, low, high)

    run = diagonal_run(quadratic.gram)

    def at(log_sp: Floats) -> Trial | None:
        return evaluate(quadratic, criterion, fixed, np.exp(log_sp)[:, None] * lines, run)

    with np.errstate(all="ignore"):
        for lift in range(0, 40, 4):
            if (fit := at(point + lift)) is not None:
                point = point + lift
                break
        if fit is None:
            raise PlmxError(
                "The model's equations are singular. Some terms may be all but collinear, or a "
                "fixed sp may be too small for its basis."
            )
        quadratic = quadratic.about(fit.coefficients)
        converged = not searched.any()
        for _ in range(0 if converged else max_iter):
            before = point
            step, gain = _newton_step(fit.criterion, point <= low, point >= high)
            # Rounding error in the criterion grows with the rows, and as the fit nears exactness.
            noise = 1e-14 * abs(fit.criterion.value)
            if criterion.n_effective is not None:
                noise += 1e-2 * criterion.n_rows * quadratic.floor / quadratic.deviance
            converged = gain < max(least_gain, _LEAST_GAIN)
            # A last short step costs little, and squares what error is left.
            polish = 1e-12 < gain < _LEAST_GAIN and least_gain < 1e-5
            for _ in range(int(polish) if converged else 12):
                trial = np.clip(point + step, low, high)
                found = at(trial)
                if found is not None and found.criterion.value < fit.criterion.value:
                    point, fit = trial, found
                    break
                if converged := gain < 10 * noise + 1e-5:
                    break
                step, gain = step / 3, gain / 3
            if converged or point is before:
                break
    sp = sp.copy()
    sp[searched] = np.exp(point)
    return Smoothness(sp, searched, point, fit.finished(), bool(converged))


def _landmarks(information: Floats, lines: Floats) -> Floats:
    """The log sp at which a penalty halves its first, a typical and its last coefficient."""
    marks = np.zeros((3, len(lines)))
    for j, line in enumerate(lines):
        used = (line > 0) & (information > 0)
        if used.any():
            ratios = np.sort(np.log(information[used] / line[used]))
            # Long tails have functions so smooth that a search among them would miss the bulk.
            typical = min(ratios[len(ratios) // 2], ratios[len(ratios) // 4] + 2.5)
            marks[:, j] = ratios[0], typical, ratios[-1]
    return marks


def _newton_step(criterion: Jet, at_low: Mask, at_high: Mask) -> tuple[Floats, float]:
    """A step downhill for those that are not held at a bound, and the gain that it promises."""
    gradient = criterion.gradient
    moving = ~((at_low & (gradient > 0)) | (at_high & (gradient < 0)))
    step = np.zeros(len(gradient))
    if moving.any():
        values, vectors = np.linalg.eigh(criterion.hessian[moving][:, moving])
        lengths = -(gradient[moving] @ vectors) / np.maximum(np.abs(values), 1e-9)
        step[moving] = vectors @ np.clip(lengths, -_LONGEST_STEP, _LONGEST_STEP)
    gain = -float(gradient @ step) / 2
    # On the way to a straight line the criterion falls as exp(-log sp), so each step would be 1.
    fading = (step > 0.7) & (gradient < 0) & (gradient > -0.05)
    return np.where(fading, _LONGEST_STEP, step), gain
