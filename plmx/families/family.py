"""What fitting needs of a response's distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from plmx.arrays import Floats
from plmx.design.plan import Domain
from plmx.families.links import Link
from plmx.families.special import Histogram


@dataclass(frozen=True, slots=True)
class ResponseSums:
    """The rows, their weights and their weighted responses in all.

    The saturated log-likelihood is `constant` plus a family's own function of the `histogram`.
    """

    n_rows: int
    mass: float
    total: float
    constant: float
    histogram: Histogram

    @property
    def average(self) -> float:
        return self.total / self.mass

    def merge(self, other: "ResponseSums") -> "ResponseSums":
        return ResponseSums(
            self.n_rows + other.n_rows,
            self.mass + other.mass,
            self.total + other.total,
            self.constant + other.constant,
            self.histogram.merge(other.histogram),
        )


@dataclass(frozen=True)
class Family(ABC):
    """A variance of scale V(mean) / weight. The first of `links` is the default.

    With a link in `concave`, every row's log-likelihood is concave in its predictor, so that the
    observed information can weight it. The other links use the expected information.
    """

    link: Link
    title: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    concave: ClassVar[tuple[str, ...]] = ()
    canonical: ClassVar[str | None] = None
    known_scale: ClassVar[bool] = False
    # Whether a weight is a number of copies of its row, and not the row's precision.
    counts: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    domain: ClassVar[Domain | None] = None
    # The bounds of the mean.
    bounds: ClassVar[tuple[float, float]] = (0.0, np.inf)

    @abstractmethod
    def variance(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def variance_bend(self, mean: Floats) -> tuple[Floats | float, Floats | float]:
        """The first and second derivatives of log V."""

    @abstractmethod
    def deviances(self, y: Floats, mean: Floats) -> Floats:
        """Each row's deviance at unit weight."""

    @abstractmethod
    def _likelihood_parts(self, y: Floats, weights: Floats | None) -> tuple[float, Histogram]: ...

    def saturated(self, sums: ResponseSums, scale: float) -> float:
        """The log-likelihood when every mean equals its response."""
        return sums.constant - sums.n_rows * np.log(2 * np.pi * scale) / 2

    def effective_rows(self, sums: ResponseSums, scale: float) -> float:
        """Minus twice the derivative of `saturated` in log scale."""
        return sums.n_rows

    @abstractmethod
    def quantile(self, share: float, mean: Floats, variance: Floats, scale: float) -> Floats:
        """A quantile of a new response whose variance includes that of its estimated mean."""

    @property
    def is_linear(self) -> bool:
        """Whether the fit is weighted least squares."""
        return False

    @property
    def reachable_bound(self) -> float | None:
        """A bound of the mean that a response may equal, and that a finite predictor gives."""
        return None

    def describe(self) -> str:
        return f"{self.title}, {self.link.name} link"

    def first_means(self, y: Floats, weights: Floats | None, average: float) -> Floats:
        """Means near the responses and inside the bounds, from which to start."""
        return np.maximum(y, 0.0) + 0.1 * min(average, 1.0) if self.bounds[0] == 0 else y

    def sums(self, y: Floats, weights: Floats | None) -> ResponseSums:
        mass = len(y) if weights is None else weights.sum()
        return ResponseSums(len(y), mass, total(y, weights), *self._likelihood_parts(y, weights))

    def scale_at(self, sums: ResponseSums, deviance: float, n_free: float = 0.0) -> float:
        """The scale that maximises the likelihood, after `n_free` parameters are integrated out."""
        if self.known_scale:
            return 1.0
        scale = deviance / max(sums.n_rows - n_free, 1.0)
        for _ in range(30):
            before, scale = scale, deviance / max(self.effective_rows(sums, scale) - n_free, 0.5)
            if abs(scale - before) <= 1e-6 * scale:
                break
        return scale

    def derivatives(
        self, y: Floats, predictor: Floats, mean: Floats, observed: bool, with_change: bool
    ) -> tuple[Floats, Floats, Floats | None]:
        """At unit weight: the score, the information, and if asked the information's derivative."""
        slope, residuals = self.link.slope(predictor, mean), y - mean
        if self.link.name == self.canonical:
            change = slope * self.link.bend(predictor, mean)[0] if with_change else None
            return residuals, slope, change
        ratio = slope / self.variance(mean)
        score, information = residuals * ratio, slope * ratio
        observed = observed and self.link.name in self.concave
        if not (observed or with_change):
            return score, information, None
        bend, bend_slope = self.link.bend(predictor, mean)
        spread, spread_slope = self.variance_bend(mean)
        # The derivative of log ratio.
        growth = bend - spread * slope
        change = information * (bend + growth) if with_change else None
        if not observed:
            return score, information, change
        if change is not None:
            growth_slope = bend_slope - slope * (spread_slope * slope + spread * bend)
            change += information * growth - score * (growth**2 + growth_slope)
        return score, np.maximum(information - score * growth, 0.0), change


def total(values: Floats, weights: Floats | None) -> float:
    return float(values.sum() if weights is None else values @ weights)


def log_ratio_times(y: Floats, mean: Floats) -> Floats:
    """y log(y / mean), which is zero at y = 0."""
    ratio = y / mean
    ratio += 1e-300
    return np.multiply(y, np.log(ratio, out=ratio), out=ratio)
