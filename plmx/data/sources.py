"""A source is one table, an iterable of tables, or a query."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import chain, islice
from typing import Any

from plmx.data.scans import arrow_stream, as_scan
from plmx.data.spool import spooled
from plmx.data.tables import Table, as_table
from plmx.errors import ArgumentError, PlmxError


def one_table(data: Any, array_names: Sequence[str] | None = None) -> Table:
    """View `data` as a table, or say what it should have been."""
    table = data if isinstance(data, Table) else as_table(data, array_names)
    if table is None:
        advice = " plmx reads no files: load them first." * isinstance(data, str | os.PathLike)
        raise ArgumentError(
            "Expected one pandas, Polars or Arrow table, dict of arrays or array, "
            f"not {type(data).__name__}.{advice}"
        )
    return table


class Source:
    """Tables in order. Only a table, a list or tuple of them, or a spool is `repeatable`.

    A query is run once, since it may be costly, or give other rows the next time. `first` tells a
    model its columns before any row is read. It is the first table, or for a query has no rows.
    """

    def __init__(self, data: Any, array_names: Sequence[str] | None = None) -> None:
        self._array_names = array_names
        self._rest: Iterable[Any] = ()
        self._scan = as_scan(data)
        self._columns: Sequence[str] = ()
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

    def using(self, columns: Sequence[str]) -> "Source":
        """The same source, of which a query reads these columns alone."""
        source = copy(self)
        source._columns = columns
        return source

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
            yield self._copied_as(spool)

    def held(self, columns: Sequence[str]) -> "Source":
        """Those of the columns that there are, in memory, to read as often as is wanted."""
        if self.repeatable:
            return self
        columns = [name for name in columns if name in self.first.names]
        return self._copied_as([own.copy(columns) for own in self.using(columns)])

    def _copied_as(self, tables: Iterable[Table]) -> "Source":
        source = Source(self.first.slice(0, 0))
        source._rest, source.single = tables, False
        return source

    def batches(self) -> Iterator[Table]:
        """The tables, without the empty one by which a query gives its columns."""
        return islice(self, int(self.is_query), None)

    def __iter__(self) -> Iterator[Table]:
        if self._scan is not None:
            for name in self._columns:
                # An unknown name gets our message, and not the library's.
                self.first.column(name)
            rest = self._scan.tables(self._columns or self.first.names[:1])
        else:
            rest = self._rest
        names = self.first.names if self.first.positional else self._array_names
        return chain([self.first], (one_table(item, names) for item in rest))
