"""The three methods against the written-out estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import OnlinePLM, PlmxError, ResolutionError
from plmx.datasets import plm_case
from tests import twins
from tests.tables import FORMULA, assert_same_table, blocks, simulated, streamed

# The pooled method's cells are a quarter of a bandwidth wide, and its error is of that to the 4th.
TOLERANCE = {"exact": 1e-9, "pooled": 2e-5}


def twin(frame, axes, h, **arguments):
    x, y, z = frame[["x1", "x2"]].to_numpy(), frame.y.to_numpy(), frame[axes].to_numpy()
    return twins.Robinson(x, y, z, np.array(h), **arguments)


@pytest.mark.parametrize("method", ["exact", "pooled"])
@pytest.mark.parametrize("axes", [["z"], ["z", "u"]])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("cov_type", ["classical", "hc0", "hc1", "hc2", "hc3", "cluster"])
def test_slopes_errors_and_curve(method, axes, degree, weighted, cov_type):
    frame, h = simulated(), [0.3, 0.5][: len(axes)]
    shared = {"degree": degree, "density_weighted": weighted}
    expected = twin(frame, axes, h, weights=frame.w.to_numpy() if weighted else None, **shared)
    model = OnlinePLM(
        f"y ~ x1 + x2 | {' + '.join(axes)}",
        method=method,
        bandwidth=h,
        weights="w" if weighted else None,
        cov_type=cov_type,
        cluster="firm" if cov_type == "cluster" else None,
        **shared,
    ).fit(frame)
    tolerance = TOLERANCE[method]
    assert_allclose(model.coef_, expected.beta, atol=tolerance)
    se = expected.se(cov_type, frame.firm.to_numpy())
    assert_allclose(model.coef_table().se[1:], se, rtol=tolerance)
    assert_allclose(model.residuals(frame), expected.e, atol=tolerance)
    effect = model.partial_effect(f"s({','.join(axes)})", at=frame)
    assert_allclose(model.intercept_ + effect.estimate, expected.g(expected.z), atol=tolerance)


@pytest.mark.parametrize(("case", "n_rows", "h"), [(1, 30_000, 0.05), (3, 25_000, 0.2)])
def test_cells_and_lattices_match_the_rows(case, n_rows, h):
    design = plm_case(case)
    frame = design.sample(n_rows, 0)
    pooled, exact = (
        OnlinePLM(design.formula, bandwidth=h, method=method, cov_type="hc1").fit(frame)
        for method in ("pooled", "exact")
    )
    assert_same_table(pooled, exact, 1e-5)
    grid = design.grid()
    assert_allclose(pooled.predict_interval(grid), exact.predict_interval(grid), atol=5e-4)


def test_exact_takes_any_number_of_variables():
    frame = simulated()
    model = OnlinePLM("y ~ x1 + x2 + s(z, u, w)", method="exact", bandwidth=0.5).fit(frame)
    assert_allclose(model.coef_, twin(frame, ["z", "u", "w"], 0.5).beta)


@pytest.mark.parametrize("method", ["exact", "pooled"])
def test_derivatives(method):
    frame, at = simulated(), np.linspace(-0.9, 0.9, 7)
    line, constant = (
        OnlinePLM(FORMULA, method=method, bandwidth=0.2, degree=degree).fit(frame)
        for degree in (1, 0)
    )
    slope = twin(frame, ["z"], 0.2).g(at[:, None], coefficient=1)
    assert_allclose(line.partial_effect("s(z)", at, derivative=1).estimate, slope, atol=1e-4)
    above, below = (twin(frame, ["z"], 0.2, degree=0).g(at[:, None] + d) for d in (1e-5, -1e-5))
    slope = (above - below) / 2e-5
    assert_allclose(constant.partial_effect("s(z)", at, derivative=1).estimate, slope, atol=1e-4)
    surface = OnlinePLM("y ~ x1 + x2 + s(z, u)", method=method, bandwidth=[0.3, 0.4]).fit(frame)
    slope = twin(frame, ["z", "u"], [0.3, 0.4]).g(frame[["z", "u"]].to_numpy(), coefficient=2)
    assert_allclose(surface.partial_effect("s(z, u)", frame, "u").estimate, slope, atol=1e-4)


def test_a_huge_bandwidth_gives_least_squares():
    frame = simulated(20_000)
    X = np.column_stack([frame.x1, frame.x2, frame.z, np.ones(len(frame))])
    expected = np.linalg.lstsq(X, frame.y)[0]
    model = OnlinePLM(FORMULA, bandwidth=1e6).fit(frame)
    assert_allclose(model.coef_, expected[:2])
    assert_allclose(model.predict(frame), X @ expected, atol=1e-8)


@pytest.mark.parametrize("method", ["exact", "pooled", "blockwise"])
def test_offsets_of_1_7e9_change_no_slope(method):
    frame = simulated(2000)
    moved = frame.assign(x1=frame.x1 + 1.7e9, z=frame.z + 1.7e9, y=frame.y + 1.7e9)
    models = [OnlinePLM(FORMULA, method=method).fit(own) for own in (frame, moved)]
    # The moved columns are themselves rounded to 2e-7.
    assert_allclose(models[1].coef_, models[0].coef_, atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "pooled", "blockwise"])
@pytest.mark.parametrize("degree", [0, 1])
def test_spanned_columns_are_aliased(method, degree):
    frame = simulated().assign(copy=lambda own: 2 * own.x1, one=1.0, age=lambda own: own.z + own.x2)
    arguments = {"method": method, "degree": degree, "bandwidth": 0.2}
    formula = "y ~ x1 + copy + one + z + I(z^2) + x2 + age + s(z)"
    model = OnlinePLM(formula, **arguments).fit(frame)
    expected = OnlinePLM(FORMULA, **arguments).fit(frame)
    table = model.coef_table()
    assert list(table.index[table.estimate.isna()]) == ["copy", "one", "z", "I(z^2)", "age"]
    assert_allclose(table.dropna(), expected.coef_table(), atol=1e-9)
    assert_allclose(model.predict(frame), expected.predict(frame), atol=1e-9)
    assert "aliased" in str(model.summary())


def test_a_column_is_aliased_by_a_smooth_of_its_logarithm():
    assert np.isnan(OnlinePLM("y ~ w + s(log(w))").fit(simulated()).coef_).all()


def test_one_huge_value_is_not_mistaken_for_aliasing():
    frame = simulated(2000)
    frame.loc[0, ["z", "x1"]] = 1e12
    with pytest.raises(PlmxError, match=r"'x1' reaches 1e\+12"):
        OnlinePLM(FORMULA).fit(frame).coef_table()


@pytest.mark.parametrize("degree", [0, 1])
def test_blockwise_is_the_published_estimator(degree):
    frame, h = simulated(600), 0.25
    model = streamed(OnlinePLM(FORMULA, method="blockwise", bandwidth=h, degree=degree), frame, 100)
    fits = [twin(own, ["z"], h, degree=0, density_weighted=True) for own in blocks(frame, 100)]
    beta = np.linalg.solve(
        sum(fit.weighted @ fit.xt for fit in fits), sum(fit.weighted @ fit.yt for fit in fits)
    )
    assert_allclose(model.coef_, beta)
    # With one bandwidth for all blocks, the running sums are those of all rows.
    at = np.arange(-3, 4)[:, None] / 4
    lines = twins.smoother(frame[["z"]].to_numpy(), at, h, degree, np.ones(600))
    g = lines @ (frame.y - frame[["x1", "x2"]] @ beta)
    assert_allclose(model.predict({"x1": 0 * at, "x2": 0 * at, "z": at}), g)


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
def test_blockwise_merges_and_follows_a_sorted_stream(cov_type):
    case = plm_case(2)
    frame, grid = case.sample(6000, 0).sort_values("z"), case.grid()
    first, second, whole = (
        streamed(
            OnlinePLM(case.formula, method="blockwise", bandwidth=0.05, cov_type=cov_type), own, 300
        )
        for own in (frame[:3000], frame[3000:], frame)
    )
    assert_allclose(first.merge(second).coef_, whole.coef_)
    for model in (first, whole):
        band = model.predict_interval(grid)
        assert np.mean((band.estimate - case.g(grid)) ** 2) < 0.01
        assert band.se.between(0.03, 0.2).all()


def test_blockwise_keeps_its_bias():
    case = plm_case(2)
    frame, grid = case.sample(20_000, 0), case.grid()
    errors = [
        np.mean(
            (
                OnlinePLM(case.formula, method=own).fit(blocks(frame, 200)).predict(grid)
                - case.g(grid)
            )
            ** 2
        )
        for own in ("pooled", "blockwise")
    ]
    assert 2 * errors[0] < errors[1] < 0.03


def test_blockwise_takes_three_variables():
    frame = simulated(1500)
    model = OnlinePLM("y ~ x1 + x2 + g + s(z, u, w)", method="blockwise").fit(blocks(frame, 500))
    assert_allclose(model.coef_[:2], [2, -1], atol=0.08)
    assert np.std(model.residuals(frame)) < 0.55


def test_blockwise_says_when_its_points_are_too_far_apart():
    frame = simulated()
    frame.loc[0, "z"] = 1e9
    model = OnlinePLM(FORMULA, method="blockwise").fit(frame)
    assert_allclose(model.coef_, [2, -1], atol=0.1)
    with pytest.raises(ResolutionError, match=r"asinh\(z\)"):
        model.predict(frame)
