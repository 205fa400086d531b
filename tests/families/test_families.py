import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from plmx.families import FAMILIES, make_family
from plmx.families.special import Histogram, stirling, tweedie_peak

PAIRS = [(name, link) for name, kind in FAMILIES.items() for link in kind.links]


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_derivatives_match_finite_differences(name, link):
    family = make_family(name, link)
    y, step = np.array([0.1, 0.45, 0.9]), 1e-6
    predictor = family.link.of(np.array([0.3, 0.5, 0.6]))

    def at(own):
        mean = family.link.mean(own)
        return -family.deviances(y, mean) / 2, *family.derivatives(y, own, mean, True, True)

    _, score, information, change = at(predictor)
    slopes = (np.array(at(predictor + step)) - at(predictor - step)) / (2 * step)
    np.testing.assert_allclose(score, slopes[0], rtol=1e-6)
    np.testing.assert_allclose(change, slopes[2], rtol=1e-6, atol=1e-8)
    if link in (*family.concave, family.canonical):
        np.testing.assert_allclose(information, -slopes[1], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "density"),
    [
        ("gaussian", {}, lambda y, m, w: stats.norm.logpdf(y, m, np.sqrt(0.7 / w))),
        ("gamma", {}, lambda y, m, w: stats.gamma.logpdf(y, w / 0.7, scale=m * 0.7 / w)),
        ("poisson", {}, lambda y, m, w: w * stats.poisson.logpmf(y, m)),
        (
            "negative_binomial",
            {"theta": 3},
            lambda y, m, w: w * stats.nbinom.logpmf(y, 3, 3 / (3 + m)),
        ),
        ("binomial", {}, lambda y, m, w: stats.binom.logpmf(y * w, w, m)),
    ],
)
def test_the_likelihood_is_scipys(name, arguments, density):
    family, weights = make_family(name, **arguments), np.array([1.0, 4, 2, 8])
    y, mean = np.array([1.0, 3, 400, 7]), np.array([2.0, 2, 380, 9])
    if name == "binomial":
        y, mean = np.array([1, 0.25, 0, 0.5]), np.array([0.2, 0.3, 0.9, 0.5])
    scale = 1 if family.known_scale else 0.7
    found = family.saturated(family.sums(y, weights), scale)
    found -= weights @ family.deviances(y, mean) / (2 * scale)
    assert found == pytest.approx(density(y, mean, weights).sum())


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_the_tweedie_density_is_a_poisson_mixture_of_gammas(power):
    sizes, counts = np.array([1e-3, 0.7, 30, 2000]), np.arange(1, 40_000)[:, None]
    rate, shape = sizes / (2 - power), (2 - power) / (power - 1)
    terms = stats.poisson.pmf(counts, rate) * stats.gamma.pdf(
        1, counts * shape, scale=1 / (rate * shape)
    )
    np.testing.assert_allclose(tweedie_peak(sizes, power)[0], np.log(terms.sum(axis=0)), atol=1e-6)


def test_stirlings_remainder_is_continuous_where_the_series_takes_over():
    m = np.array([0.5, 49.999, 50.001, 300])
    np.testing.assert_allclose(stirling(m), gammaln(m + 1) - m * np.log(m) + m, rtol=1e-10)
    for order in (1, 2):
        slope = (stirling(m + 1e-4, order - 1) - stirling(m - 1e-4, order - 1)) / 2e-4
        np.testing.assert_allclose(stirling(m, order), slope, rtol=1e-6)


def test_a_histogram_holds_small_counts_exactly():
    merged = Histogram.of(np.array([0.0, -0.0, 511, 1])).merge(Histogram.of(np.array([510.0, 1])))
    assert merged.values.tolist() == [0, 1, 510, 511]
    assert merged.masses.tolist() == [2, 2, 1, 1]
