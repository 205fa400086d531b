"""A bounded summary from which a kernel regression can be had at any bandwidth."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Axes, Floats
from plmx.design.matrix import Design, Key, key_positions, key_union, rekeyed
from plmx.summaries.cells import Cells, FeatureMap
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
        maps = self._feature_map(keys, shift), other._feature_map(keys, shift)
        cells = self.cells.merge(other.cells, cap, maps)
        return KernelMoments(keys, cells, gram, cap, self.products, self.ties + other.ties)

    def _feature_map(self, keys: tuple[Key, ...], shift: Floats) -> FeatureMap:
        """Lays the cells out for other keys, and takes them about another shift."""
        left, right = feature_pairs(len(keys), self.products)
        column = key_positions(keys, self.keys)
        step = rekeyed(self.gram.shift, self.gram.keys, keys) - shift
        # (r_i + d_i)(r_j + d_j) = r_i r_j + d_j r_i + d_i r_j + d_i d_j, with r_0 = 1 and d_0 = 0.
        first, second, one = column[left], column[right], np.zeros_like(left)
        low = np.concatenate([np.minimum(first, second), one, one, one])
        high = np.concatenate([np.maximum(first, second), first, second, one])
        factor = np.concatenate([one + 1.0, step[right], step[left], step[left] * step[right]])
        terms = np.flatnonzero((low >= 0) & (high >= 0) & (factor != 0))
        source = (low * (2 * len(self.keys) - low - 1) // 2 + high)[terms]
        target = terms % len(left)
        return FeatureMap(
            len(left), source.astype(np.int32), target.astype(np.int32), factor[terms]
        )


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
