"""Sets the reconstruction's kernel, length scales and knots, once and for all the rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from plmx.arrays import Floats
from plmx.design.correlation import Correlation
from plmx.design.interpolator import Interpolator
from plmx.design.matrix import rekeyed
from plmx.design.published_knots import published_knots
from plmx.errors import PlmxError
from plmx.solvers.bayes.copies import without_copies
from plmx.solvers.bayes.knot_posterior import knot_posterior
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.bayes.tuning import FIRST_ROWS, KNOTS_AN_AXIS, has_enough_knots, tune
from plmx.summaries.gram import Gram
from plmx.summaries.surface_gram import surface_gram, surface_keys
from plmx.summaries.thinned import Thinned

_FEW_POINTS = 100


@dataclass(frozen=True, slots=True)
class Basis:
    """`moments` has each axis's mean and variance in the `n_seen` rows that chose the knots.

    `saturated` says that those rows have few distinct points, and that each is a knot. If some
    are copies, `most_ratio` smooths them all as much as the distinct ones call for.
    """

    interpolator: Interpolator
    converged: bool = True
    n_tuning_rows: int = 0
    n_seen: int = 0
    moments: Floats | None = None
    saturated: bool = False
    most_ratio: float = np.inf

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
        distinct, share = without_copies(block, sample.plan)
        sample = replace(sample, block=distinct)
        best = tune(sample, settings, knots, n_threads)
        correlation, converged = best.correlation, best.peak.converged
        if settings.grows_knots and settings.n_knots is not None:
            correlation = correlation.extended(points, settings.n_knots)
        elif settings.grows_knots:
            mass = n_rows * (1.0 if block.weights is None else float(block.weights.mean()))
            correlation = _with_enough_knots(
                correlation, points, best.ratio * share * mass, settings
            )
        if settings.prior.covariance is not None:
            correlation, converged = _under_given_prior(correlation, sample, settings)
        basis = cls(Interpolator.of(correlation), converged, best.n_rows)
        if share < 1 and sample.is_whole:
            basis = replace(basis, most_ratio=best.ratio * share)
        if settings.knots is not None:
            return basis
        mean = np.average(points, axis=1, weights=block.weights)
        variance = np.average((points - mean[:, None]) ** 2, axis=1, weights=block.weights)
        count = correlation.n_knots
        return replace(
            basis,
            n_seen=block.tally.n_obs,
            moments=np.array([mean, variance]),
            saturated=count < _FEW_POINTS
            and correlation.extended(points, count + 1).n_knots == count,
        )

    def strayed(self, gram: Gram) -> tuple[int, ...]:
        """The axes along which later rows spread far beyond those that chose the knots."""
        if self.moments is None or gram.n_rows <= self.n_seen:
            return ()
        (mean, variance), axes = self.moments, surface_keys(self.interpolator)[0]
        centre, edge = self.interpolator.trend(np.c_[mean, mean + np.sqrt(variance)])[1:].T
        squares = rekeyed(gram.centred().diagonal(), gram.keys, axes) / gram.mass
        squares += (rekeyed(gram.means(), gram.keys, axes) - centre) ** 2
        return tuple(np.flatnonzero(squares > 2 * (edge - centre) ** 2 + 1e-12).tolist())


def _with_enough_knots(
    correlation: Correlation, points: Floats, signal: float, settings: Settings
) -> Correlation:
    """Add knots, an eighth more at a time, until they do for all the rows."""
    while (count := correlation.n_knots) < settings.max_knots:
        if has_enough_knots(Interpolator.of(correlation), points, signal):
            break
        correlation = correlation.extended(points, min(-(-9 * count // 8), settings.max_knots))
        if correlation.n_knots == count:
            break
    return correlation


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
