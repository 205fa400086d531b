"""What a solved model must provide. The estimator base builds every public result from it."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.inference.coefficients import Coefficients, critical_value, interval_columns
from plmx.passes.local import dense_chunk_rows


class Fit(ABC):
    """A frozen result. Blocks hold the predictors of new rows; offsets are added by the caller."""

    title: str
    coefficients: Coefficients
    # What the fit knows of each variable.
    tally: Tally
    # The mean weight of a fitted row, which a new observation is assumed to have.
    mean_weight: float
    converged = True
    # The limit at which an iterative fit gives up.
    max_iter: int | None = None
    # Some of the fitted rows, taken evenly, if the model keeps any.
    sample: Block | None = None

    @abstractmethod
    def mean(self, block: Block) -> Floats:
        """The linear predictor, which `response` takes to the mean if there is a link."""

    @abstractmethod
    def variances(self, block: Block) -> tuple[Floats, Floats]:
        """The variance of the estimated mean, and that of the noise in a row of unit weight."""

    def moments(self, block: Block) -> tuple[Floats, Floats, Floats]:
        """`mean` and `variances`, for a fit that finds them faster together."""
        return self.mean(block), *self.variances(block)

    def chunk_rows(self, n_columns: int) -> int | None:
        """The most rows that `moments` should get at once, given the linear part's width."""
        return dense_chunk_rows(n_columns)

    def response(self, predictor: Floats) -> Floats:
        return predictor

    def observed(self, block: Block) -> Floats:
        return block.numbers([0])[0]

    def intervals(
        self, block: Block, offset: Floats | None, level: float, kind: str
    ) -> list[Floats]:
        """The estimate, standard error and bounds of a mean, or of a new observation."""
        estimate, variance, noise = self.moments(block)
        multiple: Floats | float = self.widening(level)
        if kind == "observation":
            own, variance = variance, variance + noise / self.mean_weight
            if multiple != 1:
                multiple = np.sqrt(1 + (multiple**2 - 1) * own / variance)
        estimate = estimate if offset is None else estimate + offset
        multiple = multiple * critical_value(level, self.coefficients.df)
        return [*interval_columns(estimate, np.sqrt(variance), multiple).values()]

    def widening(self, level: float) -> float:
        """The factor by which a mean's interval is wider than t makes it, for few clusters."""
        return 1.0

    def smooth_effect(
        self, smooth: int, z: list[Any], derivative: int | None
    ) -> tuple[Floats, Floats]:
        """A smooth and its standard error, or those of its slope along the axis `derivative`.

        `z` has the smooth's variables, and then its `by` if that is a factor.
        """
        raise NotImplementedError("A fit with smooths must give their effects.")

    def band_multiple(
        self, smooth: int, z: list[Any], derivative: int | None, level: float
    ) -> float:
        """The standard errors within which a smooth lies at all of these points at once."""
        raise PlmxError("This model has pointwise bands only.")

    def smooth_table(self) -> pd.DataFrame:
        return pd.DataFrame(columns=["edf", "statistic", "p_value"], dtype=float)

    @abstractmethod
    def statistics(self) -> dict[str, float]:
        """Measures of fit for the summary, by name."""

    def target(self, response: str) -> str:
        """What a prediction estimates, as a phrase."""
        return f"the mean of {response}"

    def effect_scale(self, response: str) -> str:
        """What the terms add up to, as a phrase."""
        return response

    def density(self, slots: tuple[int, ...]) -> Block | None:
        """Where the fitted rows lie in these variables, if the fit knows.

        That is some of the rows, or else points whose weights stand for the rows near them.
        """
        return None if self.sample is None else replace(self.sample, weights=None)

    def row_weights(self, block: Block, mean: Floats) -> Floats:
        """The weights under which the residuals should average zero."""
        return np.ones(block.n_rows) if block.weights is None else block.weights

    def misfit(self, block: Block, mean: Floats) -> Floats:
        """How far each row lies from the fit, on any scale that ranks them."""
        weights = 1.0 if block.weights is None else block.weights
        return (self.observed(block) - mean) ** 2 * weights

    def standardised(self, block: Block, mean: Floats) -> tuple[Floats, str]:
        """Residuals that are standard normal if the model holds, and what they are called."""
        # Only the typical noise is wanted, and it can cost as much as a prediction's variance.
        few = block.reordered(np.arange(0, block.n_rows, -(-block.n_rows // 256)))
        noise = self.variances(few.predictors())[1].mean() or 1.0
        weights = 1.0 if block.weights is None else block.weights
        return (self.observed(block) - mean) * np.sqrt(weights / noise), "Standardised residual"

    def problems(self) -> list[str]:
        """Sentences to warn with, which the summary repeats."""
        if self.converged:
            return []
        if self.max_iter is None:
            return ["The fit did not converge."]
        return [
            f"The fit did not converge, with max_iter={self.max_iter}. Raise that, or simplify "
            "the model."
        ]

    def notes(self) -> list[str]:
        """Sentences that the summary must not leave out."""
        return []
