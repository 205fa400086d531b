"""The correlation of a Gaussian process between its knots and other points.

Points and knots have one line an axis. With r the distance in length scales and t = sqrt(2 nu) r,
the Gaussian kernel is exp(-r^2/2), Matern 5/2 is (1 + t + t^2/3) exp(-t), and Matern 3/2 is
(1 + t) exp(-t) (Rasmussen and Williams, 2006, section 4.2).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plmx._ext.correlations import (
    add_combination,
    add_scale_derivatives,
    farthest_points,
    fill_correlations,
)
from plmx.arrays import Axes, Floats

GAUSSIAN = np.inf


@dataclass(frozen=True)
class Correlation:
    """`nu` is 1.5 or 2.5 for a Matern kernel, or `GAUSSIAN`. There is at least one knot."""

    nu: float
    length_scale: Floats
    knots: Floats

    @property
    def name(self) -> str:
        return "Gaussian" if self.nu == GAUSSIAN else f"Matern {2 * self.nu:.0f}/2"

    @property
    def n_knots(self) -> int:
        return self.knots.shape[1]

    def same_as(self, other: "Correlation") -> bool:
        return (
            self.nu == other.nu
            and np.array_equal(self.length_scale, other.length_scale)
            and np.array_equal(self.knots, other.knots)
        )

    @cached_property
    def _origin(self) -> Floats:
        return np.sort(self.knots)[:, [self.n_knots // 2]]

    def _scaled(self, points: Axes) -> Floats:
        # Subtracting first keeps the digits of a timestamp.
        scaled = np.array(points, dtype=np.float64, order="C")
        scaled -= self._origin
        scaled /= self.length_scale[:, None]
        return scaled

    @cached_property
    def _sites(self) -> Floats:
        return self._scaled(self.knots)

    def at(self, points: Axes, scale: Floats | None = None, axis: int | None = None) -> Floats:
        """R(knot, point) times each point's `scale`, or its derivative along an axis."""
        scaled = self._scaled(points)
        scale = np.ones(scaled.shape[1]) if scale is None else scale
        if axis is not None:
            scale = scale / self.length_scale[axis]
        out = np.empty((self.n_knots, len(scale)))
        fill_correlations(self._sites, scaled, self.nu, -1 if axis is None else axis, scale, out)
        return out

    def combination(self, weights: Floats, points: Axes, axis: int | None = None) -> Floats:
        """`weights @ self.at(points, axis=axis)`, without the matrix."""
        scaled = self._scaled(points)
        if axis is not None:
            weights = weights / self.length_scale[axis]
        out = np.zeros(scaled.shape[1])
        add_combination(self._sites, scaled, self.nu, -1 if axis is None else axis, weights, out)
        return out

    def among(self, points: Floats) -> Floats:
        return replace(self, knots=points).at(points)

    def prior_variance(self, axis: int | None) -> float:
        """The variance of a process with this correlation, or of its slope along an axis."""
        if axis is None:
            return 1.0
        return 1 / (1 - 1 / self.nu) / float(self.length_scale[axis]) ** 2

    def scale_derivatives(
        self, points: Floats, scale: Floats, adjoint: Floats, left: Floats, right: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """sum(D * adjoint), D right and left' D, with one line for each axis.

        D is the derivative of `at(points, scale)` in that axis's log length scale.
        """
        total = np.zeros(len(points))
        by_knot, by_point = np.zeros(self.knots.shape), np.zeros(points.shape)
        factors = (np.ascontiguousarray(own) for own in (scale, adjoint, left, right))
        scale, adjoint, left, right = factors
        scaled = self._scaled(points)
        add_scale_derivatives(
            self._sites, scaled, self.nu, scale, adjoint, left, right, total, by_knot, by_point
        )
        return total, by_knot, by_point

    def extended(self, candidates: Floats, n_knots: int) -> "Correlation":
        """Add the candidates that lie farthest from the knots, until there are `n_knots`.

        Distances are in length scales, so few knots go along an axis that matters little.
        """
        chosen = np.empty(max(n_knots - self.n_knots, 0), dtype=np.intp)
        count = farthest_points(self._sites, self._scaled(candidates), chosen)
        return replace(self, knots=np.hstack([self.knots, candidates[:, chosen[:count]]]))
