"""Wald tests of linear hypotheses about the coefficients of any model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from plmx.arrays import Floats
from plmx.design.plan import Plan
from plmx.errors import PlmxError, suggestion
from plmx.formula.expressions import check_expression, evaluate
from plmx.formula.parser import parse
from plmx.formula.syntax import column_names
from plmx.inference.coefficients import Coefficients
from plmx.linalg import ordered_cholesky


def f_tail(statistic: float, df: float, residual_df: float) -> float:
    """The chance of a larger F. A known scale has infinite residual degrees of freedom."""
    if np.isinf(residual_df):
        return float(chdtrc(df, df * statistic))
    return float(fdtrc(df, residual_df, statistic))


@dataclass(frozen=True, slots=True)
class FTest:
    """An F statistic with `df` and `residual_df` degrees of freedom."""

    statistic: float
    df: int
    residual_df: float
    p_value: float

    @classmethod
    def of(cls, estimate: Floats, covariance: Floats, residual_df: float) -> "FTest":
        """Test that the estimate's mean is zero. NaN if its covariance is singular."""
        kept, factor = ordered_cholesky(covariance, 1e-12 * covariance.diagonal())
        statistic = np.nan
        if 0 < len(kept) == len(estimate):
            statistic = float(np.sum(np.linalg.solve(factor, estimate) ** 2)) / len(estimate)
        p_value = f_tail(statistic, len(estimate), residual_df)
        return cls(statistic, len(estimate), residual_df, p_value)

    @classmethod
    def along(cls, estimate: Floats, basis: Floats, coefficients: Coefficients) -> "FTest":
        """The same, for an estimate whose covariance is basis core basis'.

        A clustered covariance is noisy, so its statistic is referred as Hotelling's T^2 is.
        """
        covariance, q = basis @ coefficients.core @ basis.T, len(estimate)
        test = cls.of(estimate, covariance, coefficients.df)
        if coefficients.clusters is None or np.isnan(test.statistic):
            return test
        if q > coefficients.df:
            return cls(np.nan, q, coefficients.df, np.nan)
        (covariance,), (df,) = coefficients.clusters.referred(
            basis[None], covariance[None], coefficients.df
        )
        return cls.of(estimate, covariance * df / (df - q + 1), float(df - q + 1))


def wald_test(coefficients: Coefficients, plan: Plan, hypothesis: Any, value: Any) -> FTest:
    lines = _restrictions(coefficients, plan, hypothesis, value)
    aliased = np.isnan(coefficients.estimate)
    if (involved := aliased & lines[:, :-1].any(axis=0)).any():
        name = coefficients.names[involved.argmax()]
        raise PlmxError(f"{name!r} is aliased, so no hypothesis about it can be tested.")
    matrix, values = lines[:, :-1], lines[:, -1]
    whitened = matrix @ coefficients.lines.T
    gaps = matrix @ np.nan_to_num(coefficients.estimate) - values
    # The last two columns are only carried along.
    rows = np.column_stack([whitened, gaps, values])
    done, sizes = rows[:0], np.empty(0)
    for row, length in zip(rows, np.linalg.norm(whitened, axis=1), strict=True):
        size = abs(row[-1])
        # Gram-Schmidt, twice over for accuracy.
        for _ in range(2):
            shares = done[:, :-2] @ row[:-2]
            row, size = row - shares @ done, size + np.abs(shares) @ sizes
        if (left := np.linalg.norm(row[:-2])) > 1e-12 * length:
            done, sizes = np.vstack([done, row / left]), np.append(sizes, size / left)
        elif abs(row[-1]) > 1e-9 * size:
            raise PlmxError("The hypothesis contradicts itself.")
    if not len(done):
        raise PlmxError("The hypothesis restricts no coefficient.")
    return FTest.along(done[:, -2], done[:, :-2], coefficients)


def _restrictions(coefficients: Coefficients, plan: Plan, hypothesis: Any, value: Any) -> Floats:
    """Lines [R, r] for R coefficients = r."""
    texts = (
        [hypothesis] if isinstance(hypothesis, str) else list(np.asarray(hypothesis, object).flat)
    )
    if texts and all(isinstance(text, str) for text in texts):
        if value is not None:
            raise PlmxError("value= goes with a matrix. In text, write the value after '='.")
        return np.vstack([_parsed(text, coefficients, plan) for text in texts])
    size = len(coefficients.names)
    try:
        matrix = np.atleast_2d(np.asarray(hypothesis, dtype=np.float64))
        values = np.broadcast_to(np.asarray(0.0 if value is None else value, float), len(matrix))
        lines = np.column_stack([matrix, values])
    except (TypeError, ValueError):
        lines = np.empty((0, 0))
    if lines.shape[1] != size + 1 or not np.isfinite(lines).all():
        raise PlmxError(
            f"A hypothesis is text, or a finite matrix with a column for each of the {size} "
            "coefficients, with one value for each of its lines."
        )
    return lines


def _parsed(text: str, coefficients: Coefficients, plan: Plan) -> Floats:
    names, labels = coefficients.names, [term.label for term in plan.terms.linear]
    if text in labels and text not in names:
        own = np.array([key[0] == labels.index(text) for key in coefficients.keys])
        return np.eye(len(names), len(names) + 1)[own & ~np.isnan(coefficients.estimate)]
    # Names hold brackets and colons, so each is swapped for its position before parsing.
    position = {name: j for j, name in enumerate(names)}
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    coded = re.sub(
        rf"`({known})`|(?<![\w.])({known})(?![\w.\[])",
        lambda match: f"`#{position[match[1] or match[2]]}`",
        text,
    )
    if unknown := re.search(r"(?<![\w.#])(?![\d.])[\w.]+(\[[^\]]*\])?", coded):
        raise PlmxError(f"There is no coefficient {unknown[0]!r}. {suggestion(unknown[0], names)}")
    lines = []
    for equation in coded.split(","):
        first, *rest = (_linear(side, text, names) for side in re.split("==?", equation))
        lines += [first - other for other in rest] or [first]
    return np.array(lines)


def _linear(side: str, text: str, names: Sequence[str]) -> Floats:
    """[a, -b] for an expression a'coefficients + b, from its values at a few points."""
    problem = PlmxError(f"{text!r} is not a linear equation in the coefficients.")
    try:
        node = parse(side)[1]
        check_expression(node)
        known = [f"#{j}" for j in range(len(names))]
        used = [known.index(name) for name in column_names(node)]
    except ValueError as error:
        raise problem from error
    # Zero, each unit vector, and two more points that show any curvature.
    generic = np.sqrt(np.arange(2.0, 2 + len(used)))
    points = np.vstack([np.zeros(len(used)), np.eye(len(used)), generic, -generic])
    found = evaluate(node, {f"#{j}": points[:, k] for k, j in enumerate(used)}) + np.zeros(
        len(points)
    )
    if not np.isfinite(found).all():
        raise problem
    slopes = found[1:-2] - found[0]
    if not np.allclose(found[0] + points[-2:] @ slopes, found[-2:], rtol=1e-9):
        raise problem
    line = np.zeros(len(names) + 1)
    line[used], line[-1] = slopes, -found[0]
    return line
