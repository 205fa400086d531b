"""Each kernel on awkward columns, called as the product calls it, against its slow twin."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from plmx._ext.blend import write_blend
from plmx._ext.correlations import add_scale_derivatives
from plmx._ext.modal_sums import (
    add_bandwidth_moments,
    add_modal_sums,
    bisquare_cutoff,
    left_out_loss,
)
from plmx._ext.row_choice import VOLUME, swap
from plmx.bases.rows import SPARE, QuadraticForm, RowSums, SmoothRows, SplineRows
from plmx.bases.splines import Splines
from plmx.data.sources import one_table
from plmx.design.correlation import Correlation
from plmx.design.matrix import Design
from plmx.design.plan import Plan
from plmx.design.reading import read_block
from plmx.formula.parser import parse
from plmx.formula.terms import expand
from plmx.solvers.gauss_sums import gauss_sums, lattice_sums
from plmx.solvers.greedy import RULES, best_rows
from plmx.solvers.local_fit import LocalSums, powers_of_distance, solve_local
from plmx.solvers.modal.surface import robustness_weights
from plmx.solvers.row_pool import tiled
from plmx.summaries.cells import Cells, FeatureMap
from plmx.summaries.cross_product import CrossProduct
from plmx.summaries.gram import Gram
from plmx.summaries.grid import Interpolant, occupied_cells
from tests import bayes_twins, twins
from tests.additive import row_products, spline_twin
from tests.kernels.edges import assert_within, seeds, tables

PLAN = Plan.of(expand(*parse("y ~ a + g + b:g"), ()), weights="w")
exact = np.vectorize(Fraction, otypes=[object])
# Knots and bandwidths are never closer to zero than this.
wide_units = st.sampled_from([1.0, 2.0**-200, 2.0**150])
SPLINE_SIZES = st.sampled_from([2, 3, 9, 63, 64, 65, 130])


def read(y, a, b, w):
    """The block, its design, and the design's rows written out."""
    g = np.array(["p", "q", "r"])[np.arange(len(y)) % 3]
    w = np.where(np.arange(len(y)), np.abs(w), 1.0)
    block = read_block(PLAN, one_table({"y": y, "a": a, "b": b, "g": g, "w": w}))
    design = Design.of(block, PLAN)
    return block, design, design.expanded(design.keys).T


@given(tables(4))
def test_ranges_and_gram(table):
    block, design, rows = read(*table)
    for slot in (0, 1, 3):
        own = block.values[slot]
        assert_array_equal(block.tally.ranges[:, slot], [own.min(), own.max()])
    gram = Gram.of(design, block.weights)
    rows = (rows - gram.shift) * np.sqrt(block.weights)[:, None]
    assert_within(gram.matrix, rows.T @ rows, np.abs(rows.T) @ np.abs(rows))


@given(tables(4, st.sampled_from([1, 2, 9])))
def test_extended_gram_and_elimination(table):
    block, design, rows = read(*table)
    cross = CrossProduct.extended(design, block.weights)
    rows, weights = exact(rows), exact(block.weights)
    error = exact(cross.matrix.parts).sum(axis=0) - rows.T * weights @ rows
    size = np.abs(rows.T) * weights @ np.abs(rows)
    assert_within(error.astype(float), np.zeros(error.shape), size.astype(float), 1e-29)
    steps = cross.matrix.eliminated(np.maximum(1e6 * cross.noise, 1e-150))
    assert steps.kept[0]
    assert np.isfinite(steps.residuals).all()


@given(tables(6), st.integers(1, 2), st.sampled_from([8, 64, 4096]))
def test_cell_moments_of_halves_that_merge(table, n_axes, cap):
    block, design, rows = read(*table[:4])
    z = [own[: block.n_rows] for own in table[4 : 4 + n_axes]]
    cells = Cells.of(z, design, np.zeros(len(design.keys)), block.weights, cap, False)
    cells = cells.merge(cells, 8, (FeatureMap.identity(len(design.keys)),) * 2)
    scale = 2.0**-cells.levels
    position = {tuple(key): j for j, key in enumerate(cells.corners.T * scale)}
    cell = np.array([position[tuple(key)] for key in twins.cell_powers(z, scale)[0]])
    expected = twins.cell_moments(z, scale, cell, rows, 2 * block.weights)
    size = twins.cell_moments(z, scale, cell, np.abs(rows), 2 * block.weights)[:, :, :1]
    assert_within(cells.moments, expected, size, 1e-10)


