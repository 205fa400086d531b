"""The coefficients of a model as it reads more and more of a source."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from plmx.design.plan import Plan
from plmx.errors import PlmxError, check_count
from plmx.inference.coefficients import critical_value
from plmx.inference.fit import Fit

if TYPE_CHECKING:
    from plmx.estimators.base import Estimator


def coefficient_path(
    estimator: "Estimator", X: Any, y: Any, sample_weight: Any, n_points: int, level: float
) -> tuple[pd.DataFrame, "Estimator"]:
    """The path, and a copy of the estimator that has read every row."""
    n_points = check_count("n_points", n_points, 1)
    critical_value(level, 1.0)
    source, stream = estimator._opened(X, y, sample_weight)
    plan, model = stream.plan, clone(estimator)
    # A copy on disk has only the used columns, in which a dot or a position would mean others.
    model.formula, model.smooth, model.progress = plan.terms.text(), None, False
    # Robust errors in one pass refuse a stream that drifts, which is what a path is to show.
    in_one_pass = model.cov_type == "classical" and not model._needs_passes(stream)
    points: list[tuple[int, pd.DataFrame, list[set[int]], dict[int, Any]]] = []
    with source.repeated() as tables:
        n_rows = tables.count_rows()
        stops = np.unique(np.arange(n_points + 1) * n_rows // n_points).tolist()
        unread, rest, n_read = iter(tables), tables.first.slice(0, 0), 0
        for stop in stops[1:] or [0]:
            while in_one_pass and n_read < stop:
                table = rest if rest.n_rows else next(unread)
                count = min(table.n_rows, stop - n_read)
                model.partial_fit(table.slice(0, count))
                rest, n_read = table.slice(count, table.n_rows), n_read + count
            try:
                if not in_one_pass:
                    model.fit(tables.head(stop))
                fit = model._fit
            except PlmxError:
                # The first rows may not determine a fit. Any other fault recurs at the end.
                if stop == n_rows:
                    raise
                continue
            points.append((stop, fit.coefficients.table(level), _terms(fit, plan), _baselines(fit)))

    parts, (_, last, _, baselines) = [], points[-1]
    for stop, table, terms, earlier in points:
        moved = {slot for slot, own in earlier.items() if own != baselines.get(slot)}
        shifted = [set(term) for term in plan.linear if moved.intersection(term)]
        comparable = [not any(own <= other for other in shifted) for own in terms]
        table = table.loc[comparable, ["estimate", "se", "lower", "upper"]].reindex(last.index)
        parts.append(table.rename_axis("name").reset_index().assign(rows=stop))
    path = pd.concat(parts, ignore_index=True)
    return path[["rows", *path.columns[:-1]]], model


def _terms(fit: Fit, plan: Plan) -> list[set[int]]:
    """Each coefficient's variables. It changes meaning with the baseline of any term above it."""
    return [set(plan.linear[term] if term >= 0 else ()) for term, _ in fit.coefficients.keys]


def _baselines(fit: Fit) -> dict[int, Any]:
    return {slot: own.ordered()[0] for slot, own in fit.tally.levels.items()}
