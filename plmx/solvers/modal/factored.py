"""The matrices of a modal fit, at a cost that is linear in the levels of its widest factor.

A row has one level, so those columns meet only on the diagonal. They are called the run.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrs

from plmx.arrays import Floats, Positions
from plmx.bases.rows import RowSums
from plmx.design.coordinates import Coordinates
from plmx.linalg import cholesky_inverse, ordered_cholesky

NO_RUN = slice(0, 0)
# With fewer levels, dense algebra is as fast.
_LEAST_RUN = 100


@dataclass(frozen=True, eq=False)
class Run:
    """The run's `columns` among the kept ones, which copy the raw columns `own`.

    The `rest` are `map` times the raw columns that are `used`.
    """

    columns: slice
    own: Positions
    rest: Positions
    used: Positions
    map: Floats

    @classmethod
    def of(cls, coordinates: Coordinates) -> "Run | None":
        names, size = list(coordinates.names), len(coordinates.kept)
        keys = [names[j] for j in coordinates.kept if j < len(names)]
        terms = [term for term, _ in keys]
        term, count = max(Counter(terms).items(), key=lambda own: own[1], default=(0, 0))
        if count < max(_LEAST_RUN, size / 3):
            return None
        columns = slice(terms.index(term), terms.index(term) + count)
        own = np.array([coordinates.layout.positions[key] for key in keys[columns]])
        rest = np.delete(np.arange(size), columns)
        raw = coordinates.raw_columns(1.0 * (np.arange(size)[:, None] == rest))
        used = np.flatnonzero(raw.any(axis=1))
        return cls(columns, own, rest, used, raw[used].T)

    def gram(self, sums: RowSums) -> Floats:
        """`Coordinates.gram`, without reading the zeros."""
        lower, used = sums.lower, self.used
        below = np.arange(len(lower)) <= used[:, None]
        lines = self.map @ np.where(below, lower[used], lower[:, used].T)
        gram = np.zeros((len(self.own) + len(self.rest),) * 2)
        np.fill_diagonal(gram[self.columns, self.columns], lower.diagonal()[self.own])
        gram[self.rest, self.columns] = lines[:, self.own]
        gram[self.columns, self.rest] = lines[:, self.own].T
        gram[np.ix_(self.rest, self.rest)] = lines[:, used] @ self.map.T
        return gram


@dataclass(frozen=True, eq=False)
class Factored:
    """A symmetric matrix, without the columns at which it fails to be positive definite.

    The `levels` are eliminated first, with these `pivots`. `side` regresses the `rest` on them,
    and `factor` is the Cholesky factor of what that leaves.
    """

    size: int
    levels: Positions
    pivots: Floats
    rest: Positions
    side: Floats
    factor: Floats

    @classmethod
    def of(cls, matrix: Floats, run: slice = NO_RUN) -> "Factored":
        size, diagonal = len(matrix), matrix.diagonal()
        floor, levels = 1e-14 * np.abs(diagonal), np.arange(size)[run]
        if not len(levels):
            rest, factor = ordered_cholesky(matrix, floor)
            return cls(size, levels, np.empty(0), rest, np.empty((len(rest), 0)), factor)
        levels, rest = levels[diagonal[run] > 0], np.delete(np.arange(size), run)
        cross = matrix[np.ix_(rest, levels)]
        side = cross / diagonal[levels]
        kept, factor = ordered_cholesky(matrix[np.ix_(rest, rest)] - side @ cross.T, floor[rest])
        return cls(size, levels, diagonal[levels], rest[kept], side[kept], factor)

    @property
    def kept(self) -> Positions:
        return np.union1d(self.levels, self.rest)

    @property
    def is_whole(self) -> bool:
        return len(self.levels) + len(self.rest) == self.size

    def solve(self, vector: Floats) -> Floats:
        if len(self.rest) == self.size > 0:
            return dpotrs(self.factor, vector, lower=True)[0]
        solution, own = np.zeros(self.size), vector[self.levels]
        if len(self.rest):
            left = vector[self.rest] - self.side @ own
            solution[self.rest] = dpotrs(self.factor, left, lower=True)[0]
        solution[self.levels] = own / self.pivots - solution[self.rest] @ self.side
        return solution

    def inverse(self) -> Floats:
        if len(self.rest) == self.size:
            return cholesky_inverse(self.factor)
        if not len(self.levels):
            inverse = np.zeros((self.size, self.size))
            inverse[self.rest[:, None], self.rest] = cholesky_inverse(self.factor)
            return inverse
        lines = self._whitened_rest()
        inverse = lines.T.copy() @ lines
        inverse[self.levels, self.levels] += 1 / self.pivots
        return inverse

    def whitener(self) -> Floats:
        """W with W M W' = I, and a line for each column that is kept."""
        lines = np.zeros((len(self.levels), self.size))
        lines[np.arange(len(lines)), self.levels] = self.pivots**-0.5
        return np.vstack([lines, self._whitened_rest()])

    def _whitened_rest(self) -> Floats:
        lines = np.zeros((len(self.rest), self.size))
        lines[:, self.levels], lines[np.arange(len(lines)), self.rest] = -self.side, 1.0
        return solve_triangular(self.factor, lines, lower=True) if len(lines) else lines
