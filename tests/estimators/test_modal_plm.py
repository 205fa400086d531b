"""ModalPLM as users meet it: terms, results, and awkward input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import plmx
from plmx import ModalPLM, PlmxError
from plmx.datasets import modal_case

CASE = modal_case("gross")


@pytest.fixture
def frame():
    return CASE.sample(800, 0).assign(g=np.array(list("abc"))[np.arange(800) % 3])


@pytest.fixture(scope="module")
def model():
    return ModalPLM(CASE.formula).fit(CASE.sample(5000, 1))


@pytest.mark.parametrize(
    "terms",
    [
        "x1 + x2 + x3 + g + s(t, by=g)",
        "x2 + x3 + s(t) + s(t, by=x1)",
        "x1 + x2 + te(x3, t)",
        "s(x1) + x2 + s(x3) + s(t)",
        "0 + g + x1 + x2 + x3 + s(t, bs='cc')",
        "x1 * g + offset(x2) + x3 + s(t, bs='ps', k=9)",
        "x1 + x2 + x3 + s(t, bs='tp')",
    ],
)
def test_every_kind_of_term_resists_outliers(frame, terms):
    truth = frame[["x1", "x2", "x3"]] @ CASE.beta + CASE.g(frame)
    model = ModalPLM(f"y ~ {terms}").fit(frame)
    plain = model.least_squares(frame)
    assert plmx.rase(model.predict(frame), truth) < 0.6 * plmx.rase(plain.predict(frame), truth)


def test_bands_and_derivatives_follow_the_curve(model):
    at = np.linspace(0.05, 0.95, 19)
    curve, slope = (model.partial_effect("s(t)", at, derivative=own) for own in (0, 1))
    assert (np.abs(curve.estimate + model.intercept_ - CASE.g({"t": at})) < 4 * curve.se).all()
    assert plmx.rase(slope.estimate, 4 * np.pi * np.cos(2 * np.pi * at)) < 1
    assert (model.partial_effect("s(t)", at, simultaneous=True).upper > curve.upper).all()


def test_outliers_are_listed_worst_first():
    frame = modal_case().sample(300, 0).set_index(np.arange(300) + 1000)
    frame.loc[[1007, 1100], "y"] += [20, -30]
    frame.loc[1005, "x1"] = np.nan
    model = ModalPLM(CASE.formula).fit(frame)
    assert list(model.outliers(frame).index) == [1100, 1007]
    weights = np.exp(-((model.residuals(frame) / model.bandwidth_) ** 2) / 2)
    np.testing.assert_allclose(model.robustness_weights(frame), weights, atol=1e-100)
    assert np.isnan(weights[5])
    assert (model.n_obs_, model.n_dropped_) == (299, 1)
    with pytest.raises(PlmxError, match="below"):
        model.outliers(frame, below=5)


def test_prediction_intervals_are_short_and_cover_under_skew():
    case = modal_case("gamma")
    model, new = ModalPLM(case.formula).fit(case.sample(5000, 0)), case.sample(20_000, 1)
    interval = model.predict_interval(new, 0.9, "observation")
    assert np.mean((interval.lower < new.y) & (new.y < interval.upper)) == pytest.approx(0.9, 0.015)
    # The shortest 90% of a gamma(2) spans 3.85, and the central 90% spans 4.39.
    assert np.mean(interval.upper - interval.lower) == pytest.approx(3.85, abs=0.2)


@pytest.mark.parametrize("kind", ["mean", "observation"])
def test_intervals_widen_outside_the_range(model, kind):
    at = pd.DataFrame({"x1": 0.0, "x2": 0.0, "x3": 0.0, "t": [0.5, 2, 10]})
    interval = model.predict_interval(at, kind=kind)
    assert np.isfinite(interval.to_numpy()).all()
    assert (np.diff(interval.upper - interval.lower) > 0).all()


def test_least_squares_shares_the_basis_and_leaves_the_model(frame):
    model = ModalPLM(CASE.formula).fit(frame)
    before, plain = model.coef_, model.least_squares(frame)
    np.testing.assert_array_equal(plain.knots_["s(t)"], model.knots_["s(t)"])
    np.testing.assert_allclose(plain.residuals(frame) @ frame[["x1", "x2", "x3"]], 0, atol=1e-8)
    np.testing.assert_array_equal(model.coef_, before)
    assert "estimates the mean" in str(plain.summary())


def test_the_measures_of_accuracy():
    assert plmx.rase([1, 2], [4, 6]) == pytest.approx(np.sqrt(12.5))
    assert plmx.gmse([1, 2], [0, 0], [[2, 1], [1, 3]]) == 18
    with pytest.raises(PlmxError, match="one length"):
        plmx.rase([1, 2], [1])
    with pytest.raises(PlmxError, match="2 by 2"):
        plmx.gmse([1, 2], [0, 0], np.eye(3))


@pytest.mark.parametrize("share", [0.65, 1.0])
def test_a_majority_of_zeros_gives_zero_and_says_so(frame, share):
    frame["y"] = np.where(np.arange(800) < 800 * share, 0, np.exp(frame.x1))
    model = ModalPLM(CASE.formula).fit(frame)
    assert np.abs(model.predict(frame)).max() < 0.01
    assert np.isfinite(model.predict_interval(frame, kind="observation").to_numpy()).all()
    assert f"y is 0 in {share:.0%} of rows" in str(model.summary())


def test_a_weak_signal_survives_rounding():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    model = ModalPLM("y ~ x").fit({"x": x, "y": np.round(0.3 * x + 0.4 * noise)})
    assert model.coef_[0] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("n_rows", [600, 60_000])
def test_rare_levels_and_dummies_are_fitted_to_their_own_rows(n_rows):
    frame = modal_case().sample(n_rows, 0).assign(g="usual", dummy=0.0)
    frame.loc[:5, "g"] = ["a pair", "a pair", "single", "three", "three", "three"]
    frame.loc[:5, "y"] += [100, 200, 50, -80, -80, 500]
    frame.loc[10:14, "dummy"] = 1.0
    frame.loc[10:14, "y"] -= 70
    model = ModalPLM(CASE.formula + " + g + dummy").fit(frame)
    near = np.abs(model.residuals(frame[:15])) < 4
    assert near[0] != near[1]
    assert list(near[2:]) == [True] * 3 + [False] + [True] * 9
    # A row that is alone in its level has no residual, but it does have noise.
    assert model.predict_interval(frame[2:3]).se.iloc[0] > 0.5


def test_a_curve_for_each_level_takes_levels_of_any_size():
    rng = np.random.default_rng(0)
    frame = CASE.sample(3000, rng).assign(g=pd.Categorical(rng.geometric(0.3, 3000)))
    frame["t"] = np.round(6 * frame.t)
    model = ModalPLM("y ~ x1 + x2 + x3 + g + s(t, by=g)").fit(frame)
    np.testing.assert_allclose(model.coef_[:3], CASE.beta, atol=0.1)
    assert np.isfinite(model.predict_interval(frame).to_numpy()).all()
    assert (
        np.abs(model.least_squares(frame).residuals(frame) @ pd.get_dummies(frame.g)).max() < 1e-6
    )


@pytest.mark.parametrize("columns", [["y"], ["x1"], ["x1", "x2"], ["t"]])
@pytest.mark.parametrize("value", [1e9, 1e60])
def test_one_wild_row_does_no_harm(frame, columns, value):
    clean = ModalPLM(CASE.formula).fit(frame[1:])
    frame.loc[0, columns] = value
    np.testing.assert_allclose(ModalPLM(CASE.formula).fit(frame).coef_, clean.coef_, atol=0.03)


def test_smooths_of_few_values_shrink_and_say_so(frame):
    frame["day"], frame["holiday"] = np.arange(800) % 7, np.arange(800) % 2
    model = ModalPLM(CASE.formula + " + s(day) + s(holiday)").fit(frame)
    assert model.smooth_table().edf["s(holiday)"] == 1
    assert "day has 7 distinct values" in str(model.summary())
    assert "so it is linear" in str(model.summary())


def test_copies_of_rows_clustered_by_row_keep_their_errors_and_knots(frame):
    once = ModalPLM(CASE.formula).fit(frame)
    copies = pd.concat([frame.assign(row=frame.index)] * 4)
    model = ModalPLM(CASE.formula, cov_type="cluster", cluster="row").fit(copies)
    np.testing.assert_allclose(model.coef_table().se, once.coef_table().se, rtol=0.05)
    assert model.smooth_table().k.iloc[0] <= once.smooth_table().k.iloc[0] + 1


def test_large_fits_ignore_threads_and_keep_no_rows():
    frame = CASE.sample(300_000, 0)
    one, two = (ModalPLM(CASE.formula, n_threads=own).fit(frame) for own in (1, 2))
    pd.testing.assert_frame_equal(one.coef_table(), two.coef_table(), check_exact=True)
    assert (np.abs(one.coef_ - CASE.beta) < 4 * one.coef_table().se[1:]).all()
    saved = pickle.dumps(one)
    assert len(saved) < 1e6
    np.testing.assert_array_equal(pickle.loads(saved).predict(frame[:9]), one.predict(frame[:9]))


def test_arrays_fit_as_in_scikit_learn(frame):
    x = frame[["x1", "x2", "x3", "t"]].to_numpy()
    model = clone(ModalPLM(smooth=[3])).fit(x, frame.y.to_numpy())
    np.testing.assert_allclose(model.coef_, ModalPLM(CASE.formula).fit(frame).coef_)
    assert model.least_squares(x, frame.y).score(x, frame.y) > model.score(x, frame.y)


@pytest.mark.parametrize("solver", ["newton", "em"])
def test_an_iteration_limit_is_never_silent(frame, solver):
    with pytest.warns(plmx.ConvergenceWarning, match="max_iter=1"):
        model = ModalPLM(CASE.formula, max_iter=1, solver=solver).fit(frame)
    assert not model.converged_
    assert "did not converge" in str(model.summary())


def test_a_level_that_the_fit_has_lost_is_named_and_has_a_vast_error():
    frame = modal_case().sample(300, 0).assign(g="a")
    frame.loc[:1, "g"] = "b"
    frame.loc[:1, "y"] += [1e3, -1e3]
    with pytest.warns(plmx.ConvergenceWarning, match=r"no clear peak in g\[b\]"):
        model = ModalPLM(CASE.formula + " + g", bandwidth=20, start="least_squares").fit(frame)
    assert model.coef_table().se["g[b]"] > 1e3


@pytest.mark.parametrize(
    ("terms", "arguments", "message"),
    [
        ("x1", {"bandwidth": "modal"}, "Did you mean 'mode'"),
        ("x1", {"bandwidth": 0}, "positive number"),
        ("x1", {"bandwidth": np.nan}, "positive number"),
        ("x1", {"bandwidth": 1e-12}, "too small"),
        ("x1", {"solver": "newtn"}, "Did you mean 'newton'"),
        ("x1", {"start": "least squares"}, "Did you mean 'least_squares'"),
        ("x1", {"n_starts": 0}, "n_starts"),
        ("s(g, bs='re')", {}, r"s\(g\) asks for a penalty"),
        ("s(t, sp=2)", {}, r"s\(t\) asks for a penalty"),
        ("s(t, k=9000)", {}, "too large a k"),
        ("log(0 * x1)", {}, "row 0"),
    ],
)
def test_bad_arguments_are_named(frame, terms, arguments, message):
    with pytest.raises(PlmxError, match=message):
        ModalPLM(f"y ~ {terms}", **arguments).fit(frame)


def test_an_iterator_gives_the_fit_to_the_whole_table(frame):
    whole, parts = (
        ModalPLM(CASE.formula).fit(own) for own in (frame, iter([frame[:300], frame[300:]]))
    )
    pd.testing.assert_frame_equal(parts.coef_table(), whole.coef_table())


def test_partial_fit_and_merge_are_refused_and_nothing_is_lost(frame):
    model = ModalPLM(CASE.formula).fit(frame)
    before = model.coef_
    for call, rows in [(model.partial_fit, frame), (model.merge, model)]:
        with pytest.raises(PlmxError, match="no partial_fit or merge"):
            call(rows)
    np.testing.assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("n_values", [2, 4])
def test_a_smooth_with_one_possible_size_pays_for_no_search(frame, n_values):
    frame["d"] = np.arange(800) % n_values
    model = ModalPLM("y ~ x1 + x2 + x3 + s(d)", bandwidth=5.0).fit(frame)
    fixed = ModalPLM("y ~ x1 + x2 + x3 + s(d, k=4)", bandwidth=5.0).fit(frame)
    pd.testing.assert_frame_equal(model.smooth_table(), fixed.smooth_table())
    assert "Cross-validation" not in str(model.summary())
