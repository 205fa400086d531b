"""Exact least squares on a stream."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from plmx.design.contrasts import coefficient_names
from plmx.design.origins import NARROW_EXTENDED, check_aliased
from plmx.design.plan import Plan
from plmx.design.submodel import restricted
from plmx.design.tally import Tally
from plmx.errors import PlmxError, TooFewRowsError
from plmx.estimators.base import Estimator
from plmx.estimators.stream import State, Stream
from plmx.inference.hypotheses import FTest
from plmx.inference.linear_fit import LinearFit
from plmx.passes.local import Pass
from plmx.solvers.linear_state import MAX_PRODUCTS, LinearState
from plmx.solvers.removal import checked_removal
from plmx.solvers.scores import LEVERAGE_POWER

# Small blocks wait until they hold about this many numbers.
_BATCH_NUMBERS = 1 << 18
# Uneven weights are refused once rounding may be this share of the residual sum of squares.
_MOST_BLUR = 1e-4


class IncrementalOLS(Estimator):
    """Linear regression that takes rows in blocks, merges, forgets, and gives rows back.

    Parameters
    ----------
    formula
        As in R's ``lm``. Without one, call ``fit(X, y)``.
    ridge
        Adds ``ridge`` times the squared slopes to the sum of squares. The intercept is free, and
        columns are not rescaled. ``"gcv"`` chooses it.
    half_life
        A row's weight halves for every ``half_life`` rows that come after it.
    weights
        A column of precision weights, as in R's ``lm``.
    cov_type
        ``"classical"``, ``"hc0"`` to ``"hc3"``, or ``"cluster"``.
        ``"hc2"`` and ``"hc3"`` need a second pass, which only `fit` can make.
    cluster
        The column that names each row's cluster.
    missing
        ``"drop"`` rows with a missing value in a used column, or ``"raise"``.
    n_threads
        The default is every core. Results do not depend on it.
    progress
        Whether to show a progress bar. The default shows one for long work in a terminal.
    """

    _plain_sums = False

    def __init__(
        self,
        formula: str | None = None,
        *,
        ridge: float | str = 0.0,
        half_life: float | None = None,
        weights: str | None = None,
        cov_type: str = "classical",
        cluster: str | None = None,
        missing: str = "drop",
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.formula = formula
        self.ridge = ridge
        self.half_life = half_life
        self.weights = weights
        self.cov_type = cov_type
        self.cluster = cluster
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress

    def remove(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take out rows that the model has seen, with the weights that they had.

        A removal that would leave too few correct digits is refused, and changes nothing.
        """
        stream = self._fitted
        if cast(LinearState, stream.state).half_life is not None:
            raise PlmxError("Rows cannot be removed with half_life set: their ages are not known.")
        stream, table = self._continuing(X, y, sample_weight)
        stream = stream.flushed(self._threads())
        if not stream.tally.n_obs:
            raise PlmxError("The model has no rows to remove.")
        rows = Pass(stream.plan, [table], n_threads=self._threads())
        before = cast(LinearState, stream.state)
        after = before.without(rows)
        state, tally = checked_removal(before, after, stream.plan, stream.tally, rows.own_tally)
        stream = replace(stream, state=state, tally=tally, absorbed=tally)
        if state.products is not None:
            # Robust errors check their own digits.
            with suppress(TooFewRowsError):
                self._solved(stream)
        self._stream = stream
        return self

    def submodel(self, formula: str, cov_type: str | None = None) -> Self:
        """A new model with some of these terms, fitted to the same rows without reading them.

        The left side of `formula` may be left out, and a dot stands for every used column.
        `cov_type="classical"` drops robust errors, which a second pass made for the full model.
        """
        full = self._fitted
        self._check_parameters(full, "were changed since this model began")
        if cov_type not in (None, "classical", self.cov_type):
            raise PlmxError(f'cov_type must be "classical" or {self.cov_type!r}, not {cov_type!r}.')
        full.check_rows()
        full = full.flushed(self._threads())
        model = clone(self).set_params(formula=formula)
        if cov_type == "classical":
            model.set_params(cov_type=cov_type, cluster=None)
        used = {name for own in full.plan.variables[1:] for name in own.columns}
        names = tuple(name for name in full.input_names if name in used)
        empty = model._open_for(names, full.array_names, full.plan.terms.response)
        model.formula = empty.parameters["formula"] = empty.plan.terms.text()
        state = cast(LinearState, full.state)
        keys, tally = restricted(full.plan, full.tally, state.sums.cross.keys, empty.plan)
        state = (state.classical() if cov_type == "classical" else state).renamed(keys)
        stream = replace(
            empty, state=state, tally=tally, absorbed=tally, input_names=full.input_names
        )
        if model.cov_type != "classical" and not state.one_pass:
            raise PlmxError(
                f"These {self.cov_type} errors came from a second pass over the rows, so a "
                'submodel cannot have them. Pass cov_type="classical", or fit it to the rows.'
            )
        model._stream = stream
        return model

    def ridge_path(self, ridges: Any = None) -> pd.DataFrame:
        """The coefficients, `edf` and `gcv` at each ridge, whatever this model's own.

        The default is 100 ridges, from next to no shrinkage up to nearly all.
        """
        stream = self._fitted
        stream.check_rows()
        state = cast(LinearState, stream.flushed(self._threads()).state)
        tally = state.sums.recent(stream.plan, stream.tally)
        path = state.ridge_path(stream.plan, tally)
        if ridges is not None and not all(map(_is_ridge, np.asarray(ridges, object).flat)):
            raise PlmxError(f"ridges must be finite numbers that are not negative, not {ridges!r}.")
        ridges = path.grid() if ridges is None else np.ravel(ridges).astype(np.float64)
        return pd.DataFrame(
            np.column_stack([path.coefficients(ridges), path.edf(ridges), path.gcv(ridges)]),
            index=pd.Index(ridges, name="ridge"),
            columns=[*coefficient_names(stream.plan, tally).values(), "edf", "gcv"],
        )

    def anova(self) -> pd.DataFrame:
        """Each term's sum of squares after the terms above it, as in R's `anova`.

        The F tests use this model's covariance type.
        """
        return self._linear_fit.anova()

    def f_test(self) -> FTest:
        """The test that every coefficient but the intercept is zero."""
        return self._linear_fit.f_test()

    @property
    def _linear_fit(self) -> LinearFit:
        return cast(LinearFit, self._fit)

    @property
    def ridge_(self) -> float:
        """The ridge in use, which for "gcv" is the chosen one."""
        return self._linear_fit.solution.ridge

    @property
    def r_squared_(self) -> float:
        """The share of the response's sum of squares that the fit explains."""
        return self._fit.statistics()["R-squared"]

    @property
    def adjusted_r_squared_(self) -> float:
        """R-squared, adjusted for the degrees of freedom."""
        return self._fit.statistics()["Adjusted R-squared"]

    @property
    def residual_sd_(self) -> float:
        """The noise's standard deviation in a row of unit weight."""
        return self._fit.statistics()["Residual sd"]

    @property
    def aic_(self) -> float:
        """Akaike's criterion."""
        return self._fit.statistics()["AIC"]

    @property
    def bic_(self) -> float:
        """Schwarz's criterion."""
        return self._fit.statistics()["BIC"]

    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        if plan.smooths:
            raise PlmxError(f"{plan.terms.smooths[0].label} is a smooth. Use GAM or OnlinePLM.")
        ridge, half_life = self.ridge, self.half_life
        if not (_is_ridge(ridge) or (isinstance(ridge, str) and ridge == "gcv")):
            raise PlmxError(
                f'ridge must be a number that is not negative, or "gcv", not {ridge!r}.'
            )
        if half_life is not None and not (isinstance(half_life, Real) and half_life > 0):
            raise PlmxError(f"half_life must be a positive number of rows, not {half_life!r}.")
        state = LinearState(
            ridge if isinstance(ridge, str) else float(ridge),
            None if half_life is None else float(half_life),
            self.cov_type,
        )
        return plan, state, int(np.clip(_BATCH_NUMBERS // len(plan.variables), 1024, 16_384))

    def _in_one_pass(self, stream: Stream) -> Stream:
        state = cast(LinearState, stream.state)
        if state.cov_type == "classical" or stream.plan.max_products is not None:
            return stream
        if state.cov_type in LEVERAGE_POWER:
            raise PlmxError(
                f'cov_type="{state.cov_type}" needs each row\'s leverage in the final fit, which '
                'one pass cannot give. Use "hc1", or give fit() all of the blocks.'
            )
        if state.rows is not None and not state.one_pass:
            raise PlmxError(
                f"These {state.cov_type} errors came from a second pass over the rows, which "
                "cannot be made again once the rows change. Build the model with partial_fit."
            )
        plan = replace(stream.plan, max_products=MAX_PRODUCTS)
        return replace(stream, plan=plan, state=replace(state, one_pass=True))

    def _solve(self, state: LinearState, plan: Plan, tally: Tally) -> LinearFit:
        fit = LinearFit(state, plan, tally)
        solution = fit.solution
        if solution.rounding[-1] > _MOST_BLUR * solution.steps.pivots[-1]:
            tally.check_weights(plan)
        aliased = list(compress(solution.keys[:-1], ~solution.kept))
        if aliased:
            check_aliased(plan, tally, aliased, NARROW_EXTENDED)
        return fit


def _is_ridge(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf
