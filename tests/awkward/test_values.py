"""Missing, bad and oddly typed values, and columns that say little."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from plmx import PlmxError
from tests.awkward.models import (
    ALL,
    BAYESIAN,
    BINOMIAL,
    GAM,
    MODAL,
    POISSON,
    PROCESS,
    SIX,
    SUBSAMPLED,
    assert_same,
    each,
    table,
)

ROWS = table()


def spoilt(column, value):
    frame = ROWS.astype({column: object}) if isinstance(value, str) else ROWS.copy()
    frame.loc[7, column] = value
    return frame


@each(ALL)
def test_unused_columns_have_no_effect(model):
    fitted = model().fit(ROWS.assign(empty=None, id=[{"row": j} for j in range(300)]))
    assert (fitted.n_obs_, fitted.n_dropped_) == (200 if "Sub" in model.name else 300, 0)
    assert_same(fitted, model().fit(ROWS))


@each(ALL)
def test_every_kind_of_missing_value_drops_its_row(model):
    frame = ROWS.astype({"x1": "Float64", "x2": "float64[pyarrow]", "g": object})
    frame.loc[0, "z"], frame.loc[1, "x1"] = np.nan, pd.NA
    frame.loc[2, "x2"] = frame.loc[3, "g"] = None
    fitted, expected = model().fit(frame), model().fit(ROWS[4:])
    assert fitted.n_dropped_ == 4
    assert_same(fitted, expected)
    assert_allclose(fitted.predict(frame), np.r_[[np.nan] * 4, expected.predict(ROWS[4:])])


@each([*SIX, POISSON])
def test_chicago_drops_251_rows(model, chicago):
    fitted = model("pm10median", "tmpd", "death").fit(chicago)
    assert (fitted.n_obs_, fitted.n_dropped_) == (200 if model is SUBSAMPLED else 4863, 251)
    assert "251" in str(fitted.summary())
    assert (np.isnan(fitted.predict(chicago)) == chicago.pm10median.isna()).all()


@each(ALL)
def test_a_bad_value_is_named(model):
    for column, value, message in [
        ("x1", np.inf, "'x1' is inf in row 7"),
        ("z", -1e200, r"'z' is -1e\+200 in row 7"),
        ("u", -1.0, r"'log\(u \+ 1\)' is -inf in row 7"),
        ("u", -2.0, "undefined in row 7"),
        ("w", -1.0, "weights 'w' are -1 in row 7"),
        ("x1", "n/a", "'x1' holds numbers as text, such as 'n/a'"),
        ("x1", "1,5", "'x1' holds numbers as text, such as '1,5'"),
        ("z", "1,5", "'z' holds .*text.* such as '1,5'"),
    ]:
        with pytest.raises(PlmxError, match=message):
            model("x1 + log(u + 1)", weights="w").fit(spoilt(column, value))


@each([POISSON, SUBSAMPLED])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie", "binomial", "gamma"])
def test_a_negative_count_is_named(model, family):
    frame = ROWS.assign(share=np.where(ROWS.index == 7, -1, 0.5))
    with pytest.raises(PlmxError, match="'share' is -1 in row 7"):
        model(response="share", family=family).fit(frame)


@each(SIX)
def test_plasma_has_a_log_of_zero(model, plasma):
    row = int((plasma.betaplasma == 0).argmax())
    with pytest.raises(PlmxError, match=f"betaplasma.* row {row}"):
        model("fiber", "age", "log(betaplasma)").fit(plasma)


@each(ALL)
def test_any_numeric_type_gives_the_float64_fit_and_is_not_changed(model):
    clean = ROWS.assign(x1=ROWS.x1.round(), x2=1.0 * (ROWS.x2 > 0), z=(ROWS.z * 64).round() / 64)
    clean["u"] = clean.u.round(2)
    odd = {
        model.response: np.repeat(clean[model.response].to_numpy(), 2)[::2],
        "x1": clean.x1.astype("Int8"),
        "x2": clean.x2.to_numpy(bool),
        "z": clean.z.to_numpy(np.float32),
        "u": np.array([Decimal(str(own)) for own in clean.u]),
        "w": np.frombuffer(clean.w.to_numpy().tobytes()),
    }
    before = {name: own.copy() for name, own in odd.items()}
    assert_same(*(model("x1 + x2 + u", weights="w").fit(own) for own in (odd, clean)))
    pd.testing.assert_frame_equal(pd.DataFrame(odd), pd.DataFrame(before))


@each(ALL)
def test_dates_and_offsets_change_no_slope(model):
    frame = ROWS.assign(z=(ROWS.z * 2**20).round(), x1=(ROWS.x1 * 1024).round() / 1024)
    start = pd.Timestamp(205 * 2**23, unit="s", tz="UTC").tz_convert("Asia/Tokyo")
    moved = frame.assign(z=start + pd.to_timedelta(frame.z, "s"), x1=frame.x1 + 1.7e9)
    fitted, expected = model().fit(moved), model().fit(frame)
    assert_same(fitted, expected, 1e-5)
    assert_allclose(fitted.predict(moved), expected.predict(frame), atol=1e-4)
    assert fitted.partial_effect("z").z.dtype.kind == "M"


# The exact process has a proper prior and no free line, so it spans nothing.
@each([own for own in ALL if own is not PROCESS])
def test_spanned_columns_are_aliased(model):
    frame = ROWS[:200].assign(twin=2 * ROWS.x1, flat=0.1, line=3 - ROWS.z)
    fitted, expected = model("x1 + twin + flat + line + x2 + g").fit(frame), model().fit(frame)
    aliased = fitted.coef_table().query("estimate.isna()").index
    assert list(aliased) == ["twin", "flat", "line" if model.has_smooths else "z"]
    assert "aliased" in str(fitted.summary()).lower()
    assert_allclose(fitted.predict(frame), expected.predict(frame), atol=1e-5)


@each([own for own in ALL if own.has_smooths and own.response == "y"])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_smooth_of_a_few_values_gives_their_means(model, count):
    day = np.arange(300) % count
    frame = ROWS.assign(day=day, y=ROWS.x1 + np.cos(2 * day) + 0.05 * ROWS.x2)
    fitted = model("x1", "day").fit(frame)
    assert_allclose(fitted.predict(frame.assign(x1=0)), np.cos(2 * day), atol=0.04)
    assert fitted.smooth_table().edf.sum() < count + 1e-6
    if count > 1 and model in (GAM, MODAL, SUBSAMPLED, BAYESIAN):
        assert "distinct" in str(fitted.summary())


@each([own for own in ALL if own.response == "y"])
def test_a_constant_response_is_predicted(model):
    fitted = model().fit(ROWS.assign(y=0.3))
    assert_allclose(fitted.predict(ROWS), 0.3)
    assert_allclose(fitted.coef_, 0, atol=1e-12)


@each([BINOMIAL, SUBSAMPLED])
def test_successes_and_failures_are_shares_weighted_by_trials(model):
    won, lost = ROWS["count"], ROWS.firm % 4
    frame = ROWS.assign(won=won, lost=lost, share=(won / (won + lost)).fillna(0), n=won + lost)
    assert (frame.n == 0).any()
    fitted = model(response="cbind(won, n - won)", family="binomial").fit(frame)
    expected = model(response="share", family="binomial", weights="n").fit(frame)
    assert_same(fitted, expected)
    assert_allclose(*(own.residuals(frame, kind="pearson") for own in (fitted, expected)))
    assert_allclose(fitted.predict(ROWS), expected.predict(ROWS))
    with pytest.raises(PlmxError, match="counts 'lost' are -1 in row 7"):
        model(response="cbind(won, lost)", family="binomial").fit(
            frame.assign(lost=lost.mask(lost.index == 7, -1))
        )


@each(SIX)
def test_successes_and_failures_need_the_binomial_family(model):
    with pytest.raises(PlmxError, match='family="binomial"'):
        model(response="cbind(count, firm)").fit(ROWS)
