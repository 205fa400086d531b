"""Conjugate gradients choose the bandwidth that the written-out matrix would."""

import numpy as np
import pandas as pd
import pytest

from plmx import OnlinePLM
from plmx.solvers import wide_rss


@pytest.mark.parametrize("method", ["pooled", "exact"])
@pytest.mark.parametrize("spread", [np.inf, 0.3, 0.01, 0.0])
def test_the_search_is_that_of_the_direct_solve(method, spread, monkeypatch):
    """The less the `spread` of z within a level, the harder the system."""
    rng = np.random.default_rng(0)
    g, (z, x, w) = rng.integers(220, size=1500), rng.random((3, 1500))
    z = z if np.isinf(spread) else g / 220 + spread * z
    y = rng.normal(np.sin(6 * z) + x + g % 3, 0.3)
    frame = pd.DataFrame({"y": y, "x": x + z, "z": z, "g": g, "w": w + 0.5})
    model = OnlinePLM("y ~ x + factor(g) + s(z)", method=method, weights="w")
    expected, found, at = model.fit(frame).bandwidth_, [], wide_rss.WideRSS.at
    monkeypatch.setattr(wide_rss, "_LEAST_SLOPES", 1)
    monkeypatch.setattr(wide_rss.WideRSS, "at", lambda *own: found.append(at(*own)) or found[-1])
    assert model.fit(frame).bandwidth_ == pytest.approx(expected, rel=1e-7)
    assert found
    assert None not in found or np.isfinite(spread)
