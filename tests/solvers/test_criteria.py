import numpy as np
import pytest

from plmx.linalg import diagonal_run, log_determinant, ridge_inverse
from plmx.solvers.criteria import CRITERIA, Criterion, Quadratic, evaluate


@pytest.mark.parametrize("n_effective", [None, 50])
@pytest.mark.parametrize("name", CRITERIA)
def test_derivatives_match_finite_differences(name, n_effective):
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(50, 9)), rng.normal(size=50)
    quadratic = Quadratic(design.T @ design, y @ design, y @ y, np.zeros(9), 0, rng.normal(size=9))
    # Overlapping penalties, as in a tensor, beside a fixed one and a free column.
    lines = rng.uniform(1, 30, (3, 9)) * (np.arange(9) >= [[1], [3], [6]])

    def at(log_sp):
        free = np.exp(log_sp)[:, None] * lines[1:]
        return evaluate(quadratic, Criterion(name, 50, n_effective), lines[0], free).criterion

    point, steps = np.array([0.3, -0.5]), 1e-5 * np.eye(2)
    pairs = [(at(point + step), at(point - step)) for step in steps]
    gradient = [(up.value - down.value) / 2e-5 for up, down in pairs]
    hessian = [(up.gradient - down.gradient) / 2e-5 for up, down in pairs]
    np.testing.assert_allclose(at(point).gradient, gradient, rtol=1e-6)
    np.testing.assert_allclose(at(point).hessian, hessian, rtol=1e-6)


def test_a_factors_levels_are_eliminated_first():
    rng = np.random.default_rng(0)
    levels = np.eye(250)[rng.integers(0, 250, 2000)]
    design = np.c_[np.ones(2000), levels, rng.normal(size=(2000, 5))]
    gram, ridge = design.T @ design, np.r_[0, rng.uniform(1, 2, 255)]
    assert diagonal_run(gram) == slice(1, 251)
    inverse, log_size = ridge_inverse(gram, ridge, slice(1, 251))
    np.testing.assert_allclose(inverse, np.linalg.inv(gram + np.diag(ridge)), atol=1e-12)
    assert log_size == pytest.approx(np.linalg.slogdet(gram + np.diag(ridge))[1])
    assert log_determinant(gram[1:, 1:]) == pytest.approx(np.linalg.slogdet(gram[1:, 1:])[1])


@pytest.mark.parametrize("n_others", [6, 120])
@pytest.mark.parametrize("name", CRITERIA)
def test_eliminating_levels_changes_no_criterion(name, n_others):
    rng = np.random.default_rng(0)
    others, y = rng.normal(size=(2000, n_others)), rng.normal(size=2000)
    design = np.c_[others[:, :2], np.eye(250)[rng.integers(0, 250, 2000)], others[:, 2:]]
    centre, tilt, sizes = rng.uniform(0.1, 1, (3, design.shape[1]))
    quadratic = Quadratic(design.T @ design, y @ design, y @ y, centre, 0, tilt)
    free = sizes * (np.arange(len(sizes)) >= [[2], [200], [254]])
    found, expected = (
        evaluate(quadratic, Criterion(name, 2000, 2000), 0 * sizes, free, run).finished()
        for run in (slice(2, 252), slice(0, 0))
    )
    np.testing.assert_allclose(found.inverse, expected.inverse, atol=1e-12)
    np.testing.assert_allclose(found.coefficients, expected.coefficients, atol=1e-10)
    for part in "value", "gradient", "hessian":
        np.testing.assert_allclose(*(getattr(own.criterion, part) for own in (found, expected)))
