"""Each compiled kernel against its NumPy twin."""

import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.util import hash_array

from plmx._ext.cell_moments import add_moments, add_moved, evaluate_cubics
from plmx._ext.gram import add_gram
from plmx._ext.screen import column_ranges, kept_rows
from plmx.solvers.gauss_sums import gauss_sums, lattice_sums
from plmx.solvers.local_fit import LocalSums, powers_of_distance, solve_local
from plmx.summaries.grid import FINEST, Interpolant, occupied_cells
from plmx.summaries.thinned import luck
from tests import twins

seeds = st.integers(0, 2**32 - 1)
# On both sides of a vector's width and of a tile's.
sizes = st.sampled_from([1, 2, 7, 8, 17, 255, 256, 257, 700])
axes = st.integers(1, 2)


def random_rows(rng, n_rows):
    """Strided dense columns, coded columns with or without values, and weights or none."""
    n_dense, n_coded = rng.integers(1, 10), rng.integers(0, 3)
    dense = list(rng.normal(size=(n_rows, n_dense)).T)
    index = rng.integers(0, 3, (n_coded, n_rows)) + 1 + n_dense + 3 * np.arange(n_coded)[:, None]
    value = rng.normal(size=index.shape) if rng.random() < 0.5 else None
    weights = rng.random(n_rows) if rng.random() < 0.5 else None
    arguments = (dense, rng.normal(size=n_dense), index.astype(np.int32), value)
    rows = twins.dense_rows(*arguments, 1 + n_dense + 3 * n_coded)
    return (*arguments, weights), rows, np.ones(n_rows) if weights is None else weights


@given(seeds, sizes)
def test_gram(seed, n_rows):
    arguments, rows, weights = random_rows(np.random.default_rng(seed), n_rows)
    out = np.zeros((rows.shape[1],) * 2)
    add_gram(*arguments, out)
    assert_allclose(out, np.tril(rows.T * weights @ rows), atol=1e-10)


@given(st.lists(st.floats(), min_size=1, max_size=40))
def test_column_ranges(values):
    column, out = np.array(values), np.empty((2, 2))
    column_ranges([column, column[::-1]], len(column), out)
    if np.isnan(column).any():
        assert np.isnan(out).any(axis=0).all()
    else:
        assert_array_equal(out, [[column.min()] * 2, [column.max()] * 2])


@given(seeds, st.sampled_from([1, 255, 256, 257, 1000]), st.sampled_from([0, 0.01, 0.5, 1]))
def test_kept_rows(seed, n_rows, share):
    rng = np.random.default_rng(seed)
    matrix, keep = rng.normal(size=(n_rows, 2)), rng.random(n_rows) < share
    columns = [matrix[:, 0], matrix[::-1, 1], matrix[:, 1].copy(), np.broadcast_to(1.0, n_rows)]
    out = np.empty((len(columns), keep.sum()))
    kept_rows(columns, keep, out)
    assert_array_equal(out, [own[keep] for own in columns])


def test_kernels_refuse_columns_of_another_length():
    with pytest.raises(ValueError, match="length"):
        column_ranges([np.zeros(3)], 4, np.empty((2, 1)))


@given(seeds, st.sampled_from([1, 300, 5000]), axes, st.sampled_from([FINEST, -8, 0, 60]))
def test_cell_numbers(seed, n_rows, n_axes, level):
    z = np.random.default_rng(seed).standard_cauchy((n_axes, n_rows)).round(seed % 4)
    cell, corners = occupied_cells(z, np.full(n_axes, level))
    expected = np.floor(z * 2.0**-level) * 2.0**level
    assert_array_equal(corners[:, cell], expected)
    assert corners.shape == np.unique(expected, axis=1).shape


