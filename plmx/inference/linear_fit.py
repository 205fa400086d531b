"""Standard errors, measures of fit and the analysis of variance of a linear model."""

from functools import cached_property

import numpy as np
import pandas as pd

from plmx.arrays import Floats, Mask
from plmx.design.blocks import Block
from plmx.design.contrasts import coefficient_names
from plmx.design.matrix import CONSTANT, Design, rekeyed
from plmx.design.origins import offset_terms
from plmx.design.plan import Plan
from plmx.design.row_form import RowForm
from plmx.design.tally import Tally
from plmx.errors import PlmxError, TooFewRowsError
from plmx.inference.coefficients import Coefficients, critical_value
from plmx.inference.covariance import covariance_name, sandwich_factor
from plmx.inference.fit import Fit
from plmx.inference.hypotheses import FTest
from plmx.inference.level_counts import level_counts
from plmx.solvers.cluster_influence import ClusterInfluence, ClusterScores
from plmx.solvers.linear_state import LinearState
from plmx.summaries.clusters import ClusterTotals, sum_keys
from plmx.summaries.cross_product import CrossProduct

# Errors are refused if rounding could move a variance by more than this share.
_MOST_ROUNDING = 1e-6


class LinearFit(Fit):
    """Works with the effects Z X'W y, of which the coefficients are Z' times.

    `_meat` is their covariance: the noise variance times I, for plain least squares.
    """

    def __init__(self, state: LinearState, plan: Plan, tally: Tally) -> None:
        self._state, self._plan = state, plan
        sums = state.sums
        self.tally = tally = sums.recent(plan, tally)
        self.solution = fit = state.solve(plan, tally)
        self._n_rows, self._n_squared, self._log_weights = sums.totals
        self.mean_weight = sums.mean_weight
        self.title = self._title()
        self._whitener, self._rss = fit.whitener, fit.rss
        self._terms = np.array([key[0] for key in fit.keys])[fit.kept]

        names = coefficient_names(plan, tally)

        # The effects' covariance under noise of unit variance.
        even = self._whitened(sums.cross) if fit.ridge else np.eye(len(self._whitener))
        self.edf = float(np.trace(even))
        if sums.squared is not None:
            even = self._whitened(sums.squared)
            error = self._whitener**2 @ sums.squared.select(fit.keys).noise
            if not fit.ridge and (faded := error >= _MOST_ROUNDING * even.diagonal()).any():
                name = names[fit.keys[np.flatnonzero(fit.kept)[faded.argmax()]]]
                raise PlmxError(
                    f"Only rows that are all but forgotten tell {name!r} from the other columns. "
                    "Raise half_life, add a ridge, or take a submodel without it."
                )
        # Discounted rows count as fewer rows of equal weight.
        n_effective = self._n_rows**2 / self._n_squared
        self._residual_df = n_effective - self.edf
        room = self._n_rows - np.trace(even)
        if min(self._residual_df, room) < 1e-6:
            raise TooFewRowsError(
                f"{plan.terms.text()!r} has {len(fit.keys) - 1:,} coefficients, so it needs more "
                f"than the {n_effective:,.6g} {'' if sums.squared is None else 'effective '}rows "
                "that it has."
            )
        self._noise = self._rss / room
        self._is_even = state.cov_type == "classical" and not fit.ridge and sums.squared is None
        meat, clusters = (
            (self._noise * even, None) if state.cov_type == "classical" else self._robust(even)
        )
        n_clusters = 0 if clusters is None else len(clusters.labels)
        factor = sandwich_factor(state.cov_type, n_effective, self.edf, n_clusters)
        self._meat = meat * (self._rss > 0) * factor

        aliased = np.where(fit.kept, 0.0, np.nan)[:-1]
        self.coefficients = Coefficients(
            fit.keys[:-1],
            tuple(names[key] for key in fit.keys[:-1]),
            aliased - fit.contrast[:-1],
            self._whitener[:, :-1],
            self._meat,
            n_clusters - 1 if n_clusters else self._residual_df,
            covariance_name(state.cov_type, plan.cluster, n_clusters),
            self._influence(clusters, factor),
        )

    def _title(self) -> str:
        ridge, half_life = self.solution.ridge, self._state.half_life
        parts = [f"ridge {ridge:.4g}" if ridge else "least squares"]
        parts += [] if half_life is None else [f"half-life {half_life:,.6g} rows"]
        return f"Linear model ({', '.join(parts)})"

    def _whitened(self, cross: CrossProduct) -> Floats:
        return cross.select(self.solution.keys).matrix.transformed(self._whitener).rounded

    def _robust(self, even: Floats) -> tuple[Floats, ClusterTotals | None]:
        fit, scores, products = self.solution, self._state.scores, self._state.products
        if isinstance(scores, CrossProduct):
            return self._whitened(scores), None
        if scores is not None:
            totals = scores.totals()
            by_cluster = self._whitener @ totals.lines(fit.keys)
            return by_cluster @ by_cluster.T, totals
        assert products is not None
        keys = tuple(dict.fromkeys((CONSTANT, *fit.keys)))
        products, contrast = products.matched(), rekeyed(fit.contrast, fit.keys, keys)
        meat, error = products.meat(keys, contrast, rekeyed(self._whitener.T, fit.keys, keys).T)
        # A score that is truly zero, as in an exact fit, has no digits to lose.
        size = np.maximum(meat.diagonal(), 1e-3 * self._noise * even.diagonal())
        if self._rss and (error > _MOST_ROUNDING * size).any():
            raise PlmxError(
                "Robust errors in one pass would have too few correct digits, because the columns "
                "are nearly collinear, the fit is nearly exact, or removed rows dwarfed the rest. "
                "Give fit() the table or a list of its blocks, or take "
                'submodel(formula, cov_type="classical").'
            )
        return meat, None if self._plan.cluster is None else products.by_cluster(keys, contrast)

    def _influence(self, totals: ClusterTotals | None, factor: float) -> ClusterInfluence | None:
        if totals is None or not (self._rss and self._state.refers_clusters):
            return None
        keys, (residuals, masses) = (
            self.solution.keys,
            totals.lines((CONSTANT, *sum_keys((CONSTANT,)))),
        )
        scores, sums = ((self._whitener @ totals.lines(own)).T for own in (keys, sum_keys(keys)))
        clusters = ClusterScores.of(scores, sums, residuals, masses, totals.counts)
        return ClusterInfluence.of(clusters, clusters.leverages(), self.edf).scaled(factor)

    def mean(self, block: Block) -> Floats:
        return Design.of(block, self._plan).times(-self.solution.contrast, self.solution.keys)

    def variances(self, block: Block) -> tuple[Floats, Floats]:
        variance = self._form.at(Design.of(block, self._plan))
        return variance, np.broadcast_to(self._noise, block.n_rows)

    def widening(self, level: float) -> float:
        """That of the effects together, whose variances add up to those of the fitted rows."""
        own, variances = self.coefficients, self._meat.diagonal()
        if own.clusters is None or not variances.any():
            return 1.0
        scales, dfs = self._references
        shares = variances * scales**2 / variances.sum()
        multiple = critical_value(level, shares.sum() / np.sum(shares / dfs))
        return float(np.sqrt(shares.sum()) * multiple / critical_value(level, own.df))

    @cached_property
    def _references(self) -> tuple[Floats | float, Floats | float]:
        return self.coefficients.reference(np.eye(len(self._meat)), np.sqrt(self._meat.diagonal()))

    def chunk_rows(self, n_columns: int) -> int:
        return 1 << 16

    @cached_property
    def _form(self) -> RowForm:
        keys, offset = self.solution.keys, offset_terms(self._plan, self.tally)
        if self._is_even:
            return RowForm.of(keys, self._whitener * self._noise**0.5, None, offset)
        return RowForm.of(keys, self._whitener, self._meat, offset)

    def density(self, slots: tuple[int, ...]) -> Block | None:
        sums = self._state.sums
        return level_counts(self._plan, self.tally, slots, sums.cross.keys, sums.counts)

    def _test(self, effects: Mask) -> FTest:
        estimate, coefficients = self.solution.factor[effects, -1], self.coefficients
        if coefficients.clusters is not None:
            return FTest.along(estimate, np.eye(len(effects))[effects], coefficients)
        return FTest.of(estimate, self._meat[np.ix_(effects, effects)], coefficients.df)

    def f_test(self) -> FTest:
        return self._test(self._terms >= 0)

    def anova(self) -> pd.DataFrame:
        if self.solution.ridge:
            raise PlmxError("A ridge fit does not split the sum of squares. Use wald_test(term).")
        effects, rows = self.solution.factor[:, -1], {}
        for position, term in enumerate(self._plan.terms.linear):
            if (own := self._terms == position).any():
                test, squares = self._test(own), float(effects[own] @ effects[own])
                rows[term.label] = [
                    test.df,
                    squares,
                    squares / test.df,
                    test.statistic,
                    test.p_value,
                ]
        residuals = [self._residual_df, self._rss, self._noise, np.nan, np.nan]
        return pd.DataFrame(
            [*rows.values(), residuals],
            index=[*rows, "Residuals"],
            columns=["df", "sum_sq", "mean_sq", "statistic", "p_value"],
        )

    def statistics(self) -> dict[str, float]:
        """As R's summary.lm, AIC and BIC give them. Forgotten rows count by their discounts."""
        fit, n_rows, level = self.solution, self._n_rows, int(self._plan.terms.intercept)
        total = float(np.sum(fit.factor[level:, -1] ** 2) + max(fit.steps.pivots[-1], 0.0))
        unexplained = self._rss / total if total > 10 * fit.cross.noise[-1] else np.nan
        spread = np.log(2 * np.pi * self._rss / n_rows) if self._rss else -np.inf
        deviance = n_rows * (spread + 1) - self._log_weights
        n_effective = self._residual_df + self.edf
        return {
            "R-squared": 1 - unexplained,
            "Adjusted R-squared": 1 - unexplained * (n_effective - level) / self._residual_df,
            "Residual sd": self._noise**0.5,
            "AIC": deviance + 2 * (self.edf + 1),
            "BIC": deviance + np.log(n_rows) * (self.edf + 1),
        }

    def notes(self) -> list[str]:
        test, notes = self.f_test(), []
        if np.isfinite(test.statistic):
            p_value = "< 0.0001" if test.p_value < 1e-4 else f"= {test.p_value:.4f}"
            notes.append(
                f"Against no slopes, F({test.df}, {round(test.residual_df, 1):,.12g}) = "
                f"{test.statistic:.5g}, p {p_value}."
            )
        if not self._rss:
            notes.append("The fit is exact, so there is no noise to test against.")
        if self.solution.ridge:
            notes.append("The intervals do not allow for the bias of the ridge.")
        return notes
