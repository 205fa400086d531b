"""Short runs of the designs on which a default could miss by far."""

import numpy as np
import pytest

from benchmarks.study.catalogue import tables
from benchmarks.study.designs import Design
from plmx import GAM, ModalPLM, load


def averages(estimator, design, n_rows, count):
    cells = (cell for table in tables() if table.estimator == estimator for cell in table.cells)
    cell = next(own for own in cells if (own.design, own.n_rows) == (design, n_rows))
    found = [cell.replicate(index) for index in range(count)]
    return {name: np.mean([own[name] for own in found], axis=0) for name in found[0]}


@pytest.mark.parametrize("estimator", ["gam", "modal_plm", "online_plm"])
def test_clusters_along_a_smooth_are_not_taken_for_its_detail(estimator):
    found = averages(estimator, "aligned-clusters", 400, 30)
    assert found["curve"] > 0.88
    assert found["smooth_test"] < 0.2
    assert found["rmse"] < 0.4


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_clustered_copies_get_the_smoothness_of_the_originals(family, tmp_path):
    rows = Design(family=family)(400, np.random.default_rng(0)).rows
    formula = 'y ~ x1 + x2 + x3 + s(z, bs="cr", k=20)'
    original = GAM(formula, family=family, cov_type="hc3").fit(rows)
    copies = GAM(formula, family=family, cov_type="cluster", cluster="group")
    copies.fit(rows.loc[rows.index.repeat(10)])
    assert copies.edf_ == pytest.approx(original.edf_, rel=0.05)
    bands = [own.partial_effect("s(z)").se for own in (copies, original)]
    np.testing.assert_allclose(*bands, rtol=0.1)
    copies.save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").vcov(), copies.vcov())


def test_clusters_that_cut_across_a_smooth_leave_the_estimate_alone():
    draw = Design(n_clusters=50)(500, np.random.default_rng(0))
    clustered = GAM(draw.formula, cov_type="cluster", cluster="group").fit(draw.rows)
    np.testing.assert_allclose(clustered.coef_, GAM(draw.formula).fit(draw.rows).coef_)


def test_a_slope_that_follows_the_curve_is_covered():
    found = averages("gam", "binomial", 300, 100)
    assert found["slopes"][0] > 0.88
    assert found["curve"] > 0.9


def test_a_given_size_keeps_the_plain_bayesian_covariance():
    draw = Design(dependent=True)(200, np.random.default_rng(0))
    chosen = GAM('y ~ x1 + s(z, bs="cr", k=10)').fit(draw.rows)
    fixed = GAM(chosen.formula, sp=chosen.sp_).fit(draw.rows)
    np.testing.assert_allclose(chosen.vcov(), fixed.vcov(), rtol=1e-6)


def test_a_kernel_curve_allows_for_very_unequal_noise():
    found = averages("online_plm", "very-unequal", 300, 80)
    assert found["curve"] > 0.87
    assert found["smooth_test"] < 0.12
    assert 0.93 < found["new"] < 0.97


def test_a_modal_curve_does_not_chase_the_noisy_end():
    found = averages("modal_plm", "very-unequal", 300, 60)
    assert found["curve"] > 0.92
    assert found["rmse"] < 0.33


def test_bayesian_bands_cover_a_faint_ripple_on_a_large_wave():
    assert averages("bayesian_plm", "ripple", 2000, 8)["mean"] > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_a_modal_curve_does_not_swing_in_a_sparse_tail(sign):
    for seed in range(8):
        rows = Design(skewed=True)(1500, np.random.default_rng(seed)).rows.eval(f"z = {sign} * z")
        model = ModalPLM("y ~ x1 + x2 + x3 + s(z)").fit(rows)
        assert model.partial_effect("s(z)").estimate.abs().max() < 8


def test_a_modal_smooth_test_keeps_its_size_under_very_unequal_noise():
    design = Design(spread=lambda x, z: 0.1 * 30**z)
    model, rejected = ModalPLM("y ~ x1 + x2 + x3 + s(z, k=20)"), []
    for seed in range(300):
        model.fit(design(300, np.random.default_rng(seed)).flat)
        rejected.append(model.smooth_table().p_value.item() < 0.05)
    assert np.mean(rejected) < 0.07
