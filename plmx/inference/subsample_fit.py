"""The results of an additive model that was fitted to chosen rows."""

from typing import cast

import numpy as np

from plmx.arrays import Floats
from plmx.inference.gam_fit import GAMFit
from plmx.solvers.additive_solution import Solution
from plmx.solvers.subsample_state import SubsampleState
from plmx.summaries.thinned import Thinned


class SubsampleFit(GAMFit):
    """Rows that were chosen by their predictors have the usual errors.

    Matched rows were chosen to give the full fit, so their estimate has that fit's error, plus the
    known gap between the two. Their own residuals are smaller than typical ones, and are not used.
    """

    def __init__(self, state: SubsampleState) -> None:
        self.selection, self._gap = state.selection, state.gap
        self.sample = cast(Thinned, state.sample).block
        tally = self.sample.tally
        super().__init__(cast(Solution, state.solution), state.settings, tally, state.meat)
        self.title = f"Subsampled {self.title[0].lower()}{self.title[1:]}"

    def _widened(self, covariance: Floats) -> Floats:
        return covariance if self._gap is None else covariance + np.outer(self._gap, self._gap)

    @property
    def distance(self) -> float:
        """The root mean square gap from the full fit's predictor, in its working weights."""
        if self._gap is None:
            return np.nan
        gram, constant = self.solution.gram, self.coordinates.constant[self.coordinates.kept]
        mass = constant @ gram @ constant or self.solution.response.mass
        return float(np.sqrt(max(self._gap @ gram @ self._gap, 0.0) / mass))

    def notes(self) -> list[str]:
        own = self.selection
        notes = [f"The {own.method} method chose {len(own.rows):,} of {own.n_candidates:,} rows."]
        if self._gap is not None:
            notes.append(
                f"Their fit is {self.distance:.2g} from the fit to all rows, which gives the "
                "smoothness, the standard errors and the measures of fit."
            )
        if own.method == "leverage":
            notes.append("Each is weighted by the inverse of its chance of being chosen.")
        return notes + super().notes()
