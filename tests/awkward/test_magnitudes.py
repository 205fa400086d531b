"""Variables and weights whose size could take the digits of a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plmx
from plmx import PlmxError
from tests.awkward.models import ALL, BAYESIAN, BLOCKWISE, GAM, OLS, ONLINE, each, table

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


@each([ONLINE, GAM, BAYESIAN])
def test_streams_and_shards_that_lose_an_interaction_say_what_to_write(model):
    advice = r"Write I\(x1 - 1[67]\d{8}"
    with pytest.raises(PlmxError, match=advice):
        model("x1*g").partial_fit(FAR).coef_table()
    with pytest.raises(PlmxError, match=advice):
        model("x1*g").fit(FAR[:100]).merge(model("x1*g").fit(FAR[100:]))
    begun = model("x1*g").merge(model("x1*g").fit(FAR[:100])).partial_fit(FAR[100:])
    assert_allclose(begun.predict(FAR), model("x1*g").fit(ROWS).predict(ROWS), atol=1e-4)


@each(ALL)
def test_one_huge_weight_pins_the_fit_to_its_row_or_is_refused(model):
    def fit(weight):
        frame = ROWS.assign(w=np.where(ROWS.index == 7, weight, 1))
        return model(weights="w").fit([frame[:100], frame[100:]]).coef_

    assert_allclose(fit(1e9), fit(1e8), atol=0.05)
    if model is OLS:
        assert_allclose(fit(1e14), fit(1e9), atol=1e-6)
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
