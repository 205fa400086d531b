import numpy as np
import pytest
from hypothesis import given

from plmx import IncrementalOLS
from plmx.design.row_form import RowForm
from tests.kernels.edges import assert_within, seeds, tables
from tests.kernels.test_edges import read
from tests.tables import simulated


@given(tables(4), seeds)
def test_lines_of_a_design(table, seed):
    _, design, rows = read(*table)
    lines = np.random.default_rng(seed).normal(size=(3, len(design.keys)))
    size = np.abs(rows) @ np.abs(lines.T)
    assert_within(design.summed(lines), (rows @ lines.T).sum(axis=1), size.sum(axis=1))
    assert_within(design.summed(lines, True), ((rows @ lines.T) ** 2).sum(1), (size**2).sum(1))


@given(tables(4), seeds)
def test_sums_of_a_design_by_group(table, seed):
    _, design, rows = read(*table)
    rng = np.random.default_rng(seed)
    groups, weights = rng.integers(0, 5, len(rows), np.int32), rng.normal(size=len(rows))
    both, members = np.hstack([rows * weights[:, None], rows]), np.eye(6)[groups]
    found = design.group_sums(groups, 6, weights, None)
    assert_within(found, both.T @ members, np.abs(both.T) @ members)


@pytest.mark.parametrize("rank", [None, 9, 2, 0])
def test_a_form_is_its_product(rank):
    rng = np.random.default_rng(0)
    _, design, rows = read(*rng.normal(size=(4, 300)))
    whitener = rng.normal(size=(9, len(design.keys)))
    root = np.eye(9) if rank is None else rng.normal(size=(rank, 9))
    order = rng.permutation(len(design.keys))
    keys, core = [design.keys[j] for j in order], None if rank is None else root.T @ root
    found = RowForm.of(keys, whitener[:, order], core).at(design)
    np.testing.assert_allclose(found, np.sum((rows @ whitener.T @ root.T) ** 2, axis=1), atol=1e-9)


@pytest.mark.parametrize("cov_type", ["classical", "hc3"])
def test_intervals_keep_their_digits_beside_a_timestamp(cov_type):
    frame = simulated(3000).astype({"firm": "category"})
    frame["x1"] = np.round(frame.x1 * 1024) / 1024
    moved = frame.assign(x1=frame.x1 + 1.7e9)
    found, expected = (
        IncrementalOLS("y ~ x1 + x2 * g + firm", cov_type=cov_type).fit(own).predict_interval(own)
        for own in (moved, frame)
    )
    np.testing.assert_allclose(found.se, expected.se, rtol=1e-5)
