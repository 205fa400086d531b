"""Link functions, with the derivatives of the mean that fitting needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import logit, ndtr, ndtri

from plmx.arrays import Floats

# No probability comes nearer than this to 0 or 1, so that its logarithm is finite.
_EDGE = 2.0**-50


class Link(ABC):
    name: str

    @abstractmethod
    def of(self, mean: Floats) -> Floats:
        """The linear predictor that gives a mean."""

    @abstractmethod
    def mean(self, predictor: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, predictor: Floats, mean: Floats) -> Floats:
        """The derivative of the mean."""

    @abstractmethod
    def bend(self, predictor: Floats, mean: Floats) -> tuple[Floats | float, Floats | float]:
        """The first and second derivatives of the logarithm of the slope."""


@dataclass(frozen=True)
class PowerLink(Link):
    """The predictor is the mean to a power."""

    name: str
    power: float

    def of(self, mean: Floats) -> Floats:
        return mean**self.power

    def mean(self, predictor: Floats) -> Floats:
        if self.power == 1:
            return predictor
        # The sign is kept, so that a predictor out of bounds gives a mean out of bounds.
        return np.copysign(np.maximum(np.abs(predictor), 1e-100) ** (1 / self.power), predictor)

    def slope(self, predictor: Floats, mean: Floats) -> Floats:
        return np.abs(mean) ** (1 - self.power) / self.power

    def bend(self, predictor: Floats, mean: Floats) -> tuple[Floats | float, Floats | float]:
        if self.power == 1:
            return 0.0, 0.0
        first = (1 / self.power - 1) / predictor
        return first, -first / predictor


class Log(Link):
    name = "log"

    def of(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, predictor: Floats) -> Floats:
        mean = np.clip(predictor, -200.0, 200.0)
        return np.exp(mean, out=mean)

    def slope(self, predictor: Floats, mean: Floats) -> Floats:
        return mean

    def bend(self, predictor: Floats, mean: Floats) -> tuple[float, float]:
        return 1.0, 0.0


class Logit(Link):
    name = "logit"

    def of(self, mean: Floats) -> Floats:
        return logit(mean)

    def mean(self, predictor: Floats) -> Floats:
        odds = np.clip(predictor, np.log(_EDGE), -np.log(_EDGE))
        np.exp(odds, out=odds)
        return np.divide(odds, 1 + odds, out=odds)

    def slope(self, predictor: Floats, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def bend(self, predictor: Floats, mean: Floats) -> tuple[Floats, Floats]:
        return 1 - 2 * mean, -2 * self.slope(predictor, mean)


class Probit(Link):
    name = "probit"
    _most = -float(ndtri(_EDGE))

    def of(self, mean: Floats) -> Floats:
        return ndtri(mean)

    def mean(self, predictor: Floats) -> Floats:
        return ndtr(np.clip(predictor, -self._most, self._most))

    def slope(self, predictor: Floats, mean: Floats) -> Floats:
        return np.exp(-0.5 * np.minimum(predictor**2, self._most**2)) / np.sqrt(2 * np.pi)

    def bend(self, predictor: Floats, mean: Floats) -> tuple[Floats, float]:
        return -np.clip(predictor, -self._most, self._most), -1.0


class ComplementaryLogLog(Link):
    name = "cloglog"

    def of(self, mean: Floats) -> Floats:
        return np.log(-np.log1p(-mean))

    def mean(self, predictor: Floats) -> Floats:
        return -np.expm1(-self._hazard(predictor))

    def slope(self, predictor: Floats, mean: Floats) -> Floats:
        return self._hazard(predictor) * (1 - mean)

    def bend(self, predictor: Floats, mean: Floats) -> tuple[Floats, Floats]:
        hazard = self._hazard(predictor)
        return 1 - hazard, -hazard

    @staticmethod
    def _hazard(predictor: Floats) -> Floats:
        return np.exp(np.clip(predictor, np.log(_EDGE), np.log(-np.log(_EDGE))))


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        PowerLink("identity", 1.0),
        PowerLink("inverse", -1.0),
        PowerLink("sqrt", 0.5),
        Log(),
        Logit(),
        Probit(),
        ComplementaryLogLog(),
    )
}
