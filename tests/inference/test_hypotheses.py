import numpy as np
import pytest

from plmx import IncrementalOLS, OnlinePLM, PlmxError
from tests.tables import simulated


@pytest.fixture(scope="module")
def model():
    return IncrementalOLS("y ~ x1 + x2*g + I(2*x1) + log(w)").fit(simulated())


@pytest.mark.parametrize(
    ("hypothesis", "restricted", "df"),
    [
        ("x1 = 2", "I(y - 2*x1) ~ x2*g + log(w)", 1),
        ("x2:g", "y ~ x1 + x2 + g + log(w)", 2),
        (["x2:g[b]", "`x2:g[c]` == 0"], "y ~ x1 + x2 + g + log(w)", 2),
        ("x2:g[b] = x2:g[c] = 0, 2*x2:g[b] = 0", "y ~ x1 + x2 + g + log(w)", 2),
        ("(x1 + log(w))/2 = 1e0", "I(y - 2*x1) ~ x2*g + I(log(w) - x1)", 1),
    ],
)
def test_a_wald_test_is_the_f_test_of_the_restricted_fit(model, hypothesis, restricted, df):
    full, part = (
        own.anova().loc["Residuals"] for own in (model, IncrementalOLS(restricted).fit(simulated()))
    )
    test = model.wald_test(hypothesis)
    assert (test.df, test.residual_df) == (df, full.df)
    assert test.statistic == pytest.approx((part.sum_sq - full.sum_sq) / df / full.mean_sq)


def test_any_estimator_has_the_tests():
    model = OnlinePLM("y ~ x1 + x2 + s(z)", cov_type="hc1").fit(simulated())
    assert model.wald_test("Intercept").p_value == pytest.approx(
        model.coef_table().p_value["Intercept"]
    )
    assert model.wald_test([0, 1, 2], 0.1) == model.wald_test("x1 + 2*x2 = 0.1")


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("g[bb] = 0", r"Did you mean 'g\[b\]'"),
        ("x1*x2 = 0", "not a linear"),
        ("x1^2 = 1", "not a linear"),
        ("x1 =", "not a linear"),
        ("x1 = 0, x1 = 1", "contradicts"),
        ("1 = 1", "restricts no"),
        ("I(2 * x1) = 0", "aliased"),
        (np.eye(2), "each of the 9"),
    ],
)
def test_a_bad_hypothesis_is_refused(model, hypothesis, message):
    with pytest.raises(PlmxError, match=message):
        model.wald_test(hypothesis)
