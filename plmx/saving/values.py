"""The labels and arguments that a file can hold, each as a name and some simpler values."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

import narwhals as nw
import numpy as np
import pandas as pd

from plmx.saving.archive import need

_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_zones = cache(available_timezones)


class Value(NamedTuple):
    """`build(*parts(value))` gives the value back."""

    types: Any
    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]


def _pairs(mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    return tuple(mapping.items())


def _zone_name(moment: dt.datetime) -> str | None:
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def _in_zone(moment: Any, zone: str | None) -> Any:
    """A zone that this machine does not know stays an offset, which is the same instant."""
    return moment.astimezone(ZoneInfo(zone)) if zone and zone in _zones() else moment


def _timestamp(utc: Any, offset: dt.timedelta | None, zone: str | None) -> Any:
    moment = pd.Timestamp(utc[()])
    if offset is None:
        return moment
    return _in_zone(moment.tz_localize("UTC").tz_convert(dt.timezone(offset)), zone)


def _objects(shape: tuple[int, ...], *items: Any) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _column(values: Any) -> Any:
    return values.array if isinstance(values.dtype, pd.CategoricalDtype) else values.to_numpy()


def _index(index: Any) -> Any:
    plain = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    return None if plain else index


def _frame_parts(frame: Any) -> tuple[Any, ...]:
    if set(frame.dtypes) == {np.dtype(float)}:
        return frame.columns, _index(frame.index), frame.to_numpy()
    return (
        frame.columns,
        _index(frame.index),
        {j: _column(c[1]) for j, c in enumerate(frame.items())},
    )


def _frame(columns: Any, index: Any, values: Any) -> Any:
    need(isinstance(values, dict | np.ndarray), "a frame has no values")
    return pd.DataFrame(values, index=index).set_axis(columns, axis=1)


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    need(name in _GENERATORS, "it names an unknown random generator")
    # NumPy indexes by these without checking them.
    positions = (state["state"].get("pos", 0), 624), (state.get("buffer_pos", 0), 4)
    need(all(0 <= own <= most for own, most in positions), "a random generator is out of range")
    generator = getattr(np.random, name)(0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> Any:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


# The first entry that fits is used, so a subclass comes before its base.
VALUES = {
    "scalar": Value(
        np.number | np.bool_ | np.datetime64, lambda v: (np.array(v),), lambda a: a[()]
    ),
    "float": Value(float, lambda v: (repr(v),), float),
    "list": Value(list, tuple, lambda *items: list(items)),
    "range": Value(range, lambda v: (v.start, v.stop, v.step), range),
    "set": Value(set, tuple, lambda *items: set(items)),
    "frozenset": Value(frozenset, tuple, lambda *items: frozenset(items)),
    "counter": Value(Counter, _pairs, lambda *pairs: Counter(dict(pairs))),
    "mapping": Value(Mapping, _pairs, lambda *pairs: dict(pairs)),
    "slice": Value(slice, lambda v: (v.start, v.stop, v.step), slice),
    "objects": Value(np.ndarray, lambda v: (v.shape, *v.ravel().tolist()), _objects),
    "bytes": Value(bytes, lambda v: (v.hex(),), bytes.fromhex),
    "decimal": Value(Decimal, lambda v: (str(v),), Decimal),
    "fraction": Value(Fraction, Fraction.as_integer_ratio, lambda a, b: Fraction(a, b)),
    "uuid": Value(UUID, lambda v: (v.hex,), UUID),
    "na": Value(type(pd.NA), lambda v: (), lambda: pd.NA),
    "nat": Value(type(pd.NaT), lambda v: (), lambda: pd.NaT),
    "timestamp": Value(
        pd.Timestamp, lambda v: (np.array(v.asm8), v.utcoffset(), _zone_name(v)), _timestamp
    ),
    "duration": Value(pd.Timedelta, lambda v: (v.asm8,), pd.Timedelta),
    "period": Value(
        pd.Period, lambda v: (v.ordinal, v.freqstr), lambda n, freq: pd.Period(ordinal=n, freq=freq)
    ),
    "interval": Value(pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "datetime": Value(
        dt.datetime,
        lambda v: (v.isoformat(), _zone_name(v)),
        lambda text, zone: _in_zone(dt.datetime.fromisoformat(text), zone),
    ),
    "date": Value(dt.date, lambda v: (v.isoformat(),), dt.date.fromisoformat),
    "time": Value(dt.time, lambda v: (v.isoformat(),), dt.time.fromisoformat),
    "timedelta": Value(dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds), dt.timedelta),
    "categorical": Value(
        pd.Categorical, lambda v: (v.codes, v.categories, v.ordered), pd.Categorical.from_codes
    ),
    "index": Value(
        pd.Index,
        lambda v: (_column(v), v.name),
        lambda values, name: pd.Index(values.copy(), name=name),
    ),
    "series": Value(
        pd.Series,
        lambda v: (_column(v), _index(v.index), v.name),
        lambda values, index, name: pd.Series(values.copy(), index, name=name),
    ),
    "frame": Value(pd.DataFrame, _frame_parts, _frame),
    "generator": Value(
        np.random.Generator,
        lambda v: (v.bit_generator.state,),
        lambda state: np.random.Generator(_bit_generator(state)),
    ),
    "random_state": Value(
        np.random.RandomState, lambda v: (v.get_state(legacy=False),), _random_state
    ),
}


@cache
def value_name(kind: type) -> str | None:
    return next((name for name, own in VALUES.items() if issubclass(kind, own.types)), None)


def stand_in(value: Any) -> Any:
    """What is stored for a value of no listed type, or None if nothing can be.

    Other libraries' tables become pandas ones, so that loading needs none of those libraries.
    """
    if isinstance(value, np.str_):
        return str(value)
    if isinstance(value, tuple):
        return tuple(value)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return value.to_numpy()
    table = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({name: table[name].to_numpy() for name in table.columns})
    return table.to_numpy() if isinstance(table, nw.Series) else None
