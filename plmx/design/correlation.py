"""The correlation of a Gaussian process between its knots and other points.

Points and knots have one line an axis. With r the distance in length scales and t = sqrt(2 nu) r,
the Gaussian kernel is exp(-r^2/2), Matern 5/2 is (1 + t + t^2/3) exp(-t), and Matern 3/2 is
(1 + t) exp(-t) (Rasmussen and Williams, 2006, section 4.2).
Distances may be those between warped points, and a second, Gaussian, kernel may add fine detail.
"""

from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from plmx._ext.correlations import (
    add_combination,
    add_scale_derivatives,
    farthest_points,
    fill_correlations,
)
from plmx.arrays import Axes, Floats
from plmx.design.warp import Warp

GAUSSIAN = np.inf


@dataclass(frozen=True, slots=True)
class Detail:
    """A second process, whose variance is `share` times that of the first."""

    length_scale: Floats
    share: float


@dataclass(frozen=True)
class Correlation:
    """`nu` is 1.5 or 2.5 for a Matern kernel, or `GAUSSIAN`. There is at least one knot."""

    nu: float
    length_scale: Floats
    knots: Floats
    warp: Warp | None = None
    detail: Detail | None = None

    @property
    def name(self) -> str:
        name = "Gaussian" if self.nu == GAUSSIAN else f"Matern {2 * self.nu:.0f}/2"
        return f"two-scale {name}" if self.detail else name

    @property
    def n_knots(self) -> int:
        return self.knots.shape[1]

    def same_as(self, other: "Correlation") -> bool:
        def parts(own: Correlation) -> list[Any]:
            extras = (part for extra in (own.warp, own.detail) for part in _fields(extra))
            return [own.nu, own.length_scale, own.knots, *extras]

        return all(map(np.array_equal, parts(self), parts(other)))

    def moved(self, logs: Floats) -> "Correlation":
        """With these logs of the length scales, and then of the detail's and of its share."""
        values, cut = np.exp(logs), len(self.knots)
        detail = self.detail and Detail(values[cut:-1], float(values[-1]))
        return replace(self, length_scale=values[:cut], detail=detail)

    @cached_property
    def _fine(self) -> "Correlation":
        assert self.detail is not None
        return Correlation(GAUSSIAN, self.detail.length_scale, self.knots, self.warp)

    @cached_property
    def _origin(self) -> Floats:
        origin = np.sort(self.knots)[:, [self.n_knots // 2]]
        return self.warp(origin) if self.warp else origin

    def _scaled(self, points: Axes) -> Floats:
        scaled = np.array(points, dtype=np.float64, order="C")
        scaled = self.warp(scaled) if self.warp else scaled
        # Subtracting first keeps the digits of a timestamp.
        scaled -= self._origin
        scaled /= self.length_scale[:, None]
        return scaled

    def _pace(self, points: Axes, axis: int) -> Floats | float:
        """The length scales in a unit of the axis, at each point."""
        slope = self.warp.slope(points[axis], axis) if self.warp else 1.0
        return slope / float(self.length_scale[axis])

    @cached_property
    def _sites(self) -> Floats:
        return self._scaled(self.knots)

    def at(self, points: Axes, scale: Floats | None = None, axis: int | None = None) -> Floats:
        """R(knot, point) times each point's `scale`, or its derivative along an axis."""
        scaled = self._scaled(points)
        scale = np.ones(scaled.shape[1]) if scale is None else scale
        own = scale if axis is None else scale * self._pace(points, axis)
        out = np.empty((self.n_knots, len(scale)))
        fill_correlations(self._sites, scaled, self.nu, -1 if axis is None else axis, own, out)
        if self.detail:
            out += self._fine.at(points, scale * self.detail.share, axis)
        return out

    def combination(self, weights: Floats, points: Axes, axis: int | None = None) -> Floats:
        """`weights @ self.at(points, axis=axis)`, without the matrix."""
        scaled = self._scaled(points)
        out = np.zeros(scaled.shape[1])
        add_combination(self._sites, scaled, self.nu, -1 if axis is None else axis, weights, out)
        if axis is not None:
            out *= self._pace(points, axis)
        if self.detail:
            out += self._fine.combination(weights * self.detail.share, points, axis)
        return out

    def among(self, points: Floats) -> Floats:
        return replace(self, knots=points).at(points)

    def prior_variance(self, points: Axes, axis: int | None) -> Floats | float:
        """The variance of a process with this correlation, or of its slope along an axis."""
        own = 1.0 if axis is None else self._pace(points, axis) ** 2 / (1 - 1 / self.nu)
        if self.detail:
            own += self.detail.share * self._fine.prior_variance(points, axis)
        return own

    def scale_derivatives(
        self, points: Floats, scale: Floats, adjoint: Floats, left: Floats, right: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """sum(D * adjoint), D right and left' D, with one line for each of the logs in `moved`.

        D is the derivative of `at(points, scale)` in that log.
        """
        total = np.zeros(len(points))
        by_knot, by_point = np.zeros(self.knots.shape), np.zeros(points.shape)
        factors = (np.ascontiguousarray(own) for own in (scale, adjoint, left, right))
        scale, adjoint, left, right = factors
        scaled = self._scaled(points)
        add_scale_derivatives(
            self._sites, scaled, self.nu, scale, adjoint, left, right, total, by_knot, by_point
        )
        if not self.detail:
            return total, by_knot, by_point
        scale = scale * self.detail.share
        fine = self._fine.scale_derivatives(points, scale, adjoint, left, right)
        whole = self._fine.at(points, scale)
        return (
            np.r_[total, fine[0], np.vdot(whole, adjoint)],
            np.vstack([by_knot, fine[1], whole @ right]),
            np.vstack([by_point, fine[2], left @ whole]),
        )

    def extended(self, candidates: Floats, n_knots: int) -> "Correlation":
        """Add the candidates that lie farthest from the knots, until there are `n_knots`.

        Distances are in length scales, so few knots go along an axis that matters little.
        """
        chosen = np.empty(max(n_knots - self.n_knots, 0), dtype=np.intp)
        finest = self
        if self.detail:
            scale = np.minimum(self.length_scale, self.detail.length_scale)
            finest = replace(self, length_scale=scale)
        count = farthest_points(finest._sites, finest._scaled(candidates), chosen)
        return replace(self, knots=np.hstack([self.knots, candidates[:, chosen[:count]]]))


def _fields(extra: Warp | Detail | None) -> tuple[Any, ...]:
    return astuple(extra) if extra else (None, None)
