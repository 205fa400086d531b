"""The evidence as a function of the signal ratio, which is a ridge problem."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import brentq

from plmx.arrays import Floats
from plmx.solvers.bayes.prior import Prior

# The limits of the signal ratio in a row of mean weight. Past the upper one, the noise would be
# under the rounding of the correlations.
LEAST_RATIO, MOST_RATIO = 1e-10, 1e9


@dataclass(frozen=True, slots=True)
class Ridge:
    """Cross-products of the features and the response, with the flat columns taken out."""

    gram: Floats
    cross: Floats
    total: float
    df: int
    least_squares: float
    prior: Prior

    def best_log_ratio(self, lower: float, upper: float) -> float:
        """The global maximum of the evidence, from one eigendecomposition."""
        if lower == upper or not len(self.cross):
            return lower
        values, vectors = eigh(self.gram, driver="evd", check_finite=False)
        values, effects = np.maximum(values, 0.0), (self.cross @ vectors) ** 2

        def squares(ratio: Floats | float) -> Floats:
            explained = ratio / (1 + ratio * values) @ effects
            return np.maximum(self.total - explained, 0.0) + self.least_squares

        def slope(log_ratio: float) -> float:
            ratio = np.exp(log_ratio)
            shrunk = 1 / (1 + ratio * values)
            precision = self.prior.precision(self.df, float(squares(ratio)))
            return float(ratio * shrunk @ (precision * effects * shrunk - values))

        grid = np.linspace(lower, upper, 89)
        ratios = np.exp(grid)[:, None]
        evidence = self.prior.log_evidence(self.df, squares(ratios))
        best = int(np.argmax(evidence - 0.5 * np.log1p(ratios * values).sum(axis=1)))
        left, right = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(brentq(slope, left, right) if slope(left) > 0 > slope(right) else grid[best])