@given(seeds, sizes, axes, st.booleans(), st.sampled_from([FINEST, -1]))
def test_cell_moments(seed, n_rows, n_axes, products, level):
    rng = np.random.default_rng(seed)
    arguments, rows, weights = random_rows(rng, n_rows)
    z, scale = rng.normal(size=(n_axes, n_rows)), np.full(n_axes, 2.0**-level)
    cell, _ = occupied_cells(z, np.full(n_axes, level))
    left, right = np.triu_indices(rows.shape[1])
    expected = twins.cell_moments(
        z, scale, cell, rows[:, left] * rows[:, right] if products else rows, weights
    )
    out = np.zeros_like(expected)
    add_moments(z, scale, cell, *arguments, rows.shape[1], out)
    assert_allclose(out, expected, atol=1e-10)


@given(seeds, sizes, axes)
def test_moved_moments_are_those_of_the_wider_cells(seed, n_rows, n_axes):
    rng = np.random.default_rng(seed)
    z, features, weights = (
        rng.normal(size=(n_axes, n_rows)),
        rng.random((n_rows, 3)),
        np.ones(n_rows),
    )
    fine, wide = np.full(n_axes, -3), rng.integers(-3, 2, n_axes)
    cell, corners = occupied_cells(z, fine)
    parent, _ = occupied_cells(corners, wide)
    expected = twins.cell_moments(z, 2.0**-wide, parent[cell], features, weights)
    slope = 2.0 ** (fine - wide)
    offset = 2 * (corners * 2.0 ** -wide[:, None] % 1) + slope[:, None] - 1
    source, target = rng.integers(0, [[3], [5]], (2, 6), dtype=np.int32)
    factor, matrix = rng.normal(size=6), np.zeros((5, 3))
    np.add.at(matrix, (target, source), factor)
    out = np.zeros((len(expected), 5, 4**n_axes))
    moments = twins.cell_moments(z, 2.0**-fine, cell, features, weights)
    add_moved(moments, slope, offset, parent, source, target, factor, out)
    assert_allclose(out, matrix @ expected, atol=1e-10)


@given(seeds, sizes, axes)
def test_cubics(seed, n_rows, n_axes):
    rng = np.random.default_rng(seed)
    z, scale = rng.normal(size=(n_axes, n_rows)), np.full(n_axes, 2.0)
    cell, corners = occupied_cells(z, np.full(n_axes, -1))
    table, out = rng.normal(size=(corners.shape[1], 3, 4**n_axes)), np.empty((3, n_rows))
    evaluate_cubics(z, scale, cell, table, out)
    expected = np.einsum("ica,ia->ci", table[cell], twins.cell_powers(z, scale)[1])
    assert_allclose(out, expected, atol=1e-12)


@given(seeds, sizes, sizes, st.integers(1, 3), st.sampled_from([0.01, 0.3, 50.0]))
def test_gauss_sums(seed, n_sources, n_targets, n_axes, h):
    rng = np.random.default_rng(seed)
    sources, targets = rng.normal(size=(n_axes, n_sources)), rng.normal(size=(n_axes, n_targets))
    sources[0].sort()
    values, bandwidth = rng.normal(size=(7, n_sources)), h * rng.uniform(1, 2, n_axes)
    monomials = [(tuple(rng.multinomial(k, [1 / n_axes] * n_axes)), 7 - 2 * k) for k in range(3)]
    arguments = (sources, values, targets, bandwidth, monomials)
    # The kernel is cut off where it is under 1e-12, and D^2 is 56 there.
    assert_allclose(
        np.vstack(gauss_sums(*arguments, 2)), np.vstack(twins.gauss_sums(*arguments)), atol=1e-9
    )


@given(seeds, st.sampled_from([0.02, 0.5]))
def test_lattice_sums(seed, h):
    rng = np.random.default_rng(seed)
    sources, targets = rng.integers(0, 150, (2, 2, 500)) / 50
    sources[0].sort()
    monomials = [((0, 0), 3), ((1, 0), 3), ((0, 1), 2), ((1, 1), 1), ((2, 0), 1)]
    arguments = (sources, rng.normal(size=(3, 500)), targets + 0.01, np.array([h, 0.1]), monomials)
    assert_allclose(
        np.vstack(lattice_sums(*arguments, 2)), np.vstack(twins.gauss_sums(*arguments)), atol=1e-9
    )


