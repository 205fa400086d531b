"""Accuracy, ridge and forgetting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from plmx import IncrementalOLS, PlmxError, TooFewRowsError
from tests.nist import PROBLEMS, read_problem
from tests.tables import blocks, simulated, streamed

FORMULA = "y ~ x1 + x2*g"


def design(frame):
    b, c = 1.0 * (frame.g == "b"), 1.0 * (frame.g == "c")
    return np.column_stack([b * 0 + 1, frame.x1, frame.x2, b, c, frame.x2 * b, frame.x2 * c])


def estimates(model):
    return model.coef_table().estimate.to_numpy()


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("feed", ["whole", "blocks", "shards"])
def test_nist(shared_data, name, feed):
    formula, frame, certified = read_problem(shared_data / "nist", name)
    model, digits = IncrementalOLS(formula), {"Filip": 6.5, "Wampler5": 5.5}.get(name, 7)
    if feed == "shards":
        for block in blocks(frame, 7):
            model.merge(IncrementalOLS(model.formula).fit(block))
    else:
        model = streamed(model, frame, 7) if feed == "blocks" else model.fit(frame)
    assert_allclose(estimates(model), certified[:, 0], rtol=10**-digits)
    assert_allclose(model.coef_table().se, certified[:, 1], rtol=10**-digits, atol=1e-13)


@pytest.mark.parametrize("n_rows", [400, 100_000])
@pytest.mark.parametrize("cov_type", ["classical", "hc1", "cluster"])
@pytest.mark.parametrize("once", [False, True])
def test_a_mean_of_1e9_changes_no_slope(n_rows, cov_type, once):
    frame = simulated(n_rows).assign(x1=lambda own: own.x1 + 1e9)
    arguments = {"cov_type": cov_type, "cluster": "firm" if cov_type == "cluster" else None}
    moved, plain = (
        IncrementalOLS(FORMULA, weights="w", **arguments)
        .fit(iter([own]) if once else own)
        .coef_table()
        for own in (frame, frame.assign(x1=frame.x1 - 1e9))
    )
    assert_allclose(moved.estimate[1:], plain.estimate[1:], rtol=1e-9)
    assert_allclose(moved.se[1:], plain.se[1:], rtol=1e-6)


@pytest.mark.parametrize("n_rows", [400, 100_000])
def test_an_offset_changes_no_slope_of_an_interaction(n_rows):
    frame = simulated(n_rows).assign(x2=lambda own: own.x2 + 1.7e9)
    moved, plain = (
        IncrementalOLS(FORMULA).fit(own) for own in (frame, frame.assign(x2=frame.x2 - 1.7e9))
    )
    assert_allclose(
        estimates(moved)[[1, 2, 5, 6]], estimates(plain)[[1, 2, 5, 6]], rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("offset", [2000, 1e6, 1e9])
def test_an_interaction_with_an_offset_in_blocks_of_one_level(offset):
    frame = simulated(200_000).assign(x2=lambda own: own.x2 + offset)
    moved = IncrementalOLS(FORMULA).fit([own for _, own in frame.groupby("g")])
    plain = IncrementalOLS(FORMULA).fit(frame.assign(x2=frame.x2 - offset))
    assert_allclose(
        estimates(moved)[[1, 2, 5, 6]], estimates(plain)[[1, 2, 5, 6]], rtol=0, atol=1e-9
    )


@pytest.mark.parametrize("cov_type", ["classical", "hc1"])
def test_an_exact_fit_tests_nothing(cov_type):
    frame = simulated()
    model = IncrementalOLS("y ~ x1 + z", cov_type=cov_type).fit(frame.assign(y=2 * frame.x1 + 1))
    assert_allclose(estimates(model), [1, 2, 0], atol=1e-14)
    assert model.coef_table().p_value.isna().all()
    assert "exact" in str(model.summary())
    assert np.isnan(IncrementalOLS("y ~ x1", weights="w").fit(frame.assign(y=0.3)).r_squared_)


def test_weights_too_small_to_square_are_refused():
    with pytest.raises(PlmxError, match="too small"):
        IncrementalOLS(FORMULA, weights="w", cov_type="hc1").fit(
            simulated().assign(w=1e-170)
        ).coef_table()


def test_hard_blocks_of_many_rows_keep_their_digits():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 3))
    X[:50_000, 1] = X[:50_000, 0] + 1e-9 * X[:50_000, 1]
    X[-1] = 1e7
    noise = 1e-7 * rng.normal(size=len(X))
    model = IncrementalOLS()
    for rows in np.split(np.arange(len(X)), 4):
        model.partial_fit(X[rows], X[rows] @ [1, 2, 3] + noise[rows])
    expected = IncrementalOLS().fit(X, noise)
    assert_allclose(model.coef_ - [1, 2, 3], expected.coef_, atol=1e-13)
    assert model.residual_sd_ == pytest.approx(expected.residual_sd_, rel=1e-6)


@pytest.mark.parametrize("n_rows", [400, 100_000])
def test_aliased_columns(n_rows):
    frame = simulated(n_rows).assign(
        mix=lambda own: 0.1 * own.x1 - own.x2 / 3,
        one=0.3,
        time=lambda own: own.u + 1.7e9,
        h=lambda own: own.g + "!",
    )
    by_level = [own for _, own in frame.groupby("g")]
    expected = IncrementalOLS("y ~ x1 + x2 + time + g", weights="w").fit(frame)
    for data in (frame, by_level):
        model = IncrementalOLS("y ~ x1 + x2 + mix + one + time + u + g + h", weights="w").fit(data)
        table = model.coef_table()
        assert list(table.index[table.estimate.isna()]) == ["mix", "one", "u", "h[b!]", "h[c!]"]
        assert_allclose(
            table.dropna()[["estimate", "se"]], expected.coef_table()[["estimate", "se"]]
        )
        assert_allclose(model.predict(frame), expected.predict(frame), atol=1e-6)


def test_a_factor_with_many_levels():
    frame = simulated(200_000).assign(firm=lambda own: own.firm % 700)
    within = frame[["y", "x1"]] - frame.groupby("firm")[["y", "x1"]].transform("mean")
    model = IncrementalOLS("y ~ x1 + factor(firm)").fit(frame)
    assert len(model.coef_) == 700
    assert model.coef_[0] == pytest.approx(
        within.y @ within.x1 / (within.x1 @ within.x1), rel=1e-11
    )


def test_too_few_rows():
    with pytest.raises(TooFewRowsError, match="3 coefficients"):
        IncrementalOLS("y ~ x1 + x2").fit(simulated(3)).coef_table()


@pytest.mark.parametrize("ridge", [1e-3, 50.0])
def test_ridge_is_scikit_learn_s(ridge):
    frame = simulated()
    expected = Ridge(ridge).fit(design(frame)[:, 1:], frame.y, frame.w)
    model = streamed(IncrementalOLS(FORMULA, ridge=ridge, weights="w"), frame, 30)
    assert_allclose(estimates(model), [expected.intercept_, *expected.coef_])
    weighted = design(frame).T * frame.w.to_numpy()
    bread = np.linalg.inv(weighted @ design(frame) + np.diag([0] + [ridge] * 6))
    edf = np.trace(bread @ weighted @ design(frame))
    rss = frame.w @ model.residuals(frame) ** 2
    assert_allclose(model.vcov(), rss / (400 - edf) * bread @ weighted @ design(frame) @ bread)
    path = IncrementalOLS(FORMULA, weights="w").fit(frame).ridge_path([ridge])
    assert_allclose(path.loc[ridge], [*estimates(model), edf, 400 * rss / (400 - edf) ** 2])


def test_ridge_takes_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 50)), rng.normal(size=20)
    model = IncrementalOLS(ridge=2).fit(X, y)
    assert_allclose(model.coef_, Ridge(2).fit(X, y).coef_)
    assert_allclose(model.ridge_path([2]).iloc[0, 1:-2], model.coef_)


def test_gcv_chooses_the_ridge():
    model = IncrementalOLS(FORMULA, ridge="gcv").fit(simulated(40))
    assert model.ridge_path([model.ridge_]).gcv.item() <= model.ridge_path().gcv.min()
    assert_allclose(
        model.coef_, IncrementalOLS(FORMULA, ridge=model.ridge_).fit(simulated(40)).coef_
    )


@given(
    st.sampled_from([300, 40_000]),
    st.floats(0.05, 2),
    st.lists(st.floats(0, 1), max_size=5),
    st.sampled_from(["partial_fit", "merge", "fit"]),
    st.sampled_from(["classical", "hc0"]),
)
def test_forgetting_is_weighted_least_squares(n_rows, span, cuts, feed, cov_type):
    frame, half_life = simulated(n_rows), span * n_rows
    edges = [0, *sorted(int(cut * n_rows) for cut in cuts), n_rows]
    parts = [frame[edges[k] : edges[k + 1]] for k in range(len(cuts) + 1)]
    arguments = {"formula": FORMULA, "half_life": half_life, "weights": "w", "cov_type": cov_type}
    model = IncrementalOLS(**arguments)
    if feed == "fit":
        model.fit(parts)
    for k, part in enumerate(parts * (feed != "fit")):
        if feed == "merge" and k % 2:
            model.merge(IncrementalOLS(**arguments).partial_fit(part))
        else:
            model.partial_fit(part)
    discount = 0.5 ** (np.arange(n_rows)[::-1] / half_life)
    X, weights = design(frame), discount * frame.w.to_numpy()
    lines = np.linalg.solve(X.T * weights @ X, X.T * weights)
    assert_allclose(estimates(model), lines @ frame.y, atol=1e-10)
    e = frame.y.to_numpy() - X @ lines @ frame.y if n_rows < 1000 else model.residuals(frame)
    noise = weights @ e**2 / (discount @ (1 - np.einsum("ij,ji->i", X, lines)))
    variance = lines**2 @ (e**2 if cov_type == "hc0" else noise / frame.w)
    assert_allclose(model.coef_table().se ** 2, variance, rtol=1e-9)


@pytest.mark.parametrize(("n_rows", "half_life"), [(7000, 100), (7000, 30), (200_000, 2500)])
@pytest.mark.parametrize("cov_type", ["classical", "hc1"])
def test_a_baseline_that_fades_keeps_its_prediction(n_rows, half_life, cov_type):
    frame = simulated(n_rows)
    frame = frame[(frame.g != "a") | (frame.index < n_rows // 7)]
    arguments = {"half_life": half_life, "cov_type": cov_type}
    expected = IncrementalOLS("y ~ 0 + g + x1", **arguments).fit(frame).predict_interval(frame[:20])
    for data in (frame, iter(blocks(frame, n_rows // 3))):
        model = IncrementalOLS("y ~ g + x1", **arguments).fit(data)
        assert_allclose(model.predict_interval(frame[:20]), expected, rtol=1e-8)


def test_a_second_pass_over_rows_that_are_wholly_forgotten():
    frame, model = simulated(600_000), IncrementalOLS(FORMULA, half_life=100, cov_type="hc1")
    assert_allclose(model.fit(frame).coef_table(), model.fit(frame[-20_000:]).coef_table())


def test_what_only_forgotten_rows_knew_is_an_error():
    frame = simulated(7000)
    frame = frame[(frame.g != "a") | (frame.index < 1000)]
    with pytest.raises(PlmxError, match="level 'a'"):
        IncrementalOLS("y ~ g + x1", half_life=5).fit(frame).predict(frame)
    with pytest.raises(PlmxError, match="all but forgotten"):
        IncrementalOLS("y ~ x1 + x1:g", half_life=75).fit(frame).coef_table()


def test_intervals_cover_under_forgetting():
    rng, hits = np.random.default_rng(0), []
    for _ in range(500):
        x = rng.normal(size=(2000, 1))
        row = (
            IncrementalOLS(half_life=20)
            .fit(x, x[:, 0] + rng.normal(size=2000))
            .coef_table()
            .loc["x0"]
        )
        hits.append(row.lower < 1 < row.upper)
    assert 0.92 < np.mean(hits) < 0.98


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ridge": -1}, "ridge must"),
        ({"ridge": "aic"}, "ridge must"),
        ({"half_life": 0}, "half_life must"),
        ({"formula": "y ~ s(z)"}, "OnlinePLM"),
        ({"halflife": 3}, "Did you mean 'half_life'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(PlmxError, match=message):
        IncrementalOLS(**{"formula": FORMULA} | arguments).fit(simulated())
