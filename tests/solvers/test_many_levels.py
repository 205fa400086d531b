"""Choosing rows beside a factor whose levels are not written out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from plmx import PlmxError, SubsampledGAM, select_rows
from plmx._ext.row_choice import LANES, swap
from plmx.solvers import shortlist, strata
from plmx.solvers.greedy import RIDGE, RULES, best_rows
from plmx.solvers.row_pool import Features, tiled
from plmx.solvers.within_levels import WithinLevels, offers
from tests import subsampling_twins as twins

each_rule = pytest.mark.parametrize("rule", RULES)
seeds = st.integers(0, 10_000)


def grouped(n_rows, n_levels):
    """Levels of uneven size, with an x that follows them and a u that is constant in each."""
    rng = np.random.default_rng(0)
    g = (n_levels * rng.random(n_rows) ** 1.5).astype(int)
    x, z = rng.normal(size=n_rows) + np.cos(g), rng.random(n_rows)
    y = x + np.sin(6 * z) + np.sin(g) + rng.normal(size=n_rows)
    columns = {"y": y, "x": x, "z": z, "u": np.sin(2 * g), "w": rng.uniform(0.5, 2, n_rows)}
    return pd.DataFrame(columns | {"g": pd.Categorical(g)})


def test_the_cross_product_is_what_fitting_the_levels_leaves():
    data = grouped(300, 12)
    plain, codes = twins.model_features("y ~ x + z", data), data.g.cat.codes.to_numpy()
    features = Features(plain.block, plain.layout, plain.matrix, data.w.to_numpy())

    def left(rows):
        levels, lines = np.eye(12)[codes[rows]] * features.scale[rows, None], features.at(rows)
        lines = lines - levels @ np.linalg.lstsq(levels, lines, rcond=None)[0]
        return lines.T @ lines + RIDGE * np.eye(3)

    chosen = WithinLevels(features, codes)
    for rows in np.split(np.arange(90), [5, 40]):
        chosen.add(rows)
    assert_allclose(chosen.gram, left(np.arange(90)), atol=1e-10)
    (q,) = chosen.gains(np.array([90]))
    assert_allclose(chosen.gram + np.outer(q, q), left(np.arange(91)), atol=1e-10)


@each_rule
@given(seed=seeds, n_tiles=st.integers(1, 3))
def test_one_row_of_each_tile_is_picked_as_brute_force_would(rule, seed, n_tiles):
    q = np.random.default_rng(seed).standard_t(4, (4 + LANES * n_tiles, 3))
    pool = tiled(iter([q[4:]]), LANES * n_tiles, 3)
    picks, rows = best_rows(*pool, q[:4].T @ q[:4], RULES[rule], n_tiles, True), [0, 1, 2, 3]
    for _ in range(n_tiles):
        done = {(row - 4) // LANES for row in rows}
        others = [row for row in range(4, len(q)) if (row - 4) // LANES not in done]
        rows.append(max(others, key=lambda row: twins.MERITS[rule](q[[*rows, row]])))
    assert (picks + 4).tolist() == rows[4:]


@given(seed=seeds, n_pool=st.integers(1, 70))
def test_a_swap_counts_the_levels_as_if_they_were_columns(seed, n_pool):
    rng = np.random.default_rng(seed)
    lines, codes = rng.normal(size=(12 + n_pool, 2)), rng.integers(0, 5, 12 + n_pool, np.int32)
    values, target = rng.normal(size=len(codes)), rng.normal(size=7)
    written = np.c_[lines, np.eye(5)[codes] * values[:, None]]
    held, pool = np.arange(12), np.arange(12, len(lines))
    expected, total = twins.swaps(written, held, pool, target), written[held].sum(axis=0) - target
    swap(*tiled(iter([lines[pool]]), n_pool, 2), pool, lines[held], held, total, codes, values)
    assert (held.tolist(), pool.tolist()) == expected
    assert_allclose(total, written[held].sum(axis=0) - target, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "count", "expected"),
    [
        ("orthogonal", 26, [1, 5, 20]),
        ("variance", 21, [3, 6, 12]),
        ("variance", 210, [10, 40, 160]),
    ],
)
def test_levels_get_their_share_of_rows_that_are_offered_once(rule, count, expected):
    codes, start = np.repeat([0, 1, 2], [10, 40, 160]), np.array([0, 10, 50])
    offered = offers(codes, start, count, RULES[rule], np.random.default_rng(0))
    assert (codes[offered] == codes[offered[:, :1]]).all()
    assert np.bincount(codes[np.append(start, offered[:, 0])]).tolist() == expected
    rows = np.concatenate([start, *map(np.unique, offered)])
    assert len(set(rows)) == len(rows)


@each_rule
def test_rows_chosen_within_levels_give_less_variance_than_uniform_ones(rule):
    data = grouped(20_000, 300)

    def variance(method):
        model = SubsampledGAM("y ~ x + g + s(z)", n_rows=1200, method=method).fit(data)
        assert len(set(model.rows_)) == 1200
        return np.mean(model.predict_interval(data).se ** 2) / model.scale_

    assert variance(rule) < 0.9 * variance("uniform")


@pytest.mark.parametrize("formula", ['~ x + u + s(z) + s(g, bs="re")', "~ 0 + g", "~ u + g"])
def test_the_largest_factor_is_outside_the_limit(formula):
    data = grouped(12_000, 1600)
    rows = select_rows(formula, data, 2500, labelled=[7, 3], weights="w")
    assert rows[:2].tolist() == [7, 3]
    assert len(set(rows)) == 2500
    assert set(data.g[rows]) == set(data.g)


def test_a_second_large_factor_is_within_the_limit():
    data = grouped(12_000, 1700).assign(h=pd.Categorical(np.arange(12_000) % 1510))
    with pytest.raises(PlmxError, match="1,510 besides its largest factor"):
        select_rows("~ g + h", data, 4000)


@pytest.mark.parametrize("formula", ["y ~ x + g + s(z)", 'y ~ u + s(g, bs="re")', "y ~ 0 + g"])
def test_matched_rows_are_those_of_the_written_design(formula, monkeypatch):
    data = grouped(4000, 40)
    expected = select_rows(formula, data, 200, weights="w")
    monkeypatch.setattr(strata, "MANY_LEVELS", 10)
    assert_array_equal(select_rows(formula, data, 200, weights="w"), expected)


@pytest.mark.parametrize("method", ["orthogonal", "leverage", "matched"])
@pytest.mark.parametrize("missing", [0.0, 0.05, 0.5, 0.9])
def test_a_long_table_in_memory_has_the_shortlist_of_a_stream(method, missing, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_ROWS", 5000)
    data = grouped(20_000, 5)
    data["z"] = data.z.mask(np.random.default_rng(1).random(len(data)) < missing)
    blocks = iter([data[:7000], data[7000:]])
    found, expected = (select_rows("y ~ g + s(z)", own, 100, method) for own in (data, blocks))
    assert_array_equal(found, expected)
