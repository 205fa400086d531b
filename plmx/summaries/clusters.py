"""Sums of scores within clusters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plmx.arrays import Floats
from plmx.data.columns import Factor, join_labels
from plmx.design.matrix import Key, key_union, rekeyed


@dataclass(frozen=True, slots=True)
class ClusterTotals:
    """For each labelled cluster: its scores, its number of rows, and where they lie.

    `centre` and `scatter` are the mean and the sum of squared deviations of some variables.
    """

    labels: NDArray[Any]
    keys: tuple[Key, ...]
    scores: Floats
    counts: Floats
    centre: Floats
    scatter: Floats

    def grouped(self, codes: NDArray[Any], labels: NDArray[Any]) -> "ClusterTotals":
        """Add up the entries that share a code."""

        def total(lines: Floats) -> Floats:
            sums = [np.bincount(codes, line, len(labels)) for line in lines]
            return np.reshape(sums, (len(lines), len(labels)))

        counts = total(self.counts[None])[0]
        centre = total(self.centre * self.counts) / counts
        scatter = total(self.scatter + self.counts * (self.centre - centre[:, codes]) ** 2)
        return ClusterTotals(labels, self.keys, total(self.scores), counts, centre, scatter)


@dataclass(frozen=True, slots=True)
class ClusterSums:
    """Totals that are matched by label only now and then.

    Matching costs as much as the clusters seen so far. Doing it when the unmatched parts have
    grown as large keeps the cost of a row constant.
    """

    parts: tuple[ClusterTotals, ...]

    @classmethod
    def of(cls, cluster: Factor, keys: tuple[Key, ...], scores: Floats, z: Floats) -> "ClusterSums":
        rows = ClusterTotals(cluster.labels, keys, scores, np.ones(len(cluster)), z, 0.0 * z)
        return cls((rows.grouped(cluster.codes, cluster.labels),))

    def merge(self, other: "ClusterSums") -> "ClusterSums":
        merged = ClusterSums(self.parts + other.parts)
        first, *rest = (len(part.labels) for part in merged.parts)
        return ClusterSums((merged.totals(),)) if sum(rest) >= first else merged

    def totals(self) -> ClusterTotals:
        parts = self.parts
        if len(parts) == 1:
            return parts[0]
        keys = parts[0].keys
        for part in parts[1:]:
            keys = key_union(keys, part.keys)
        stacked = ClusterTotals(
            join_labels([part.labels for part in parts]),
            keys,
            np.hstack([rekeyed(part.scores, part.keys, keys) for part in parts]),
            np.hstack([part.counts for part in parts]),
            np.hstack([part.centre for part in parts]),
            np.hstack([part.scatter for part in parts]),
        )
        return stacked.grouped(*pd.factorize(stacked.labels))
