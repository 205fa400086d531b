"""Each peer's call, for every benchmark. The R code is for `r_compare.bridge.prepare`.

Packages of the `bench` extra are imported on use, so that the tests run without them.
"""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

# These take x, y and z. Robinson's estimator from KernSmooth keeps its curves, to predict with.
KERNSMOOTH = """{
v <- cbind(y, as.matrix(x)); z <- z[[1]]; curves <- list()
for (j in seq_len(ncol(v))) {
  curves[[j]] <- locpoly(z, v[, j], degree = 1, bandwidth = dpill(z, v[, j]))
  v[, j] <- v[, j] - approx(curves[[j]]$x, curves[[j]]$y, z)$y
}
list(coefficients = lm.fit(v[, -1], v[, 1])$coefficients, curves = curves)
}"""
NP_CHOSEN = 'npplreg(bws = npplregbw(xdat = x, ydat = y, zdat = z, regtype = "ll"))'
# These take the design matrix x, and y.
LMROB = "suppressWarnings(lmrob(y ~ 0 + x))"
RLM = "rlm(x, y)"


def bam(threads=2, family="gaussian", knots="NULL", discrete=True):
    """It takes data and formula. With threads, hold BLAS to one, or the two kinds fight."""
    return (
        f"bam(as.formula(formula), data = data, family = {family}, knots = {knots}, "
        f"discrete = {str(discrete).upper()}, nthreads = {threads})"
    )


def predict_bam(se, threads=2):
    return f"predict(fit, data, se.fit = {str(se).upper()}, n.threads = {threads})"


def biglm(data="data", sandwich=False):
    return f"biglm(as.formula(formula), {data}, sandwich = {str(sandwich).upper()})"


def in_blocks(n_rows):
    return f"split(data, (seq_len(nrow(data)) - 1) %/% {n_rows})"


def updated(update="update"):
    """It takes a fit to the first of `parts`, and adds the others."""
    return f"for (part in parts[-1]) fit <- {update}(fit, part); fit"


def polars_ols(names, method):
    """An expression for a Polars frame's `select`."""
    import polars as pl
    import polars_ols  # noqa: F401  (It adds the namespace `least_squares`.)

    return pl.col("y").least_squares.ols(
        *names, add_intercept=True, mode="coefficients", solve_method=method
    )


def polars_ols_coefficients(found):
    """The intercept comes first."""
    return np.roll(list(found.item().values()), 1)


def mgcv_rust(linear, smooth, method, k=10, random=(), discrete=False):
    """An unfitted model, for columns in the order linear, smooth, random."""
    from mgcv_rust import Gam

    return Gam(
        predictors=[*linear, *smooth, *random],
        predictor_basis_map=dict.fromkeys(linear, "parametric") | dict.fromkeys(random, "re"),
        method=method,
        k_default=k,
        discrete=discrete,
    )


def gaussian_process(n_axes):
    kernel = ConstantKernel() * RBF([0.5] * n_axes) + WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel, normalize_y=True)
