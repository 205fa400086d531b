"""Variables and weights whose size could take the digits of a fit."""

from functools import reduce

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import plmx
from plmx import PlmxError
from tests.awkward.models import (
    ALL,
    BAYESIAN,
    BLOCKWISE,
    GAM,
    MODAL,
    OLS,
    ONLINE,
    POISSON,
    STREAMING,
    SUBSAMPLED,
    each,
    table,
)

ROWS = table().assign(x1=lambda own: (own.x1 * 1024).round() / 1024)
FAR = ROWS.assign(x1=ROWS.x1 + 1.7e9, h=ROWS.firm % 2 == 0)


@each(ALL)
def test_sizes_that_would_underflow_are_refused(model):
    for column, message in ("x1", "'x1' varies"), ("z", "'z' varies"), ("w", "Every weight"):
        with pytest.raises(PlmxError, match=message), np.errstate(all="ignore"):
            model(weights="w").fit(ROWS.assign(**{column: ROWS[column] * 1e-210})).coef_table()


@each(ALL)
@pytest.mark.parametrize("linear", ["x1*g", "g + x1:g", "x1*x2"])
def test_an_offset_changes_no_slope_of_an_interaction(model, linear):
    # Every row is kept, since rounding may choose between subsamples.
    fitted, expected = (model(linear).fit(own[:200]) for own in (FAR, ROWS))
    slopes = [own.coef_table().filter(like="x1", axis=0) for own in (fitted, expected)]
    assert_allclose(*slopes, rtol=1e-4, atol=1e-6)
    found = fitted.predict_interval(FAR)
    assert_allclose(found, expected.predict_interval(ROWS), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("linear", ["x1*g*factor(h)", "g + x1:g", "x1*x2*g", "g*factor(h)/x1"])
def test_coefficients_are_those_of_the_formula_as_written(linear):
    frame = FAR.assign(x1=ROWS.x1 + 1e6, x2=(4 * FAR.x2).round() / 4 - 100)
    fitted, exact = (own(f"y ~ {linear}").fit(frame) for own in (plmx.GAM, plmx.IncrementalOLS))
    assert_allclose(fitted.coef_table(), exact.coef_table(), rtol=1e-5)


def test_effects_draws_and_files_follow_the_formula_as_written(tmp_path):
    fitted = BAYESIAN("x1*g").fit(FAR)
    coefficients, at = fitted.coef_table(), {"x1": [2.0], "g": ["b"]}
    effect = fitted.partial_effect("x1:g", at).estimate.item()
    assert effect == pytest.approx(2 * coefficients.estimate["x1:g[b]"])
    draws = fitted.sample(2000)
    for name, own in coefficients.iterrows():
        assert abs(draws[name].mean() - own.estimate) < 0.1 * own.se
    fitted.save(tmp_path / "model")
    assert_allclose(plmx.load(tmp_path / "model").predict(FAR), fitted.predict(FAR))


@pytest.mark.parametrize("cov_type", ["hc1", "hc3"])
def test_an_offset_changes_no_robust_error_of_an_interaction(cov_type):
    fitted, expected = (OLS("x1*g", cov_type=cov_type).fit(own) for own in (FAR, ROWS))
    assert_allclose(fitted.predict_interval(FAR), expected.predict_interval(ROWS), atol=1e-4)


@pytest.mark.parametrize(("linear", "offset"), [("x1*x2*g", 1e5), ("x1*x2", 1.7e9)])
def test_least_squares_does_not_call_a_lost_slope_aliased(linear, offset):
    with pytest.raises(PlmxError, match=r"Write I\(x1 - "):
        OLS(linear).fit(ROWS.assign(x1=ROWS.x1 + offset, x2=ROWS.x2 + offset)).coef_table()


def timed(n_rows, hours, start=1.7e9):
    """Rows in order of the timestamp x1, and the same rows with x1 counted from the start."""
    frame = table(n_rows).sort_values("x1", ignore_index=True)
    near = frame.assign(x1=((frame.x1 - frame.x1.min()) / np.ptp(frame.x1) * 3600 * hours).round())
    return near.assign(x1=near.x1 + start), near


def cut(frame, n_parts):
    size = len(frame) // n_parts
    return [frame[start : start + size] for start in range(0, len(frame), size)]


def merge_all(models):
    return reduce(lambda total, own: total.merge(own), models)


WAYS = {
    "stream": lambda new, parts: reduce(lambda own, part: own.partial_fit(part), parts, new()),
    "iterator": lambda new, parts: new().fit(iter(parts)),
    "fitted shards": lambda new, parts: merge_all(new().fit(own) for own in parts),
    "streamed shards": lambda new, parts: merge_all(
        [new(), *(new().partial_fit(own) for own in parts)]
    ),
    "fit, then stream": lambda new, parts: new().fit(parts[0]).partial_fit(pd.concat(parts[1:])),
}


def assert_same_slopes(fitted, expected):
    """To a hundredth of a standard error, since a range of 40 hours is summed about zero."""
    found, table = (own.coef_table().filter(like="x1", axis=0) for own in (fitted, expected))
    assert ((found.estimate - table.estimate).abs() < 0.01 * table.se).all()
    assert_allclose(found.se, table.se, rtol=0.01)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hours", [0.2, 40])
@pytest.mark.parametrize(
    ("model", "n_rows"),
    [(own, 300) for own in STREAMING] + [(ONLINE, 70_000), (GAM, 70_000)],
    ids=lambda own: getattr(own, "label", own),
)
def test_streams_and_shards_keep_an_interaction_with_a_timestamp(model, n_rows, hours, way):
    # The rows pass a multiple of 2^17, and so lie between different round origins.
    far, near = timed(n_rows, hours, 12_970 * 2.0**17 - 400)
    fitted, expected = (WAYS[way](lambda: model("x1*g"), cut(own, 4)) for own in (far, near))
    assert_same_slopes(fitted, expected)
    found, table = fitted.predict(far[::50]), expected.predict_interval(near[::50])
    assert ((found - table.estimate).abs() < 0.01 * table.se).all()


@each([ONLINE, GAM, BAYESIAN])
def test_saved_shards_keep_an_interaction_with_a_timestamp(model, tmp_path):
    def reloaded(part):
        model("x1*g").fit(part).save(tmp_path / "model")
        return plmx.load(tmp_path / "model")

    far, near = timed(300, 0.2)
    expected = WAYS["fitted shards"](lambda: model("x1*g"), cut(near, 2))
    assert_same_slopes(merge_all(map(reloaded, cut(far, 2))), expected)


@each([ONLINE, GAM])
def test_a_stream_of_single_rows_keeps_an_interaction_with_a_timestamp(model):
    far, near = timed(100, 0.1)
    fitted = WAYS["stream"](lambda: model("x1*g"), [far[:0], *cut(far, 100)])
    assert_same_slopes(fitted, model("x1*g").fit(near))


@each([ONLINE, GAM, MODAL, POISSON, SUBSAMPLED])
def test_queries_and_dask_frames_keep_an_interaction_with_a_timestamp(model):
    far, near = timed(200, 0.1)
    expected = model("x1*g").fit(near)
    with dask.config.set(scheduler="synchronous"):
        for source in pl.from_pandas(far).lazy(), dd.from_pandas(far, npartitions=2):
            assert_same_slopes(model("x1*g").fit(source), expected)


def test_a_stream_that_grows_wide_goes_back_to_one_summary():
    far, _ = timed(300, 40)
    model = ONLINE("x1*g").partial_fit(far[:20])
    assert model._spares
    assert not model.partial_fit(far[20:])._spares


def test_an_interaction_without_its_lower_terms_says_what_to_write():
    with pytest.raises(PlmxError, match=r"Write I\(x1 - 1[67]\d{8}"):
        GAM("x1:g + g:factor(h)").fit(FAR).coef_table()


@each(ALL)
def test_one_huge_weight_pins_the_fit_to_its_row_or_is_refused(model):
    def fit(weight):
        frame = ROWS.assign(w=np.where(ROWS.index == 7, weight, 1))
        # No finite predictor would pin a probability to 0 or 1.
        frame.loc[7, "event"] = 0.6
        return model(weights="w").fit([frame[:100], frame[100:]]).coef_

    assert_allclose(fit(1e9), fit(1e8), atol=0.05)
    if model is OLS:
        assert_allclose(fit(1e14), fit(1e9), atol=1e-6)
        assert_allclose(fit(1e24), fit(1e9), atol=1e-4)
        for weight in 1e30, 1e60:
            with pytest.raises(PlmxError, match="Cap the weights"):
                fit(weight)
    else:
        with pytest.raises(PlmxError, match="Cap the weights"):
            fit(1e14)


@each([own for own in ALL if own.has_smooths and own is not BLOCKWISE])
def test_a_constant_smooth_variable_may_be_huge(model):
    far, near = (ROWS.assign(z=own) for own in (1.7e18, 0.0))
    assert_allclose(model().fit(far).predict(far), model().fit(near).predict(near), atol=1e-6)


def test_a_lattice_that_rounding_would_empty_is_refused():
    far = ROWS.assign(z=1.7e18)
    with pytest.raises(PlmxError, match="too far apart along 'z'"):
        BLOCKWISE().fit(far).predict(far)
