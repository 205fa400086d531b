"""GAM against mgcv's gam, with the same bases.

The two optimise one criterion, so they differ by where each search stops, and for a thin-plate
basis by how its leading directions are found. A tenth of a standard error, and 5% in standard
errors, are far more than that and less than any user would notice.
"""

import numpy as np
import pandas as pd
import pytest

from plmx import GAM
from tests.additive import responses

SMOOTHS = ' ~ x + s(a, bs="cr", k=10) + s(b, bs="cr", k=8) + s(c, bs="cr", k=6)'


@pytest.fixture(scope="module")
def frame():
    return responses()


def fit_in_r(r, formula, data, results, options='method="REML"'):
    return r(
        f"fit <- gam(as.formula(formula), data=data, {options}); {results}",
        formula=formula,
        data=data,
    )


def assert_as_in_mgcv(r, model, data, options='method="REML"', formula=None):
    results = """
    p <- predict(fit, data, se.fit=TRUE); s <- summary(fit)
    list(fit=p$fit, se=p$se.fit, coef=s$p.coeff, coef_se=s$p.table[, 2], edf=sum(fit$edf),
         explained=s$dev.expl, scale=fit$sig2)
    """
    expected = fit_in_r(r, formula or model.formula, data, results, options)
    found = model.fit(data).predict_interval(data, scale="link").dropna()
    used = np.isfinite(expected["fit"])
    assert model.converged_
    assert np.abs((found.estimate - expected["fit"][used]) / expected["se"][used]).max() < 0.1
    np.testing.assert_allclose(found.se, expected["se"][used], rtol=0.05)
    assert model.edf_ == pytest.approx(expected["edf"][0], rel=0.01)
    assert model.scale_ == pytest.approx(expected["scale"][0], rel=0.002)
    if "0 +" not in model.formula:
        assert model.deviance_explained_ == pytest.approx(expected["explained"][0], abs=0.001)
    table = model.coef_table()
    assert np.abs((table.estimate - expected["coef"]) / table.se).max() < 0.1
    np.testing.assert_allclose(table.se, expected["coef_se"], rtol=0.05)


@pytest.mark.parametrize(
    "terms",
    [
        'x + s(a, bs="cr", k=12) + s(b, bs="ps", k=9) + offset(o)',
        's(a, bs="ps", k=12, m=c(2, 1))',
        "g + s(a, k=10) + s(c, k=25)",
        "0 + g + x + s(a, k=8, m=3)",
        'g + s(a, bs="cc", k=8, by=g)',
        's(a, bs="cr", k=8, by=g)',
        's(a, bs="cr", k=8, by=x) + s(b, k=5)',
        "s(a, b, k=30)",
        "s(a, b, c, k=40)",
        "te(a, b, k=c(6, 4))",
        'te(a, b, bs=c("ps", "tp"), k=6)',
        'g + te(a, b, bs=c("cc", "cr"), k=5, by=g)',
        'te(a, c, bs="tp", k=5)',
        "te(a, b, c, k=4)",
        "s(a, k=8) + s(b, k=8) + ti(a, b, k=5, by=g)",
        'ti(a, k=8) + ti(b, k=8) + ti(a, b, k=5, bs="ps")',
        's(a, k=8) + s(h, bs="re") + s(h, x, bs="re")',
        's(a, bs="cr", k=10, sp=5) + s(b, k=5, fx=TRUE) + s(h, bs="re", sp=2)',
        "s(a, sp=0.5) + s(b, c, sp=0.1)",
        "te(a, b, sp=c(1, 3))",
    ],
)
def test_terms(r, frame, terms):
    assert_as_in_mgcv(r, GAM(f"y ~ {terms}"), frame)


@pytest.mark.parametrize(
    ("response", "family", "arguments"),
    [
        ("y", "gaussian(), weights=w", {"weights": "w"}),
        ("I(gamma + 3)", 'gaussian("log")', {"link": "log"}),
        ("poisson", "poisson()", {"family": "poisson"}),
        (
            "poisson",
            'poisson("sqrt"), weights=w',
            {"family": "poisson", "link": "sqrt", "weights": "w"},
        ),
        ("spread", "quasipoisson()", {"family": "quasipoisson"}),
        ("binary", "binomial()", {"family": "binomial"}),
        ("binary", 'binomial("probit")', {"family": "binomial", "link": "probit"}),
        ("binary", 'binomial("cloglog")', {"family": "binomial", "link": "cloglog"}),
        ("share", "binomial(), weights=trials", {"family": "binomial", "weights": "trials"}),
        ("gamma", "Gamma()", {"family": "gamma"}),
        ("gamma", 'Gamma("log"), weights=w', {"family": "gamma", "link": "log", "weights": "w"}),
        ("gamma", 'Gamma("identity")', {"family": "gamma", "link": "identity"}),
        ("spread", "nb()", {"family": "negative_binomial"}),
        ("poisson", "nb()", {"family": "negative_binomial"}),
        ("spread", "negbin(3)", {"family": "negative_binomial", "theta": 3}),
        ("tweedie", "Tweedie(1.5, power(0))", {"family": "tweedie"}),
        ("tweedie", "Tweedie(1.2, power(0))", {"family": "tweedie", "power": 1.2}),
    ],
)
def test_families(r, frame, response, family, arguments):
    model = GAM(response + SMOOTHS, **arguments)
    assert_as_in_mgcv(r, model, frame, f'method="REML", family={family}')


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("poisson", "poisson")])
def test_gcv_with_an_offset(r, frame, response, family):
    model = GAM(f"{response}{SMOOTHS} + offset(o)", family=family, criterion="gcv")
    assert_as_in_mgcv(r, model, frame, f'method="GCV.Cp", family={family}')
    aic = fit_in_r(r, model.formula, frame, "AIC(fit)", f'method="GCV.Cp", family={family}')
    assert model.aic_ == pytest.approx(aic[0], abs=0.05)


