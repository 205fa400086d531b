"""Slow and obvious NumPy versions of the kernels and of the estimator."""

from itertools import product

import numpy as np


def dense_rows(dense, shift, index, value, n_columns):
    """Rows [1, dense - shift, coded columns], written out."""
    n_rows = index.shape[1]
    rows = np.zeros((n_rows, n_columns))
    rows[:, 0] = 1
    for j, column in enumerate(dense):
        rows[:, 1 + j] = column - shift[j]
    for s, own in enumerate(index):
        rows[np.arange(n_rows), own] = 1 if value is None else value[s]
    return rows


def cell_powers(z, scale):
    """Each row's cell key, and its powers of u."""
    scaled = np.array(z) * np.array(scale)[:, None]
    keys = np.floor(scaled)
    u = 2 * (scaled - keys) - 1
    exponents = np.array(list(product(range(4), repeat=len(u))))
    return keys.T, np.prod(u.T[:, None, :] ** exponents, axis=2)


def cell_moments(z, scale, cell, features, weights):
    _, powers = cell_powers(z, scale)
    moments = np.zeros((cell.max() + 1, features.shape[1], powers.shape[1]))
    np.add.at(moments, cell, weights[:, None, None] * features[:, :, None] * powers[:, None, :])
    return moments


def gauss_sums(sources, values, targets, bandwidth, monomials):
    distance = (sources[:, :, None] - targets[:, None, :]) / bandwidth[:, None, None]
    kernel = np.exp(-0.5 * (distance**2).sum(axis=0))
    return [
        values[:count] @ (kernel * np.prod(distance ** np.array(a)[:, None, None], axis=0))
        for a, count in monomials
    ]


def smoother(z, at, h, degree, weights, coefficient=0):
    """The matrix that takes values at z to a local polynomial's coefficient at `at`."""
    lines = []
    for point in at:
        gap = z - point
        kernel = weights * np.exp(-0.5 * ((gap / h) ** 2).sum(axis=1))
        basis = np.column_stack([np.ones(len(z)), gap])[:, : 1 + degree * z.shape[1]]
        weighted = basis.T * kernel
        lines.append(np.linalg.solve(weighted @ basis, weighted)[coefficient])
    return np.array(lines)


def density(z, h, weights):
    h = np.broadcast_to(h, z.shape[1])
    kernel = np.exp(-0.5 * (((z[:, None] - z) / h) ** 2).sum(axis=2))
    return kernel @ weights / weights.sum() / np.prod(h * np.sqrt(2 * np.pi))


class Robinson:
    """The offline estimator, with every matrix written out."""

    def __init__(self, x, y, z, h, degree=1, weights=None, density_weighted=False):
        self.w = w = np.ones(len(y)) if weights is None else weights
        self.x, self.y, self.z, self.h, self.degree = x, y, z, h, degree
        self.hat = smoother(z, z, h, degree, w)
        self.xt, self.yt = x - self.hat @ x, y - self.hat @ y
        self.f2 = density(z, h, w) ** 2 if density_weighted else np.ones(len(y))
        self.weighted = self.xt.T * (w * self.f2)
        self.bread = np.linalg.inv(self.weighted @ self.xt)
        self.beta = self.bread @ self.weighted @ self.yt
        self.e = self.yt - self.xt @ self.beta

    def g(self, at, coefficient=0):
        lines = smoother(self.z, at, self.h, self.degree, self.w, coefficient)
        return lines @ (self.y - self.x @ self.beta)

    def se(self, cov_type, cluster=None):
        n, p = self.x.shape
        k = p + np.trace(self.hat)
        linear = np.einsum("ij,jk,ki->i", self.xt, self.bread, self.weighted)
        room = (1 - np.diag(self.hat)) * (1 - linear)
        e = {
            "classical": np.sqrt(self.w @ self.e**2 / (n - p - self.z.shape[1]) / self.w),
            "hc1": self.e * np.sqrt(n / (n - k)),
            "hc2": self.e / np.sqrt(room),
            "hc3": self.e / room,
        }.get(cov_type, self.e)
        scores = self.weighted * e
        if cov_type == "cluster":
            labels = np.unique(cluster)
            scores = scores @ (cluster[:, None] == labels)
            scores *= np.sqrt(len(labels) / (len(labels) - 1) * (n - 1) / (n - k))
        return np.sqrt(np.diag(self.bread @ scores @ scores.T @ self.bread))
