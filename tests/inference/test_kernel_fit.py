"""Intervals cover, tests hold their size, and streams give the errors of one fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plmx import OnlinePLM, PlmxError
from plmx.datasets import plm_case
from tests.tables import FORMULA, blocks, simulated, streamed

WAGES = "log(wage) ~ education + region + ethnicity + s(experience)"


def covers(table, truth):
    return (table.lower.to_numpy() < truth) & (truth < table.upper.to_numpy())


@pytest.mark.parametrize(
    ("number", "n_rows", "repeats"), [(1, 300, 200), (2, 300, 200), (3, 800, 50)]
)
def test_intervals_cover_on_the_published_designs(number, n_rows, repeats):
    case, rng, hits = plm_case(number), np.random.default_rng(0), []
    grid = case.grid()
    for _ in range(repeats):
        model, new = OnlinePLM(case.formula).fit(case.sample(n_rows, rng)), case.sample(50, rng)
        hits.append(
            [
                covers(model.coef_table()[1:], case.beta).mean(),
                covers(model.predict_interval(grid), case.g(grid)).mean(),
                covers(model.predict_interval(new, kind="observation"), new.y).mean(),
            ]
        )
    slopes, band, responses = np.mean(hits, axis=0)
    assert slopes == pytest.approx(0.95, abs=3 * np.sqrt(0.05 * 0.95 / (3 * repeats)))
    assert 0.90 < band < 0.98
    assert responses == pytest.approx(0.95, abs=0.02)


def test_derivative_bands_cover():
    case, at, hits = plm_case(2), np.linspace(-0.7, 0.7, 20), []
    for seed in range(100):
        model = OnlinePLM(case.formula).fit(case.sample(2000, seed))
        hits.append(covers(model.partial_effect("s(z)", at, 1), 2 * np.pi * np.cos(np.pi * at)))
    assert 0.91 < np.mean(hits) < 0.98


@pytest.mark.parametrize("cov_type", ["hc1", "cluster"])
def test_robust_errors_and_bands_cover_where_classical_ones_do_not(cov_type):
    rng, at, hits = np.random.default_rng(0), np.linspace(0.6, 0.9, 5), []
    firm = np.arange(1000) // 10
    for _ in range(150):
        z, x, noise = rng.uniform(-1, 1, 1000), *rng.normal(size=(2, 1000))
        if cov_type == "cluster":
            shared = rng.normal(size=(3, 100))[:, firm]
            z, x, noise = np.sin(shared[0] + 0.03 * z), x + 2 * shared[1], noise + shared[2]
        else:
            noise *= np.abs(x) * np.exp(1.5 * z)
        data = {"x": x, "z": z, "firm": firm, "y": x + z + noise}
        robust = {"cov_type": cov_type, "cluster": "firm" if cov_type == "cluster" else None}
        for arguments in ({}, robust):
            model = OnlinePLM("y ~ x + s(z)", bandwidth=0.2, **arguments).fit(data)
            band = model.predict_interval({"x": 0 * at, "z": at})
            hits.append([covers(model.coef_table()[1:], 1).mean(), covers(band, at).mean()])
    assert (np.mean(hits[::2], axis=0) < 0.85).all()
    assert_allclose(np.mean(hits[1::2], axis=0), 0.95, atol=0.05)


def test_the_curve_s_test_holds_its_size_and_has_power():
    rng, noise, signal = np.random.default_rng(0), [], []
    for _ in range(400):
        x, z, y = rng.normal(size=200), rng.random(200), rng.normal(size=200)
        for found, own in ((noise, y), (signal, y + 0.6 * np.sin(7 * z))):
            model = OnlinePLM("y ~ x + s(z)").fit({"x": x, "z": z, "y": own})
            found.append(model.smooth_table().p_value["s(z)"] < 0.05)
    assert 0.025 < np.mean(noise) < 0.08
    assert np.mean(signal) > 0.95


@pytest.mark.parametrize("order", ["rownames", "experience"])
@pytest.mark.parametrize("cov_type", ["hc0", "hc3"])
def test_a_sorted_stream_gives_the_robust_errors_of_one_fit(cps, order, cov_type):
    whole = OnlinePLM(WAGES, cov_type=cov_type).fit(cps)
    model = streamed(OnlinePLM(WAGES, cov_type=cov_type), cps.sort_values(order), 500)
    assert_allclose(model.coef_, whole.coef_, atol=1e-8)
    # Each row's residual comes from the fit to the rows up to it.
    assert_allclose(model.coef_table().se, whole.coef_table().se, rtol=0.02)


@pytest.mark.parametrize("order", ["firm", "z", "w"])
def test_a_stream_gives_the_clustered_errors_of_one_fit(order):
    frame = simulated(30_000)
    effects = np.random.default_rng(1).normal(size=(2, 30_000))[:, frame.firm]
    frame = frame.assign(x1=frame.x1 + effects[0], y=frame.y + 2 * effects[0] + effects[1])
    arguments = {"cov_type": "cluster", "cluster": "firm", "bandwidth": 0.1}
    whole, frame = OnlinePLM(FORMULA, **arguments).fit(frame), frame.sort_values(order)
    model, other = (
        streamed(OnlinePLM(FORMULA, **arguments), own, 700) for own in blocks(frame, 20_000)
    )
    assert_allclose(model.merge(other).coef_table().se, whole.coef_table().se, rtol=0.03)


def test_clustered_errors_that_one_pass_cannot_give_are_refused(cps):
    frame = cps.assign(household=cps.rownames // 3)
    model = OnlinePLM(WAGES, cov_type="cluster", cluster="household")
    with pytest.raises(PlmxError, match=r"'region' drifts.*list of its blocks"):
        model.fit(iter(blocks(frame, 1000))).coef_table()
    assert_allclose(
        model.fit(blocks(frame, 1000)).coef_table().se, model.fit(frame).coef_table().se
    )


def merged_shards(frame, size, formula=FORMULA, **arguments):
    model = OnlinePLM(formula, **arguments)
    for shard in blocks(frame, size):
        model.merge(OnlinePLM(formula, **arguments).fit(shard))
    return model


def test_shards_that_are_whole_clusters_are_refused():
    frame = simulated(20_000).assign(firm=np.arange(20_000) // 1000)
    with pytest.raises(PlmxError, match="too few values of 'firm'"):
        merged_shards(frame, 1000, cov_type="cluster", cluster="firm").coef_table()


def test_robust_errors_allow_for_a_drifting_fit_or_are_refused(cps):
    frame, formula = cps.sort_values("wage"), "log(wage) ~ education + s(experience)"
    model, whole = (
        OnlinePLM(formula, cov_type="hc1").fit(own) for own in (iter(blocks(frame, 5000)), frame)
    )
    assert_allclose(model.coef_table().se, whole.coef_table().se, rtol=0.07)
    with pytest.raises(PlmxError, match=r"'log\(wage\)' drifts"):
        merged_shards(frame, 5000, formula, cov_type="hc1").coef_table()


def test_a_slope_that_the_rows_do_not_show_has_a_wide_band():
    z = np.repeat(np.arange(10.0), 200)
    data = {"z": z, "y": z**2 + np.random.default_rng(0).normal(size=2000)}
    model = OnlinePLM("y ~ s(z)", bandwidth=0.15).fit(data)
    assert covers(model.partial_effect("z", [5], derivative=1), 10).all()


@pytest.mark.parametrize("method", ["pooled", "exact"])
def test_copies_clustered_by_row_keep_the_original_errors(method):
    frame = simulated().assign(row=range(400))
    once = OnlinePLM(FORMULA, method=method, cov_type="hc1").fit(frame)
    four = OnlinePLM(FORMULA, method=method, cov_type="cluster", cluster="row")
    four.fit(pd.concat([frame] * 4))
    assert_allclose(four.coef_table().se, once.coef_table().se, rtol=0.02)
    assert_allclose(four.partial_effect("z").se, once.partial_effect("z").se, rtol=0.1)


@pytest.mark.parametrize("method", ["pooled", "exact", "blockwise"])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("cov_type", ["classical", "hc1"])
def test_far_from_the_data_the_curve_is_flat_and_its_band_widens(method, degree, cov_type):
    model = OnlinePLM(FORMULA, method=method, degree=degree, cov_type=cov_type).fit(simulated())
    effect = model.partial_effect("s(z)", at=[0.5, 1.1, 3, 1e4, 1e30])
    assert np.isfinite(effect).all(axis=None)
    assert effect.se.is_monotonic_increasing
    assert_allclose(effect.estimate[3:], effect.estimate[2])


@pytest.mark.parametrize(("number", "n_rows"), [(1, 5000), (3, 300), (3, 5000)])
def test_predictions_do_not_depend_on_earlier_ones(number, n_rows):
    case = plm_case(number)
    frame, new = case.sample(n_rows, 0), 1.5 * case.sample(2000, 1)
    fresh, used = (OnlinePLM(case.formula).fit(frame) for _ in range(2))
    for rows in (slice(1), slice(5, 50), slice(700, 1500)):
        used.predict_interval(new[rows])
    assert_array_equal(used.predict_interval(new), fresh.predict_interval(new))


@pytest.mark.parametrize("smooth", ["s(z)", "s(z, u)"])
@pytest.mark.parametrize("linear", ["x1 + close + firm + g", "firm", "x1 + stretch"])
def test_many_levels_give_the_errors_of_their_dummies(linear, smooth, monkeypatch):
    rng = np.random.default_rng(0)
    frame = simulated(4000).assign(firm=pd.Categorical(rng.integers(0, 50, 4000)))
    frame["close"] = np.sin(frame.z) + 1e-3 * rng.normal(size=4000)
    frame["stretch"] = pd.qcut(frame.z, 40, labels=range(40))
    model = OnlinePLM(f"y ~ {linear} + {smooth}", bandwidth=0.3, cov_type="hc1")
    found = model.fit(frame).predict_interval(frame)
    monkeypatch.setattr("plmx.inference.kernel_fit.LEAST_LEVELS", np.inf)
    assert_allclose(found.se, model.fit(frame).predict_interval(frame).se, rtol=1e-6)
