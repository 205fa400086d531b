"""One view of the tables that users hold: pandas, Polars, Arrow, R, dicts and arrays."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse
from narwhals.exceptions import DuplicateError

from plmx.arrays import Floats, Positions
from plmx.data.columnar import columnar_column, piece_ends
from plmx.data.columns import Column, Factor, read_column
from plmx.data.mishaps import check_same_order, why_absent
from plmx.data.r_frames import is_r, is_r_table, r_table, r_vector
from plmx.errors import ArgumentError, PlmxError

_LONG_PIECE = 1 << 16


class Table(ABC):
    """Named columns of one length. A column is converted only when it is asked for.

    `positional` is true when the names were made up for the columns of an array.
    """

    names: tuple[str, ...]
    n_rows: int
    positional = False

    @abstractmethod
    def _read(self, position: int) -> Column: ...

    @abstractmethod
    def slice(self, start: int, stop: int) -> "Table":
        """Some consecutive rows, without a copy."""

    def column(self, name: str) -> Column:
        count = self.names.count(name)
        if count == 0:
            raise PlmxError(f"The data has no column {name!r}. {self._why_absent(name)}")
        if count > 1:
            raise PlmxError(f"The data has {count} columns named {name!r}.")
        return self._read(self.names.index(name))

    def _why_absent(self, name: str) -> str:
        return why_absent(name, self.names)

    def numbers(self, names: tuple[str, ...]) -> Floats | None:
        """A float64 copy of some columns side by side, or None unless all hold plain numbers."""
        matrix = np.empty((self.n_rows, len(names)))
        return matrix if self._write_numbers(names, matrix) else None

    def _write_numbers(self, names: tuple[str, ...], out: Floats) -> bool:
        for j, name in enumerate(names):
            column = self.column(name)
            if isinstance(column, Factor) or column.dtype.kind not in "biuf":
                return False
            out[:, j] = column
        return True

    def chunks(self, most_rows: int) -> Iterator[tuple[int, "Table"]]:
        """Slices of nearly equal length, each with the position of its first row."""
        if self.n_rows <= most_rows:
            yield 0, self
            return
        count = -(-self.n_rows // most_rows)
        for i in range(count):
            start = self.n_rows * i // count
            yield start, self.slice(start, self.n_rows * (i + 1) // count)

    def copy(self, names: Sequence[str]) -> "Table":
        """Some columns, converted, in memory of their own."""
        columns = {name: self.column(name).copy() for name in names if self.n_rows}
        return _Converted(columns, self.n_rows)

    def with_vectors(self, vectors: Mapping[str, Any]) -> "Table":
        """This table with more columns, which hide any of the same name."""
        extra = _Vectors(vectors)
        if extra.n_rows != self.n_rows:
            raise PlmxError(
                f"The data has {self.n_rows} rows, but {' and '.join(vectors)} has {extra.n_rows}."
            )
        return _Joined(self, extra)


class _Pandas(Table):
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._keys = frame.columns.tolist()
        self.names = tuple(map(str, self._keys))
        self.n_rows = len(frame)

    def _read(self, position: int) -> Column:
        return read_column(self.names[position], self._frame[self._keys[position]])

    def _why_absent(self, name: str) -> str:
        if name in self._frame.index.names:
            return "It is in the index: call reset_index() first."
        if isinstance(self._frame.columns, pd.MultiIndex):
            return 'Its columns are a MultiIndex: flatten them, as with columns.map("_".join).'
        return super()._why_absent(name)

    def with_vectors(self, vectors: Mapping[str, Any]) -> Table:
        check_same_order({"the table": self._frame, **vectors})
        return super().with_vectors(vectors)

    def _write_numbers(self, names: tuple[str, ...], out: Floats) -> bool:
        # Taking a column from pandas costs as much as converting a small frame whole.
        if 4 < len(self.names) <= 4 * len(names) and all(
            isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            for dtype in set(self._frame.dtypes.tolist())
        ):
            return _Matrix(self._frame.to_numpy(np.float64), self.names)._write_numbers(names, out)
        return super()._write_numbers(names, out)

    def slice(self, start: int, stop: int) -> Table:
        return _Pandas(self._frame.iloc[start:stop])


class _Columnar(Table):
    def __init__(self, frame: Any, names: Sequence[str]) -> None:
        self._frame = frame
        self.names = tuple(names)
        self.n_rows = len(frame)

    def _read(self, position: int) -> Column:
        return columnar_column(self._frame, self.names[position])

    def chunks(self, most_rows: int) -> Iterator[tuple[int, Table]]:
        """Cut between the frame's own pieces where they are long, so that none need be joined."""
        ends = piece_ends(self._frame) if self.n_rows > most_rows else []
        if len(ends) < 2 or self.n_rows < _LONG_PIECE * len(ends):
            yield from super().chunks(most_rows)
            return
        for first, stop in pairwise([0, *ends]):
            for start, own in Table.chunks(self.slice(first, stop), most_rows):
                yield first + start, own

    def slice(self, start: int, stop: int) -> Table:
        return _Columnar(self._frame[start:stop], self.names)


class _Vectors(Table):
    def __init__(self, vectors: Mapping[Any, Any]) -> None:
        self.names = tuple(map(str, vectors))
        self._vectors = [_as_vector(str(name), values) for name, values in vectors.items()]
        self.n_rows = len(self._vectors[0]) if vectors else 0
        for name, vector in zip(self.names, self._vectors, strict=True):
            if len(vector) != self.n_rows:
                raise PlmxError(
                    f"Column {name!r} has {len(vector)} rows, "
                    f"but {self.names[0]!r} has {self.n_rows}."
                )

    def _read(self, position: int) -> Column:
        return read_column(self.names[position], self._vectors[position])

    def slice(self, start: int, stop: int) -> Table:
        parts = [getattr(vector, "iloc", vector)[start:stop] for vector in self._vectors]
        return _Vectors(dict(zip(self.names, parts, strict=True)))


