"""The form in which both methods give their posterior."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from plmx.arrays import Floats
from plmx.design.correlation import Correlation
from plmx.design.matrix import Key
from plmx.design.triangular import covariance_root


class Surface(Protocol):
    """The posterior of f less its mean over the fitted rows, or of its slope along `axis`.

    Covariances are for noise of unit variance. Those with the coefficients have a line for each.
    """

    @property
    def correlation(self) -> Correlation: ...

    @property
    def knots(self) -> Floats: ...

    def mean(self, points: Floats, axis: int | None = None) -> Floats: ...

    def variances(self, points: Floats, axis: int | None = None) -> tuple[Floats, Floats]:
        """Each point's variance, and its covariances with the coefficients."""
        ...

    def covariances(self, points: Floats) -> tuple[Floats, Floats]:
        """The points' covariances with each other, and with the coefficients."""
        ...


@dataclass(frozen=True, slots=True)
class Sampled:
    """Draws, one a line, of the noise variance, the coefficients and the centred surface."""

    noise: Floats
    coefficients: Floats
    surface: Floats


@dataclass(frozen=True, slots=True)
class Posterior:
    """A row's mean is level + slopes'(x - centre) + surface(u), with x the columns of `keys`.

    The coefficients are the level and the slopes. 1/noise is Gamma(shape, rate), and given the
    noise, the coefficients are N(estimate, noise covariance). `edf` is that of f with its level,
    and `evidence_ratio` is twice the log of how much likelier the rows are with f than with a
    constant, which is about chi-squared on `test_df` degrees of freedom if f is one. The prior
    leaves f free along the dependence on u of the `confounded` columns.
    """

    keys: tuple[Key, ...]
    centre: Floats
    estimate: Floats
    covariance: Floats
    surface: Surface
    shape: float
    rate: float
    ratio: float
    edf: float
    log_evidence: float
    unexplained: float
    mean_weight: float
    evidence_ratio: float
    test_df: float
    confounded: tuple[Key, ...] = ()

    @property
    def scale(self) -> float:
        """What multiplies the covariances to give the squared scales of Student's t."""
        return self.rate / self.shape

    def sample(self, points: Floats, n_draws: int, rng: np.random.Generator) -> Sampled:
        """Independent draws."""
        own, cross = self.surface.covariances(points)
        root = covariance_root(np.block([[self.covariance, cross], [cross.T, own]]))
        noise = self.rate / rng.gamma(self.shape, size=n_draws)
        errors = (rng.standard_normal((n_draws, len(root))) * np.sqrt(noise)[:, None]) @ root
        draws = np.r_[self.estimate, self.surface.mean(points)] + errors
        return Sampled(noise, draws[:, : len(cross)], draws[:, len(cross) :])


@dataclass(frozen=True, slots=True)
class Solution:
    """`left_out` is the variance that the knots leave out of f, as a share of the posterior's.

    `saturated` says that each of a few distinct points is a knot.
    """

    posterior: Posterior
    converged: bool
    n_tuning_rows: int
    left_out: float = 0.0
    saturated: bool = False


def tuning_df(n_axes: int) -> float:
    """What choosing the ratio and the length scales adds to the test, as found by simulation."""
    return n_axes * (0.7 + 0.08 * n_axes)


def unexplained_share(residual: float, total: float, least: float) -> float:
    """1 - R^2, or NaN for a response that is constant but for rounding."""
    return float(max(residual, 0.0) / total) if total > least else np.nan
