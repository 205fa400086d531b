"""Random formulas, against Python's arithmetic and the algebra of sets."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from plmx import GAM, PlmxError
from plmx.formula.expressions import evaluate
from plmx.formula.parser import parse
from plmx.formula.terms import expand
from tests.additive import responses

ROWS = {name: own.to_numpy() for name, own in responses(60).items() if name in "abcgy"}
many = settings(max_examples=5 * settings().max_examples)


def joined(parts, operators):
    return st.tuples(parts, st.sampled_from(operators), parts).map(" ".join)


arithmetic = st.recursive(
    st.sampled_from(["a", "b", "c"]),
    lambda own: joined(own, [*"+-*/^"]) | own.map("-{}".format) | own.map("({})".format),
    max_leaves=8,
)


@many
@given(arithmetic)
def test_arithmetic_has_the_precedence_that_r_and_python_share(expression):
    with np.errstate(all="ignore"):
        expected = eval(expression.replace("^", "**"), {}, ROWS)
    assert_array_equal(evaluate(parse(expression)[1], ROWS), expected)


def combined(left, operator, right):
    (first, a), (second, b) = left, right
    crossed = {p | q for p, q in product(a, b)}
    nested = {q.union(*a) for q in b}
    terms = {"+": a | b, "-": a - b, ":": crossed, "*": a | b | crossed, "/": a | nested}
    return f"({first} {operator} {second})", terms[operator]


algebra = st.recursive(
    st.sampled_from([(name, {frozenset(name)}) for name in "abcde"]),
    lambda own: st.builds(combined, own, st.sampled_from([*"+-:*/"]), own),
    max_leaves=8,
)


@many
@given(algebra)
def test_terms_follow_the_algebra_of_sets(case):
    terms = expand(*parse(f"y ~ {case[0]}"), ())
    assert {frozenset(own.label.split(":")) for own in terms.linear} == case[1]
    assert len(terms.linear) == len(case[1])


@many
@given(st.text(st.characters(exclude_characters="`"), min_size=1, max_size=6))
def test_any_name_in_backticks_is_written_back(name):
    terms = expand(*parse(f"`y y` ~ `{name}` + s(log(`{name}`))"), ())
    assert expand(*parse(terms.text()), ()) == terms


WORDS = [*"abcg.012", "1e999", "'p'", "TRUE", "NA", "k=3", "k=a", "by=g", "sp=0", "m=1", "bs='re'"]
CALLS = ["", "s", "te", "ti", "I", "log", "round", "ifelse", "factor", "offset", "cbind", "c"]
phrases = st.recursive(
    st.sampled_from(WORDS),
    lambda own: (
        joined(own, [*"++-*/:^|&<", "=="])
        | st.builds(
            "{}({})".format, st.sampled_from(CALLS), st.lists(own, max_size=3).map(",".join)
        )
    ),
    max_leaves=5,
)
noise = st.lists(st.sampled_from([*"ab.~+-*/:^|(),=012!`' ", "s(", "I("]), max_size=12).map("".join)


@many
@pytest.mark.filterwarnings("ignore::plmx.ConvergenceWarning")
@given(st.just("y") | phrases, phrases | noise)
def test_any_formula_gives_finite_predictions_or_a_clear_error(left, right):
    with suppress(PlmxError):
        assert np.isfinite(GAM(f"{left} ~ {right}").fit(ROWS).predict(ROWS)).all()
