"""Levels and identifiers that are neither text nor small numbers."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import plmx
from plmx import GAM, IncrementalOLS, PlmxError
from tests.tables import blocks, simulated

FRAME = simulated(400)
SMALL = [None, *np.arange(1, 400) % 20]
YEARS = pd.to_datetime(["2020", "2021", "2022"])


def _identified(offset, dtype):
    ids = [own if own is None else offset + int(own) for own in SMALL]
    return FRAME.assign(firm=pd.Series(ids, dtype=dtype))


def _as_type(name):
    relation = duckdb.connect().from_df(_identified(2**60, "Int64"))
    return relation.project(f"* REPLACE (firm::{name} AS firm)")


LARGE = {
    "nullable": lambda: _identified(2**60, "Int64"),
    "unsigned": lambda: _identified(2**63, "UInt64"),
    "objects": lambda: _identified(2**70, object),
    "arrow": lambda: pa.table(_identified(2**60, "Int64")),
    "polars": lambda: pl.from_pandas(_identified(-(2**60), "Int64")),
    "one block has a gap": lambda: iter(blocks(_identified(2**60, "Int64"), 100)),
    "decimal": lambda: _as_type("DECIMAL(38, 0)"),
    "hugeint": lambda: _as_type("HUGEINT"),
}


@pytest.mark.parametrize("data", LARGE.values(), ids=LARGE)
@pytest.mark.parametrize(
    "model",
    [
        lambda: IncrementalOLS("y ~ x1", cov_type="cluster", cluster="firm"),
        lambda: IncrementalOLS("y ~ x1 + factor(firm)", cov_type="hc3"),
        lambda: GAM("y ~ x1 + s(firm, bs='re')"),
    ],
)
def test_identifiers_stay_distinct_past_the_digits_of_a_float(data, model, tmp_path):
    small = _identified(0, "Int64")
    model().fit(data()).save(tmp_path / "model.plmx")
    found, expected = plmx.load(tmp_path / "model.plmx"), model().fit(small)
    np.testing.assert_allclose(found.coef_table(), expected.coef_table(), 1e-6, 1e-9)
    np.testing.assert_allclose(found.predict(data()), expected.predict(small), 1e-6, 1e-9)


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table])
def test_large_integers_with_gaps_are_numbers_all_the_same(library):
    whole = pd.array([own if own is None else int(own) << 55 for own in SMALL], "Int64")
    found, expected = (
        GAM().fit(library(pd.DataFrame({"x": own})), FRAME.y)
        for own in (whole, whole.to_numpy(float, na_value=np.nan))
    )
    pd.testing.assert_frame_equal(found.smooth_table(), expected.smooth_table())


@pytest.mark.parametrize(
    "labels",
    [
        [Decimal("0.1"), Decimal("0.2"), Decimal("0.3")],
        [own.date() for own in YEARS],
        [dt.time(1), dt.time(2), dt.time(3)],
        [2**70, 2**70 + 1, 2**70 + 2],
        YEARS.as_unit("ns"),
        YEARS.tz_localize("Asia/Tokyo"),
        YEARS.to_period("Y"),
        pd.to_timedelta([1, 2, 3], "D").as_unit("ns"),
    ],
    ids=lambda labels: repr(labels[0]),
)
def test_a_category_is_known_in_a_plain_column(labels):
    codes = np.arange(400) % 2
    model = IncrementalOLS("y ~ g").fit(FRAME.assign(g=pd.Categorical.from_codes(codes, labels)))
    assert list(model.coef_table().index) == ["Intercept", f"g[{labels[1]}]"]
    for at in (None, list(labels[:2])):
        np.testing.assert_allclose(model.partial_effect("g", at).estimate, [0, model.coef_[0]])
    means = FRAME.y.groupby(codes).mean()
    np.testing.assert_allclose(model.predict({"g": list(labels[:2])}), means)
    with pytest.raises(PlmxError, match="row 2, which the fit never saw"):
        model.predict({"g": list(labels)})
