"""Thin-plate regression splines: the best approximation of rank k to a thin-plate spline.

See Wood (2003), Thin plate regression splines, JRSS B 65.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import comb

import numpy as np

from plmx.arrays import Floats
from plmx.bases.basis import Basis, BasisKind, Request
from plmx.bases.radial import Radial
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines
from plmx.errors import PlmxError

_MOST_CENTRES = 2000
# With more points than this, a basis in two or three variables is tabulated.
_MOST_EXACT = 3000


def default_order(n_variables: int) -> int:
    return (n_variables + 1) // 2 + 1


def n_monomials(n_variables: int, order: int) -> int:
    return comb(order + n_variables - 1, n_variables)


class ThinPlate(BasisKind):
    """`bs="tp"`, in any number of variables. `m` is the order of the penalised derivatives."""

    takes_order = takes_several = True
    most_size = _MOST_CENTRES

    def build(self, request: Request, sites: Sequence[Sites]) -> Basis:
        n_axes = len(sites)
        order = request.order[0] if request.order else default_order(n_axes)
        n_free = n_monomials(n_axes, order)
        if 2 * order <= n_axes or order > 6 or request.count <= n_free:
            raise PlmxError(
                f"{request.term} needs an m from {n_axes // 2 + 1} to 6, and with m = {order} a k "
                f"above {n_free}."
            )
        is_cubic = (n_axes, order) == (1, 2)
        points = _points(request, sites)
        if len(points) <= n_free:
            raise PlmxError(
                f"{request.term} needs more than {n_free} distinct points, and has {len(points)}. "
                "Use te(), or fewer variables."
            )
        size = min(request.count, len(points))
        centres, counts = _grouped(points, size) if is_cubic else _thinned(points, size)
        from_data = request.knots is None or request.ends is not None
        rows = np.transpose([own.sample for own in sites]) if from_data else centres
        origin = rows.mean(axis=0)
        unit = float(np.abs(centres - origin).max())
        centres = (centres - origin) / unit
        radial = Radial(order, origin, unit, centres, np.empty((len(centres), 0)))

        root_counts = np.sqrt(counts)[:, None]
        sign = (-1) ** (order - (n_axes + 1) // 2 + 1)
        kernel = radial.kernel(centres) * (sign * root_counts * root_counts.T)
        values, vectors = _leading(kernel, size, 6 if request.size else 2)
        vectors *= root_counts
        inside = np.linalg.qr(vectors.T @ radial.monomials(centres), mode="complete")[0][:, n_free:]
        radial = replace(radial, weights=vectors @ inside)
        # Each function is scaled to a mean square of one.
        squares = np.mean(radial.at(list(rows[:: 1 + len(rows) // 1024].T)) ** 2, axis=0)
        map = np.diag(np.where(squares > 0, squares, 1.0) ** -0.5)
        strengths, turns = np.linalg.eigh(inside.T * values @ inside)
        root = (turns * np.sqrt(np.abs(strengths))).T @ map[n_free:]

        raw: Splines | Radial = radial
        if is_cubic:
            raw = Splines(Sites.of(centres[:, 0] * unit + origin, *points[[0, -1], 0]).distinct)
            map = raw.through(radial.at([raw.nodes()])) @ map
        elif n_axes <= 3 and len(points) > _MOST_EXACT and request.knots is None:
            count = round(max(12 * size ** (1 / n_axes) / n_axes**1.3, 128 / n_axes**2))
            raw = radial.tabulated([Splines(own.blended_knots(count)) for own in sites])
        return Basis(raw, map, root, np.eye(size, n_free), from_data, size == len(points))


def _points(request: Request, sites: Sequence[Sites]) -> Floats:
    """The distinct points, in order."""
    if request.knots is not None and request.ends is None:
        return np.unique(request.knots.T, axis=0)
    if len(sites) == 1:
        return sites[0].distinct[:, None]
    points = np.transpose([own.sample for own in sites])
    points = points[np.lexsort(points.T[::-1])]
    return points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]


def _thinned(points: Floats, size: int) -> tuple[Floats, Floats]:
    count = max(_MOST_CENTRES, size)
    if len(points) > count:
        points = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    return points, np.ones(len(points))


def _grouped(points: Floats, size: int) -> tuple[Floats, Floats]:
    """Points on a line, with near ones replaced by their mean and their number."""
    x, count = points[:, 0], min(max(96, 6 * size), size + 400)
    if len(x) <= count:
        return points, np.ones(len(x))
    cuts = Sites(x, x, x).blended_knots(count)
    # The ends stand alone, since the spline is straight beyond its outermost centres.
    starts = np.unique(np.r_[np.searchsorted(x, cuts), 1, len(x) - 1])
    if len(starts) < size + 2:
        return _thinned(points, size)
    counts = np.diff(starts, append=len(x))
    means = x[starts] + np.add.reduceat(x - np.repeat(x[starts], counts), starts) / counts
    return means[:, None], counts.astype(np.float64)


def _leading(matrix: Floats, count: int, n_steps: int) -> tuple[Floats, Floats]:
    """The eigenvalues of the largest size, in rising order, with their vectors.

    A large matrix gets `n_steps` of subspace iteration. Few give a basis as good, if not the same.
    """
    span = None
    if len(matrix) > 5 * count + 200:
        span = np.random.default_rng(0).standard_normal((len(matrix), 2 * count + 20))
        for _ in range(n_steps):
            span = np.linalg.qr(matrix @ span)[0]
        matrix = span.T @ matrix @ span
    values, vectors = np.linalg.eigh(matrix)
    largest = np.sort(np.argsort(-np.abs(values))[:count])
    return values[largest], vectors[:, largest] if span is None else span @ vectors[:, largest]
