"""The Gaussian, gamma and Tweedie families."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaincinv, ndtri

from plmx.arrays import Floats
from plmx.design.plan import Domain
from plmx.families.family import Family, ResponseSums
from plmx.families.special import Histogram, stirling, tweedie_peak


class Gaussian(Family):
    title = "Gaussian"
    links = ("identity", "log", "inverse")
    canonical = "identity"
    bounds = (-np.inf, np.inf)

    @property
    def is_linear(self) -> bool:
        return self.link.name == "identity"

    def variance(self, mean: Floats) -> Floats:
        return np.ones(len(mean))

    def variance_bend(self, mean: Floats) -> tuple[float, float]:
        return 0.0, 0.0

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def first_means(self, y: Floats, weights: Floats | None, average: float) -> Floats:
        return y if self.is_linear else average * np.maximum(y / average, 0.1)

    def _likelihood_parts(self, y: Floats, weights: Floats | None) -> tuple[float, Histogram]:
        return 0.0 if weights is None else np.log(weights).sum() / 2, Histogram.of(y[:0])

    def quantile(self, share: float, mean: Floats, variance: Floats, scale: float) -> Floats:
        return mean + ndtri(share) * np.sqrt(variance)


@dataclass(frozen=True)
class Tweedie(Family):
    """V = mean^power, with a power between 1 and 2: amounts that may be exactly zero."""

    power: float
    title = "Tweedie"
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "inverse", "sqrt")
    concave: ClassVar[tuple[str, ...]] = ("log",)
    domain = Domain(0.0, np.inf, "A Tweedie response cannot be negative.")

    def describe(self) -> str:
        return f"Tweedie with power {self.power:g}, {self.link.name} link"

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def variance_bend(self, mean: Floats) -> tuple[Floats, Floats]:
        first = self.power / mean
        return first, -first / mean

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        below, above = 1 - self.power, 2 - self.power
        return 2 * (y**above / (below * above) + mean**below * (mean / above - y / below))

    def first_means(self, y: Floats, weights: Floats | None, average: float) -> Floats:
        return y + 0.1 * average * (y == 0)

    def _likelihood_parts(self, y: Floats, weights: Floats | None) -> tuple[float, Histogram]:
        positive = y[y > 0]
        sizes = positive ** (2 - self.power) * (1.0 if weights is None else weights[y > 0])
        return -np.log(positive).sum(), Histogram.of(sizes)

    def _peak(self, sizes: Floats) -> tuple[Floats, Floats]:
        return tweedie_peak(sizes, self.power)

    def saturated(self, sums: ResponseSums, scale: float) -> float:
        return sums.constant + sums.histogram.masses @ self._peak(sums.histogram.values / scale)[0]

    def effective_rows(self, sums: ResponseSums, scale: float) -> float:
        return 2 * sums.histogram.masses @ self._peak(sums.histogram.values / scale)[1]

    def quantile(self, share: float, mean: Floats, variance: Floats, scale: float) -> Floats:
        """The chance of zero is exact, and the rest is a gamma with the right two moments."""
        positive = np.ones(len(mean))
        if self.power < 2:
            positive = -np.expm1(-(mean ** (2 - self.power)) / (scale * (2 - self.power)))
        centre = mean / positive
        spread = np.maximum((variance + mean**2) / positive - centre**2, 1e-12 * centre**2)
        within = np.maximum(1 - (1 - share) / positive, 0.0)
        return gammaincinv(centre**2 / spread, within) * spread / centre


@dataclass(frozen=True)
class Gamma(Tweedie):
    power: float = 2.0
    links = ("inverse", "log", "identity")
    concave = ("inverse", "log")
    domain = Domain(
        np.finfo(float).tiny, np.inf, 'A gamma response must be positive. "tweedie" allows zeros.'
    )

    def describe(self) -> str:
        return f"gamma, {self.link.name} link"

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / mean
        return 2 * (ratio - 1 - np.log(ratio))

    def _peak(self, sizes: Floats) -> tuple[Floats, Floats]:
        return np.log(sizes) - stirling(sizes), 1 - sizes * stirling(sizes, 1)
