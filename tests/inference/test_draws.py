import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from plmx import BayesianPLM, PlmxError
from plmx.datasets import surface_case
from plmx.errors import ConvergenceWarning
from plmx.inference.draws import effective_size

CASE = surface_case("smooth")
ROWS, AT = CASE.sample(200, 0).assign(w=np.resize([1, 2, 0.5], 200)), CASE.points(4, 1)


@pytest.mark.parametrize(
    ("formula", "method", "sampler"),
    [
        (CASE.formula, "reconstruction", "exact"),
        (CASE.formula, "gp", "exact"),
        (CASE.formula, "gp", "gibbs"),
        ("y ~ 0 + x1 + x2 + s(u1, u2, u3)", "gp", "gibbs"),
    ],
)
def test_draws_agree_with_the_closed_form_within_monte_carlo_error(formula, method, sampler):
    model = BayesianPLM(formula, method=method, weights="w", prior={"a": 3, "q": 0.1}).fit(ROWS)
    draws = model.sample(4000, at=AT, sampler=sampler, n_chains=4)
    sizes, noise, f = draws.effective_sizes(), model.noise_interval(), model.predict_interval(AT)
    shape = 2 + (noise.estimate / noise.se) ** 2
    # From the scale of Student's t to its standard deviation.
    wider = np.sqrt(shape / (shape - 1))
    expected = {name: (own.estimate, wider * own.se) for name, own in model.coef_table().iterrows()}
    expected |= {"sigma2": (noise.estimate, noise.se), "f": (f.estimate, wider * f.se)}
    assert draws.keys() == expected.keys()
    assert (draws["x1"].shape, draws["f"].shape) == ((4, 4000), (4, 4000, 4))
    for name, (mean, sd) in expected.items():
        error = 4 / np.sqrt(sizes[name])
        assert np.all(np.abs(draws[name].mean(axis=(0, 1)) - mean) < error * sd)
        assert_allclose(draws[name].std(axis=(0, 1)), sd, rtol=error)
    assert sizes.min() > 2000


def test_draws_keep_the_covariance_of_slopes_and_surface():
    frame = surface_case("smooth", confounded=True).sample(200, 0)
    for method in ("reconstruction", "gp"):
        model, at = BayesianPLM(CASE.formula, method=method).fit(frame), frame[:4]
        draws = model.sample(20_000, at=at)
        mean = draws["f"] + sum(
            draws[name][..., None] * at[name].to_numpy() for name in ("x1", "x2")
        )
        assert_allclose(mean.std(axis=(0, 1)), model.predict_interval(at).se, rtol=0.03)


def test_a_chain_that_mixes_badly_warns():
    frame = ROWS.assign(x1=ROWS.x1 / 100 + ROWS.u1, y=ROWS.y - 1.2 * ROWS.x1)
    with pytest.warns(ConvergenceWarning, match="worth only"):
        BayesianPLM(CASE.formula, method="gp").fit(frame).sample(500, sampler="gibbs")


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.9])
def test_the_effective_size_of_an_autoregression(rho):
    chains = lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(4, 200_001)))
    assert effective_size(chains).item() == pytest.approx(800_004 * (1 - rho) / (1 + rho), rel=0.1)
    assert effective_size(chains + 10 * np.arange(4)[:, None]).item() < 10


def test_draws_are_seeded_and_their_names_cannot_clash():
    model = BayesianPLM("y ~ f + x2 + s(u1, u2)").fit(ROWS.rename(columns={"x1": "f"}))
    draws = model.sample(5, random_state=1)
    assert list(draws) == ["Intercept", "f", "x2", "sigma2", "f_"]
    assert draws["f_"].shape == (1, 5, model.n_knots_)
    assert_array_equal(draws["f"], model.sample(5, random_state=1)["f"])
    assert (draws["f"] != model.sample(5, random_state=2)["f"]).all()
    for arguments, message in [
        ({"sampler": "gibbs"}, 'needs method="gp"'),
        ({"n_draws": 0}, "n_draws"),
        ({"n_draws": 1e9}, "One call"),
    ]:
        with pytest.raises(PlmxError, match=message):
            model.sample(**arguments)
