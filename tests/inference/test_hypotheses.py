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


@pytest.mark.parametrize("offset", [2000, 1.7e9])
def test_a_test_does_not_depend_on_the_origin(offset):
    frame = simulated().assign(t=lambda own: (20 * own.z).round())
    plain, moved = (
        IncrementalOLS("y ~ g*t").fit(frame.assign(t=frame.t + own)) for own in (0, offset)
    )
    pairs = [
        (["g", "g:t"], ["g", "g:t"]),
        ("Intercept = 1, t = 0", f"Intercept + {offset}*t = 1, Intercept + {offset + 1}*t = 1"),
    ]
    for centred, shifted in pairs:
        expected, found = plain.wald_test(centred), moved.wald_test(shifted)
        assert (found.df, found.statistic) == (
            expected.df,
            pytest.approx(expected.statistic, rel=1e-6),
        )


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
        ("x1 = 1e7, x1 = 2e7", "contradicts"),
        ("`#77` = 0", "not a linear"),
        ("1 = 1", "restricts no"),
        ("I(2 * x1) = 0", "aliased"),
        (np.eye(2), "each of the 9"),
    ],
)
def test_a_bad_hypothesis_is_refused(model, hypothesis, message):
    with pytest.raises(PlmxError, match=message):
        model.wald_test(hypothesis)
