"""Properties of the modal fit, and its agreement with the formulas written out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from plmx import ModalPLM, gmse
from plmx.datasets import MODAL_ERRORS, modal_case
from plmx.design.blocks import Block
from plmx.passes.local import HeldRows
from plmx.solvers.modal.ascent import Climber
from plmx.solvers.modal.errors import Influence
from plmx.solvers.modal.settings import Ground

FIXED = "y ~ x1 + x2 + x3 + s(t, k=8)"
CHOSEN = modal_case().formula
samples = st.builds(
    lambda errors, seed: modal_case(errors).sample(300, seed),
    st.sampled_from(MODAL_ERRORS),
    st.integers(0, 10_000),
)


def written_out(frame, model):
    (knots,) = model.knots_["s(t)"]
    splines = BSpline.design_matrix(frame.t, np.pad(knots, 3, mode="edge"), 3).toarray()
    return np.hstack([frame[["x1", "x2", "x3"]], splines])


def slow_em(w, y, h, start, n_steps=500):
    for _ in range(n_steps):
        k = np.exp(-(((y - w @ start) / h) ** 2) / 2)
        start = np.linalg.solve(w.T * k @ w, w.T * k @ y)
    return start


@given(samples, st.sampled_from(["em", "newton"]), st.floats(0.7, 5))
def test_the_objective_never_falls(frame, solver, h):
    frame["y"] = frame.y.clip(-30, 30)
    model = ModalPLM(FIXED, bandwidth=h, solver=solver, start="least_squares").fit(frame)
    path = model.objective_path_
    assert len(path) > 1
    assert (np.diff(path) > -1e-13 * path[0]).all()
    density = np.exp(-((model.residuals(frame) / h) ** 2) / 2) / (h * np.sqrt(2 * np.pi))
    assert path[-1] == pytest.approx(density.mean(), rel=1e-7)


@given(samples)
def test_both_solvers_reach_the_same_optimum(frame):
    h = 2 * ModalPLM(FIXED).fit(frame).scale_
    newton, em = (ModalPLM(FIXED, bandwidth=h, solver=own).fit(frame) for own in ("newton", "em"))
    np.testing.assert_allclose(newton.predict(frame), em.predict(frame), atol=1e-5)
    assert newton.n_iter_ < em.n_iter_


@given(samples, st.sampled_from([1e12, np.inf]))
def test_a_very_large_bandwidth_gives_least_squares(frame, h):
    model = ModalPLM(FIXED, bandwidth=h).fit(frame)
    w = written_out(frame, model)
    np.testing.assert_allclose(model.predict(frame), w @ np.linalg.lstsq(w, frame.y)[0], atol=1e-8)


scales = st.sampled_from([-1e6, -1.0, 1e-7, 3.7, 1e9])
shifts = st.floats(-1e3, 1e3)


@settings(max_examples=25)
@given(samples, scales, shifts, scales, shifts, st.sampled_from(["efficient", "mode"]))
def test_the_fit_is_equivariant(frame, a, b, c, d, rule):
    moved = frame.assign(y=a * (frame.y + b), x1=c * (frame.x1 + d), t=abs(c) * (frame.t + d))
    first, second = (ModalPLM(CHOSEN, bandwidth=rule).fit(own) for own in (frame, moved[::-1]))
    assert second.bandwidth_ == pytest.approx(abs(a) * first.bandwidth_, rel=1e-7)
    np.testing.assert_allclose(second.predict(moved) / a - b, first.predict(frame), atol=1e-6)
    units = np.abs([a / c, a, a])
    np.testing.assert_allclose(second.coef_table().se[1:] / units, first.coef_table().se[1:], 1e-6)


def test_the_published_recipe_matches_its_formulas():
    frame = modal_case("t3").sample(400, 0)
    model = ModalPLM(FIXED, bandwidth="grid", start="least_squares", solver="em").fit(frame)
    w, y = written_out(frame, model), frame.y.to_numpy()
    start = np.linalg.lstsq(w, y)[0]
    residuals = y - w @ start
    grid = 0.5 * residuals.std(ddof=1) * 1.02 ** np.arange(101)
    u = residuals / grid[:, None]
    k = np.exp(-(u**2) / 2)
    h = grid[np.argmin(grid**2 * np.mean((u * k) ** 2, 1) / np.mean(k * (1 - u**2), 1) ** 2)]
    assert model.bandwidth_ == pytest.approx(h, rel=1e-10)
    np.testing.assert_allclose(model.coef_, slow_em(w, y, h, start)[:3], atol=1e-7)


@pytest.mark.parametrize("cov_type", ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"])
def test_the_covariance_matches_its_formula(cov_type):
    frame, n = modal_case("gross").sample(400, 1), 400
    frame["p"], frame["firm"] = np.random.default_rng(0).uniform(0.5, 2, n), np.arange(n) % 40
    cluster = "firm" if cov_type == "cluster" else None
    model = ModalPLM(FIXED, weights="p", cov_type=cov_type, cluster=cluster).fit(frame)
    w, r, p = written_out(frame, model), model.residuals(frame), frame.p.to_numpy()
    u, df = r / model.bandwidth_, n - w.shape[1]
    k = np.exp(-(u**2) / 2)
    assert np.abs((p * k * r) @ w).max() < 1e-6
    slopes = p * k * (1 - u**2)
    inverse = np.linalg.inv(w.T * slopes @ w)
    leverages = np.clip(slopes * np.sum(w @ inverse * w, axis=1), 0, 0.9)
    scores = w * (p * k * r / (1 - leverages) ** {"hc2": 0.5, "hc3": 1}.get(cov_type, 0))[:, None]
    if cluster:
        scores, sums, totals, masses = (
            own.reshape(10, 40, -1).sum(axis=0)
            for own in (scores, w * (p * k)[:, None], p * k * r, p * k)
        )
        own = np.sum(sums @ inverse * sums, axis=1, keepdims=True) / masses
        scores = 39 / 40 * (scores + sums * totals / masses * own / (1 - own))
    factor = {"hc1": n / df, "cluster": 40 / 39 * (n - 1) / df}.get(cov_type, 1)
    expected = factor * inverse @ scores.T @ scores @ inverse
    if cov_type == "classical":
        expected = p @ (k * r) ** 2 / df * p.sum() / slopes.sum() * inverse
    # The Hessian is that of the last pass, up to a thousandth of a standard error away.
    np.testing.assert_allclose(model.vcov().iloc[1:, 1:], expected[:3, :3], rtol=1e-4, atol=1e-8)


def test_a_weight_counts_as_copies_of_its_row():
    frame = modal_case("gross").sample(300, 2).assign(p=np.arange(300) % 4)
    arguments = {"bandwidth": 2.0, "knots": {"t": [0, 0.3, 0.6, 1]}}
    weighted = ModalPLM(CHOSEN, weights="p", **arguments).fit(frame)
    copied = ModalPLM(CHOSEN, **arguments).fit(frame.loc[frame.index.repeat(frame.p)])
    np.testing.assert_allclose(weighted.predict(frame), copied.predict(frame), atol=1e-7)


def test_one_step_residuals_are_near_those_of_true_refits():
    frame, h = modal_case("t3").sample(150, 3), 2.5
    model = ModalPLM(FIXED, bandwidth=h).fit(frame)
    plan, bases = model._stream.plan, model._fit.coordinates.bases
    values = {slot: frame[own.label].to_numpy() for slot, own in enumerate(plan.variables)}
    block = Block(150, values, model._stream.tally)
    surface = Ground.of(plan, block).surface(HeldRows(block), bases)
    peak = Climber(True, 100).climb(surface, np.zeros(len(surface.gram)), h)
    influence = Influence.of(surface, peak, peak.point.factored.inverse())
    losses = np.array([influence.left_out_loss(row) for row in block.pieces(1)])

    w, y = written_out(frame, model), values[0]
    start = np.linalg.lstsq(w, model.predict(frame))[0]
    refits = [slow_em(np.delete(w, i, 0), np.delete(y, i), h, start, 25) for i in range(150)]
    exact = y - np.sum(w * refits, axis=1)
    exact, fitted = (
        -(h**2) * np.expm1(-0.5 * (r / h) ** 2) for r in (exact, model.residuals(frame))
    )
    assert np.abs(losses - exact).mean() < 0.03 * np.abs(fitted - exact).mean()


def test_more_starts_find_a_higher_peak():
    frame = modal_case("leverage").sample(300, 0)
    arguments = {"bandwidth": 1.5, "start": "least_squares"}
    one, many = (ModalPLM(FIXED, n_starts=own, **arguments).fit(frame) for own in (1, 40))
    assert many.objective_path_[-1] > 1.1 * one.objective_path_[-1]
    assert abs(one.coef_[0] - 2) > 1
    assert abs(many.coef_[0] - 2) < 0.3


@pytest.mark.parametrize("solver", ["newton", "em"])
def test_a_saddle_is_not_taken_for_a_peak(solver):
    frame = pd.DataFrame({"y": np.repeat([-2.0, 2.0], 10)})
    model = ModalPLM("y ~ 1", bandwidth=1.0, start="least_squares", solver=solver).fit(frame)
    assert abs(model.intercept_) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("errors", "most"),
    [
        ("normal", 4.0),
        ("t3", 4.8),
        ("cauchy", 8.5),
        ("gross", 4.6),
        ("skewed", 8.8 * 0.8),
        ("shifted", 4.7),
        ("leverage", 4.4),
    ],
)
def test_the_slopes_are_accurate_under_each_kind_of_error(errors, most):
    """The limits are lmrob's n GMSE. The mean of 40 draws has a relative error of 13%."""
    case = modal_case(errors)
    fits = (ModalPLM(FIXED).fit(case.sample(500, seed)) for seed in range(40))
    assert 500 * np.mean([gmse(own.coef_, case.beta, case.second_moments) for own in fits]) < (
        1.4 * most
    )


