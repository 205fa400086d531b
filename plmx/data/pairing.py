"""Joins a response or weights to the rows of a Dask frame.

Dask's own `assign` matches rows by index, which may be made up, or start again in each partition.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from plmx.data.scans import is_instance
from plmx.errors import PlmxError


def paired(frame: Any, vectors: Mapping[str, Any], array: Any = None) -> Any:
    """The frame, which may have been made from `array`, with each vector as a column.

    Rows are matched by position. Unless all are cut from one frame, or are arrays whose chunks are
    known, that takes a pass to count them.
    """
    import dask
    import dask.dataframe as dd
    from dask.dataframe.dask_expr._expr import are_co_aligned

    vectors = {name: _flat(own) for name, own in vectors.items()}
    empty = frame._meta.assign(
        **{name: pd.Series(dtype=own.dtype) for name, own in vectors.items()}
    )
    names, by_index = list(vectors), array is None
    series = [own for own in vectors.values() if not _is_array(own)]
    # Dask would otherwise turn every column of objects, such as dates, into text.
    with dask.config.set({"dataframe.convert-string": False}):
        if len(series) == len(vectors) and are_co_aligned(*(own.expr for own in (frame, *series))):
            return frame.map_partitions(_joined, names, by_index, *series, meta=empty)
        frame = frame.optimize()
        pieces = frame.to_delayed()
        lengths = _lengths(array, pieces)
        columns = [_cut(name, own, lengths) for name, own in vectors.items()]
        joined = [
            dask.delayed(_joined)(piece, names, by_index, *own)
            for piece, *own in zip(pieces, *columns, strict=True)
        ]
        divisions = frame.divisions if frame.known_divisions else None
        return dd.from_delayed(joined, empty, divisions, verify_meta=False)


def _is_array(data: Any) -> bool:
    return is_instance(data, "dask.array", "Array")


def _flat(vector: Any) -> Any:
    return vector if vector.ndim == 1 else getattr(vector, "iloc", vector)[:, 0]


def _lengths(data: Any, pieces: Sequence[Any]) -> Sequence[int]:
    from dask import compute, delayed

    if _is_array(data) and not np.isnan(data.shape[0]):
        return data.chunks[0]
    return compute(*map(delayed(len), pieces))


def _cut(name: str, vector: Any, lengths: Sequence[int]) -> list[Any]:
    """A vector in lazy pieces of these lengths."""
    from dask import delayed

    pieces = list(vector.to_delayed())
    own = _lengths(vector, pieces)
    if sum(own) != sum(lengths):
        raise PlmxError(f"The data has {sum(lengths)} rows, but {name} has {sum(own)}.")
    starts, cut = np.cumsum([0, *own[:-1]]), []
    for start, stop in pairwise(accumulate(lengths, initial=0)):
        first, last = np.searchsorted(starts, [start, max(start, stop - 1)], "right") - 1
        skipped = start - int(starts[first])
        cut.append(delayed(_run_of)(pieces[first : last + 1], skipped, skipped + stop - start))
    return cut


def _run_of(pieces: Sequence[Any], start: int, stop: int) -> Any:
    if isinstance(pieces[0], pd.Series):
        return pd.concat(pieces).iloc[start:stop]
    return np.concatenate(pieces)[start:stop]


def _joined(piece: Any, names: Sequence[str], by_index: bool, *vectors: Any) -> Any:
    for name, own in zip(names, vectors, strict=True):
        if by_index and isinstance(own, pd.Series) and not own.index.equals(piece.index):
            raise PlmxError(
                f"The index of {name} is not that of the Dask frame. Make it a column to match "
                "the rows by label, or pass its to_dask_array() to match them by position."
            )
        piece = piece.assign(**{name: getattr(own, "array", own)})
    return piece