@given(tables(2), st.integers(1, 2), st.integers(-20, 3))
def test_cells_reproduce_a_cubic(table, n_axes, level):
    z = table[:n_axes]
    reach = np.array([max(np.abs(own).max(), 1e-100) for own in z])
    levels = np.frexp(reach)[1].astype(np.intp) + level
    cell, corners = occupied_cells(z, levels)
    assert_array_equal(corners[:, cell].T, twins.cell_powers(z, 2.0**-levels)[0] * 2.0**levels)

    def cubic(points):
        return np.prod((np.array(points) / reach[:, None]) ** 3 - 1, axis=0)[None]

    assert_within(Interpolant(levels).at(z, cubic), cubic(z), 1e6)


@given(tables(2, units=wide_units), tables(2), st.integers(1, 2), st.integers(-70, 99))
def test_gauss_sums(sources, targets, n_axes, exponent):
    sources = np.array(sources[:n_axes])
    sources = sources[:, np.argsort(sources[0])]
    targets = np.hstack([targets[:n_axes], sources[:, ::7]])
    values = np.cos(np.arange(4 * sources.shape[1])).reshape(4, -1)
    bandwidth, monomials = np.full(n_axes, 10.0**exponent), [((0,) * n_axes, 4), ((1,) * n_axes, 2)]
    gaps = np.clip((sources[:, :, None] - targets[:, None]) / bandwidth[0], -30, 30)
    kernel = np.exp(-0.5 * np.sum(gaps**2, axis=0))
    expected = np.vstack([values @ kernel, values[:2] @ (kernel * gaps.prod(axis=0))])
    for engine in (gauss_sums, lattice_sums)[:n_axes]:
        found = np.vstack(engine(sources, values, targets, bandwidth, monomials))
        assert_within(found, expected, sources.shape[1], 1e-10)


@given(tables(2), st.integers(1, 3), st.integers(-60, 60))
def test_a_local_line_through_one_row_is_level(table, n_axes, exponent):
    """Its slope is all prior, so the variance is the row's and that of the slope's floor."""
    total, gap = table[0], np.tanh(table[1])
    mass, h = np.full(len(gap), 4.0), np.full(n_axes, 10.0**exponent)
    moments = [mass * gap ** sum(a) for a in powers_of_distance(n_axes, 2)]
    totals = [total[None], *[total[None] * gap] * n_axes]
    found = solve_local(LocalSums(moments, totals, moments), h[:, None] ** 2 / 100, h, 1)
    assert_within(found.fitted[0], total / 4, np.abs(total), 1e-10)
    assert_within(found.variance, (1 + 100 * n_axes * gap**2) / 4, 100, 1e-10)


def assert_products(rows, design, size, vector, line):
    weights, sums = np.abs(vector), RowSums(len(line), 1)
    sums.add(rows, weights, [vector])
    assert_within(sums.gram, design.T * weights @ design, size**2 @ weights)
    assert_within(sums.vectors[0], vector @ design, size @ weights)
    fitted, forms = rows.times(line, QuadraticForm.of(np.outer(line, line)))
    assert_within(fitted, design @ line, size)
    assert_within(forms, (design @ line) ** 2, size**2)


