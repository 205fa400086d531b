"""Data as users hold it gives the result of clean data."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from plmx import OnlinePLM, PlmxError
from tests.tables import assert_same_table, blocks, simulated

FORMULA = "y ~ x1 + g + s(z)"


def fit(data, formula=FORMULA):
    return OnlinePLM(formula, bandwidth=0.2).fit(data)


def arrow(frame):
    return pa.table({name: pa.array(own, from_pandas=True) for name, own in frame.items()})


def with_gaps():
    frame = simulated()
    frame.loc[[3, 9], "x1"] = np.nan
    frame.loc[[9, 20], "g"] = None
    return frame


TABLES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "categorical": lambda frame: frame.astype({"g": "category"}),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"g": pl.Categorical}),
    "arrow": arrow,
    "arrow batch": lambda frame: arrow(frame).combine_chunks().to_batches()[0],
    "arrow dictionary": lambda frame: arrow(frame).set_column(
        5, "g", arrow(frame)["g"].dictionary_encode()
    ),
    "arrays": lambda frame: {name: own.to_numpy() for name, own in frame.items()},
    "lists": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "structured": lambda frame: frame.to_records(),
    "masked": lambda frame: {
        **frame,
        "x1": np.ma.masked_array(frame.x1.fillna(0).to_numpy(), frame.x1.isna()),
    },
}


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_gives_the_same_fit(kind):
    frame, convert = with_gaps(), TABLES[kind]
    expected = fit(frame.dropna())
    parts = [convert(block.reset_index(drop=True)) for block in blocks(frame, 150)]
    for data in (convert(frame), parts, iter(parts)):
        model = fit(data)
        assert (model.n_obs_, model.n_dropped_) == (397, 3)
        assert_same_table(model, expected)
    predicted = expected.predict(convert(frame))
    assert list(np.flatnonzero(np.isnan(predicted))) == [3, 9, 20]
    assert_allclose(predicted[~np.isnan(predicted)], expected.predict(frame.dropna()))


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(bool),
        lambda x: x.astype(">f8"),
        lambda x: np.repeat(x, 3)[::3],
        lambda x: np.frombuffer(x.tobytes()),
        lambda x: pd.Series(x).astype("Int64"),
        lambda x: pd.Series(x).astype("boolean"),
        lambda x: [Decimal(own) for own in x],
        lambda x: pl.Series(x).cast(pl.Decimal(5, 2)),
        lambda x: x[:, None],
    ],
)
def test_every_numeric_type_is_read_as_float64(convert):
    frame = simulated()
    x = (frame.x1 > 0).to_numpy(dtype=float)
    assert_same_table(fit({**frame, "x1": convert(x)}), fit({**frame, "x1": x}))


@pytest.mark.parametrize(
    "convert",
    [
        lambda times: times,
        lambda times: times.astype("datetime64[ns]"),
        lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda times: times.dt.date,
    ],
)
@pytest.mark.parametrize("table", [lambda frame: frame, pl.from_pandas, arrow])
def test_dates_are_seconds_in_any_library(convert, table):
    frame = simulated()
    seconds = (19_000 + (200 * frame.z).round()) * 86_400
    dated = frame.assign(z=convert(pd.to_datetime(seconds, unit="s")))
    model = OnlinePLM(FORMULA, bandwidth=pd.Timedelta(days=30)).fit(table(dated))
    assert_same_table(model, OnlinePLM(FORMULA, bandwidth=30 * 86_400).fit(frame.assign(z=seconds)))
    assert model.partial_effect("s(z)").z.iloc[0] == pd.Timestamp(seconds.min(), unit="s")


@pytest.mark.parametrize(
    "declare",
    [
        lambda frame, order: frame.astype({"g": pd.CategoricalDtype(order)}),
        lambda frame, order: pl.from_pandas(frame).cast({"g": pl.Enum(order)}),
        lambda frame, order: pa.table(frame.astype({"g": pd.CategoricalDtype(order)})),
    ],
)
def test_the_baseline_is_the_first_declared_category_with_rows(declare):
    names = fit(declare(simulated(), ["unused", "c", "a", "b"])).coef_table().index
    assert list(names) == ["Intercept", "x1", "g[a]", "g[b]"]


def test_categories_that_each_chunk_declares_for_itself_are_sorted():
    frame = simulated().sort_values("g", ascending=False)
    assert_same_table(
        fit(block.astype({"g": "category"}) for block in blocks(frame, 50)), fit(frame)
    )


def test_a_level_is_the_same_as_integer_or_float():
    frame = simulated().assign(k=lambda own: own.firm % 3 * 5)
    model = fit([frame[:200], frame[200:].astype({"k": float})], "y ~ factor(k) + s(z)")
    assert list(model.coef_table().index[1:]) == ["factor(k)[5]", "factor(k)[10]"]
    assert_same_table(model, fit(frame, "y ~ factor(k) + s(z)"))


def test_arrays_need_no_formula():
    frame = simulated()
    expected = fit(frame, "y ~ x1 + x2 + s(z)")
    for columns, smooth in [(["x1", "x2", "z"], None), (["z", "x1", "x2"], [0])]:
        for X in (frame[columns], frame[columns].to_numpy(), frame[columns].to_numpy().tolist()):
            model = OnlinePLM(smooth=smooth, bandwidth=0.2).fit(X, frame.y)
            assert_allclose(model.coef_, expected.coef_)
            assert_allclose(model.predict(frame[columns].to_numpy()), expected.predict(frame))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("wages.csv", "reads no files"),
        (iter([]), "no blocks"),
        ([simulated(), 3], "not int"),
        (np.zeros(5), "two dimensions"),
        ({**simulated(), "z": [1, 2]}, "'z' has 2 rows"),
        (simulated().rename(columns={"x2": "x1"}), "2 columns named 'x1'"),
        (simulated().rename(columns={"x1": "X1"}), "no column 'x1'. Did you mean 'X1'"),
        (simulated().assign(x1=1j), "'x1' holds complex"),
    ],
)
def test_what_is_not_a_table_is_refused(data, message):
    with pytest.raises(PlmxError, match=message):
        fit(data)
