"""Intervals and tests when the clusters are few or unequal."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.study.designs import LINEAR, SLOPES, Design
from plmx import GAM, IncrementalOLS, ModalPLM, OnlinePLM, load
from tests.saving.freeze import FORMATS, new_rows
from tests.tables import blocks

CLUSTERS = {"cov_type": "cluster", "cluster": "group"}


def unbalanced(n_clusters=20, seed=0):
    rng = np.random.default_rng(seed)
    rows = Design(n_clusters=n_clusters, unbalanced=True)(15 * n_clusters, rng).rows
    return rows.assign(w=rng.uniform(0.5, 2, len(rows)), k=rng.choice(list("abc"), len(rows)))


def results(model, rows):
    return np.r_[
        model.coef_table().to_numpy().ravel(),
        astuple(model.wald_test("x1 = 0.5, x4 = 0")),
        model.predict_interval(rows[:5]).to_numpy().ravel(),
    ]


@pytest.mark.parametrize("n_clusters", [20, 700])
@pytest.mark.parametrize("formula", [LINEAR + " + k", "y ~ 0 + x1 + x4"])
def test_a_stream_a_merge_and_a_table_agree(formula, n_clusters):
    rows = unbalanced(n_clusters)

    def new():
        return IncrementalOLS(formula, weights="w", **CLUSTERS)

    expected = results(new().fit(rows), rows)
    for model in (
        new().fit(iter(blocks(rows[::-1], 70))),
        new().partial_fit(rows[:100]).merge(new().partial_fit(rows[100:])),
        new().partial_fit(pd.concat([rows, rows[:30]])).remove(rows[:30]),
    ):
        assert_allclose(results(model, rows), expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("estimator", [IncrementalOLS, OnlinePLM, GAM, ModalPLM])
def test_intervals_p_values_and_wald_tests_agree(estimator):
    formula = LINEAR if estimator is IncrementalOLS else LINEAR + " + s(z)"
    model = estimator(formula, **CLUSTERS).fit(unbalanced())
    for name in ("Intercept", "x1"):
        row = model.coef_table().loc[name]
        assert model.wald_test(f"{name} = 0").p_value == pytest.approx(row.p_value)
        test = model.wald_test(f"{name} = {float(row.upper)!r}")
        assert test.p_value == pytest.approx(0.05)
        assert test.residual_df < 15
    effect = model.partial_effect("x1", [0.0, 2.0])
    assert_allclose(effect.upper, [0.0, 2 * row.upper])
    first, second = model.wald_test("x1 = x2 = 0"), model.wald_test("x1 + x2 = 0, x1 = 300*x2")
    assert_allclose(astuple(first), astuple(second), rtol=1e-6)


@pytest.mark.parametrize("estimator", [IncrementalOLS, OnlinePLM, GAM, ModalPLM])
def test_the_summary_says_that_its_tests_are_corrected(estimator):
    formula = LINEAR if estimator is IncrementalOLS else LINEAR + " + s(z)"
    for errors, expected in ((CLUSTERS, True), ({"cov_type": "hc1"}, False)):
        notes = estimator(formula, **errors).fit(unbalanced()).summary().notes
        assert any("unequal clusters" in note for note in notes) == expected


def test_a_model_of_format_1_merges_alike_in_either_order():
    rows = new_rows(FORMATS / "1")

    def pair():
        old = load(FORMATS / "1" / "incremental_ols.plmx")
        return [old, IncrementalOLS(**old.get_params()).partial_fit(rows)]

    first, second = (IncrementalOLS.merge(*own).coef_table() for own in (pair(), pair()[::-1]))
    assert_allclose(first, second, rtol=1e-7)


def test_units_do_not_matter():
    rows = unbalanced()
    other = rows.assign(x1=1e9 * rows.x1, y=1e-9 * rows.y, w=1e12 * rows.w)
    model = IncrementalOLS(LINEAR, weights="w", **CLUSTERS)
    assert_allclose(*(model.fit(own).coef_table().p_value for own in (rows, other)), rtol=1e-6)


def test_many_like_clusters_need_no_correction():
    draw = Design(n_clusters=5000)(20_000, np.random.default_rng(0))
    table = IncrementalOLS(LINEAR, **CLUSTERS).fit(draw.rows).coef_table()
    assert_allclose((table.upper - table.estimate) / table.se, 1.96, rtol=3e-3)


def test_one_huge_cluster_among_thousands_is_noticed():
    rows = Design(n_clusters=2000)(20_000, np.random.default_rng(0)).rows
    rows.loc[:6000, ["group", "x1"]] = -1, 3.0
    model = IncrementalOLS(LINEAR, **CLUSTERS).fit(rows)
    assert model.wald_test("x1 = 0").residual_df < 20


def test_no_more_restrictions_than_the_clusters_can_test():
    model = IncrementalOLS(LINEAR, **CLUSTERS).fit(unbalanced(4))
    assert np.isnan(model.f_test().p_value)
    assert np.isfinite(model.coef_table()).all(axis=None)


@pytest.mark.parametrize(
    ("design", "n_rows", "formula"),
    [
        (Design(n_clusters=25, unbalanced=True), 400, LINEAR),
        (Design(n_clusters=20, treated=0.25), 200, LINEAR),
        # R's factor counts the clusters' own levels, which doubles the variance here.
        (Design(n_clusters=30), 60, LINEAR + " + factor(group)"),
    ],
)
def test_slopes_are_covered(design, n_rows, formula):
    truth, covered, rejected = pd.Series(SLOPES), [], []
    hypothesis = [f"{name} = {value}" for name, value in SLOPES.items()]
    for seed in range(300):
        rows = design(n_rows, np.random.default_rng(seed)).rows
        model = IncrementalOLS(formula, **CLUSTERS).fit(rows)
        table = model.coef_table().loc[truth.index]
        covered.append(truth.between(table.lower, table.upper))
        rejected.append(model.wald_test(hypothesis).p_value < 0.05)
    assert 0.93 < np.mean(covered) < 0.97
    assert np.mean(rejected) < 0.07


def test_noise_that_clusters_share_across_z_moves_only_the_level():
    rows = Design(n_clusters=30)(6000, np.random.default_rng(0)).rows
    clustered, robust = (
        OnlinePLM("y ~ s(z)", bandwidth=0.05, **own).fit(rows)
        for own in (CLUSTERS, {"cov_type": "hc1"})
    )
    assert_allclose(*(own.partial_effect("s(z)").se for own in (clustered, robust)), rtol=0.1)
    assert (clustered.predict_interval(rows).se > clustered.coef_table().se["Intercept"]).all()
