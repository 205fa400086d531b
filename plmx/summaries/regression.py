"""All that least squares needs to know of some rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.contrasts import coefficient_names
from plmx.design.matrix import RESPONSE, Design, Key, key_union, rekeyed
from plmx.design.plan import Plan
from plmx.summaries.cross_product import CrossProduct


def discounts(n_rows: int, n_later: int, half_life: float) -> Floats:
    """The factor by which each of some rows is forgotten, when `n_later` rows follow them."""
    return np.exp2((np.arange(1 - n_rows, 1) - n_later) / half_life)


def row_weights(block: Block, n_later: int, half_life: float | None) -> Floats | None:
    if half_life is None:
        return block.weights
    own = discounts(block.n_rows, n_later, half_life)
    return own if block.weights is None else own * block.weights


def cross_product(design: Design, weights: Floats | None, block: Block, plan: Plan) -> CrossProduct:
    return CrossProduct.of(
        design, weights, lambda: [*coefficient_names(plan, block.tally, True), RESPONSE]
    )


@dataclass(frozen=True, slots=True)
class RegressionSums:
    """Sums over rows in order, each with its weight w times its discount d.

    `squared` is the cross-product with weights w d^2, and is None if nothing is forgotten.
    `counts` holds the rows in which each column is present. `totals` is the sum of d, of d^2,
    and of d log w.
    """

    cross: CrossProduct
    squared: CrossProduct | None
    counts: Floats
    totals: Floats
    half_life: float | None

    @classmethod
    def of(
        cls, block: Block, design: Design, plan: Plan, half_life: float | None
    ) -> "RegressionSums":
        weights = row_weights(block, 0, half_life)
        cross, squared = cross_product(design, weights, block, plan), None
        counts = np.bincount(design.index.ravel(), minlength=len(design.keys)).astype(np.float64)
        counts[: 1 + len(design.dense)] = block.n_rows
        logs = 0.0 if block.weights is None else np.log(block.weights)
        totals = np.array([block.n_rows, block.n_rows, np.sum(logs)])
        if half_life is not None:
            own = discounts(block.n_rows, 0, half_life)
            squared = cross_product(design, row_weights(block, 0, half_life / 2), block, plan)
            totals = np.array([own.sum(), own @ own, np.sum(own * logs)])
        return cls(cross, squared, counts, totals, half_life)

    @property
    def n_rows(self) -> int:
        return int(self.counts[0])

    @property
    def decay(self) -> float:
        """The factor by which these rows discount all before them."""
        return 1.0 if self.half_life is None else 2.0 ** (-self.n_rows / self.half_life)

    def merge(self, other: "RegressionSums", sign: float = 1.0) -> "RegressionSums":
        """Add later rows, or with a sign of -1 take rows away."""
        decay, keys = other.decay, key_union(self.cross.keys, other.cross.keys)
        own, added = (rekeyed(sums.counts, sums.cross.keys, keys) for sums in (self, other))
        squared = None
        if self.squared is not None and other.squared is not None:
            squared = self.squared.combined(decay**2, other.squared, sign)
        return RegressionSums(
            self.cross.combined(decay, other.cross, sign),
            squared,
            own + sign * added,
            self.totals * [decay, decay**2, decay] + sign * other.totals,
            self.half_life,
        )

    def renamed(self, names: Mapping[Key, Key]) -> "RegressionSums":
        """Some of the columns, under new keys."""
        old = tuple(key for key in self.cross.keys if key in names)
        new = tuple(names[key] for key in old)
        return replace(
            self,
            cross=replace(self.cross.select(old), keys=new),
            squared=self.squared and replace(self.squared.select(old), keys=new),
            counts=rekeyed(self.counts, self.cross.keys, old),
        )
