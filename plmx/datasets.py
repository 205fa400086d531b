"""Simulated data from the published designs."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.errors import check_choice, check_count

__all__ = [
    "MODAL_ERRORS",
    "AdditiveModel",
    "ModalCase",
    "PLMCase",
    "SurfaceCase",
    "additive_model",
    "modal_case",
    "plm_case",
    "surface_case",
]

MODAL_ERRORS = ("normal", "t3", "cauchy", "gross", "skewed", "shifted", "leverage", "gamma")


@dataclass(frozen=True)
class PLMCase:
    """One of the three designs for the online partially linear model. The noise is N(0, 1).

    1. x is normal with unit variances and correlations 0.5, z is N(0, 1), and g = 2 sin(pi z).
    2. z is U(-1, 1), x_j = (z + U_j)/2 with U_j ~ U(-1, 1), and g = 2 sin(pi z).
    3. x is as in case 1, z is N(0, I_2), and g = 2 sin(pi z1) + 3 cos(pi z2).
    """

    number: int

    @property
    def smooth_columns(self) -> list[str]:
        return ["z1", "z2"] if self.number == 3 else ["z"]

    @property
    def formula(self) -> str:
        return f"y ~ x1 + x2 + x3 + s({', '.join(self.smooth_columns)})"

    @property
    def beta(self) -> Floats:
        return np.array([1.0 if self.number == 3 else 2.0, 1.0, 2.0])

    def g(self, at: Any) -> Floats:
        """The true curve at the rows of a table that has the smooth columns."""
        first, *second = (np.asarray(at[name]) for name in self.smooth_columns)
        return 2 * np.sin(np.pi * first) + sum(3 * np.cos(np.pi * z) for z in second)

    def grid(self) -> pd.DataFrame:
        """The 100 published evaluation points, with every x at zero, so that the mean is g."""
        n_axes, edge = len(self.smooth_columns), 2 if self.number == 1 else 1
        axis = np.linspace(-edge, edge, 100 if n_axes == 1 else 10)
        z = np.array(list(product(axis, repeat=n_axes)), dtype=np.float64).T
        return self._frame(np.zeros((3, 100)), z)

    def sample(self, n_rows: int, random_state: Any = None) -> pd.DataFrame:
        """Draw rows. Pass one NumPy `Generator` to successive calls to get a stream."""
        n_rows = check_count("n_rows", n_rows, 0)
        rng = np.random.default_rng(random_state)
        x: Floats
        z: Floats
        if self.number == 2:
            z = rng.uniform(-1, 1, (1, n_rows))
            x = (z + rng.uniform(-1, 1, (3, n_rows))) / 2
        else:
            z = rng.standard_normal((len(self.smooth_columns), n_rows))
            x = (rng.standard_normal(n_rows) + rng.standard_normal((3, n_rows))) / np.sqrt(2)
        frame = self._frame(x, z)
        frame["y"] = self.beta @ x + self.g(frame) + rng.standard_normal(n_rows)
        return frame

    def _frame(self, x: Floats, z: Floats) -> pd.DataFrame:
        return pd.DataFrame(
            dict(zip(["x1", "x2", "x3", *self.smooth_columns], [*x, *z], strict=True))
        )


def plm_case(number: int) -> PLMCase:
    """Case 1, 2 or 3 of the online partially linear model."""
    check_choice("number", number, (1, 2, 3))
    return PLMCase(int(number))


@dataclass(frozen=True)
class SurfaceCase:
    """y = 1.2 x1 + 1.3 x2 + f(u) + e, with u uniform on the unit cube and x standard normal.

    smooth: f = 2 exp(-2 |u - 0.4|^2) + u1 u2 + sin(pi u3)/2.
    wiggly: f = sin(3 pi u1) cos(2 pi u2) + sin(2 pi u2 u3).
    kinked: f = 2 |u1 - 0.5| + 2 max(u2 - u3, 0).

    If `confounded`, x1 = f(u) + N(0, 1/4) and x2 = sin(2 pi u1) + N(0, 1/4) instead.
    """

    shape: str
    confounded: bool = False
    noise_sd: float = 0.1

    @property
    def smooth_columns(self) -> list[str]:
        return ["u1", "u2", "u3"]

    @property
    def formula(self) -> str:
        return "y ~ x1 + x2 + s(u1, u2, u3)"

    @property
    def beta(self) -> Floats:
        return np.array([1.2, 1.3])

    def f(self, at: Any) -> Floats:
        """The true surface at the rows of a table that has the smooth columns."""
        u1, u2, u3 = u = np.array([at[name] for name in self.smooth_columns])
        if self.shape == "smooth":
            return 2 * np.exp(-2 * ((u - 0.4) ** 2).sum(axis=0)) + u1 * u2 + np.sin(np.pi * u3) / 2
        if self.shape == "wiggly":
            return np.sin(3 * np.pi * u1) * np.cos(2 * np.pi * u2) + np.sin(2 * np.pi * u2 * u3)
        return 2 * np.abs(u1 - 0.5) + 2 * np.maximum(u2 - u3, 0.0)

    def points(self, n_rows: int, random_state: Any = None) -> pd.DataFrame:
        """Draw values of u, with every x at zero, so that the mean is f."""
        n_rows = check_count("n_rows", n_rows, 0)
        u = np.random.default_rng(random_state).uniform(size=(3, n_rows))
        return pd.DataFrame({"x1": 0.0, "x2": 0.0} | dict(zip(self.smooth_columns, u, strict=True)))

    def sample(self, n_rows: int, random_state: Any = None) -> pd.DataFrame:
        """Draw rows. Pass one NumPy `Generator` to successive calls to get a stream."""
        rng = np.random.default_rng(random_state)
        frame = self.points(n_rows, rng)
        f, x = self.f(frame), rng.standard_normal((2, len(frame)))
        if self.confounded:
            x = x / 2 + [f, np.sin(2 * np.pi * frame["u1"])]
        frame["x1"], frame["x2"] = x
        frame["y"] = self.beta @ x + f + self.noise_sd * rng.standard_normal(len(frame))
        return frame


def surface_case(shape: str, confounded: bool = False, noise_sd: float = 0.1) -> SurfaceCase:
    """The published design of the Bayesian model, with a "smooth", "wiggly" or "kinked" surface."""
    check_choice("shape", shape, ("smooth", "wiggly", "kinked"))
    return SurfaceCase(shape, bool(confounded), float(noise_sd))


@dataclass(frozen=True)
class AdditiveModel:
    """One of the designs for orthogonal subsampling. Each x is U(0, 1), and the noise has sd 0.2.

    2. The mean is 5 x1 + 4 sin(2 pi x2) / (2 - sin(2 pi x2)).
    3. The mean is 2 x1 + 8 (x2 - 0.5)^3 + sin(2 pi x3).
    """

    number: int

    @property
    def columns(self) -> list[str]:
        return ["x1", "x2", "x3"][: self.number]

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(f"s({name})" for name in self.columns)

    def mean(self, at: Any) -> Floats:
        """The true mean at the rows of a table."""
        x = [np.asarray(at[name]) for name in self.columns]
        wave = np.sin(2 * np.pi * x[-1])
        if self.number == 2:
            return 5 * x[0] + 4 * wave / (2 - wave)
        return 2 * x[0] + 8 * (x[1] - 0.5) ** 3 + wave

    def sample(self, n_rows: int, random_state: Any = None, skewed: bool = False) -> pd.DataFrame:
        """Draw rows. If they are `skewed`, which the published ones are not, x is Beta(1, 6)."""
        shape = (self.number, check_count("n_rows", n_rows, 0))
        rng = np.random.default_rng(random_state)
        x = rng.beta(1, 6, shape) if skewed else rng.random(shape)
        frame = pd.DataFrame(dict(zip(self.columns, x, strict=True)))
        frame["y"] = self.mean(frame) + 0.2 * rng.standard_normal(len(frame))
        return frame


def additive_model(number: int) -> AdditiveModel:
    """Model 2 or 3 of orthogonal subsampling."""
    check_choice("number", number, (2, 3))
    return AdditiveModel(int(number))


@dataclass(frozen=True)
class ModalCase:
    """y = x'beta + 2 sin(2 pi t) + e, with t ~ U(0, 1), and x normal with covariances 0.5^|i - j|.

    The errors are N(0, 1), t with 3 degrees of freedom, Cauchy, or:

    - "gross": N(0, 1), but N(0, 100) in 10% of rows.
    - "skewed": half N(-1, 2.5^2), and half N(1, 0.5^2).
    - "shifted": N(0, 1), with 8 added in 20% of rows.
    - "leverage": N(0, 1), with 10 added to x1 in 10% of rows once y has been made.
    - "gamma": gamma with shape 2, less its mode of 1.
    """

    errors: str
    formula = "y ~ x1 + x2 + x3 + s(t)"

    @property
    def beta(self) -> Floats:
        return np.array([2.0, 1.0, -1.0])

    @property
    def second_moments(self) -> Floats:
        """E[x x'], before any contamination."""
        return 0.5 ** np.abs(np.arange(3.0) - np.arange(3.0)[:, None])

    def g(self, at: Any) -> Floats:
        return 2 * np.sin(2 * np.pi * np.asarray(at["t"]))

    def grid(self) -> pd.DataFrame:
        """100 evaluation points, with every x at zero, so that the prediction is g."""
        return pd.DataFrame({"x1": 0.0, "x2": 0.0, "x3": 0.0, "t": np.linspace(0.005, 0.995, 100)})

    def sample(self, n_rows: int, random_state: Any = None) -> pd.DataFrame:
        n_rows, rng = check_count("n_rows", n_rows, 0), np.random.default_rng(random_state)
        x = np.linalg.cholesky(self.second_moments) @ rng.standard_normal((3, n_rows))
        t, chance = rng.random((2, n_rows))
        e = rng.standard_normal(n_rows)
        match self.errors:
            case "t3" | "cauchy":
                e = rng.standard_t(3 if self.errors == "t3" else 1, n_rows)
            case "gross":
                e[chance < 0.1] *= 10
            case "skewed":
                e = np.where(chance < 0.5, 2.5 * e - 1, 0.5 * e + 1)
            case "shifted":
                e[chance < 0.2] += 8
            case "gamma":
                e = rng.gamma(2, size=n_rows) - 1
        y = self.beta @ x + self.g({"t": t}) + e
        x[0] += 10 * (chance < 0.1) * (self.errors == "leverage")
        return pd.DataFrame({"x1": x[0], "x2": x[1], "x3": x[2], "t": t, "y": y})


def modal_case(errors: str = "normal") -> ModalCase:
    """The design for the modal fit, with one of `MODAL_ERRORS`."""
    check_choice("errors", errors, MODAL_ERRORS)
    return ModalCase(errors)
