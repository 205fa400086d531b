"""Awkward columns all the way through each estimator: finite results, or a PlmxError."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plmx import PlmxError
from tests.awkward.models import ALL, each, table
from tests.kernels.edges import columns

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UNITS = st.sampled_from([1.0, 2.0**-1060, 2.0**-100, 2.0**100])


@st.composite
def spoilt(draw, names):
    """A clean table in which one or two columns are awkward."""
    n_rows = draw(st.sampled_from([1, 2, 9, 65, 257]))
    data = {name: own.to_numpy() for name, own in table(n_rows).items()}
    for name in draw(st.lists(st.sampled_from(names), min_size=1, max_size=2)):
        data[name] = draw(columns(n_rows, UNITS))
    return data | {"w": np.abs(data["w"])}


@each(ALL)
@settings(max_examples=settings().max_examples // 4)
@given(data=spoilt(["y", "x1", "z", "w"]))
def test_results_are_finite_or_refused(model, data):
    with suppress(PlmxError):
        fitted = model(weights="w").fit(data)
        estimate, se = fitted.coef_table()[["estimate", "se"]].to_numpy().T
        notes = str(fitted.summary())
        assert np.isfinite(estimate).all() or "aliased" in notes.lower()
        assert np.isfinite(se[np.isfinite(estimate)]).all()
        assert np.isfinite(fitted.predict_interval(data).estimate).all()
        assert fitted.predict({name: own[:0] for name, own in data.items()}).shape == (0,)
