import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx.datasets import plm_case, surface_case


@pytest.mark.parametrize(
    ("number", "beta", "variance", "edge"),
    [(1, [2, 1, 2], 1, 2), (2, [2, 1, 2], 1 / 6, 1), (3, [1, 1, 2], 1, 1)],
)
def test_the_published_designs(number, beta, variance, edge):
    case = plm_case(number)
    frame, grid = case.sample(200_000, 0), case.grid()
    x, z = frame[["x1", "x2", "x3"]], frame[case.smooth_columns].to_numpy().T
    assert_allclose(x.cov() / variance, (1 + np.eye(3)) / 2, atol=0.02)
    g = 2 * np.sin(np.pi * z[0]) + (3 * np.cos(np.pi * z[1]) if number == 3 else 0)
    assert np.mean((frame.y - x @ beta - g) ** 2) == pytest.approx(1, abs=0.02)
    assert len(grid) == 100
    assert (grid[case.smooth_columns].max() == edge).all()
    assert frame.equals(case.sample(200_000, 0))


@pytest.mark.parametrize(
    ("shape", "value"), [("smooth", 2 * np.exp(-0.36) + 0.25), ("wiggly", 1.0), ("kinked", 1.0)]
)
@pytest.mark.parametrize("confounded", [False, True])
def test_the_surface_designs(shape, value, confounded):
    case = surface_case(shape, confounded)
    assert case.f({"u1": 0.5, "u2": 0.5, "u3": 0.0}) == pytest.approx(value)
    frame = case.sample(50_000, 0)
    noise = frame.y - frame[["x1", "x2"]] @ case.beta - case.f(frame)
    assert noise.std() == pytest.approx(0.1, rel=0.02)
    assert (abs(np.corrcoef(frame.x1, case.f(frame))[0, 1]) > 0.5) == confounded
