"""Columns at the edges of what the reader lets through to a kernel."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)
# On both sides of the width of each vector and each tile.
sizes = st.sampled_from([1, 2, 3, 5, 15, 16, 17, 31, 33, 63, 64, 65, 255, 256, 257, 513])
# From subnormal to just under the reader's limit of 1e70.
units = st.sampled_from([1.0, 2.0**-1060, 2.0**-500, 2.0**-100, 2.0**100, 2.0**190])

SHAPES = {
    "even": lambda rng, n: rng.uniform(-1, 1, n),
    "constant": lambda rng, n: np.full(n, rng.normal()),
    "zeros": lambda rng, n: rng.choice([0.0, -0.0], n),
    "on the edges of cells": lambda rng, n: rng.integers(-8, 9, n) / 8,
    "an ulp apart": lambda rng, n: 1 + rng.integers(-2, 3, n) * 2.0**-52,
    "timestamps": lambda rng, n: 1.7e9 + rng.integers(0, 1000, n),
    "one far off": lambda rng, n: np.r_[rng.normal(size=n - 1), 1e10],
    "every size": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-30, 10, n),
}
LAYOUTS = {
    "plain": lambda x: x,
    "backwards": lambda x: x[::-1].copy()[::-1],
    "a matrix's column": lambda x: np.repeat(x[:, None], 3, axis=1)[:, 1],
    "read-only": lambda x: np.frombuffer(x.tobytes()),
    "no stride": lambda x: np.broadcast_to(x[0], len(x)) if not np.ptp(x) else x,
}


@st.composite
def columns(draw, n_rows, units=units):
    rng, shape = np.random.default_rng(draw(seeds)), draw(st.sampled_from(list(SHAPES)))
    layout = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))]
    return layout(SHAPES[shape](rng, n_rows) * draw(units))


@st.composite
def tables(draw, n_columns, sizes=sizes, units=units):
    """Columns of one length."""
    n_rows = draw(sizes)
    return [draw(columns(n_rows, units)) for _ in range(n_columns)]


def assert_within(found, expected, size, share=1e-12):
    """Agreement to a share of `size`, the sum of the terms' sizes. Underflow is no fault."""
    assert np.shape(found) == np.shape(expected)
    assert (np.abs(np.subtract(found, expected)) <= share * np.asarray(size) + 1e-200).all()
