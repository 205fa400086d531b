"""The score by which scikit-learn compares models."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from plmx.arrays import Floats
from plmx.data.columns import as_numbers, read_column
from plmx.data.sources import Source
from plmx.design.blocks import Block
from plmx.errors import PlmxError
from plmx.estimators.predictions import mean
from plmx.estimators.results import Results
from plmx.inference.fit import Fit


class Scoring(Results):
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R-squared on the scale of `predict`, over the rows that have no missing value.

        With no `y`, the response is the formula's. A labelled one counts as 0 or 1.
        """
        # Once, since a look at an iterator's columns takes its first table.
        X = Source(X, self._fitted.array_names)
        if y is None or self._reads_response(X, y):
            both = self._by_row(X, "raise", _both, ("observed", "mean"), y=y, first_slot=0)
            observed, predicted = np.asarray(both).T
        else:
            predicted = np.asarray(self.predict(X))
            observed = _vector("y", y, len(predicted))
        weights = np.ones(len(observed))
        if sample_weight is not None:
            weights = _vector("sample_weight", sample_weight, len(observed))
        used = ~np.isnan(observed + predicted + weights)
        if not used.any():
            raise PlmxError("There are no complete rows to score.")
        return float(r2_score(observed[used], predicted[used], sample_weight=weights[used]))

    def _reads_response(self, source: Source, y: Any) -> bool:
        """Whether `y` holds labels, or must agree with what the formula computes from X."""
        stream = self._fitted
        response = stream.plan.variables[0]
        if response.is_column:
            levels = stream.tally.levels.get(0)
            # Zeros and ones stand for themselves, unless they are the labels.
            return levels is not None and not set(np.ravel(y).tolist()) <= {0, 1} - levels.seen
        return set(response.columns) <= set(source.first.names)


def _both(fit: Fit, block: Block, offset: Floats | None) -> list[Floats]:
    return [fit.observed(block), *mean(fit, block, offset)]


def _vector(name: str, values: Any, n_rows: int) -> Floats:
    numbers = as_numbers(name, read_column(name, np.ravel(values)))
    if len(numbers) != n_rows or np.isinf(numbers).any():
        raise PlmxError(f"{name} must hold a finite number for each of the {n_rows:,} rows.")
    return numbers
