"""The columns of Polars and Arrow frames, with no copy where their layout allows."""

from itertools import accumulate
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_dataframe, is_pyarrow_table

from plmx.data.columns import Column, Factor, may_be_rounded, read_column

_PLAIN = ("double", "float", "int64", "int32")


def piece_ends(frame: Any) -> list[int]:
    """Where the pieces end in which the first column is held. The others are usually cut alike."""
    if is_pyarrow_table(frame) and frame.num_columns:
        return list(accumulate(map(len, frame.column(0).chunks)))
    if is_polars_dataframe(frame) and frame.width:
        return list(accumulate(frame.to_series(0).chunk_lengths()))
    return [len(frame)]


def columnar_column(native: Any, name: str) -> Column:
    # Going through narwhals costs more than converting a short column.
    if is_pyarrow_table(native) and (kind := str(native[name].type)) in _PLAIN:
        values = native[name].to_numpy()
        if kind != "int64" or not _is_rounded(values):
            return read_column(name, values)
    if is_polars_dataframe(native) and native[name].dtype.is_float():
        return read_column(name, native[name].to_numpy())
    frame = nw.from_native(native, eager_only=True)
    series = frame.get_column(name)
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        codes, labels = (_arrow_codes if is_pyarrow_table(native) else _codes)(series)
        return Factor(codes, np.array(labels, dtype=object), _declared(frame, series))
    is_wide = dtype in (nw.Decimal, nw.Int128, nw.UInt128)
    values = (series.cast(nw.Float64) if is_wide else series).to_numpy()
    if (is_wide or dtype.is_integer()) and _is_rounded(values):
        return read_column(name, pd.Series(series.to_list(), dtype=object))
    return read_column(name, values)


def _is_rounded(values: Any) -> bool:
    """Integers come as floats if any is null."""
    return values.dtype.kind == "f" and may_be_rounded(values)


def _codes(series: nw.Series[Any]) -> tuple[Any, list[str]]:
    if isinstance(series.dtype, nw.Enum) and series.implementation.is_polars():
        codes = series.to_native().to_physical().cast(int).fill_null(-1).to_numpy()
        return codes.astype(np.int32), list(series.dtype.categories)
    labels = series.drop_nulls().unique(maintain_order=True).cast(nw.String).to_list()
    if not labels:
        return np.full(len(series), -1, dtype=np.int32), labels
    coded = series.replace_strict(labels, range(len(labels)), return_dtype=nw.Int32)
    return coded.fill_null(-1).to_numpy(), labels


def _arrow_codes(series: nw.Series[Any]) -> tuple[Any, list[str]]:
    coded = series.to_native().dictionary_encode().unify_dictionaries().combine_chunks()
    # A dictionary may hold a label twice, or a null.
    recode, labels = pd.factorize(np.array(coded.dictionary.cast("string").to_pylist(), object))
    codes = coded.indices.cast("int32").fill_null(-1).to_numpy()
    return np.append(recode, -1).astype(np.int32).take(codes), labels.tolist()


def _declared(frame: nw.DataFrame[Any], series: nw.Series[Any]) -> tuple[str, ...] | None:
    if series.dtype == nw.String:
        return None
    if isinstance(series.dtype, nw.Enum):
        return tuple(series.dtype.categories)
    # An unordered dictionary lists its labels as they came, unless it was pandas' categorical.
    written = getattr(frame.to_native().schema, "pandas_metadata", None) or {}
    from_pandas = any(
        (own.get("field_name"), own.get("pandas_type")) == (series.name, "categorical")
        for own in written.get("columns", ())
    )
    if from_pandas or nw.is_ordered_categorical(series):
        return tuple(series.cat.get_categories().cast(nw.String).to_list())
    return ()
