"""Every result of a model, from the coefficients and covariance that a plugin found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2, f

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.matrix import Design, Key
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.inference.coefficients import Coefficients
from plmx.inference.fit import Fit
from plmx.linalg import quadratic_forms

# Slopes are central differences over this share of a variable's range.
_STEP = 1e-6


@dataclass(frozen=True)
class Solution:
    """A coefficient for each column, NaN where it is aliased, and their covariance.

    `noise` is the variance of a response of unit weight, and `df` the degrees of freedom of t
    intervals. `statistics` are printed in the summary, by name.
    """

    coefficients: Floats
    covariance: Floats
    noise: float
    df: float = np.inf
    statistics: Mapping[str, float] = field(default_factory=dict)
    covariance_name: str = "classical"
    converged: bool = True


def basis_at(basis: Callable[[Floats], Any], z: Sequence[Floats] | Floats) -> Floats:
    """A plugin's basis at points that have one line a variable."""
    points = np.array(z).T
    values = np.asarray(basis(points), dtype=np.float64)
    if values.ndim != 2 or len(values) != len(points):
        raise PlmxError(f"basis must give a row for each point, not the shape {values.shape}.")
    return values


class PluginFit(Fit):
    """The columns are those of `names`, and then `widths` for each smooth."""

    def __init__(
        self,
        title: str,
        solution: Solution,
        names: dict[Key, str],
        widths: list[int],
        basis: Callable[[Floats], Any],
        plan: Plan,
        tally: Tally,
        mean_weight: float,
    ) -> None:
        self.title, self.tally, self.mean_weight = title, tally, mean_weight
        self._solution, self._basis, self._plan = solution, basis, plan
        self.converged, count = solution.converged, len(names)
        estimate = np.array(solution.coefficients, dtype=np.float64)
        size = count + sum(widths)
        if (estimate.shape, np.shape(solution.covariance)) != ((size,), (size, size)):
            raise PlmxError(f"{title}.solve must give {size} coefficients, and their covariance.")
        self._kept = kept = ~np.isnan(estimate)
        self._estimate = np.where(kept, estimate, 0.0)
        self._covariance = np.where(np.outer(kept, kept), solution.covariance, 0.0)
        self._runs = [slice(*ends) for ends in pairwise(accumulate(widths, initial=count))]
        self.coefficients = Coefficients(
            tuple(names),
            tuple(names.values()),
            estimate[:count],
            np.eye(count),
            self._covariance[:count, :count],
            solution.df,
            solution.covariance_name,
        )

    def _columns(self, block: Block) -> Floats:
        linear = Design.of(block.predictors(), self._plan).expanded(self.coefficients.keys)
        bases = [basis_at(self._basis, block.numbers(slots)).T for slots in self._plan.smooths]
        return np.vstack([linear, *bases])

    def mean(self, block: Block) -> Floats:
        pieces = block.pieces(self.chunk_rows(len(self._estimate)) or block.n_rows)
        return np.concatenate([self._estimate @ self._columns(own) for own in pieces])

    def variances(self, block: Block) -> tuple[Floats, Floats]:
        variance = np.maximum(quadratic_forms(self._covariance, self._columns(block)), 0.0)
        return variance, np.full(block.n_rows, self._solution.noise)

    def smooth_effect(
        self, smooth: int, z: list[Any], derivative: int | None
    ) -> tuple[Floats, Floats]:
        points, run = np.array(z), self._runs[smooth]
        if derivative is None:
            values = basis_at(self._basis, points)
        else:
            span = np.ptp(self.tally.ranges[:, self._plan.smooths[smooth][derivative]]) or 1.0
            step = _STEP * span * np.eye(len(points))[:, [derivative]]
            above, below = points + step, points - step
            values = basis_at(self._basis, above) - basis_at(self._basis, below)
            values /= (above - below)[derivative, :, None]
        variance = quadratic_forms(self._covariance[run, run], values.T)
        return values @ self._estimate[run], np.sqrt(np.maximum(variance, 0.0))

    def smooth_table(self) -> pd.DataFrame:
        """Wald tests that a smooth's coefficients are all zero."""
        rows, df = [], self._solution.df
        for run in self._runs:
            count, estimate = float(self._kept[run].sum()), self._estimate[run]
            wald = estimate @ np.linalg.pinv(self._covariance[run, run], hermitian=True) @ estimate
            statistic = wald / count if count else np.nan
            p_value = chi2.sf(wald, count) if np.isinf(df) else f.sf(statistic, count, df)
            rows.append((count, statistic, p_value))
        labels = [own.label for own in self._plan.terms.smooths]
        return pd.DataFrame(rows, labels, ["edf", "statistic", "p_value"], dtype=float)

    def statistics(self) -> dict[str, float]:
        return {"Residual sd": float(np.sqrt(self._solution.noise)), **self._solution.statistics}
