"""Rows of an additive design, described so that the kernels can make them as they go."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plmx._ext.spline_products import add_mapped, add_sums, evaluate
from plmx.arrays import Codes, Floats
from plmx.linalg import symmetric

# The kernels work on four columns at once, so arrays that they index by column have spare entries.
# These are always zero in coefficients, which makes the first a home for a level that has none.
SPARE = 4


@dataclass(frozen=True, slots=True)
class SmoothRows:
    """One smooth, whose columns begin at `first`, and in each row `offsets` further on.

    It is the tensor product of `margins`, each a variable with its splines' edges and pieces, or
    else is `given` row by row, in a width that is a multiple of four. `scale` multiplies it.
    """

    first: int
    margins: Sequence[tuple[Floats, Floats, Floats]] = ()
    given: Floats | None = None
    offsets: Codes | None = None
    scale: Floats | None = None


@dataclass(frozen=True, slots=True)
class SplineRows:
    """Rows r = [1, dense - shift, smooths, coded columns], of `size` columns in all.

    `shift` begins with a zero for the constant. `index` and `value` are as in a `Design`.
    """

    size: int
    dense: Sequence[Floats]
    shift: Floats
    smooths: Sequence[SmoothRows]
    index: Codes
    value: Floats | None = None

    @classmethod
    def of_smooth(cls, smooth: SmoothRows, size: int, n_rows: int) -> "SplineRows":
        """The constant, and one smooth of `size` columns that begins at 1."""
        return cls(1 + size, (), np.zeros(1), [smooth], np.empty((0, n_rows), dtype=np.int32))

    @property
    def n_rows(self) -> int:
        return self.index.shape[1]

    def times(self, coefficients: Floats, form: "QuadraticForm | None" = None) -> Floats:
        """r'coefficients in line 0 and, if it is given, the form at r in line 1."""
        line = np.zeros(self.size + SPARE)
        line[: self.size] = coefficients
        out = np.empty((1 + (form is not None), self.n_rows))
        assert form is None or len(form.half) == len(line)
        evaluate(self, line, None if form is None else form.half, out)
        return out

    def forms(self, form: "QuadraticForm") -> Floats:
        return self.times(np.zeros(self.size), form)[1]

    def mapped(self, matrix: Floats, first: int = 0) -> Floats:
        """r'matrix for each row, where the matrix has lines for the columns from `first` on."""
        padded = np.zeros((self.size + SPARE, padded_width(matrix.shape[1])))
        padded[first : self.size, : matrix.shape[1]] = matrix
        out = np.zeros((self.n_rows, padded.shape[1]))
        add_mapped(self, padded, out)
        return out[:, : matrix.shape[1]]

    def group_sums(self, vector: Floats, groups: Codes, n_groups: int) -> Floats:
        """sum v r within each group, with one line a group."""
        sums = np.zeros((n_groups, self.size + SPARE))
        add_sums(self, None, None, [vector], np.ascontiguousarray(groups), sums, None)
        return sums[:, : self.size]


def padded_width(width: int) -> int:
    return -(-width // 4) * 4


@dataclass(frozen=True, slots=True)
class QuadraticForm:
    """r'M r for a symmetric M, as the kernel takes it."""

    half: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "QuadraticForm":
        half = np.zeros((len(matrix) + SPARE, len(matrix) + SPARE))
        half[:-SPARE, :-SPARE] = 2 * np.tril(matrix)
        np.fill_diagonal(half[:-SPARE, :-SPARE], matrix.diagonal())
        return cls(half)


class RowSums:
    """Gathers sum w r r', some sums of v r, and if asked the sum of each basis before `by`."""

    def __init__(
        self, size: int, n_vectors: int, with_totals: bool = False, n_scalars: int = 0
    ) -> None:
        self._size = size
        # For the caller's own sums.
        self.scalars = np.zeros(n_scalars)
        self.lower = np.zeros((size + SPARE, size + SPARE))
        self.lines = np.zeros((max(n_vectors, 1), size + SPARE))
        self._totals = np.zeros((size + SPARE, 4)) if with_totals else None

    def add(self, rows: SplineRows, weights: Floats | None, vectors: Sequence[Floats]) -> None:
        assert rows.size == self._size
        assert len(vectors) <= len(self.lines)
        assert weights is None or len(weights) == rows.n_rows
        weights = None if weights is None else np.ascontiguousarray(weights)
        add_sums(rows, weights, self.lower, vectors, None, self.lines, self._totals)

    def merge(self, other: "RowSums") -> "RowSums":
        """Add the other's sums to these, in place."""
        self.lower += other.lower
        self.lines += other.lines
        self.scalars += other.scalars
        if self._totals is not None and other._totals is not None:
            self._totals += other._totals
        return self

    @property
    def gram(self) -> Floats:
        return symmetric(np.tril(self.lower[: self._size, : self._size]))

    @property
    def vectors(self) -> Floats:
        return self.lines[:, : self._size]

    @property
    def totals(self) -> Floats:
        assert self._totals is not None
        return np.sum([np.roll(self._totals[:, a], a) for a in range(4)], axis=0)[: self._size]
