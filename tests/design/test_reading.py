"""Missing and bad values, when fitting and when predicting."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from plmx import OnlinePLM, PlmxError
from tests.tables import FORMULA, assert_same_table, blocks, simulated


def spoilt(column, value, row=7, n_rows=400):
    frame = simulated(n_rows)
    if isinstance(value, str):
        frame[column] = frame[column].astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        (FORMULA, spoilt("x1", np.inf), "'x1' is inf in row 7"),
        (FORMULA, spoilt("z", -1e200), "'z' is -1e\\+200 in row 7"),
        ("log(u + 1) ~ s(z)", spoilt("u", -1.0), "'log\\(u \\+ 1\\)' is -inf in row 7"),
        ("y ~ sqrt(u + 1) + s(z)", spoilt("u", -2.0), "undefined in row 7"),
        ("y ~ factor(round(sqrt(u + 1))) + s(z)", spoilt("u", -2.0), "undefined in row 7"),
        (FORMULA, spoilt("w", -1.0), "weights 'w' are -1 in row 7"),
        (FORMULA, spoilt("x1", "n/a"), "'x1' holds numbers as text, such as 'n/a'"),
        (FORMULA, spoilt("z", "1,5"), "'z' holds text such as '1,5'"),
        (FORMULA, simulated().assign(x1=["1,5", "2,5"] * 200), "as text, such as '1,5'"),
        ("g ~ s(z)", simulated(), "'g' holds text"),
        ("y ~ factor(x1) + s(z)", simulated(6000), "widest term is 'factor\\(x1\\)'"),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_a_bad_value_is_named(formula, frame, message):
    with pytest.raises(PlmxError, match=message):
        OnlinePLM(formula, weights="w").fit(frame)


def test_rows_are_counted_across_blocks_and_threads():
    frame = spoilt("x2", np.inf, row=599_990, n_rows=600_000)
    frame.loc[599_000, "y"] = np.nan
    for data in (frame, blocks(frame, 70_000), iter(blocks(frame, 3000))):
        with pytest.raises(PlmxError, match="row 599990"):
            OnlinePLM(FORMULA).fit(data)


def test_missing_rows_can_be_refused():
    with pytest.raises(PlmxError, match=r"'x2' is missing .* in row 7"):
        OnlinePLM(FORMULA, missing="raise").fit(spoilt("x2", np.nan))


def test_unused_columns_have_no_effect():
    frame = simulated()
    model = OnlinePLM(FORMULA).fit(frame.assign(empty=None, id=[{"a": 1}] * 400))
    assert model.n_dropped_ == 0
    assert_same_table(model, OnlinePLM(FORMULA).fit(frame))


def test_a_level_seen_only_in_left_out_rows_gets_no_coefficient():
    frame = spoilt("y", np.nan)
    frame.loc[[7, 8], "g"] = ["0", "d"]
    frame.loc[8, "w"] = 0.0
    model = OnlinePLM("y ~ g + s(z)", weights="w").fit(frame)
    assert (model.n_obs_, model.n_dropped_) == (398, 1)
    assert_same_table(model, OnlinePLM("y ~ g + s(z)", weights="w").fit(frame.drop([7, 8])))


def test_a_column_may_not_change_its_kind():
    model = OnlinePLM(FORMULA).partial_fit(simulated())
    with pytest.raises(PlmxError, match="'x1' holds categories here, but it held numbers"):
        model.partial_fit(simulated().assign(x1="a"))
    with pytest.raises(PlmxError, match="'z' holds dates here"):
        model.predict(simulated().assign(z=pd.Timestamp("2020-01-01")))


def test_new_rows_may_come_in_any_form():
    frame = simulated()
    model = OnlinePLM("y ~ x1*g + s(z)").fit(frame)
    full = model.predict_interval(frame)
    other = frame[["z", "g", "x1"]].astype({"g": pd.CategoricalDtype(["c", "x", "b", "a"])})
    assert_allclose(model.predict_interval(other[5:6]), full[5:6], rtol=1e-11)
    assert_allclose(model.predict(blocks(other, 77)), full.estimate, rtol=1e-11)
    assert model.predict(other[:0]).shape == (0,)


def test_an_unseen_level_is_an_error_or_nan():
    frame, new = simulated(), spoilt("g", "d")
    model = OnlinePLM("y ~ g + s(z)").fit(frame)
    with pytest.raises(PlmxError, match="'g' has the level 'd' in row 7"):
        model.predict(new)
    expected = model.predict(frame)
    expected[7] = np.nan
    assert_allclose(model.predict(new, unseen="nan"), expected)


def test_chicago_drops_its_missing_rows(chicago):
    model = OnlinePLM("log(death) ~ pm10median + tmpd + s(time)").fit(chicago)
    assert (model.n_obs_, model.n_dropped_) == (4863, 251)
    assert (np.isnan(model.predict(chicago)) == chicago.pm10median.isna()).all()


def test_plasma_has_a_log_of_zero(plasma):
    row = int((plasma.betaplasma == 0).argmax())
    with pytest.raises(PlmxError, match=f"betaplasma.* row {row}"):
        OnlinePLM("log(betaplasma) ~ fiber + s(age)").fit(plasma)
