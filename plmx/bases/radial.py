"""Sums of thin-plate radial functions, with the polynomials that their penalty leaves free."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from plmx.arrays import Floats
from plmx.bases.splines import Splines, spline_values

_CHUNK_NUMBERS = 1 << 16


@dataclass(frozen=True, eq=False)
class Radial:
    """The monomials of degree below `order`, and then the radial functions times `weights`.

    `centres` and all distances are in units of (z - origin) / unit. With a `grid`, the functions
    are the tensor splines with the coefficients `table`, which cost far less a row.
    """

    order: int
    origin: Floats
    unit: float
    centres: Floats
    weights: Floats
    grid: tuple[Splines, ...] = ()
    table: Floats | None = None

    @property
    def size(self) -> int:
        return len(self.powers()) + self.weights.shape[1]

    def same_as(self, other: object) -> bool:
        return (
            isinstance(other, Radial)
            and (self.order, self.unit, len(self.grid))
            == (other.order, other.unit, len(other.grid))
            and np.array_equal(self.centres, other.centres)
            and np.array_equal(self.weights, other.weights)
        )

    def powers(self) -> Floats:
        every = product(range(self.order), repeat=len(self.origin))
        return np.array([own[::-1] for own in every if sum(own) < self.order])

    def monomials(self, points: Floats, axis: int | None = None) -> Floats:
        powers = self.powers()
        factors = 1.0 if axis is None else powers[:, axis].copy()
        if axis is not None:
            powers[:, axis] = np.maximum(powers[:, axis] - 1, 0)
        return factors * np.prod(points[:, None, :] ** powers, axis=2)

    def kernel(self, points: Floats, axis: int | None = None) -> Floats:
        """r^(2 order - d), times log r^2 if d is even, or its slope along an axis.

        The logarithm is in the variables' own units, as in mgcv, since they affect the truncation.
        """
        half_power = self.order - len(self.origin) / 2
        squares = cdist(points, self.centres, "sqeuclidean")
        squares += 1e-100
        even = len(self.origin) % 2 == 0
        if axis is None:
            values = np.log(squares * self.unit**2) if even else np.sqrt(squares)
            for _ in range(int(half_power)):
                values *= squares
            return values
        slopes = squares ** (half_power - 1) * (
            half_power * np.log(squares * self.unit**2) + 1 if even else half_power
        )
        return 2 * slopes * (points[:, axis, None] - self.centres[:, axis])

    def at(self, z: Sequence[Floats], axis: int | None = None) -> Floats:
        """Every function, or its slope along an axis, with one line a point."""
        if self.table is not None:
            return spline_values(self.grid, z, self.table, [j == axis for j in range(len(z))])
        points = (np.transpose(z) - self.origin) / self.unit
        out = np.empty((len(points), self.size))
        cut, step = len(self.powers()), max(64, _CHUNK_NUMBERS // len(self.centres))
        for start in range(0, len(points), step):
            own = points[start : start + step]
            out[start : start + step, :cut] = self.monomials(own, axis)
            out[start : start + step, cut:] = self.kernel(own, axis) @ self.weights
        return out if axis is None else out / self.unit

    def tabulated(self, grid: Sequence[Splines]) -> "Radial":
        """The tensor splines that agree with these functions at a grid's nodes."""
        mesh = np.meshgrid(*(own.nodes() for own in grid), indexing="ij")
        table = self.at([own.ravel() for own in mesh]).reshape(*mesh[0].shape, -1)
        for axis, own in enumerate(grid):
            inverse = own.through(np.eye(own.size))
            table = np.moveaxis(np.tensordot(inverse, table, (1, axis)), 0, axis)
        return replace(self, grid=tuple(grid), table=table.reshape(-1, self.size))
