"""The results that every fitted estimator offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.sources import Source, one_table
from plmx.data.tables import Table
from plmx.design.blocks import Block
from plmx.design.matrix import CONSTANT
from plmx.design.plan import Plan
from plmx.design.reading import read_new_rows
from plmx.errors import check_choice
from plmx.estimators.inputs import with_extras
from plmx.estimators.stream import Stream
from plmx.inference.coefficients import critical_value
from plmx.inference.effects import partial_effect
from plmx.inference.fit import Fit
from plmx.inference.hypotheses import FTest, wald_test
from plmx.inference.summary import Summary
from plmx.passes.local import CHUNK_ROWS
from plmx.passes.threads import ordered_map


class Results(ABC):
    """Tables and predictions, built from a stream and its solved fit."""

    @property
    @abstractmethod
    def _fitted(self) -> Stream: ...

    @abstractmethod
    def _solved(self, stream: Stream) -> Fit: ...

    @abstractmethod
    def _threads(self) -> int: ...

    @property
    def _fit(self) -> Fit:
        return self._solved(self._fitted)

    @property
    def n_obs_(self) -> int:
        """The number of rows used."""
        return self._fitted.tally.n_obs

    @property
    def n_dropped_(self) -> int:
        """The number of rows dropped for a missing value."""
        return self._fitted.tally.n_dropped

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.input_names)

    @property
    def converged_(self) -> bool:
        return self._fit.converged

    @property
    def coef_(self) -> Floats:
        """The estimates of `coef_table()` without the intercept. An aliased one is NaN."""
        coefficients = self._fit.coefficients
        return coefficients.estimate[int(CONSTANT in coefficients.keys) :].copy()

    @property
    def intercept_(self) -> float:
        coefficients = self._fit.coefficients
        return float(coefficients.estimate[0]) if CONSTANT in coefficients.keys else 0.0

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, t test and confidence interval."""
        return self._fit.coefficients.table(level)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        coefficients = self._fit.coefficients
        names = list(coefficients.names)
        return pd.DataFrame(coefficients.covariance.copy(), index=names, columns=names)

    def wald_test(self, hypothesis: Any, value: Any = None) -> FTest:
        """Test linear restrictions on the coefficients, with the model's covariance type.

        `hypothesis` is text such as ``"x1 = x2, 2*g[b] = 1"``, a term whose coefficients are all to
        be zero, a list of those, or a matrix R for R coefficients = `value`.
        """
        return wald_test(self._fit.coefficients, self._fitted.plan, hypothesis, value)

    def smooth_table(self) -> pd.DataFrame:
        """Each smooth with its effective degrees of freedom, its smoothness and its test."""
        return self._fit.smooth_table()

    def summary(self) -> Summary:
        """The whole fit, to print or to show in a notebook."""
        return Summary.of(self._fit, self._fitted.plan, self._fitted.tally)

    def partial_effect(
        self,
        term: str,
        at: Any = None,
        derivative: int | str = 0,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """A term's contribution to the mean, with a pointwise band.

        `at` is a table, or the values of a term's only variable; the default spans the fitted
        range. `derivative` is 1 for the slope, or a variable's name if the term has several.
        A `simultaneous` band holds a whole smooth at once.
        """
        return partial_effect(
            self._fit, self._fitted.plan, term, at, derivative, level, simultaneous
        )

    def predict(self, X: Any, unseen: str = "raise") -> Floats:
        """The mean response of each row, or NaN where a predictor is missing.

        A factor level that the fit never saw is an error, or gives NaN with `unseen="nan"`.
        """
        return self._by_row(X, unseen, lambda block: [self._mean(block)], 1)[0]

    def predict_blocks(self, X: Any, **options: Any) -> Iterator[Floats]:
        """`predict` for each table or batch of a source in turn, with only that one in memory.

        Rows are counted from the start of each in error messages.
        """
        stream = self._fitted
        source = Source(X, stream.array_names).using(stream.plan.columns(1, False, False))
        return (self.predict(table, **options) for table in source.batches())

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "mean", unseen: str = "raise"
    ) -> pd.DataFrame:
        """Predictions with intervals for the mean, or with `kind="observation"` for a new response.

        A new response is taken to have the mean weight of the fitted rows.
        """
        return self._interval_table(X, level, kind, unseen, type(self._fit).intervals)

    def _interval_table(
        self, X: Any, level: float, kind: str, unseen: str, intervals: Callable[..., list[Floats]]
    ) -> pd.DataFrame:
        check_choice("kind", kind, ("mean", "observation"))
        fit, plan = self._fit, self._fitted.plan
        critical_value(level, fit.coefficients.df)

        def lines(block: Block) -> list[Floats]:
            return intervals(fit, block, _offset(block, plan), level, kind)

        most_rows = fit.chunk_rows(2 + sum(self._fitted.tally.widths(plan))) or CHUNK_ROWS
        return pd.DataFrame(
            self._by_row(X, unseen, lines, 4, most_rows).T,
            index=X.index if isinstance(X, pd.DataFrame) else None,
            columns=["estimate", "se", "lower", "upper"],
            copy=False,
        )

    def residuals(self, X: Any, y: Any = None) -> Floats:
        """The response less its prediction, or NaN where a value is missing."""

        def lines(block: Block) -> list[Floats]:
            return [self._fit.observed(block) - self._mean(block)]

        return self._by_row(self._with_response(X, y), "raise", lines, 1, first_slot=0)[0]

    def _with_response(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        if y is None and sample_weight is None:
            return X
        table = one_table(X, self._fitted.array_names)
        return with_extras(table, self._fitted.plan, y, sample_weight)

    def _predictor(self, block: Block) -> Floats:
        own, offset = self._fit.mean(block.predictors()), _offset(block, self._fitted.plan)
        return own if offset is None else own + offset

    def _mean(self, block: Block) -> Floats:
        return self._fit.response(self._predictor(block))

    def _by_row(
        self,
        X: Any,
        unseen: str,
        lines: Callable[[Block], list[Floats]],
        n_lines: int,
        most_rows: int = CHUNK_ROWS,
        first_slot: int = 1,
        weighted: bool = False,
    ) -> Floats:
        """Compute lines of values for new rows, with NaN for the rows that cannot have them."""
        check_choice("unseen", unseen, ("raise", "nan"))
        stream = self._fitted
        tally = self._solved(stream).tally
        slots = range(first_slot, len(stream.plan.variables))
        outputs: list[Floats] = []

        def chunks() -> Iterator[tuple[int, Table, Floats]]:
            first_row = 0
            columns = stream.plan.columns(first_slot, weighted, clustered=False)
            for table in Source(X, stream.array_names).using(columns):
                outputs.append(np.empty((n_lines, table.n_rows)))
                for start, own in table.chunks(most_rows):
                    yield first_row + start, own, outputs[-1][:, start : start + own.n_rows]
                first_row += table.n_rows

        def compute(chunk: tuple[int, Table, Floats]) -> None:
            first_row, table, out = chunk
            block, keep = read_new_rows(
                stream.plan, tally, table, slots, first_row, unseen == "raise", weighted
            )
            if keep is not None:
                out[:] = np.nan
            for line, values in zip(out, lines(block) if block.n_rows else (), strict=False):
                line[slice(None) if keep is None else keep] = values

        list(ordered_map(compute, chunks(), self._threads()))
        return outputs[0] if len(outputs) == 1 else np.hstack(outputs)


def _offset(block: Block, plan: Plan) -> Floats | None:
    return reduce(np.add, block.numbers(plan.offsets)) if plan.offsets else None
