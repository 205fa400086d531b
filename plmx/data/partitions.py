"""A Dask frame or array, whose rows stay where Dask holds them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.pairing import paired
from plmx.data.scans import is_instance
from plmx.data.tables import Table, as_table
from plmx.errors import ArgumentError, PlmxError


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


@dataclass(frozen=True, slots=True)
class Partitions:
    """A Dask frame, and a table with its columns and no rows.

    `array` is the one that the frame was made from, if any. The vectors that were passed `beside`
    it are joined on once its columns are chosen.
    """

    frame: Any
    empty: Table
    array: Any = None
    beside: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any, array_names: Sequence[str] | None = None) -> "Partitions":
        is_array = is_instance(data, "dask.array", "Array")
        if not (is_array or is_instance(data, "dask.dataframe", "DataFrame")):
            raise ArgumentError(f"Expected a Dask frame or array, not a {type(data).__name__}.")
        empty = as_table(
            np.empty((0, *data.shape[1:]), data.dtype) if is_array else data._meta, array_names
        )
        assert empty is not None
        if not is_array:
            return cls(data, empty)
        from dask.dataframe import from_dask_array

        return cls(from_dask_array(data.rechunk({1: -1}), columns=list(empty.names)), empty, data)

    def using(self, columns: Sequence[str]) -> "Partitions":
        """These columns alone, so that Dask reads no others."""
        keys = {str(key): key for key in self.frame.columns}
        chosen = [keys[name] for name in columns if name not in self.beside]
        frame = _selected(self.frame, chosen or list(self.frame.columns[:1]))
        vectors = {name: own for name, own in self.beside.items() if name in columns}
        return Partitions.of(paired(frame, vectors, self.array) if vectors else frame)

    def with_vectors(self, vectors: Mapping[str, Any]) -> "Partitions":
        for name, own in vectors.items():
            if not (is_dask(own) and hasattr(own, "ndim")):
                raise PlmxError(f"Beside a Dask frame, {name!r} must be a Dask series or array.")
            if own.ndim != 1 and own.shape[1:] != (1,):
                raise PlmxError(f"{name!r} must hold one value a row.")
        empty = self.empty.with_vectors(dict.fromkeys(vectors, ()))
        return replace(self, empty=empty, beside={**self.beside, **vectors})

    def __iter__(self) -> Iterator[Any]:
        """Each partition in turn, fetched to this process."""
        return (own.compute() for own in self.frame.to_delayed())

    def mapped(self, lines: Callable[[Any], Floats], names: Sequence[str]) -> Any:
        """A lazy frame with the same index, whose columns are the lines of each partition."""
        meta = pd.DataFrame(columns=list(names), index=self.frame._meta.index, dtype=np.float64)
        return self.frame.map_partitions(partial(_framed, lines, names), meta=meta)


def _selected(frame: Any, keys: list[Any]) -> Any:
    try:
        frame[keys].simplify()
    except (KeyError, ValueError):
        # Dask fails to push a choice of columns through categorize().
        return frame.map_partitions(itemgetter(keys), meta=frame._meta[keys])
    return frame[keys]


def _framed(
    lines: Callable[[Any], Floats], names: Sequence[str], piece: Any, partition_info: Any = None
) -> pd.DataFrame:
    try:
        return pd.DataFrame(lines(piece).T, index=piece.index, columns=list(names), copy=False)
    except PlmxError as error:
        raise in_partition(error, partition_info["number"]) from None


def in_partition(error: PlmxError, number: int) -> PlmxError:
    """A partition does not know how many rows come before it, so its rows count from 0."""
    return type(error)(f"In partition {number}: {error}")
