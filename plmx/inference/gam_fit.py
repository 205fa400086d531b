"""The results of a generalised additive model."""

from functools import cached_property

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.coordinates import Curve
from plmx.design.tally import Tally
from plmx.errors import TooFewRowsError
from plmx.families.continuous import Gaussian
from plmx.families.quantile_residuals import quantile_residuals
from plmx.inference.additive_fit import AdditiveFit
from plmx.inference.covariance import covariance_name, sandwich_factor
from plmx.inference.smooth_tests import leading_test, variance_test
from plmx.inference.smoothing_bias import bias_covariance
from plmx.solvers.additive_meat import Meat
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.working import Response

RESIDUALS = ("response", "pearson", "deviance", "working")


class GAMFit(AdditiveFit):
    """The covariance is the Bayesian one, scale (G + S)^-1, which allows for smoothing bias.

    A robust covariance replaces its sampling part with a sandwich, and keeps the rest.
    """

    def __init__(
        self, solution: Solution, settings: Settings, tally: Tally, meat: Meat | None = None
    ) -> None:
        self.solution, self.family, self._settings = solution, solution.family, settings
        plan, n_rows = solution.coordinates.layout.plan, solution.response.n_rows
        self._response = Response.of(plan, tally)
        self.title = f"Additive model ({self.family.describe()})"
        self.mean_weight = solution.response.mass / n_rows
        self.converged, self.max_iter = solution.converged, settings.max_iter
        self.edf = float(solution.edfs.sum())
        if n_rows - self.edf < 1e-6:
            raise TooFewRowsError(
                f"{plan.terms.text()!r} fits all of its {n_rows} rows exactly, and needs more."
            )
        known, scale = self.family.known_scale, solution.scale
        inverse, df, n_clusters = solution.inverse, np.inf if known else n_rows - self.edf, 0
        covariance, clusters = scale * inverse, None
        if meat is not None:
            n_clusters = meat.n_clusters
            factor = sandwich_factor(settings.cov_type, n_rows, self.edf, n_clusters)
            middle, clusters = factor * meat.matrix, meat.clusters and meat.clusters.scaled(factor)
            covariance = (
                inverse @ (middle + np.diag(scale * solution.penalty)) @ inverse * (scale > 0)
            )
            df = n_clusters - 1 if n_clusters else df
        name = covariance_name(settings.cov_type, plan.cluster, n_clusters)
        # Under the hypothesis of a zero curve, there is no bias to allow for.
        self._null_covariance = self._widened(covariance)
        covariance = self._null_covariance + bias_covariance(solution)
        super().__init__(
            solution.coordinates,
            tally,
            solution.coefficients,
            covariance,
            scale,
            df,
            name,
            clusters,
        )

    def _widened(self, covariance: Floats) -> Floats:
        """With any error that the estimate has beyond that of the solution's rows."""
        return covariance

    def response(self, predictor: Floats) -> Floats:
        if self.family.is_linear:
            return predictor
        if self.family.link.name == "inverse":
            # Past zero the link has no mean of the right sign, so the mean is held at a large one.
            average = self.solution.response.average
            predictor = np.maximum(predictor * average, 1e-9) / average
        return np.clip(self.family.link.mean(predictor), *self.family.bounds)

    def observed(self, block: Block) -> Floats:
        return self._response.values(block)

    def intervals(
        self, block: Block, offset: Floats | None, level: float, kind: str
    ) -> list[Floats]:
        """The mean's interval is the predictor's, taken through the link."""
        family = self.family
        if family.is_linear:
            return super().intervals(block, offset, level, kind)
        predictor, se, *ends = super().intervals(block, offset, level, "mean")
        mean, ends = (
            self.response(predictor),
            [*np.sort([self.response(own) for own in ends], axis=0)],
        )
        with np.errstate(all="ignore"):
            se = se * np.abs(family.link.slope(predictor, mean))
            if kind == "mean":
                return [mean, se, *ends]
            scale = self.noise / (1.0 if family.counts else self.mean_weight)
            # Two moments cannot describe so uncertain a mean, so its own bounds are used.
            vague, bounds = se > (mean - family.bounds[0]) / 2, []
            for share, end in zip(((1 - level) / 2, (1 + level) / 2), ends, strict=True):
                own = np.maximum(np.where(vague, end, mean), family.bounds[0] + 1e-100)
                variance = scale * family.variance(own) + se**2 * ~vague
                bounds.append(family.quantile(share, own, variance, scale))
            return [mean, np.sqrt(scale * family.variance(mean) + se**2), *bounds]

    def residuals(self, block: Block, predictor: Floats, kind: str) -> Floats:
        family, y, mean = self.family, self.observed(block), self.response(predictor)
        weights = 1.0 if block.weights is None else block.weights
        with np.errstate(all="ignore"):
            if kind == "pearson":
                return (y - mean) * np.sqrt(weights / family.variance(mean))
            if kind == "deviance":
                return self._deviance_residuals(block, mean)
            return (y - mean) / (family.link.slope(predictor, mean) if kind == "working" else 1.0)

    def _deviance_residuals(self, block: Block, mean: Floats) -> Floats:
        y, weights = self.observed(block), 1.0 if block.weights is None else block.weights
        with np.errstate(all="ignore"):
            squares = np.maximum(weights * self.family.deviances(y, mean), 0.0)
        return np.copysign(np.sqrt(squares), y - mean)

    @cached_property
    def _spread_edfs(self) -> Floats:
        """The diagonal of 2F - FF, for F = (G + S)^-1 G, which allows for smoothing bias."""
        penalty, inverse = self.solution.penalty, self.solution.inverse
        return 1 - penalty * (inverse**2 @ penalty)

    def curve_edf(self, curve: Curve) -> float:
        return float(self.coordinates.full(self.solution.edfs)[curve.columns].sum())

    def smooth_table(self) -> pd.DataFrame:
        rows = {}
        for curve in self.coordinates.curves:
            sp = self.solution.smoothness.sp[curve.penalties].tolist()
            statistic, df, p_value = self._test(curve)
            own_sp = sp[0] if len(sp) == 1 else tuple(sp)
            rows[curve.label] = curve.size, self.curve_edf(curve), own_sp, statistic, df, p_value
        columns = ["size", "edf", "sp", "statistic", "df", "p_value"]
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns)

    def _test(self, curve: Curve) -> tuple[float, float, float]:
        solution, df = self.solution, self.coefficients.df
        own = self.coordinates.kept_columns(curve)
        estimate, penalty = solution.coefficients[own], solution.penalty[own]
        covariance = self._null_covariance[own, own]
        if not len(estimate) or not self.noise:
            return np.nan, np.nan, np.nan
        if penalty.all():
            inverse = solution.inverse[own, own]
            return variance_test(estimate, covariance, inverse, penalty, self.noise, df)
        rank = max(self._spread_edfs[own].sum(), 1.0)
        working = self.noise * solution.inverse[own, own]
        return leading_test(estimate, covariance, working, solution.gram[own, own], rank, df)

    @cached_property
    def _likelihood_df(self) -> float:
        """The edf, with a first-order allowance for the uncertainty of REML's choice.

        See Wood, Pya and Saefken (2016), Smoothing parameter and model selection for general
        smooth models, JASA 111.
        """
        edf, fit = self.edf, self.solution.smoothness.fit
        if self._settings.criterion == "reml" and len(fit.shifts) and self.noise:
            values, vectors = np.linalg.eigh(fit.criterion.hessian / 2)
            shifts = (vectors / np.sqrt(np.maximum(values, 1e-6))).T @ fit.shifts
            added = np.sum(shifts @ self.solution.gram * shifts) / self.noise
            edf = min(edf + added, self._spread_edfs.sum())
        return edf + (not self.family.known_scale) + getattr(self.family, "estimated", False)

    @cached_property
    def log_likelihood(self) -> float:
        family, deviance, sums = self.family, self.solution.deviance, self.solution.response
        if not family.has_likelihood:
            return np.nan
        scale = family.scale_at(sums, deviance) if deviance or family.known_scale else 0.0
        return family.saturated(sums, scale) - deviance / (2 * scale) if scale else np.inf

    def statistics(self) -> dict[str, float]:
        solution, misfit = self.solution, -2 * self.log_likelihood
        null = solution.null_deviance
        statistics = {
            "Deviance explained": 1 - solution.deviance / null if null > 0 else np.nan,
            "Scale": self.noise,
            "AIC": misfit + 2 * self._likelihood_df,
            "BIC": misfit + np.log(solution.response.n_rows) * self._likelihood_df,
        }
        return {name: value for name, value in statistics.items() if not np.isnan(value)}

    def target(self, response: str) -> str:
        if self._response.success is None:
            return super().target(response)
        return f"the probability of {self._response.success!r} in {response}"

    def effect_scale(self, response: str) -> str:
        link, success = self.family.link.name, self._response.success
        if link == "identity":
            return response
        event = response if success is None else f"{response} = {success}"
        return f"the log odds of {event}" if link == "logit" else f"the {link} mean of {event}"

    def misfit(self, block: Block, mean: Floats) -> Floats:
        return np.abs(self._deviance_residuals(block, mean))

    def standardised(self, block: Block, mean: Floats) -> tuple[Floats, str]:
        y, scale = self.observed(block), self.noise or 1.0
        scores = quantile_residuals(self.family, y, mean, block.weights, scale)
        if scores is not None:
            return scores, "Quantile residual"
        name = "Standardised" if isinstance(self.family, Gaussian) else "Scaled deviance"
        return self._deviance_residuals(block, mean) / np.sqrt(scale), f"{name} residual"

    def problems(self) -> list[str]:
        problems = []
        if self.solution.separated is not None:
            problems.append(
                f"There is separation: {self.solution.separated} predicts some responses exactly, "
                "so its estimate has no finite value, and its standard error means nothing."
            )
        return problems + super().problems()

    def notes(self) -> list[str]:
        notes = self.basis_notes()
        if self.solution.smoothness.searched.any():
            notes.append(f"Smoothness was chosen by {self._settings.criterion.upper()}.")
        solution, small = self.solution, []
        for position, axes in enumerate(solution.pressed()):
            smooth = self.coordinates.bases[position]
            pressed = None in smooth.spec.sp and not all(smooth.margins[j].full for j in axes)
            if position in solution.rough or (pressed and not solution.large_enough):
                small.append(smooth.spec.label)
        if small and self.noise:
            notes.append(f"The basis may be too small for {', '.join(small)}. Try a larger k.")
        if not self.noise:
            notes.append(
                "The fit is exact to within rounding, so there is no noise to test against."
            )
        return notes