def test_intervals_for_the_slopes_cover():
    case, covered = modal_case("skewed"), []
    for seed in range(400):
        table = ModalPLM(FIXED).fit(case.sample(500, seed)).coef_table()[1:]
        covered.append((table.lower < case.beta) & (case.beta < table.upper))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize(("n_rows", "n_draws"), [(500, 30), (40_000, 1)])
def test_the_guard_narrows_the_bandwidth_against_moderate_leverage(n_rows, n_draws):
    errors = []
    for seed in range(n_draws):
        frame = modal_case().sample(n_rows, seed)
        frame.loc[::10, "x1"] += 3
        model = ModalPLM(FIXED).fit(frame)
        unguarded = ModalPLM(FIXED, bandwidth=model._fit.solution.unguarded).fit(frame)
        assert ("narrowed" in str(model.summary())) == (model.bandwidth_ < unguarded.bandwidth_)
        errors.append([model.coef_[0] - 2, unguarded.coef_[0] - 2])
    with_guard, without = np.mean(np.square(errors), axis=0)
    assert with_guard < 0.36 * without


def test_only_the_mode_rule_finds_the_mode_of_skewed_errors():
    case = modal_case("gamma")
    frame, grid = case.sample(50_000, 0), case.grid()
    mode, centre = (ModalPLM(CHOSEN, bandwidth=own).fit(frame) for own in ("mode", "efficient"))
    assert abs(np.mean(mode.predict(grid) - case.g(grid))) < 0.15
    assert np.mean(centre.predict(grid) - case.g(grid)) > 0.5
    assert "estimates the mode" in str(mode.summary())
    assert "estimates a robust centre" in str(centre.summary())


