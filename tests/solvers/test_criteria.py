import numpy as np
import pytest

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
