"""Running sums at evenly spaced evaluation points, which follow the range of a stream."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plmx.arrays import Floats, Positions
from plmx.design.matrix import Key, key_union, rekeyed
from plmx.summaries.grid import levels_within, widths

MAX_AXES = 8
_POINTS_AN_AXIS = {1: 1024, 2: 96, 3: 32, 4: 13, 5: 8, 6: 6, 7: 5, 8: 4}


@dataclass(frozen=True, slots=True)
class Lattice:
    """A bounded number of points, at multiples of a power of two, that cover a box.

    A larger box keeps some of the same points, so sums made earlier stay valid.
    """

    low: Floats
    high: Floats

    def union(self, other: "Lattice") -> "Lattice":
        return Lattice(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    @property
    def spacing(self) -> Floats:
        levels: Positions = levels_within(
            (self.high - self.low) / (_POINTS_AN_AXIS[len(self.low)] - 2)
        )
        # Any closer, and points far from zero would round to one another.
        least = levels_within(2.0**-51 * np.maximum(-self.low, self.high) + 1e-300)
        return widths(np.maximum(levels, least) + 1)

    def axes(self) -> list[Floats]:
        return [
            step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
            for low, high, step in zip(self.low, self.high, self.spacing, strict=True)
        ]

    def points(self) -> Floats:
        return np.reshape(np.meshgrid(*self.axes(), indexing="ij"), (len(self.low), -1))

    def moved(self, sums: Floats, larger: "Lattice") -> Floats:
        """Lay out the last axis of `sums` for a larger lattice. New points get zeros."""
        if np.array_equal(self.low, larger.low) and np.array_equal(self.high, larger.high):
            return sums
        old, new = self.axes(), larger.axes()
        shared = [
            np.intersect1d(a, b, return_indices=True)[1:] for a, b in zip(old, new, strict=True)
        ]
        source: Any = (..., *np.ix_(*(own[0] for own in shared)))
        target: Any = (..., *np.ix_(*(own[1] for own in shared)))
        lead = sums.shape[:-1]
        moved = np.zeros((*lead, *map(len, new)))
        moved[target] = sums.reshape(*lead, *map(len, old))[source]
        return moved.reshape(*lead, -1)


@dataclass(frozen=True, slots=True)
class LatticeSums:
    """`totals` has an entry for each key, and `shared` holds the sums that belong to no key."""

    lattice: Lattice
    keys: tuple[Key, ...]
    totals: Floats
    shared: Floats

    def merge(self, other: "LatticeSums") -> "LatticeSums":
        lattice, keys = self.lattice.union(other.lattice), key_union(self.keys, other.keys)
        totals, shared = (
            [
                own.lattice.moved(rekeyed(own.totals, own.keys, keys), lattice)
                for own in (self, other)
            ],
            [own.lattice.moved(own.shared, lattice) for own in (self, other)],
        )
        return LatticeSums(lattice, keys, np.add(*totals), np.add(*shared))
