"""The kernel interpolator, which reconstructs a surface from its values at knots.

With g(u) = (1, u), G its rows at the knots, R the knots' correlations and r(u) theirs with u,

    f(u) = values' (P g(u) + Q r(u)),   P = R^-1 G (G'R^-1 G)^-1,   Q = (I - P G') R^-1.

R is nearly singular, so it is never inverted. Q = W'W, and f is a linear trend plus a combination
of the features W r(u), whose coefficients W values are independent and of unit variance when the
values have the covariance R.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import qr, solve_triangular

from plmx.arrays import Axes, Floats, Positions
from plmx.design.correlation import Correlation
from plmx.design.triangular import inverse_factor, lower_times

# Added to the correlations of the knots, for the directions that rounding has made singular.
JITTER = 1e-11
# The features that are always made row by row, and the most that those after them may be magnified.
_HEAD, _MOST_GROWTH = 48, 1e4


@dataclass(frozen=True, slots=True)
class Split:
    """W in two steps, of which the costly second can wait until the rows are summed.

    The first makes the leading features, and takes their knots' part out of the other
    correlations. What is left of those is small and well enough conditioned to be squared.
    """

    head: Floats
    tail: Floats

    def begun(self, correlations: Floats) -> Floats:
        cut = self.head.shape[1]
        lines = self.head @ correlations[:cut]
        lines[_HEAD:] += correlations[cut:]
        return lines

    def finished(self, lines: Floats) -> Floats:
        return np.vstack([lines[:_HEAD], lower_times(self.tail, lines[_HEAD:])])


@dataclass(frozen=True)
class Interpolator:
    """`correlation` holds the knots in `order`, with the anchors first.

    Anchors are knots whose values fix the trend. Each feature is a contrast between the anchors
    and the knots up to its own, so `whitener`, which is W, is zero above a diagonal.
    `lagrange` maps g(u) to the weights with which the anchors interpolate linearly.
    """

    correlation: Correlation
    order: Positions
    lagrange: Floats
    whitener: Floats

    @classmethod
    def of(cls, correlation: Correlation) -> "Interpolator":
        trend = _trend(correlation.knots, correlation.knots)
        factor, order = qr(trend, mode="r", pivoting=True, check_finite=False)
        rank = int(np.count_nonzero(np.abs(factor.diagonal()) > 1e-7))
        order = np.r_[order[:rank], np.sort(order[rank:])].astype(np.intp)
        ordered = replace(correlation, knots=correlation.knots[:, order])
        lagrange = np.linalg.pinv(trend[:, order[:rank]])
        return cls(ordered, order, lagrange, _whitener(ordered, lagrange @ trend[:, order[rank:]]))

    def moved(self, logs: Floats) -> "Interpolator":
        """The same knots, with `Correlation.moved`."""
        ordered = self.correlation.moved(logs)
        return Interpolator(ordered, self.order, self.lagrange, _whitener(ordered, self._linear))

    @cached_property
    def _linear(self) -> Floats:
        return self.lagrange @ self.trend(self.correlation.knots[:, len(self.lagrange) :])

    @property
    def knots(self) -> Floats:
        """The knots in the order that they were given."""
        return self.correlation.knots[:, np.argsort(self.order)]

    @property
    def n_features(self) -> int:
        return len(self.whitener)

    def trend(self, points: Axes, axis: int | None = None) -> Floats:
        """g(u), with each axis scaled to the knots' range, or its derivative."""
        return _trend(self.correlation.knots, points, axis)

    def features(
        self, points: Axes, scale: Floats | None = None, axis: int | None = None
    ) -> Floats:
        """W r(u), with the arguments of `Correlation.at`."""
        return lower_times(self.whitener, self.correlation.at(points, scale, axis))

    @cached_property
    def split(self) -> "Split | None":
        """None if there is little to gain, or if the rounding errors would grow too far."""
        if self.n_features < 4 * _HEAD:
            return None
        cut = len(self.lagrange) + _HEAD
        tail = self.whitener[_HEAD:, cut:]
        if np.sum(tail**2, axis=1).max() > _MOST_GROWTH * tail.diagonal().min() ** 2:
            return None
        shear = solve_triangular(tail, self.whitener[_HEAD:, :cut], lower=True)
        return Split(np.vstack([self.whitener[:_HEAD, :cut], shear]), tail)

    @cached_property
    def _anchors(self) -> tuple[Correlation, Floats, Floats]:
        """The anchors' own correlation, their matrix of it, and their features."""
        own = replace(self.correlation, knots=self.correlation.knots[:, : len(self.lagrange)])
        return own, own.at(own.knots), self.features(own.knots)

    def coefficients(self) -> Floats:
        """The map from values at the knots to the coefficients of [trend, features]."""
        rank = len(self.lagrange)
        at_anchors = np.eye(rank, len(self.order)) - self._anchors[2].T @ self.whitener
        return np.vstack([self.lagrange.T @ at_anchors, self.whitener])[:, np.argsort(self.order)]

    def leftover(self, points: Axes, features: Floats, axis: int | None = None) -> Floats:
        """The variance of a unit process, or of its slope, once its values at the knots are known.

        `features` are those of the points.
        """
        linear, cross, missed = self._beyond_anchors(points, features, axis)
        variance = np.einsum("ij,ij->j", linear, cross) + np.einsum("ij,ij->j", missed, missed)
        return np.maximum(self.correlation.prior_variance(points, axis) - variance, 0.0)

    def leftover_covariance(self, points: Floats, features: Floats) -> Floats:
        linear, cross, missed = self._beyond_anchors(points, features, None)
        shared = 0.5 * linear.T @ cross
        return self.correlation.among(points) - shared - shared.T - missed.T @ missed

    def _beyond_anchors(
        self, points: Axes, features: Floats, axis: int | None
    ) -> tuple[Floats, Floats, Floats]:
        """l, 2 r - R l at the anchors, and the features of f(u) - l'f(anchors)."""
        anchors, among, own_features = self._anchors
        linear = self.lagrange @ self.trend(points, axis)
        cross = 2 * anchors.at(points, axis=axis) - among @ linear
        return linear, cross, features - own_features @ linear


def _whitener(ordered: Correlation, linear: Floats) -> Floats:
    """`linear` has the weights with which the anchors interpolate at the other knots."""
    rank, matrix = len(linear), ordered.at(ordered.knots)
    matrix.flat[:: len(matrix) + 1] += JITTER
    half = matrix[rank:, :rank] - 0.5 * linear.T @ matrix[:rank, :rank]
    contrasts = matrix[rank:, rank:] - np.hstack([half, linear.T]) @ np.vstack([linear, half.T])
    inverse = inverse_factor(contrasts)
    return np.hstack([-inverse @ linear.T, inverse])


def _trend(knots: Floats, points: Axes, axis: int | None = None) -> Floats:
    low, high = knots.min(axis=1, keepdims=True), knots.max(axis=1, keepdims=True)
    span = np.where(high > low, high - low, 1.0)
    trend = np.zeros((1 + len(knots), len(points[0])))
    if axis is None:
        trend[0], trend[1:] = 1.0, (np.asarray(points) - (low + high) / 2) / span
    else:
        trend[1 + axis] = 1 / span[axis]
    return trend
