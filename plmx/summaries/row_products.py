"""Sums of each row's products with itself, which give robust errors in one pass.

A row's score is w (c'r) r, which is linear in the products r_a r_b. So their sums by cluster,
or their own cross-product, give the sandwich for a contrast c that is not known until the end.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from plmx.arrays import Floats, Positions
from plmx.data.columns import Factor
from plmx.design.matrix import CONSTANT, Design, Key, key_positions, pair_key, rekeyed
from plmx.summaries.clusters import ClusterSums, ClusterTotals, sum_keys
from plmx.summaries.cross_product import CrossProduct
from plmx.summaries.gram import Gram


@dataclass(frozen=True, slots=True)
class RowProducts:
    """Products of rows less a shift, summed by cluster, or else crossed with weights w^2.

    `removed` holds the squares of the cluster sums that were taken away, whose rounding stays.
    """

    shift: dict[Key, float]
    sums: CrossProduct | ClusterSums
    removed: Counter[Key] = field(default_factory=Counter)

    @classmethod
    def of(
        cls,
        design: Design,
        weights: Floats | None,
        cluster: Factor | None,
        shift: dict[Key, float] | None,
        plain: bool,
    ) -> "RowProducts":
        """`plain` says that the rows are conditioned well enough for plain doubles."""
        if shift is None:
            dense = 1 + len(design.dense)
            shift = dict(zip(design.keys[1:dense], design.typical_row()[1:dense], strict=True))
        products = design.products(shift)
        if cluster is not None:
            return cls(shift, ClusterSums.of_design(cluster, products, weights))
        squared = None if weights is None else weights**2
        if plain:
            return cls(shift, CrossProduct.plain(Gram.of(products, squared), np.inf))
        return cls(shift, CrossProduct.extended(products, squared))

    def combined(self, decay: float, other: "RowProducts", sign: float) -> "RowProducts":
        added = other._about(self.shift)
        if isinstance(self.sums, CrossProduct) and isinstance(added, CrossProduct):
            return RowProducts(self.shift, self.sums.combined(decay**2, added, sign))
        assert isinstance(self.sums, ClusterSums)
        assert isinstance(added, ClusterSums)
        removed = self.removed + other.removed
        if sign < 0:
            own = added.totals()
            removed.update(dict(zip(own.keys, (own.scores**2).sum(axis=1), strict=True)))
        sums = self.sums.scaled(decay, 1).merge(added.scaled(sign, sign))
        return RowProducts(self.shift, sums, removed)

    def _totals(self) -> CrossProduct | ClusterTotals:
        return self.sums if isinstance(self.sums, CrossProduct) else self.sums.totals()

    def _about(self, shift: dict[Key, float]) -> CrossProduct | ClusterSums:
        if shift == self.shift:
            return self.sums
        sums = self._totals()
        # (r_a + d_a)(r_b + d_b) = r_a r_b + d_b r_a + d_a r_b + d_a d_b
        position = {key: f for f, key in enumerate(sums.keys)}
        step = {key: own - shift[key] for key, own in self.shift.items()}
        move = np.eye(len(position))
        for (_, (a, b)), f in position.items():
            d_a, d_b = step.get(a, 0.0), step.get(b, 0.0)
            move[f, position[pair_key(CONSTANT, a)]] += d_b
            move[f, position[pair_key(CONSTANT, b)]] += d_a
            move[f, 0] += d_a * d_b
        if isinstance(sums, CrossProduct):
            return replace(sums, matrix=sums.matrix.transformed(move), noise=move**2 @ sums.noise)
        return ClusterSums((replace(sums, scores=move @ sums.scores),))

    def renamed(self, names: Mapping[Key, Key]) -> "RowProducts":
        """The products of some of the columns, under new keys."""
        sums = self._totals()
        old = tuple(key for key in sums.keys if all(own in names for own in key[1]))
        new = tuple(pair_key(*(names[own] for own in key[1])) for key in old)
        shift = {names[key]: own for key, own in self.shift.items() if key in names}
        if isinstance(sums, CrossProduct):
            return RowProducts(shift, replace(sums.select(old), keys=new))
        scores = rekeyed(sums.scores, sums.keys, old)
        removed = Counter({key: self.removed[own] for key, own in zip(new, old, strict=True)})
        return RowProducts(shift, ClusterSums((replace(sums, keys=new, scores=scores),)), removed)

    def meat(self, keys: tuple[Key, ...], contrast: Floats, lines: Floats) -> tuple[Floats, Floats]:
        """The sum of s s' for the scores s = w (contrast'r) (lines r), over rows or clusters.

        `keys` starts with the constant. Also returns the rounding error of its diagonal.
        """
        sums = self._totals()
        scores = self._score_map(sums.keys, keys, contrast, lines)
        if isinstance(sums, CrossProduct):
            meat = sums.matrix.transformed(scores).rounded
            error = _cross_error(meat, scores, sums.matrix.rounded.diagonal())
            return meat, error + scores**2 @ sums.noise
        by_cluster = scores @ sums.scores
        meat = by_cluster @ by_cluster.T
        squares = (sums.scores**2).sum(axis=1) + [self.removed[key] for key in sums.keys]
        return meat, _cross_error(meat, scores, squares)

    def matched(self) -> "RowProducts":
        """With each cluster's parts added up, once for all later calls."""
        sums = self._totals()
        return replace(self, sums=ClusterSums((sums,))) if isinstance(sums, ClusterTotals) else self

    def by_cluster(self, keys: tuple[Key, ...], contrast: Floats) -> ClusterTotals:
        """What `ClusterSums.with_sums` gives for the residuals contrast'r."""
        sums, unit = self._totals(), np.eye(len(keys))
        assert isinstance(sums, ClusterTotals)
        maps = [self._score_map(sums.keys, keys, own, unit) for own in (contrast, unit[0])]
        return replace(sums, keys=keys + sum_keys(keys), scores=np.vstack(maps) @ sums.scores)

    def _score_map(
        self, pairs: tuple[Key, ...], keys: tuple[Key, ...], contrast: Floats, lines: Floats
    ) -> Floats:
        """The matrix that takes a row's products to (contrast'r) (lines r)."""
        shift = np.array([self.shift.get(key, 0.0) for key in keys])
        both = np.zeros((len(lines) + 1, len(keys) + 1))
        both[:, :-1] = np.vstack([contrast, lines])
        both[:, 0] += both[:, :-1] @ shift
        a, b = _factors(pairs, keys)
        return (both[1:, a] * both[0, b] + both[1:, b] * both[0, a]) / (1 + (a == b))


def _cross_error(meat: Floats, scores: Floats, squares: Floats) -> Floats:
    """The error in a sum of squared scores, from rounding products with these sums of squares."""
    squared = 1e-32 * scores**2 @ np.abs(squares)
    return squared + 2 * np.sqrt(squared * np.abs(meat.diagonal()))


def _factors(pairs: tuple[Key, ...], keys: tuple[Key, ...]) -> list[Positions]:
    return [key_positions((pair[1][side] for pair in pairs), keys) for side in (0, 1)]
