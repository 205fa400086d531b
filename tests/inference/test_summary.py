"""The summary's layout, and the warning that it repeats."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from plmx import GAM, BayesianPLM, IncrementalOLS, ModalPLM, OnlinePLM, SubsampledGAM
from plmx.inference.digits import aligned, to_their_errors
from tests.tables import simulated


def line_of(summary, name):
    return next(own for own in str(summary).splitlines() if own.startswith(name))


@pytest.mark.parametrize(
    "model",
    [
        *(own("y ~ x1 + g + s(z)") for own in (GAM, OnlinePLM, ModalPLM, BayesianPLM)),
        SubsampledGAM("y ~ x1 + g + s(z)", n_rows=200),
        OnlinePLM("y ~ x1 + g + s(z)", method="blockwise", density_weighted=True),
        IncrementalOLS("y ~ x1 + g"),
    ],
    ids=repr,
)
def test_every_estimator_has_one_layout(model):
    summary = model.fit(simulated()).summary()
    text, table = str(summary), model.coef_table()
    parts = ["This estimates", "Formula", "Rows", "Converged  yes", "Coefficients", "Fit"]
    places = [text.index(f"\n{part}") for part in parts]
    assert places == sorted(places)
    assert max(map(len, text.splitlines())) <= 80
    assert line_of(summary, "g[a]").split() == ["g[a]", "baseline"]
    lines = [line_of(summary, name) for name in table.index]
    assert len({tuple(own.start() for own in re.finditer(r"\.", line)) for line in lines}) == 1
    for line, (_, row) in zip(lines, table.iterrows(), strict=True):
        printed = [float(own) for own in line.split()[1:5]]
        assert printed == pytest.approx(
            list(row[["estimate", "se", "lower", "upper"]]), abs=row.se / 20
        )

    page = ElementTree.fromstring(summary._repr_html_().replace("<br>", "<br/>"))
    rows = [" ".join(own.itertext()).split() for own in page.iter("tr")]
    assert all(line.split() in rows for line in lines)


def test_a_thousand_levels_take_a_few_lines():
    frame = simulated(5000).assign(firm=np.arange(5000) % 1000)
    model = IncrementalOLS("y ~ factor(firm) + x1").fit(frame)
    summary = model.summary()
    assert line_of(model.summary(full=True), "factor(firm)[999]")
    assert len(str(summary).splitlines()) < 35
    assert "... and 993 more for factor(firm)" in str(summary)
    assert line_of(summary, "x1")
    assert summary._repr_html_().count("<tr>") < 25


def test_many_terms_and_many_curves_are_cut_short():
    X = np.random.default_rng(0).normal(size=(400, 200))
    text = str(IncrementalOLS().fit(X[:, 1:], X[:, 0]).summary())
    assert "... and 150 more, in coef_table()" in text
    assert len(text.splitlines()) < 80
    frame = simulated(1500).assign(firm=np.arange(1500) % 30)
    model = GAM("y ~ s(z, by=factor(firm), k=4, sp=1)").fit(frame)
    assert "... and 24 more for s(z):factor(firm)" in str(model.summary())


def test_a_factor_that_keeps_every_level_has_no_baseline():
    assert "baseline" not in str(IncrementalOLS("y ~ 0 + g + g:x1").fit(simulated()).summary())


def test_a_long_name_gets_its_own_line():
    name = "the name of this column goes on for much longer than most do"
    model = IncrementalOLS(f"y ~ `{name}` + x2").fit(simulated().rename(columns={"x1": name}))
    assert line_of(model.summary(), name) == name
    assert max(map(len, str(model.summary()).splitlines())) <= 80


def test_the_summary_says_what_the_terms_add_up_to():
    frame = simulated().assign(high=lambda own: np.where(own.y > 0, "yes", "no"))
    words = " ".join(str(GAM("high ~ s(z)", family="binomial").fit(frame).summary()).split())
    assert "the probability of 'yes' in high. The terms add up to the log odds of" in words


def test_digits_follow_the_standard_error():
    assert to_their_errors(np.array([[4.81172, 0.0211], [0.08734, 0.00126]])) == [
        ["4.8117", "0.0211"],
        ["0.0873", "0.0013"],
    ]
    rows = np.array([[12345.6, 440], [0.16204, 0.0044], [3e-12, 1e-12], [2, 0], [np.nan] * 2])
    assert to_their_errors(rows) == [
        ["12,346", "440"],
        ["0.1620", "0.0044"],
        ["3.000e-12", "1.000e-12"],
        ["2.000", "0.000"],
        ["", ""],
    ]
    assert aligned(["12", "-0.25", "aliased"]) == ["12   ", "-0.25", "aliased"]


def test_an_aliased_column_is_named_though_the_table_is_cut():
    frame = simulated(1600).assign(size=lambda own: own.firm**0.5)
    model = IncrementalOLS("y ~ size + factor(firm)").fit(frame)
    name = model.coef_table().index[-1]
    assert np.isnan(model.coef_[-1])
    assert name in str(model.summary())
