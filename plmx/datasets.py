"""Simulated data from the published designs."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.errors import check_choice, check_count

__all__ = ["PLMCase", "plm_case"]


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
