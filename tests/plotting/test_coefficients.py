"""Coefficients side by side and along a stream, and the bandwidth's criterion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, PlmxError, SubsampledGAM
from tests.plotting.drawn import band, texts, title
from tests.tables import FORMULA, blocks, simulated

INTERVAL = ["estimate", "se", "lower", "upper"]


def test_the_coefficient_plot_is_the_table():
    model = IncrementalOLS("y ~ x1 + g").fit(simulated())
    ax, table = model.plot_coefficients(level=0.5), model.coef_table(0.5)[1:]
    assert texts(ax.get_yticklabels()) == list(table.index)
    assert_allclose(ax.lines[0].get_xdata(), table.estimate)
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], table[["lower", "upper"]])
    chosen = model.plot_coefficients(["g", "Intercept"])
    assert texts(chosen.get_yticklabels()) == ["g[b]", "g[c]", "Intercept"]
    with pytest.raises(PlmxError, match="Did you mean 'x1'"):
        model.plot_coefficients("x11")


def test_of_many_coefficients_the_clearest_are_drawn():
    model = IncrementalOLS("y ~ factor(firm) + x1").fit(simulated(1600))
    ax, table = model.plot_coefficients(), model.coef_table()[1:]
    assert set(texts(ax.get_yticklabels())) == set(table.p_value.nsmallest(40).index)
    assert f"40 of {len(table)}" in title(ax)


def test_fixed_effects_do_not_crowd_out_the_slopes():
    frame = simulated(1600)
    frame = frame.assign(y=frame.y + 50 * frame.firm, noise=np.cos(np.arange(1600) ** 2))
    model = IncrementalOLS("y ~ noise + factor(firm)").fit(frame)
    assert "noise" in texts(model.plot_coefficients().get_yticklabels())


@pytest.mark.parametrize("as_source", [lambda own: own, lambda own: iter(blocks(own, 70))])
@pytest.mark.parametrize(
    "model",
    [
        *(own(FORMULA) for own in (GAM, OnlinePLM, ModalPLM, BayesianPLM)),
        SubsampledGAM(FORMULA, n_rows=80),
        IncrementalOLS("y ~ . - firm", cov_type="hc3"),
        GAM("I(y > 0) ~ x1 + s(z)", family="binomial"),
    ],
    ids=repr,
)
def test_the_path_is_the_fit_to_the_first_rows(model, as_source):
    frame = simulated(300)
    path = model.coef_path(as_source(frame), n_points=2)
    assert list(path) == ["rows", "name", *INTERVAL]
    assert not hasattr(model, "coef_")
    for n_rows in (150, 300):
        own = path[path.rows == n_rows].set_index("name")[INTERVAL]
        assert_allclose(own, clone(model).fit(frame[:n_rows]).coef_table()[INTERVAL], rtol=1e-6)


def test_a_path_leaves_out_what_had_another_baseline():
    frame = simulated(300).sort_values("g", ascending=False)
    path = IncrementalOLS("y ~ x1 + g * x2").coef_path(frame, n_points=2)
    assert path.dropna().query("rows == 150").name.tolist() == ["x1"]
    assert path.query("rows == 300").estimate.notna().all()


def test_a_path_starts_when_there_are_rows_enough():
    frame = simulated(10)
    X, model = frame[["x1", "x2"]].to_numpy(), IncrementalOLS()
    assert model.coef_path(X, frame.y, frame.w).rows.unique().tolist() == [*range(4, 11)]
    for n_rows in (0, 2):
        with pytest.raises(PlmxError):
            model.coef_path(X[:n_rows], frame.y[:n_rows])


def test_the_path_is_drawn_with_its_band():
    frame, model = simulated(), IncrementalOLS("y ~ x1 + x2")
    path = model.coef_path(frame)
    for ax, name in zip(model.plot_path(frame), ["x1", "x2"], strict=True):
        own = path[path.name == name]
        assert title(ax) == name
        assert_allclose(ax.lines[0].get_xydata(), own[["rows", "estimate"]])
        assert_allclose(band(ax.collections[0], own.rows), own[["lower", "upper"]])


def test_the_criterion_is_least_at_the_chosen_bandwidth():
    model = OnlinePLM("y ~ x1 + x2 + g + s(z, u)").fit(simulated())
    for axis, ax in enumerate(model.plot_bandwidth()):
        h, values = ax.lines[0].get_data()
        assert ax.lines[1].get_xdata()[0] == model.bandwidth_[axis]
        assert h[values.argmin()] == pytest.approx(model.bandwidth_[axis], rel=0.2)
        widest = np.where(np.arange(2) == axis, h[-1], model.bandwidth_)
        assert values[-1] == pytest.approx(model.bandwidth_criterion(widest))
    with pytest.raises(PlmxError, match="blockwise"):
        OnlinePLM(FORMULA, method="blockwise").fit(simulated()).plot_bandwidth()
