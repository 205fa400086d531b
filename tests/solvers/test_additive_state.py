"""Streams and merges of a Gaussian additive model."""

import pickle

import numpy as np
import pandas as pd
import pytest

from plmx import GAM, PlmxError
from tests.additive import bumps, responses
from tests.tables import blocks, streamed

ENDS = {"a": (0, 1), "b": (0, 1)}
EVERY = {"a": np.linspace(0, 1, 9), "b": np.linspace(0.1, 0.9, 6)}


@pytest.fixture(scope="module")
def drifting():
    """Too long to be kept whole. It is sorted by `a`, and the baseline of `g` comes late."""
    frame = responses(40_000).sort_values("a")
    late = np.where((frame.a < 0.7) & (frame.g == "p"), "q", frame.g)
    return frame.assign(g=late, x=frame.x + 1e6, hr=np.floor(24 * frame.c))


@pytest.mark.parametrize(
    ("formula", "knots"),
    [
        ('y ~ x + g + s(a) + s(b, bs="cr", k=6, by=g) + offset(o)', EVERY),
        ('y ~ te(a, b) + s(hr, bs="cc", k=8, by=o) + s(h, bs="re")', EVERY | {"hr": (0, 24)}),
        ('y ~ s(a) + s(b, bs="ps") + ti(a, b)', ENDS),
        ('y ~ s(a, k=12, sp=3) + s(b, bs="trunc")', ENDS),
        (
            "y ~ s(a, b, k=12)",
            dict(zip("ab", np.random.default_rng(0).random((2, 30)), strict=True)),
        ),
    ],
)
def test_with_given_knots_streams_and_merges_equal_one_fit(drifting, formula, knots):
    def model():
        return GAM(formula, knots=knots, weights="w")

    whole, new = model().fit(drifting), drifting.iloc[::97]
    shards = [drifting.iloc[:20_000], drifting.iloc[20_000:20_050], drifting.iloc[20_050:]]
    merged = model().fit(shards[2]).merge(model().fit(shards[0])).merge(model().fit(shards[1]))
    for other in (streamed(model(), drifting, 7000), merged):
        pd.testing.assert_frame_equal(other.coef_table(), whole.coef_table(), rtol=1e-6, atol=1e-6)
        np.testing.assert_allclose(
            other.predict_interval(new), whole.predict_interval(new), atol=1e-6
        )
        assert other.aic_ == pytest.approx(whole.aic_, rel=1e-6)


@pytest.mark.parametrize(
    ("draw", "curve"),
    [
        (lambda rng, n: rng.random(n), bumps),
        (lambda rng, n: rng.lognormal(0, 1.2, n), lambda x: np.sin(2 * np.log1p(x))),
        (lambda rng, n: 1.7e9 + 3e7 * rng.random(n), lambda x: np.sin(x / 2e6)),
        (lambda rng, n: np.r_[rng.random(n - 1), 1e9], lambda x: bumps(np.minimum(x, 1))),
        (lambda rng, n: rng.standard_cauchy(n), lambda x: np.sin(2 * x) * np.exp(-(x**2) / 9)),
        (lambda rng, n: rng.lognormal(0, 2, n), np.log),
        (lambda rng, n: rng.random(n), lambda x: np.sin(300 * x)),
        (lambda rng, n: rng.integers(0, 24, n), lambda x: np.sin(x**2)),
    ],
    ids=["even", "skewed", "time", "wild", "cauchy", "very skewed", "fine", "hours"],
)
@pytest.mark.parametrize("formula", ["y ~ s(x)", 'y ~ s(x, bs="cr", k=30)'])
def test_knots_follow_a_sorted_stream(draw, curve, formula):
    rng = np.random.default_rng(0)
    x = np.sort(draw(rng, 100_000))
    frame = pd.DataFrame({"x": x, "y": rng.normal(curve(x))})

    def error(model):
        return np.sqrt(np.mean((model.predict(frame) - curve(x)) ** 2))

    first, *rest = (GAM(formula).fit(shard) for shard in blocks(frame, 34_000))
    for other in rest:
        first.merge(other)
    once = error(GAM(formula).fit(frame))
    assert error(streamed(GAM(formula), frame, 3000)) < 1.5 * once
    assert error(first) < 1.5 * once


@pytest.mark.parametrize("seed", range(3, 8))
def test_shards_with_a_given_k_merge_beside_a_wild_value(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(np.r_[rng.random(99_999), 1e9])
    mean, formula = bumps(np.minimum(x, 1)), 'y ~ s(x, bs="cr", k=30)'
    frame = pd.DataFrame({"x": x, "y": rng.normal(mean)})
    first, *rest = (GAM(formula).fit(shard) for shard in blocks(frame, 34_000))
    for other in rest:
        first.merge(other)
    assert np.sqrt(np.mean((first.predict(frame) - mean) ** 2)) < 0.03


@pytest.mark.parametrize("formula", ["y ~ te(a, b) + g", "y ~ s(a, b, k=20) + g"])
def test_a_surface_follows_a_sorted_stream(drifting, formula):
    truth = np.sin(6 * drifting.a) * drifting.b
    frame = drifting.assign(y=np.random.default_rng(1).normal(truth))
    once = np.std(GAM(formula).fit(frame).predict(frame) - truth)
    continued = GAM(formula).fit(frame.iloc[:20_000]).partial_fit(frame.iloc[20_000:])
    for model in (streamed(GAM(formula), frame, 7000), continued):
        assert np.std(model.predict(frame) - truth) < 1.5 * once


def test_a_short_stream_is_the_single_fit():
    frame = responses(300)
    stream = streamed(GAM("y ~ x + s(a)"), frame, 1)
    np.testing.assert_allclose(stream.predict(frame), GAM("y ~ x + s(a)").fit(frame).predict(frame))


def test_a_stream_stays_bounded_and_survives_pickling(drifting):
    model, sizes = GAM("y ~ x + s(a) + s(b)"), []
    for turn in range(8):
        saved = pickle.dumps(model.partial_fit(drifting.assign(a=drifting.a + turn)))
        model = pickle.loads(saved)
        sizes.append(len(saved))
    assert model.n_obs_ == 320_000
    # Two smooths of up to 340 splines, and the sample.
    assert max(sizes) < 8 * (680**2 + 4 * 4096)


def test_a_model_does_not_share_the_callers_memory():
    columns = {name: own.to_numpy(copy=True) for name, own in responses(200)[["y", "a"]].items()}
    model, expected = GAM("y ~ s(a)").fit(columns), GAM("y ~ s(a)").fit([columns, columns])
    copies = {name: own.copy() for name, own in columns.items()}
    columns["y"][:] = 0
    assert model.partial_fit(copies).deviance_ == pytest.approx(expected.deviance_)


@pytest.mark.parametrize("arguments", [{"family": "poisson"}, {"link": "log"}, {"cov_type": "hc1"}])
def test_fits_of_several_passes_say_so(arguments):
    frame = responses(200)
    model = GAM("poisson ~ s(a)", **arguments).fit(frame)
    before = model.predict(frame)
    for call, data in ((model.partial_fit, frame), (model.merge, model)):
        with pytest.raises(PlmxError, match="several passes"):
            call(data)
    np.testing.assert_array_equal(model.predict(frame), before)
