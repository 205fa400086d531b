"""The reconstruction against mgcv, given the same design and penalty through `paraPen`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from plmx import BayesianPLM
from plmx.datasets import surface_case
from tests.bayes_twins import AXES, KERNELS, interpolator

GAM = """
y <- c(y)
fit <- gam(y ~ 0 + X + B, weights = c(w), method = "REML", paraPen = list(B = list(Q, sp = sp)),
           control = gam.control(newton = list(conv.tol = 1e-10)))
list(estimate = coef(fit), se = sqrt(diag(fit$Vp)), edf = sum(fit$edf), noise = fit$reml.scale,
     scale = fit$sig2, sp = c(fit$sp, sp)[1])
"""


@pytest.mark.parametrize("nu", KERNELS)
@pytest.mark.parametrize("ratio", [20.0, None], ids=["fixed", "chosen"])
def test_the_ridge_form_matches_mgcv(r, nu, ratio):
    frame = surface_case("smooth").sample(400, 0)
    frame["w"], scale = np.resize([1, 2, 0.5], 400), np.array([0.3, 0.35, 0.4])
    model = BayesianPLM(
        "y ~ x1 + x2 + s(u1, u2, u3)",
        n_knots=40,
        length_scale=scale,
        signal_ratio=ratio,
        weights="w",
        **KERNELS[nu],
    ).fit(frame)
    B, Q = interpolator(model.knots_, frame[AXES].to_numpy(), scale, nu)
    X, sp = frame[["x1", "x2"]].to_numpy(), 1 / ratio if ratio else -1.0
    # BLAS threads only slow so small a fit, and badly on a busy machine.
    with threadpool_limits(1, "blas"):
        peer = r(GAM, y=frame.y, X=X, B=B, Q=(Q + Q.T) / 2, w=frame.w, sp=sp)

    # The models are the same, so only the jitter of 1e-11 and mgcv's own search lie between them.
    tolerance = 1e-6
    found = np.vstack(
        [model.coef_table()[["estimate", "se"]][1:], model.knot_table()[["estimate", "se"]]]
    )
    assert model.signal_ratio_ == pytest.approx(1 / peer["sp"].item(), rel=tolerance)
    assert_allclose(found[:, 0], peer["estimate"], rtol=tolerance)
    assert model.smooth_table().edf.item() + 3 == pytest.approx(peer["edf"].item(), rel=tolerance)
    # mgcv scales its covariance by the residuals' variance, and the posterior by REML's.
    assert_allclose(
        found[:, 1], peer["se"] * np.sqrt(peer["noise"] / peer["scale"]), rtol=tolerance
    )
