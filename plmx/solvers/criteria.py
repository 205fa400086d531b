"""REML, GCV and BIC as functions of the log smoothing parameters, with exact derivatives.

Each is on the scale of minus twice a log-likelihood. With G the Gram matrix and S the diagonal
penalty, H = G + S. See Wood (2011), Fast stable restricted maximum likelihood and marginal
likelihood estimation of semiparametric generalized linear models, JRSS B 73.
"""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats
from plmx.linalg import Inverse, ridge_solve, run_times

CRITERIA = ("reml", "gcv", "bic")


@dataclass(frozen=True, slots=True)
class Quadratic:
    """The deviance at centre + d is deviance - 2 d'score + d'gram d, and no less than `floor`.

    Where the weights move with the coefficients, `tilt` is the gradient that this gives to log |H|
    for REML, and to the edf for the other criteria.
    """

    gram: Floats
    score: Floats
    deviance: float
    centre: Floats
    floor: float
    tilt: Floats | None = None

    def deviance_at(self, coefficients: Floats, run: slice = slice(0, 0)) -> float:
        step = coefficients - self.centre
        gain = step @ (2 * self.score - run_times(self.gram, run, step))
        return max(self.deviance - gain, self.floor)

    def about(self, centre: Floats) -> "Quadratic":
        """The same function. Near the optimum, its value then has no large terms that cancel."""
        score = self.score - self.gram @ (centre - self.centre)
        return Quadratic(self.gram, score, self.deviance_at(centre), centre, self.floor, self.tilt)


@dataclass(frozen=True, slots=True)
class Criterion:
    """`n_effective` rows inform the scale in REML. It is None if the scale is known to be 1."""

    name: str
    n_rows: int
    n_effective: float | None


@dataclass(frozen=True, slots=True)
class Jet:
    """A value with its gradient and Hessian."""

    value: float
    gradient: Floats
    hessian: Floats

    def __add__(self, other: "Jet") -> "Jet":
        return Jet(
            self.value + other.value, self.gradient + other.gradient, self.hessian + other.hessian
        )

    def __rmul__(self, factor: float) -> "Jet":
        return Jet(factor * self.value, factor * self.gradient, factor * self.hessian)

    def log(self) -> "Jet":
        slope = self.gradient / self.value
        return Jet(np.log(self.value), slope, self.hessian / self.value - np.outer(slope, slope))


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The fit at some smoothing parameters. Line j of `shifts` is its derivative in log sp[j]."""

    penalty: Floats
    coefficients: Floats
    inverse: Floats
    shifts: Floats
    # log |H| less the log of the product of the penalty's positive entries.
    log_size: float
    criterion: Jet


@dataclass(frozen=True, slots=True)
class Trial:
    """An `Evaluation` whose inverse is not yet written out."""

    penalty: Floats
    coefficients: Floats
    inverse: Inverse
    shifts: Floats
    log_size: float
    criterion: Jet

    def finished(self) -> Evaluation:
        inverse = self.inverse.whole()
        return Evaluation(
            self.penalty, self.coefficients, inverse, self.shifts, self.log_size, self.criterion
        )


def evaluate(
    quadratic: Quadratic,
    criterion: Criterion,
    fixed: Floats,
    free: Floats,
    run: slice = slice(0, 0),
) -> Trial | None:
    """`free` has a line for each penalty that is searched, times its smoothing parameter.

    `run` is the Gram matrix's `diagonal_run`. None means that the criterion is not finite there.
    """
    penalty = fixed + free.sum(axis=0)
    if (solved := ridge_solve(quadratic.gram, penalty, run)) is None:
        return None
    inverse, log_size = solved
    pull = quadratic.score - penalty * quadratic.centre
    step = inverse.times(pull)
    # A product with the inverse has fewer digits than a solve, until it is refined.
    step += inverse.times(pull - run_times(quadratic.gram, run, step) - penalty * step)
    coefficients, used = quadratic.centre + step, penalty > 0
    log_size -= np.log(penalty[used]).sum()
    shifts = -inverse.times(free * coefficients)

    def along(line: Floats) -> Jet:
        """line'(coefficients - centre), with the line held still."""
        gradient, cross = shifts @ line, (free * inverse.times(line)) @ shifts.T
        value = line @ (coefficients - quadratic.centre)
        return Jet(value, gradient, np.diag(gradient) - cross - cross.T)

    deviance = quadratic.deviance_at(coefficients, run)
    n_rows, n_effective = criterion.n_rows, criterion.n_effective
    if criterion.name == "reml":
        sizes = free @ coefficients**2
        misfit = Jet(
            deviance + penalty @ coefficients**2,
            sizes,
            np.diag(sizes) + 2 * (free * coefficients) @ shifts.T,
        )
        shares = free / np.where(used, penalty, 1.0)
        slopes = free @ inverse.diagonal() - shares.sum(axis=1)
        size = Jet(
            log_size,
            slopes,
            np.diag(slopes) - inverse.traces(inverse, free) + shares @ shares.T,
        )
        if n_effective is not None:
            misfit = max(n_effective - np.count_nonzero(~used), 0.5) * misfit.log()
    else:
        linear = along(-2 * penalty * coefficients)
        bend = 2 * run_times(quadratic.gram, run, shifts) @ shifts.T
        misfit = Jet(deviance, linear.gradient, linear.hessian + bend)
        spread = inverse.less_sandwich(penalty)
        slopes = -free @ spread.diagonal()
        size = Jet(
            len(penalty) - penalty @ inverse.diagonal(),
            slopes,
            np.diag(slopes) + 2 * inverse.traces(spread, free),
        )
        if n_effective is not None:
            misfit = n_rows * misfit.log()
    if quadratic.tilt is not None:
        size = size + along(quadratic.tilt)
    if criterion.name == "bic":
        size = float(np.log(n_rows)) * size
    elif criterion.name == "gcv" and n_effective is None:
        size = 2.0 * size
    elif criterion.name == "gcv":
        if size.value >= n_rows:
            return None
        size = -2.0 * n_rows * Jet(n_rows - size.value, -size.gradient, -size.hessian).log()
    total = misfit + size
    finite = np.isfinite(total.value) and np.isfinite(total.hessian).all()
    return Trial(penalty, coefficients, inverse, shifts, log_size, total) if finite else None
