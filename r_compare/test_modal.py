"""ModalPLM against MASS's rlm with a Gaussian weight, and against mgcv's unpenalised splines."""

import numpy as np
import pytest

from plmx import ModalPLM
from plmx.datasets import modal_case

# rlm starts from least squares, and estimates a scale s at each step. To hold the scale at h,
# its weight function, which is given r / s, recovers s from the fit that its last weights gave.
RLM = """
x <- model.matrix(~ x1 + x2 + x3 + g + splines::bs(t, knots = inner), d)
weights <- rep(1, nrow(d))
gaussian <- function(u, deriv = 0) {
  r <- lm.wfit(x, d$y, weights * d$p)$residuals
  s <- sum(abs(r)) / sum(abs(u))
  weights <<- exp(-(u * s / h)^2 / 2)
  weights
}
fit <- MASS::rlm(x, d$y, weights = d$p, wt.method = "case", psi = gaussian,
                 acc = 1e-13, maxit = 999)
list(slopes = coef(fit)[2:6], fitted = drop(x %*% coef(fit)))
"""
# robustbase's M-step does hold its scale fixed. Its Welsh weight is exp(-(r / (s c))^2 / 2).
WELSH = """
x <- model.matrix(~ x1 + x2 + x3 + g + splines::bs(t, knots = inner), d)
control <- robustbase::lmrob.control(psi = "welsh", tuning.psi = 1, rel.tol = 1e-13, max.it = 999)
fit <- robustbase::lmrob..M..fit(x, d$y, lm.fit(x, d$y)$coefficients, scale = h, control = control)
list(slopes = fit$coefficients[2:6], fitted = drop(x %*% fit$coefficients))
"""


def sample(errors):
    frame = modal_case(errors).sample(600, 0)
    return frame.assign(g=np.array(list("abc"))[np.arange(600) % 3], p=1.0)


@pytest.mark.parametrize("solver", ["newton", "em"])
@pytest.mark.parametrize(("errors", "h"), [("gross", 2.0), ("skewed", 1.5), ("t3", 3.0)])
@pytest.mark.parametrize("peer", ["rlm", "weighted rlm", "welsh"])
def test_a_fixed_bandwidth_and_start_give_the_m_estimate(r, peer, errors, h, solver):
    frame = sample(errors)
    if peer == "weighted rlm":
        frame["p"] += np.arange(600) % 4
    model = ModalPLM(
        "y ~ x1 + x2 + x3 + g + s(t, k=9)",
        bandwidth=h,
        start="least_squares",
        solver=solver,
        weights="p",
    ).fit(frame)
    inner = model.knots_["s(t)"][0][1:-1]
    theirs = r(WELSH if peer == "welsh" else RLM, d=frame, inner=inner, h=h)
    # Both climb to one optimum. Ours stops within about 1e-6 of a standard error of it.
    np.testing.assert_allclose(model.coef_, theirs["slopes"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(model.predict(frame), theirs["fitted"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("s(t, bs='cr', k=9)", "s(t, bs='cr', k=9, fx=TRUE)"),
        ("s(t, bs='ps', k=9, by=g)", "s(t, bs='ps', k=9, by=g, fx=TRUE)"),
        ("te(t, x3, k=4)", "te(t, x3, k=4, fx=TRUE)"),
        ("s(t, k=9)", "s(t, bs='bs', k=9, fx=TRUE)"),
    ],
)
def test_a_very_large_bandwidth_gives_mgcvs_unpenalised_fit(r, ours, theirs):
    frame = sample("gross")
    model = ModalPLM(f"y ~ x1 + x2 + g + {ours}", bandwidth=1e8, cov_type="classical").fit(frame)
    knots = "list(t = c(-3:-1, k, 2:4))" if "'bs'" in theirs else "NULL"
    fit = r(
        f"""d$g <- factor(d$g)
        fit <- gam(y ~ x1 + x2 + g + {theirs}, data = d, knots = {knots})
        c(predict(fit, se.fit = TRUE), list(table = summary(fit)$p.table[, 1:2]))""",
        d=frame,
        k=next(iter(model.knots_.values()))[0],
    )
    interval = model.predict_interval(frame)
    # The weights differ from 1 by under 1e-13, which leaves the rounding of normal equations.
    np.testing.assert_allclose(interval.estimate, fit["fit"], atol=1e-8)
    np.testing.assert_allclose(interval.se, fit["se.fit"], rtol=1e-8)
    np.testing.assert_allclose(model.coef_table()[["estimate", "se"]], fit["table"], atol=1e-8)
