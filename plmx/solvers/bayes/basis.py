"""Sets the reconstruction's kernel, length scales and knots, once and for all the rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from plmx.arrays import Floats
from plmx.design.correlation import Correlation
from plmx.design.interpolator import Interpolator
from plmx.design.published_knots import published_knots
from plmx.errors import PlmxError
from plmx.solvers.bayes.knot_posterior import knot_posterior
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.bayes.tuning import FIRST_ROWS, KNOTS_AN_AXIS, Candidate, has_enough_knots, tune
from plmx.summaries.surface_gram import surface_gram
from plmx.summaries.thinned import Thinned


@dataclass(frozen=True, slots=True)
class Basis:
    """`moments` has the mean and variance of each axis in the rows that chose the knots."""

    interpolator: Interpolator
    converged: bool = True
    n_tuning_rows: int = 0
    moments: Floats | None = None

    @classmethod
    def given(cls, settings: Settings) -> "Basis":
        assert settings.length_scale is not None
        assert settings.knots is not None
        correlation = Correlation(settings.smoothness[0], settings.length_scale, settings.knots)
        return cls(Interpolator.of(correlation))

    @classmethod
    def tuned(cls, sample: Thinned, settings: Settings, n_rows: int, n_threads: int) -> "Basis":
        """For `n_rows` rows that are like those of the sample."""
        block, axes = sample.block, list(sample.plan.smooths[0])
        points, knots = np.array(block.numbers(axes)), settings.knots
        if settings.published_knots:
            count = settings.n_knots or max(KNOTS_AN_AXIS * len(axes), int(np.log(n_rows)))
            knots = published_knots(block.tally.ranges[:, axes], count, settings.seed)
        best = tune(sample, settings, knots, n_threads)
        if settings.prior.covariance is not None:
            correlation, converged = _under_given_prior(best.correlation, sample, settings)
            interpolator = Interpolator.of(correlation)
        else:
            mass = n_rows * (1.0 if block.weights is None else float(block.weights.mean()))
            most = settings.max_knots if settings.grows_knots else 0
            interpolator, converged = (
                _with_enough_knots(best, points, mass, most),
                best.peak.converged,
            )
        mean = np.average(points, axis=1, weights=block.weights)
        variance = np.average((points - mean[:, None]) ** 2, axis=1, weights=block.weights)
        moments = np.array([mean, variance]) if settings.knots is None else None
        return cls(interpolator, converged, best.n_rows, moments)


def _with_enough_knots(best: Candidate, points: Floats, mass: float, most: int) -> Interpolator:
    """Add knots, a quarter more at a time, until they do for rows of total weight `mass`."""
    correlation = best.correlation
    while True:
        basis, count = Interpolator.of(correlation), correlation.n_knots
        if count >= most or has_enough_knots(basis, points, best.ratio * mass):
            return basis
        correlation = correlation.extended(points, min(-(-5 * count // 4), most))
        if correlation.n_knots == count:
            return basis


def _under_given_prior(
    start: Correlation, sample: Thinned, settings: Settings
) -> tuple[Correlation, bool]:
    """The length scales with the best evidence under the user's prior on the knots' values."""
    prior, plan, block = settings.prior, sample.plan, sample.limited(FIRST_ROWS).block
    if (size := prior.n_knots) not in (None, start.n_knots):
        raise PlmxError(
            f"The prior is for {size} knots, and {plan.terms.smooths[0].label} has only "
            f"{start.n_knots} distinct points."
        )
    if settings.length_scale is not None:
        return start, True
    # The default prior's ratio is not wanted here, so it is not searched for.
    settings = replace(settings, ratio=1.0)

    def cost(position: Floats) -> float:
        basis = Interpolator.of(replace(start, length_scale=np.exp(position)))
        gram = surface_gram(plan, basis, block).gram
        return -knot_posterior(gram, basis, settings, plan, block.tally).log_evidence / gram.n_rows

    search = settings.search(np.array(block.numbers(plan.smooths[0])), 1.0)
    found = minimize(
        cost,
        np.log(start.length_scale),
        method="L-BFGS-B",
        jac="3-point",
        bounds=np.c_[search.lower, search.upper][:-1],
        options={"maxiter": settings.max_iter, "ftol": 1e-6, "finite_diff_rel_step": 1e-3},
    )
    # Status 1 is the iteration limit. A failed line search means that only rounding is left.
    return replace(start, length_scale=np.exp(found.x)), found.status != 1
