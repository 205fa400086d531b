"""The designs that every estimator meets: four slopes, one curve, and many kinds of noise."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.study.cells import Draw

SLOPES = {"x1": 0.5, "x2": -0.3, "x3": 0.2, "x4": 0.0}
LINEAR = "y ~ x1 + x2 + x3 + x4"
N_NEW = 200

RESPONSES = {
    "binomial": lambda rng, mean: rng.binomial(1, mean),
    "poisson": lambda rng, mean: rng.poisson(mean),
    "quasipoisson": lambda rng, mean: 2 * rng.poisson(mean / 2),
    "negative_binomial": lambda rng, mean: rng.poisson(rng.gamma(2, mean / 2)),
    "gamma": lambda rng, mean: rng.gamma(3, mean / 3),
    "tweedie": lambda rng, mean: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
}


@dataclass(frozen=True)
class Design:
    """z is U(0, 1), or lognormal if `skewed`. The curve is sin(2 pi z), or 2 sin(2z) exp(-z/4).

    `dependent` gives each x a shape in z, and x1 that of the curve. `spread` is the noise's
    standard deviation as a function of x1 and z. Clusters share half the variance of x and of the
    noise, and if they are `aligned`, nearly all of z. `copies` repeats each row as a cluster.
    `unbalanced` clusters have lognormal sizes. If some are `treated`, x1 marks that share of the
    clusters, and x2 is constant within each.
    """

    dependent: bool = False
    skewed: bool = False
    spread: object = None
    n_clusters: int = 0
    aligned: bool = False
    unbalanced: bool = False
    treated: float = 0.0
    copies: int = 1
    family: str = "gaussian"

    @property
    def errors(self):
        """The arguments that a user would give for this noise."""
        if self.n_clusters or self.copies > 1:
            return {"cov_type": "cluster", "cluster": "group"}
        return {"cov_type": "hc3"} if self.spread else {}

    def __call__(self, n_rows, rng):
        n_distinct = n_rows // self.copies
        rows, flat, _ = self._sample(n_distinct, self.n_clusters or n_distinct, rng)
        new, _, mean = self._sample(N_NEW, N_NEW, rng)
        curve = new.g.to_numpy() - rows.g.mean()
        if self.copies > 1:
            rows, flat = (own.loc[own.index.repeat(self.copies)] for own in (rows, flat))
        return Draw(LINEAR + " + s(z)", rows, SLOPES, new, mean, new, curve, flat)

    def _sample(self, n_rows, n_groups, rng):
        group = np.arange(n_rows) % n_groups
        if self.unbalanced and n_groups < n_rows:
            sizes = rng.lognormal(0, 1.2, n_groups)
            group[n_groups:] = rng.choice(n_groups, n_rows - n_groups, p=sizes / sizes.sum())
        z, normal = rng.random(n_rows), rng.standard_normal((5, n_rows))
        if self.n_clusters:
            normal = (normal + rng.standard_normal((5, n_groups))[:, group]) / np.sqrt(2)
        if self.treated:
            normal[:2] = group < self.treated * n_groups, rng.standard_normal(n_groups)[group]
        if self.aligned:
            z = (group + z) / n_groups
        g, x, noise = np.sin(2 * np.pi * z), normal[:4], normal[4]
        if self.skewed:
            z = rng.lognormal(0, 0.8, n_rows)
            g = 2 * np.sin(2 * z) * np.exp(-z / 4)
        if self.dependent:
            x = x / 2 + [g, np.cos(3 * z), np.sqrt(z), np.abs(z - 0.5)]
        if self.spread:
            noise = noise * self.spread(x[0], z)
        columns = dict(zip(SLOPES, x, strict=True)) | {"z": z, "g": g, "group": group}
        line = np.array(list(SLOPES.values())) @ x
        y, mean = self._response(line + g, noise, rng)
        flat, _ = self._response(line, noise, rng)
        return pd.DataFrame(columns | {"y": y}), pd.DataFrame(columns | {"y": flat}), mean

    def _response(self, predictor, noise, rng):
        if self.family == "gaussian":
            return predictor + noise, predictor
        mean = expit(predictor) if self.family == "binomial" else np.exp(predictor + 0.5)
        return RESPONSES[self.family](rng, mean), mean


def known_curve(design):
    """For least squares, the curve is a column."""
    return lambda n_rows, rng: replace(
        design(n_rows, rng), formula=LINEAR + " + g", curve=None, flat=None
    )


INDEPENDENT = [
    ("plain", Design(), (100, 10_000)),
    ("dependent", Design(dependent=True), (200, 10_000)),
    ("skewed", Design(dependent=True, skewed=True), (1500,)),
]
ROBUST = [
    ("unequal", Design(spread=lambda x, z: np.sqrt(0.2 + 0.5 * x**2 + z)), (200, 5000)),
    ("very-unequal", Design(spread=lambda x, z: 0.1 * 30**z), (300,)),
    ("clusters", Design(n_clusters=50), (500,)),
    ("many-clusters", Design(n_clusters=500), (5000,)),
    ("aligned-clusters", Design(n_clusters=40, aligned=True), (400,)),
    ("unbalanced-clusters", Design(n_clusters=40, unbalanced=True), (600,)),
    ("treated-clusters", Design(n_clusters=30, treated=0.2), (300,)),
    ("copies", Design(copies=4), (800,)),
]
