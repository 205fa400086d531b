"""The results that every fitted estimator offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from plmx.arrays import Floats
from plmx.data.sources import Source
from plmx.design.matrix import CONSTANT
from plmx.errors import check_choice
from plmx.estimators import predictions
from plmx.estimators.inputs import extra_columns
from plmx.estimators.stream import Stream
from plmx.inference.coefficients import critical_value
from plmx.inference.effects import partial_effect
from plmx.inference.fit import Fit
from plmx.inference.hypotheses import FTest, wald_test
from plmx.inference.summary import Summary
from plmx.passes.local import CHUNK_ROWS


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
        """The number of columns that the model was given, as in scikit-learn."""
        return len(self._fitted.input_names)

    @property
    def converged_(self) -> bool:
        """Whether the fit converged. If not, the summary says why."""
        return self._fit.converged

    @property
    def coef_(self) -> Floats:
        """The estimates of `coef_table()` without the intercept. An aliased one is NaN."""
        coefficients = self._fit.coefficients
        return coefficients.estimate[int(CONSTANT in coefficients.keys) :].copy()

    @property
    def intercept_(self) -> float:
        """The intercept, or zero if the formula has none."""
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

    def summary(self, full: bool = False) -> Summary:
        """The whole fit, to print or to show in a notebook. Long tables are cut unless `full`."""
        return Summary.of(self._fit, self._fitted.plan, self._fitted.tally, full)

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

        A factor level that the fit never saw is an error, or gives NaN with `unseen="nan"`. For a
        Dask frame, the result is a lazy Dask series.
        """
        return self._by_row(X, unseen, predictions.mean)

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
        return self._by_row(
            X,
            unseen,
            partial(intervals, level=level, kind=kind),
            ("estimate", "se", "lower", "upper"),
            most_rows=fit.chunk_rows(2 + sum(self._fitted.tally.widths(plan))) or CHUNK_ROWS,
        )

    def residuals(self, X: Any, y: Any = None) -> Floats:
        """The response less its prediction, or NaN where a value is missing."""
        return self._by_row(X, "raise", predictions.residual, ("residual",), y=y, first_slot=0)

    def _new_rows(self, X: Any, y: Any = None, sample_weight: Any = None) -> Source:
        stream = self._fitted
        source = Source(X, stream.array_names)
        return source.with_vectors(extra_columns(source.first, stream.plan, y, sample_weight))

    def _by_row(
        self,
        X: Any,
        unseen: str,
        lines: predictions.Lines,
        names: tuple[str, ...] = ("estimate",),
        *,
        y: Any = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Any:
        """The `options` are the last fields of `ByRow`."""
        check_choice("unseen", unseen, ("raise", "nan"))
        stream = self._fitted
        fit, refuse = self._solved(stream), unseen == "raise"
        source = self._new_rows(X, y, sample_weight)
        by_row = predictions.ByRow(
            fit, stream.plan, lines, names, refuse, self._threads(), **options
        )
        return by_row.of(source, X.index if isinstance(X, pd.DataFrame) else None)
