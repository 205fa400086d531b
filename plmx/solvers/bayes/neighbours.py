"""Tests whether nearby rows' residuals agree, which shows detail that was taken for noise.

Nearest neighbours show the finest detail. Faint detail shows in runs of 2, 4, 8 and more rows,
taken in order along each axis and along a curve through them all.
Products of residuals are judged by their own squares, so the noise need not be even.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from plmx.arrays import Floats, Mask, Positions

_MOST_PAIRS, _LEAST_RUNS = 2048, 16
# The standard errors by which residuals must agree: in the one set of pairs, or in any of some
# dozens of sets of runs.
_IN_PAIRS, _IN_RUNS = 3.0, 4.0


@dataclass(frozen=True)
class Neighbours:
    """`spread` is each axis's unit of distance."""

    points: Floats
    spread: Floats

    def agree(self, residuals: Floats, n_knots: int) -> bool:
        """Whether the residuals hold detail that is finer than so many knots."""
        products = residuals[self._pairs].prod(axis=0)
        in_pairs = products.sum() > _IN_PAIRS * np.sqrt(2 * products @ products)
        return bool(in_pairs or _agree_in_runs(residuals[self._orders], n_knots).any())

    def axes(self, residuals: Floats) -> Mask:
        """The axes along which the residuals hold detail of any size."""
        return _agree_in_runs(residuals[self._orders[: len(self.points)]], 0)

    @cached_property
    def _pairs(self) -> Positions:
        """Some pairs of rows that are nearest to each other, often listed from both ends."""
        step = -(-self.points.shape[1] // _MOST_PAIRS)
        scaled = self.points[:, ::step].T / self.spread
        gaps, nearest = KDTree(scaled, balanced_tree=False).query(scaled, [2])
        rows = np.flatnonzero((gaps[:, 0] > 0) & (gaps[:, 0] < np.inf))
        pairs = step * np.array([rows, nearest[rows, 0]])
        if not gaps.all():
            # The tree would pair all the rows at one point with the same one.
            chain = np.array([self._orders[-1, :-1], self._orders[-1, 1:]])
            tied = chain[:, (self.points[:, chain[0]] == self.points[:, chain[1]]).all(axis=0)]
            tied = tied[:, ::step]
            pairs = np.hstack([pairs, tied, tied[::-1]])
        return pairs

    @cached_property
    def _orders(self) -> Positions:
        # Rows at one point must not keep their order, along which the noise may be correlated.
        shuffle = np.random.default_rng(0).permutation(self.points.shape[1])
        points = np.take(self.points, shuffle, axis=1)
        orders = np.argsort(points)
        if len(points) > 1:
            orders = np.vstack([orders, np.argsort(_z_curve(points, orders))])
        return shuffle[orders]


def _agree_in_runs(sums: Floats, least_runs: int) -> Mask:
    """For each line of residuals. Runs of over two count if there are `least_runs` of them."""
    squares, found = sums * sums, np.zeros(len(sums), bool)
    total, variance = np.zeros((2, len(sums)))
    while (count := sums.shape[1] // 2) >= _LEAST_RUNS:
        first, second = np.s_[:, : 2 * count : 2], np.s_[:, 1 : 2 * count : 2]
        total += np.einsum("ij,ij->i", sums[first], sums[second])
        variance += np.einsum("ij,ij->i", squares[first], squares[second])
        # The total is skewed as a chi-squared is, with a degree of freedom for each run.
        limit = _IN_RUNS + (_IN_RUNS**2 - 1) * (2 / count) ** 0.5 / 3
        found |= total > limit * np.sqrt(variance)
        if count // 2 < least_runs:
            break
        sums, squares = sums[first] + sums[second], squares[first] + squares[second]
    return found


def _z_curve(points: Floats, orders: Positions) -> Positions:
    """Each row's place on Morton's curve through the ranks, which takes their bits in turn."""
    n_axes, n_rows = points.shape
    n_bits, spaced = min(10, 62 // n_axes), np.zeros(1, np.intp)
    for bit in range(n_bits):
        spaced = np.concatenate([spaced, spaced + (1 << bit * n_axes)])
    places = np.zeros(n_rows, np.intp)
    for axis, (values, order) in enumerate(zip(points, orders, strict=True)):
        ordered, ranks = values[order], np.arange(n_rows)
        ranks[1:] *= ordered[1:] > ordered[:-1]
        places[order] += spaced[(np.maximum.accumulate(ranks) << n_bits) // n_rows] << axis
    return places
