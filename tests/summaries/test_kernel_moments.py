"""Block size, order and merging change nothing."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from plmx import OnlinePLM
from plmx.datasets import plm_case
from plmx.summaries.grid import FINEST, capped_levels
from tests.tables import assert_same_table, blocks, simulated, streamed

MODELS = [
    {"formula": "y ~ x1 + x2*g + s(z)"},
    {"formula": "y ~ x1 + g + s(z)", "bandwidth": "cv", "degree": 0, "weights": "w"},
    {"formula": "y ~ x1 + g + s(z)", "bandwidth": "plugin", "max_cells": 500},
    {"formula": "y ~ x1 + x2:g + s(z)", "density_weighted": True, "max_cells": 200},
    {"formula": "y ~ x1 + g + s(z, u)", "max_cells": 64},
]


@settings(max_examples=60)
@given(
    arguments=st.sampled_from(MODELS),
    n_rows=st.sampled_from([150, 5000, 20_000]),
    order=st.sampled_from([None, "z", "g", "y"]),
    size=st.sampled_from([1, 7, 200, 4096, 6000]),
    cuts=st.lists(st.floats(0, 1), max_size=3),
    seed=st.integers(0, 1000),
)
def test_any_blocks_order_and_shards_give_one_fit(arguments, n_rows, order, size, cuts, seed):
    frame = simulated(n_rows, seed)
    frame["x1"] += 1e4
    whole = OnlinePLM(**arguments).fit(frame)
    frame = frame.sample(frac=1, random_state=seed) if order is None else frame.sort_values(order)
    edges = [0, *sorted(int(cut * n_rows) for cut in cuts), n_rows]
    model = OnlinePLM(**arguments)
    for start, stop in pairwise(edges):
        shard = frame.iloc[start:stop]
        # Small blocks are slow to slice, so only a shard's first rows come that way.
        part = streamed(OnlinePLM(**arguments), shard[: 100 * size], size)
        model.merge(part.partial_fit(shard[100 * size :]))
    assert model.n_obs_ == n_rows
    assert_allclose(model.coef_, whole.coef_, rtol=0, atol=1e-8)
    assert_allclose(model.bandwidth_, whole.bandwidth_, rtol=1e-6)


def test_a_whole_stream_of_single_rows():
    frame = simulated(9000).sort_values("z")
    columns = {name: own.to_numpy() for name, own in frame.items()}
    model = OnlinePLM("y ~ x1 + g + s(z)")
    for i in range(len(frame)):
        model.partial_fit({name: own[i : i + 1] for name, own in columns.items()})
    assert_same_table(model, OnlinePLM("y ~ x1 + g + s(z)").fit(frame), 1e-8)


@given(st.integers(0, 1000), st.integers(8, 200), st.floats(-30, 30))
def test_the_level_is_the_finest_that_fits(seed, cap, exponent):
    z = np.random.default_rng(seed).standard_cauchy((1, 500)) * 10**exponent
    (level,) = capped_levels(z, np.array([FINEST]), cap)
    occupied = [len(np.unique(np.floor(z * 2.0**-own))) for own in (level, level - 1)]
    assert occupied[0] <= cap < occupied[1]


def test_a_million_rows_in_blocks_of_200_stay_small_and_accurate():
    case, model, sizes = plm_case(2), OnlinePLM(plm_case(2).formula), []
    for count, block in enumerate(blocks(case.sample(1_000_000, 0), 200)):
        model.partial_fit(block)
        if count % 499 == 0:
            sizes.append(len(pickle.dumps(model)))
    grid = case.grid()
    assert np.mean((model.predict(grid) - case.g(grid)) ** 2) < 2e-4
    assert max(*sizes, len(pickle.dumps(model))) < 2_000_000


@pytest.mark.parametrize("n_threads", [2, 5])
def test_threads_change_no_digit(n_threads):
    frame = simulated(600_000)
    tables = [
        OnlinePLM("y ~ x1 + g + s(z)", cov_type="hc1", n_threads=own).fit(frame).coef_table()
        for own in (1, n_threads)
    ]
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
@pytest.mark.parametrize("most_held", [1, 5000, 1 << 23])
def test_rows_that_are_held_back_give_the_same_fit(cov_type, most_held, monkeypatch):
    frame = simulated(30_000).sort_values("g")
    model = OnlinePLM("y ~ x1 + g + s(z)", weights="w", cov_type=cov_type)
    expected = model.fit(frame).coef_table()
    monkeypatch.setattr("plmx.solvers.deferred._MOST_HELD_NUMBERS", 8 * most_held)
    assert_allclose(model.fit(blocks(frame, 4200)).coef_table(), expected, atol=1e-7)
