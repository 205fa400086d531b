"""IncrementalOLS against lm, anova, biglm and sandwich.

Both sides compute the same numbers, so only rounding lies between them. On these well-conditioned
designs that is under 1e-11.
"""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import IncrementalOLS
from tests.tables import blocks, simulated, streamed

TOLERANCE = {"rtol": 1e-9, "atol": 0}
WAGES = "log(wage) ~ education*ethnicity + experience + I(experience^2) + region*smsa + parttime"
LM = "fit <- lm(as.formula(formula), data, weights = w)\n"
SANDWICH = {
    **{f"hc{k}": f'vcovHC(fit, "HC{k}")' for k in range(4)},
    "cluster": 'vcovCL(fit, data$firm, type = "HC1")',
}


@pytest.fixture(
    scope="module",
    params=[
        WAGES,
        "y ~ x1 + x2*g + I(x1 - x2)",
        "y ~ 0 + x1 + g",
        "y ~ 0 + x1",
        "y ~ g/x1 + g:k",
        "y ~ x1:g + k:g",
    ],
)
def case(request, cps):
    """A formula and its data: the wages in file order, or weighted rows sorted by a factor."""
    if request.param == WAGES:
        return WAGES, cps.assign(w=1.0, firm=cps.rownames // 7)
    frame = simulated(3000).assign(k=lambda own: np.where(own.u > 0, "up", "down"))
    return request.param, frame.sort_values("g")


def test_lm(r, case):
    formula, frame = case
    expected = r(
        LM + "s <- summary(fit); new <- data[1:50, ]\n"
        "list(names = names(coef(fit)), b = coef(fit), table = coef(s), ci = confint(fit),\n"
        "     fit = c(s$r.squared, s$adj.r.squared, s$sigma, AIC(fit), BIC(fit)),\n"
        "     f = s$fstatistic, anova = as.matrix(anova(fit)), terms = rownames(anova(fit)),\n"
        '     mean = suppressWarnings(predict(fit, new, interval = "confidence")),\n'
        '     new = suppressWarnings(predict(fit, new, interval = "prediction",\n'
        "                                    weights = mean(data$w))))",
        formula=formula,
        data=frame,
    )
    model = streamed(IncrementalOLS(formula, weights="w"), frame, 1000)
    table = model.coef_table()
    names = [re.sub(r"[\[\]]", "", name) for name in table.index]
    assert names == [name.replace("(Intercept)", "Intercept") for name in expected["names"]]
    assert_allclose(table.estimate, expected["b"], **TOLERANCE)
    assert_allclose(table.dropna().iloc[:, :3], expected["table"][:, :3], **TOLERANCE)
    # A tiny p-value magnifies the rounding in t by t^2.
    assert_allclose(table.p_value.dropna(), expected["table"][:, 3], atol=1e-12)
    assert_allclose(table[["lower", "upper"]], expected["ci"], **TOLERANCE)
    fit = [model.r_squared_, model.adjusted_r_squared_, model.residual_sd_, model.aic_, model.bic_]
    assert_allclose(fit, expected["fit"], **TOLERANCE)
    test = model.f_test()
    assert_allclose([test.statistic, test.df, test.residual_df], expected["f"], **TOLERANCE)
    assert list(model.anova().index) == list(expected["terms"])
    assert_allclose(model.anova(), expected["anova"], rtol=1e-9, atol=1e-12)
    for kind, key in (("mean", "mean"), ("observation", "new")):
        interval = model.predict_interval(frame[:50], kind=kind)
        assert_allclose(interval[["estimate", "lower", "upper"]], expected[key], **TOLERANCE)


@pytest.mark.parametrize("cov_type", SANDWICH)
def test_sandwich(r, case, cov_type):
    formula, frame = case
    expected = r(LM + SANDWICH[cov_type], formula=formula, data=frame)
    cluster = "firm" if cov_type == "cluster" else None
    model = IncrementalOLS(formula, weights="w", cov_type=cov_type, cluster=cluster)
    sources = [frame, blocks(frame, 1000)] + [iter(blocks(frame, 1000))] * (
        cov_type not in ("hc2", "hc3")
    )
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    for source in sources:
        found = model.fit(source).vcov().dropna(how="all").dropna(axis=1)
        assert_allclose(found / scale, expected / scale, rtol=0, atol=1e-9)


@pytest.mark.parametrize("cov_type", ["classical", "hc0"])
def test_biglm(r, cps, cov_type):
    factors = ["ethnicity", "smsa", "region", "parttime"]
    expected = r(
        "parts <- split(data, (seq_len(nrow(data)) - 1) %/% 1000)\n"
        "fit <- biglm(as.formula(formula), parts[[1]], sandwich = robust)\n"
        "for (part in parts[-1]) fit <- update(fit, part)\n"
        "list(b = coef(fit), se = sqrt(diag(vcov(fit))))",
        formula=WAGES,
        # biglm must be told every level, and its sandwich is NaN if its first part lacks one.
        data=cps.sample(frac=1, random_state=0).astype(dict.fromkeys(factors, "category")),
        robust=cov_type == "hc0",
    )
    table = streamed(IncrementalOLS(WAGES, cov_type=cov_type), cps, 1000).coef_table()
    assert_allclose(table.estimate, expected["b"], **TOLERANCE)
    assert_allclose(table.se, expected["se"], **TOLERANCE)
