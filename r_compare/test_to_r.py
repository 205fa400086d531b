"""R's generics on `plmx.r.to_r(model)` give the model's own numbers, in the shapes of lm's."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plmx

ESTIMATORS = ["bayesian_plm", "gam", "incremental_ols", "modal_plm", "online_plm", "subsampled_gam"]


@pytest.fixture(scope="module")
def frame():
    frame = plmx.datasets.plm_case(2).sample(400, 0)
    frame["g"] = np.resize(["a", "b", "c"], 400)
    frame["count"] = np.random.default_rng(0).poisson(3, 400)
    return frame


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_generics_give_the_models_numbers(r, frame, name):
    formula = "y ~ x1 + g + " + ("z" if name == "incremental_ols" else "s(z)")
    options = {"n_rows": 200} if name == "subsampled_gam" else {}
    model = plmx.registry.create(name, formula, **options).fit(frame)
    new = frame.head(5).assign(x1=[0.1, np.nan, 0.3, 0.4, 0.5])
    got = r(
        """list(coef = coef(m), names = names(coef(m)), vcov = vcov(m), confint = confint(m),
                fit = predict(m, new), one = predict(m, new[3, ]), nobs = nobs(m),
                mean = predict(m, new, se.fit = TRUE, interval = "conf", level = 0.8),
                new = predict(m, new, se.fit = TRUE, interval = "pred", type = "response"),
                residuals = residuals(m, new), text = capture.output(print(m)))""",
        m=plmx.r.to_r(model),
        new=new,
    )
    table = model.coef_table()
    assert list(got["names"]) == list(table.index)
    assert_array_equal(got["coef"], table.estimate)
    assert_array_equal(got["vcov"].T, model.vcov())
    assert_array_equal(got["confint"], table[["lower", "upper"]])
    assert_array_equal(got["fit"], model.predict(new))
    assert_array_equal(got["residuals"], model.residuals(new))
    assert_allclose(got["one"], got["fit"][2], rtol=1e-10)
    mean, bounds = model.predict_interval(new, 0.8), ["estimate", "lower", "upper"]
    assert_array_equal(got["mean"]["fit"], mean[bounds])
    assert_array_equal(got["new"]["fit"], model.predict_interval(new, kind="observation")[bounds])
    assert_array_equal(got["mean"]["se.fit"], mean.se)
    assert_allclose(got["new"]["se.fit"], mean.se, rtol=1e-10)
    assert "\n".join(got["text"]) == str(model.summary())
    assert got["nobs"] == model.n_obs_


def test_predictions_have_the_shapes_and_values_of_lm_and_glm(r, frame):
    differences = r(
        """same <- function(ours, peer, ...) {
             # glm stops iterating within about 1e-8 of the optimum.
             all.equal(predict(ours, ...), predict(peer, ...), tolerance = 1e-6)
           }
           peer <- lm(y ~ x1 + g, d)
           counts <- glm(count ~ x1 + g, poisson, d)
           se <- function(...) predict(..., d, se.fit = TRUE)[1:2]
           as.character(c(
             same(m, peer, d), same(m, peer, d[7, ]), same(m, peer, list(x1 = 1, g = "b")),
             same(m, peer, d, interval = "confidence", level = 0.9),
             same(m, peer, d[7, ], interval = "prediction"),
             all.equal(unname(confint(m, 2, 0.9)), unname(confint(peer, 2, 0.9))),
             all.equal(colnames(confint(m)), colnames(confint(peer))),
             same(p, counts, d), same(p, counts, d, type = "response"),
             all.equal(se(p), se(counts), tolerance = 1e-4),
             all.equal(se(p, type = "response"), se(counts, type = "response"), tolerance = 1e-4),
             length(predict(m, d[0, ])) == 0))""",
        d=frame,
        m=plmx.r.to_r(plmx.IncrementalOLS("y ~ x1 + g").fit(frame)),
        p=plmx.r.to_r(plmx.GAM("count ~ x1 + g", family="poisson").fit(frame)),
    )
    assert set(differences) == {"TRUE"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("predict(m)", "give newdata"),
        ("predict(m, data.frame(x1 = 1))", "no column 'g'"),
        ("predict(m, data.frame(x1 = 1, g = 'new'))", "'new'"),
        ("predict(m, d, interval = 'prediction')", 'needs type = "response"'),
        ("predict(m, d, se.fit = TRUE, level = 95)", "level must lie"),
        ("predict(unserialize(serialize(m, NULL)), d)", "saveRDS"),
    ],
)
def test_errors_are_r_errors(r, frame, call, message):
    m = plmx.r.to_r(plmx.GAM("count ~ x1 + g", family="poisson").fit(frame))
    assert message in r(f"tryCatch({call}, error = conditionMessage)", m=m, d=frame)[0]


def test_the_object_outlives_python_names_ignores_later_rows_and_is_freed(r, frame):
    gc.collect()
    r("gc(); gc()")
    before = len(plmx.r._held)
    model = plmx.IncrementalOLS("y ~ x1").fit(frame)
    expected = model.predict(frame)
    r("assign('kept', m, globalenv()); 0", m=plmx.r.to_r(model))
    model.partial_fit(frame.assign(y=0.0))
    del model
    gc.collect()
    assert_array_equal(r("gc(); predict(kept, d)", d=frame), expected)
    r("rm(kept, envir = globalenv()); gc(); gc()")
    assert len(plmx.r._held) == before


def test_names_stay_text(r, frame):
    name = '"); stop("工资") #%s\\'
    frame = frame.rename(columns={"x1": name})
    model = plmx.IncrementalOLS(f"y ~ `{name}`").fit(frame)
    got = r("list(fit = predict(m, d), names = names(coef(m)))", m=plmx.r.to_r(model), d=frame)
    assert name in got["names"][1]
    assert_array_equal(got["fit"], model.predict(frame))


def test_only_a_fitted_model_converts(r):
    with pytest.raises(plmx.NotFittedError):
        plmx.r.to_r(plmx.GAM("y ~ x"))
    with pytest.raises(plmx.PlmxError, match="not str"):
        plmx.r.to_r("y ~ x")