@pytest.mark.parametrize("n_rows", [2000, 40_000])
def test_a_narrow_peak_in_the_curve_is_not_taken_for_outliers(n_rows):
    frame = modal_case("gross").sample(n_rows, 1)
    frame["y"] += 15 * np.exp(-(((frame.t - 0.5) / 0.015) ** 2) / 2)
    at = {"x1": [0], "x2": [0], "x3": [0], "t": [0.5]}
    assert ModalPLM(CHOSEN).fit(frame).predict(at)[0] == pytest.approx(15, abs=1)


@pytest.mark.parametrize("seed", [109, 111, 157, 295])
def test_a_tail_with_more_splines_than_rows_leaves_the_slope_sound(seed):
    rng = np.random.default_rng(seed)
    z = rng.lognormal(size=1500)
    x = np.sin(z) + rng.normal(size=1500) / 2
    rows = {"z": z, "x": x, "y": x + 2 * np.sin(z) + rng.standard_t(3, 1500)}
    assert ModalPLM("y ~ x + s(z)").fit(rows).coef_[0] == pytest.approx(1, abs=0.2)


def test_each_smooth_gets_its_own_size_and_more_rows_earn_more():
    case, sizes = modal_case("gross"), []
    for n_rows in (1000, 100_000):
        frame = case.sample(n_rows, 0)
        frame["y"] += 0.3 * np.sin(25 * frame.t)
        sizes.append(ModalPLM("y ~ x1 + x2 + s(x3) + s(t)").fit(frame).smooth_table().k)
    assert sizes[1]["s(t)"] > max(sizes[0]["s(t)"], 2 * sizes[1]["s(x3)"])


