"""Slow and obvious versions of the Bayesian model's kernels and posteriors.

Points have a row each, and nothing here avoids an inverse.
"""

import numpy as np
from numpy.linalg import inv, slogdet

AXES = ["u1", "u2", "u3"]
KERNELS = {np.inf: {"kernel": "gaussian"}} | {
    nu: {"kernel": "matern", "nu": nu} for nu in (2.5, 1.5)
}


def correlation(first, second, length_scale, nu):
    r = np.linalg.norm((first[:, None] - second) / length_scale, axis=2)
    if nu == np.inf:
        return np.exp(-(r**2) / 2)
    t = np.sqrt(2 * nu) * r
    return (1 + t + (nu == 2.5) * t**2 / 3) * np.exp(-t)


def farthest_points(knots, points, count):
    chosen = []
    for _ in range(count):
        taken = np.vstack([knots, points[chosen]])
        chosen.append(np.linalg.norm(points[:, None] - taken, axis=2).min(axis=1).argmax())
    return chosen


def interpolator(knots, points, length_scale, nu):
    """The rows b(u), and Q."""
    inverse, trend = inv(correlation(knots, knots, length_scale, nu)), np.insert(knots, 0, 1, 1)
    P = inverse @ trend @ inv(trend.T @ inverse @ trend)
    Q = (np.eye(len(knots)) - P @ trend.T) @ inverse
    return np.insert(points, 0, 1, 1) @ P.T + correlation(points, knots, length_scale, nu) @ Q, Q


def normal_gamma(design, y, weights, precision, mean, n_flat, a, q):
    """The centre and squared scale of the coefficients, a_n, q_n and -log|L|/2 - a_n log q_n."""
    L = design.T * weights @ design + precision
    centre = inv(L) @ (design.T * weights @ y + precision @ mean)
    S = weights @ (y - design @ centre) ** 2 + (centre - mean) @ precision @ (centre - mean)
    shape, rate = a + (len(y) - n_flat) / 2, q + S / 2
    return centre, rate / shape * inv(L), shape, rate, -slogdet(L)[1] / 2 - shape * np.log(rate)


def process(X, u, y, weights, new_X, new_u, length_scale, nu, ratio):
    """b and its squared scale, the new means and theirs, and the log evidence."""
    K = np.diag(1 / weights) + ratio * correlation(u, u, length_scale, nu)
    inverse = inv(K)
    M = inv(X.T @ inverse @ X)
    b = M @ X.T @ inverse @ y
    r, df = y - X @ b, len(y) - X.shape[1]
    S = r @ inverse @ r
    k = ratio * correlation(u, new_u, length_scale, nu)
    z = new_X.T - X.T @ inverse @ k
    spread = ratio * correlation(new_u, new_u, length_scale, nu) - k.T @ inverse @ k + z.T @ M @ z
    log_dets = slogdet(K)[1] + np.log(weights).sum() - slogdet(M)[1]
    mean = new_X @ b + k.T @ inverse @ r
    return b, S / df * M, mean, S / df * spread, -(log_dets + df * np.log(S / 2)) / 2
