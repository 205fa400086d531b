"""A bounded summary from which a kernel regression can be had at any bandwidth."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Axes, Floats
from plmx.design.matrix import Design, Key, key_positions, key_union, rekeyed
from plmx.summaries.cells import Cells
from plmx.summaries.gram import Gram


@dataclass(frozen=True, slots=True)
class KernelMoments:
    """The moments of a design within cells of z, and its cross-product over all rows.

    `gram` also has z's own columns, and its shift is that of the cells. `cap` is the most
    cells along an axis. `ties` shows whether one value holds much of an axis's weight.
    """

    keys: tuple[Key, ...]
    cells: Cells
    gram: Gram
    cap: int
    products: bool
    ties: Floats

    @classmethod
    def of(
        cls, design: Design, z: Axes, weights: Floats | None, cap: int, products: bool
    ) -> "KernelMoments":
        gram = Gram.of(design.with_axes(z), weights)
        shift = rekeyed(gram.shift, gram.keys, design.keys)
        return cls(
            design.keys,
            Cells.of(z, design, shift, weights, cap, products),
            gram,
            cap,
            products,
            _ties(z, weights),
        )

    def merge(self, other: "KernelMoments") -> "KernelMoments":
        gram = self.gram.merge(other.gram)
        keys = key_union(self.keys, other.keys)
        shift = rekeyed(gram.shift, gram.keys, keys)
        cap = max(self.cap, other.cap)
        cells = self.moved_cells(keys, shift).merge(other.moved_cells(keys, shift), cap)
        return KernelMoments(keys, cells, gram, cap, self.products, self.ties + other.ties)

    def moved_cells(self, keys: tuple[Key, ...], shift: Floats) -> Cells:
        """The cells, laid out for other keys and taken about another shift."""
        moments = self.cells.moments
        left, right = feature_pairs(len(keys), self.products)
        if keys != self.keys:
            source = key_positions(keys, self.keys)
            low = np.minimum(source[left], source[right])
            high = np.maximum(source[left], source[right])
            known = low >= 0
            moments = np.zeros((len(moments), len(left), moments.shape[2]))
            packed = low * (2 * len(self.keys) - low - 1) // 2 + high
            moments[:, known] = self.cells.moments[:, packed[known]]
        step = rekeyed(self.gram.shift, self.gram.keys, keys) - shift
        if step.any():
            # (r_i + d_i)(r_j + d_j) = r_i r_j + d_j r_i + d_i (r_j + d_j), with r_0 = 1, d_0 = 0.
            old, moments = moments, moments.take(left, axis=1)
            flat = moments.reshape(len(old), -1)
            flat *= np.repeat(step[right], old.shape[2])
            moments += old
            if self.products:
                moments += moments[:, right] * step[left, None]
        return Cells(self.cells.levels, self.cells.corners, moments)


def _ties(z: Axes, weights: Floats | None) -> Floats:
    """The weight in each of 64 buckets into which an axis's values are hashed, from a sample.

    Distinct values spread evenly over them, and a tie stays in one.
    """
    n_rows = len(z[0])
    # Steps of the golden ratio cannot fall in with a cycle in the rows.
    rows = (np.arange(1024) * 0.6180339887498949 % 1 * n_rows).astype(np.intp)
    sampled = (np.ones(len(rows)) if weights is None else weights[rows]) * n_rows / len(rows)
    bits = (np.array([axis[rows] for axis in z]) + 0.0).view(np.uint64)
    buckets = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15) >> 58
    return np.array([np.bincount(own.astype(np.intp), sampled, 64) for own in buckets])


def feature_pairs(n_columns: int, products: bool) -> tuple[np.ndarray, np.ndarray]:
    """The two columns that each feature is the product of."""
    if products:
        left, right = np.triu_indices(n_columns)
        return left, right
    return np.zeros(n_columns, dtype=np.intp), np.arange(n_columns)
