"""A source is one table or an iterable of tables."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from plmx.data.tables import Table, as_table
from plmx.errors import ArgumentError, PlmxError


def one_table(data: Any, array_names: Sequence[str] | None = None) -> Table:
    """View `data` as a table, or say what it should have been."""
    table = as_table(data, array_names)
    if table is None:
        advice = " plmx reads no files: load them first." * isinstance(data, str | os.PathLike)
        raise ArgumentError(
            "Expected one pandas, Polars or Arrow table, dict of arrays or array, "
            f"not {type(data).__name__}.{advice}"
        )
    return table


class Source:
    """Tables in order. Only a table, or a list or tuple of them, is `repeatable`.

    `first` is the first table, which tells a model its columns before any row is read.
    """

    def __init__(self, data: Any, array_names: Sequence[str] | None = None) -> None:
        self._array_names = array_names
        self._rest: Iterable[Any] = ()
        table = data if isinstance(data, Table) else as_table(data, array_names)
        self.repeatable = table is not None or isinstance(data, list | tuple)
        self.single = table is not None
        if table is None:
            if isinstance(data, Iterable) and not isinstance(data, str | bytes | os.PathLike):
                items = iter(data)
                self._rest = data[1:] if isinstance(data, list | tuple) else items
                data = next(items, None)
                if data is None:
                    raise PlmxError("The source holds no blocks. Has it been read already?")
            table = one_table(data, array_names)
        self.first = table

    def __iter__(self) -> Iterator[Table]:
        names = self.first.names if self.first.positional else self._array_names
        return chain([self.first], (one_table(item, names) for item in self._rest))
