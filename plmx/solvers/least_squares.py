"""Least squares and ridge regression from a cross-product."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from plmx.arrays import Floats, Mask
from plmx.design.contrasts import coefficient_names
from plmx.design.matrix import CONSTANT, RESPONSE, Key
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.extended import Elimination, Extended
from plmx.summaries.cross_product import CrossProduct

# A column is aliased when its residual's length is under this share of its length about its mean,
_ALIASED = 1e-10
# or is within what rounding the data by this much could make.
_DATA_ROUNDING = 1e-14


@dataclass(frozen=True, slots=True)
class LeastSquares:
    """The regression of the response, which is the last of `keys`, on the other columns.

    `steps` comes from the cross-product with the ridge added.
    """

    keys: tuple[Key, ...]
    cross: CrossProduct
    ridge: float
    steps: Elimination

    @classmethod
    def of(
        cls, cross: CrossProduct, plan: Plan, tally: Tally, ridge: float = 0.0
    ) -> "LeastSquares":
        keys = tuple(coefficient_names(plan, tally))
        cross = cross.select((*keys, RESPONSE))
        matrix = cross.matrix
        squares = about_mean = matrix.rounded.diagonal()
        if CONSTANT in keys and squares[0] > 0:
            about_mean = np.maximum(squares - matrix.rounded[0] ** 2 / squares[0], 0.0)
        if ridge:
            penalised = [key not in (CONSTANT, RESPONSE) for key in cross.keys]
            matrix = matrix.combined(1.0, Extended.of(np.diag(np.array(penalised, float))), ridge)
        blur = _DATA_ROUNDING**2 * np.abs(squares) + 10 * cross.noise
        floor = np.maximum(_ALIASED**2 * about_mean, blur)
        while True:
            steps = matrix.eliminated(floor)
            # The columns that explain a column pass their own blur on to its residual.
            doubtful = steps.kept & (steps.pivots <= steps.residuals**2 @ blur)
            if not doubtful[:-1].any():
                return cls(cross.keys, cross, ridge, steps)
            floor[doubtful.argmax()] = np.inf

    @property
    def kept(self) -> Mask:
        """Which columns have a coefficient. The response has none."""
        return np.append(self.steps.kept[:-1], False)

    @property
    def contrast(self) -> Floats:
        """(-coefficients, 1), which takes a row to its residual. An aliased column has zero."""
        return self.steps.residuals[-1]

    @property
    def whitener(self) -> Floats:
        """Z with Z'Z = (X'WX + ridge)^-1. Each line of Z x involves only the columns up to it."""
        kept = self.kept
        return self.steps.residuals[kept] / np.sqrt(self.steps.pivots[kept, None])

    @property
    def factor(self) -> Floats:
        """Z X'W [X, y]: the triangular factor of QR, with the effects in its last column."""
        kept = self.kept
        return self.steps.products[kept] / np.sqrt(self.steps.pivots[kept, None])

    @property
    def rss(self) -> float:
        if self.ridge:
            return max(float(self.cross.matrix.transformed(self.contrast[None]).rounded[0, 0]), 0.0)
        return 0.0 if self.is_exact else float(self.steps.pivots[-1])

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are no more than rounding error."""
        return bool(self.steps.pivots[-1] <= 10 * self.rounding[-1])

    @property
    def rounding(self) -> Floats:
        """The rounding error in each column's residual sum of squares."""
        return self.steps.residuals**2 @ self.cross.noise


class RidgePath:
    """Every ridge fit, from one singular value decomposition of the unpenalised factor."""

    def __init__(self, fit: LeastSquares, n_rows: float) -> None:
        self._free = int(CONSTANT in fit.keys)
        self._level, factor = np.split(fit.factor, [self._free])
        left, self._sizes, self._right = np.linalg.svd(
            factor[:, self._free : -1], full_matrices=False
        )
        self._effects = factor[:, -1] @ left
        self._rss, self._n_rows = fit.rss, n_rows

    def grid(self, count: int = 100) -> Floats:
        """Ridges from next to no shrinkage up to nearly all."""
        squares = self._sizes**2 if len(self._sizes) else np.ones(1)
        return np.geomspace(1e-4 * max(squares[-1], 1e-30 * squares[0]), 1e4 * squares[0], count)

    def _shrunk(self, ridges: Floats) -> Floats:
        return ridges[:, None] / (self._sizes**2 + ridges[:, None])

    def coefficients(self, ridges: Floats) -> Floats:
        slopes = (self._effects * self._sizes / (self._sizes**2 + ridges[:, None])) @ self._right
        if not self._free:
            return slopes
        level = self._level[0]
        return np.column_stack([(level[-1] - slopes @ level[1:-1]) / level[0], slopes])

    def edf(self, ridges: Floats) -> Floats:
        return self._free + (1 - self._shrunk(ridges)).sum(axis=1)

    def gcv(self, ridges: Floats) -> Floats:
        """n RSS / (n - edf)^2."""
        rss = self._rss + self._shrunk(ridges) ** 2 @ self._effects**2
        room = self._n_rows - self.edf(ridges)
        return np.where(room > 0, self._n_rows * rss / np.maximum(room, 1e-150) ** 2, np.inf)

    def best(self) -> float:
        grid = self.grid()
        index = int(self.gcv(grid).argmin())
        bounds = np.log(grid[np.clip([index - 1, index + 1], 0, len(grid) - 1)])
        found = minimize_scalar(lambda log: self.gcv(np.exp([log]))[0], bounds=bounds)
        return float(np.exp(found.x))
