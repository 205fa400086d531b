"""Symmetric matrices with about 32 digits.

A cross-product squares the condition number of its columns. Twice the digits make up for that.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from plmx._ext.extended import add_extended_product, eliminate
from plmx.arrays import Floats, Mask, Positions

# The relative rounding error of an entry, with room for its growth over long sums.
ROUNDING = 1e-30
# Plain doubles are trusted while no column's variance inflation is above this, which leaves them
# about 11 digits.
MOST_INFLATION = 1e4
# Past this many columns, LAPACK saves more than trying it costs.
_LARGE = 100


@dataclass(frozen=True, slots=True)
class Elimination:
    """Gram-Schmidt in order, from a cross-product.

    Line j of `residuals` takes column j's residual on the kept columns before it, and line j of
    `products` holds that residual's products with column j and the later ones.
    """

    kept: Mask
    residuals: Floats
    products: Floats

    @property
    def pivots(self) -> Floats:
        """Each residual's sum of squares."""
        return self.products.diagonal()


@dataclass(frozen=True, slots=True)
class Extended:
    """The matrix parts[0] + parts[1]."""

    parts: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Extended":
        return cls(np.array([matrix, np.zeros_like(matrix)]))

    @property
    def rounded(self) -> Floats:
        return self.parts[0]

    def take(self, positions: Positions) -> "Extended":
        """The submatrix for some positions. The position -1 gives zeros."""
        parts = self.parts.take(positions, axis=1).take(positions, axis=2)
        parts[:, positions < 0] = parts[:, :, positions < 0] = 0.0
        return Extended(parts)

    def combined(self, own_factor: float, other: "Extended", other_factor: float) -> "Extended":
        """own_factor self + other_factor other."""
        assert self.parts.shape == other.parts.shape
        total = np.zeros(self.parts.shape)
        for factor, term in ((own_factor, self), (other_factor, other)):
            flat = np.ascontiguousarray(term.parts).reshape(2, 1, -1)
            add_extended_product(np.array([[float(factor)]]), flat, total.reshape(2, 1, -1))
        return Extended(total)

    def transformed(self, matrix: Floats) -> "Extended":
        """matrix self matrix', where self is symmetric."""
        assert matrix.shape[1] == self.parts.shape[1]
        matrix, parts = np.ascontiguousarray(matrix), self.parts
        for _ in range(2):
            product = np.zeros((2, len(matrix), parts.shape[2]))
            add_extended_product(matrix, np.ascontiguousarray(parts), product)
            parts = product.swapaxes(1, 2)
        return Extended(product)

    def eliminated(self, floor: Floats) -> Elimination:
        """Pass over each column whose residual sum of squares is at most its floor."""
        assert self.parts.shape == (2, len(floor), len(floor))
        if len(floor) > _LARGE and (plain := self._plainly_eliminated(floor)) is not None:
            return plain
        parts, kept = self.parts.copy(), np.zeros(len(floor), dtype=np.uint8)
        eliminate(parts, floor, kept)
        residuals = np.tril(parts[0], -1)
        np.fill_diagonal(residuals, 1.0)
        return Elimination(kept.view(bool), residuals, np.triu(parts[0]))

    def _plainly_eliminated(self, floor: Floats) -> Elimination | None:
        """Only the first column, which carries any offsets, is taken out in extended precision."""
        first = self.rounded[0]
        if not first[0] > 0:
            return None
        centring = np.eye(len(floor))
        centring[1:, 0] = -first[1:] / first[0]
        centred = self.transformed(centring).rounded
        factor, failed = dpotrf(centred, lower=True, clean=True)
        roots = factor.diagonal()[:, None]
        if failed or (roots[:, 0] ** 2 <= floor).any():
            return None
        inverse = dtrtri(factor, lower=True)[0]
        if (
            not (np.einsum("ij,ij->j", inverse, inverse) * centred.diagonal()).max()
            < MOST_INFLATION
        ):
            return None
        residuals, products = roots * inverse, roots * factor.T
        residuals[:, 0], products[0] = residuals @ centring[:, 0], first
        np.fill_diagonal(residuals, 1.0)
        return Elimination(np.ones(len(floor), dtype=bool), residuals, products)
