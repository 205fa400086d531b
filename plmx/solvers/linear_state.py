"""The state of a linear model: it takes rows, gives them back, and scores them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.matrix import Design, Key
from plmx.design.origins import offset_terms
from plmx.design.plan import Plan
from plmx.design.row_form import RowForm
from plmx.design.tally import Tally
from plmx.passes.local import CHUNK_ROWS, Pass, dense_chunk_rows, merged
from plmx.solvers.least_squares import LeastSquares, RidgePath
from plmx.solvers.scores import LEVERAGE_POWER
from plmx.summaries.cells import feature_count
from plmx.summaries.clusters import ClusterSums
from plmx.summaries.cross_product import CrossProduct
from plmx.summaries.regression import RegressionSums, cross_product, row_weights
from plmx.summaries.row_products import RowProducts

MAX_PRODUCTS = 2_500
# `fit` also keeps what one-pass errors need if that takes no more multiplications than this.
_SPARE_WORK = 3e8
# Fourth moments lose the square of the variance inflation.
_PLAIN_INFLATION = 1e3
_PRODUCT_NUMBERS = 1 << 21
_CHUNK_NUMBERS = 6_000_000


@dataclass(frozen=True, slots=True)
class _Added:
    sums: RegressionSums
    products: RowProducts | None

    def merge(self, other: "_Added", sign: float = 1.0) -> "_Added":
        products = None
        if self.products is not None and other.products is not None:
            products = self.products.combined(other.sums.decay, other.products, sign)
        return _Added(self.sums.merge(other.sums, sign), products)


@dataclass(frozen=True, slots=True)
class LinearState:
    """The sums of the rows so far, and what robust errors need.

    That is the rows' products if `one_pass`, or `scores` from a second pass, which hold only until
    the rows change. `ridge` may be "gcv". `refers_clusters` says whether intervals allow for the
    influence of each cluster.
    """

    ridge: float | str
    half_life: float | None
    cov_type: str
    one_pass: bool = False
    rows: _Added | None = None
    scores: CrossProduct | ClusterSums | None = None
    refers_clusters: bool = True

    @property
    def sums(self) -> RegressionSums:
        assert self.rows is not None
        return self.rows.sums

    @property
    def products(self) -> RowProducts | None:
        return None if self.rows is None else self.rows.products

    def _summarised(self, rows: Pass) -> _Added | None:
        shift = None if self.products is None else self.products.shift
        plan, half_life, one_pass = rows.plan, self.half_life, self.one_pass

        def summarise(block: Block) -> _Added:
            design = Design.of(block, plan)
            sums = RegressionSums.of(block, design, plan, half_life)
            if not one_pass:
                return _Added(sums, None)
            weights, plain = (
                row_weights(block, 0, half_life),
                sums.cross.inflation < _PLAIN_INFLATION,
            )
            return _Added(sums, RowProducts.of(design, weights, block.cluster, shift, plain))

        most_rows = (
            max(1024, _PRODUCT_NUMBERS // _n_entries(rows.plan))
            if self.one_pass
            else _chunk_rows(plan)
        )
        return rows.reduce(summarise, most_rows)

    def absorb(self, rows: Pass) -> "LinearState":
        added = self._summarised(rows)
        if added is None:
            return self
        state = replace(self, rows=merged(self.rows, added), scores=None)
        if self.cov_type == "classical" or self.one_pass:
            return state
        # These are all the rows, and they can be read again.
        assert self.rows is None
        plan, tally = rows.plan, rows.tally
        cheap = tally.n_obs * _n_entries(plan) ** 2 / 2 <= _SPARE_WORK
        if cheap and self.cov_type not in LEVERAGE_POWER and tally.n_products(plan) <= MAX_PRODUCTS:
            state = replace(self, one_pass=True).absorb(rows)
        return replace(state, scores=state._second_pass(rows))

    def merge(self, other: "LinearState") -> "LinearState":
        if self.rows is None or other.rows is None:
            return other if self.rows is None else self
        refers = self.refers_clusters and other.refers_clusters
        return replace(self, rows=self.rows.merge(other.rows), scores=None, refers_clusters=refers)

    def without(self, rows: Pass) -> "LinearState":
        """Take rows away. The caller checks that the result can be trusted."""
        removed = self._summarised(rows)
        if removed is None:
            return self
        assert self.rows is not None
        return replace(self, rows=self.rows.merge(removed, -1.0), scores=None)

    def classical(self) -> "LinearState":
        return LinearState(self.ridge, self.half_life, "classical", rows=_Added(self.sums, None))

    def renamed(self, names: Mapping[Key, Key]) -> "LinearState":
        """The state of a model with some of the columns, under new keys."""
        products = self.products and self.products.renamed(names)
        return replace(self, rows=_Added(self.sums.renamed(names), products), scores=None)

    def ridge_path(self, plan: Plan, tally: Tally) -> RidgePath:
        unpenalised = LeastSquares.of(self.sums.cross, plan, tally)
        return RidgePath(unpenalised, self.sums.totals[0])

    def solve(self, plan: Plan, tally: Tally) -> LeastSquares:
        ridge = self.ridge_path(plan, tally).best() if isinstance(self.ridge, str) else self.ridge
        return LeastSquares.of(self.sums.cross, plan, tally, ridge)

    def _second_pass(self, rows: Pass) -> CrossProduct | ClusterSums | None:
        """The scores w e r: their sums by cluster, or else their cross-product."""
        plan, n_rows = rows.plan, rows.tally.n_obs
        fit = self.solve(plan, self.sums.recent(plan, rows.tally))
        form = None
        if self.cov_type in LEVERAGE_POWER:
            form = RowForm.of(fit.keys, fit.whitener, None, offset_terms(plan, rows.tally))

        def score(block: Block, n_before: int) -> Any:
            n_later = n_rows - n_before - block.n_rows
            design, weights = Design.of(block, plan), row_weights(block, n_later, self.half_life)
            scores: Floats = design.times(fit.contrast, fit.keys)
            if form is not None:
                leverage = form.at(design)
                room = 1 - (leverage if weights is None else leverage * weights)
                # A row with a coefficient to itself has no residual, only rounding error.
                scores *= (room > 1e-9) / np.maximum(room, 1e-9) ** LEVERAGE_POWER[self.cov_type]
            scores = scores if weights is None else scores * weights
            if block.cluster is not None:
                return ClusterSums.with_sums(block.cluster, design, scores, weights)
            return cross_product(design, scores**2, block, plan)

        if self.cov_type == "cluster":
            return rows.reduce_placed(score, dense_chunk_rows(len(self.sums.counts)))
        return rows.reduce_placed(score, _chunk_rows(plan))


def _chunk_rows(plan: Plan) -> int:
    """Wide rows go in shorter chunks, which stay in the cache and give more threads work."""
    return min(CHUNK_ROWS, max(_CHUNK_NUMBERS // len(plan.variables), 16 * len(plan.variables)))


def _n_entries(plan: Plan) -> int:
    """The products of a row that are not zero."""
    return feature_count(len(plan.linear) + 2, products=True)
