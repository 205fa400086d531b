"""A source is one table, an iterable of tables, a query, or a Dask frame."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from plmx.data.partitions import Partitions, is_dask
from plmx.data.scans import arrow_stream, as_scan
from plmx.data.spool import spooled
from plmx.data.tables import Table, as_table
from plmx.errors import ArgumentError, PlmxError

# The column under which weights that were passed beside the data travel with it.
SAMPLE_WEIGHT = "(sample_weight)"


def one_table(data: Any, array_names: Sequence[str] | None = None) -> Table:
    """View `data` as a table, or say what it should have been."""
    if is_dask(data):
        raise ArgumentError(
            "Expected one table in memory, not a Dask collection. Give that to fit, and merge "
            "the models, or compute() it first."
        )
    table = data if isinstance(data, Table) else as_table(data, array_names)
    if table is None:
        advice = " plmx reads no files: load them first." * isinstance(data, str | os.PathLike)
        raise ArgumentError(
            "Expected one pandas, Polars or Arrow table, dict of arrays or array, "
            f"not {type(data).__name__}.{advice}"
        )
    return table


class Source:
    """Tables in order. A table, a list of them, a spool or a Dask frame is `repeatable`.

    A query is run once, since it may be costly, or give other rows the next time. `first` tells a
    model its columns before any row is read. It is the first table, or for a query has no rows.
    """

    def __init__(self, data: Any, array_names: Sequence[str] | None = None) -> None:
        if isinstance(data, Source):
            vars(self).update(vars(data))
            return
        self._array_names = array_names
        self._rest: Iterable[Any] = ()
        self._columns: Sequence[str] = ()
        self._scan = as_scan(data)
        self.partitions = Partitions.of(data, array_names) if is_dask(data) else None
        if self.partitions is not None:
            self.first, self.repeatable, self.single = self.partitions.empty, True, False
            return
        if self._scan is not None:
            self.first, self.repeatable, self.single = one_table(self._scan.empty), False, False
            return
        table = data if isinstance(data, Table) else as_table(data, array_names)
        self.repeatable = table is not None or isinstance(data, list | tuple)
        self.single = table is not None
        if table is None:
            data = arrow_stream(data) or data
            if isinstance(data, Iterable) and not isinstance(data, str | bytes | os.PathLike):
                items = iter(data)
                self._rest = data[1:] if isinstance(data, list | tuple) else items
                data = next(items, None)
                if data is None:
                    raise PlmxError("The source holds no blocks. Has it been read already?")
            table = one_table(data, array_names)
        self.first = table

    @property
    def is_query(self) -> bool:
        return self._scan is not None

    @property
    def in_memory(self) -> bool:
        return self.repeatable and self.partitions is None and isinstance(self._rest, list | tuple)

    def count_rows(self) -> int:
        if self.partitions is not None:
            return len(self.partitions.frame)
        return sum(own.n_rows for own in self)

    def using(self, columns: Sequence[str]) -> "Source":
        """The same source, of which a query reads these columns alone."""
        source = copy(self)
        source._columns = columns
        return source

    def with_vectors(self, vectors: Mapping[str, Any]) -> "Source":
        """With a response or weights that were passed beside the rows."""
        if not vectors:
            return self
        if self.partitions is not None:
            source = copy(self)
            source.partitions = self.partitions.with_vectors(vectors)
            source.first = source.partitions.empty
            return source
        if not self.single:
            raise PlmxError("With several blocks, the response and weights must be columns.")
        return Source(self.first.with_vectors(vectors))

    def used_partitions(self) -> Partitions:
        assert self.partitions is not None
        return self.partitions.using(self._used())

    def _used(self) -> Sequence[str]:
        extra = [SAMPLE_WEIGHT] if SAMPLE_WEIGHT in self.first.names else []
        for name in self._columns:
            # An unknown name gets our message, and not the library's.
            self.first.column(name)
        return [*self._columns, *extra] or self.first.names[:1]

    @contextmanager
    def repeated(self, on_rows: Callable[[int], object] | None = None) -> Iterator["Source"]:
        """The used columns, from a copy on disk if need be, to read as often as is wanted."""
        if self.repeatable:
            yield self
            return

        def copies() -> Iterator[Table]:
            for table in self:
                yield table.copy(self._columns)
                if on_rows is not None:
                    on_rows(table.n_rows)

        with spooled(copies()) as spool:
            source = Source(self.first.slice(0, 0))
            source._rest, source.single = spool, False
            yield source

    def head(self, n_rows: int) -> "Source":
        """The first rows of a repeatable source."""
        source, rows = Source(self.first.slice(0, 0)), _Head(self, n_rows)
        source._rest, source.single = list(rows) if self.in_memory else rows, False
        return source

    def batches(self) -> Iterator[Table]:
        """The tables, for a caller that may do anything between one and the next.

        The empty one by which a query gives its columns is left out.
        """
        tables = islice(self, int(self.is_query or self.partitions is not None), None)
        return self._from_disk(tables) if self._scan and self._scan.exclusive else tables

    def _from_disk(self, tables: Iterable[Table]) -> Iterator[Table]:
        with spooled(own.copy(self._columns) for own in tables) as spool:
            yield from spool

    def __iter__(self) -> Iterator[Table]:
        if self._scan is not None:
            rest = self._scan.tables(self._used())
        elif self.partitions is not None:
            rest = self.used_partitions()
        else:
            rest = self._rest
        names = self.first.names if self.first.positional else self._array_names
        return chain([self.first], (one_table(item, names) for item in rest))


@dataclass(frozen=True)
class _Head:
    tables: Iterable[Table]
    n_rows: int

    def __iter__(self) -> Iterator[Table]:
        wanted = self.n_rows
        for table in self.tables:
            yield table.slice(0, min(wanted, table.n_rows))
            if (wanted := wanted - table.n_rows) <= 0:
                return
