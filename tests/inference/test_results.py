"""The tables, the summary and the plots."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import OnlinePLM, PlmxError
from plmx.inference.frames import frame_of
from tests.tables import simulated

INTERVAL = ["estimate", "se", "lower", "upper"]


@pytest.fixture(scope="module")
def model():
    return OnlinePLM("y ~ x1 + g + log(w) + g:x2 + s(z)").fit(simulated())


def test_tables_have_the_public_names(model):
    table = model.coef_table()
    assert list(table) == ["estimate", "se", "statistic", "p_value", "lower", "upper"]
    assert list(table.index) == [
        *("Intercept", "x1", "g[b]", "g[c]", "log(w)"),
        *("g[a]:x2", "g[b]:x2", "g[c]:x2"),
    ]
    assert_allclose([model.intercept_, *model.coef_], table.estimate)
    assert_allclose(np.diag(model.vcov()), table.se**2)
    assert list(model.smooth_table().loc["s(z)"].index) == [
        "edf",
        "bandwidth",
        "statistic",
        "p_value",
    ]
    assert list(model.partial_effect("s(z)")) == ["z", *INTERVAL]
    assert list(model.predict_interval(simulated())) == INTERVAL
    assert model.converged_


def test_the_effects_add_up_to_the_prediction(model):
    frame = simulated()
    terms = ["x1", "g", "log(w)", "g:x2", "s(z)"]
    effects = [model.partial_effect(term, at=frame).estimate for term in terms]
    assert_allclose(model.intercept_ + sum(effects), model.predict(frame))
    assert effects[-1].mean() == pytest.approx(0, abs=1e-6)


def test_linear_effects_are_their_coefficients(model):
    table = model.coef_table()
    assert_allclose(model.partial_effect("g")[INTERVAL][1:], table.loc[["g[b]", "g[c]"], INTERVAL])
    assert_allclose(
        model.partial_effect("x1", 5, derivative=1)[INTERVAL], table.loc[["x1"], INTERVAL]
    )


def test_with_no_intercept_the_curve_keeps_its_level():
    frame = simulated()
    level, centred = (OnlinePLM(own).fit(frame) for own in ("y ~ 0 + g + s(z)", "y ~ g + s(z)"))
    assert list(level.coef_table().index) == ["g[b]", "g[c]"]
    expected = centred.intercept_ + centred.partial_effect("z").estimate
    assert_allclose(level.partial_effect("z").estimate, expected)


def test_an_offset_has_a_slope_of_one():
    frame = simulated()
    model = OnlinePLM("y ~ x1 + offset(u) + s(z)").fit(frame)
    other = OnlinePLM("I(y - u) ~ x1 + s(z)").fit(frame)
    assert_allclose(model.predict(frame), other.predict(frame) + frame.u)
    assert_allclose(model.residuals(frame), other.residuals(frame))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.partial_effect("s(zz)"), r"Did you mean 's\(z\)'"),
        (lambda model: model.partial_effect("z", derivative=2), "0 or 1"),
        (lambda model: model.partial_effect("z", at=[np.nan]), "none missing"),
        (lambda model: model.partial_effect("g", derivative=1), "no derivative"),
        (lambda model: model.predict_interval(simulated(), level=95), "between 0 and 1"),
        (lambda model: model.predict_interval(simulated(), kind="obs"), "'observation'"),
    ],
)
def test_bad_requests(model, call, message):
    with pytest.raises(PlmxError, match=message):
        call(model)


def test_names_stay_text():
    frame = simulated().rename(columns={"x1": "<b>x</b>", "x2": "工资", "z": r"$\a_1$"})
    model = OnlinePLM(r"y ~ `<b>x</b>` + 工资 + s(`$\a_1$`)").fit(frame)
    summary = model.summary()
    for part in ("<b>x</b>", "工资", r"s($\a_1$)", "400 used, 0 dropped", "classical"):
        assert part in str(summary)
    assert "&lt;b&gt;x&lt;/b&gt;" in summary._repr_html_()
    assert "<b>x</b>" not in summary._repr_html_()
    ax = model.plot()
    # As mathematics, this label would fail to draw.
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"$\a_1$"
    plt.close()


def test_plots_draw_the_partial_effect(model):
    _, (left, right) = plt.subplots(1, 2)
    assert model.plot(ax=left) is left
    assert_allclose(left.lines[0].get_ydata(), model.partial_effect("s(z)").estimate)
    assert [own.get_text() for own in model.plot("g", right).get_xticklabels()] == ["a", "b", "c"]
    surface = OnlinePLM("y ~ x1 + s(z, u)").fit(simulated()).plot()
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("z", "u")
    plt.close("all")


def test_renaming_a_column_in_place_changes_no_other_table():
    # Mixed names are held in a NumPy array, as text is before pandas 3.
    first, second = (frame_of(np.ones((2, 3)), ("a", 1)) for _ in range(2))
    assert not np.shares_memory(first.columns.values, second.columns.values)
