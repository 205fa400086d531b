"""The evidence as a function of the signal ratio, which is a ridge problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

from plmx.arrays import Floats
from plmx.design.triangular import inverse_factor
from plmx.solvers.bayes.prior import Prior

# The limits of the signal ratio in a row of mean weight. Past the upper one, the noise would be
# under the rounding of the correlations.
LEAST_RATIO, MOST_RATIO = 1e-10, 1e9


def partialled(matrix: Floats, n_flat: int) -> Floats:
    """The cross-product of what the first columns leave of the others."""
    effects = inverse_factor(matrix[:n_flat, :n_flat]) @ matrix[:n_flat, n_flat:]
    return matrix[n_flat:, n_flat:] - effects.T @ effects


@dataclass(frozen=True)
class Ridge:
    """The features' cross-product, once the flat columns are out and have left `df` rows.

    A response comes as `cross`, its products with the features, and `total`, that with itself.
    """

    gram: Floats
    df: int

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = eigh(self.gram, driver="evd", check_finite=False)
        return np.maximum(values, 0.0), vectors

    def coefficients(self, cross: Floats, ratio: float) -> Floats:
        values, vectors = self._spectrum
        return vectors @ (cross @ vectors / (values + 1 / ratio))

    def best_log_ratio(
        self, cross: Floats, total: float, least: float, prior: Prior, bounds: tuple[float, float]
    ) -> float:
        """The evidence's global maximum. `least` is added to the residual sum of squares."""
        if bounds[0] == bounds[1] or not len(cross):
            return bounds[0]
        values, vectors = self._spectrum
        effects = (cross @ vectors) ** 2

        def squares(ratio: Floats | float) -> Floats:
            explained = ratio / (1 + ratio * values) @ effects
            return np.maximum(total - explained, 0.0) + least

        def slope(log_ratio: float) -> float:
            ratio = np.exp(log_ratio)
            shrunk = 1 / (1 + ratio * values)
            precision = prior.precision(self.df, float(squares(ratio)))
            return float(ratio * shrunk @ (precision * effects * shrunk - values))

        grid = np.linspace(*bounds, 89)
        ratios = np.exp(grid)[:, None]
        evidence = prior.log_evidence(self.df, squares(ratios))
        best = int(np.argmax(evidence - 0.5 * np.log1p(ratios * values).sum(axis=1)))
        left, right = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(brentq(slope, left, right) if slope(left) > 0 > slope(right) else grid[best])
