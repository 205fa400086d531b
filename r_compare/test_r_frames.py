"""rpy2's data frames give the fits of the pandas frames that hold the same values."""

import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plmx
from plmx.data import r_frames
from plmx.data.columns import as_numbers
from plmx.data.tables import as_table

FRAME = """local({
  set.seed(1)
  n <- 240
  d <- data.frame(
    x = rnorm(n), count = rpois(n, 4), flag = runif(n) < 0.5,
    g = factor(sample(c("low", "mid", "high"), n, TRUE), c("none", "mid", "low", "high")),
    size = factor(sample(c("S", "M", "L"), n, TRUE), c("S", "M", "L"), ordered = TRUE),
    text = sample(c("NA", "b", "\\u5de5"), n, TRUE),
    day = as.Date("2020-01-01") + sample(900, n),
    time = as.POSIXct("2021-03-01", tz = "Asia/Tokyo") + runif(n, 0, 1e7))
  d$y <- d$x + d$count + d$flag + as.integer(d$g) + rnorm(n)
  for (j in 1:9) d[j, j] <- NA
  d$nested <- as.list(1:n); d$wide <- matrix(1, n, 2); d$complex <- 1i; d$empty <- NA
  d
})"""
FORMULA = "y ~ x + count + flag + g + size + text + day + time"


@pytest.fixture(scope="module")
def run(r):
    from rpy2 import robjects

    return robjects.r


@pytest.mark.parametrize(
    "kind", ["identity", "tibble::as_tibble", "function(d) data.table::as.data.table(d[1:9])"]
)
def test_a_frame_with_missing_values_of_every_type_gives_the_fit_of_lm(run, kind):
    frame = run(kind)(run(FRAME))
    peer = run(f"function(d) lm({FORMULA}, d, contrasts = list(size = 'contr.treatment'))")(frame)
    model = plmx.IncrementalOLS(FORMULA).fit(frame)
    assert (model.n_obs_, model.n_dropped_) == (231, 9)
    names = list(model.coef_table().index)
    assert names[4:10] == ["g[low]", "g[high]", "size[M]", "size[L]", "text[b]", "text[工]"]
    # Both solve exactly, but lm does not centre the times.
    assert_allclose(model.predict(frame), run["predict"](peer, frame), rtol=1e-8)
    assert np.isnan(model.predict(frame)).sum() == 8


def test_blocks_of_frames_give_the_fit_of_the_whole(run):
    frame = run(FRAME)
    whole = plmx.IncrementalOLS(FORMULA).fit(frame)
    r_list = run("function(d) split(d, factor(rep(c(1, 3, 4), c(1, 100, 139)), 1:4))")(frame)
    blocks, streamed = list(r_list), plmx.IncrementalOLS(FORMULA)
    for block in blocks:
        streamed.partial_fit(block)
    others = [plmx.IncrementalOLS(FORMULA).fit(own) for own in (blocks, iter(blocks), r_list)]
    for model in (streamed, *others):
        pd.testing.assert_frame_equal(model.coef_table(), whole.coef_table(), rtol=1e-7)
    assert_allclose(whole.predict(blocks), whole.predict(frame))


@pytest.mark.parametrize(
    ("code", "seconds"),
    [
        ('as.Date(c("1969-12-31", NA))', -86400),
        ('as.POSIXct(c("1970-01-01 09:00:01.5", NA), tz = "Asia/Tokyo")', 1.5),
        ('as.POSIXlt(c("1970-01-01 09:00:02", NA), tz = "Asia/Tokyo")', 2),
        ('data.table::as.IDate(c("1970-01-03", NA))', 172800),
        ('as.difftime(c(2, NA), units = "hours")', 7200),
        ("as.Date(c(Inf, NA))", np.inf),
        ("matrix(c(3L, NA))", 3),
        # bit64 keeps an integer in the bits of a double, with the least one as NA.
        ('structure(c(7 * 2^-1074, -0), class = "integer64")', 7),
    ],
)
def test_times_and_other_numbers_keep_their_values(run, code, seconds):
    frame = run(f"local({{d <- data.frame(a = 1:2); d$x <- {code}; d}})")
    assert_array_equal(as_numbers("x", as_table(frame).column("x")), [seconds, np.nan])


def test_dates_stay_dates(run):
    effect = plmx.GAM("y ~ s(day)").fit(run(FRAME)).partial_effect("s(day)")
    assert effect["day"].dt.year.isin([2020, 2021, 2022]).all()


def test_vectors_and_matrices_keep_their_missing_values(run):
    x, y = run("c(1L, 2L, NA, 4L, 5L, 7L)"), run("c(TRUE, NA, TRUE, FALSE, TRUE, FALSE)")
    slope = np.polyfit([1, 4, 5, 7], [1, 0, 1, 0], 1)[:1]
    assert_allclose(plmx.IncrementalOLS("y ~ x").fit({"x": x, "y": y}).coef_, slope)
    assert_allclose(plmx.IncrementalOLS().fit(run["matrix"](x), y).coef_, slope)


def test_a_level_of_missing_values_is_a_level(run):
    frame = run('data.frame(y = c(1, 2, 5, 6), g = addNA(c("a", "a", NA, NA)))')
    table = plmx.IncrementalOLS("y ~ g").fit(frame).coef_table()
    assert table.estimate["g[<NA>]"] == pytest.approx(4)


@pytest.mark.parametrize("name", ["nested", "wide", "complex"])
def test_a_column_that_cannot_be_read_is_named(run, name):
    with pytest.raises(plmx.PlmxError, match=name):
        plmx.IncrementalOLS(f"y ~ {name}").fit(run(FRAME))


def test_a_repeated_name_is_refused(run):
    with pytest.raises(plmx.PlmxError, match="2 columns named 'x'"):
        plmx.IncrementalOLS("y ~ x").fit(run("data.frame(y=1:5, x=1:5, x=5:1, check.names=FALSE)"))


def test_the_users_conversion_rules_do_not_matter(run):
    from rpy2.robjects import default_converter, pandas2ri

    frame = run(FRAME)
    with (default_converter + pandas2ri.converter).context():
        model = plmx.IncrementalOLS(FORMULA).fit(frame)
        converted = plmx.r.to_r(model)
    assert_array_equal(run["coef"](converted)[1:], model.coef_)
    assert_array_equal(model.coef_, plmx.IncrementalOLS(FORMULA).fit(frame).coef_)


def test_r_is_called_from_the_main_thread_alone(run, monkeypatch):
    threads, script = set(), r_frames.script
    monkeypatch.setattr(
        r_frames, "script", lambda: threads.add(threading.current_thread()) or script()
    )
    frame = run("local({x <- 1:3e5; data.frame(x, g = gl(3, 1e5), y = 2 * x)})")
    for source in (frame, [frame, frame], iter([frame, frame])):
        model = plmx.IncrementalOLS("y ~ x + g", n_threads=2).fit(source)
        assert model.coef_[0] == pytest.approx(2)
    assert_allclose(model.predict([frame, frame])[-1], 6e5)
    assert threads == {threading.main_thread()}
