"""The normal-gamma prior."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats


@dataclass(frozen=True, slots=True)
class Prior:
    """1/noise ~ Gamma(shape, rate), and the values at the knots ~ N(mean, noise covariance).

    With no `covariance` the values have the Gaussian process's, about a flat linear trend. With
    one, it is a number, a diagonal or a matrix, and a `mean` of None is fitted to the rows.
    """

    shape: float = 0.0
    rate: float = 0.0
    mean: Floats | None = None
    covariance: Floats | None = None

    @property
    def n_knots(self) -> int | None:
        """How many knots the mean or the covariance is written for, if either says."""
        sizes = [len(own) for own in (self.mean, self.covariance) if own is not None and own.ndim]
        return sizes[0] if sizes else None

    def updated(self, df: float, squares: Floats | float) -> tuple[float, Floats | float]:
        """The posterior's shape and rate, from the residual degrees of freedom and squares."""
        return self.shape + df / 2, self.rate + squares / 2

    def log_evidence(self, df: float, squares: Floats | float) -> Floats | float:
        """The noise's part of the log evidence."""
        shape, rate = self.updated(df, squares)
        return -shape * np.log(rate)

    def precision(self, df: float, squares: float) -> float:
        """The posterior mean of 1/noise."""
        shape, rate = self.updated(df, squares)
        return float(shape / rate)
