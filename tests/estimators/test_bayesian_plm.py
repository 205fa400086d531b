"""Accuracy, and taking rows in any way."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plmx import BayesianPLM, IncrementalOLS, PlmxError, load
from plmx.datasets import surface_case
from plmx.design.correlation import Correlation

CASE = surface_case("smooth")
AT = CASE.points(1000, 99)


def errors(model, case):
    """The root mean squared error of f, and the share of it that the bands cover."""
    found, f = model.predict_interval(AT), case.f(AT)
    return np.sqrt(np.mean((found.estimate - f) ** 2)), f.clip(found.lower, found.upper) == f


def scores(shape, n_rows, n_samples, **arguments):
    case, model = surface_case(shape), BayesianPLM(CASE.formula, **arguments)
    found = [errors(model.fit(case.sample(n_rows, seed)), case) for seed in range(n_samples)]
    return np.mean([own[0] for own in found]), np.mean([own[1] for own in found])


def assert_same(model, other, tolerance=1e-7):
    assert model.n_obs_ == other.n_obs_
    assert_allclose(model.coef_table().iloc[:, :2], other.coef_table().iloc[:, :2], rtol=tolerance)
    assert_allclose(model.knot_table(), other.knot_table(), rtol=tolerance, atol=tolerance)


@pytest.fixture(scope="module")
def large():
    frame = CASE.sample(80_000, 0)
    frame["g"] = np.repeat(list("cab"), [50_000, 29_990, 10])
    return frame.assign(y=frame.y + (frame.g == "c"), w=np.resize([1.0, 4.0, 0.0], len(frame)))


@pytest.mark.parametrize("shape", ["smooth", "wiggly"])
def test_the_default_is_as_close_as_the_exact_process_and_covers(shape):
    error, coverage = scores(shape, 500, 8)
    assert error < 1.1 * scores(shape, 500, 8, method="gp", kernel="gaussian")[0]
    assert 0.90 <= coverage <= 0.98


def test_a_kink_is_covered_by_choosing_a_matern_kernel():
    assert scores("kinked", 500, 6)[1] >= 0.88 > scores("kinked", 500, 6, kernel="gaussian")[1]


def test_slopes_and_noise_are_covered_when_x_depends_on_u():
    case, slopes, noise = surface_case("smooth", confounded=True), [], []
    for seed in range(150):
        model = BayesianPLM(case.formula, kernel="gaussian").fit(case.sample(300, seed))
        table, interval = model.coef_table().iloc[1:], model.noise_interval()
        slopes.append((table.lower < case.beta) & (case.beta < table.upper))
        noise.append(interval.lower < 0.01 < interval.upper)
    assert 0.92 <= np.mean(slopes) <= 0.98
    assert np.mean(noise) >= 0.9


def test_a_column_with_the_surfaces_shape_is_not_biased_by_the_prior():
    case, scores = surface_case("wiggly", confounded=True), []
    for seed in range(25):
        frame = case.sample(250, seed)
        model = BayesianPLM(case.formula, kernel="gaussian").fit(frame)
        plain = model.with_fixed_basis().set_params(signal_ratio=model.signal_ratio_).fit(frame)
        scores.append([(own.coef_[0] - 1.2) / own.coef_table().se["x1"] for own in (model, plain)])
    # Each mean has a standard error of 0.2.
    assert abs(np.mean(scores, axis=0)[0]) < 0.5 < 1 < np.mean(scores, axis=0)[1]
    assert "shares a shape with x1, and" in str(model.summary())
    assert "shares a shape" not in str(model.fit(surface_case("wiggly").sample(250, 0)).summary())


def test_freeing_one_columns_shape_does_not_bias_another():
    case, scores = surface_case("smooth", confounded=True), []
    for seed in range(150):
        model = BayesianPLM(case.formula, kernel="gaussian").fit(case.sample(500, seed))
        scores.append((model.coef_ - case.beta) / model.coef_table().se[1:])
    # Each mean has a standard error of 0.08.
    assert np.abs(np.mean(scores, axis=0)).max() < 0.25


def test_a_likeness_that_is_not_significant_does_not_bias_a_slope():
    rng, scores = np.random.default_rng(0), []
    for _ in range(150):
        f = np.sin(2 * np.pi * (u := rng.random(200)))
        x = f + rng.normal(size=200) / 2
        model = BayesianPLM(kernel="gaussian").fit(np.c_[x, u], rng.normal(f))
        scores.append(model.coef_[0] / model.coef_table().se.iloc[1])
    assert abs(np.mean(scores)) < 0.25


@pytest.mark.parametrize("length_scale", [10, 30, 100])
def test_a_shape_stays_free_under_a_very_long_length_scale(length_scale):
    rng = np.random.default_rng(0)
    model = BayesianPLM(kernel="matern", nu=2.5, length_scale=length_scale)
    for _ in range(10):
        f = (4 * (u := rng.random(300)) - 2) ** 2
        x = f + rng.normal(size=300) / 2
        y = rng.normal(x + f)
        found = model.fit(np.c_[x, u], y).coef_table().iloc[1]
        oracle = IncrementalOLS().fit(np.c_[x, u, f], y).coef_table().iloc[1]
        assert abs(found.estimate - oracle.estimate) < oracle.se
        assert_allclose(found.se, oracle.se, 0.1)


def test_a_surface_of_pure_noise_is_rejected_about_one_time_in_twenty():
    rng, model = np.random.default_rng(0), BayesianPLM(smooth=[1, 2])
    fits = (model.fit(rng.uniform(size=(200, 3)), rng.normal(size=200)) for _ in range(200))
    assert 0.02 <= np.mean([own.smooth_table().p_value.item() < 0.05 for own in fits]) <= 0.09


@pytest.mark.parametrize(
    ("n_axes", "f"),
    [
        (1, lambda u: 3 * np.sin(6 * u[:, 0]) + 0.3 * np.sin(190 * u[:, 0])),
        (3, lambda u: np.sin(60 * u[:, 1])),
        (8, lambda u: np.sin(3 * u[:, 0] * u[:, 5])),
    ],
    ids=["a ripple on a wave", "a fast wave in one axis", "idle axes"],
)
def test_detail_is_found_that_the_first_knots_cannot_show(n_axes, f):
    rng = np.random.default_rng(0)
    u = rng.uniform(size=(1500, n_axes))
    model = BayesianPLM(smooth=range(n_axes)).fit(u, f(u) + 0.1 * rng.normal(size=1500))
    assert np.std(model.predict(u) - f(u)) < 0.035


def uniform(n_axes):
    return lambda rng, n_rows: rng.uniform(size=(n_rows, n_axes))


@pytest.mark.parametrize(
    ("n_rows", "draw", "f"),
    [
        (3000, lambda rng, n: rng.lognormal(size=(n, 1)), lambda u: np.log(u[0])),
        (3000, lambda rng, n: rng.exponential(10, (n, 1)), lambda u: np.log1p(u[0])),
        (3000, lambda rng, n: rng.integers(200, size=(n, 1)), lambda u: 0.3 * np.sin(0.9 * u[0])),
        (1000, lambda rng, n: rng.integers(16, size=(n, 2)), lambda u: np.sin(2 * u).prod(0) / 3),
        (30_000, uniform(1), lambda u: np.sin(4 * u[0]) + 0.03 * np.sin(150 * u[0])),
        (1500, uniform(20), lambda u: np.sin(6 * u[0]) + np.cos(5 * u[7]) * u[11]),
    ],
    ids=["skewed", "steep at one end", "days", "a grid", "a faint ripple", "a late axis"],
)
def test_the_search_does_not_stop_at_knots_that_miss_the_surface(n_rows, draw, f):
    rng = np.random.default_rng(0)
    u = draw(rng, n_rows)
    model = BayesianPLM(smooth=range(u.shape[1])).fit(u, f(u.T) + 0.1 * rng.normal(size=n_rows))
    band, truth = model.predict_interval(u[:1000]), f(u[:1000].T)
    assert np.mean((band.lower < truth) & (truth < band.upper)) > 0.88
    assert model.noise_interval().estimate < 0.0115


def fits_to(f, draw, n_rows, n_samples, **arguments):
    """The last model, its rows, and the mean error and coverage of all at new points."""
    rng, found = np.random.default_rng(1), []
    for _ in range(n_samples):
        u, at = draw(rng, n_rows), draw(rng, 300)
        y = f(u.T) + 0.1 * rng.normal(size=n_rows)
        model = BayesianPLM(smooth=range(u.shape[1]), **arguments).fit(u, y)
        band, truth = model.predict_interval(at), f(at.T)
        found.append(
            [np.std(band.estimate - truth), np.mean(truth.clip(band.lower, band.upper) == truth)]
        )
    return model, (u, y), *np.mean(found, axis=0)


def assert_its_basis_carries_over(model, rows, path):
    model.save(path / "model.plmx")
    for other in (model.with_fixed_basis().fit(*rows), load(path / "model.plmx")):
        assert_allclose(other.predict_interval(rows[0]), model.predict_interval(rows[0]), atol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "n_axes", "n_samples", "f"),
    [
        (500, 1, 10, lambda u: 4 * np.cos(5 * u[0]) + 0.07 * np.sin(150 * u[0])),
        (1000, 1, 4, lambda u: 5 * np.sin(6 * u[0]) + 0.07 * np.sin(150 * u[0] ** 2)),
        (2000, 2, 2, lambda u: 3 * np.sin(5 * u[0]) * u[1] + 0.06 * np.sin(110 * u[1])),
        (2000, 2, 1, lambda u: 3 * np.sin(4 * u[0]) + 0.1 * np.sin(30 * (u[0] + u[1]))),
    ],
    ids=["few rows", "a chirp", "along one of two axes", "oblique"],
)
def test_a_faint_ripple_on_a_large_wave_gets_its_own_scale(n_rows, n_axes, n_samples, f, tmp_path):
    model, rows, error, coverage = fits_to(f, uniform(n_axes), n_rows, n_samples)
    assert coverage > 0.9
    assert error < 0.045
    assert model.detail_["length_scale"].min() < model.length_scale_.min() / 3
    assert "two-scale" in str(model.summary())
    assert_its_basis_carries_over(model, rows, tmp_path)
    assert model.set_params(detail=None, max_knots=100).fit(*rows).detail_ is None


def test_a_smooth_surface_keeps_one_scale_and_its_axes():
    models = [BayesianPLM(CASE.formula).fit(CASE.sample(300, seed)) for seed in range(20)]
    assert {(own.detail_, own.warp_) for own in models} == {(None, None)}


def lognormal(rng, n_rows):
    return rng.lognormal(0, 1.5, (n_rows, 2))


def test_the_length_scale_grows_along_a_long_tail_if_the_surface_flattens_there(tmp_path):
    def f(u):
        return np.log1p(u[0]) * np.tanh(u[1])

    model, rows, error, coverage = fits_to(f, lognormal, 500, 4)
    assert coverage > 0.9
    assert error < 0.25 * fits_to(f, lognormal, 500, 4, warp=None)[2]
    assert len(model.warp_) == 2
    assert "grows along the tail" in str(model.summary())
    assert_its_basis_carries_over(model, rows, tmp_path)
    assert fits_to(lambda u: np.sin(u[0] / 2), lognormal, 500, 1)[0].warp_ is None


def test_a_warp_is_not_kept_just_because_it_leads_on_the_first_knots():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        u = rng.standard_t(3, (500, 1))
        y = rng.normal(np.sin(5 * u[:, 0]), 0.5)
        chosen, plain = (BayesianPLM(warp=own).fit(u, y) for own in ("auto", None))
        assert chosen.log_evidence_ > plain.log_evidence_ - 1


def test_a_rougher_kernel_gets_the_knots_to_show_a_steep_end():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        f = 3 * np.log(u := rng.gamma(3, 1, 400))
        band = BayesianPLM().fit(u[:, None], rng.normal(f, 0.3)).predict_interval(u[:, None])
        covered.append(f.clip(band.lower, band.upper) == f)
    assert np.mean(covered) > 0.9


def test_many_rows_get_as_many_knots_as_they_can_use(large):
    small, whole = (
        BayesianPLM("y ~ x1 + x2 + g + s(u1, u2, u3)").fit(own) for own in (large[::40], large)
    )
    f, at = CASE.f(AT), AT.assign(g="a")
    assert whole.n_knots_ > small.n_knots_
    lavish = BayesianPLM(whole.formula, kernel="gaussian", n_knots=200).fit(large)
    assert np.std(whole.predict(at) - f) < 1.05 * np.std(lavish.predict(at) - f)
    assert "length scales were chosen on" in str(whole.summary())
    few = BayesianPLM(whole.formula, max_knots=20).fit(large)
    assert "knots are too few" in str(few.summary())


@pytest.mark.parametrize("method", ["reconstruction", "gp"])
def test_a_plane_is_found(method):
    frame = CASE.sample(300, 0)
    frame["y"] += frame.u1 - frame.u3 - CASE.f(frame)
    model = BayesianPLM(CASE.formula, method=method).fit(frame)
    assert np.std(model.predict(AT) - AT.u1 + AT.u3) < 0.025


def test_memory_does_not_grow_with_the_rows():
    def peak(n_blocks):
        blocks = [CASE.sample(50_000, seed) for seed in range(n_blocks)]
        tracemalloc.start()
        BayesianPLM(CASE.formula, kernel="gaussian", n_knots=40, n_threads=1).fit(blocks)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(32) < 1.1 * peak(2)


@pytest.mark.parametrize("method", ["reconstruction", "gp"])
def test_held_rows_give_one_fit_however_they_come(method):
    frame, make = CASE.sample(300, 0), lambda: BayesianPLM(CASE.formula, method=method)
    streamed = make().fit(frame[:50]).partial_fit(frame[:0]).partial_fit(frame[50:51])
    streamed.partial_fit(frame[:5] * np.nan).merge(make().fit(frame[51:]))
    assert_same(streamed, make().fit(frame))
    assert_same(pickle.loads(pickle.dumps(streamed)), streamed)
    assert streamed.n_dropped_ == 5


def test_with_the_basis_set_streams_and_merges_are_exact(large):
    whole = BayesianPLM("y ~ x1 + x2*g + s(u1, u2, u3)", weights="w").fit(large)
    streamed = whole.with_fixed_basis()
    for start in range(0, len(large), 3000):
        streamed.partial_fit(large[start : start + 3000])
    first, second = (whole.with_fixed_basis().fit(own) for own in (large[60_000:], large[:60_000]))
    for model in (streamed, first.merge(second)):
        assert_same(model, whole)
    assert len(pickle.dumps(second)) < 300_000
    twice = whole.with_fixed_basis().fit([large, large[:500]])
    assert_same(whole.merge(BayesianPLM(whole.formula, weights="w").fit(large[:500])), twice)


def test_models_with_their_own_knots_do_not_merge(large):
    first, second = (BayesianPLM(CASE.formula).fit(own) for own in (large[:40_000], large[40_000:]))
    with pytest.raises(PlmxError, match="with_fixed_basis"):
        first.merge(second)
    assert first.n_obs_ == 40_000


def read_once(model, frame):
    for start in range(0, len(frame), 5000):
        model.partial_fit(frame[start : start + 5000])
    return model


def test_fit_takes_its_knots_from_the_whole_of_an_iterator():
    frame = CASE.sample(50_000, 0).sort_values("u1")
    model = BayesianPLM(CASE.formula).fit(frame[own : own + 5000] for own in range(0, 50_000, 5000))
    assert_array_equal(model.knots_, BayesianPLM(CASE.formula).fit(frame).knots_)


def test_a_stream_that_stays_put_keeps_its_first_knots():
    frame = CASE.sample(100_000, 0)
    model, early = (read_once(BayesianPLM(CASE.formula), own) for own in (frame, frame[:40_000]))
    assert errors(model, CASE)[0] < 0.003
    assert_array_equal(model.knots_, early.knots_)
    assert_same(model, model.with_fixed_basis().fit(frame))


def test_a_sorted_stream_is_as_close_as_the_table():
    frame = CASE.sample(100_000, 0).sort_values("u2")
    assert errors(read_once(BayesianPLM(CASE.formula), frame), CASE)[0] < 0.003
    assert errors(BayesianPLM(CASE.formula).fit(frame), CASE)[0] < 0.003


@pytest.mark.parametrize("merges", [False, True])
def test_the_knots_follow_a_stream_through_time(merges):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 150_000)
    f, w = np.sin(20 * t), rng.uniform(0.5, 2, len(t))
    x, late = f + rng.normal(size=len(t)), (t > 0.6) & (rng.random(len(t)) < 0.5)
    y = x + late + f + 0.1 * rng.normal(size=len(t)) / w**0.5
    frame = pd.DataFrame({"t": 1.7e9 + 1e7 * t, "x": x, "g": np.where(late, "b", "a"), "w": w})
    frame, make = frame.assign(y=y), lambda: BayesianPLM("y ~ x + g + s(t)", weights="w")
    model, whole = make(), make().fit(frame)
    for start in range(0, len(t), 25_000):
        part = frame[start : start + 25_000]
        model = make().partial_fit(part).merge(model) if merges else model.partial_fit(part)
    found, expected = (own.predict_interval(frame[::100]) for own in (model, whole))
    assert np.std(found.estimate - expected.estimate) < 0.5 * expected.se.mean()
    assert_allclose(found.se.mean(), expected.se.mean(), rtol=0.1)
    assert_allclose(model.noise_interval(), whole.noise_interval(), rtol=1e-3)


def test_threads_change_nothing(large):
    one, three = (BayesianPLM(CASE.formula, n_threads=own).fit(large[:40_000]) for own in (1, 3))
    assert_array_equal(one.predict_interval(large), three.predict_interval(large))


def test_fixed_hyperparameters_are_kept(large):
    scale = {"u3": 0.7, "u1": 0.5, "u2": 0.6}
    model = BayesianPLM(CASE.formula, length_scale=scale, signal_ratio=50, n_knots=45).fit(large)
    assert_array_equal(model.length_scale_, [0.5, 0.6, 0.7])
    assert (model.signal_ratio_, model.n_knots_) == (pytest.approx(50), 45)


def test_the_process_refuses_too_many_rows_and_loses_nothing(large):
    model = BayesianPLM(CASE.formula, method="gp").fit(large[:100])
    for call in (model.fit, model.partial_fit):
        with pytest.raises(PlmxError, match=r"at most 8,000 rows.*reconstruction"):
            call(large)
    assert model.n_obs_ == 100


def test_many_levels_and_tied_points_give_least_squares_when_the_surface_is_flat():
    rng, frame = np.random.default_rng(0), CASE.sample(6000, 0).round(1)
    frame["g"], frame["w"] = pd.Categorical(rng.integers(600, size=6000)), rng.uniform(1, 3, 6000)
    model = BayesianPLM("y ~ x1 + g + s(u1, u2)", weights="w", signal_ratio=1e-10).fit(frame)
    plain = IncrementalOLS("y ~ x1 + g + u1 + u2", weights="w").fit(frame)
    assert_allclose(model.predict_interval(frame), plain.predict_interval(frame), atol=1e-3)
    assert_allclose(model.predict_interval(frame).se, plain.predict_interval(frame).se, rtol=1e-4)


def test_a_factor_of_many_levels_does_not_hide_the_surface():
    frame, codes = CASE.sample(8000, 0), np.arange(8000) % 700
    plain = BayesianPLM(CASE.formula).fit(frame)
    frame = frame.assign(g=pd.Categorical(codes), y=frame.y + 3 * np.sin(codes))
    model = BayesianPLM(f"{CASE.formula} + g").fit(frame)
    ours, theirs = (own.partial_effect("s(u1, u2, u3)", AT) for own in (model, plain))
    assert np.std((ours.estimate - theirs.estimate) / theirs.se) < 0.5


@pytest.mark.parametrize(
    ("method", "cuts"),
    [
        ("gp", [300]),
        ("reconstruction", [3000]),
        ("reconstruction", [500, 600]),
        ("reconstruction", [30_000, 34_000]),
    ],
)
def test_a_loaded_model_does_not_search_again(method, cuts, large, tmp_path, monkeypatch):
    model = BayesianPLM(CASE.formula, method=method)
    for start, stop in zip([0, *cuts], cuts, strict=False):
        model.partial_fit(large[start:stop])
    expected = model.predict_interval(AT)
    model.save(tmp_path / "model.plmx")
    with monkeypatch.context() as patch:
        patch.delattr("plmx.solvers.bayes.search.Tuner")
        loaded = load(tmp_path / "model.plmx")
        assert_array_equal(loaded.predict_interval(AT), expected)
    assert_same(loaded.partial_fit(large[-100:]), model.partial_fit(large[-100:]), 0)


@pytest.mark.parametrize(("nu", "scale"), [(1.5, 2.0), (2.5, 0.5)])
def test_whitening_after_the_sums_changes_only_rounding(nu, scale, large, monkeypatch):
    knots = CASE.points(5000, 1)[CASE.smooth_columns].to_numpy().T
    knots = Correlation(nu, np.ones(3), knots[:, :1]).extended(knots, 300).knots.T
    arguments = {"kernel": "matern", "nu": nu, "length_scale": scale, "knots": knots}
    late = BayesianPLM(CASE.formula, weights="w", **arguments).fit(large[:9000])
    assert late._stream.state.basis.interpolator.split
    monkeypatch.setattr("plmx.design.interpolator._MOST_GROWTH", 0)
    assert_same(late, BayesianPLM(CASE.formula, weights="w", **arguments).fit(large[:9000]))
