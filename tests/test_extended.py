"""The double-double kernels against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from plmx._ext.extended import add_extended_gram
from plmx.extended import Extended
from tests.test_kernels import random_rows, seeds
from tests.twins import dense_rows

exact = np.vectorize(Fraction, otypes=[object])


def assert_agrees(parts, expected, size):
    assert (np.abs(exact(parts[0]) + exact(parts[1]) - expected) <= 1e-29 * size).all()


def random_matrix(rng, size):
    rows = rng.normal(size=(size + 3, size))
    high = rows.T @ rows
    return Extended(np.array([high, high * 1e-17]))


@given(seeds, st.sampled_from([1, 3, 20]))
def test_gram(seed, n_rows):
    (dense, shift, index, value, given_weights), rows, weights = random_rows(
        np.random.default_rng(seed), n_rows
    )
    rows = exact(dense_rows(dense, 0 * shift, index, value, rows.shape[1]))
    out = np.zeros((2, rows.shape[1], rows.shape[1]))
    add_extended_gram(dense, index, value, given_weights, out)
    assert_agrees(out, np.tril(rows.T * exact(weights) @ rows), n_rows)


@given(seeds, st.integers(1, 10))
def test_sums_and_products(seed, size):
    rng = np.random.default_rng(seed)
    first, second, lines = (
        random_matrix(rng, size),
        random_matrix(rng, size),
        rng.normal(size=(3, size)),
    )
    a, b = (exact(own.parts).sum(axis=0) for own in (first, second))
    assert_agrees(first.combined(0.3, second, -1).parts, Fraction(0.3) * a - b, size)
    assert_agrees(first.transformed(lines).parts, exact(lines) @ a @ exact(lines).T, size**2)


@given(seeds, st.integers(3, 10))
def test_elimination_is_gram_schmidt(seed, size):
    rows = np.random.default_rng(seed).integers(-50, 50, (30, size)).astype(float)
    rows[:, 2] = rows[:, 0] - 2 * rows[:, 1]
    steps = Extended.of(rows.T @ rows).eliminated(np.full(size, 1e-20))
    assert list(np.flatnonzero(~steps.kept)) == [2]
    residuals = rows @ steps.residuals.T
    assert_allclose(residuals.T @ residuals, np.diag(steps.pivots), atol=1e-9)
    assert_allclose(residuals.T @ rows, steps.products, atol=1e-9)


@pytest.mark.parametrize("twin", [1.0, 1e-7, 0.0])
def test_a_large_elimination_is_the_extended_one(twin, monkeypatch):
    rng = np.random.default_rng(0)
    rows = np.c_[np.ones(400), 1e6 + rng.normal(size=(400, 119))]
    rows[:, 7] = rows[:, 6] + twin * rng.normal(size=400)
    matrix, floor = Extended.of(np.eye(400)).transformed(rows.T), np.full(120, 1e-13)
    assert (matrix._plainly_eliminated(floor) is None) == (twin < 1)
    found = matrix.eliminated(floor)
    monkeypatch.setattr("plmx.extended._LARGE", 1000)
    expected = matrix.eliminated(floor)
    np.testing.assert_array_equal(found.kept, expected.kept)
    for own, other in ((found.residuals, expected.residuals), (found.products, expected.products)):
        assert (np.abs(own - other) <= 1e-11 * np.abs(other).max(axis=0)).all()
    np.testing.assert_allclose(found.pivots, expected.pivots, rtol=1e-11)