def spline_rows(x, by, n_breaks, seed):
    """A tensor with a numeric `by`, whose first variable lies on its knots and beyond them."""
    rng = np.random.default_rng(seed)
    reach = max(np.abs(x).max(), 1e-60)
    breaks = np.unique(np.r_[rng.choice(x, n_breaks), -reach / 2, reach / 2])
    breaks = breaks[np.diff(breaks, prepend=-np.inf) > 1e-9 * reach]
    u, ends = rng.integers(0, 3, len(x)) / 2, np.array([0.0, 1.0])
    smooth = SmoothRows(1, [Splines(breaks).margin(x), Splines(ends).margin(u)], scale=by)
    tensor = row_products(spline_twin(breaks, x), spline_twin(ends, u))
    rows = SplineRows.of_smooth(smooth, tensor.shape[1], len(x))
    # Splines sum to one, so rounding is small beside that and not beside each of them.
    size = np.abs(by) * np.abs(tensor).sum(axis=1) + 1
    return rows, np.c_[np.ones(len(x)), tensor * by[:, None]], size


@given(tables(3), SPLINE_SIZES, seeds)
def test_spline_products(table, n_breaks, seed):
    x, by, vector = table
    rows, design, size = spline_rows(x, by, n_breaks, seed)
    line = np.cos(np.arange(rows.size))
    assert_products(rows, design, size, vector, line)
    assert_within(rows.mapped(line[:, None])[:, 0], design @ line, size)


def test_splines_take_no_rows():
    splines, none = Splines(np.array([0.0, 1.0])), np.empty(0)
    assert splines.at(none).shape == (0, 4)
    rows, sums = SplineRows.of_smooth(SmoothRows(1, [splines.margin(none)]), 4, 0), RowSums(5, 1)
    sums.add(rows, none, [none])
    assert not sums.gram.any()
    assert rows.times(np.ones(5)).shape == (1, 0)


@given(tables(3), st.integers(-90, 90), st.booleans(), seeds)
def test_modal_sums(table, exponent, curved, seed):
    x, y, prior = *table[:2], np.abs(table[2])
    rows, design, size = spline_rows(x, np.ones(len(x)), 5, seed)
    sums, line, h = RowSums(rows.size, 1, n_scalars=5), np.zeros(rows.size + SPARE), 10.0**exponent
    add_modal_sums(
        rows, y, 0.0, prior, line, None, h, curved, sums.lower, sums.lines[0], sums.scalars
    )
    squares = np.minimum(np.abs(y) / h, 30) ** 2
    k, mass = np.exp(-squares / 2), prior @ size**2
    assert_within(sums.gram, design.T * (prior * k * (1 - curved * squares)) @ design, mass)
    assert_within(sums.vectors[0], prior * k * y @ design, prior * np.abs(y) @ size)
    loss = prior @ (-(h**2) * np.expm1(-squares / 2))
    assert_within(sums.scalars[1:3], [loss, prior @ k], [prior @ y**2, mass], 1e-11)
    own = left_out_loss(np.ascontiguousarray(y), np.zeros(len(y)), prior, h)
    assert_within(own, loss, prior @ y**2, 1e-11)
    assert_within(robustness_weights(y, h, prior), prior * k, prior)
    moments = np.zeros((1, 2))
    add_bandwidth_moments(np.ascontiguousarray(y), prior, np.array([h]), moments)
    assert_within(moments[0], [k * (1 - squares) @ prior, k * k * squares @ prior], mass)


@given(tables(1, units=wide_units), st.integers(-30, 30))
def test_the_bisquare_cutoff_is_a_root_or_its_floor(table, exponent):
    r = np.ascontiguousarray(table[0])
    least = max(1e-13 * np.abs(r).max(), 1e-100)
    cutoff = bisquare_cutoff(r, np.ones(len(r)), len(r) / 2, least * 10.0**exponent, least)
    mean = np.mean(1 - np.maximum(1 - (r / cutoff) ** 2, 0) ** 3)
    assert mean < 0.5 + 1e-5 if cutoff == least else mean == pytest.approx(0.5, abs=1e-5)


