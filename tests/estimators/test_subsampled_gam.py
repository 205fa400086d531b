import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

from plmx import GAM, ConvergenceWarning, PlmxError, SubsampledGAM
from plmx.datasets import additive_model
from plmx.solvers.subsample import METHODS

FORMULA = "y ~ x1 + s(x2)"
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module")
def data():
    frame, rng = additive_model(2).sample(3000, 0), np.random.default_rng(1)
    mean = np.exp(frame.x1 + np.sin(6 * frame.x2))
    return frame.assign(
        g=rng.choice(["a", "b", "c"], 3000),
        group=rng.integers(40, size=3000),
        w=rng.uniform(0.5, 2, 3000),
        k=rng.negative_binomial(5, 5 / (5 + mean)),
        amount=rng.gamma(4, mean / 4),
        answer=np.where(rng.random(3000) < mean / (2 + mean), "yes", "no"),
    )


def distance(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


def against_uniform(formula, draws, methods, **arguments):
    """Each method's median distance from the full fit, as a share of uniform's."""
    found = []
    for seed, data in enumerate(draws):
        full = GAM(formula, **arguments).fit(data).predict(data)
        models = (
            SubsampledGAM(formula, method=method, random_state=seed, **arguments).fit(data)
            for method in ("uniform", *methods)
        )
        found.append([distance(own.predict(data), full) for own in models])
    uniform, *others = np.median(found, axis=0)
    return np.array(others) / uniform


@pytest.mark.parametrize(("basis", "criterion"), [("", "reml"), (', bs="trunc"', "bic")])
@pytest.mark.parametrize("source", [2, 3, "bike"])
def test_matched_is_far_closer_than_uniform_and_orthogonal_no_worse(
    request, source, basis, criterion
):
    if source == "bike":
        bike = pd.read_csv(request.getfixturevalue("shared_data") / "bike_hour.csv")
        draws = [bike[:10_000].rename(columns={"cnt": "y"})] * 11
        columns = ["temp", "atemp", "hum", "windspeed"]
    else:
        model = additive_model(source)
        draws, columns = [model.sample(10_000, seed) for seed in range(11)], model.columns
    formula = "y ~ " + " + ".join(f"s({name}{basis})" for name in columns)
    matched, orthogonal = against_uniform(
        formula, draws, ["matched", "orthogonal"], criterion=criterion
    )
    assert matched < 1 / 20
    assert orthogonal < 1.25


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_matched_is_far_closer_than_uniform_with_a_link(family):
    model, rng = additive_model(3), np.random.default_rng(0)
    draws = [model.sample(10_000, rng) for _ in range(5)]
    for own in draws:
        mean = model.mean(own) - 1
        own["y"] = (
            rng.poisson(np.exp(mean)) if family == "poisson" else rng.binomial(1, expit(mean))
        )
    assert against_uniform(model.formula, draws, ["matched"], family=family) < 1 / 10


def test_variance_gains_and_matched_holds_with_skewed_covariates():
    model = additive_model(2)
    draws = [model.sample(10_000, seed, skewed=True) for seed in range(21)]
    variance, matched = against_uniform(model.formula, draws, ["variance", "matched"])
    # The long-run value, which the benchmark measures, is this bound, so other draws can fail.
    assert variance < 0.8
    assert matched < 1 / 10


@pytest.mark.parametrize("term", ["s(x1)", "s(x1, k=5)", "te(x1, x2)", "s(x1, x2)"])
def test_the_variance_rule_leaves_no_gaps_between_heaps_of_rows(data, term):
    frame = data.assign(x1=np.linspace(0, 1, 3000))
    rows = SubsampledGAM(f"y ~ {term}", n_rows=600, method="variance").fit(frame).rows_
    # Each stretch has 30 rows, of which a uniform sample would take six.
    assert len(set(rows // 30)) > 90


def test_working_weights_do_not_heap_the_rows_either():
    x = np.linspace(0, 1, 3000)
    frame = {"x": x, "y": np.random.default_rng(0).poisson(np.exp(1 + x))}
    model = SubsampledGAM("y ~ s(x)", n_rows=600, method="variance", family="poisson")
    assert len(set(model.fit(frame).rows_ // 30)) > 90


def test_the_variance_rule_sees_cycles_that_are_finer_than_its_basis(chicago):
    assert against_uniform("tmpd ~ s(time)", [chicago] * 3, ["variance"]) < 1.25


def test_matched_is_far_closer_than_uniform_with_a_level_of_three_rows():
    draws = [additive_model(3).sample(5000, seed) for seed in range(3)]
    for own in draws:
        own["g"] = np.where(own.index < 3, "rare", "usual")
        own.loc[:2, "y"] += [2, 2, -4]
    assert against_uniform("y ~ g + x1 + s(x2) + s(x3)", draws, ["matched"]) < 1 / 20


MODELS = [
    ("y ~ g + s(x1, by=g) + s(x2, by=w)", {}),
    ('y ~ te(x1, x2) + s(factor(group), bs="re")', {"criterion": "gcv"}),
    ('y ~ s(x1, k=6) + s(x2, bs="cc")', {"knots": {"x2": (0, 1)}, "weights": "w"}),
    ("y ~ x1 + I(2*x1) + s(x2) + s(I(x1 > 0.5))", {"cov_type": "cluster", "cluster": "group"}),
    ("k ~ x1 + s(x2) + offset(log(w))", {"family": "quasipoisson"}),
    ("k ~ x1 + s(x2)", {"family": "negative_binomial"}),
    ("k ~ x1 + s(x2)", {"family": "tweedie"}),
    ("amount ~ x1 + s(x2)", {"family": "gamma", "link": "log"}),
    ("answer ~ x1 + s(x2)", {"family": "binomial", "link": "probit", "cov_type": "hc1"}),
]


@pytest.mark.parametrize(("formula", "arguments"), MODELS)
def test_the_fit_is_the_gam_of_the_chosen_rows(data, formula, arguments):
    for method in "orthogonal", "variance", "uniform":
        model = SubsampledGAM(formula, n_rows=500, method=method, **arguments).fit(data)
        plain = GAM(formula, **arguments).fit(data.iloc[model.rows_])
        assert_allclose(model.predict_interval(data), plain.predict_interval(data), rtol=1e-7)


@pytest.mark.parametrize(("formula", "arguments"), MODELS)
def test_a_matched_fit_has_the_estimates_and_errors_of_the_full_fit(data, formula, arguments):
    model = SubsampledGAM(formula, n_rows=600, method="matched", **arguments).fit(data)
    full = GAM(formula, **arguments).fit(data)
    own, expected = (fit.predict_interval(data, scale="link") for fit in (model, full))
    assert 0 < distance(own.estimate, expected.estimate) < 0.15 * expected.se.mean()
    assert_allclose(own.se**2, expected.se**2 + (own.estimate - expected.estimate) ** 2, rtol=1e-6)
    assert_array_equal(model.sp_, full.sp_)
    assert model.converged_


def test_a_matched_fit_reports_its_distance(data):
    model = SubsampledGAM(FORMULA, n_rows=200, method="matched").fit(data)
    expected = distance(model.predict(data), GAM(FORMULA).fit(data).predict(data))
    assert model.distance_ == pytest.approx(expected, rel=1e-6)
    assert "chose 200 of 3,000 rows" in str(model.summary())
    assert np.isnan(model.s_value_)
    assert 0.99 < SubsampledGAM(FORMULA, n_rows=600).fit(data).s_value_ <= 1


def test_a_leverage_fit_is_weighted_and_robust(data):
    model = SubsampledGAM(FORMULA, n_rows=300, method="leverage").fit(data)
    plain = GAM(FORMULA, cov_type="hc3").fit(
        data.iloc[model.rows_], sample_weight=model.row_weights_
    )
    assert_allclose(model.coef_table(), plain.coef_table(), rtol=1e-7)


@each_method
def test_standard_errors_hold_for_the_way_that_rows_were_chosen(method):
    statistics = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        z = rng.random(1500)
        x = z + rng.standard_normal(1500)
        frame = {"x": x, "z": z, "y": rng.normal(x + np.sin(5 * z))}
        model = SubsampledGAM('y ~ x + s(z, bs="cr", k=8)', n_rows=150, method=method)
        slope = model.set_params(random_state=seed).fit(frame).coef_table().loc["x"]
        statistics.append((slope.estimate - 1) / slope.se)
    # This root mean square has a standard error of 0.06.
    assert distance(np.array(statistics), 0) == pytest.approx(1, abs=0.17)


def test_the_orthogonal_rule_does_not_shun_the_ends_of_a_linear_term():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((5000, 3)), columns=["x", "z", "y"])
    assert frame.x[SubsampledGAM("y ~ x + s(z)", n_rows=500).fit(frame).rows_].std() > 0.9


@pytest.mark.parametrize("method", ["orthogonal", "variance"])
def test_only_the_chosen_responses_are_used(data, method):
    model = SubsampledGAM(FORMULA, n_rows=200, method=method).fit(data)
    chosen = data.index.isin(model.rows_)
    for others in 1e6, np.nan, np.where(data.index % 2, np.nan, 0):
        again = (
            clone(model)
            .set_params(missing="raise")
            .fit(data.assign(y=data.y.where(chosen, others)))
        )
        assert_array_equal(again.rows_, model.rows_)
        assert_array_equal(again.predict_interval(data), model.predict_interval(data))
        assert (again.n_obs_, again.n_dropped_) == (200, 0)


@each_method
def test_rows_with_missing_values_are_dropped_and_counted(chicago, method):
    for formula in "death ~ s(time) + pm10median", "pm10median ~ s(time)":
        model = SubsampledGAM(formula, n_rows=600, method=method).fit(chicago)
        assert (model.n_obs_, model.n_dropped_) == (600, 251)
        assert chicago.pm10median[model.rows_].notna().all()
        with pytest.raises(PlmxError, match="'pm10median' is missing"):
            model.set_params(missing="raise").fit(chicago)


@each_method
def test_a_fixed_penalty_is_kept(data, method):
    for formula, sp in ("y ~ s(x1) + s(x2, sp=3)", None), ("y ~ s(x1) + s(x2)", [None, 3]):
        assert SubsampledGAM(formula, n_rows=200, method=method, sp=sp).fit(data).sp_[1] == 3


@each_method
def test_arrays_pickles_and_later_changes_to_the_data(data, method):
    x, y = data[["x1", "x2"]].to_numpy(copy=True), data.y.to_numpy(copy=True)
    model = SubsampledGAM(n_rows=200, method=method).fit(x, y)
    named = SubsampledGAM("y ~ s(x1) + s(x2)", n_rows=200, method=method).fit(data)
    x[:], y[:] = 0, 0
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.rows_, named.rows_)
    assert_allclose(loaded.predict(data[["x1", "x2"]].to_numpy()), named.predict(data))


def test_a_call_that_fails_changes_nothing(data):
    model = SubsampledGAM(FORMULA, n_rows=200).fit(data)
    before = model.predict(data)
    for call, message in [
        (lambda: model.fit(data[:199]), "200 rows were asked for"),
        (
            lambda: model.fit(data.assign(y=data.y.mask(data.index == 7, np.inf))),
            "'y' is inf in row 7",
        ),
        (lambda: model.partial_fit(data), "no partial_fit"),
        (lambda: model.merge(model), "or merge"),
    ]:
        with pytest.raises(PlmxError, match=message):
            call()
    assert_array_equal(model.predict(data), before)


@each_method
def test_an_iteration_limit_warns(data, method):
    model = SubsampledGAM("k ~ s(x2)", n_rows=200, method=method, family="poisson", max_iter=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(data)
    assert not model.converged_


@pytest.mark.parametrize("number", [2, 3])
def test_the_published_models(number):
    frame = additive_model(number).sample(50_000, 0)
    x = frame.drop(columns="y").to_numpy().T
    if number == 2:
        mean = 5 * x[0] + 4 * np.sin(2 * np.pi * x[1]) / (2 - np.sin(2 * np.pi * x[1]))
    else:
        mean = 2 * x[0] + 8 * (x[1] - 0.5) ** 3 + np.sin(2 * np.pi * x[2])
    assert distance(frame.y, mean) == pytest.approx(0.2, abs=0.003)
    assert_allclose(x.mean(axis=1), 1 / 2, atol=0.005)
    assert additive_model(number).sample(50_000, 0, True).x1.mean() == pytest.approx(
        1 / 7, abs=0.003
    )


def test_bic_does_not_settle_for_a_straight_line_in_the_published_set_up():
    formula = 'y ~ s(x1, bs="trunc") + s(x2, bs="trunc") + s(x3, bs="trunc")'
    for seed in range(10):
        model = SubsampledGAM(formula, n_rows=200, method="uniform", criterion="bic")
        assert model.fit(additive_model(3).sample(400, seed)).smooth_table().edf["s(x2)"] > 2
