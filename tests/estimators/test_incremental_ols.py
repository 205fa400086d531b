"""Blocks, merging, removal, one-pass errors and submodels."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from plmx import IncrementalOLS, PlmxError, registry
from tests.tables import assert_same_table, blocks, simulated, streamed

FORMULA = "y ~ x1 + x2*g + g:factor(u > 0)"
ERRORS = [{}, {"cov_type": "hc1"}, {"cov_type": "cluster", "cluster": "firm"}]


def test_it_is_registered():
    assert type(registry.create("incremental_ols")) is IncrementalOLS


@given(
    errors=st.sampled_from(ERRORS),
    formula=st.sampled_from([FORMULA, "y ~ x1 + x2 + z", "y ~ 0 + g + x1"]),
    n_rows=st.sampled_from([150, 40_000]),
    order=st.sampled_from(["w", "g", "y", "firm"]),
    size=st.sampled_from([1, 7, 5000]),
    cuts=st.lists(st.floats(0, 1), max_size=3),
)
def test_blocks_order_and_merging_change_nothing(errors, formula, n_rows, order, size, cuts):
    frame = simulated(n_rows).assign(x1=lambda own: own.x1 + 1e3)
    model, ordered = IncrementalOLS(formula, **errors), frame.sort_values(order)
    for start, stop in pairwise([0, *sorted(int(cut * n_rows) for cut in cuts), n_rows]):
        shard = ordered[start:stop]
        part = streamed(IncrementalOLS(formula, **errors), shard[: 30 * size], size)
        model.merge(part.partial_fit(shard[30 * size :]))
    assert_same_table(model, IncrementalOLS(formula, **errors).fit(frame))


@given(
    errors=st.sampled_from(ERRORS),
    n_rows=st.sampled_from([200, 30_000]),
    n_more=st.sampled_from([1, 50, 30_000]),
    level=st.sampled_from(["a", "A", "d"]),
    shift=st.sampled_from([0, 30]),
)
def test_update_then_remove_restores_the_fit(errors, n_rows, n_more, level, shift):
    frame, more = simulated(n_rows), simulated(n_more, 1).assign(g=level)
    more[["x1", "y", "firm"]] += shift
    more.loc[1:2, "x1"] = np.nan
    expected = IncrementalOLS(FORMULA, weights="w", **errors).fit(frame)
    model = IncrementalOLS(FORMULA, weights="w", **errors).partial_fit(frame).partial_fit(more)
    assert model.remove(more) is model
    assert_same_table(model, expected, 1e-7)
    assert (model.n_obs_, model.n_dropped_) == (n_rows, 0)
    assert model.aic_ == pytest.approx(expected.aic_)


def test_a_sliding_window():
    frame = simulated(3000)
    X, y = frame[["x1", "x2"]].to_numpy(), frame.y.to_numpy()
    model = IncrementalOLS().partial_fit(X[:200], y[:200])
    for start in range(0, 2800, 20):
        new, old = slice(start + 200, start + 220), slice(start, start + 20)
        model.partial_fit(X[new], y[new]).remove(X[old], y[old])
    assert_same_table(model, IncrementalOLS().fit(X[-200:], y[-200:]), 1e-13)


@pytest.mark.parametrize("value", [0.0, 1.0])
@pytest.mark.parametrize("n_rows", [400, 200_000])
def test_a_column_that_is_left_constant_is_aliased(value, n_rows):
    frame = simulated(n_rows).assign(flag=lambda own: np.where(own.index < 30, 1 - value, value))
    model = IncrementalOLS("y ~ x1 + flag", weights="w").fit(frame).remove(frame[:100])
    assert_same_table(model, IncrementalOLS("y ~ x1 + flag", weights="w").fit(frame[100:]))
    assert np.isnan(model.coef_[1])


def test_removal_may_leave_an_exact_line():
    frame = simulated(30).assign(y=lambda own: 2 * own.x1 + 50 * (own.index < 2))
    assert IncrementalOLS("y ~ x1").fit(frame).remove(frame[:2]).coef_ == pytest.approx([2])


def test_a_huge_outlier_is_removed_whole_or_refused():
    frame = simulated()
    model = (
        IncrementalOLS(FORMULA).fit(frame).partial_fit(outlier := frame[:1].assign(x1=1e9, y=1e9))
    )
    assert_same_table(model.remove(outlier), IncrementalOLS(FORMULA).fit(frame))
    model.partial_fit(outlier := frame[:1].assign(x1=1e20))
    before = pickle.dumps(model)
    with pytest.raises(PlmxError, match="no trustworthy digits for 'x1'"):
        model.remove(outlier)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (simulated(), "leave none"),
        (simulated()[2:], "too few"),
        (simulated(500), "not seen"),
        (simulated(3).assign(g="new"), "not seen"),
        (simulated(3).assign(y=1e3), "not seen"),
    ],
)
def test_an_impossible_removal_is_refused(rows, message):
    model = IncrementalOLS("y ~ x1 + g").fit(simulated())
    with pytest.raises(PlmxError, match=message):
        model.remove(rows)
    assert model.n_obs_ == 400


@pytest.mark.parametrize("errors", ERRORS[1:])
def test_a_removal_that_would_spoil_robust_errors_is_refused(errors):
    frame = simulated()
    model = IncrementalOLS(FORMULA, **errors).fit(frame)
    model.partial_fit(outlier := frame[:1].assign(x1=1e9, y=-1e9))
    with pytest.raises(PlmxError, match="too few correct digits"):
        model.remove(outlier)
    assert model.n_obs_ == 401


def test_forgotten_rows_cannot_be_removed():
    with pytest.raises(PlmxError, match="half_life"):
        IncrementalOLS(FORMULA, half_life=50).fit(simulated()).remove(simulated()[:5])


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, dict])
def test_small_numeric_blocks_get_every_check(convert):
    frame = simulated(600)[["x2", "y", "z", "x1", "firm"]].astype({"z": np.float32})
    frame.loc[250, "x1"] = np.nan
    model = IncrementalOLS("y ~ x1 + z + firm")
    for block in blocks(frame, 100):
        model.partial_fit(convert(block))
    for bad, message in [
        (np.inf, "inf in row 600"),
        ("a", "categories"),
        (pd.Timestamp(0), "dates"),
    ]:
        with pytest.raises(PlmxError, match=message):
            model.partial_fit(convert(frame[:5].assign(x1=bad)))
    assert (model.n_obs_, model.n_dropped_) == (599, 1)
    assert_same_table(model, IncrementalOLS(model.formula).fit(frame))


def test_small_arrays_are_copied_and_checked():
    frame = simulated(600)
    X, y, model = np.empty((100, 2)), np.empty(100), IncrementalOLS()
    for block in blocks(frame, 100):
        X[:], y[:] = block[["x1", "x2"]], block.y
        model.partial_fit(X, y)
    for arguments, message in [
        ((X[:, :1], y), "1 features"),
        ((X, y[1:]), "has 99"),
        ((X, y * 1e99), "'y'"),
    ]:
        with pytest.raises(PlmxError, match=message):
            model.partial_fit(*arguments)
    assert_allclose(model.coef_, IncrementalOLS("y ~ x1 + x2").fit(frame).coef_)


@pytest.mark.parametrize("cov_type", ["hc2", "hc3"])
def test_leverage_needs_two_passes(cov_type):
    model = IncrementalOLS(FORMULA, cov_type=cov_type)
    with pytest.raises(PlmxError, match=r'one pass cannot give\. Use "hc1"'):
        model.partial_fit(simulated())
    assert_same_table(model.fit(iter([simulated()])), clone(model).fit(simulated()))


def test_a_small_fit_can_go_on_and_a_large_one_says_why_not():
    frame = simulated()
    model = IncrementalOLS(FORMULA, cov_type="hc1").fit(frame[:200]).partial_fit(frame[200:])
    assert_same_table(model, IncrementalOLS(FORMULA, cov_type="hc1").fit(frame))
    X = np.random.default_rng(0).normal(size=(20_000, 21))
    model = IncrementalOLS(cov_type="hc1").fit(X[:, 1:], X[:, 0])
    with pytest.raises(PlmxError, match="Build the model with partial_fit"):
        model.partial_fit(X[:, 1:], X[:, 0])
    assert_same_table(model, IncrementalOLS(cov_type="hc1").partial_fit(X[:, 1:], X[:, 0]))


def test_one_pass_errors_have_a_limit_on_width():
    X = np.random.default_rng(0).normal(size=(200, 80))
    with pytest.raises(PlmxError, match="up to 2,500"):
        IncrementalOLS(cov_type="hc0").partial_fit(X, X[:, 0])


def test_one_pass_errors_that_rounding_would_spoil_are_refused():
    frame = simulated().assign(x2=lambda own: own.x2 + 1.7e9)
    model = IncrementalOLS("y ~ x2*g + x1:x2", cov_type="hc0").partial_fit(frame)
    with pytest.raises(PlmxError, match="too few correct digits"):
        model.coef_table()
    assert np.isfinite(model.submodel("~ x2*g", cov_type="classical").coef_).all()


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("right", ["x1", "1", "0 + g", "factor(u > 0):g + x2", "g*x2"])
def test_a_submodel_is_the_fit_to_the_same_rows(errors, right):
    frame, more = simulated(), simulated(100, 1)
    frame.loc[:9, "x1"] = np.nan
    full = streamed(IncrementalOLS(FORMULA, weights="w", **errors), frame, 50)
    model, expected = (
        full.submodel(f"~ {right}"),
        IncrementalOLS(f"y ~ {right}", weights="w", **errors),
    )
    assert_same_table(model, expected.fit(frame.dropna()))
    assert_allclose(model.predict_interval(more), expected.predict_interval(more))
    assert_same_table(model.partial_fit(more), expected.partial_fit(more))
    assert full.n_obs_ == 390
    assert_same_table(model.fit(more), expected.fit(more))


def test_a_submodel_of_arrays_takes_the_same_arrays():
    X, y = simulated()[["x1", "x2", "z"]].to_numpy(), simulated().y
    model = IncrementalOLS().fit(X, y).submodel("~ . - x1")
    assert_allclose(model.predict(X), IncrementalOLS().fit(X[:, ::2], y).predict(X[:, ::2]))


@pytest.mark.parametrize(
    ("formula", "cov_type", "message"),
    [
        ("y ~ z", "classical", "no term 'z'"),
        ("z ~ x1", "classical", "response"),
        ("~ x1", "hc3", "second pass"),
    ],
)
def test_a_submodel_that_needs_the_rows_is_refused(formula, cov_type, message):
    with pytest.raises(PlmxError, match=message):
        IncrementalOLS(FORMULA, cov_type=cov_type).fit(simulated()).submodel(formula)


def test_the_summary_and_plots():
    model = IncrementalOLS("y ~ x1 + g").fit(simulated())
    for part in ("least squares", "g[b]", "Adjusted R-squared", "AIC", "F(3, 396)"):
        assert part in str(model.summary())
    assert model.smooth_table().empty
    assert [ax.get_xlabel() for ax in model.plot()] == ["x1", "g"]


def test_threads_change_no_digit():
    frame = simulated(600_000)
    one, two = (
        IncrementalOLS(FORMULA, cov_type="hc3", n_threads=k).fit(frame).coef_table() for k in (1, 2)
    )
    assert one.equals(two)
