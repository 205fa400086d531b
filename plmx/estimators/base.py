"""The base of every estimator: its arguments, and taking rows by fit, partial_fit and merge."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from tqdm.auto import tqdm

from plmx.data.sources import Source, one_table
from plmx.data.tables import Table
from plmx.design.origins import Origins, find_origins
from plmx.design.plan import Plan
from plmx.design.reading import LARGEST
from plmx.design.tally import Tally
from plmx.errors import (
    NotFittedError,
    PlmxError,
    TooFewRowsError,
    check_choice,
    check_count,
    warn_of_convergence,
)
from plmx.estimators.inputs import extra_columns, model_terms, with_extras
from plmx.estimators.plots import Plots
from plmx.estimators.saving import RUN_PARAMETERS, Saving
from plmx.estimators.scoring import Scoring
from plmx.estimators.spares import Streams, added, is_settled, joined
from plmx.estimators.stream import State, Stream
from plmx.formula.terms import Variable
from plmx.inference.coefficients import as_written
from plmx.inference.covariance import check_covariance
from plmx.inference.fit import Fit
from plmx.passes.local import CHUNK_ROWS
from plmx.passes.spread import pass_over
from plmx.passes.threads import serial_blas, thread_count


class Estimator(Plots, Scoring, RegressorMixin, Saving):
    """A subclass says how to summarise rows (`_start`) and how to solve the summary (`_solve`).

    Its constructor takes `formula` and any of the shared arguments below, and only stores them.
    """

    formula: str | None = None
    smooth: Any = None
    weights: str | None = None
    cov_type: str = "classical"
    cluster: str | None = None
    missing: str = "drop"
    n_threads: int | None = None
    progress: bool | None = None
    random_state: int | None = None
    # Whether the columns in `smooth` make one joint smooth, or one smooth each.
    _joint_smooth: ClassVar[bool] = False
    # Whether `fit` solves at once, so that it is what warns.
    _solves_in_fit: ClassVar[bool] = False
    # Whether rows are summed in plain doubles, and the fit is the same from any origin.
    _plain_sums: ClassVar[bool] = True
    _stream: Stream

    @abstractmethod
    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        """Check the arguments and the terms.

        Returns the plan with this model's limits, its state with no rows, and the number of rows
        that is worth absorbing at once.
        """

    @abstractmethod
    def _solve(self, state: Any, plan: Plan, tally: Tally) -> Fit: ...

    def _fit_repeatable(self, empty: Stream, absorb: Callable[[Stream], Stream]) -> Stream:
        """Fit to rows that can be read again, by calling `absorb` on an empty stream."""
        stream = absorb(empty)
        if self._solves_in_fit:
            # With too few rows, more may yet come.
            with suppress(TooFewRowsError):
                self._solved(stream)
        return stream

    def _in_one_pass(self, stream: Stream) -> Stream:
        """Ready a stream for rows that cannot be read again, or say why it cannot take them."""
        return stream

    def _needs_passes(self, stream: Stream) -> bool:
        """Whether `fit` must copy to disk the rows that it cannot read again."""
        try:
            self._in_one_pass(stream)
        except PlmxError:
            return True
        return False

    def _default_smooth(self, table: Table) -> Sequence[Any]:
        """The smooth columns, if neither a formula nor `smooth` lists them."""
        return ()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table, an iterable of tables, a query or a Dask frame. Earlier rows go.

        `y` and `sample_weight` go beside a single table. With a formula, the response may be a
        column of X. Rows are counted from 0 in error messages.
        """
        source, stream = self._opened(X, y, sample_weight)
        with self._progress_bar(source) as on_rows:
            if source.repeatable or self._needs_passes(stream):
                with source.repeated(on_rows) as tables:
                    streams = self._repeated(stream, tables, on_rows)
            else:
                streams = self._drained(self._in_one_pass(stream), source, on_rows)
        return self._holding(streams)

    def _repeated(
        self, empty: Stream, tables: Source, on_rows: Callable[[int], object] | None
    ) -> Streams:
        n_threads = self._threads()
        empty, others = self._centred(empty, tables)
        streams = [self._fit_repeatable(empty, lambda own: own.absorb(tables, n_threads, on_rows))]
        if not others:
            return tuple(streams)
        # A model that cannot merge has no use for spares.
        with suppress(PlmxError):
            self._in_one_pass(empty)
            spares = [self._like(empty, own).absorb(tables, n_threads) for own in others]
            streams += map(self._in_one_pass, spares)
        return tuple(streams)

    def _drained(
        self, empty: Stream, source: Source, on_rows: Callable[[int], object] | None
    ) -> Streams:
        streams: Streams = (empty,)
        tables, n_threads = iter(source), self._threads()
        while not (self._is_settled(streams) or (table := next(tables, None)) is None):
            streams = added(streams, table, self._reopened, n_threads)
            if on_rows is not None:
                on_rows(table.n_rows)
        return tuple(own.drained(tables, source.is_query, n_threads, on_rows) for own in streams)

    def _centred(self, empty: Stream, tables: Source) -> tuple[Stream, list[Origins]]:
        """An empty stream about the origins that these rows need, and the origins for spares."""
        if not self._plain_sums:
            return empty, []
        plan, n_threads = empty.plan, self._threads()
        found = find_origins(
            plan, tables, lambda: pass_over(plan, tables, n_threads=n_threads).count()
        )
        return (self._like(empty, found[0]) if found else empty), found[1:]

    def _is_settled(self, streams: Streams) -> bool:
        return not self._plain_sums or is_settled(streams)

    def _holding(self, streams: Streams) -> Self:
        self.__dict__.update(_stream=streams[0], _spares=streams[1:])
        return self

    def _opened(self, X: Any, y: Any, sample_weight: Any) -> tuple[Source, Stream]:
        """The tables that `fit` was given, and an empty stream for them."""
        source = Source(X)
        stream = self._open(source.first, y is not None)
        source = source.with_vectors(extra_columns(source.first, stream.plan, y, sample_weight))
        return source.using(stream.plan.columns()), stream

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a block of rows. If this raises, the model is as it was.

        Error messages count rows from the start of the stream.
        """
        stream, table = self._continuing(X, y, sample_weight)
        if self._is_settled(streams := (stream, *self._spares)):
            self._stream = stream.add(table, self._threads())
            return self
        return self._holding(added(streams, table, self._reopened, self._threads()))

    def _continuing(self, X: Any, y: Any, sample_weight: Any) -> tuple[Stream, Table]:
        """The stream that a block will change, and the block as one table."""
        if self.__sklearn_is_fitted__():
            stream = self._stream
            self._check_parameters(stream, "were changed since this model began")
            table = one_table(X, stream.array_names)
        else:
            table = one_table(X)
            stream = self._open(table, y is not None)
        return self._in_one_pass(stream), with_extras(table, stream.plan, y, sample_weight)

    def merge(self, other: "Estimator") -> Self:
        """Add the rows that another model has seen. It must have the same arguments."""
        if type(other) is not type(self):
            raise PlmxError(f"{type(self).__name__} cannot merge with {type(other).__name__}.")
        if not other.__sklearn_is_fitted__():
            return self
        self._check_parameters(other._stream, "differ between the two models", but="formula")
        if self.__sklearn_is_fitted__():
            self._check_parameters(self._stream, "were changed since this model began")
            own = self._stream
        else:
            own = self._like(other._stream)
        if own.plan.terms != other._stream.plan.terms:
            raise PlmxError(
                f"The two models differ in their terms: {own.plan.terms.text()!r} and "
                f"{other._stream.plan.terms.text()!r}."
            )
        ours = self._in_one_pass(own), *self._spares
        theirs = other._in_one_pass(other._stream), *other._spares
        if not self._plain_sums:
            return self._holding((ours[0].merge(theirs[0], self._threads()),))
        return self._holding(joined(ours, theirs, self._reopened, self._threads()))

    def _like(self, stream: Stream, origins: Origins = ()) -> Stream:
        """An empty stream for the same columns."""
        columns = [own.label for s in stream.plan.terms.smooths for own in s.variables]
        return self._open_for(stream.input_names, stream.array_names, True, columns, origins)

    def _reopened(self, stream: Stream, origins: Origins) -> Stream:
        return self._in_one_pass(self._like(stream, origins))

    def _open(self, table: Table, has_y: bool) -> Stream:
        by_position = table.positional or self.formula is None
        columns = self._default_smooth(table) if self.formula is self.smooth is None else ()
        array_names = table.names if by_position else None
        return self._open_for(table.names, array_names, has_y, columns)

    def _open_for(
        self,
        names: tuple[str, ...],
        array_names: tuple[str, ...] | None,
        response: Variable | bool,
        default_smooth: Sequence[Any] = (),
        origins: Origins = (),
    ) -> Stream:
        check_choice("missing", self.missing, ("drop", "raise"))
        check_covariance(self.cov_type, self.cluster)
        if not (self.weights is None or isinstance(self.weights, str)):
            raise PlmxError("weights= names a column. Pass an array to fit, as sample_weight=.")
        if self.formula is not None and self.smooth is not None:
            raise PlmxError("Give either a formula or smooth=, not both.")
        columns = default_smooth if self.smooth is None else self.smooth
        columns = list(columns) if np.ndim(columns) else [columns]
        smooths = [columns] if self._joint_smooth and columns else [[own] for own in columns]
        cluster = None if self.cluster is None else str(self.cluster)
        terms = model_terms(self.formula, smooths, names, (self.weights, cluster), response)
        plan = Plan.of(terms, self.weights, cluster, self.missing == "drop")
        plan, state, least_rows = self._start(replace(plan, origins=origins) if origins else plan)
        parameters = self.get_params(deep=False)
        kept = {
            name: deepcopy(own) for name, own in parameters.items() if name not in RUN_PARAMETERS
        }
        return Stream(plan, state, least_rows, kept, names, array_names, plan.plain_columns())

    def _check_parameters(self, stream: Stream, problem: str, but: str | None = None) -> None:
        changed = [
            name
            for name, value in stream.parameters.items()
            if (own := getattr(self, name)) is not value and name != but and not _same(own, value)
        ]
        if changed:
            raise PlmxError(
                f"The arguments {', '.join(changed)} {problem}. To start afresh, call fit."
            )

    def _threads(self) -> int:
        return thread_count(self.n_threads)

    def _seed(self) -> int:
        """With no `random_state`, the seed is 0, so that a fit can be repeated."""
        if self.random_state is None:
            return 0
        if isinstance(self.random_state, np.random.Generator | np.random.RandomState):
            return int.from_bytes(self.random_state.bytes(4))
        return check_count("random_state", self.random_state, 0)

    @contextmanager
    def _progress_bar(self, source: Source) -> Iterator[Callable[[int], object] | None]:
        """By default a bar appears only in a terminal or notebook, and after two seconds."""
        if self.progress is None:
            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            wanted = watched and not (source.single and source.first.n_rows <= CHUNK_ROWS)
        else:
            wanted = self.progress
        if not wanted:
            yield None
            return
        delay = 0 if self.progress else 2
        with tqdm(unit=" rows", unit_scale=True, delay=delay, leave=False) as bar:
            yield bar.update

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "drop"
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @property
    def _fitted(self) -> Stream:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit first."
            )
        if self._stream.clean:
            self._stream = self._stream.settled()
        return self._stream

    def _solved(self, stream: Stream) -> Fit:
        """The fit, which is solved once. Waiting rows go into a copy, so asking changes nothing."""
        if not stream.solved:
            if self._plain_sums:
                stream.tally.check_weights(stream.plan)
            try:
                stream.check_rows()
                state = stream.flushed(self._threads()).state
                with serial_blas:
                    fit = self._solve(state, stream.plan, stream.tally)
            except TooFewRowsError as error:
                raise TooFewRowsError(f"{error}{stream.tally.shortage(stream.plan)}") from None
            if self._plain_sums:
                fit.coefficients = as_written(fit.coefficients, stream.plan, fit.tally)
            if fit.mean_weight < 1 / LARGEST and self.cov_type != "classical":
                raise PlmxError(
                    "The weights are too small to be squared. Multiply them by a constant."
                )
            for problem in fit.problems():
                warn_of_convergence(problem)
            stream.solved.append(fit)
        return stream.solved[0]


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, str | int):
        return isinstance(second, str | int | float) and first == second
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    floats = all(np.asarray(own).dtype.kind == "f" for own in (first, second))
    return np.array_equal(first, second, equal_nan=floats)
