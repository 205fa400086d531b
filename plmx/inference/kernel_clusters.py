"""What clusters do to the errors of the kernel partially linear model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.design.matrix import Key
from plmx.solvers.cluster_influence import ClusterInfluence, ClusterScores, room
from plmx.solvers.kernel_plm import Solution
from plmx.summaries.clusters import ClusterTotals, sum_keys


@dataclass(frozen=True, slots=True)
class KernelClusters:
    """`level_squares` is the sum of the clusters' squared totals of residuals.

    Of the noise that a cluster's rows share, the part `bending` goes to the curve's shape, and the
    part `lifting` to its level alone.
    """

    level_squares: float
    bending: float
    lifting: float
    scores: ClusterScores | None = None
    leverages: Floats | None = None
    edf: float = 0.0

    @classmethod
    def of(
        cls, solution: Solution, totals: ClusterTotals, keys: tuple[Key, ...], bread: Floats
    ) -> "KernelClusters":
        """`keys` and `bread` are those of the level and the slopes."""
        assert solution.places is not None
        places, h, partialled = solution.places.totals(), solution.bandwidth, solution.partialled
        scores, sums, counts = totals.lines(keys).T, totals.lines(sum_keys(keys)).T, totals.counts
        level, n_pairs = scores[:, 0], float(counts @ (counts - 1))
        # Rows from a file of format 1 are not in the sums, so only their own spreads can serve.
        if not np.isclose(sums[:, 0].sum(), solution.gram.mass, rtol=1e-9, atol=0.0):
            return cls(float(level @ level), places.near_pairs(h) / max(n_pairs, 1.0), 0.0)

        clusters = ClusterScores.of(scores, sums, level, sums[:, 0], counts)
        bending, shares = places.locality(h) if n_pairs else 1.0, sums[:, 0] / solution.gram.mass
        # The slopes' bread has density weights once, and the sums have them twice.
        weighted, plain = partialled.grams[0, 0, 1], partialled.plain[0, 0]
        inverse = bread * (plain / weighted if weighted > 0 else 1.0)
        inverse[0, 0] = bread[0, 0]
        leverages = clusters.leverages(inverse)
        # A block's own curve is not taken from the level's scores.
        if solution.criteria is not None:
            near = places.overlaps(h)[pd.Index(places.labels).get_indexer(totals.labels)]
            mean = counts * (counts - 1) @ near / n_pairs if n_pairs else 1.0
            together = 1 + (counts - 1) * near * bending / max(mean, 1e-300)
            leverages += max(partialled.model_df - 1, 0.0) * shares * together / counts
        edf = len(keys) - 1 + partialled.model_df
        squares = float(level**2 @ (1 / room(leverages)))
        return cls(squares, bending, 1 - bending, clusters, leverages, edf)

    def influence(self, bread: Floats) -> ClusterInfluence | None:
        if self.scores is None or self.leverages is None:
            return None
        return ClusterInfluence.of(self.scores, self.leverages, self.edf, bread)
