"""Rows to predict that are unlike the fitted ones."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from plmx import PlmxError
from tests.awkward.models import ALL, GAM, POISSON, SUBSAMPLED, each, table
from tests.tables import blocks

ROWS = table()
UNSEEN = ROWS.assign(g=ROWS.g.mask(ROWS.index == 7, "d"))


@cache
def fit_of(model):
    return model("x1*g").fit(ROWS)


@each(ALL)
def test_new_rows_may_come_in_any_form(model):
    fitted = fit_of(model)
    full = fitted.predict_interval(ROWS)
    other = ROWS[["z", "g", "x1"]].astype({"g": pd.CategoricalDtype(["c", "x", "b", "a"])})
    assert_allclose(fitted.predict_interval(other[5:6]), full[5:6], rtol=1e-9)
    assert_allclose(fitted.predict(blocks(other, 77)), full.estimate, rtol=1e-9)
    assert fitted.predict(other[:0]).shape == (0,)


@each(ALL)
def test_an_unseen_level_is_an_error_or_nan(model):
    fitted = fit_of(model)
    with pytest.raises(PlmxError, match="'g' has the level 'd' in row 7"):
        fitted.predict(UNSEEN)
    expected = np.where(ROWS.index == 7, np.nan, fitted.predict(ROWS))
    assert_allclose(fitted.predict(UNSEEN, unseen="nan"), expected)


@each([GAM, SUBSAMPLED, POISSON])
def test_an_unseen_group_has_the_population_value(model):
    fitted = model('x1 + s(g, bs="re")').fit(ROWS)
    own = fitted.partial_effect("s(g)", at=[ROWS.g[7]]).estimate.item()
    known, new = (fitted.predict(frame[7:8], scale="link") for frame in (ROWS, UNSEEN))
    assert own != 0
    assert_allclose(new, known - own)


@each(ALL)
def test_beyond_the_range_a_prediction_is_finite_and_less_certain(model):
    scale = {"scale": "link"} if "family" in model.arguments else {}
    at = {"z": [0.0, 1.5, 4.0, 1e4], "x1": [0.0] * 4, "g": ["a"] * 4}
    found = fit_of(model).predict_interval(at, **scale)
    assert np.isfinite(found).all(axis=None)
    assert (np.diff(found.se) > 0).all()
