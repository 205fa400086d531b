"""Sums of scores within clusters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csc_array
from scipy.special import chdtri

from plmx.arrays import Floats
from plmx.data.columns import Factor, join_labels
from plmx.design.matrix import CONSTANT, Design, Key, key_union, pair_key, rekeyed


def sum_keys(keys: tuple[Key, ...]) -> tuple[Key, ...]:
    """Those under which the weighted sums of some columns stand beside their scores."""
    return tuple(pair_key(CONSTANT, key) for key in keys)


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

    def lines(self, keys: tuple[Key, ...]) -> Floats:
        return rekeyed(self.scores, self.keys, keys)

    def near_pairs(self, bandwidth: Floats) -> float:
        """The ordered pairs of rows of one cluster that a kernel window holds together."""
        return float(self.counts * (self.counts - 1) @ self.overlaps(bandwidth))

    def overlaps(self, bandwidth: Floats) -> Floats:
        """For each cluster, the chance that a kernel window which holds one row holds another."""
        return _overlap(self.scatter[: len(bandwidth)] / np.maximum(self.counts - 1, 1), bandwidth)

    def locality(self, bandwidth: Floats) -> float:
        """How much more often than chance a kernel window holds two rows of one cluster.

        It is 0 if clusters cut across the variables, and 1 if each lies in one place.
        """
        scatter, centre = self.scatter[: len(bandwidth)], self.centre[: len(bandwidth)]
        counts, df = self.counts, np.maximum(self.counts - 1, 1)
        gaps = centre - (centre @ counts / counts.sum())[:, None]
        total = (scatter.sum(axis=1) + gaps**2 @ counts)[:, None] / (counts.sum() - 1)
        # A cluster's own spread is noisy, so it counts only if it is too small for chance.
        distinct, which = np.unique(df, return_inverse=True)
        loose = scatter > total * np.minimum(chdtri(distinct, 0.99), distinct / 4)[which]
        pooled = np.sum(scatter * loose, axis=1) / np.maximum(loose @ df, 1)
        chance = float(_overlap(total, bandwidth)[0])
        overlap = _overlap(np.where(loose, pooled[:, None], scatter / df), bandwidth)
        excess = np.average(overlap, weights=counts * (counts - 1)) - chance
        return float(np.clip(excess / max(1 - chance, 1e-9), 0.0, 1.0))

    def grouped(self, codes: NDArray[Any], labels: NDArray[Any]) -> "ClusterTotals":
        """Add up the entries that share a code."""

        def total(lines: Floats) -> Floats:
            if len(lines) > 1 and lines.T.flags.c_contiguous:
                members = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
                return (csc_array(members, (len(labels), len(codes))) @ lines.T).T
            sums = [np.bincount(codes, line, len(labels)) for line in lines]
            return np.reshape(sums, (len(lines), len(labels)))

        counts = total(self.counts[None])[0]
        centre = total(self.centre * self.counts) / np.maximum(counts, 1)
        scatter = total(self.scatter + self.counts * (self.centre - centre[:, codes]) ** 2)
        # A cluster whose rows were all removed is gone.
        left = slice(None) if counts.all() else counts != 0
        return ClusterTotals(
            labels[left],
            self.keys,
            total(self.scores)[:, left],
            counts[left],
            centre[:, left],
            scatter[:, left],
        )


def _overlap(variances: Floats, bandwidth: Floats) -> Floats:
    return np.prod(1 + variances / bandwidth[:, None] ** 2, axis=0) ** -0.5


@dataclass(frozen=True, slots=True)
class ClusterSums:
    """Totals that are matched by label only now and then.

    Matching costs as much as the clusters seen so far. Doing it when the unmatched parts have
    grown as large keeps the cost of a row constant.
    """

    parts: tuple[ClusterTotals, ...]

    @classmethod
    def of(
        cls, cluster: Factor, keys: tuple[Key, ...], scores: Floats, z: Floats | None = None
    ) -> "ClusterSums":
        z = np.empty((0, len(cluster))) if z is None else z
        rows = ClusterTotals(cluster.labels, keys, scores, np.ones(len(cluster)), z, 0.0 * z)
        return cls((rows.grouped(cluster.codes, cluster.labels),))

    @classmethod
    def of_design(cls, cluster: Factor, design: Design, weights: Floats | None) -> "ClusterSums":
        """The scores w r, for the rows r of a design."""
        scores = design.group_sums(cluster.codes, len(cluster.labels), weights)
        return cls.of_sums(cluster, design.keys, scores)

    @classmethod
    def with_sums(
        cls, cluster: Factor, design: Design, scores: Floats, weights: Floats | None
    ) -> "ClusterSums":
        """`of_design` for the multiples `scores`, and under `sum_keys` for the `weights`."""
        sums = design.group_sums(cluster.codes, len(cluster.labels), scores, weights)
        return cls.of_sums(cluster, design.keys + sum_keys(design.keys), sums)

    @classmethod
    def of_sums(cls, cluster: Factor, keys: tuple[Key, ...], scores: Floats) -> "ClusterSums":
        """Scores that are already summed, with a column for each of the factor's labels."""
        counts = np.bincount(cluster.codes).astype(np.float64)
        nowhere = np.empty((0, len(counts)))
        return cls((ClusterTotals(cluster.labels, keys, scores, counts, nowhere, nowhere),))

    def scaled(self, scores: float, counts: float) -> "ClusterSums":
        if scores == counts == 1:
            return self
        return ClusterSums(
            tuple(
                replace(own, scores=scores * own.scores, counts=counts * own.counts)
                for own in self.parts
            )
        )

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
