"""The kernels for a tabulated smooth, on columns at the edges of what they are given."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from plmx.bases.rows import QuadraticForm, RowSums, SplineRows
from tests.kernels.edges import assert_within, seeds, tables
from tests.kernels.test_edges import spline_rows


@given(tables(3, st.sampled_from([63, 64, 65, 257])), st.sampled_from([1, 3, 9]), seeds)
def test_band_products(table, n_breaks, seed):
    x, by, vector = table
    rows, design, size = spline_rows(x, by, n_breaks, seed)
    matrix = np.cos(np.arange(3 * (rows.size - 1))).reshape(-1, 3)
    rows = SplineRows.of_smooth(replace(rows.smooths[0], table=matrix), 3, len(x))
    design = np.c_[design[:, 0], design[:, 1:] @ matrix]
    assert rows.apart() is not None
    line, weights, sums = np.cos(np.arange(4)), np.abs(vector), RowSums(4, 1)
    sums.add(rows, weights, [vector])
    assert_within(sums.gram, design.T * weights @ design, size**2 @ weights)
    assert_within(sums.vectors[0], vector @ design, size @ weights)
    fitted, forms = rows.times(line, QuadraticForm.of(np.outer(line, line)))
    assert_within(fitted, design @ line, size)
    assert_within(forms, (design @ line) ** 2, size**2)
