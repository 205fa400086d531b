"""Rows of an additive design, described so that the kernels can make them as they go."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from plmx._ext.spline_products import add_band, add_band_forms, add_mapped, add_sums, evaluate
from plmx.arrays import Codes, Floats
from plmx.bases.band import Band
from plmx.linalg import mirrored

# The kernels work on four columns at once, so arrays that they index by column have spare entries.
# These are always zero in coefficients, which makes the first a home for a level that has none.
SPARE = 4
# The most products of a table's splines with the other columns that are worth holding.
_MOST_CROSSED = 1 << 22


@dataclass(frozen=True)
class SmoothRows:
    """One smooth, whose columns begin at `first`, and in each row `offsets` further on.

    It is the tensor product of `margins`, each a variable with its splines' edges and pieces, or
    else is `given` row by row, in a width that is a multiple of four. `scale` multiplies it.
    With a `table`, its columns are the tensor product times that.
    """

    first: int
    margins: Sequence[tuple[Floats, Floats, Floats]] = ()
    given: Floats | None = None
    offsets: Codes | None = None
    scale: Floats | None = None
    table: Floats | None = None

    @property
    def written(self) -> "SmoothRows":
        """As the kernels take it, which is with no table."""
        return self if self.table is None else self._looked_up

    @cached_property
    def _looked_up(self) -> "SmoothRows":
        assert self.table is not None
        tensor = SmoothRows(1, self.margins)
        rows = SplineRows.of_smooth(tensor, len(self.table), len(self.margins[0][0]))
        return replace(self, margins=(), given=rows.padded_map(self.table, 1), table=None)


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
        if (apart := self.apart()) is not None:
            return apart.times(coefficients, form)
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
        return self.padded_map(matrix, first)[:, : matrix.shape[1]]

    def padded_map(self, matrix: Floats, first: int) -> Floats:
        padded = np.zeros((self.size + SPARE, padded_width(matrix.shape[1])))
        padded[first : self.size, : matrix.shape[1]] = matrix
        out = np.zeros((self.n_rows, padded.shape[1]))
        add_mapped(self, padded, out)
        return out

    def group_sums(self, vector: Floats, groups: Codes, n_groups: int) -> Floats:
        """sum v r within each group, with one line a group."""
        sums = np.zeros((n_groups, self.size + SPARE))
        add_sums(self, None, None, [vector], np.ascontiguousarray(groups), sums, None)
        return sums[:, : self.size]

    def apart(self) -> "Apart | None":
        """With the first table set apart, if there are rows enough to pay for that."""
        for own in self.smooths:
            if own.table is not None and own.offsets is None:
                length, width = own.table.shape
                if length <= self.n_rows and length * (self.size - width) <= _MOST_CROSSED:
                    tensor = SmoothRows(1, own.margins, scale=own.scale)
                    return Apart(
                        SplineRows.of_smooth(tensor, length, self.n_rows),
                        own.table,
                        slice(own.first, own.first + width),
                        replace(self, smooths=[each for each in self.smooths if each is not own]),
                    )
        return None


@dataclass(frozen=True, slots=True)
class Apart:
    """Rows whose `columns` are the `tensor` times the `table`, and are zero in `others`.

    A row has few of the tensor's splines and all of the table's columns, so products are taken
    with the first, and the table is applied once.
    """

    tensor: SplineRows
    table: Floats
    columns: slice
    others: SplineRows

    def band(self) -> Band:
        return Band([len(edges) + 2 for _, edges, _ in self.tensor.smooths[0].margins])

    def times(self, coefficients: Floats, form: "QuadraticForm | None") -> Floats:
        out = self.others.times(coefficients, form)
        out[0] += self.tensor.times(np.append(0.0, self.table @ coefficients[self.columns]))[0]
        if form is not None:
            if (first := self.columns.start) not in form.on_tables:
                form.on_tables[first] = self._form(form.half[:-SPARE, :-SPARE])
            band, cross = form.on_tables[first]
            add_band_forms(self.tensor, self.closed_up(), self.band().places, band, cross, out[1])
        return out

    def _form(self, half: Floats) -> tuple[Floats, Floats]:
        twice, shape = half[self.columns] + half[:, self.columns].T, self.band()
        band = shape.zeros(self.tensor.size + SPARE)
        shape.fill_form(band[1:-SPARE], self.table, twice[:, self.columns] / 2)
        cross = self.table @ np.delete(twice, self.columns, axis=1)
        return band, np.pad(cross, [(1, SPARE), (0, SPARE)])

    def closed_up(self) -> SplineRows:
        """The others, without the gap."""
        rows, width = self.others, self.table.shape[1]
        smooths = [
            replace(own.written, first=own.first - width * (own.first > self.columns.start))
            for own in rows.smooths
        ]
        return replace(rows, size=rows.size - width, smooths=smooths, index=rows.index - width)


def padded_width(width: int) -> int:
    return -(-width // 4) * 4


@dataclass(frozen=True, slots=True)
class QuadraticForm:
    """r'M r for a symmetric M, as the kernel takes it."""

    half: Floats
    # By each table's first column: the form among its splines, and between those and the others.
    on_tables: dict[int, tuple[Floats, Floats]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, matrix: Floats) -> "QuadraticForm":
        half = np.zeros((len(matrix) + SPARE, len(matrix) + SPARE))
        np.multiply(matrix, 2, out=half[:-SPARE, :-SPARE], where=np.tri(len(matrix), dtype=bool))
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
        self._tables: dict[int, _TableSums] = {}

    def add(self, rows: SplineRows, weights: Floats | None, vectors: Sequence[Floats]) -> None:
        assert rows.size == self._size
        assert len(vectors) <= len(self.lines)
        assert weights is None or len(weights) == rows.n_rows
        weights = None if weights is None else np.ascontiguousarray(weights)
        if (apart := rows.apart()) is not None:
            if (first := apart.columns.start) not in self._tables:
                self._tables[first] = _TableSums(apart, len(self.lines))
            self._tables[first].add(apart, weights, vectors)
            rows = apart.others
        add_sums(rows, weights, self.lower, vectors, None, self.lines, self._totals)

    def merge(self, other: "RowSums") -> "RowSums":
        """Add the other's sums to these, in place."""
        self.lower += other.lower
        self.lines += other.lines
        self.scalars += other.scalars
        if self._totals is not None and other._totals is not None:
            self._totals += other._totals
        for first, own in other._tables.items():
            self._tables[first] = self._tables[first].merge(own) if first in self._tables else own
        return self

    @property
    def gram(self) -> Floats:
        gram = mirrored(self.lower[: self._size, : self._size])
        for own in self._tables.values():
            own.add_to(gram)
        return gram

    @property
    def vectors(self) -> Floats:
        lines = self.lines[:, : self._size]
        return sum((own.mapped(own.lines, self._size) for own in self._tables.values()), lines)

    @property
    def totals(self) -> Floats:
        assert self._totals is not None
        parts = (own.mapped(_by_column(own.totals), self._size) for own in self._tables.values())
        return sum(parts, _by_column(self._totals)[: self._size])


