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
from plmx.inference.coefficients import Coefficients
from plmx.inference.covariance import covariance_name, sandwich_factor
from plmx.inference.fit import Fit
from plmx.inference.hypotheses import FTest
from plmx.inference.level_counts import level_counts
from plmx.solvers.linear_state import LinearState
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
        meat, n_clusters = (
            (self._noise * even, 0) if state.cov_type == "classical" else self._robust(even)
        )
        self._meat = (
            meat
            * (self._rss > 0)
            * sandwich_factor(state.cov_type, n_effective, self.edf, n_clusters)
        )

        aliased = np.where(fit.kept, 0.0, np.nan)[:-1]
        self.coefficients = Coefficients(
            fit.keys[:-1],
            tuple(names[key] for key in fit.keys[:-1]),
            aliased - fit.contrast[:-1],
            self._whitener[:, :-1],
            self._meat,
            n_clusters - 1 if n_clusters else self._residual_df,
            covariance_name(state.cov_type, plan.cluster, n_clusters),
        )

    def _title(self) -> str:
        ridge, half_life = self.solution.ridge, self._state.half_life
        parts = [f"ridge {ridge:.4g}" if ridge else "least squares"]
        parts += [] if half_life is None else [f"half-life {half_life:,.6g} rows"]
        return f"Linear model ({', '.join(parts)})"

    def _whitened(self, cross: CrossProduct) -> Floats:
        return cross.select(self.solution.keys).matrix.transformed(self._whitener).rounded

    def _robust(self, even: Floats) -> tuple[Floats, int]:
        fit, scores, products = self.solution, self._state.scores, self._state.products
        if isinstance(scores, CrossProduct):
            return self._whitened(scores), 0
        if scores is not None:
            totals = scores.totals()
            by_cluster = self._whitener @ rekeyed(totals.scores, totals.keys, fit.keys)
            return by_cluster @ by_cluster.T, len(totals.labels)
        assert products is not None
        keys = tuple(dict.fromkeys((CONSTANT, *fit.keys)))
        meat, error, n_clusters = products.meat(
            keys, rekeyed(fit.contrast, fit.keys, keys), rekeyed(self._whitener.T, fit.keys, keys).T
        )
        # A score that is truly zero, as in an exact fit, has no digits to lose.
        size = np.maximum(meat.diagonal(), 1e-3 * self._noise * even.diagonal())
        if self._rss and (error > _MOST_ROUNDING * size).any():
            raise PlmxError(
                "Robust errors in one pass would have too few correct digits, because the columns "
                "are nearly collinear, the fit is nearly exact, or removed rows dwarfed the rest. "
                "Give fit() the table or a list of its blocks, or take "
                'submodel(formula, cov_type="classical").'
            )
        return meat, n_clusters

    def mean(self, block: Block) -> Floats:
        return Design.of(block, self._plan).times(-self.solution.contrast, self.solution.keys)

    def variances(self, block: Block) -> tuple[Floats, Floats]:
        variance = self._form.at(Design.of(block, self._plan))
        return variance, np.broadcast_to(self._noise, block.n_rows)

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
        meat = self._meat[np.ix_(effects, effects)]
        return FTest.of(self.solution.factor[effects, -1], meat, self.coefficients.df)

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
                f"Against no slopes, F({test.df}, {test.residual_df:,.7g}) = "
                f"{test.statistic:.5g}, p {p_value}."
            )
        if not self._rss:
            notes.append("The fit is exact, so there is no noise to test against.")
        if self.solution.ridge:
            notes.append("The intervals do not allow for the bias of the ridge.")
        return notes
