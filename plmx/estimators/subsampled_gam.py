"""The additive model that is fitted to a chosen subsample."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, cast

from plmx.arrays import Floats, Positions
from plmx.data.sources import Source
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError, check_choice, check_count
from plmx.estimators.gam import GAM
from plmx.estimators.plots import Names
from plmx.estimators.stream import State, Stream
from plmx.inference.subsample_fit import SubsampleFit
from plmx.passes.threads import serial_blas
from plmx.plotting.chosen_rows import draw_chosen, plotted_variables
from plmx.solvers.additive_state import AdditiveState
from plmx.solvers.selection_basis import BASES
from plmx.solvers.subsample import METHODS, Request, Selector
from plmx.solvers.subsample_state import SubsampleState, fit_subsample

POOL_ROWS = 2048


class SubsampledGAM(GAM):
    """Chooses rows as `select_rows` does, and fits a `GAM` to them.

    It is for when responses are costly, or when a few real rows must stand for all. For speed,
    fit `GAM` to all the rows. The arguments that are not listed are those of `GAM`.

    Parameters
    ----------
    n_rows
        How many rows to choose.
    method
        ``"orthogonal"`` or ``"variance"``, which for the Gaussian family use only the chosen rows'
        responses; ``"matched"``, which reproduces the fit to all rows; ``"leverage"``; or
        ``"uniform"``.
    pool
        The candidates that ``"orthogonal"`` and ``"variance"`` score at each step. None means all.
    basis
        What those two choose on: a ``"generous"`` basis, or the ``"model"``'s own.
    random_state
        Seeds the choice. The default is a fixed seed.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_rows: int = 1000,
        method: str = "orthogonal",
        pool: int | None = POOL_ROWS,
        basis: str = "generous",
        family: str = "gaussian",
        link: str | None = None,
        criterion: str = "reml",
        knots: Any = None,
        sp: Any = None,
        theta: float | None = None,
        power: float | None = None,
        max_iter: int = 200,
        smooth: Any = None,
        weights: str | None = None,
        cov_type: str = "classical",
        cluster: str | None = None,
        missing: str = "drop",
        n_threads: int | None = None,
        progress: bool | None = None,
        random_state: int | None = None,
    ) -> None:
        super().__init__(
            formula,
            family=family,
            link=link,
            criterion=criterion,
            knots=knots,
            sp=sp,
            theta=theta,
            power=power,
            max_iter=max_iter,
            smooth=smooth,
            weights=weights,
            cov_type=cov_type,
            cluster=cluster,
            missing=missing,
            n_threads=n_threads,
            progress=progress,
            random_state=random_state,
        )
        self.n_rows = n_rows
        self.method = method
        self.pool = pool
        self.basis = basis

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose rows from any source, and fit to them.

        If a chosen row has no response, rows are chosen again among those that have one.
        """
        source, stream = self._opened(X, y, sample_weight)
        with self._progress_bar(source) as on_rows, source.repeated(on_rows) as source, serial_blas:
            stream, _ = self._centred(stream, source)
            state = fit_subsample(self._selector(source, stream, on_rows))
        stream = replace(
            stream, state=cast(State, state), tally=state.chosen, absorbed=state.chosen
        )
        self._solved(stream)
        self._stream = stream
        return self

    def plot_rows(self, X: Any, variables: Names = None, ax: Any = None) -> Any:
        """Draw the chosen rows among those of X, which must be the rows that `fit` was given.

        `variables` are one or two predictors. The default is the first two, with smooths first.
        """
        plan, fit = self._fitted.plan, self._subsample
        slots = plotted_variables(plan, variables)
        rows = self._predictor_sample(X, fit.selection.rows)
        return draw_chosen(ax, plan, slots, rows, fit.selection)

    @property
    def rows_(self) -> Positions:
        """The chosen rows' positions in the table, counted from 0 with dropped rows included."""
        return self._subsample.selection.rows.copy()

    @property
    def row_weights_(self) -> Floats:
        """The factors by which the fit multiplied the chosen rows' weights."""
        return self._subsample.selection.weights.copy()

    @property
    def s_value_(self) -> float:
        """How orthogonal a greedy method left the columns, from 0 to 1. NaN for other methods."""
        return self._subsample.selection.s_value

    @property
    def distance_(self) -> float:
        """How far a matched fit is from the full fit on the link scale. NaN for other methods."""
        return self._subsample.distance

    @property
    def _subsample(self) -> SubsampleFit:
        return cast(SubsampleFit, self._fit)

    def _selector(
        self, source: Source, stream: Stream, on_rows: Callable[[int], object] | None = None
    ) -> Selector:
        check_choice("method", self.method, METHODS)
        check_choice("basis", self.basis, BASES)
        pool = None if self.pool is None else check_count("pool", self.pool, 1)
        request = Request(check_count("n_rows", self.n_rows, 1), self.method, pool, self.basis)
        settings = cast(AdditiveState, stream.state).settings
        return Selector(stream.plan, settings, request, source, self._threads(), on_rows)

    def _in_one_pass(self, stream: Stream) -> Stream:
        raise PlmxError(
            "Choosing rows needs all of them at once, so there is no partial_fit or merge."
        )

    def _solve(self, state: AdditiveState, plan: Plan, tally: Tally) -> SubsampleFit:
        return SubsampleFit(cast(SubsampleState, state))
