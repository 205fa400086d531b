"""The modal kernels against slow twins, and the pieces that the solver builds on them."""

import numpy as np
import pytest
from scipy.optimize import brentq

from plmx._ext.modal_sums import (
    add_bandwidth_moments,
    add_modal_sums,
    bisquare_cutoff,
    left_out_loss,
)
from plmx.bases.rows import SPARE, RowSums, SmoothRows, SplineRows
from plmx.bases.splines import Splines
from plmx.inference.shortest import shortest_interval
from plmx.solvers.modal.start import least_scale, middle
from plmx.solvers.modal.surface import robustness_weights


def design(n_rows, rng):
    """Two dense columns, a varying coefficient and a factor, with the same written out."""
    (x1, x2, by), t = rng.normal(size=(3, n_rows)), rng.random(n_rows)
    splines, codes = Splines(np.linspace(0, 1, 5)), rng.integers(3, size=n_rows)
    smooth = SmoothRows(3, [splines.margin(t)], scale=by)
    rows = SplineRows(13, [x1, x2], np.zeros(3), [smooth], (10 + codes[None]).astype(np.int32))
    columns = [np.ones(n_rows), x1, x2, splines.at(t) * by[:, None], np.eye(3)[codes]]
    return rows, np.column_stack(columns)


@pytest.mark.parametrize("n_rows", [1, 64, 203])
@pytest.mark.parametrize("h", [0.7, 300.0, 1e9, np.inf])
@pytest.mark.parametrize(("curved", "weighted"), [(False, False), (True, True)])
def test_the_fused_pass_matches_its_twin(n_rows, h, curved, weighted):
    rng = np.random.default_rng(n_rows)
    rows, w = design(n_rows, rng)
    line, step = np.pad(rng.normal(size=(2, 13)) / 3, [(0, 0), (0, SPARE)])
    y, prior = 5 + rng.standard_cauchy(2 * n_rows)[::2], rng.random(n_rows) if weighted else None
    sums, scalars = RowSums(13, 1), np.zeros(5)
    add_modal_sums(rows, y, 5.0, prior, line, step, h, curved, sums.lower, sums.lines[0], scalars)

    p, r, move = prior if weighted else np.ones(n_rows), y - 5 - w @ line[:13], w @ step[:13]
    u = r / h
    k = np.exp(-(u**2) / 2)
    loss = r**2 / 2 if np.isinf(h) else -(h**2) * np.expm1(-(u**2) / 2)
    strays = np.sum((np.abs(move) > h) & (np.abs(r + move) < 2 * h))
    np.testing.assert_allclose(sums.gram, w.T * (p * k * (1 - curved * u**2)) @ w, atol=1e-11)
    np.testing.assert_allclose(sums.vectors[0], (p * k * r) @ w, atol=1e-11)
    expected = [p.sum(), p @ loss, p @ k, p @ (k * r) ** 2, strays]
    np.testing.assert_allclose(scalars, expected, rtol=1e-11, atol=1e-40)


def test_the_bandwidth_moments_match_their_twin():
    rng = np.random.default_rng(0)
    r, p, grid = np.append(rng.standard_cauchy(100), 1e70), rng.random(101), np.geomspace(0.1, 9, 7)
    found = np.zeros((7, 2))
    add_bandwidth_moments(r, p, grid, found)
    squares = (r / grid[:, None]) ** 2
    k = np.exp(-squares / 2)
    np.testing.assert_allclose(found.T, [k * (1 - squares) @ p, k * k * squares @ p], rtol=1e-12)


@pytest.mark.parametrize("h", [0.7, 300.0, 1e9])
def test_the_left_out_loss_and_the_weights_match_their_twins(h):
    rng = np.random.default_rng(0)
    r, (p, forms) = np.append(rng.standard_cauchy(100), 1e70), 1.5 * rng.random((2, 101))
    squares = np.minimum(np.abs(r) / h, 25) ** 2
    weights = p * np.exp(-squares / 2)
    np.testing.assert_allclose(robustness_weights(r, h, p), weights, rtol=1e-12)
    rest = 1 - weights * forms * (1 - squares)
    left_out = np.where(rest < 1e-4, np.inf, r * (1 + weights * forms / rest))
    assert np.isinf(left_out).any()
    expected = -(h**2) * np.expm1(-0.5 * (left_out / h) ** 2) @ p
    assert left_out_loss(r, forms, p, h) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("start", [1e-9, 1.0, 1e60])
def test_the_bisquare_cutoff_solves_its_equation_from_any_start(start):
    rng = np.random.default_rng(1)
    r, p = rng.standard_cauchy(300), rng.random(300)
    root = brentq(lambda c: p @ (0.5 - np.maximum(1 - (r / c) ** 2, 0) ** 3), 1e-3, 1e3)
    assert bisquare_cutoff(r, p, p.sum() / 2, start, 1e-12) == pytest.approx(root, rel=1e-9)


def test_the_cutoff_of_a_mostly_exact_fit_is_its_floor():
    r = np.r_[np.zeros(7), 1.0, 2.0, 3.0]
    assert bisquare_cutoff(r, np.ones(10), 5.0, 1.0, 1e-8) == 1e-8


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_middle_is_the_median(count):
    values = np.random.default_rng(count).normal(size=count)
    assert middle(values) == np.median(values)


def test_only_ties_put_a_floor_under_the_scale():
    assert least_scale(np.repeat(np.arange(0, 50.0, 5), 4), 1e-15) == 5
    assert least_scale(np.arange(0, 50.0, 5), 1e-15) < 1e-9


def test_the_shortest_interval_of_an_exponential_starts_at_zero():
    draws = np.sort(np.random.default_rng(0).exponential(size=50_000))
    interval = shortest_interval(draws, np.ones(len(draws)), 0.9)
    assert interval == pytest.approx((0, np.log(10)), abs=0.04)
    tilted = shortest_interval(draws, np.exp(-draws), 0.9)
    assert tilted == pytest.approx((0, np.log(10) / 2), abs=0.04)


def test_few_residuals_still_give_wider_intervals_at_higher_levels():
    draws = np.linspace(-1, 1, 12)
    widths = [np.ptp(shortest_interval(draws, np.ones(12), own)) for own in (0.5, 0.9, 0.999)]
    assert widths[0] < 2 < widths[1] < widths[2]
