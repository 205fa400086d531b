"""The kernels for a tabulated smooth, on columns at the edges of what they are given."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from plmx.bases.rows import SplineRows
from tests.kernels.edges import seeds, tables
from tests.kernels.test_edges import assert_products, spline_rows


@given(tables(3, st.sampled_from([63, 64, 65, 257])), st.sampled_from([1, 3, 9]), seeds)
def test_band_products(table, n_breaks, seed):
    x, by, vector = table
    rows, design, size = spline_rows(x, by, n_breaks, seed)
    matrix = np.cos(np.arange(3 * (rows.size - 1))).reshape(-1, 3)
    rows = SplineRows.of_smooth(replace(rows.smooths[0], table=matrix), 3, len(x))
    design = np.c_[design[:, 0], design[:, 1:] @ matrix]
    assert rows.apart() is not None
    assert_products(rows, design, size, vector, np.cos(np.arange(4)))
