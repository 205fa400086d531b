"""Past each limit in docs/limits.md, a model is refused before anything large is allocated."""

import tracemalloc

import numpy as np
import pytest

from plmx import PlmxError
from tests.awkward.models import BAYESIAN, EXACT, GAM, MODAL, PROCESS, SIX, SUBSAMPLED, each, table

ROWS = table(9000).assign(
    id=[f"r{j}" for j in range(9000)],
    h=[f"h{j % 101}" for j in range(9000)],
    k=[f"k{j % 103}" for j in range(9000)],
)
MANY = [f"v{j}" for j in range(51)]
ROWS[MANY] = np.random.default_rng(0).random((9000, 51))


def assert_refused(estimator, message):
    tracemalloc.start()
    try:
        with pytest.raises(PlmxError, match=message):
            estimator.fit(ROWS)
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()


@each(SIX)
def test_limits_on_formulas_and_levels(model):
    for linear, message in [
        ("(" * 5000 + "x1" + ")" * 5000, "60 deep"),
        ("x1 + " * 40_000 + "x1", "200,000 characters"),
        (f"({' + '.join(MANY)})^20", "5,000 terms"),
        (":".join(MANY), "50 variables"),
        ("id", "'id', with 9,000"),
        ("id:h:k", "'id:h:k', with 93,627,000"),
    ]:
        assert_refused(model(linear), message)


@each([GAM, MODAL, SUBSAMPLED])
def test_limits_on_smooths(model):
    for term, message in [
        ('s(u, k=1e9, bs="cr")', "at most 5,000"),
        ('s(u, k=2001, bs="tp")', "at most 2,000"),
        ('s(u, k=3000, bs="cr") + s(w, k=3000, bs="cr")', "at most 5,000"),
        ("te(u, w, k=71)", "5,000 columns"),
        (f"te({', '.join(MANY[:6])})", "at most 5,000"),
        (f"s({', '.join(MANY[:9])})", "8 variables"),
        ("s(u, by=id)", r"'s\(u\):id'"),
        ("s(u, by=h, k=1000)", r"'s\(u\):h', with 101,000"),
    ]:
        assert_refused(model(term), message)


@each([GAM, SUBSAMPLED])
def test_limits_on_random_effects(model):
    assert_refused(model('s(id, bs="re")'), r"'s\(id\)', with 9,000")
    assert_refused(model('s(h, k, bs="re")'), r"'s\(h, k\)', with 10,403")


def test_limits_of_single_methods():
    assert_refused(EXACT("h:k"), "at most 500")
    assert_refused(BAYESIAN("h:k"), "at most 5,000")
    assert_refused(PROCESS("h:k"), "at most 500\\b")
    assert_refused(PROCESS(), "at most 8,000 rows")
