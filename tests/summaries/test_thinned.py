from functools import reduce

import numpy as np
import pytest

from plmx.data.sources import one_table
from plmx.design.plan import Plan
from plmx.design.reading import read_block
from plmx.formula.parser import parse
from plmx.formula.terms import expand
from plmx.passes.local import Pass
from plmx.summaries.thinned import Thinned

PLAN = Plan.of(expand(*parse("y ~ g"), ()))


def thinned(n_rows, size, **limits):
    y = np.arange(float(n_rows))
    tables = [
        one_table({"y": own, "g": np.where(own == 7, "rare", "usual")})
        for own in np.split(y, range(size, n_rows, size))
    ]
    return reduce(Thinned.merge, (Thinned.of(read_block(PLAN, t), PLAN, **limits) for t in tables))


@pytest.mark.parametrize("size", [7, 1000, 20_000])
def test_the_sample_is_even_and_follows_no_cycle(size):
    sample = thinned(20_000, size, most_rows=1000)
    (y,) = sample.block.numbers([0])
    assert sample.step == 32
    assert len(y) == sample.block.n_rows == pytest.approx(625, rel=0.1)
    assert np.abs(np.quantile(y, [0.1, 0.5, 0.9]) - [2000, 10_000, 18_000]).max() < 700
    assert np.bincount(y.astype(int) % 8).min() > 45
    assert sample.block.tally.n_obs == 20_000
    assert sample.block.tally.levels[1].seen == {"rare", "usual"}


def test_few_rows_are_kept_whole():
    sample = thinned(3000, 100, most_rows=100, whole_rows=3000)
    assert sample.is_whole
    np.testing.assert_array_equal(sample.block.numbers([0])[0], np.arange(3000))
    assert sample.limited(100).block.n_rows <= 100


@pytest.mark.parametrize("size", [7, 1000, 4097])
def test_the_sample_of_a_pass_is_even_however_the_rows_are_cut(size):
    table = one_table({"y": np.arange(20_000.0), "g": np.zeros(20_000)})
    whole, cut = (
        Pass(PLAN, [own for _, own in table.chunks(most)]).sample(1000, 3000, 0).block.values[0]
        for most in (20_000, size)
    )
    np.testing.assert_array_equal(cut, whole)
    np.testing.assert_array_equal(whole // 32, np.arange(625))
    assert np.bincount(whole.astype(int) % 8).min() > 55