@given(seeds, sizes, st.integers(1, 3), st.sampled_from([0, 1]), st.sampled_from([None, 0]))
def test_local_fits(seed, n_points, n_axes, degree, derivative):
    rng = np.random.default_rng(seed)
    z, at = rng.normal(size=(n_axes, 40)), rng.uniform(-1, 1, (n_axes, n_points))
    w, v, h = rng.uniform(1, 2, 40), rng.normal(size=(3, 40)), rng.uniform(1, 2, n_axes)
    powers = powers_of_distance(n_axes, 2)
    sums = twins.gauss_sums(z, np.vstack([w, w * v]), at, h, [(a, 4) for a in powers])
    squares = twins.gauss_sums(z, w[None], at, h * 0.5**0.5, [(a, 1) for a in powers])
    squares = [own[0] * 0.5 ** (sum(a) / 2) for a, own in zip(powers, squares, strict=True)]
    sums = LocalSums([own[0] for own in sums], [own[1:] for own in sums], squares)
    found = solve_local(sums, np.zeros((n_axes, 1)), h, degree, derivative)
    if derivative is None or degree:
        expected = twins.smoother(z.T, at.T, h, degree, w, int(derivative is not None))
    else:
        step = 1e-5 * np.eye(n_axes)[0]
        right, left = (twins.smoother(z.T, at.T + own, h, 0, w) for own in (step, -step))
        expected = (right - left) / 2e-5
    assert_allclose(found.fitted, v @ expected.T, atol=1e-9)
    assert_allclose(found.variance, expected**2 @ (1 / w), atol=1e-9)


@given(seeds, axes)
def test_an_interpolant_computes_each_cell_once(seed, n_axes):
    z, levels, asked = (
        np.random.default_rng(seed).normal(size=(n_axes, 300)),
        np.full(n_axes, -1),
        [],
    )

    def curves(points):
        asked.append(points.shape[1])
        return points**5

    whole, interpolant = Interpolant(levels).at(z, curves), Interpolant(levels)
    for rows in (slice(7), slice(100, 250), slice(None), slice(1)):
        assert_array_equal(interpolant.at(z[:, rows], curves), whole[:, rows])
    assert sum(asked[1:]) == asked[0]


def test_a_huge_z_still_sees_itself():
    z = np.array([[0.0, 1e30, 1e30]])
    (sums,) = gauss_sums(z, np.ones((1, 3)), z, np.array([0.1]), [((0,), 1)])
    assert_array_equal(sums, [[1, 2, 2]])


def test_python_runs_while_a_kernel_does():
    z = np.linspace(0, 1, 15_000)[None]
    arguments = (z, np.ones_like(z), z, np.ones(1), [((0,), 1)])
    worker, turns = threading.Thread(target=gauss_sums, args=arguments), 0
    worker.start()
    while worker.is_alive():
        time.sleep(1e-4)
        turns += 1
    # A kernel that held the GIL would allow a turn or two, before and after it.
    assert turns > 10


@given(seeds, sizes | st.just(0), st.integers(0, 50), st.sampled_from([0, 2**31, 2**52]))
def test_luck(seed, n_rows, level, first):
    positions, salt = first + np.arange(n_rows), seed * 0x9E3779B97F4A7C15 % 2**55 + (level << 56)
    assert_array_equal(luck(positions, seed, level), hash_array(positions + salt) / 2.0**64)


def test_rows_may_occupy_more_cells_than_there_is_room_for_at_first():
    z = np.arange(100_000.0) % 40_000
    cell, corners = occupied_cells([z], np.array([FINEST]))
    assert_array_equal(cell, z)
    assert_array_equal(corners[0], z[:40_000])
