"""The binomial, Poisson, quasi-Poisson and negative binomial families."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaincinv

from plmx.arrays import Floats
from plmx.design.plan import Domain
from plmx.families.family import Family, ResponseSums, log_ratio_times, total
from plmx.families.special import Histogram, stirling


class Binomial(Family):
    """The response is a proportion, and its weight is the number of trials."""

    title = "binomial"
    links = ("logit", "probit", "cloglog", "log")
    concave = ("probit", "cloglog")
    canonical = "logit"
    known_scale = True
    domain = Domain(
        0.0,
        1.0,
        "A binomial response lies from 0 to 1. For counts, write cbind(successes, failures).",
        of_trials=True,
    )
    bounds = (0.0, 1.0)

    @property
    def reachable_bound(self) -> float | None:
        return 1.0 if self.link.name == "log" else None

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def variance_bend(self, mean: Floats) -> tuple[Floats, Floats]:
        first, second = 1 / mean, 1 / (1 - mean)
        return first - second, -(first**2) - second**2

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        failures = 1 - y
        if y @ failures:
            return 2 * (log_ratio_times(y, mean) + log_ratio_times(failures, 1 - mean))
        return -2 * np.log(np.abs(mean - failures))

    def first_means(self, y: Floats, weights: Floats | None, average: float) -> Floats:
        trials = 1.0 if weights is None else weights
        return (trials * y + 0.5) / (trials + 1)

    def _likelihood_parts(self, y: Floats, weights: Floats | None) -> tuple[float, Histogram]:
        mixed = (y > 0) & (y < 1)
        shares, trials = y[mixed], np.ones(mixed.sum()) if weights is None else weights[mixed]
        parts = [Histogram.of(trials * own) for own in (1.0, shares, 1 - shares)]
        every, successes, failures = (own.masses @ stirling(own.values) for own in parts)
        return every - successes - failures, Histogram.of(y[:0])

    def saturated(self, sums: ResponseSums, scale: float) -> float:
        return sums.constant

    def quantile(self, share: float, mean: Floats, variance: Floats, scale: float) -> Floats:
        from scipy.stats import binom

        trials = max(round(1 / scale), 1)
        return binom.ppf(share, trials, mean) / trials


class Poisson(Family):
    title = "Poisson"
    links = ("log", "identity", "sqrt")
    concave: ClassVar[tuple[str, ...]] = ("log", "sqrt")
    canonical: ClassVar[str | None] = "log"
    known_scale = counts = True
    domain = Domain(0.0, np.inf, "A count cannot be negative.")

    @property
    def reachable_bound(self) -> float | None:
        return None if self.link.name == "log" else 0.0

    def variance(self, mean: Floats) -> Floats:
        return mean

    def variance_bend(self, mean: Floats) -> tuple[Floats, Floats]:
        first = 1 / mean
        return first, -(first**2)

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        deviances = log_ratio_times(y, mean)
        deviances += mean - y
        return np.multiply(deviances, 2, out=deviances)

    def _likelihood_parts(self, y: Floats, weights: Floats | None) -> tuple[float, Histogram]:
        return 0.0, Histogram.of(y, weights)

    def saturated(self, sums: ResponseSums, scale: float) -> float:
        return -float(sums.histogram.masses @ stirling(sums.histogram.values))

    def quantile(self, share: float, mean: Floats, variance: Floats, scale: float) -> Floats:
        """A negative binomial with that variance, or a scaled Poisson if it is below the mean."""
        from scipy.stats import nbinom

        unit = np.minimum(variance / mean, 1.0)
        excess = np.maximum(variance / mean, 1 + 1e-6) - 1
        counts = mean / unit
        # The search for a quantile is slow, or never ends, where a gamma is as good.
        large = np.maximum(counts, excess) > 1e6
        exact = nbinom.ppf(
            share, np.where(large, 1.0, counts / excess), 1 / (1 + excess * ~large + large)
        )
        return np.where(
            large, gammaincinv(mean**2 / variance, share) * variance / mean, unit * exact
        )


class QuasiPoisson(Poisson):
    title = "quasi-Poisson"
    known_scale = counts = False
    has_likelihood = False

    def saturated(self, sums: ResponseSums, scale: float) -> float:
        return Family.saturated(self, sums, scale)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """V = mean + mean^2 / theta. If `estimated`, theta is where the search stands."""

    theta: float
    estimated: bool
    concave = ("log",)
    canonical = None

    def describe(self) -> str:
        return f"negative binomial with theta {self.theta:.4g}, {self.link.name} link"

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + mean / self.theta)

    def variance_bend(self, mean: Floats) -> tuple[Floats, Floats]:
        first, second = 1 / mean, 1 / (mean + self.theta)
        return first + second, -(first**2) - second**2

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (log_ratio_times(y, mean) - (y + self.theta) * self._log_ratio(y, mean))

    def _log_ratio(self, y: Floats, mean: Floats) -> Floats:
        return np.log1p(np.maximum((y - mean) / (mean + self.theta), 2.0**-53 - 1))

    def saturated(self, sums: ResponseSums, scale: float) -> float:
        y, theta = sums.histogram.values, np.array(self.theta)
        own = stirling(y + theta) - stirling(theta) - stirling(y) - np.log1p(y / theta)
        return float(sums.histogram.masses @ own)

    def deviance_slopes(self, y: Floats, mean: Floats, weights: Floats | None) -> list[float]:
        """The deviance's first two derivatives in theta."""
        relative = (y - mean) / (mean + self.theta)
        first = relative - self._log_ratio(y, mean)
        return [2 * total(first, weights), -2 * total(relative**2 / (y + self.theta), weights)]

    def saturated_slopes(self, sums: ResponseSums) -> Floats:
        """The saturated log-likelihood's first two derivatives in theta."""
        y, theta = sums.histogram.values, np.array(self.theta)
        share = y / (theta * (y + theta))
        first = stirling(y + theta, 1) - stirling(theta, 1) + share
        second = stirling(y + theta, 2) - stirling(theta, 2) - share * (1 / theta + 1 / (y + theta))
        return np.array([first, second]) @ sums.histogram.masses

    def information_growth(self, y: Floats, mean: Floats) -> Floats:
        """The derivative of each row's log information in log theta."""
        share = mean / (mean + self.theta)
        return 2 * share - y / (y + self.theta) if self.link.name in self.concave else share
