"""An additive model's effects, tests and intervals."""

import numpy as np
import pytest

from plmx import GAM, PlmxError
from tests.additive import bumps, responses

FORMULA = 'poisson ~ x + g + s(a, by=g) + s(c, by=w) + te(b, o) + s(h, bs="re") + offset(o)'


@pytest.fixture(scope="module")
def frame():
    return responses()


@pytest.fixture(scope="module")
def model(frame):
    return GAM(FORMULA, family="poisson").fit(frame)


def test_effects_add_up_to_the_predictor(frame, model):
    terms = ["x", "g", "s(a):g", "te(b, o)", "s(h)"]
    total = sum(model.partial_effect(term, frame).estimate for term in terms)
    total += frame.w * model.partial_effect("s(c):w", frame).estimate + frame.o + model.intercept_
    np.testing.assert_allclose(total, model.predict(frame, scale="link"), atol=1e-10)
    np.testing.assert_allclose(np.exp(total), model.predict(frame))


def test_a_smooth_with_levels_is_found_by_each_of_its_names(model):
    every = model.partial_effect("s(a)", [0.2, 0.4])
    assert every.g.tolist() == list("ppqqrr")
    one = model.partial_effect("s(a):g[q]", [0.2, 0.4])
    np.testing.assert_allclose(one, every.drop(columns="g")[2:4])
    assert len(model.plot()) == len(model.smooth_table()) == 6


@pytest.mark.parametrize("term", ["s(a, b, k=20)", "te(a, b)", "s(a, b, c, k=20)"])
@pytest.mark.parametrize("n_rows", [300, 4000])
def test_derivatives_match_finite_differences(term, n_rows):
    frame = responses(n_rows)
    model, at = GAM(f"y ~ {term}").fit(frame), frame.iloc[:9]
    label = model.smooth_table().index[0]
    up, down = (model.partial_effect(label, at.assign(b=at.b + h)).estimate for h in (1e-6, -1e-6))
    slope = model.partial_effect(label, at, derivative="b").estimate
    np.testing.assert_allclose(slope, (up - down) / 2e-6, atol=1e-5)


@pytest.mark.parametrize("term", ["s(a)", 's(a, bs="cc", k=10)', 's(h, bs="re")'])
def test_a_smooth_of_noise_is_rejected_about_one_time_in_twenty(term):
    rng, model = np.random.default_rng(0), GAM(f"y ~ {term}")
    columns = {"a": rng.random(200), "h": rng.integers(0, 10, 200)}
    tables = [model.fit(columns | {"y": y}).smooth_table() for y in rng.normal(size=(300, 200))]
    # 2.5 standard errors either side.
    assert 0.018 < np.mean([table.p_value.iloc[0] < 0.05 for table in tables]) < 0.082


def test_a_simultaneous_band_holds_the_whole_curve():
    rng, covered = np.random.default_rng(0), []
    x, grid = rng.random(1000), np.linspace(0, 1, 30)
    for y in rng.normal(bumps(x), 2, (60, 1000)):
        model = GAM("y ~ s(x)").fit({"x": x, "y": y})
        bands = [model.partial_effect("x", grid, simultaneous=own) for own in (False, True)]
        truth = bumps(grid) - bumps(x).mean()
        covered.append([((band.lower < truth) & (truth < band.upper)).all() for band in bands])
    pointwise, simultaneous = np.mean(covered, axis=0)
    assert pointwise < 0.7
    assert simultaneous > 0.88
    with pytest.raises(PlmxError, match="is linear"):
        GAM("y ~ x").fit({"x": x, "y": y}).partial_effect("x", simultaneous=True)


@pytest.mark.parametrize(
    ("response", "arguments"),
    [
        ("y", {}),
        ("gamma", {"family": "gamma", "link": "log"}),
        ("tweedie", {"family": "tweedie"}),
        ("poisson", {"family": "quasipoisson"}),
        ("spread", {"family": "negative_binomial"}),
    ],
)
def test_intervals_hold_new_observations(response, arguments):
    frame = responses(6000)
    formula = f'{response} ~ x + g + te(a, b, k=c(7, 4), by=g) + s(h, bs="re")'
    model = GAM(formula, **arguments).fit(frame.iloc[:3000])
    new = frame.iloc[3000:]
    found, y = model.predict_interval(new, 0.9, "observation"), new[response]
    # A bound that is an atom, as a count is, may hold more than its share.
    assert np.mean((found.lower < y) & (y < found.upper)) < 0.92
    assert np.mean((found.lower <= y) & (y <= found.upper)) > 0.88
    mean = model.predict_interval(new)
    assert ((mean.lower < mean.estimate) & (mean.estimate < mean.upper)).all()


def test_clusters_of_copies_give_the_original_errors(frame):
    robust = GAM("y ~ x + s(a)", cov_type="hc1").fit(frame)
    copies = frame.loc[frame.index.repeat(4)].reset_index()
    clustered = GAM("y ~ x + s(a)", cov_type="cluster", cluster="index").fit(copies)
    np.testing.assert_allclose(clustered.coef_table().se, robust.coef_table().se, rtol=0.05)


def test_a_basis_that_is_large_enough_passes_its_check(model):
    check = model.basis_check()
    assert len(check) == 5
    assert check.p_value.min() > 0.005
    np.testing.assert_allclose(check.k_index, 1, atol=0.2)
