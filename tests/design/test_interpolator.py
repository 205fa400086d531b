from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plmx.design.correlation import Correlation, Detail
from plmx.design.interpolator import Interpolator
from plmx.design.published_knots import published_knots
from plmx.design.triangular import covariance_root, lower_times
from plmx.design.warp import Warp
from tests import bayes_twins as twins

SCALE = np.array([0.3, 0.2, 0.5])
rng = np.random.default_rng(0)
KNOTS, POINTS = rng.uniform(size=(3, 37)), rng.uniform(-0.2, 1.2, (3, 531))
every_kernel = pytest.mark.parametrize("nu", twins.KERNELS)


def twin(nu, scale=SCALE, points=POINTS):
    return twins.correlation(KNOTS.T, points.T, scale, nu)


def interpolated(basis, points):
    columns = np.vstack([basis.trend(points), basis.features(points)])
    return columns.T @ basis.coefficients()


@every_kernel
def test_correlations_and_their_slopes_match_the_twin(nu):
    own, scale, weights = Correlation(nu, SCALE, KNOTS), 1 + POINTS[0], KNOTS[1] - 0.5
    assert_allclose(own.at(POINTS, scale), twin(nu) * scale, atol=1e-14)
    assert_allclose(own.combination(weights, POINTS), weights @ twin(nu), atol=1e-13)
    for axis, step in enumerate(1e-6 * np.eye(3)[:, :, None]):
        slope = (twin(nu, points=POINTS + step) - twin(nu, points=POINTS - step)) / 2e-6
        assert_allclose(own.at(POINTS, axis=axis), slope, atol=1e-8)
        assert_allclose(own.combination(weights, POINTS, axis), weights @ slope, atol=1e-8)
        drop = 1 - own.at(KNOTS[:, :1] + 10 * step)[0, 0]
        assert own.prior_variance(KNOTS, axis) == pytest.approx(2 * drop / 1e-10, rel=1e-3)
    assert not own.at(POINTS + 1e60).any()


@every_kernel
def test_derivatives_in_the_length_scales_match_the_twin(nu):
    scale, adjoint, left, right = 1 + POINTS[0], np.cos(9 * twin(nu)), KNOTS[0], POINTS[1]
    found = Correlation(nu, SCALE, KNOTS).scale_derivatives(POINTS, scale, adjoint, left, right)
    for axis, factor in enumerate(np.exp(1e-6 * np.eye(3))):
        change = (twin(nu, SCALE * factor) - twin(nu, SCALE / factor)) / 2e-6 * scale
        expected = np.sum(change * adjoint), change @ right, left @ change
        for own, other in zip(found, expected, strict=True):
            assert_allclose(own[axis], other, atol=1e-6)


@every_kernel
def test_a_warp_and_a_second_scale_match_the_twin(nu):
    def warped(points):
        return np.array([points[0], 0.2 * np.arcsinh((points[1] - 0.3) / 0.2), points[2]]).T

    def expected(points, knots=KNOTS):
        pair = warped(knots), warped(points)
        return twins.correlation(*pair, SCALE, nu) + twins.correlation(*pair, SCALE / 3, np.inf) / 4

    warp = Warp(np.array([0, 0.3, 0]), np.array([0, 0.2, 0]))
    own = Correlation(nu, SCALE, KNOTS, warp, Detail(SCALE / 3, 0.25))
    assert_allclose(own.at(POINTS), expected(POINTS), atol=1e-14)
    assert_allclose(own.combination(KNOTS[0], POINTS), KNOTS[0] @ expected(POINTS), atol=1e-13)
    assert own.prior_variance(POINTS, None) == 1.25
    for axis, step in enumerate(1e-6 * np.eye(3)[:, :, None]):
        slope = (expected(POINTS + step) - expected(POINTS - step)) / 2e-6
        assert_allclose(own.at(POINTS, axis=axis), slope, atol=1e-7)
        assert_allclose(own.combination(KNOTS[0], POINTS, axis), KNOTS[0] @ slope, atol=1e-7)
        drop = 1.25 - own.at(KNOTS + 10 * step).diagonal()
        assert_allclose(own.prior_variance(KNOTS, axis), 2 * drop / 1e-10, rtol=1e-3)
    assert own.same_as(replace(own, detail=Detail(SCALE / 3, 0.25)))
    assert not any(own.same_as(replace(own, **{name: None})) for name in ("warp", "detail"))


