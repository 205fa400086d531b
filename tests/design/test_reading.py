"""Missing and bad values, when fitting and when predicting."""

import numpy as np
import pandas as pd
import pytest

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
        ("y ~ factor(round(sqrt(u + 1))) + s(z)", spoilt("u", -2.0), "undefined in row 7"),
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
