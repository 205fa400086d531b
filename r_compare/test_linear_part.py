"""With a huge bandwidth the curve is a line, so R's linear models and mgcv can check the rest."""

import re

import pytest
from numpy.testing import assert_allclose

from plmx import OnlinePLM
from tests.tables import simulated


@pytest.fixture(scope="module")
def frame():
    return simulated().assign(k=lambda own: own.firm % 4)


@pytest.mark.parametrize(
    "linear",
    [
        "x1*g",
        "g:x1 + log(w)",
        "g*factor(k)",
        "g/factor(k)",
        "g:factor(k)",
        "(x1 + g + x2)^3 - x1:x2",
        "I(x1^2) + offset(u) + I(2 * x1^2)",
    ],
)
def test_names_and_contrasts_are_lm_s(r, frame, linear):
    expected = r(
        "b <- coef(lm(as.formula(formula), data, weights = w)); list(names = names(b), b = b)",
        formula=f"y ~ z + {linear}",
        data=frame,
    )
    model = OnlinePLM(f"y ~ {linear} + s(z)", bandwidth=1e7, weights="w").fit(frame)
    names = [re.sub(r"[\[\]]", "", name) for name in model.coef_table().index[1:]]
    assert names == list(expected["names"][2:])
    # The kernel is flat to 1e-14, so only rounding remains.
    assert_allclose(model.coef_, expected["b"][2:], atol=1e-9)


@pytest.mark.parametrize(
    ("cov_type", "call"),
    [
        ("hc0", 'vcovHC(fit, "HC0")'),
        ("hc1", 'vcovHC(fit, "HC1")'),
        ("cluster", "vcovCL(fit, data$firm)"),
    ],
)
def test_robust_errors_are_sandwich_s(r, frame, cov_type, call):
    code = f"fit <- lm(y ~ z + x1 + g, data, weights = w); sqrt(diag({call}))[-(1:2)]"
    cluster = "firm" if cov_type == "cluster" else None
    model = OnlinePLM(
        "y ~ x1 + g + s(z)", bandwidth=1e7, weights="w", cov_type=cov_type, cluster=cluster
    )
    assert_allclose(model.fit(frame).coef_table().se[1:], r(code, data=frame), rtol=1e-9)


def test_wages_agree_with_mgcv(r, cps):
    formula = "log(wage) ~ education + region + ethnicity + s(experience)"
    expected = r(
        "fit <- bam(log(wage) ~ education + region + ethnicity + s(experience, k = 30),\n"
        "           data = data)\n"
        "list(b = coef(fit)[2:6], se = sqrt(diag(vcov(fit)))[2:6])",
        data=cps.astype({"region": "category", "ethnicity": "category"}),
    )
    table = OnlinePLM(formula).fit(cps).coef_table()[1:]
    # A kernel and a spline are different smoothers, so they agree only to a part of an error.
    assert_allclose((table.estimate - expected["b"]) / table.se, 0, atol=0.25)
    assert_allclose(table.se, expected["se"], rtol=0.01)