class _Converted(Table):
    def __init__(self, columns: dict[str, Column], n_rows: int) -> None:
        self._columns, self.names, self.n_rows = columns, tuple(columns), n_rows

    def _read(self, position: int) -> Column:
        return self._columns[self.names[position]]

    def slice(self, start: int, stop: int) -> Table:
        columns = {name: own[start:stop] for name, own in self._columns.items()}
        return _Converted(columns, len(range(self.n_rows)[start:stop]))


class _Matrix(Table):
    positional = True

    def __init__(self, matrix: Any, names: tuple[str, ...]) -> None:
        self._matrix = matrix
        self.names = names
        self.n_rows = len(matrix)

    def _read(self, position: int) -> Column:
        return read_column(self.names[position], self._matrix[:, position])

    def _write_numbers(self, names: tuple[str, ...], out: Floats) -> bool:
        plain = type(self._matrix) is np.ndarray and self._matrix.dtype.kind in "biuf"
        if not plain or (positions := _positions(names, self.names)) is None:
            return False
        out[:] = self._matrix[:, positions]
        return True

    def slice(self, start: int, stop: int) -> Table:
        return _Matrix(self._matrix[start:stop], self.names)


class _Joined(Table):
    def __init__(self, table: Table, extra: Table) -> None:
        self._table, self._extra = table, extra
        self.names = _joined_names(table.names, extra.names)
        self.n_rows = table.n_rows

    def _read(self, position: int) -> Column:
        name = self.names[position]
        return (self._extra if name in self._extra.names else self._table).column(name)

    def _write_numbers(self, names: tuple[str, ...], out: Floats) -> bool:
        # Only the usual case is worth the speed: the response first, and beside the table.
        if self._extra.names != names[:1]:
            return super()._write_numbers(names, out)
        first = self._extra._write_numbers(names[:1], out[:, :1])
        return first and self._table._write_numbers(names[1:], out[:, 1:])

    def slice(self, start: int, stop: int) -> Table:
        return _Joined(self._table.slice(start, stop), self._extra.slice(start, stop))


@lru_cache(maxsize=64)
def _joined_names(names: tuple[str, ...], extra: tuple[str, ...]) -> tuple[str, ...]:
    return (*(name for name in names if name not in extra), *extra)


@lru_cache(maxsize=64)
def _positions(wanted: tuple[str, ...], names: tuple[str, ...]) -> Positions | slice | None:
    """Where some names stand, or None unless each stands once."""
    if any(names.count(name) != 1 for name in wanted):
        return None
    return (
        slice(None) if wanted == names else np.array([names.index(own) for own in wanted], np.intp)
    )


def _as_vector(name: str, values: Any) -> Any:
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    if isinstance(values, pd.Series | pd.Categorical | list | tuple | range):
        return values
    if is_r(values):
        return r_vector(values)
    vector = np.asanyarray(values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise PlmxError(f"{name!r} must hold one value a row, but its shape is {vector.shape}.")
    return vector


def as_table(data: Any, array_names: Sequence[str] | None = None) -> Table | None:
    """View `data` as a table, or return None if it is not a single table.

    An array's columns are called `array_names`, or x0, x1, ... if those are not given.
    """
    if isinstance(data, np.ndarray):
        return _array_table(data, array_names)
    if isinstance(data, pd.DataFrame):
        return _Pandas(data)
    if scipy.sparse.issparse(data):
        raise ArgumentError("plmx takes no sparse matrices. Give a factor as one column of labels.")
    if isinstance(data, Mapping):
        check_same_order(data)
        return _Vectors(data)
    if is_r(data):
        return as_table(r_table(data), array_names) if is_r_table(data) else None
    if "pyarrow" in sys.modules and isinstance(data, sys.modules["pyarrow"].RecordBatch):
        data = sys.modules["pyarrow"].Table.from_batches([data])
    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except DuplicateError as error:
        raise PlmxError(f"The data has columns of the same name. {error}") from error
    if isinstance(frame, nw.DataFrame):
        return _Columnar(data, frame.columns)
    if isinstance(data, list | tuple):
        if not data or _is_table(data[0]):
            return None
        if isinstance(data[0], Mapping):
            return _Pandas(pd.DataFrame(data))
        return _array_table(np.array(data, dtype=object), array_names)
    return _array_table(np.asarray(data), array_names) if hasattr(data, "__array__") else None


def _is_table(item: Any) -> bool:
    """Whether an item of a list is a table, as opposed to one row of a table."""
    if is_r(item):
        return is_r_table(item)
    if isinstance(item, list) and item and isinstance(item[0], Mapping):
        return True
    if isinstance(item, Mapping):
        return any(is_r(values) or np.ndim(values) for values in item.values())
    return len(getattr(item, "shape", ())) == 2 or bool(
        isinstance(item, np.ndarray) and item.dtype.names
    )


def _array_table(array: Any, names: Sequence[str] | None) -> Table:
    if array.dtype.names:
        return _Vectors({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise PlmxError(
            f"An array of data needs two dimensions, but its shape is {array.shape}. "
            "Reshape your data to have one line a row."
        )
    width = array.shape[1]
    if names is None:
        if width == 0:
            raise PlmxError(
                f"The data has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        names = [f"x{j}" for j in range(width)]
    elif len(names) != width:
        raise PlmxError(
            f"X has {width} features, but plmx is expecting {len(names)} features as input."
        )
    return _Matrix(np.asarray(array) if isinstance(array, np.matrix) else array, tuple(names))
