import numpy as np
import pytest

from plmx.bases.sites import Sites


def sites(x):
    return Sites.of(x, x.min(), x.max())


def test_blended_knots_reach_into_a_tail_and_stay_dense_in_the_bulk():
    x = np.random.default_rng(0).exponential(size=2000)
    knots = sites(x).blended_knots(33)
    assert np.sum(knots > np.quantile(x, 0.97)) >= 5
    assert np.sum(knots < np.median(x)) >= 9


@pytest.mark.parametrize("rule", [Sites.blended_knots, Sites.dyadic_knots])
def test_wild_values_take_few_knots(rule):
    x = np.r_[np.random.default_rng(0).random(2000), 1e9, -1e6]
    knots = rule(sites(x), 33)
    assert (knots[0], knots[-1]) == (-1e6, 1e9)
    assert np.diff(np.clip(knots, 0, 1)).max() < 0.07


def test_like_samples_share_their_dyadic_knots():
    first, second = (
        sites(x).dyadic_knots(64) for x in np.random.default_rng(0).normal(size=(2, 4000))
    )
    assert len(np.intersect1d(first, second)) > 0.8 * len(first)


def test_values_that_differ_by_rounding_are_one():
    assert len(sites(np.array([0.3, 0.1 + 0.2, 0.5, 1.0])).distinct) == 3
