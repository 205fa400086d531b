import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import PlmxError
from plmx.data.columns import read_column
from plmx.formula.expressions import evaluate
from plmx.formula.parser import parse
from plmx.formula.terms import expand


def terms(formula, columns=("y", "a", "b", "z")):
    return expand(*parse(formula), columns)


@pytest.mark.parametrize(
    ("formula", "expanded"),
    [
        ("y ~ a*b", "y ~ a + b + a:b"),
        ("y ~ b:a + a", "y ~ a + b:a"),
        ("y ~ (a + b + c)^2 - a:c", "y ~ a + b + c + a:b + b:c"),
        ("y ~ a/b", "y ~ a + a:b"),
        ("y ~ a + a", "y ~ a"),
        ("y ~ 0 + a", "y ~ 0 + a"),
        ("y ~ a - 1", "y ~ 0 + a"),
        ("y ~ -1 + a", "y ~ 0 + a"),
        ("y ~ 1", "y ~ 1"),
        ("log(y) ~ . + s(z)", "log(y) ~ a + b + s(z)"),
        ("y ~ . - b", "y ~ a + z"),
        ("y ~ a + b | z + c", "y ~ a + b + s(z, c)"),
        ("y ~ 1 | z", "y ~ s(z)"),
        ("y ~ I(a**2) + I( a+b/2 )", "y ~ I(a^2) + I(a + b/2)"),
        ("y ~ factor(a) + C(b) + offset(log(z))", "y ~ factor(a) + C(b) + offset(log(z))"),
        ("`my y` ~ Sepal.Length + 工资 + वेतन", "`my y` ~ Sepal.Length + 工资 + `वेतन`"),
        (
            "~ a +\n  te(b, z, k=c(3, 4)) + s(z, bs='cr', by=a)",
            '~ a + te(b, z, k = c(3, 4)) + s(z, bs = "cr", by = a)',
        ),
    ],
)
def test_expansion(formula, expanded):
    assert terms(formula).text() == expanded


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-a^2", [-1, -4]),
        ("2^a^2", [2, 16]),
        ("2^-a", [0.5, 0.25]),
        ("a - 1 - 1", [-1, 0]),
        ("8/a/2", [4, 2]),
        ("log(a, base=2)", [0, 1]),
        ("a > 1 & !a == 3", [0, 1]),
        ("ifelse(g == 'v', pmax(a, 5), 0)", [0, 5]),
        ("round(a/3, 1)", [0.3, 0.7]),
    ],
)
def test_arithmetic_follows_r(expression, expected):
    columns = {"a": np.array([1, 2]), "g": read_column("g", ["u", "v"])}
    assert_allclose(evaluate(parse(f"I({expression})")[1], columns), expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lgo(a)", "Did you mean 'log'"),
        ("y ~ __import__('os')", "no function '__import__'"),
        ("y ~ a[0]", "needs an operator after 'y ~ a'"),
        ("y ~ a +", "ends there"),
        ("y ~ log(a", "needs '\\)'"),
        ("y ~ log(a, 2, 3)", "does not fit"),
        ("y ~ 2*a", "not a term"),
        ("y ~ a*2", "I\\(\\)"),
        ("y ~ a:s(z)", "term of its own"),
        ("y ~ s(z, z)", "each once"),
        ("y ~ " + "-" * 5000 + "a", "nested"),
        ("y ~ I(cbind(a, b))", "whole left side"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(formula, message):
    with pytest.raises(PlmxError, match=message):
        terms(formula)


def test_a_long_sum_is_not_deep():
    assert len(terms("y ~ " + " + ".join(f"x{j}" for j in range(3000))).linear) == 3000
