"""What an additive model is asked to do, and what its solvers find."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats
from plmx.design.coordinates import Coordinates
from plmx.design.smooth_spec import SmoothSpec
from plmx.errors import PlmxError
from plmx.families.family import Family, ResponseSums
from plmx.linalg import log_determinant
from plmx.solvers.smoothness import Smoothness

# A basis is pressed when the fit uses more than this share of its penalised functions.
_PRESSED = 0.6


@dataclass(frozen=True, eq=False)
class Settings:
    """`sp` has an entry for each penalty of each curve, which is NaN if it is left open."""

    specs: tuple[SmoothSpec, ...]
    family: Family
    criterion: str = "reml"
    sp: Floats | None = None
    max_iter: int = 200
    cov_type: str = "classical"
    seed: int = 0

    def fixed_sp(self, coordinates: Coordinates) -> Floats:
        if self.sp is None:
            return coordinates.sp
        if len(self.sp) != len(coordinates.sp):
            raise PlmxError(
                f"sp= has {len(self.sp)} values, and the model has {len(coordinates.sp)} "
                "penalties: one for each curve of an s(), and one for each margin of a te()."
            )
        return np.where(np.isnan(coordinates.sp), self.sp, coordinates.sp)


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit in the kept coordinates. `inverse` is that of the Gram matrix plus the penalty.

    `pearson` is the sum that gives the scale when divided by the residual degrees of freedom.
    `separated` names a term whose coefficients have no finite optimum.
    """

    coordinates: Coordinates
    family: Family
    smoothness: Smoothness
    coefficients: Floats
    gram: Floats
    inverse: Floats
    response: ResponseSums
    deviance: float
    pearson: float
    converged: bool
    null_deviance: float = np.nan
    separated: str | None = None
    # Whether larger bases were tried, and did no better.
    large_enough: bool = False
    # The smooths along which the residuals still show detail.
    rough: frozenset[int] = frozenset()

    @property
    def penalty(self) -> Floats:
        return self.smoothness.fit.penalty

    @property
    def edfs(self) -> Floats:
        """Each kept coefficient's effective degrees of freedom."""
        return 1 - self.penalty * self.inverse.diagonal()

    @property
    def scale(self) -> float:
        df = max(self.response.n_rows - float(self.edfs.sum()), 1e-6)
        return 1.0 if self.family.known_scale else self.pearson / df

    def score(self, criterion: str) -> float:
        """The criterion, with the terms that make it comparable between bases."""
        if criterion != "reml":
            return self.smoothness.fit.criterion.value
        free = self.penalty == 0
        misfit = self.deviance + self.penalty @ self.coefficients**2 + 1e-300
        scale = self.family.scale_at(self.response, misfit, int(free.sum()))
        size = self.smoothness.fit.log_size
        gram = self.gram[free][:, free]
        size -= log_determinant(gram) + len(gram) * np.log(scale)
        return misfit / scale - 2 * self.family.saturated(self.response, scale) + size

    def pressed(self) -> list[set[int]]:
        """For each smooth, the axes along which some line of it presses against its basis."""
        edfs = self.coordinates.full(self.edfs * (self.penalty > 0))
        axes: list[set[int]] = [set() for _ in self.coordinates.bases]
        for curve in self.coordinates.curves:
            if not curve.shape:
                continue
            own = np.zeros(curve.shape)
            own.flat[own.size - curve.size :] = edfs[curve.columns]
            for axis, n_free in enumerate(curve.n_free):
                rough = np.moveaxis(own, axis, 0)[n_free:]
                if len(rough) and rough.mean(axis=0).max() > _PRESSED:
                    axes[curve.smooth].add(axis)
        return axes