def test_the_test_of_a_zero_smooth_has_about_its_size():
    case, rejected = modal_case(), []
    for seed in range(300):
        frame = case.sample(200, seed)
        frame["y"] -= case.g(frame)
        rejected.append(ModalPLM(CHOSEN).fit(frame).smooth_table().p_value.iloc[0] < 0.05)
    # Two and a half binomial standard errors.
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.032)


@pytest.mark.parametrize("errors", ["normal", "gross"])
def test_bands_cover_when_the_size_is_cross_validated(errors):
    """The mean of 100 draws has a standard error of about 0.01."""
    case, covered = modal_case(errors), []
    for seed in range(100):
        frame, grid = case.sample(500, seed), case.grid()
        band = ModalPLM(CHOSEN).fit(frame).partial_effect("s(t)", grid.t)
        curve = case.g(grid) - case.g(frame).mean()
        covered.append((band.lower < curve) & (curve < band.upper))
    assert 0.92 < np.mean(covered) < 0.98


def test_bands_cover_in_a_stretch_that_is_far_noisier_than_the_rest():
    """The mean of 150 draws has a standard error of about 0.015."""
    at, covered = np.linspace(0.8, 0.98, 10), []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        t = rng.random(500)
        rows = {"t": t, "y": rng.normal(size=500) * np.where(t > 0.75, 5, 1)}
        band = ModalPLM("y ~ s(t)").fit(rows).predict_interval({"t": at})
        covered.append((band.lower < 0) & (band.upper > 0))
    assert np.mean(covered) > 0.88


def test_a_level_that_is_far_noisier_than_the_rest_is_fitted_steadily():
    g, squares = np.arange(400) % 4, []
    for seed in range(150):
        y = np.random.default_rng(seed).normal(size=400) * np.where(g == 3, 5, 1)
        squares.append(ModalPLM("y ~ factor(g)").fit({"g": g, "y": y}).coef_[-1] ** 2)
    # Least squares has a variance of 0.26, and h = s gives over six times that.
    assert np.mean(squares) < 3.5 * 0.26


def test_a_crowd_of_outliers_is_not_taken_for_wide_noise():
    rng = np.random.default_rng(0)
    t, y = np.linspace(0, 1, 4000), rng.normal(size=4000)
    # Just over half of the first eighth of the rows, scattered too widely to make a peak.
    y[rng.permutation(500)[:275]] += rng.uniform(-1e3, 1e3, 275)
    # These hold the efficient h near s, and a far wider one would be drawn up to them.
    y[500::5] += 5
    assert ModalPLM("y ~ s(t, k=8)").fit({"t": t, "y": y}).intercept_ == pytest.approx(0, abs=0.2)


def test_the_guard_holds_when_one_stretch_is_far_noisier():
    frame = modal_case().sample(4000, 0)
    frame["y"] += 10 * np.random.default_rng(1).normal(size=4000) * (frame.t > 0.75)
    frame.loc[::10, "x1"] += 3
    assert ModalPLM(FIXED).fit(frame).coef_[0] == pytest.approx(2, abs=0.15)
