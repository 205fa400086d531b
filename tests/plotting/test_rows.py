"""The modal fit's outliers and bandwidth, and a subsample's rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import ModalPLM, PlmxError, SubsampledGAM
from tests.plotting.drawn import artists, texts, title
from tests.tables import FORMULA, blocks, simulated


def test_the_marked_rows_are_the_outliers():
    frame = simulated().set_axis([f"r{own}" for own in range(400)])
    frame.iloc[:20, 0] += 10 + np.arange(20)
    model = ModalPLM(FORMULA).fit(frame)
    ax, outliers = model.plot_outliers(frame, against="z"), model.outliers(frame)
    kept, marked = (own.get_offsets() for own in artists(ax, "rows"))
    assert len(kept) + len(marked) == 400
    expected = frame.join(outliers, how="inner")
    assert_allclose(marked, expected[["z", "residual"]])
    assert texts(ax.texts) == [f"row {own}" for own in outliers.index[:3]]
    assert title(ax).startswith(f"{len(outliers)} of 400 rows")
    assert title(model.plot_outliers(iter(blocks(frame, 90)))) == title(ax)


def test_the_modal_criterion_is_that_of_normal_errors():
    frame = simulated(8000).assign(y=lambda own: own.x1 + own.x2)
    h, values = ModalPLM("y ~ x1", bandwidth=2.0).fit(frame).plot_bandwidth().lines[0].get_data()
    expected = (1 + h**-2) ** 3 / (1 + 2 * h**-2) ** 1.5
    assert_allclose(values[h > 1], expected[h > 1], rtol=0.06)


def test_least_squares_has_no_outliers_and_no_bandwidth():
    model = ModalPLM("y ~ x1", bandwidth=np.inf).fit(simulated())
    assert title(model.plot_outliers(simulated())).startswith("0 of 400 rows")
    with pytest.raises(PlmxError, match="no bandwidth"):
        model.plot_bandwidth()


@pytest.mark.parametrize("method", ["orthogonal", "matched"])
def test_the_chosen_rows_are_drawn_among_all(method):
    frame = simulated(1000)
    frame.loc[5, "x1"] = np.nan
    model = SubsampledGAM("y ~ x1 + g + s(z)", n_rows=100, method=method).fit(frame)
    ax, chosen = model.plot_rows(iter(blocks(frame, 300))), frame.iloc[np.sort(model.rows_)]
    assert_allclose(artists(ax, "chosen")[0].get_offsets(), chosen[["z", "x1"]])
    assert len(artists(ax, "rows")[0].get_offsets()) == 999
    shares = artists(model.plot_rows(frame, "g"), "chosen")[0].get_data()[0]
    assert_allclose(shares, chosen.g.value_counts(normalize=True).sort_index())
    with pytest.raises(PlmxError, match="lacks some of the chosen rows"):
        model.plot_rows(frame[:500])
