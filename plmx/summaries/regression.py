"""All that least squares needs to know of some rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats
from plmx.data.columns import Label
from plmx.data.levels import Levels
from plmx.design.blocks import Block
from plmx.design.contrasts import slope_names
from plmx.design.matrix import RESPONSE, Design, Key, key_union, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.summaries.cross_product import CrossProduct

# The typical discount of a level's rows at which it is no longer a baseline, and no longer a level.
_FADED, _FORGOTTEN = 1e-4, 1e-100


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
        design, weights, lambda: [*slope_names(plan, block.tally, True), RESPONSE]
    )


@dataclass(frozen=True, slots=True)
class RegressionSums:
    """Sums over rows in order, each with its weight w times its discount d.

    `squared` is the cross-product with weights w d^2, and is None if nothing is forgotten.
    `counts` holds the rows in which each column is present. `totals` is the sum of d, of d^2,
    and of d log w. `grain` is the least step that was seen in each dense column.
    """

    cross: CrossProduct
    squared: CrossProduct | None
    counts: Floats
    totals: Floats
    grain: dict[Key, float]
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
        return cls(cross, squared, counts, totals, _grain(design), half_life)

    @property
    def n_rows(self) -> int:
        return int(self.counts[0])

    @property
    def mean_weight(self) -> float:
        return float(self.cross.matrix.rounded[0, 0] / self.totals[0])

    @property
    def decay(self) -> float:
        """The factor by which these rows discount all before them."""
        return 1.0 if self.half_life is None else 2.0 ** (-self.n_rows / self.half_life)

    def recent(self, plan: Plan, tally: Tally) -> Tally:
        """The tally, with levels that have faded put last and those that are forgotten left out.

        A baseline's sums are the total less the other levels', so a faded one would have no digits.
        """
        if self.squared is None:
            return tally
        squared = rekeyed(
            self.squared.matrix.rounded.diagonal(), self.squared.keys, self.cross.keys
        )
        discount: dict[tuple[int, Label], float] = defaultdict(float)
        for (term, labels), first, second in zip(
            self.cross.keys, self.cross.matrix.rounded.diagonal(), squared, strict=True
        ):
            if labels and len(labels) == len(plan.linear[term]):
                for level in zip(plan.linear[term], labels, strict=True):
                    discount[level] = max(discount[level], second / first if first else 0.0)
        levels = {}
        for slot, own in tally.levels.items():
            left = [label for label in own.ordered() if discount.get((slot, label), 1) > _FORGOTTEN]
            left.sort(key=lambda label: discount.get((slot, label), 1) < _FADED)
            levels[slot] = Levels(frozenset(left), tuple(left))
        return replace(tally, levels=levels)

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
            {key: min(own, other.grain[key]) for key, own in self.grain.items()},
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
            grain={names[key]: own for key, own in self.grain.items() if key in names},
        )


def _grain(design: Design) -> dict[Key, float]:
    """The least gap between values in a sample of each dense column, or infinity if it has none."""
    gaps = np.diff(design.sorted_sample())
    grain = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)
    for j in np.flatnonzero(grain == np.inf):
        grain[j] = np.ptp(design.dense[j]) or np.inf
    return dict(zip(design.keys[1:], grain.tolist(), strict=False))
