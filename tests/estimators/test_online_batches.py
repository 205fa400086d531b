"""A large summary is copied for few batches of a stream."""

import numpy as np
import pandas as pd
import pytest

from plmx import OnlinePLM
from plmx.solvers.pooled import Pooled

FORMULA = "y ~ factor(g) + s(z)"


@pytest.fixture(scope="module")
def blocks():
    rng = np.random.default_rng(0)
    z, g = rng.random(60_000), rng.integers(60, size=60_000)
    frame = pd.DataFrame({"y": rng.normal(np.sin(6 * z) + g % 3), "z": z, "g": g})
    return [frame[start : start + 5000] for start in range(0, len(frame), 5000)]


@pytest.mark.parametrize("by_blocks", [False, True])
def test_batches_grow_with_the_summary_and_change_no_result(blocks, by_blocks, monkeypatch):
    expected, calls, absorb = OnlinePLM(FORMULA).fit(blocks).coef_table(), [], Pooled.absorb
    monkeypatch.setattr(Pooled, "absorb", lambda *own: calls.append(1) or absorb(*own))
    model = OnlinePLM(FORMULA)
    if not by_blocks:
        model.fit(iter(blocks))
    for block in blocks * by_blocks:
        model.partial_fit(block)
        assert model._stream.backlog.n_rows < 32_768
    pd.testing.assert_frame_equal(model.coef_table(), expected, rtol=1e-6, atol=1e-8)
    assert len(calls) <= 3
    assert model._stream.least_rows <= 32_768
