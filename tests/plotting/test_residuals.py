"""Residual diagnostics, and the sample of rows behind them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, PlmxError, SubsampledGAM
from tests.plotting.drawn import artists, texts, title
from tests.tables import blocks, simulated

FORMULA = "y ~ x1 + x2 + g + I(u^2) + s(z)"


@pytest.mark.parametrize(
    "model",
    [
        *(own(FORMULA) for own in (GAM, OnlinePLM, ModalPLM, BayesianPLM)),
        SubsampledGAM(FORMULA, n_rows=300),
        IncrementalOLS("y ~ x1 + x2 + g + I(u^2) + sin(3 * z)"),
    ],
    ids=repr,
)
def test_the_panels_draw_the_table(model):
    frame = simulated()
    frame.loc[3, "x1"] = np.nan
    table = model.fit(frame).residual_table(frame)
    assert list(table.index) == [own for own in range(400) if own != 3]
    assert_allclose(table.residual, np.delete(model.residuals(frame), 3))
    assert table.standardised.std() == pytest.approx(1, abs=0.12)
    fitted, qq, histogram, observed = model.plot_residuals(frame)
    assert_allclose(artists(fitted, "rows")[0].get_offsets(), table[["fitted", "standardised"]])
    x, y = qq.lines[0].get_data()
    assert_allclose(
        y, np.sort(table.standardised)[np.round(stats.norm.cdf(x) * 399 - 0.5).astype(int)]
    )
    heights, edges, _ = histogram.patches[0].get_data()
    assert_allclose(heights * np.diff(edges) * 399, np.histogram(table.standardised, edges)[0])
    assert_allclose(*observed.lines[0].get_data(), atol=0.25)


def test_weights_scale_the_residuals():
    frame = simulated()
    model = IncrementalOLS("y ~ x1").fit(frame, sample_weight=frame.w)
    table = model.residual_table(frame, sample_weight=frame.w.where(frame.index > 0, 0))
    assert_allclose(table.standardised, (table.residual * frame.w**0.5)[1:] / model.residual_sd_)


@pytest.mark.parametrize(
    ("options", "draw"),
    [
        ({"family": "poisson"}, lambda rng, mean, _: rng.poisson(mean)),
        ({"family": "binomial"}, lambda rng, mean, _: rng.binomial(1, mean / 3)),
        (
            {"family": "binomial", "weights": "n"},
            lambda rng, mean, n: rng.binomial(n, mean / 3) / n,
        ),
        ({"family": "negative_binomial"}, lambda rng, m, _: rng.negative_binomial(2, 2 / (2 + m))),
        ({"family": "quasipoisson"}, lambda rng, mean, _: rng.negative_binomial(mean, 0.5)),
        ({"family": "gamma", "link": "log"}, lambda rng, mean, _: rng.gamma(2, mean / 2)),
    ],
)
def test_residuals_of_a_true_model_are_normal(options, draw):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"z": rng.uniform(-1, 1, 5000), "n": rng.integers(1, 9, 5000)})
    frame["y"] = draw(rng, np.exp(np.sin(3 * frame.z.to_numpy())), frame.n.to_numpy())
    model = GAM("y ~ s(z)", **options).fit(frame)
    assert stats.kstest(model.residual_table(frame).standardised, "norm").pvalue > 0.01
    ax = model.plot_residuals(frame, kind="fitted")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Linear predictor", "Quantile residual")


def test_overdispersion_shows_and_a_tweedie_has_deviance_residuals():
    frame = simulated(2000).assign(y=np.random.default_rng(1).negative_binomial(1, 0.2, 2000))
    assert GAM("y ~ z", family="poisson").fit(frame).residual_table(frame).standardised.std() > 1.8
    model = GAM("y ~ z", family="tweedie").fit(frame)
    expected = model.residuals(frame, kind="deviance") / model.scale_**0.5
    assert_allclose(model.residual_table(frame).standardised, expected)


def test_a_bounded_sample_keeps_the_worst_rows_whatever_the_blocks():
    frame = simulated(30_000)
    model = IncrementalOLS("y ~ x1 + g").fit(frame)
    table = model.residual_table(frame, max_rows=1000)
    assert (len(table), table["count"].sum()) == (1000, pytest.approx(30_000))
    worst = np.argsort(-np.abs(model.residuals(frame)))[:10]
    assert set(table.index[table["count"] == 1]) == set(worst)
    assert stats.kstest(table.index[table["count"] > 1], "uniform", (0, 30_000)).pvalue > 0.01
    assert table.g.tolist() == frame.g[table.index].tolist()
    for source in (iter(blocks(frame, 777)), pl.from_pandas(frame).lazy()):
        pd.testing.assert_frame_equal(model.residual_table(source, max_rows=1000), table)


def test_many_rows_are_a_cloud_that_counts_them_all():
    frame = simulated(250_000)
    frame.loc[7, "y"] = 1000
    model = IncrementalOLS("y ~ x1 + x2").fit(frame)
    fitted, qq = model.plot_residuals(frame, kind=["fitted", "qq"])
    assert artists(fitted, "rows")[0].get_array().sum() == pytest.approx(250_000)
    assert title(fitted) == "Residuals of 250,000 rows"
    assert fitted.get_yscale() == "symlog"
    x, y = qq.lines[0].get_data()
    assert len(x) < 1000
    assert x[-1] == pytest.approx(stats.norm.isf(0.5 / 250_000))
    assert y[-1] == pytest.approx(model.residuals(frame)[7] / model.residual_sd_)


def test_residuals_against_predictors_show_a_missing_curve():
    frame = simulated(3000)
    model = IncrementalOLS("y ~ x1 + x2 + u + g + sin(3 * z)").fit(frame)
    curve, levels = model.plot_residuals(frame, against=["u", "g"])
    assert np.corrcoef(curve.lines[0].get_xdata() ** 2, curve.lines[0].get_ydata())[0, 1] > 0.95
    assert texts(levels.get_xticklabels()) == ["a", "b", "c"]
    medians = model.residual_table(frame).groupby("g").standardised.median()
    assert_allclose(levels.lines[0].get_ydata(), medians, atol=0.01)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (400, {"kind": "QQ"}, "Did you mean 'qq'"),
        (400, {"against": "x11"}, "Did you mean 'x1'"),
        (0, {}, "no complete rows"),
    ],
)
def test_bad_requests(rows, options, message):
    with pytest.raises(PlmxError, match=message):
        IncrementalOLS("y ~ x1").fit(simulated()).plot_residuals(simulated()[:rows], **options)
