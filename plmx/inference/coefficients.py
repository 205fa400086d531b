"""The linear part's estimates, and the tables that are made from estimates."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from plmx.arrays import Floats
from plmx.design.matrix import Key
from plmx.design.origins import about_zero, check_aliased
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError

_COLUMNS = pd.Index(["estimate", "se", "statistic", "p_value", "lower", "upper"])


def critical_value(level: float, df: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise PlmxError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    return float(stdtrit(df, (1 + level) / 2))


def interval_columns(estimate: Floats, se: Floats, multiple: float) -> dict[str, Floats]:
    margin = multiple * se
    return {"estimate": estimate, "se": se, "lower": estimate - margin, "upper": estimate + margin}


@dataclass(frozen=True)
class Coefficients:
    """Estimates, NaN where aliased, whose covariance is lines' core lines.

    The two are kept apart because `core` is well conditioned when the covariance is not.
    `df` is the degrees of freedom of t intervals, and `covariance_name` is for people to read.
    """

    keys: tuple[Key, ...]
    names: tuple[str, ...]
    estimate: Floats
    lines: Floats
    core: Floats
    df: float
    covariance_name: str

    @cached_property
    def covariance(self) -> Floats:
        aliased = 0 * self.estimate
        return self.lines.T @ self.core @ self.lines + aliased + aliased[:, None]

    @cached_property
    def se(self) -> Floats:
        sizes = self.core.diagonal()
        is_diagonal = np.count_nonzero(self.core) == np.count_nonzero(sizes)
        weighted = sizes[:, None] * self.lines if is_diagonal else self.core @ self.lines
        variances = np.einsum("ij,ij->j", weighted, self.lines)
        return np.sqrt(np.maximum(variances, 0.0)) + 0 * self.estimate

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.names, dtype=_COLUMNS.dtype)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        se = self.se
        # An exact fit has nothing to test against.
        statistic = self.estimate / np.where(se > 0, se, np.nan)
        interval = interval_columns(self.estimate, se, critical_value(level, self.df))
        p_value = 2 * stdtr(self.df, -np.abs(statistic))
        return pd.DataFrame(
            np.array(
                [self.estimate, se, statistic, p_value, interval["lower"], interval["upper"]]
            ).T,
            index=self._index.view(),
            columns=_COLUMNS.view(),
            copy=False,
        )


def as_written(solved: Coefficients, plan: Plan, tally: Tally) -> Coefficients:
    """The coefficients of the formula's own columns, unless rounding has taken some."""
    aliased = np.isnan(solved.estimate)
    if aliased.any():
        check_aliased(plan, tally, [solved.keys[j] for j in np.flatnonzero(aliased)])
    if not plan.origins:
        return solved
    matrix = about_zero(plan, tally, solved.keys) * ~aliased
    estimate = np.where(aliased, np.nan, matrix @ np.nan_to_num(solved.estimate))
    return replace(solved, estimate=estimate, lines=solved.lines @ matrix.T)
