"""The plots that every fitted estimator offers, and the tables behind them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from plmx.arrays import Floats, Positions
from plmx.design.blocks import Block
from plmx.errors import PlmxError, check_choice
from plmx.estimators import predictions
from plmx.estimators.path import coefficient_path
from plmx.estimators.results import Results
from plmx.inference.residuals import Residuals
from plmx.inference.row_sample import MOST_ROWS, SampledRows, sample_rows
from plmx.plotting import canvas, coefficients
from plmx.plotting.residuals import KINDS, draw_panel, draw_trend, fitted_axis
from plmx.plotting.scales import Scale, find_variable
from plmx.plotting.terms import draw_terms
from plmx.plotting.views import Density, default_terms, held_values, term_views

if TYPE_CHECKING:
    from plmx.estimators.base import Estimator

Names = str | Sequence[str] | None


class Plots(Results):
    """Each plot takes matplotlib axes, or makes its own, and returns them: several as a list."""

    def plot(
        self,
        term: Names = None,
        ax: Any = None,
        *,
        all_terms: bool = False,
        at: Any = None,
        level: float = 0.95,
        simultaneous: bool = False,
        data: Any = None,
    ) -> Any:
        """Draw a term, or a list of terms, with its band and the density of the rows.

        The default is every smooth, or else every main effect. `all_terms` draws them all. `at`
        maps variables to the values or levels at which to hold them. The density comes from what
        the model keeps, or from `data`, which is any source of rows.
        """
        fit, plan = self._fit, self._fitted.plan
        n_axes = None if ax is None else np.size(ax)
        terms = default_terms(fit, plan, all_terms, n_axes) if term is None else _listed(term)
        held = {} if at is None else held_values(plan, at)
        density: Density = fit.density
        if data is not None:
            block = self._predictor_sample(data, np.empty(0, np.intp)).block
            density = lambda slots: block  # noqa: E731
        edf = max(fit.smooth_table()["edf"], default=0.0)
        views = [
            view
            for own in terms
            for view in term_views(fit, plan, own, held, density, edf, n_axes == len(terms))
        ]
        if unused := held.keys() - {slot for view in views for slot in view.held}:
            raise PlmxError(f"at holds {plan.variables[min(unused)].label!r}, which is not drawn.")
        return canvas.returned(draw_terms(ax, views, density, level, simultaneous))

    def plot_coefficients(self, terms: Names = None, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw some coefficients or linear terms with their intervals: by default, every slope."""
        fit, plan = self._fit, self._fitted.plan
        places = coefficients.choose(fit.coefficients, plan, terms)
        effect = fit.effect_scale(plan.variables[0].label)
        return coefficients.draw_coefficients(ax, fit.coefficients, places, level, effect)

    def residual_table(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, max_rows: int = MOST_ROWS
    ) -> pd.DataFrame:
        """The predictors with `observed`, `fitted`, `residual`, `standardised` and `count`.

        X is any source, and is read once. Past `max_rows`, the table has the rows furthest from
        the fit and a random sample of the rest, and `count` is how many rows each stands for.
        """
        return self._residuals(X, y, sample_weight, max_rows).table(self._fitted.plan)

    def plot_residuals(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        kind: Names = None,
        against: Names = None,
        ax: Any = None,
    ) -> Any:
        """Draw `residual_table` as "fitted", "qq", "histogram" and "observed", or some `kind`.

        `against` names predictors to draw the residuals against instead, or as well as `kind`.
        """
        plan = self._fitted.plan
        slots = [] if against is None else [find_variable(plan, own) for own in _listed(against)]
        kinds = _listed(kind) if kind is not None else [] if slots else list(KINDS)
        for own in kinds:
            check_choice("kind", own, KINDS)
        canvas.check_panels(ax, len(kinds) + len(slots))
        residuals = self._residuals(X, y, sample_weight)
        axes = canvas.panels(ax, len(kinds) + len(slots))
        for own, panel in zip(kinds, axes, strict=False):
            draw_panel(panel, own, residuals, plan.variables[0].label)
        for slot, panel in zip(slots, axes[len(kinds) :], strict=True):
            draw_trend(panel, residuals, *self._residual_axis(residuals, slot))
        return canvas.returned(axes)

    def coef_path(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        n_points: int = 20,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each coefficient by `name`, with its interval, after each number of `rows` of a source.

        A copy of the model reads the rows, so this one is unchanged, and need not be fitted.
        """
        return coefficient_path(cast("Estimator", self), X, y, sample_weight, n_points, level)[0]

    def plot_path(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        terms: Names = None,
        n_points: int = 20,
        level: float = 0.95,
        ax: Any = None,
    ) -> Any:
        """Draw `coef_path`, with a panel for each coefficient: by default, up to 12 slopes."""
        path, model = coefficient_path(
            cast("Estimator", self), X, y, sample_weight, n_points, level
        )
        places = coefficients.choose(model._fit.coefficients, model._fitted.plan, terms)
        if terms is None:
            places = coefficients.clearest(model._fit.coefficients, places, coefficients.MOST_PATHS)
        table = model.coef_table().iloc[places]
        axes = canvas.panels(ax, len(table))
        for panel, name in zip(axes, table.index, strict=True):
            coefficients.draw_path(panel, path[path["name"] == name], name, path["rows"].max())
        return canvas.returned(axes)

    def _residuals(
        self, X: Any, y: Any, sample_weight: Any, max_rows: int = MOST_ROWS
    ) -> Residuals:
        fit, plan = self._fit, self._fitted.plan
        tables = self._new_rows(X, y, sample_weight).using(plan.columns(clustered=False))

        def predictor(block: Block) -> Floats:
            return predictions.predictor(fit, block, predictions.offset_of(block, plan))[0]

        return Residuals.of(fit, plan, tables, predictor, max_rows)

    def _residual_axis(self, residuals: Residuals, slot: int | None) -> tuple[Scale, Floats]:
        """A predictor, or for None the fitted values."""
        plan = self._fitted.plan
        if slot is None:
            return fitted_axis(residuals, plan.variables[0].label)
        scale = Scale.of(plan, self._fit.tally, slot)
        return scale, scale.numbers(residuals.rows.block.values[slot])

    def _predictor_sample(self, X: Any, wanted: Positions) -> SampledRows:
        """The predictors of the rows at the `wanted` positions, and of a sample of the others."""

        def score(_: Block, positions: Positions) -> Floats:
            return 1.0 * np.isin(positions, wanted)

        stream = self._fitted
        tables = self._new_rows(X).using(stream.plan.columns(1, False, False))
        tally = self._fit.tally
        return sample_rows(stream.plan, tally, tables, False, score, len(wanted), MOST_ROWS)


def _listed(names: Any) -> list[Any]:
    if np.ndim(names) and not len(names):
        raise PlmxError("The list of what to draw is empty.")
    return list(names) if np.ndim(names) else [names]
