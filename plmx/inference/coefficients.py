"""The linear part's estimates, and the tables that are made from estimates."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from plmx.arrays import Floats, Positions
from plmx.design.matrix import Key
from plmx.design.origins import about_zero, check_aliased
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.inference.frames import frame_of
from plmx.solvers.cluster_influence import ClusterInfluence

_COLUMNS = ("estimate", "se", "statistic", "p_value", "lower", "upper")
_TEXT = pd.Index(_COLUMNS).dtype


def _upper_share(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise PlmxError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    return (1 + level) / 2


def critical_value(level: float, df: float) -> float:
    return float(stdtrit(df, _upper_share(level)))


def interval_columns(estimate: Floats, se: Floats, multiple: Floats | float) -> dict[str, Floats]:
    margin = multiple * se
    return {"estimate": estimate, "se": se, "lower": estimate - margin, "upper": estimate + margin}


@dataclass(frozen=True)
class Coefficients:
    """Estimates, NaN where aliased, whose covariance is lines' core lines.

    The two are kept apart because `core` is well conditioned when the covariance is not.
    `df` is the degrees of freedom of t intervals, and `covariance_name` is for people to read.
    With `clusters`, in the coordinates of `core`, each test has its own scale and fewer of those.
    """

    keys: tuple[Key, ...]
    names: tuple[str, ...]
    estimate: Floats
    lines: Floats
    core: Floats
    df: float
    covariance_name: str
    clusters: ClusterInfluence | None = None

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
        return pd.Index(self.names, dtype=_TEXT)

    def reference(self, lines: Floats, se: Floats) -> tuple[Floats | float, Floats | float]:
        """The scale and degrees of freedom of t, for each column of lines like those of `core`."""
        if self.clusters is None:
            return 1.0, self.df
        variances = np.nan_to_num(se) ** 2
        found, df = self.clusters.referred(lines.T[:, None], variances[:, None, None], self.df)
        ratios = np.divide(found[:, 0, 0], variances, np.ones(len(se)), where=variances > 0)
        return np.sqrt(np.where(ratios > 0, ratios, 1.0)), df

    def multiples(self, level: float, own: Positions, x: Floats, se: Floats) -> Floats | float:
        """The standard errors in half an interval, for some coefficients times each column of x."""
        if self.clusters is None:
            return critical_value(level, self.df)
        # Each column takes a number for each cluster.
        pieces = (slice(start, start + 2048) for start in range(0, len(se), 2048))
        found = (self.reference(self.lines[:, own] @ x[:, part], se[part]) for part in pieces)
        return np.hstack([scale * stdtrit(df, _upper_share(level)) for scale, df in found])

    def table(self, level: float = 0.95) -> pd.DataFrame:
        se = self.se
        # An exact fit has nothing to test against.
        statistic = self.estimate / np.where(se > 0, se, np.nan)
        scale, df = self.reference(self.lines, se)
        interval = interval_columns(self.estimate, se, scale * stdtrit(df, _upper_share(level)))
        p_value = 2 * stdtr(df, -np.abs(statistic) / scale)
        lines = [self.estimate, se, statistic, p_value, interval["lower"], interval["upper"]]
        return frame_of(np.array(lines), _COLUMNS, self._index.view())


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