def test_only_long_tails_are_warped():
    draws = np.random.default_rng(0)
    z, uniform = draws.normal(size=(3, 2000)), draws.uniform(size=2000)
    assert Warp.of(np.array([z[0], uniform, np.exp(z[1]).round(-1), 0 * uniform])) is None
    points = np.array([1e9 + np.exp(2 * z[0]), -np.exp(z[1]), np.sinh(3 * z[2]), uniform])
    warped = Warp.of(points)(points)
    assert_array_equal(warped[3], uniform)
    assert_array_equal(Warp.of(points).centre[:2] == 0, [False, True])
    assert min(abs(np.corrcoef(*pair)[0, 1]) for pair in zip(warped, z, strict=False)) > 0.98


def test_farthest_points_match_the_twin_and_never_repeat():
    own = Correlation(2.5, SCALE, KNOTS[:, :2])
    chosen = twins.farthest_points(KNOTS.T[:2] / SCALE, POINTS.T / SCALE, 40)
    assert_array_equal(own.extended(POINTS, 42).knots[:, 2:], POINTS[:, chosen])
    assert own.extended(np.tile(KNOTS, 9), 100).n_knots == 37


@every_kernel
def test_the_interpolator_is_the_identity_at_its_knots_and_reproduces_lines(nu):
    basis = Interpolator.of(Correlation(nu, SCALE, KNOTS))
    assert_array_equal(basis.knots, KNOTS)
    assert_allclose(interpolated(basis, KNOTS), np.eye(37), atol=1e-7)
    line, rows = np.array([2.0, -1.0, 3.0]), interpolated(basis, POINTS)
    assert_allclose(rows @ (5 + line @ KNOTS), 5 + line @ POINTS, atol=1e-10)
    assert_allclose(rows, twins.interpolator(KNOTS.T, POINTS.T, SCALE, nu)[0], atol=1e-6)


@every_kernel
def test_the_leftover_is_the_variance_of_the_interpolation_error(nu):
    basis, points = Interpolator.of(Correlation(nu, SCALE, KNOTS)), POINTS[:, :50]
    error = np.hstack([np.eye(50), -interpolated(basis, points)])
    both = np.hstack([points, KNOTS]).T
    expected = error @ twins.correlation(both, both, SCALE, nu) @ error.T
    features = basis.features(points)
    assert_allclose(basis.leftover_covariance(points, features), expected, atol=1e-7)
    assert_allclose(basis.leftover(points, features), expected.diagonal(), atol=1e-7)


def test_published_knots_are_a_latin_hypercube_that_is_less_crowded_than_chance():
    def crowding(knots):
        first, second = np.triu_indices(30, 1)
        return (1 / np.abs(knots[:, first] - knots[:, second])).sum(axis=0).max()

    knots = published_knots(np.array([[0.0] * 3, [1.0] * 3]), 30, 0)
    assert_allclose(np.sort(knots), np.tile((np.arange(30) + 0.5) / 30, (3, 1)))
    shuffled = (np.random.default_rng(seed).permuted(knots, axis=1) for seed in range(200))
    assert crowding(knots) < min(map(crowding, shuffled))


def test_triangular_products_and_singular_roots():
    lower, other = np.tril(np.cos(np.arange(150 * 154.0)).reshape(150, 154), 4), twin(2.5).T[:154]
    assert_allclose(lower_times(lower, other), lower @ other, atol=1e-12)
    root = covariance_root(other @ other.T)
    assert len(root) == 37
    assert_allclose(root.T @ root, other @ other.T, atol=1e-10)