def test_of_two_local_optima_ours_is_no_worse_by_mgcvs_own_score(r, frame):
    model = GAM("y ~ s(a, k=8) + s(b, k=8) + ti(a, b, k=5)").fit(frame)
    code = """
    score <- function(sp) gam(as.formula(formula), data=data, method="REML", sp=sp)$gcv.ubre
    c(score(sp), score(NULL))
    """
    ours, theirs = r(code, formula=model.formula, data=frame, sp=model.sp_)
    assert ours <= theirs


def test_the_bike_model(r, shared_data):
    bike = pd.read_csv(shared_data / "bike_hour.csv").drop(columns="dteday")
    formula = (
        'cnt ~ yr + factor(weathersit) + s(hr, bs="cc", k=10, by=factor(workingday))'
        " + factor(workingday) + te(temp, hum, k=5) + s(windspeed, k=10)"
    )
    model = GAM(formula, family="negative_binomial", knots={"hr": (0, 24)})
    assert_as_in_mgcv(r, model, bike, 'method="REML", family=nb(), knots=list(hr=c(0, 24))')


def test_deaths_in_chicago_with_missing_values(r, chicago):
    formula = 'death ~ s(time, bs="cr", k=40) + s(pm10median, bs="cr", k=8) + s(tmpd, k=8)'
    model = GAM(formula, family="poisson")
    # By default mgcv stops while the smooth of pm10median is still on its way to a line.
    control = "control=list(newton=list(conv.tol=1e-9))"
    assert_as_in_mgcv(r, model, chicago, f'method="REML", family=poisson, {control}')
    assert (model.n_obs_, model.n_dropped_) == (4863, 251)


def test_wages(r, cps):
    model = GAM('log(wage) ~ region + s(education, k=8) + s(experience, bs="ps", k=15)')
    assert_as_in_mgcv(r, model, cps[["wage", "region", "education", "experience"]].iloc[::3])


def test_effects_residuals_and_checks(r, frame):
    formula = 'spread ~ g + s(a, bs="cr", k=8, by=g) + s(b, bs="cr", k=8) + s(h, bs="re")'
    model = GAM(formula, family="negative_binomial", weights="w").fit(frame)
    results = """
    p <- predict(fit, type="terms", se.fit=TRUE)
    list(effect=p$fit[, "s(a):gq"], se=p$se.fit[, "s(a):gq"], theta=fit$family$getTheta(TRUE),
         deviance=residuals(fit), pearson=residuals(fit, "pearson"), aic=AIC(fit),
         p=summary(fit)$s.pv, edf=summary(fit)$edf)
    """
    expected = fit_in_r(r, formula, frame, results, 'method="REML", family=nb(), weights=w')
    own = (frame.g == "q").to_numpy()
    effect = model.partial_effect("s(a):g[q]", frame[own])
    # These follow from the fit, so they agree as closely as the two searches do.
    np.testing.assert_allclose(effect.estimate, expected["effect"][own], atol=0.002)
    np.testing.assert_allclose(effect.se, expected["se"][own], rtol=0.01)
    np.testing.assert_allclose(model.smooth_table().edf, expected["edf"], rtol=0.01)
    assert model.theta_ == pytest.approx(expected["theta"][0], rel=0.002)
    for kind in ("deviance", "pearson"):
        np.testing.assert_allclose(model.residuals(frame, kind=kind), expected[kind], atol=0.01)
    # mgcv's AIC has a second-order term too, of up to a degree of freedom for each penalty.
    assert -10 < model.aic_ - expected["aic"][0] < 0
    np.testing.assert_array_equal(model.smooth_table().p_value < 0.001, expected["p"] < 0.001)


def test_concurvity(r, frame):
    data = frame.assign(b=frame.a**2 + 0.3 * frame.b)
    model = GAM("y" + SMOOTHS).fit(data)
    expected = fit_in_r(r, model.formula, data, "concurvity(fit)[1:2, -1]")
    np.testing.assert_allclose(model.concurvity().T, expected, atol=1e-3)


@pytest.mark.parametrize("cov_type", ["hc0", "hc1", "hc3", "cluster"])
def test_robust_errors_without_a_penalty_are_sandwichs(r, frame, cov_type):
    cluster = "h" if cov_type == "cluster" else None
    formula = 'spread ~ x + g + s(a, bs="cr", k=6, fx=TRUE)'
    model = GAM(formula, family="poisson", weights="w", cov_type=cov_type, cluster=cluster)
    call = 'vcovCL(own, data$h, type="HC1")' if cluster else f'vcovHC(own, "{cov_type.upper()}")'
    results = f"""
    own <- glm(data$spread ~ 0 + model.matrix(fit), poisson, weights=data$w, epsilon=1e-12)
    sqrt(diag({call}))[1:4]
    """
    expected = fit_in_r(r, formula, frame, results, "family=poisson")
    # Both are exact, up to where each iteration stops.
    np.testing.assert_allclose(model.fit(frame).coef_table().se, expected, rtol=1e-4)
