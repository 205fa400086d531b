"""Tables as users hold them: misread files, odd labels, and the rarer types of each library."""

import datetime as dt
from fractions import Fraction
from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from plmx import IncrementalOLS, OnlinePLM, PlmxError
from tests.awkward.models import OLS, SIX, STREAMING, assert_same, each, table
from tests.tables import streamed

ROWS = table()[["y", "x1", "x2", "g", "z"]].assign(x1=lambda own: (10 * own.x1).round() + 50)
WHOLE = ROWS.x1.astype(int)
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(WHOLE, "s")
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(WHOLE, "D")


def read(text):
    return pd.read_csv(StringIO(text))


MISREAD = {
    "one column": read(ROWS.to_csv(sep=";", index=False)),
    "own separator": read(ROWS.to_csv(sep="\t", index=False)),
    "strip the spaces": read(ROWS.to_csv(index=False).replace(",", ", ")),
    "line above": read("Wages,,,,\n" + ROWS.to_csv(index=False)),
    "as text, such as '.*,0'": read(ROWS[["x1"]].to_csv(decimal=",")).join(ROWS.drop(columns="x1")),
    "both 'a' and 'a '": ROWS.assign(g=ROWS.g.mask(ROWS.index == 7, "a ")),
    "with a unit": ROWS.assign(x1=WHOLE.astype(str) + " kg"),
    "dates or times as text, such as '2024-": ROWS.assign(x1=DAYS.astype(str)),
    "dates or times as text, such as '01/": ROWS.assign(x1=DAYS.dt.strftime("%m/%d/%Y %H:%M")),
    "dates or times as text, such as 'Feb": ROWS.assign(x1=DAYS.dt.strftime("%b %d, %Y")),
    "reset_index": ROWS.set_index("x1"),
    "MultiIndex": ROWS.set_axis(pd.MultiIndex.from_product([ROWS.columns, ["mean"]]), axis=1),
    "2 columns named 'x1'": pd.concat([ROWS, ROWS.x1], axis=1),
    "same name": pa.table([ROWS.y, ROWS.y], names=["y", "y"]),
    "'x1' holds containers": pl.DataFrame(ROWS).with_columns(x1=pl.struct("x1", "x2")),
    "'x2' holds containers": ROWS.assign(
        x2=pd.array([[1]] * 300, pd.ArrowDtype(pa.list_(pa.int8())))
    ),
    "'x2' has no values": ROWS.assign(x2=np.nan),
}


@pytest.mark.parametrize("cause", MISREAD)
def test_a_misread_table_gets_its_cause(cause):
    with pytest.raises(PlmxError, match=cause):
        OLS().fit(MISREAD[cause]).coef_table()


@each(STREAMING)
def test_labels_are_compared_across_blocks(model):
    with pytest.raises(PlmxError, match="both 'a' and 'a '"):
        streamed(model(), MISREAD["both 'a' and 'a '"][:9], 1)


def test_few_dates_and_declared_factors_are_levels():
    waves = ROWS.assign(g=ROWS.g.map({"a": "2020-01-01", "b": "2021-01-01", "c": "2022-01-01"}))
    assert_allclose(OLS().fit(waves).coef_, OLS().fit(ROWS).coef_)
    assert len(OLS("factor(x1)").fit(MISREAD["with a unit"]).coef_) == WHOLE.nunique()


@each(SIX)
def test_an_id_under_a_dot_is_named(model):
    with pytest.raises(PlmxError, match="'id' has 300 levels"):
        model(".").fit(ROWS.assign(id=[f"P{j}" for j in range(300)])).coef_table()


@each(SIX)
def test_a_response_in_another_order_is_refused(model):
    with pytest.raises(PlmxError, match="index of y has the rows of the table in another order"):
        model().fit(ROWS, ROWS.y.sort_values())
    with pytest.raises(PlmxError, match="another order"):
        model().fit(dict(ROWS) | {"z": ROWS.z.sort_values()})
    assert_same(model().fit(ROWS.set_index(["g", "z"], drop=False), ROWS.y), model().fit(ROWS))


def test_columns_may_be_named_by_numbers():
    frame, expected = ROWS[["x1", "z"]].set_axis([2019, 2020], axis=1), OnlinePLM("y ~ x1 + s(z)")
    for model in OnlinePLM(smooth=[2020]), OnlinePLM("~ `2019` + s(`2020`)"):
        assert_allclose(model.fit(frame, ROWS.y).coef_, expected.fit(ROWS).coef_)
    with pytest.raises(PlmxError, match="backticks"):
        IncrementalOLS("~ 2019").fit(frame, ROWS.y)


NUMBERS = {
    "sparse": ROWS.x1.astype("Sparse[float]"),
    "Arrow-backed": WHOLE.astype("int16[pyarrow]"),
    "Arrow-backed times": TIMES.astype("timestamp[s][pyarrow]"),
    "mixed zones": pd.Series(
        [own.tz_localize("UTC").tz_convert(["CET", "UTC"][own.second % 2]) for own in TIMES]
    ),
    "times of day": TIMES.dt.time,
    "fractions": WHOLE.map(Fraction),
    "Polars 128 bits": pl.Series(WHOLE).cast(pl.Int128),
    "Polars times of day": pl.Series(WHOLE * 10**9).cast(pl.Time),
    "Polars durations": pl.Series([dt.timedelta(seconds=own) for own in WHOLE]),
    "Arrow half floats": pa.array(ROWS.x1.to_numpy(np.float16)),
    "Arrow decimals": pa.array(WHOLE).cast(pa.decimal256(30, 2)),
    "Arrow zone": pa.array(WHOLE).cast(pa.timestamp("s", "+09:00")),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_rarer_types_give_the_slopes_of_plain_numbers(kind):
    make = {"Polars": pl.DataFrame, "Arrow": pa.table}.get(kind.split()[0], pd.DataFrame)
    frame = make({name: ROWS[name].tolist() for name in ROWS} | {"x1": NUMBERS[kind]})
    assert_same(OLS().fit(frame), OLS().fit(ROWS))


@pytest.mark.parametrize("dtype", ["category", "interval"])
def test_intervals_are_levels_in_their_own_order(dtype):
    bins = pd.cut(ROWS.x1, [0, 45, 55, 200])
    expected = OLS("factor(g)").fit(ROWS.assign(g=bins.cat.codes))
    assert_allclose(OLS("g").fit(ROWS.assign(g=bins.astype(dtype))).coef_, expected.coef_)
