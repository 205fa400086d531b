"""The residuals behind the diagnostic plots, for a bounded sample of any number of rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd

from plmx.arrays import Floats, Positions
from plmx.data.tables import Table
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.errors import check_count
from plmx.inference.effects import effect_table
from plmx.inference.fit import Fit
from plmx.inference.row_sample import SampledRows, sample_rows

# One row in this many is kept for being among the furthest from its fit.
_EXTREME = 100


@dataclass(frozen=True)
class Residuals:
    """`fitted` is `predictor` taken through the link, and `name` says what `standardised` is."""

    rows: SampledRows
    observed: Floats
    predictor: Floats
    fitted: Floats
    weights: Floats
    standardised: Floats
    name: str

    @classmethod
    def of(
        cls,
        fit: Fit,
        plan: Plan,
        tables: Iterable[Table],
        predict: Callable[[Block], Floats],
        max_rows: int,
    ) -> "Residuals":
        def score(block: Block, _: Positions) -> Floats:
            return fit.misfit(block, fit.response(predict(block)))

        max_rows = check_count("max_rows", max_rows, 1)
        n_highest = max_rows // _EXTREME
        rows = sample_rows(plan, fit.tally, tables, True, score, n_highest, max_rows - n_highest)
        predictor = predict(rows.block)
        fitted = fit.response(predictor)
        observed, weights = fit.observed(rows.block), fit.row_weights(rows.block, fitted)
        return cls(
            rows, observed, predictor, fitted, weights, *fit.standardised(rows.block, fitted)
        )

    def table(self, plan: Plan) -> pd.DataFrame:
        block = self.rows.block
        columns = {
            "observed": self.observed,
            "fitted": self.fitted,
            "residual": self.observed - self.fitted,
            "standardised": self.standardised,
            "count": self.rows.counts,
        }
        table = effect_table(plan, block.tally, block.predictors().values, columns)
        return table.set_axis(pd.Index(self.rows.positions, name="row"))
