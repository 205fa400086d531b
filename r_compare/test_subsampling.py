"""The fit to the chosen rows, against mgcv on those rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from plmx import SubsampledGAM
from plmx.datasets import additive_model

FORMULA = 'y ~ x1 + s(x2, bs="cr", k=8) + s(x3, bs="cr", k=10)'
PREDICT = "predict(fit, new, se.fit = TRUE)"


def sample(family):
    model, rng = additive_model(3), np.random.default_rng(0)
    data = model.sample(5000, rng)
    mean = np.exp(model.mean(data) - 1)
    if family != "gaussian":
        data["y"] = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean / (1 + mean))
    return data


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize("method", ["orthogonal", "variance", "uniform", "leverage"])
def test_smoothness_is_chosen_on_the_rows_as_mgcv_chooses_it(r, method, family):
    data = sample(family)
    model = SubsampledGAM(FORMULA, method=method, family=family).fit(data)
    theirs = r(
        f"fit <- suppressWarnings(gam({FORMULA}, {family}, rows, weights = w, method = 'REML'));"
        + PREDICT,
        rows=data.iloc[model.rows_].assign(w=model.row_weights_),
        new=data[:300],
    )
    ours = model.predict_interval(data[:300], scale="link")
    # The two searches for sp stop at slightly different points of a flat optimum.
    assert_allclose((ours.estimate - theirs["fit"]) / theirs["se.fit"], 0, atol=0.01)
    if method != "leverage":
        assert_allclose(ours.se, theirs["se.fit"], rtol=0.01)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_matched_rows_give_mgcv_the_same_fit_at_the_full_penalty(r, family):
    data = sample(family)
    model = SubsampledGAM(FORMULA, method="matched", family=family).fit(data)
    # Zero weights leave out the other rows, and let mgcv build the basis from all of them.
    weights = np.zeros(len(data))
    weights[model.rows_] = model.row_weights_
    theirs = r(
        f"fit <- gam({FORMULA}, {family}, rows, weights = w, sp = sp);" + PREDICT,
        rows=data.assign(w=weights),
        new=data[:300],
        sp=model.sp_,
    )["fit"]
    # Nothing is searched for. plmx finds the penalty's scale from a sample of the rows, which moves
    # the fit by far less than a standard error.
    ours = model.predict_interval(data[:300], scale="link")
    assert_allclose((ours.estimate - theirs) / ours.se, 0, atol=0.002)