@given(tables(2), tables(2), st.sampled_from(list(bayes_twins.KERNELS)), st.integers(-70, 99))
def test_correlations(knots, points, nu, exponent):
    knots, scale = np.array(knots)[:, :9], np.full(2, 10.0**exponent)
    points = np.hstack([points, knots])
    own = Correlation(nu, scale, knots)
    gaps = np.clip((knots.T[:, None] - points.T) / scale, -99, 99).reshape(-1, 2)
    expected = bayes_twins.correlation(gaps, np.zeros((1, 2)), 1.0, nu).reshape(own.n_knots, -1)
    # Points are measured from the middle knot, with its rounding.
    size = 1 + np.ptp(knots, axis=1).max() / scale[0]
    assert_within(own.at(points), expected, size)
    assert_within(own.combination(np.ones(own.n_knots), points), expected.sum(axis=0), 9 * size)
    ones = np.ones(expected.shape)
    slopes = [
        own.at(points, axis=1),
        *own.scale_derivatives(points, ones[0], ones, ones[:, 0], ones[0]),
    ]
    assert all(np.isfinite(part).all() for part in slopes)
    added = own.extended(points, own.n_knots + 5).knots.T
    assert len({*map(tuple, added)}) - len({*map(tuple, knots.T)}) == len(added) - own.n_knots


@given(tables(3), st.sampled_from([VOLUME, *RULES.values()]))
def test_a_pool_gives_each_row_once(table, rule):
    lines = np.array(table).T
    lines /= np.maximum(np.abs(lines).max(axis=0), 1e-100)
    tiles, free = tiled(iter([lines]), *lines.shape)
    picks = best_rows(tiles, free, 1e-6 * np.eye(3), rule, len(lines))
    assert_array_equal(np.sort(picks), np.arange(len(lines)))


@given(tables(3, st.sampled_from([2, 3, 33, 34, 65])))
def test_swaps_lose_no_row_and_never_lengthen_the_total(table):
    lines = np.array(table).T
    held, pool = np.split(np.arange(len(lines)), [len(lines) // 2])
    total = lines[held].sum(axis=0)
    before, size = np.linalg.norm(total), np.abs(lines).sum()
    rows = np.ascontiguousarray(lines[held])
    swap(*tiled(iter([lines[pool]]), len(pool), 3), pool, rows, held, total)
    assert_array_equal(np.sort(np.r_[held, pool]), np.arange(len(lines)))
    assert_within(total, lines[held].sum(axis=0), size)
    assert np.linalg.norm(total) <= before + 1e-7 * size + 1e-150


@given(tables(1), st.sampled_from([0.0, 0.5, 1.0]), st.sampled_from([np.inf, 0.01]))
def test_the_blend(table, even, share):
    ordered = np.sort(table[0])
    distinct = np.unique(
        np.append(ordered[1::2], [ordered[-1], 2 * np.abs(ordered).max() + 1e-300])
    )
    found, widest = np.empty(len(distinct)), share * np.ptp(distinct)
    write_blend(distinct, ordered, 3.0, widest, even, found)
    counts = np.clip(np.diff(np.searchsorted(ordered, distinct), append=len(ordered)), 0.5, 3.0)
    rows, gaps = counts[1:] + counts[:-1], np.minimum(np.diff(distinct), widest)
    steps = (1 - even) * rows / rows.sum() + even * (gaps / gaps.sum())
    assert_within(found, np.append(0.0, np.cumsum(steps)), 1.0)
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("n_knots", [2, 4, 5, 7])
def test_scale_derivatives_do_not_depend_on_where_the_arrays_lie(n_knots):
    rng, found = np.random.default_rng(0), set()
    line, row = (n_knots,), (1, n_knots)
    given = [rng.normal(size=own) for own in (row, row, line, 2 * line, line, line, 1, row, row)]
    for _ in range(100):
        memory, start, placed = np.empty(200), 0, {}
        for j in rng.permutation(len(given)):
            placed[j] = memory[start : (start := start + given[j].size)].reshape(given[j].shape)
            placed[j][:] = given[j]
        knots, points, *rest = (placed[j] for j in range(len(given)))
        add_scale_derivatives(knots, points, np.inf, *rest)
        found.add(b"".join(own.tobytes() for own in rest))
    assert len(found) == 1
