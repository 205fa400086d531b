"""Both posteriors against their formulas, and the searches against the evidence."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.stats import invgamma
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

from plmx import BayesianPLM
from plmx.datasets import surface_case
from plmx.design.correlation import Correlation, Detail
from plmx.design.interpolator import Interpolator
from plmx.design.warp import Warp
from plmx.solvers.bayes.knot_evidence import KnotEvidence
from plmx.solvers.bayes.knot_rows import KnotRows
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.process import ProcessEvidence
from plmx.solvers.bayes.rows import Rows
from tests import bayes_twins as twins
from tests.bayes_twins import AXES, KERNELS

FORMULA, SCALE = "y ~ x1 + x2 + g + s(u1, u2, u3)", np.array([0.3, 0.4, 0.5])
every_kernel = pytest.mark.parametrize("nu", KERNELS)


def sample(n_rows, seed):
    frame = surface_case("smooth").sample(n_rows, seed)
    frame["g"], frame["w"] = np.resize(list("abc"), n_rows), np.resize([0.5, 1, 3, 2], n_rows)
    return frame.assign(x1=frame.x1 + 3, y=frame.y + (frame.g == "b"))


def linear(frame):
    return np.column_stack([frame.x1, frame.x2, frame.g == "b", frame.g == "c"])


ROWS, NEW = sample(150, 0), sample(25, 1)
U, NEW_U, Y, W = (own.to_numpy() for own in (ROWS[AXES], NEW[AXES], ROWS.y, ROWS.w))
KNOTS = np.random.default_rng(2).uniform(size=(20, 3))


def fitted(nu, formula=FORMULA, **arguments):
    arguments = {"weights": "w", "length_scale": SCALE} | KERNELS[nu] | arguments
    return BayesianPLM(formula, **arguments).fit(ROWS)


def check_reconstruction(model, nu, precision, mean, n_flat, leftover):
    """Returns the twin's evidence, without the prior's determinant."""
    design = np.hstack([linear(ROWS), twins.interpolator(KNOTS, U, SCALE, nu)[0]])
    precision, mean = block_diag(np.zeros((4, 4)), precision), np.r_[np.zeros(4), mean]
    centre, scale, a, q, evidence = twins.normal_gamma(
        design, Y, W, precision, mean, n_flat, 2, 0.1
    )
    level = np.r_[np.zeros(4), W @ design[:, 4:] / W.sum()]
    lines = np.vstack([level, np.eye(24)[:4]])
    assert_allclose(model.coef_table().estimate, lines @ centre, rtol=1e-7)
    assert_allclose(model.vcov(), lines @ scale @ lines.T, rtol=1e-6, atol=1e-11)
    assert_allclose(model.knot_table().estimate, centre[4:], rtol=1e-7)
    assert_allclose(model.knot_table().se, np.sqrt(scale.diagonal()[4:]), rtol=1e-6)
    noise = invgamma(a, scale=q)
    assert_allclose(
        model.noise_interval(0.9), [noise.mean(), noise.std(), *noise.interval(0.9)], 1e-6
    )
    edf = np.trace(scale @ design.T * W @ design) * a / q - 5
    assert model.smooth_table().edf.item() == pytest.approx(edf)

    rows = twins.interpolator(KNOTS, NEW_U, SCALE, nu)[0]
    new, error, both = np.hstack([linear(NEW), rows]), np.c_[np.eye(25), -rows], np.r_[NEW_U, KNOTS]
    missed = leftover * q / a * error @ twins.correlation(both, both, SCALE, nu) @ error.T
    variance = (new @ scale @ new.T + missed).diagonal()
    assert_allclose(model.predict(NEW), new @ centre, atol=1e-7)
    assert_allclose(model.predict_interval(NEW).se ** 2, variance, rtol=1e-6)
    observed = model.predict_interval(NEW, kind="observation")
    assert_allclose(observed.se**2, variance + q / a / W.mean(), rtol=1e-6)
    return evidence


@every_kernel
def test_the_default_prior_is_a_ridge_on_the_knots_values(nu):
    Q, gaps = twins.interpolator(KNOTS, U, SCALE, nu)[1], []
    for ratio in (5.0, 80.0):
        model = fitted(nu, knots=KNOTS, signal_ratio=ratio, prior={"a": 2, "q": 0.1})
        evidence = check_reconstruction(model, nu, Q / ratio, np.zeros(20), 8, ratio)
        gaps.append(model.log_evidence_ - evidence + 16 * np.log(ratio) / 2)
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-6)


@pytest.mark.parametrize("V", [7.0, 1 + np.arange(20.0), 3 * np.eye(20) + 1], ids=np.ndim)
def test_a_given_prior_has_the_normal_gamma_posterior(V):
    mean, matrix = KNOTS[:, 0] - 2, V if np.ndim(V) == 2 else V * np.eye(20)
    model = fitted(np.inf, knots=KNOTS, prior={"mu": mean, "V": V, "a": 2, "q": 0.1})
    evidence = check_reconstruction(model, np.inf, np.linalg.inv(matrix), mean, 4, 0.0)
    assert model.log_evidence_ == pytest.approx(evidence - np.linalg.slogdet(matrix)[1] / 2)


def test_the_published_prior_with_a_fitted_mean_gives_least_squares():
    model = fitted(np.inf, knots="published", prior={"mu": "ml", "V": 0.1})
    design = np.hstack([linear(ROWS), twins.interpolator(model.knots_, U, SCALE, np.inf)[0]])
    expected = np.linalg.lstsq(design * W[:, None] ** 0.5, Y * W**0.5)[0]
    assert model.n_knots_ == 30
    assert_allclose(np.r_[model.coef_, model.knot_table().estimate], expected, atol=1e-6)


@every_kernel
@pytest.mark.parametrize("intercept", [True, False])
def test_the_process_has_its_closed_form(nu, intercept):
    formula = FORMULA if intercept else FORMULA.replace("~", "~ 0 +")
    model = fitted(nu, formula, method="gp", signal_ratio=40)
    X, new_X = (np.insert(linear(own), 0, 1, 1) for own in (ROWS, NEW))
    if not intercept:
        X, new_X = (np.c_[own[:, 1:3], 1 - own[:, 3] - own[:, 4], own[:, 3:]] for own in (X, new_X))
    b, scale, mean, spread, evidence = twins.process(X, U, Y, W, new_X, NEW_U, SCALE, nu, 40)
    own = slice(int(intercept), None)
    assert_allclose(model.coef_, b[own], rtol=1e-8)
    assert_allclose(model.vcov().iloc[own, own], scale[own, own], rtol=1e-7)
    assert_allclose(model.predict(NEW), mean, atol=1e-8)
    assert_allclose(model.predict_interval(NEW).se ** 2, spread.diagonal(), rtol=1e-7)
    assert model.log_evidence_ == pytest.approx(evidence, abs=1e-7)


@every_kernel
def test_the_process_matches_scikit_learn(nu):
    model = fitted(nu, "y ~ 0 + s(u1, u2, u3)", method="gp", signal_ratio=40, weights=None)
    # The noise variance is integrated out here, and given there.
    noise = model.noise_interval().estimate * 148 / 150
    kernel = ConstantKernel(40 * noise) * (RBF(SCALE) if nu == np.inf else Matern(SCALE, nu=nu))
    peer = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None).fit(U, Y)
    found = model.predict_interval(NEW)
    assert_allclose([found.estimate, found.se], peer.predict(NEW_U, True), rtol=0, atol=1e-6)


def held(n_rows, kind):
    frame = sample(n_rows, 3)
    if "tied" in kind:
        frame[AXES] = np.resize(frame[AXES][:301], (n_rows, 3))
    if "wide" in kind:
        frame["g"] = [f"g{row % 97}" for row in range(n_rows)]
    return BayesianPLM(FORMULA, method="gp", weights="w").partial_fit(frame)._stream.state


def test_joined_ties_and_sparse_levels_leave_the_evidence_as_it_is(monkeypatch):
    state = held(1200, "tied and wide")
    quick = KnotRows.of(state.block, state.plan)
    monkeypatch.setattr("plmx.design.ties._MOST_DISTINCT", 0)
    monkeypatch.setattr("plmx.solvers.bayes.knot_rows.FEW_LEVELS", 500)
    plain = KnotRows.of(state.block, state.plan)
    assert (quick.tied.shape, quick.width) == ((301, 103), 8)
    assert (plain.tied.shape, plain.width) == ((1200, 103), 102)
    knots, position = Correlation(2.5, SCALE, plain.points[:, :100]), np.log([*SCALE, 30])
    ours, twin = (
        KnotEvidence(own, Interpolator.of(knots), Prior(), 1, position) for own in (quick, plain)
    )
    assert ours.value == pytest.approx(twin.value, abs=1e-7)
    assert_allclose(ours.residuals, twin.residuals, atol=1e-8)
    for found, expected in zip(ours.slopes(), twin.slopes(), strict=True):
        assert_allclose(found, expected, rtol=1e-6)


@every_kernel
@pytest.mark.parametrize("kind", ["exact", "plain", "tied", "wide", "tied and wide", "two scales"])
def test_gradients_match_finite_differences(nu, kind):
    exact, prior = kind == "exact", Prior(2.0, 0.5)
    state = held(200 if exact else 1200, kind)
    rows = (Rows if exact else KnotRows).of(state.block, state.plan)
    knots, position = Correlation(nu, SCALE, rows.points[:, :100]), np.log([*SCALE, 30])
    if kind == "two scales":
        knots = replace(knots, warp=Warp(SCALE, SCALE), detail=Detail(SCALE / 3, 0.1))
        position = np.log([*SCALE, *SCALE / 3, 0.1, 30])
    evaluate = (
        partial(ProcessEvidence, rows, nu, prior)
        if exact
        else partial(KnotEvidence, rows, Interpolator.of(knots), prior, 2)
    )
    gradient, information = evaluate(position).slopes()
    steps = 1e-4 * np.eye(len(position))
    expected = [(evaluate(position + h).value - evaluate(position - h).value) / 2e-4 for h in steps]
    assert_allclose(gradient, expected, rtol=1e-5)
    assert np.linalg.eigvalsh(information).min() > 0


@pytest.mark.parametrize(
    "arguments",
    [{"knots": KNOTS}, {"method": "gp"}, {"knots": KNOTS, "prior": {"V": 300.0}}],
    ids=["reconstruction", "gp", "given prior"],
)
def test_no_nearby_length_scale_has_much_better_evidence(arguments):
    model = fitted(np.inf, length_scale=None, **arguments)
    for factor in np.exp(0.2 * np.r_[np.eye(3), -np.eye(3)]):
        other = fitted(np.inf, length_scale=model.length_scale_ * factor, **arguments)
        assert other.log_evidence_ < model.log_evidence_ + 0.1


@pytest.mark.parametrize("arguments", [{"knots": KNOTS}, {"method": "gp"}], ids=["knots", "gp"])
def test_effects_add_up_and_slopes_are_their_derivatives(arguments):
    model, term = fitted(2.5, signal_ratio=40, **arguments), "s(u1, u2, u3)"
    effect = model.partial_effect(term, ROWS).estimate
    assert W @ effect == pytest.approx(0, abs=1e-8)
    assert_allclose(model.intercept_ + linear(ROWS) @ model.coef_ + effect, model.predict(ROWS))

    slope, step = model.partial_effect(term, NEW_U[:3], "u2"), np.array([0, 1e-3, 0])
    ends = np.r_[NEW_U[:3] + step, NEW_U[:3] - step]
    upper, lower = np.split(model.partial_effect(term, ends).estimate.to_numpy(), 2)
    assert_allclose(slope.estimate, (upper - lower) / 2e-3, atol=1e-3)
    upper, lower = np.split(model.sample(20_000, at=ends)["f"][0], 2, axis=1)
    assert_allclose(slope.se, np.std(upper - lower, axis=0) / 2e-3, rtol=0.03)
