"""What plot() draws for each kind of term."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, PlmxError, SubsampledGAM
from tests.plotting.drawn import artists, band, bars, texts, title
from tests.tables import blocks, simulated, streamed

SMOOTH = "y ~ x1 + g + s(z)"


@pytest.fixture(scope="module")
def gam():
    formula = "y ~ x1 + g + g:x2 + s(z, by=g) + s(u, by=w) + s(factor(firm), bs='re')"
    return GAM(formula).fit(simulated())


@pytest.mark.parametrize(
    "model",
    [
        *(own(SMOOTH) for own in (GAM, OnlinePLM, ModalPLM, BayesianPLM)),
        SubsampledGAM(SMOOTH, n_rows=200),
        BayesianPLM(SMOOTH, method="gp"),
    ],
    ids=repr,
)
def test_a_curve_has_its_band_and_a_rug(model):
    frame = simulated(300)
    ax = model.fit(frame).plot(level=0.9)
    effect = model.partial_effect("z", level=0.9)
    assert_allclose(ax.lines[0].get_xydata(), effect[["z", "estimate"]])
    assert_allclose(band(ax.collections[0], effect.z), effect[["lower", "upper"]])
    assert_allclose(bars(ax)[0], np.sort(frame.z.iloc[getattr(model, "rows_", slice(None))]))
    assert (ax.get_xlabel(), ax.get_ylabel(), title(ax)) == ("z", "s(z)", "Effect on y")


@pytest.mark.parametrize(
    "model",
    [
        *(own(SMOOTH) for own in (GAM, OnlinePLM, BayesianPLM)),
        OnlinePLM(SMOOTH, method="blockwise", bandwidth=0.05),
    ],
    ids=repr,
)
def test_a_streamed_model_knows_where_its_rows_lay(model):
    frame = simulated(20_000)
    frame["z"] = np.abs(frame.z) ** 3
    ax = streamed(model, frame, 1000).plot()
    corners = artists(ax, "density")[0].get_paths()[0].vertices
    x, height = corners.T
    # The area of the histogram's outline, to the left of each cut.
    left, whole = (abs(np.trapezoid(height, np.minimum(x, cut))) for cut in (0.3, 1.0))
    assert left / whole == pytest.approx((frame.z < 0.3).mean(), abs=0.1)


@pytest.mark.parametrize(
    "model", [GAM(SMOOTH), OnlinePLM(SMOOTH), IncrementalOLS("y ~ g")], ids=repr
)
def test_levels_have_their_intervals_and_their_counts(model):
    frame = simulated()
    ax = streamed(model, frame, 50).plot("g")
    effect = model.partial_effect("g")
    assert_allclose(ax.lines[0].get_ydata(), effect.estimate)
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 1], effect[["lower", "upper"]])
    assert_allclose(bars(ax)[1], frame.g.value_counts(normalize=True).sort_index())


def test_data_gives_the_density_that_a_model_lacks():
    frame = simulated().assign(x1=lambda own: own.x1.round())
    model = IncrementalOLS("y ~ x1").fit(frame)
    assert not artists(model.plot(), "density")
    shares = frame.x1.value_counts(normalize=True).sort_index()
    assert_allclose(bars(model.plot(data=iter(blocks(frame, 70)))), [shares.index, shares])


def test_every_kind_of_term_gets_a_panel(gam):
    assert [ax.get_ylabel() for ax in gam.plot(all_terms=True)] == [
        *("s(z):g[a]", "s(z):g[b]", "s(z):g[c]", "s(u):w", "s(factor(firm))", "x1", "g", "g:x2")
    ]
    assert title(gam.plot("s(u):w")) == "Effect on y, per unit of w"


@pytest.mark.parametrize("term", ["s(z):g", "g:x2"])
def test_curves_by_level_share_a_panel(gam, term):
    ax, effect = gam.plot(term), gam.partial_effect(term)
    assert texts(ax.get_legend().get_texts()) == ["a", "b", "c"]
    for line, level in zip(ax.lines, "abc", strict=False):
        assert_allclose(line.get_ydata(), effect.estimate[effect.g == level])
    assert texts(gam.plot(term, at={"g": ["c", "a"]}).get_legend().get_texts()) == ["c", "a"]


def test_one_level_has_its_own_rug(gam):
    assert_allclose(bars(gam.plot("s(z):g[b]"))[0], np.sort(simulated().query("g == 'b'").z))


def test_a_simultaneous_band_is_drawn(gam):
    effect = gam.partial_effect("s(u):w", simultaneous=True)
    ax = gam.plot(["s(u):w", "x1"], simultaneous=True)[0]
    assert_allclose(band(ax.collections[0], effect.u), effect[["lower", "upper"]])


def test_many_levels_are_sorted_and_the_ends_are_named(gam):
    ax, effect = gam.plot("s(factor(firm))"), gam.partial_effect("s(factor(firm))")
    effect = effect.sort_values("estimate")
    assert_allclose(ax.lines[0].get_ydata(), effect.estimate)
    assert texts(ax.texts) == [str(own) for own in effect.iloc[[0, -1], 0]]
    assert not len(ax.get_xticks())


def test_many_curves_share_one_panel_unless_there_are_axes_for_each():
    frame = simulated(800).assign(firm=np.arange(800) % 13)
    model = GAM("y ~ s(z, by=factor(firm), k=4, sp=1)").fit(frame)
    ax = model.plot()
    assert len(ax.lines) == 13 + 1
    assert ax.get_legend() is None
    assert model.plot(ax=plt.subplots(13)[1])[12].get_ylabel() == "s(z):factor(firm)[12]"


def test_two_factors_are_told_apart_by_colour():
    frame = simulated().assign(h=lambda own: np.where(own.u > 0, "up", "down"))
    model = IncrementalOLS("y ~ 0 + h:g").fit(frame)
    ax, means = model.plot("h:g"), frame.groupby(["h", "g"]).y.mean()
    assert texts(ax.get_xticklabels()) == ["a", "b", "c"]
    assert texts(ax.get_legend().get_texts()) == ["down", "up"]
    assert_allclose([own.get_ydata() for own in ax.lines[:4:2]], means.unstack())


def test_a_surface_is_blank_far_from_the_rows():
    frame = simulated(2000).query("z < 0 or u < 0").assign(y=lambda own: own.z + own.x2 / 100)
    ax = GAM("y ~ te(z, u)").fit(frame).plot()
    filled = ax.collections[0]

    def heights(point):
        paths = zip(filled.layers, filled.get_paths(), strict=True)
        return [layer for layer, path in paths if len(path) and path.contains_point(point)]

    assert heights((0.7, 0.7)) == []
    assert heights((0.7, -0.7)) == [pytest.approx(0.7 - frame.z.mean(), abs=0.11)]
    assert filled.colorbar.ax.get_ylabel() == "te(z, u)"


def test_three_variables_are_sliced():
    frame = simulated()
    model = GAM("y ~ s(z, u, w, k=30)").fit(frame)
    axes = model.plot()
    held = [float(title(ax).splitlines()[1].removeprefix("At w = ")) for ax in axes]
    assert_allclose(held, frame.w.quantile([0.1, 0.5, 0.9]), atol=0.02)
    assert len({tuple(ax.collections[0].levels) for ax in axes}) == 1
    assert f"At w = {held[1]:g}" in title(model.plot(ax=plt.subplots()[1]))
    line = model.plot(at={"u": 0.2, "w": [1, 1.5]}).lines[1]
    at = pd.DataFrame({"z": line.get_xdata(), "u": 0.2, "w": 1.5})
    assert_allclose(line.get_ydata(), model.partial_effect("s(z, u, w)", at).estimate)


def test_dates_show_as_dates():
    frame = simulated()
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(1000 * frame.z, "D")
    frame["sent"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(1000 * frame.x1, "D")
    model = GAM("y ~ sent + s(day) + ti(day, u)").fit(frame)
    axes = [*model.plot(all_terms=True), model.plot_residuals(frame, against="day")]
    for ax in axes:
        ax.figure.canvas.draw()
        assert "2020" in texts(ax.get_xticklabels())
    # A line in time starts at the first date, and not in 1970.
    span = (frame.sent.max() - frame.sent.min()).total_seconds()
    assert_allclose(axes[2].lines[0].get_ydata()[[0, -1]], [0, span * model.coef_[0]], atol=1e-9)


def test_aliased_and_constant_terms_say_so():
    frame = simulated().assign(copy=lambda own: own.x1, one=1.0)
    _, copy, one = IncrementalOLS("y ~ x1 + copy + one").fit(frame).plot()
    assert texts(copy.texts) == texts(one.texts) == ["aliased"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_are_plain_text_everywhere():
    levels = {"a": "_first", "b": r"$\b$", "c": "工资"}
    frame = simulated().replace({"g": levels})
    frame = frame.rename(columns={"y": r"$\y$", "z": r"$\z$", "g": r"$\g$", "u": "<b>x</b>"})
    model = GAM(r"`$\y$` ~ `$\g$` + s(`$\z$`, by=`$\g$`) + ti(`$\z$`, `<b>x</b>`)").fit(frame)
    overlaid = model.plot(r"s($\z$)")
    assert set(texts(overlaid.get_legend().get_texts())) == set(levels.values())
    for axes in (
        overlaid,
        model.plot(all_terms=True),
        model.plot_coefficients(),
        model.plot_residuals(frame, kind=["fitted", "observed"], against=r"$\g$"),
        model.plot_path(frame, n_points=2),
    ):
        figure = np.ravel(axes)[0].figure
        # As mathematics, these names would fail to draw.
        figure.canvas.draw()
        named = [own for own in figure.findobj(Text) if "$" in own.get_text()]
        assert named
        assert not any(own.get_parse_math() for own in named)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"term": "s(zz)"}, "Did you mean"),
        ({"term": []}, "empty"),
        ({"term": ["x1"] * 101}, "101 panels"),
        ({"term": "x1", "at": {"u": 1}}, "'u', which is not drawn"),
        ({"at": {"uu": 1}}, "Did you mean 'u'"),
        ({"at": [1]}, "maps variables"),
        ({"term": "g", "at": {"g": "d"}}, "never saw"),
        ({"term": "x1", "ax": "left"}, "matplotlib axes"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_a_refusal_leaves_no_figure(gam, options, message):
    with pytest.raises(PlmxError, match=message):
        gam.plot(**options)
    assert not plt.get_fignums()
