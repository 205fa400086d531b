"""The two forms that a column takes once it is read: an array of numbers, or a factor."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plmx.arrays import Codes, Floats, Mask, Positions
from plmx.errors import ArgumentError, PlmxError

Label: TypeAlias = Any

_NUMBER_KINDS = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}
_TIME_KINDS = {"date", "datetime", "datetime64"}


@dataclass(frozen=True, slots=True)
class Factor:
    """Row i has the label labels[codes[i]], or is missing where the code is -1.

    `declared` holds the categories in the order that the user gave them, and is None for a
    column that was not categorical.
    """

    codes: Codes
    labels: NDArray[Any]
    declared: tuple[Label, ...] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Mask | Positions | slice) -> "Factor":
        return type(self)(self.codes[rows], self.labels, self.declared)

    def copy(self) -> "Factor":
        return type(self)(self.codes.copy(), self.labels.copy(), self.declared)

    def compacted(self) -> "Factor":
        """The same rows, none of which is missing, without the labels that they do not use."""
        used = np.zeros(len(self.labels), dtype=bool)
        used[self.codes] = True
        if used.all():
            return self
        recode = np.cumsum(used, dtype=np.int32) - 1
        return Factor(recode[self.codes], self.labels[used], self.declared)


class WholeNumbers(Factor):
    """Integers that no array can hold, since some are missing or huge, and floats would round them.

    They are numbers, but as identifiers they must stay distinct.
    """


# An array holds booleans, integers, floats, datetime64 or timedelta64. NaN and NaT are missing.
Column: TypeAlias = NDArray[Any] | Factor


def read_column(name: str, values: Any) -> Column:
    """Read a pandas or NumPy column, or a list. Plain numbers are not copied."""
    if isinstance(values, np.ma.MaskedArray):
        values = pd.Series(values)
    elif isinstance(values, list | tuple | range):
        # Through pandas, since NumPy would turn a NaN among strings into the text "nan".
        values = pd.Series(values, dtype=None if len(values) else float)
    dtype = values.dtype
    if values.ndim != 1:
        raise _holds_containers(name)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmM":
        return values if isinstance(values, np.ndarray) else values.to_numpy()
    if dtype.kind == "c":
        raise PlmxError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if dtype.kind == "S" and isinstance(dtype, np.dtype):
        values = np.asarray(values).astype(str)
    return _read_series(name, values if isinstance(values, pd.Series) else pd.Series(values))


def _read_series(name: str, series: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        codes = series.array.codes.astype(np.int32)
        labels = categories.to_numpy(object if categories.dtype.kind in "mM" else None)
        return Factor(codes, labels, tuple(categories.tolist()))
    if isinstance(dtype, pd.PeriodDtype):
        return series.dt.to_timestamp().to_numpy()
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in _TIME_KINDS:
        return pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
    if kind in ("timedelta", "timedelta64"):
        return series.astype("timedelta64[ns]").to_numpy()
    if kind == "time":
        return pd.to_timedelta(series.astype(object).map(_since_midnight)).to_numpy()
    if kind in _NUMBER_KINDS or (kind.startswith("mixed") and _all_real(series)):
        if kind in ("integer", "boolean") and not series.hasnans:
            # Identifiers past 2^53 must stay distinct.
            exact = np.array(series.tolist()) if dtype == np.dtype("O") else series.to_numpy()
            if exact.dtype.kind in "biu":
                return exact
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if kind != "floating" and may_be_rounded(numbers):
            return _whole_numbers(series, numbers)
        return numbers
    try:
        return as_factor(series)
    except (TypeError, NotImplementedError) as error:
        raise _holds_containers(name) from error


def may_be_rounded(numbers: Floats) -> bool:
    """Whether floats are so large that the integers they came from may have lost digits."""
    return bool((np.abs(numbers) >= 2.0**53).any())


def _whole_numbers(series: Any, numbers: Floats) -> Column:
    codes, labels = pd.factorize(series)
    values = labels.tolist()
    if np.isinf(numbers).any() or any(own != int(own) for own in values):
        return numbers
    return WholeNumbers(codes.astype(np.int32), np.array([*map(int, values)], dtype=object))


def _since_midnight(own: Any) -> Any:
    if not isinstance(own, time):
        return pd.NaT
    return datetime.combine(datetime.min, own, tzinfo=None) - datetime.min


def _all_real(series: Any) -> bool:
    return all(isinstance(own, Real | Decimal) for own in series.dropna())


def _holds_containers(name: str) -> ArgumentError:
    return ArgumentError(
        f"Column {name!r} holds containers: each argument must be a string or a number."
    )


def as_factor(column: Any) -> Factor:
    """Treat each distinct value as a level."""
    if isinstance(column, Factor):
        return Factor(column.codes, column.labels, column.declared)
    codes, labels = pd.factorize(column)
    labels = np.asarray(labels)
    if labels.dtype.kind in "mM":
        labels = pd.Index(labels).to_numpy(dtype=object)
    elif labels.dtype == np.float32:
        # By their shortest decimal form, so that a float32 0.1 is the level 0.1.
        labels = labels.astype(str).astype(np.float64)
    return Factor(codes.astype(np.int32), labels)


def has_labels(column: Column) -> TypeGuard[Factor]:
    """Whether a column is text or categories, as opposed to numbers or times."""
    return type(column) is Factor


def is_time(column: Column) -> bool:
    return not isinstance(column, Factor) and column.dtype.kind == "M"


def as_numbers(name: str, column: Column) -> Floats:
    """A column as float64, with NaN where it is missing. Times and durations are in seconds."""
    if isinstance(column, WholeNumbers):
        return np.append(column.labels.astype(np.float64), np.nan)[column.codes]
    if isinstance(column, Factor):
        present = column.labels[np.unique(column.codes[column.codes >= 0])].tolist()
        if not present:
            return np.full(len(column), np.nan)
        if column.declared is not None:
            raise PlmxError(f"Column {name!r} is categorical, but numbers are needed here.")
        raise PlmxError(
            f"Column {name!r} holds text such as {_least_numeric(present)!r}, but numbers are "
            "needed here. Convert the column to numbers, or to dates."
        )
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        if np.datetime_data(column.dtype)[0] in ("Y", "M"):
            raise PlmxError(f"Column {name!r} is in months or years, which have no fixed length.")
        return column / np.timedelta64(1, "s")
    if column.dtype == np.float64 and column.flags.aligned:
        return column
    return column.astype(np.float64)


def as_times(seconds: Floats) -> NDArray[np.datetime64]:
    """The times, in UTC, that `as_numbers` turns into these seconds."""
    return np.round(seconds * 1e6).astype("datetime64[us]")


def missing_rows(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Factor) else pd.isna(column)


def refuse_numeric_text(name: str, factor: Factor) -> None:
    """Refuse plain text that is mostly numbers, which would get a coefficient for each value."""
    if factor.declared is not None:
        return
    labels = factor.labels[:200].tolist()
    if labels and 2 * sum(map(_looks_numeric, labels)) >= len(labels):
        raise PlmxError(
            f"Column {name!r} holds numbers as text, such as "
            f"{_least_numeric(factor.labels.tolist())!r}. Convert it to numbers, or write "
            f"factor({name}) if its values are categories."
        )


def _looks_numeric(label: Label) -> bool:
    return _parses(str(label).strip("$€£% ").translate({ord(mark): None for mark in ",.' "}))


def _parses(label: Label) -> bool:
    try:
        return bool(np.isfinite(float(label)))
    except (TypeError, ValueError):
        return False


def _least_numeric(labels: Sequence[Label]) -> Label:
    """The value that most likely made a column of numbers into text."""
    return next((label for label in labels if not _parses(label)), labels[0])


def join_labels(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate labels without NumPy's promotion, which would round integers to floats."""
    same = all(part.dtype == parts[0].dtype for part in parts)
    return np.concatenate(parts, dtype=None if same else object)


def concatenate_factors(parts: Sequence[Factor]) -> Factor:
    """Join factors with no missing rows, matching their levels by label."""
    recode, labels = pd.factorize(join_labels([part.labels for part in parts]))
    starts = np.cumsum([0, *(len(part.labels) for part in parts[:-1])])
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=True)])
    return Factor(recode.astype(np.int32)[codes], labels)
