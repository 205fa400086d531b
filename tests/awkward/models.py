"""The six estimators, with their main methods and families, on one kind of table."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import plmx
from tests.tables import simulated


@dataclass(frozen=True, eq=False)
class Model:
    """Calling it makes an estimator. Least squares takes a smooth's variable as a line."""

    name: str
    arguments: dict = field(default_factory=dict)
    response: str = "y"

    def __call__(self, linear="x1 + x2 + g", smooth="z", response=None, **arguments):
        term = f"s({smooth})" if self.has_smooths else smooth
        formula = f"{response or self.response} ~ {linear} + {term}"
        return getattr(plmx, self.name)(formula, **self.arguments | arguments)

    @property
    def has_smooths(self):
        return self.name != "IncrementalOLS"

    @property
    def label(self):
        return "-".join(
            own for own in (self.name, *self.arguments.values()) if isinstance(own, str)
        )


OLS, ONLINE, GAM = Model("IncrementalOLS"), Model("OnlinePLM"), Model("GAM")
MODAL, BAYESIAN = Model("ModalPLM"), Model("BayesianPLM")
SUBSAMPLED = Model("SubsampledGAM", {"n_rows": 200})
POISSON = Model("GAM", {"family": "poisson"}, "count")
BINOMIAL = Model("GAM", {"family": "binomial"}, "event")
EXACT, BLOCKWISE = (Model("OnlinePLM", {"method": own}) for own in ("exact", "blockwise"))
PROCESS = Model("BayesianPLM", {"method": "gp"})
SIX = [OLS, ONLINE, GAM, MODAL, SUBSAMPLED, BAYESIAN]
ALL = [
    *SIX,
    EXACT,
    BLOCKWISE,
    POISSON,
    BINOMIAL,
    Model("GAM", {"family": "gamma", "link": "log"}, "size"),
    Model("SubsampledGAM", {"n_rows": 200, "method": "matched"}),
    PROCESS,
]
STREAMING = [OLS, ONLINE, GAM, BAYESIAN, EXACT, BLOCKWISE]
ADDITIVE = [GAM, MODAL, SUBSAMPLED, POISSON]


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model.label)


def table(n_rows=300, seed=0):
    """`simulated`, with a response for each family."""
    frame, rng = simulated(n_rows, seed), np.random.default_rng([seed, 1])
    mean = np.exp(0.3 * frame.y)
    return frame.assign(
        count=rng.poisson(mean).astype(float),
        event=rng.binomial(1, mean / (1 + mean)).astype(float),
        size=rng.gamma(5, mean / 5),
    )


def assert_same(fitted, expected, tolerance=1e-9):
    """The same names, slopes and standard errors."""
    first, second = (
        own.coef_table().drop("Intercept", errors="ignore")[["estimate", "se"]]
        for own in (fitted, expected)
    )
    pd.testing.assert_frame_equal(first, second, rtol=tolerance, atol=tolerance)
