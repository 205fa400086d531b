"""The kernel partially linear model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.sources import Source
from plmx.data.tables import Table
from plmx.design.plan import MAX_COLUMNS, Plan
from plmx.design.reading import read_block
from plmx.design.tally import Tally
from plmx.errors import (
    PlmxError,
    ResolutionError,
    TooFewRowsError,
    check_choice,
    check_count,
    suggestion,
)
from plmx.estimators.base import Estimator
from plmx.estimators.one_smooth import axis_values, check_one_smooth
from plmx.estimators.spares import Streams
from plmx.estimators.stream import State, Stream
from plmx.formula.terms import Variable
from plmx.inference.kernel_fit import KernelFit
from plmx.passes.local import CHUNK_ROWS
from plmx.plotting import canvas
from plmx.plotting.bandwidth import STEPS, draw_criterion
from plmx.solvers.bandwidth import RULES, Criteria, Selection
from plmx.solvers.blockwise import LEAST_BLOCK, Blockwise
from plmx.solvers.curve import Bandwidth
from plmx.solvers.deferred import most_moments
from plmx.solvers.kernel_plm import Method, Settings
from plmx.solvers.pooled import Exact, Pooled
from plmx.solvers.robinson import free_keys
from plmx.summaries.cells import feature_count

# By number of smooth variables: the cells an axis, and the rows that are absorbed at once.
_CELLS = {1: 8192, 2: 256}
_BATCH_ROWS = {1: 4096, 2: 32768}
# Waiting rows may take up one part in this many of a large summary's memory.
_WAITING_SHARE = 16
_MOST_WAITING = 1 << 15
# The most that `fit` raises the cells an axis to by itself.
_MOST_CELLS = {1: 1 << 19, 2: 2048}
_MOST_STATE_BYTES = 2 << 30
_MOST_EXACT_ROWS = 200_000
_MOST_DENSE_COLUMNS = 500


class OnlinePLM(Estimator):
    """y = x'beta + g(z) + e, with g estimated by a Gaussian kernel (Robinson, 1988).

    Parameters
    ----------
    formula
        Linear terms and one smooth, as in ``y ~ x + s(z)``, ``y ~ x + s(z1, z2)`` or np's
        ``y ~ x | z``. Without one, call ``fit(X, y)``.
    degree
        1 for a local line, 0 for a local constant.
    bandwidth
        ``"gcv"``, ``"cv"`` (leave one out) or ``"plugin"``; or the kernel's standard deviation,
        as a number, one number an axis, or a mapping. A mapping's keys are either the smooth
        variables, or the response and every linear term, which are then smoothed as np does.
    method
        ``"pooled"`` keeps a bounded summary and smooths all rows together, in one or two
        variables. ``"exact"`` keeps every row. ``"blockwise"`` smooths each block alone.
    density_weighted
        Weight each row by the squared density of z when estimating beta. ``"blockwise"`` always
        does.
    max_cells
        The most cells along an axis in the pooled summary: 8,192 for one smooth variable and 256
        for two. Left at None, `fit` raises it if the data needs that and can be read again.
    smooth
        With no formula, the smooth columns by name or position. The default is the last column.
    weights
        A column of precision weights, as in R's ``lm``.
    cov_type
        ``"classical"``, ``"hc0"`` to ``"hc3"``, or ``"cluster"``.
    cluster
        The column that names each row's cluster.
    missing
        ``"drop"`` rows with a missing value in a used column, or ``"raise"``.
    n_threads
        The default is every core. Results do not depend on it.
    progress
        Whether to show a progress bar. The default shows one for long work in a terminal.
    """

    _joint_smooth = True

    def __init__(
        self,
        formula: str | None = None,
        *,
        degree: int = 1,
        bandwidth: Any = "gcv",
        method: str = "pooled",
        density_weighted: bool = False,
        max_cells: int | None = None,
        smooth: Any = None,
        weights: str | None = None,
        cov_type: str = "classical",
        cluster: str | None = None,
        missing: str = "drop",
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.formula = formula
        self.degree = degree
        self.bandwidth = bandwidth
        self.method = method
        self.density_weighted = density_weighted
        self.max_cells = max_cells
        self.smooth = smooth
        self.weights = weights
        self.cov_type = cov_type
        self.cluster = cluster
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress

    @property
    def bandwidth_(self) -> Floats:
        """The bandwidth on each axis. For ``"blockwise"``, the geometric mean over blocks."""
        return cast(KernelFit, self._fit).solution.bandwidth.copy()

    def bandwidth_criterion(self, bandwidth: Any, criterion: str | None = None) -> float:
        """The GCV or leave-one-out (``"cv"``) mean squared error at any bandwidth.

        The default is ``"cv"`` for a model that chose its bandwidth by it, and else ``"gcv"``.
        """
        criteria, criterion = self._criteria(criterion)
        given = _read_bandwidth(bandwidth, self._fitted.plan)
        if isinstance(given, str) or given.by_term:
            raise PlmxError(f"A criterion needs one number for each axis, not {bandwidth!r}.")
        h = given.common
        if (h < criteria.sample.finest).any():
            raise ResolutionError(f"The cells resolve no bandwidth under {criteria.sample.finest}.")
        return criteria.cv(h) if criterion == "cv" else criteria.gcv(h)

    def bandwidth_path(self, criterion: str | None = None) -> pd.DataFrame:
        """The `criterion` as the `bandwidth` of each `variable` in turn moves about its value."""
        finest, plan = self._criteria(criterion)[0].sample.finest, self._fitted.plan
        rows = []
        for axis, label in enumerate(plan.labels(plan.smooths[0])):
            h = self.bandwidth_
            for own in h[axis] * STEPS[h[axis] * STEPS >= finest[axis]]:
                h[axis] = own
                rows.append((label, own, self.bandwidth_criterion(h, criterion)))
        return pd.DataFrame(rows, columns=["variable", "bandwidth", "criterion"])

    def plot_bandwidth(self, criterion: str | None = None, ax: Any = None) -> Any:
        """Draw `bandwidth_path`, with a panel for each variable."""
        path, name = self.bandwidth_path(criterion), self._criteria(criterion)[1]
        y_name = f"{'GCV' if name == 'gcv' else 'Leave-one-out'} mean squared error"
        axes = canvas.panels(ax, len(self.bandwidth_))
        by_variable = path.groupby("variable", sort=False)
        for panel, used, (label, own) in zip(axes, self.bandwidth_, by_variable, strict=True):
            h, values = own[["bandwidth", "criterion"]].to_numpy().T
            draw_criterion(panel, h, values, used, f"Bandwidth for {label}", y_name)
        return canvas.returned(axes)

    def _criteria(self, criterion: str | None) -> tuple[Criteria, str]:
        criteria = cast(KernelFit, self._fit).solution.criteria
        state = cast(Method, self._fitted.state)
        criterion = criterion or ("cv" if state.settings.bandwidth == "cv" else "gcv")
        check_choice("criterion", criterion, ("gcv", "cv"))
        if criteria is None:
            raise PlmxError('method="blockwise" keeps nothing from which to compute a criterion.')
        if criterion == "cv" and isinstance(state, Pooled) and not state.products:
            raise PlmxError('The pooled summary holds what "cv" needs only with bandwidth="cv".')
        return criteria, criterion

    def _default_smooth(self, table: Table) -> Sequence[Any]:
        return [-1]

    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        check_choice("method", self.method, ("pooled", "blockwise", "exact"))
        check_choice("degree", self.degree, (0, 1))
        check_choice("density_weighted", self.density_weighted, (False, True))
        check_one_smooth(
            plan, "OnlinePLM", "It is a kernel smooth, and bandwidth= sets its smoothness."
        )
        n_axes = len(plan.smooths[0])
        bandwidth = _read_bandwidth(self.bandwidth, plan)
        settings = Settings(int(self.degree), bandwidth, bool(self.density_weighted), self.cov_type)
        if self.method == "blockwise":
            return replace(plan, max_columns=_MOST_DENSE_COLUMNS), Blockwise(settings), LEAST_BLOCK
        if self.method == "exact":
            plan = replace(plan, max_columns=_MOST_DENSE_COLUMNS, max_rows=_MOST_EXACT_ROWS)
            return plan, Exact(settings), _BATCH_ROWS[1]
        if n_axes > 2:
            raise PlmxError(
                f"{plan.terms.smooths[0].label} has {n_axes} variables, and the pooled method "
                'takes one or two. Use method="exact" or method="blockwise".'
            )
        cap = (
            _CELLS[n_axes]
            if self.max_cells is None
            else check_count("max_cells", self.max_cells, 8)
        )
        state = Pooled(settings, cap)
        return replace(plan, max_columns=_most_columns(state, n_axes)), state, _BATCH_ROWS[n_axes]

    def _fit_repeatable(self, empty: Stream, absorb: Callable[[Stream], Stream]) -> Stream:
        """Read the rows again with more cells until they resolve the bandwidth."""
        stream, n_axes = absorb(empty), len(empty.plan.smooths[0])
        while isinstance(state := empty.state, Pooled):
            try:
                with suppress(TooFewRowsError):
                    stream = _with_choice(stream, cast(KernelFit, self._solved(stream)))
                break
            except ResolutionError:
                growth = 4 if n_axes == 1 else 2
                fits = cast(Pooled, stream.state).n_bytes < _MOST_STATE_BYTES // 16
                if self.max_cells is not None or state.cap >= _MOST_CELLS[n_axes] or not fits:
                    raise
                empty = replace(empty, state=replace(state, cap=growth * state.cap))
                stream = absorb(empty)
        return stream

    def _in_one_pass(self, stream: Stream) -> Stream:
        if not isinstance(stream.state, Pooled):
            return stream
        return _batched(stream, stream.state.n_bytes // 8, _MOST_WAITING)

    def _drained(
        self, empty: Stream, source: Source, on_rows: Callable[[int], object] | None
    ) -> Streams:
        """No row is left waiting, so batches may be longer than those of `partial_fit`."""
        usual, plan = empty.least_rows, empty.plan
        if isinstance(state := empty.state, Pooled):
            head = source.first.slice(0, min(usual, source.first.n_rows))
            # A fault in these rows is for the reading of their whole table to judge.
            with suppress(PlmxError):
                tally = read_block(plan, head).tally
                n_moments = most_moments(plan, tally, state.cap, state.products)
                empty = _batched(empty, n_moments, CHUNK_ROWS)
        streams = super()._drained(empty, source, on_rows)
        return tuple(replace(own, least_rows=usual) for own in streams)

    def _solve(self, state: Method, plan: Plan, tally: Tally) -> KernelFit:
        needed = len(free_keys(plan, tally)) + len(plan.smooths[0]) + 2
        if tally.n_obs < needed:
            raise TooFewRowsError(
                f"{plan.terms.text()!r} needs at least {needed:,} rows, and has {tally.n_obs:,}."
            )
        solution = state.solve(plan, tally, self._threads())
        return KernelFit(solution, state.settings, type(state).__name__.lower(), plan, tally)


def _batched(stream: Stream, n_moments: int, most_rows: int) -> Stream:
    """Each batch copies the summary, so rows wait until they are a fair share of its size.

    Robust errors write a batch's columns out, so their batches stay small.
    """
    n_rows = min(n_moments // (_WAITING_SHARE * len(stream.plan.variables)), most_rows)
    if n_rows <= stream.least_rows or cast(Pooled, stream.state).settings.robust:
        return stream
    return replace(stream, least_rows=n_rows)


def _with_choice(stream: Stream, fit: KernelFit) -> Stream:
    """Keep the bandwidth that a rule chose, so that a saved model need not search again."""
    state, solution = cast(Pooled, stream.state), fit.solution
    if state.settings.robust or not isinstance(state.settings.bandwidth, str):
        return stream
    unresolved = np.zeros(len(solution.bandwidth), dtype=bool)
    choice = Selection(Bandwidth(solution.bandwidth), unresolved, fit.tally.n_obs, solution.notes)
    stream = replace(stream, state=replace(state, pilot=choice))
    stream.solved.append(fit)
    return stream


def _most_columns(state: Pooled, n_axes: int) -> int:
    """The widest linear part whose summary stays within its limit with the default cells."""
    features = _MOST_STATE_BYTES // (8 * (4 * _CELLS[n_axes]) ** n_axes)
    most = features if not state.products else int((2 * features) ** 0.5)
    while feature_count(most, state.products) > features:
        most -= 1
    return min(most - 2, MAX_COLUMNS)


def _read_bandwidth(bandwidth: Any, plan: Plan) -> str | Bandwidth:
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, RULES)
        return bandwidth
    axes = plan.terms.smooths[0].variables
    if isinstance(bandwidth, pd.Series) and not isinstance(bandwidth.index, pd.RangeIndex):
        bandwidth = bandwidth.to_dict()
    if not isinstance(bandwidth, Mapping):
        return Bandwidth(axis_values("bandwidth", bandwidth, len(axes)))
    if any(_entry(bandwidth, [axis]) is not None for axis in axes):
        values = _entries(bandwidth, [[axis] for axis in axes])
        return Bandwidth(axis_values("bandwidth", values, len(axes)))
    terms = [[plan.variables[0]], *(term.variables for term in plan.terms.linear)]
    common, *rest = (
        axis_values("bandwidth", own, len(axes)) for own in _entries(bandwidth, terms, axes)
    )
    return Bandwidth(common, {term: h for term, h in enumerate(rest) if (h != common).any()})


def _entry(mapping: Mapping[Any, Any], term: Sequence[Variable]) -> str | None:
    """The key for a term: its label, or the one column that it is computed from."""
    columns = {column for variable in term for column in variable.columns}
    names = [":".join(variable.label for variable in term), *(columns if len(columns) == 1 else ())]
    return next((name for name in names if name in mapping), None)


def _entries(
    mapping: Mapping[Any, Any], terms: Sequence[Sequence[Variable]], also: Sequence[Variable] = ()
) -> list[Any]:
    labels = [":".join(variable.label for variable in term) for term in terms]
    keys = [_entry(mapping, term) for term in terms]
    for key in mapping:
        if key not in keys:
            known = labels + [variable.label for variable in also]
            raise PlmxError(f"bandwidth has a value for {key!r}. {suggestion(key, known)}")
    if None in keys:
        raise PlmxError(f"bandwidth has no value for {labels[keys.index(None)]!r}.")
    return [mapping[key] for key in keys]