def _by_column(totals: Floats) -> Floats:
    sums = totals[:, 0].copy()
    for a in range(1, 4):
        sums[a:] += totals[:-a, a]
    return sums


class _TableSums:
    """The sums of a tensor that is set `Apart`, whose own cross-product is banded."""

    def __init__(self, apart: Apart, n_vectors: int) -> None:
        self.table, self.columns = apart.table, apart.columns
        self._shape = apart.band()
        length = apart.tensor.size + SPARE
        self.band = self._shape.zeros(length)
        self.cross = np.zeros((length, apart.others.size - self.table.shape[1] + SPARE))
        self.lines, self.totals = np.zeros((n_vectors, length)), np.zeros((length, 4))

    def add(self, apart: Apart, weights: Floats | None, vectors: Sequence[Floats]) -> None:
        assert apart.table.shape == self.table.shape
        places = self._shape.places
        add_band(apart.tensor, apart.closed_up(), weights, places, self.band, self.cross)
        add_sums(apart.tensor, None, None, vectors, None, self.lines, self.totals)

    def merge(self, other: "_TableSums") -> "_TableSums":
        self.band += other.band
        self.cross += other.cross
        self.lines += other.lines
        self.totals += other.totals
        return self

    def mapped(self, sums: Floats, size: int) -> Floats:
        """Sums over the tensor's splines, along the last axis, as sums over all `size` columns."""
        out = np.zeros((*sums.shape[:-1], size))
        out[..., self.columns] = sums[..., 1:-SPARE] @ self.table
        return out

    def add_to(self, gram: Floats) -> None:
        table = self.table
        half = np.zeros((table.shape[1], len(gram)))
        half[:, self.columns] = self._shape.half_product(self.band[1:-SPARE], table)
        others = np.r_[: self.columns.start, self.columns.stop : len(gram)]
        half[:, others] = table.T @ self.cross[1:-SPARE, :-SPARE]
        gram[self.columns] += half
        gram[:, self.columns] += half.T
