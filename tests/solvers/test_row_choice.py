import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import qr

from plmx import select_rows
from plmx._ext import row_choice
from plmx.datasets import additive_model
from plmx.solvers.greedy import RULES, best_rows, s_value
from plmx.solvers.row_pool import draw, tiled
from plmx.solvers.selection_basis import leverages
from plmx.solvers.strata import _span_codes
from tests import subsampling_twins as twins

KERNEL_RULES = {"volume": row_choice.VOLUME, **RULES}
PUBLISHED = 'y ~ s(x1, bs="trunc") + s(x2, bs="trunc")'
seeds = st.integers(0, 10_000)


def as_tiles(lines):
    return tiled(iter([lines]), *lines.shape)


@pytest.mark.parametrize("rule", KERNEL_RULES)
@given(seed=seeds, n_rows=st.integers(20, 70), width=st.integers(2, 7))
def test_each_update_picks_the_row_that_brute_force_picks(rule, seed, n_rows, width):
    rng = np.random.default_rng(seed)
    q, start = rng.standard_t(4, (n_rows, width)), np.arange(width + 1)
    tiles, free = as_tiles(q)
    free[start] = 0
    picks = best_rows(tiles, free, q[start].T @ q[start], KERNEL_RULES[rule], 10)
    assert picks.tolist() == twins.brute_force(q, start, 10, rule)


@given(arrays(float, st.tuples(st.integers(1, 9), st.integers(1, 5)), elements=st.floats(-9, 9)))
def test_the_s_value_lies_from_zero_to_one(lines):
    assert 0 <= s_value(lines.T @ lines) <= 1


def test_the_s_value_is_one_for_orthogonal_columns_alone():
    lines = np.random.default_rng(0).standard_normal((9, 4))
    assert s_value(lines.T @ lines) == pytest.approx(twins.s_value(lines))
    assert s_value(lines.T @ lines) < 0.99
    assert s_value(np.diag([1.0, 1e-9, 1e9])) == pytest.approx(1)
    assert s_value(np.ones((2, 2))) == 0


@given(seed=seeds, n_pool=st.integers(1, 70), width=st.integers(1, 7))
def test_each_swap_is_the_one_that_brute_force_makes(seed, n_pool, width):
    rng = np.random.default_rng(seed)
    lines, target = rng.standard_normal((12 + n_pool, width)), rng.standard_normal(width)
    held, pool = np.arange(12), np.arange(12, len(lines))
    expected = twins.swaps(lines, held, pool, target)
    total = lines[held].sum(axis=0) - target
    row_choice.swap(*as_tiles(lines[pool]), pool, lines[held], held, total)
    assert (held.tolist(), pool.tolist()) == expected
    assert_allclose(total, lines[held].sum(axis=0) - target, atol=1e-12)


@pytest.fixture(scope="module")
def design():
    data = additive_model(2).sample(900, 0)
    features = twins.model_features(PUBLISHED, data)
    return data, features, features.at(np.arange(len(data)))


def test_the_features_are_an_orthonormal_basis_of_the_published_design(design):
    data, features, q = design
    columns = [np.ones(len(data))]
    for x in data.x1, data.x2:
        columns += [
            x,
            x**2,
            x**3,
            *(np.maximum(x - own, 0) ** 3 for own in x.quantile([0.25, 0.5, 0.75])),
        ]
    hat = np.sum(np.linalg.qr(np.array(columns).T)[0] ** 2, axis=1)
    assert_allclose(q.T @ q / len(q), np.eye(13), atol=1e-8)
    assert_allclose(leverages(features, 1) / len(q), hat, rtol=1e-6)


def test_the_exact_rule_is_a_pivoted_qr_and_then_the_published_updates(design):
    data, _, q = design
    rows = select_rows(PUBLISHED, data, 400, "orthogonal", pool=None, basis="model")
    assert_array_equal(rows[:13], qr(q.T, pivoting=True)[2][:13])
    assert rows[13:].tolist() == twins.rank_one(q, rows[:13], 387)


def test_the_exact_variance_rule_follows_brute_force(design):
    data, _, q = design
    rows = select_rows(PUBLISHED, data, 30, "variance", pool=None, basis="model")
    assert rows[13:].tolist() == twins.brute_force(q, rows[:13], 17, "variance")


def test_leverage_weights_undo_the_tilt_of_the_sample():
    data = pd.DataFrame({"x": np.random.default_rng(0).standard_normal(4000)})
    plain, weighted = [], []
    for seed in range(30):
        rows, weights = select_rows(
            "~ x", data, 400, "leverage", return_weights=True, random_state=seed
        )
        squares = data.x.to_numpy()[rows] ** 2
        plain.append(squares.mean())
        weighted.append(np.average(squares, weights=weights))
    # Chances in proportion to 1 + x^2 take the mean of x^2 from 1 to 2.
    assert np.mean(plain) == pytest.approx(2, abs=0.15)
    assert np.mean(weighted) == pytest.approx(np.mean(data.x**2), abs=0.04)


@given(seed=seeds, share=st.floats(0, 1), count=st.integers(0, 60))
def test_a_draw_has_distinct_rows_that_were_not_taken(seed, share, count):
    rng = np.random.default_rng(seed)
    taken = rng.random(200) < share
    rows = draw(rng, taken, taken.sum(), count)
    assert len(set(rows)) == len(rows) == min(count, (~taken).sum())
    assert not taken[rows].any()


@given(arrays(bool, 6))
def test_only_thin_spans_get_codes(thin):
    x, cuts = np.linspace(0, 6, 25), np.arange(1.0, 6.0)
    spans = np.minimum(x.astype(int), 5)
    assert_array_equal(_span_codes(x, cuts, thin), np.where(thin[spans], spans, -1))
