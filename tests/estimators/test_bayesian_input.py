"""Awkward rows and bad arguments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from plmx import BayesianPLM, PlmxError
from plmx.datasets import surface_case

CASE = surface_case("smooth")
ROWS = CASE.sample(200, 0)


@pytest.fixture(params=["reconstruction", "gp"])
def fit(request):
    def fit(frame, formula=CASE.formula, **arguments):
        return BayesianPLM(formula, method=request.param, **arguments).fit(frame)

    return fit


def assert_finite(model, frame):
    assert np.isfinite(model.predict_interval(frame)).all(axis=None)
    assert np.isfinite(model.knot_table()).all(axis=None)
    assert all(np.isfinite(own).all() for own in model.sample(10).values())
    assert "Smooths" in str(model.summary())


def test_units_offsets_and_dates_change_nothing(fit):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS.u3 * 400, "D")
    moved = ROWS.assign(x1=ROWS.x1 + 1.7e9, u1=ROWS.u1 * 1e-9, u2=ROWS.u2 * 1e3 + 1.7e9, u3=times)
    plain, model = fit(ROWS), fit(moved.assign(y=ROWS.y * 1e6, w=1e-8), weights="w")
    assert_allclose(model.coef_, plain.coef_ * 1e6, rtol=1e-5)
    assert_allclose(model.predict_interval(moved), plain.predict_interval(ROWS) * 1e6, atol=50)
    assert_allclose(model.length_scale_, plain.length_scale_ * [1e-9, 1e3, 400 * 86400], rtol=1e-3)
    assert model.knot_table().u3.dtype.kind == "M"
    assert_allclose(model.with_fixed_basis().fit(moved.assign(w=1.0)).coef_, plain.coef_, 1e-4)


def test_an_axis_near_the_least_size_is_fitted(fit):
    tiny = ROWS.assign(u1=ROWS.u1 * 1e-69)
    assert_allclose(fit(tiny).predict(tiny), fit(ROWS).predict(ROWS), atol=0.03)


def test_columns_that_are_spanned_are_aliased(fit):
    frame = ROWS.assign(twin=2 * ROWS.x1, flat=0.1)
    model = fit(frame, "y ~ x1 + twin + flat + u1 + I(u2^2) + x2 + s(u1, u2, u3)")
    assert list(model.coef_table().estimate.dropna().index) == ["Intercept", "x1", "x2"]
    assert_allclose(model.predict(frame), fit(ROWS).predict(ROWS), atol=1e-7)


def test_a_constant_axis_is_left_out(fit):
    frame = ROWS.assign(u3=0.1)
    model = fit(frame)
    assert_allclose(
        model.predict(frame), fit(frame, "y ~ x1 + x2 + s(u1, u2)").predict(frame), atol=1e-6
    )
    assert "u3 is constant" in str(model.summary())
    assert_finite(model, ROWS)


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_few_distinct_values_give_about_their_means(fit, count):
    day = np.arange(200) % count
    frame = ROWS.assign(day=day, y=ROWS.y - CASE.f(ROWS) + np.cos(2 * day))
    model = fit(frame, "y ~ x1 + x2 + s(day)")
    assert_allclose(model.predict(frame.assign(x1=0, x2=0)), np.cos(2 * day), atol=0.06)
    assert model.smooth_table().edf.item() < count - 0.999
    if model.method != "gp":
        assert f"has {count} knot(s), one at each" in str(model.summary())
    assert_finite(model, frame)


@pytest.mark.parametrize(
    "frame",
    [
        pd.concat([ROWS[:60]] * 3),
        ROWS.assign(u2=ROWS.u1),
        ROWS.assign(u2=ROWS.u1 + 1e-9 * ROWS.u2),
        ROWS.assign(u1=ROWS.u1.mask(ROWS.index == 7, 1e12)),
        ROWS.assign(y=0.0),
        ROWS.assign(y=0.3),
        ROWS.assign(y=ROWS.x1 - ROWS.u2),
        ROWS[:9],
    ],
    ids=["repeats", "twin axes", "near twins", "outlier", "zero", "constant", "plane", "nine"],
)
def test_degenerate_rows_give_a_finite_fit(fit, frame):
    model = fit(frame)
    assert_finite(model, frame)
    assert np.std(model.residuals(frame)) < 0.4


@pytest.mark.parametrize("n_copies", [10, 200, 600])
def test_copied_rows_are_not_taken_for_a_lack_of_noise(fit, n_copies):
    case = surface_case("wiggly")
    frame, at = case.sample(200, 0), case.points(500, 1)
    plain, model = fit(frame), fit(frame.iloc[np.arange(200 + n_copies) % 200])
    assert model.n_obs_ == 200 + n_copies
    assert_allclose(model.noise_interval().estimate, plain.noise_interval().estimate, rtol=0.1)
    assert np.std(model.predict(at) - plain.predict(at)) < 0.02


def test_responses_that_agree_by_chance_are_not_copies(fit):
    rng, day = np.random.default_rng(0), np.arange(400) % 50
    frame = pd.DataFrame({"day": day, "y": rng.poisson(2 + np.sin(day / 5))})
    jittered = frame.assign(y=frame.y + 1e-9 * rng.normal(size=400))
    found, expected = (fit(own, "y ~ s(day)").predict(frame) for own in (frame, jittered))
    assert_allclose(found, expected, atol=1e-6)


def test_one_wild_value_does_not_hide_the_surface(fit):
    frame = surface_case("wiggly").sample(400, 0)
    wild = fit(frame.assign(u1=frame.u1.mask(frame.index == 7, 1e9)))
    assert wild.noise_interval().estimate < 1.2 * fit(frame).noise_interval().estimate


def test_noise_free_rows_are_all_but_interpolated(fit):
    model = fit(ROWS.assign(y=ROWS.x1 + CASE.f(ROWS)))
    at = CASE.points(100, 1)
    assert_allclose(model.coef_, [1, 0], atol=1e-4)
    assert_allclose(model.predict(at), CASE.f(at), atol=0.01)
    assert "free of noise" in str(model.summary())
    assert_finite(model, at)


def test_the_callers_rows_are_not_kept(fit):
    columns = {name: own.to_numpy(copy=True) for name, own in ROWS[:150].items()}
    model = fit(columns)
    columns["u1"][:] = 0
    assert_allclose(model.partial_fit(ROWS[150:]).coef_, fit(ROWS).coef_)


def test_too_many_axes_are_refused():
    with pytest.raises(PlmxError, match="51 variables"):
        BayesianPLM(smooth=range(51)).fit(np.eye(51), np.ones(51))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "matren"}, "Did you mean 'matern'"),
        ({"method": "reconstruct"}, "Did you mean 'reconstruction'"),
        ({"kernel": "gaussian", "nu": 1.5}, "Matern"),
        ({"nu": 0.5}, "nu=0.5"),
        ({"n_knots": 0}, "n_knots must be"),
        ({"n_knots": 1e6}, "the most is 4,000"),
        ({"n_knots": "atuo"}, "Did you mean 'auto'"),
        ({"knots": np.zeros((2, 3))}, "same point twice"),
        ({"knots": [0.1, 0.2]}, "knots= needs a table"),
        ({"knots": np.diag([1, 1, np.nan])}, "none missing"),
        ({"knots": np.eye(3), "n_knots": 4}, "holds 3"),
        ({"n_knots": 20, "method": "gp"}, "has no knots"),
        ({"length_scale": [1, 2]}, "each of the 3"),
        ({"length_scale": {"u11": 1}}, "Did you mean 'u1'"),
        ({"signal_ratio": -1}, "positive"),
        ({"warp": "atuo"}, "Did you mean 'auto'"),
        ({"warp": (0, 1)}, "must map variables"),
        ({"warp": {"u11": (0, 1)}}, "Did you mean 'u1'"),
        ({"warp": {"u1": (0, 0)}}, "positive width"),
        ({"warp": {"u1": (0, 1)}, "method": "gp"}, "no warp or detail"),
        ({"detail": {"share": 1}}, "must be a mapping of"),
        ({"detail": {"length_scale": 1, "share": None}}, "share.* must be a positive"),
        ({"detail": {"length_scale": [1, 2], "share": 1}}, "detail.*each of the 3"),
        ({"detail": {"length_scale": 1, "share": 1}}, "needs a given kernel"),
        ({"prior": 3}, "mapping"),
        ({"prior": {"v": 1}}, "Did you mean 'V'"),
        ({"prior": {"mu": 1}}, "needs prior"),
        ({"prior": {"a": -1}}, "negative"),
        ({"prior": {"V": [1, 2]}}, "give knots= or n_knots="),
        ({"prior": {"V": [1, 2]}, "n_knots": 3}, "for 3 knots"),
        ({"prior": {"V": np.ones(300)}, "n_knots": 300}, "only 200 distinct"),
        ({"prior": {"V": [[1, 2], [2, 1]]}, "n_knots": 2}, "positive definite"),
        ({"prior": {"V": 1}, "signal_ratio": 1}, "not both"),
        ({"formula": "y ~ s(u1) + s(u2)"}, "one smooth"),
        ({"formula": "y ~ s(u1, k=5)"}, "no options"),
        ({"formula": "y ~ s(u1, by=x1)"}, "no options"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(PlmxError, match=message):
        BayesianPLM(**{"formula": CASE.formula} | arguments).fit(ROWS)
