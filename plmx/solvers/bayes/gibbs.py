"""The Gibbs sampler for the exact Gaussian process.

It draws f, the linear coefficients and the noise variance in turn. With ratio R = U D U' and
f = U sqrt(D) z, the prior of z is N(0, noise I), so each draw of f is of independent normals.
The noise scales that prior too, so its conditional counts z along with the residuals.

An intercept would barely move, since f can stand in for it. So f is drawn less its mean over the
rows, and the intercept takes that mean.
"""

import numpy as np
from scipy.linalg import eigh

from plmx.arrays import Floats
from plmx.design.matrix import CONSTANT
from plmx.design.triangular import covariance_root
from plmx.solvers.bayes.posterior import Sampled
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.process import ProcessSurface


def gibbs(
    surface: ProcessSurface,
    prior: Prior,
    points: Floats,
    n_draws: int,
    burn_in: int,
    n_chains: int,
    rng: np.random.Generator,
) -> Sampled:
    """The draws of each chain in turn. Chains start from the fit that has no surface."""
    rows, correlation, ratio = surface.rows, surface.correlation, surface.ratio
    matrix = correlation.at(rows.points, ratio * rows.roots) * rows.roots[:, None]
    has_level = CONSTANT in rows.keys
    if has_level:
        level = rows.basis[0]
        half = matrix @ level - 0.5 * (level @ matrix @ level) * level
        matrix -= np.c_[half, level] @ np.array([level, half])
    values, vectors = eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    # Directions in which f is no more than rounding would only slow the noise's mixing.
    kept = values > 1e-13 * ratio * rows.mass
    values, vectors = values[kept], vectors[:, kept]
    if has_level:
        # Rounding mixes the level back into the smallest directions.
        vectors -= np.outer(level, level @ vectors)
    sizes, shrunk = np.sqrt(values), 1 / (1 + values)
    response, flat = rows.residuals @ vectors, rows.basis @ vectors
    # What lies outside those directions, as a few lines with the same cross-product.
    outside = np.vstack([rows.basis - flat @ vectors.T, rows.residuals - vectors @ response])
    outside = np.linalg.qr(outside.T, mode="r").T

    shape = prior.updated(rows.n_rows + len(values), 0.0)[0]
    noise = np.full((n_chains, 1), (rows.residuals @ rows.residuals + rows.least_squares) / rows.df)
    linear = np.zeros((n_chains, len(flat)))
    draws = np.empty((n_chains, n_draws, 1 + len(flat) + len(values)))
    for step in range(-burn_in, n_draws):
        z = (response - linear @ flat) * sizes * shrunk
        z += np.sqrt(noise * shrunk) * rng.standard_normal(z.shape)
        f = z * sizes
        linear = np.sqrt(noise) * rng.standard_normal(linear.shape) - f @ flat.T
        left = np.hstack([response - f - linear @ flat, outside[-1] - linear @ outside[:-1], z])
        squares = (left**2).sum(axis=1, keepdims=True) + rows.least_squares
        noise = (prior.rate + squares / 2) / rng.gamma(shape, size=noise.shape)
        if step >= 0:
            draws[:, step] = np.hstack([noise, linear, z])
    noise, linear, z = np.split(draws.reshape(n_chains * n_draws, -1), [1, 1 + len(flat)], axis=1)

    # f at the points, and its mean over the rows, are drawn from the prior given z.
    cross = correlation.at(points)
    with_level = (surface.shares @ cross)[None]
    among = np.block(
        [
            [np.full((1, 1), surface.shares @ surface.average), with_level],
            [with_level.T, correlation.among(points)],
        ]
    )
    lines = (vectors.T * (ratio * rows.roots) / sizes[:, None]) @ np.c_[surface.average, cross]
    root = covariance_root(ratio * among - lines.T @ lines, np.full(len(among), ratio))
    f = z @ lines + (np.sqrt(noise) * rng.standard_normal((len(z), len(root)))) @ root
    coefficients = (rows.effects + linear) @ surface.to_coefficients.T
    coefficients[:, 0] += rows.level if has_level else f[:, 0]
    return Sampled(noise[:, 0], coefficients, f[:, 1:] - f[:, :1])
