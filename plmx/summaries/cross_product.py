"""A design's cross-product, as accurate as its QR factor and nearly as fast as X'X."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from plmx._ext.extended import add_extended_gram
from plmx.arrays import Floats
from plmx.design.matrix import CONSTANT, Design, Key, key_positions, key_union, rekeyed
from plmx.extended import MOST_INFLATION, ROUNDING, Extended
from plmx.linalg import mirrored
from plmx.summaries.gram import Gram

_PLAIN_ROUNDING = 1e-15
# Under this many products, extended sums cost less than checking plain ones.
_SMALL_WORK = 1e6


@dataclass(frozen=True, slots=True)
class CrossProduct:
    """sum w r r' in extended precision, which needs no shift.

    `noise` is the rounding error that each column's sum of squares has gathered, and
    `inflation` is the largest variance inflation in any block: infinite if it is not known.
    """

    keys: tuple[Key, ...]
    matrix: Extended
    noise: Floats
    inflation: float

    @classmethod
    def of(
        cls, design: Design, weights: Floats | None, independent: Callable[[], Sequence[Key]]
    ) -> "CrossProduct":
        """Sum in plain doubles if the `independent` columns prove well conditioned in these rows.

        The error is then small beside what these rows themselves say of any combination of the
        columns, and later rows can only add to that.
        """
        work = design.n_rows * (1 + len(design.dense) + len(design.index)) ** 2
        if work > max(_SMALL_WORK, len(design.keys) ** 3 / 30):
            gram = Gram.of(design, weights)
            inflation = max(_inflation(gram, independent()), _offset_inflation(design, weights))
            if inflation < MOST_INFLATION:
                return cls.plain(gram, inflation)
        return cls.extended(design, weights)

    @classmethod
    def plain(cls, gram: Gram, inflation: float) -> "CrossProduct":
        unshift = np.eye(len(gram.keys))
        unshift[:, 0] += gram.shift
        matrix = Extended.of(gram.matrix).transformed(unshift)
        noise = _PLAIN_ROUNDING * gram.matrix.diagonal() + ROUNDING * matrix.rounded.diagonal()
        # An error in the sum of the weights only reweights the block, since its shift is exact.
        noise[0] = ROUNDING * gram.mass
        return cls(gram.keys, matrix, noise, inflation)

    @classmethod
    def extended(cls, design: Design, weights: Floats | None) -> "CrossProduct":
        lower = np.zeros((2, len(design.keys), len(design.keys)))
        add_extended_gram(design.dense, design.index, design.value, weights, lower)
        matrix = Extended(np.array([mirrored(own) for own in lower]))
        return cls(design.keys, matrix, ROUNDING * lower[0].diagonal(), np.inf)

    def select(self, keys: tuple[Key, ...]) -> "CrossProduct":
        if keys == self.keys:
            return self
        matrix = self.matrix.take(key_positions(keys, self.keys))
        return CrossProduct(keys, matrix, rekeyed(self.noise, self.keys, keys), self.inflation)

    def combined(self, decay: float, other: "CrossProduct", sign: float) -> "CrossProduct":
        """decay self + sign other. Rounding errors never cancel."""
        keys = key_union(self.keys, other.keys)
        own, other = self.select(keys), other.select(keys)
        matrix = own.matrix.combined(decay, other.matrix, sign)
        inflation = max(own.inflation, other.inflation)
        return CrossProduct(keys, matrix, decay * own.noise + other.noise, inflation)

    def merge(self, other: "CrossProduct") -> "CrossProduct":
        return self.combined(1.0, other, 1.0)


def _offset_inflation(design: Design, weights: Floats | None) -> float:
    """The largest mean square over variance among the numbers in coded columns.

    Those are not shifted, and a level that is redundant in these rows may not be in all.
    """
    worst = 1.0
    if design.value is None or (weights is not None and not weights.any()):
        return worst
    for value in design.value:
        if (value != 1).any():
            square = np.average(value**2, weights=weights)
            variance = square - np.average(value, weights=weights) ** 2
            worst = max(worst, square / variance if variance > 0 else np.inf)
    return worst


def _inflation(gram: Gram, keys: Sequence[Key]) -> float:
    """The largest diagonal entry of the inverse, once the columns are scaled to unit length."""
    matrix = rekeyed(gram.matrix, gram.keys, (CONSTANT, *keys), n_axes=2)
    # A column that is constant in these rows was shifted to exact zeros.
    varying = np.flatnonzero(matrix.diagonal())
    matrix = matrix.take(varying, axis=0).take(varying, axis=1)
    factor, failed = dpotrf(matrix, lower=True)
    if failed or not len(varying):
        return np.inf
    return float(np.max(dpotri(factor, lower=True)[0].diagonal() * matrix.diagonal()))
