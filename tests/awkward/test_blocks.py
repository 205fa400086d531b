"""Rows that come in awkward blocks, and calls that fail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from plmx import PlmxError, TooFewRowsError
from plmx.design.tally import Tally
from tests.awkward.models import ALL, BLOCKWISE, POISSON, SIX, STREAMING, assert_same, each, table
from tests.tables import blocks, streamed

ROWS = table()
# Blockwise smooths each block alone, so its fit depends on where they are cut.
UNCUT = [own for own in ALL if own is not BLOCKWISE]


@each([*SIX, POISSON])
def test_late_levels_give_the_one_shot_fit(model, cps):
    def new():
        response = "round(wage/100)" if model is POISSON else "log(wage)"
        return model("education + region + ethnicity", "experience", response)

    assert cps.region[:3000].nunique() == 1
    whole, parts = new().fit(cps), blocks(cps, 3000)
    assert_same(new().fit(parts), whole, 1e-6)
    if model in STREAMING:
        assert_same(streamed(new(), cps, 3000), whole, 1e-4)


@each(UNCUT)
def test_empty_tiny_missing_and_retyped_blocks_are_accepted(model):
    frame = ROWS.assign(x1=ROWS.x1.round())
    missing = frame[:9].assign(x1=None, g=np.nan)
    parts = [frame[:0], missing, frame[:1].astype({"x1": int}), frame[:0], frame[1:], missing]
    fits = [model().fit(parts), model().fit(iter(parts))]
    if model in STREAMING:
        fits.append(model())
        for part in parts:
            fits[-1].partial_fit(part)
    for fitted in fits:
        assert fitted.n_dropped_ == 18
        assert_same(fitted, model().fit(frame), 1e-7)


@each(ALL)
@pytest.mark.parametrize("count", [0, 1, 4])
def test_too_few_rows_are_an_error_when_a_result_is_asked_for(model, count):
    fitted = model()
    with pytest.raises(TooFewRowsError):
        fitted.fit(ROWS[:count]).coef_table()
    if model in STREAMING and model is not BLOCKWISE:
        assert_same(fitted.partial_fit(ROWS[count:]), model().fit(ROWS), 1e-7)


@each(ALL)
def test_a_call_that_fails_or_is_interrupted_changes_nothing(model, monkeypatch):
    def interrupted(*arguments, **keywords):
        raise KeyboardInterrupt

    def failing():
        yield ROWS
        raise OSError

    fitted = model().fit(ROWS[:250])
    before, bad = fitted.predict(ROWS), ROWS.assign(z=ROWS.z.mask(ROWS.index == 150, np.inf))
    with pytest.raises(OSError):  # noqa: PT011
        fitted.fit(failing())
    with pytest.raises(PlmxError, match="'z' is inf"):
        (fitted.partial_fit if model in STREAMING else fitted.fit)(bad)
    with monkeypatch.context() as patch:
        patch.setattr(Tally, "check_size", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fitted.fit(ROWS)
    assert_array_equal(fitted.predict(ROWS), before)
    if model in STREAMING and model is not BLOCKWISE:
        assert_allclose(fitted.partial_fit(ROWS[250:]).coef_, model().fit(ROWS).coef_)
