"""The results of a modal regression."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from plmx.arrays import Floats
from plmx.design.blocks import Block, Values
from plmx.design.coordinates import Curve
from plmx.design.tally import Tally
from plmx.inference.additive_fit import AdditiveFit
from plmx.inference.coefficients import critical_value
from plmx.inference.covariance import covariance_name, sandwich_factor
from plmx.inference.hypotheses import f_tail
from plmx.inference.shortest import shortest_interval
from plmx.inference.smooth_tests import working_test
from plmx.solvers.modal.ladder import LEAST_MARGIN, SIZES, UNDERSMOOTHING
from plmx.solvers.modal.settings import ModalSettings
from plmx.solvers.modal.state import ModalSolution
from plmx.solvers.modal.surface import robustness_weights

# Uneven noise lowers the residual degrees of freedom of a smooth's test no further than this.
_LEAST_DF = 10.0


class ModalFit(AdditiveFit):
    """The covariance is the sandwich of an M-estimate, at a fixed bandwidth and basis."""

    def __init__(self, solution: ModalSolution, settings: ModalSettings, tally: Tally) -> None:
        self.solution, self._settings = solution, settings
        point, n_rows, size = solution.peak.point, tally.n_obs, len(solution.coefficients)
        self.bandwidth, self.converged = point.bandwidth, solution.peak.converged
        self.mean_weight, self.max_iter = point.mass / n_rows, settings.climber.max_iter
        self.title = "Least squares" if np.isinf(self.bandwidth) else "Modal regression"
        covariance, n_clusters, clusters = solution.classical, 0, None
        if (meat := solution.meat) is not None:
            n_clusters = meat.n_clusters
            factor = sandwich_factor(settings.cov_type, n_rows, size, n_clusters)
            covariance = solution.inverse @ (factor * meat.matrix) @ solution.inverse
            clusters = meat.clusters and meat.clusters.scaled(factor)
            if solution.unsupported is not None:
                covariance = covariance + solution.unsupported
        shares = solution.weights / solution.weights.sum()
        variance = shares @ (solution.residuals - shares @ solution.residuals) ** 2
        super().__init__(
            solution.coordinates,
            tally,
            solution.coefficients,
            covariance * (not solution.exact),
            variance * self.mean_weight,
            n_clusters - 1 if n_clusters else n_rows - size,
            covariance_name(
                settings.cov_type, solution.coordinates.layout.plan.cluster, n_clusters
            ),
            clusters,
        )
        self._shortest: dict[float, tuple[float, float]] = {}

    def intervals(
        self, block: Block, offset: Floats | None, level: float, kind: str
    ) -> list[Floats]:
        """A new response gets the residuals' shortest interval, widened for the fit's own error."""
        lines = super().intervals(block, offset, level, "mean")
        if kind == "mean":
            return lines
        if level not in self._shortest:
            solution = self.solution
            self._shortest[level] = shortest_interval(solution.residuals, solution.weights, level)
        (low, high), estimate, variance = self._shortest[level], lines[0], lines[1] ** 2
        half = np.sqrt((high - low) ** 2 / 4 + critical_value(level, np.inf) ** 2 * variance)
        centre = estimate + (low + high) / 2
        se = np.sqrt(variance + self.noise / self.mean_weight)
        return [estimate, se, centre - half, centre + half]

    def robustness_weights(self, residuals: Floats) -> Floats:
        weights = robustness_weights(residuals, self.bandwidth)
        # The solver's weights stop just short of zero.
        return weights * (weights > 1e-100)

    def relative_variances(self, bandwidths: Floats) -> Floats:
        """The slopes' variance at each bandwidth over that of least squares, from the residuals.

        It is E psi^2 / (E psi')^2 over E r^2, and NaN where the objective has no peak.
        """
        residuals, shares = self.solution.residuals, self.solution.weights
        squares, shares = (residuals / bandwidths[:, None]) ** 2, shares / shares.sum()
        weights = np.exp(-squares / 2)
        bend = (weights * (1 - squares)) @ shares
        spread = (weights * residuals) ** 2 @ shares / (self.noise / self.mean_weight or np.nan)
        return spread / np.where(bend > 0, bend, np.nan) ** 2

    def row_weights(self, block: Block, mean: Floats) -> Floats:
        return super().row_weights(block, mean) * self.robustness_weights(
            self.observed(block) - mean
        )

    def misfit(self, block: Block, mean: Floats) -> Floats:
        return np.abs(self.observed(block) - mean)

    def standardised(self, block: Block, mean: Floats) -> tuple[Floats, str]:
        if np.isinf(self.bandwidth):
            return super().standardised(block, mean)
        residuals = self.observed(block) - mean
        return residuals / (self.solution.scale or 1.0), "Residual / robust scale"

    def density(self, slots: tuple[int, ...]) -> Block | None:
        """A sample of the rows, which has only the smooths' variables."""
        values: dict[int, Values] = {**self.solution.places}
        if not set(slots) <= values.keys():
            return None
        return Block(len(values[slots[0]]), values, self.tally)

    def _is_searched(self, smooth: int) -> bool:
        """A variable with no more values than the smallest size leaves nothing to choose."""
        bases = self.coordinates.bases[smooth]
        least = SIZES[0] if len(bases.spec.slots) == 1 else LEAST_MARGIN
        return any(
            margin.is_open and (len(sites) > 1 or len(sites[0].distinct) > least)
            for margin, sites in zip(bases.spec.margins, bases.sites, strict=True)
        )

    def smooth_table(self) -> pd.DataFrame:
        rows = {curve.label: self._smooth_row(curve) for curve in self.coordinates.curves}
        columns = ["k", "edf", "statistic", "df", "p_value"]
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns)

    def _smooth_row(self, curve: Curve) -> tuple[int, float, float, float, float]:
        kept, bases = self.coordinates.kept, self.coordinates.bases[curve.smooth]
        own = self.coordinates.kept_columns(curve)
        columns = kept[own]
        statistic, df, p_value = working_test(
            self.estimate[columns],
            self.covariance[np.ix_(columns, columns)],
            self.solution.classical[own, own],
            self.coefficients.df,
        )
        if np.isfinite(self.bandwidth) and np.isfinite(df):
            # Uneven noise leaves the test to the noisiest rows, where the objective is rough and
            # the Hessian unsteady. The power of this share was set by simulation.
            n_steady = max(self.tally.n_obs * (df / len(columns)) ** 3, _LEAST_DF)
            p_value = f_tail(statistic, df, min(self.coefficients.df, n_steady))
        if self._is_searched(curve.smooth):
            p_value = _after_search(p_value)
        return bases.n_columns // bases.n_curves, float(len(columns)), statistic, df, p_value

    def statistics(self) -> dict[str, float]:
        point = self.solution.peak.point
        if np.isinf(self.bandwidth):
            df = self.tally.n_obs - len(point.score)
            return {"Residual standard deviation": np.sqrt(point.squares / df)}
        return {
            "Bandwidth": self.bandwidth,
            "Robust scale": self.solution.scale,
            "Mean robustness weight": point.kept / point.mass,
        }

    def problems(self) -> list[str]:
        if not self.converged or self.solution.unsupported is None:
            return super().problems()
        factored = self.solution.peak.point.factored
        term = self.coordinates.term_of(min(set(range(factored.size)) - set(factored.kept)))
        return [
            f"The objective has no clear peak in {term}: too few of its rows lie near the fit. "
            "Try a larger bandwidth, or fewer coefficients."
        ]

    def notes(self) -> list[str]:
        solution, notes = self.solution, self._target_notes() + self.basis_notes()
        if self.bandwidth < solution.unguarded:
            notes.append(
                f"The bandwidth was narrowed from {solution.unguarded:.4g}, at which the slopes "
                "differed from those of a more resistant fit."
            )
        bases = self.coordinates.bases
        if searched := [own.spec.label for j, own in enumerate(bases) if self._is_searched(j)]:
            notes.append(
                f"Cross-validation chose k for {', '.join(searched)}. Where the rows allow, it is "
                "a third or more above the best for prediction, to keep bias out of the bands."
            )
        value, share = solution.commonest
        if share > 0.5:
            name, point = self.coordinates.layout.plan.variables[0].label, solution.peak.point
            notes.append(f"{name} is {value + 0.0:g} in {share:.0%} of rows.")
            if share < 1 and point.kept / point.mass < (1 + share) / 2:
                notes[-1] += (
                    " The fit treats the others as outliers. To study those, fit them alone."
                )
        if solution.exact:
            notes.append("The fit is exact, outliers aside, so there is no noise to test against.")
        return notes

    def target(self, response: str) -> str:
        if np.isinf(self.bandwidth):
            return super().target(response)
        centre = "the mode" if self._settings.bandwidth == "mode" else "a robust centre"
        return f"{centre} of {response}"

    def _target_notes(self) -> list[str]:
        if np.isinf(self.bandwidth):
            return []
        if self._settings.bandwidth == "mode":
            return [
                "The bands are for the mode of the density smoothed at the bandwidth, and cover "
                "the true mode less often under strong skew."
            ]
        return ['Under skewed errors this centre is not the mode. For that, use bandwidth="mode".']


def _after_search(p_value: float) -> float:
    """The chance of so small a p-value from a zero curve, when its size is cross-validated too."""
    null = _null_p_values()
    # Beyond what the draws resolve, the ratio of the two p-values is held.
    anchor = max(p_value, null[40])
    return max(float(np.searchsorted(null, anchor) / len(null) * p_value / anchor), p_value)


@cache
def _null_p_values() -> Floats:
    """Sorted p-values at the undersmoothed size, with AIC standing in for cross-validation."""
    sizes = np.array(SIZES[:12])
    df = sizes - 1
    gains = np.random.default_rng(0).chisquare(np.diff(df, prepend=0), (20_000, len(df)))
    statistics = gains.cumsum(axis=1)
    best = np.argmax((statistics - 2 * df)[:, :10], axis=1)
    chosen = np.searchsorted(sizes, UNDERSMOOTHING * sizes[best])
    return np.sort(chdtrc(df[chosen], statistics[np.arange(len(chosen)), chosen]))
