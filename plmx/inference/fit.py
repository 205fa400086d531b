"""What a solved model must provide. The estimator base builds every public result from it."""

from abc import ABC, abstractmethod

import pandas as pd

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.tally import Tally
from plmx.inference.coefficients import Coefficients


class Fit(ABC):
    """A frozen result. Blocks hold the predictors of new rows; offsets are added by the caller."""

    title: str
    coefficients: Coefficients
    # What the fit knows of each variable.
    tally: Tally
    # The mean weight of a fitted row, which a new observation is assumed to have.
    mean_weight: float
    converged = True

    @abstractmethod
    def mean(self, block: Block) -> Floats: ...

    @abstractmethod
    def variances(self, block: Block) -> tuple[Floats, Floats]:
        """The variance of the estimated mean, and that of the noise in a row of unit weight."""

    def smooth_effect(
        self, smooth: int, z: list[Floats], derivative: int | None
    ) -> tuple[Floats, Floats]:
        """A smooth and its standard error, or those of its slope along the axis `derivative`."""
        raise NotImplementedError("A fit with smooths must give their effects.")

    def smooth_table(self) -> pd.DataFrame:
        return pd.DataFrame(columns=["edf", "statistic", "p_value"], dtype=float)

    @abstractmethod
    def statistics(self) -> dict[str, float]:
        """Measures of fit for the summary, by name."""

    def notes(self) -> list[str]:
        """Sentences that the summary must not leave out."""
        return []
