"""The weighted cross-product of a design."""

from dataclasses import dataclass

import numpy as np

from plmx._ext.gram import add_gram
from plmx.arrays import Floats
from plmx.design.matrix import Design, Key, key_union, rekeyed
from plmx.linalg import shifted, symmetric


@dataclass(frozen=True, slots=True)
class Gram:
    """sum w (r - shift)(r - shift)' over rows r, whose first column is the constant.

    Without the shift, a column with a timestamp's offset would lose every digit.
    """

    keys: tuple[Key, ...]
    shift: Floats
    matrix: Floats
    n_rows: int

    @classmethod
    def of(cls, design: Design, weights: Floats | None) -> "Gram":
        shift = design.typical_row()
        lower = np.zeros((len(shift), len(shift)))
        add_gram(design.dense, shift[1:], design.index, design.value, weights, lower)
        return cls(design.keys, shift, symmetric(lower), design.n_rows)

    @property
    def mass(self) -> float:
        """The sum of the weights."""
        return float(self.matrix[0, 0])

    def moved(self, keys: tuple[Key, ...], shift: Floats) -> "Gram":
        """The same rows, laid out for other keys and taken about another shift."""
        matrix = rekeyed(self.matrix, self.keys, keys, n_axes=2)
        step = rekeyed(self.shift, self.keys, keys) - shift
        return Gram(keys, shift, shifted(matrix, step), self.n_rows)

    def merge(self, other: "Gram") -> "Gram":
        # The longer side keeps its shift, so one odd block cannot set it for a whole stream.
        large, small = (self, other) if self.n_rows >= other.n_rows else (other, self)
        keys = key_union(large.keys, small.keys)
        shift = rekeyed(large.shift, large.keys, keys)
        matrix = rekeyed(large.matrix, large.keys, keys, 2) + small.moved(keys, shift).matrix
        return Gram(keys, shift, matrix, self.n_rows + other.n_rows)

    def means(self) -> Floats:
        return self.shift + self.matrix[0] / self.mass

    def centred(self) -> Floats:
        """The cross-product about the weighted means."""
        return self.matrix - np.outer(self.matrix[0], self.matrix[0] / self.mass)
