"""Small data sets and ways of feeding them to a model."""

import numpy as np
import pandas as pd

FORMULA = "y ~ x1 + x2 + s(z)"


def simulated(n_rows=400, seed=0):
    """y = 2 x1 - x2 + sin(3 z) + u^2 + an effect of g + noise, with x1 depending on z."""
    rng = np.random.default_rng(seed)
    z, u = rng.uniform(-1, 1, (2, n_rows))
    x1, x2 = z**2 + rng.normal(size=n_rows), rng.normal(size=n_rows)
    g = rng.integers(0, 3, n_rows)
    y = 2 * x1 - x2 + np.sin(3 * z) + u**2 + 0.3 * g + 0.5 * rng.normal(size=n_rows)
    return pd.DataFrame(
        {
            "y": y,
            "x1": x1,
            "x2": x2,
            "z": z,
            "u": u,
            "g": np.array(["a", "b", "c"])[g],
            "w": rng.uniform(0.5, 2, n_rows),
            "firm": rng.integers(0, max(n_rows // 8, 1), n_rows),
        }
    )


def blocks(frame, size):
    return [frame.iloc[start : start + size] for start in range(0, len(frame), size)]


def streamed(model, frame, size):
    for block in blocks(frame, size):
        model.partial_fit(block)
    return model


def assert_same_table(model, other, tolerance=1e-9):
    """The two models give the same names, estimates and standard errors."""
    columns = ["estimate", "se"]
    pd.testing.assert_frame_equal(
        model.coef_table()[columns], other.coef_table()[columns], rtol=tolerance, atol=tolerance
    )
