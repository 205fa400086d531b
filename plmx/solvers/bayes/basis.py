"""Sets the reconstruction's kernel, length scales and knots, from a sample of the rows."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.optimize import minimize

from plmx.arrays import Floats
from plmx.design.correlation import Correlation, Detail
from plmx.design.interpolator import Interpolator
from plmx.design.published_knots import published_knots
from plmx.errors import PlmxError
from plmx.solvers.bayes.copies import without_copies
from plmx.solvers.bayes.knot_posterior import knot_posterior
from plmx.solvers.bayes.search import FIRST_ROWS, first_sample, tune
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.bayes.tuning import KNOTS_AN_AXIS, excess_leftover, leftovers, small_leftover
from plmx.summaries.surface_gram import surface_gram
from plmx.summaries.thinned import Thinned

_FEW_POINTS, _FEW_STRAYS = 100, 0.1


@dataclass(frozen=True, slots=True)
class Reach:
    """Where knots serve: in a `box` about the rows that chose them, and while what they leave out
    of a unit process is under `leftover`. Few rows that are like those lie beyond either.
    """

    box: Floats
    leftover: float

    @classmethod
    def of(cls, basis: Interpolator, points: Floats, signal: float) -> "Reach":
        low, high = np.quantile(points[:, :: -(-points.shape[1] // FIRST_ROWS)], [0.01, 0.99], 1)
        usual = max(float(leftovers(basis, points).mean()), small_leftover(basis, signal))
        # Past the rows, f may take a shape that these length scales could never show.
        margin = (high - low) / 25
        return cls(np.array([low - margin, high + margin]), 30 * usual)


@dataclass(frozen=True, slots=True)
class Basis:
    """`reach` is None if the user placed the knots, or if the rows are all still held.

    `saturated` says that the rows have few distinct points, and that each is a knot. If some rows
    are copies, `most_ratio` smooths them all as much as the distinct ones call for.
    """

    interpolator: Interpolator
    converged: bool = True
    n_tuning_rows: int = 0
    reach: Reach | None = None
    saturated: bool = False
    most_ratio: float = np.inf

    @classmethod
    def given(cls, settings: Settings) -> "Basis":
        assert settings.length_scale is not None
        assert settings.knots is not None
        detail = settings.detail if isinstance(settings.detail, Detail) else None
        kernel = settings.smoothness[0], settings.length_scale, settings.knots
        return cls(Interpolator.of(Correlation(*kernel, settings.given_warp, detail)))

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
        mass = n_rows * (1.0 if block.weights is None else float(block.weights.mean()))
        signal = best.ratio * share * mass
        if settings.grows_knots and settings.n_knots is not None:
            correlation = correlation.extended(points, settings.n_knots)
        elif settings.grows_knots:
            correlation = _with_enough_knots(correlation, points, signal, settings)
        if settings.prior.covariance is not None:
            correlation, converged = _under_given_prior(correlation, sample, settings)
        basis = cls(Interpolator.of(correlation), converged, best.n_rows)
        if share < 1 and sample.is_whole:
            basis = replace(basis, most_ratio=best.ratio * share)
        if settings.knots is not None:
            return basis
        count = correlation.n_knots
        return replace(
            basis,
            reach=None if sample.is_whole else Reach.of(basis.interpolator, points, signal),
            saturated=count < _FEW_POINTS
            and correlation.extended(points, count + 1).n_knots == count,
        )

    def reaches(self, points: Floats) -> bool:
        """Whether all but a few of the points are like those that chose the knots."""
        assert self.reach is not None
        low, high = self.reach.box[:, :, None]
        outside = ((points < low) | (points > high)).mean(axis=1).max()
        unserved = np.mean(leftovers(self.interpolator, points) > self.reach.leftover)
        return bool(max(outside, unserved) <= _FEW_STRAYS)


def _with_enough_knots(
    correlation: Correlation, points: Floats, signal: float, settings: Settings
) -> Correlation:
    """Add knots, at least an eighth more at a time, until they do for all the rows."""
    while (count := correlation.n_knots) < settings.max_knots:
        if (excess := excess_leftover(Interpolator.of(correlation), points, signal)) <= 1:
            break
        # The excess falls no faster than this power of the count, which is that for one axis.
        factor = max(9 / 8, excess ** (1 / (1 + 2 * correlation.nu)))
        correlation = correlation.extended(points, min(ceil(factor * count), settings.max_knots))
        if correlation.n_knots == count:
            break
    return correlation


def _under_given_prior(
    start: Correlation, sample: Thinned, settings: Settings
) -> tuple[Correlation, bool]:
    """The length scales with the best evidence under the user's prior on the knots' values."""
    prior, plan, block = settings.prior, sample.plan, first_sample(sample).block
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

    points = np.array(block.numbers(plan.smooths[0]))
    search = settings.search(start.warp(points) if start.warp else points, 1.0)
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
