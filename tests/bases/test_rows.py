"""The spline kernels against a design that is written out."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plmx.bases.rows import QuadraticForm, RowSums, SmoothRows, SplineRows
from plmx.bases.splines import Splines
from tests.additive import row_products, spline_twin


def random_rows(seed, n_rows, n_dense, n_breaks):
    """Rows with every kind of column, the same written out, and the tensor before `by`."""
    rng = np.random.default_rng(seed)
    breaks = [np.cumsum(rng.uniform(0.1, 1, count)) for count in (n_breaks, 2, 4, 3)]
    # Strided, with values on the knots and beyond both ends.
    z = np.array(
        [rng.choice(np.r_[own, rng.uniform(-1, own[-1] + 1, 99)], n_rows) for own in breaks]
    )
    z = np.asfortranarray(z)
    margins = [Splines(own).margin(x) for own, x in zip(breaks, z, strict=True)]
    twins = [spline_twin(own, x) for own, x in zip(breaks, z, strict=True)]
    dense, shift = rng.normal(size=(n_dense, n_rows)), rng.normal(size=n_dense)
    by, level, code = rng.normal(size=n_rows), *rng.integers(0, [[2], [3]], (2, n_rows), np.int32)
    written = np.pad(rng.normal(size=(n_rows, 5)), [(0, 0), (0, 3)])
    tensor = row_products(*twins[1:])
    parts = [
        np.c_[np.ones(n_rows), dense.T - shift],
        twins[0] * by[:, None],
        row_products(np.eye(2)[level], tensor),
        written[:, :5],
        np.eye(3)[code] * by[:, None],
        np.eye(2)[level],
    ]
    first = np.cumsum([part.shape[1] for part in parts], dtype=np.int32)
    smooths = [
        SmoothRows(first[0], margins[:1], scale=by),
        SmoothRows(first[1], margins[1:], offsets=level * np.int32(tensor.shape[1])),
        SmoothRows(first[2], given=written),
    ]
    index, value = np.array([first[3] + code, first[4] + level]), np.array([by, np.ones(n_rows)])
    rows = SplineRows(first[-1], list(dense), np.r_[0, shift], smooths, index, value)
    return rows, np.hstack(parts), np.r_[twins[0].sum(axis=0), tensor.sum(axis=0)]


@given(
    st.integers(0, 999),
    st.sampled_from([1, 63, 64, 65, 300]),
    st.integers(0, 9) | st.sampled_from([31, 32, 33, 47, 50, 70]),
    st.sampled_from([2, 7, 64, 65, 200]),
)
def test_every_product_matches_the_written_design(seed, n_rows, n_dense, n_breaks):
    rows, design, totals = random_rows(seed, n_rows, n_dense, n_breaks)
    rng = np.random.default_rng(seed)
    weights, vector = rng.normal(size=(2, n_rows))
    matrix, groups = rng.normal(size=(rows.size, 5)), rng.integers(0, 4, n_rows, np.int32)
    sums = RowSums(rows.size, 1, with_totals=True)
    sums.add(rows, weights, [vector])
    mapped = design @ matrix
    for found, expected in (
        (sums.gram, design.T * weights @ design),
        (sums.vectors[0], vector @ design),
        (sums.totals[1 + n_dense :][: len(totals)], totals),
        (rows.mapped(matrix), mapped),
        (rows.group_sums(vector, groups, 4), np.eye(4)[groups].T * vector @ design),
        (
            rows.times(matrix[:, 0], QuadraticForm.of(matrix @ matrix.T)),
            [mapped[:, 0], np.sum(mapped**2, axis=1)],
        ),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-12 * np.abs(expected).max())


@given(st.integers(0, 999), st.sampled_from([(2, 2), (9, 3), (2, 3, 2), (6, 2, 7)]), st.booleans())
def test_a_table_gives_the_products_of_its_written_columns(seed, n_breaks, weighted):
    rng = np.random.default_rng(seed)
    rows, design, _ = random_rows(seed, 700, 2, 5)
    breaks = [np.linspace(0, 1, count) for count in n_breaks]
    z = rng.choice(np.r_[0, 0.5, 1, rng.uniform(-0.1, 1.1, 99)], (len(breaks), 700))
    tensor = row_products(*map(spline_twin, breaks, z))
    # It takes the place of the first smooth, so that other columns come before it and after it.
    old, table = rows.smooths[0], rng.normal(size=(tensor.shape[1], 7))
    margins = [Splines(own).margin(x) for own, x in zip(breaks, z, strict=True)]
    rows = replace(rows, smooths=[replace(old, margins=margins, table=table), *rows.smooths[1:]])
    design[:, 3:10] = tensor @ table * old.scale[:, None]
    assert rows.apart() is not None
    weights, vector = rng.normal(size=(2, 700))
    sums, other, empty = (RowSums(rows.size, 1, with_totals=True) for _ in range(3))
    for own in sums, other:
        own.add(rows, weights if weighted else None, [vector])
    sums, line = empty.merge(sums).merge(other), rng.normal(size=rows.size)
    for found, expected in (
        (sums.gram / 2, design.T * (weights if weighted else 1) @ design),
        (sums.vectors[0] / 2, vector @ design),
        (sums.totals[3:10] / 2, tensor.sum(axis=0) @ table),
        (rows.times(line)[0], design @ line),
        (rows.forms(QuadraticForm.of(np.outer(line, line))), (design @ line) ** 2),
        (rows.mapped(line[:, None])[:, 0], design @ line),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-12 * np.abs(expected).max())


@pytest.mark.parametrize("derivative", [0, 1])
def test_splines_keep_their_digits_on_wild_knots(derivative):
    breaks = 1.7e9 + np.array([0, 1e-3, 0.5, 0.6, 1e6])
    x = np.r_[breaks, 1.7e9 + np.geomspace(1e-4, 2e6, 50)]
    expected = spline_twin(breaks, x, derivative)
    np.testing.assert_allclose(Splines(breaks).at(x, derivative), expected, atol=1e-11)


@pytest.mark.parametrize("cyclic", [False, True])
def test_sparse_values_are_the_dense_ones(cyclic):
    splines = Splines(np.array([0.0, 0.1, 0.15, 0.7, 1.0]), cyclic)
    x = np.r_[splines.breaks, np.linspace(-1, 2, 40)]
    np.testing.assert_allclose(splines.sparse_at(x).toarray(), splines.at(x), atol=1e-13)


@pytest.mark.parametrize("end", [1.0, 1e9])
def test_refined_splines_are_the_coarse_ones_to_every_digit(end):
    fine = Splines(np.append(np.sort(np.random.default_rng(0).random(30)), end))
    coarse, x = Splines(fine.breaks[[0, 3, 4, 17, 28, 30]]), np.linspace(0.01, 0.99, 50)
    assert fine.holds(coarse)
    assert not coarse.holds(fine)
    assert not fine.holds(Splines(fine.breaks[1:]))
    matrix = fine.refined(coarse)
    assert (matrix >= 0).all()
    np.testing.assert_allclose(fine.at(x) @ matrix, coarse.at(x), rtol=1e-9, atol=1e-15)


def test_roughness_is_the_integrated_squared_curvature():
    splines = Splines(np.array([0, 0.1, 0.7, 2]))
    cubic = splines.through(splines.nodes() ** 3)
    assert np.sum((splines.roughness() @ cubic) ** 2) == pytest.approx(12 * 2**3)
