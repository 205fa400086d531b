"""A cell is one way of fitting one design at one size. Its replicates each give some measures."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plmx import ConvergenceWarning, gmse, rase


@dataclass(frozen=True)
class Draw:
    """Rows to fit, with the truth about them.

    `mean` is the true mean at the rows of `at`, and `new` has new responses. `curve` is the true
    effect of the only smooth at `at`, centred as the fit's is. `flat` is `rows` with no curve.
    """

    formula: str
    rows: pd.DataFrame | None
    slopes: dict[str, float]
    at: pd.DataFrame
    mean: np.ndarray | None
    new: pd.DataFrame | None = None
    curve: np.ndarray | None = None
    flat: pd.DataFrame | None = None
    second_moments: np.ndarray | None = None


@dataclass(frozen=True)
class Cell:
    """`measure` takes a draw to its measures. Only a cell that is `judged` has targets to miss.

    It may take up to `n_rounds` further rounds of samples.
    """

    design: str
    n_rows: int
    label: str
    n_replicates: int
    draw: Callable[[int, np.random.Generator], Draw]
    measure: Callable[[Draw], dict]
    judged: bool = True
    n_rounds: int = 0

    def replicate(self, index, parts=("rows", "flat")):
        """Cells of one design and size see the same rows. Only the draw's `parts` are fitted."""
        rng = np.random.default_rng([index, self.n_rows, zlib.crc32(self.design.encode())])
        skipped = {part: None for part in ("rows", "flat") if part not in parts}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return self.measure(replace(self.draw(self.n_rows, rng), **skipped))


@dataclass(frozen=True)
class Table:
    estimator: str
    title: str
    cells: list[Cell]


def inside(table, truth):
    truth = np.asarray(truth)
    return (table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())


def fitted(estimator, formula=None, **arguments):
    """A cell's `measure` for an estimator, with the draw's formula unless it is given one."""

    def fit(draw, rows):
        return estimator(formula or draw.formula, n_threads=1, **arguments).fit(rows)

    def measure(draw):
        found = {}
        if draw.rows is not None:
            model = fit(draw, draw.rows)
            found = slope_measures(model, draw) | interval_measures(model, draw)
        if draw.flat is not None:
            found["smooth_test"] = fit(draw, draw.flat).smooth_table().p_value.iloc[0] < 0.05
        return found

    return measure


def slope_measures(model, draw):
    if not draw.slopes:
        return {}
    table, truth = model.coef_table(), np.array(list(draw.slopes.values()))
    positions = table.index.get_indexer(list(draw.slopes))
    own = table.iloc[positions]
    return estimate_measures(own.estimate.to_numpy(), draw) | {
        "slopes": inside(own, truth),
        "wald_test": model.wald_test(np.eye(len(table))[positions], truth).p_value < 0.05,
    }


def estimate_measures(estimate, draw):
    truth = np.array(list(draw.slopes.values()))
    found = {"errors": estimate - truth}
    if draw.second_moments is not None:
        found["gmse"] = len(draw.rows) * gmse(estimate, truth, draw.second_moments)
    return found


def interval_measures(model, draw):
    found = {}
    if draw.mean is not None:
        band = model.predict_interval(draw.at)
        found = {"mean": inside(band, draw.mean).mean(), "rmse": rase(band.estimate, draw.mean)}
    if draw.curve is not None:
        found["curve"] = inside(model.partial_effect("s(z)", draw.at.z), draw.curve).mean()
    if draw.new is not None:
        interval = model.predict_interval(draw.new, kind="observation")
        discrete = (draw.new.y == 0).any()
        found["new_count" if discrete else "new"] = inside(interval, draw.new.y).mean()
    return found
