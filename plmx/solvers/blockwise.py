"""The published online estimator: each block is smoothed alone, and the results are added.

The slopes always come from a local constant fit with density weights. The curve has its own
bandwidth and the chosen degree. Neither bandwidth shrinks as the stream grows, so the bias stays
while the intervals narrow.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.matrix import Design, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.passes.local import Pass, merged
from plmx.solvers.bandwidth import Criteria
from plmx.solvers.curve import Bandwidth, KernelCurve
from plmx.solvers.kernel_plm import Settings, Solution
from plmx.solvers.lattice_curve import LatticeCurve, lattice_block
from plmx.solvers.robinson import Partialled, Regression, free_keys
from plmx.solvers.scores import Meat, Scored, cluster_places, score_rows
from plmx.summaries.clusters import ClusterSums
from plmx.summaries.gram import Gram
from plmx.summaries.lattice import LatticeSums
from plmx.summaries.samples import RowSample

# Smaller blocks wait for more rows, and larger ones are cut up, since a block costs its square.
LEAST_BLOCK, LARGEST_BLOCK = 20, 10_000


@dataclass(frozen=True, slots=True)
class _Sums:
    """`log_bandwidths` is the sum over rows of log h: for the slopes, then for the curve."""

    gram: Gram
    partialled: Partialled
    log_bandwidths: Floats
    places: ClusterSums | None
    n_blocks: int = 1
    curve: LatticeSums | None = None
    meat: Meat | None = None
    scored: Scored | None = None

    @property
    def bandwidths(self) -> Floats:
        return np.exp(self.log_bandwidths / self.gram.n_rows)

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.gram.merge(other.gram),
            self.partialled.merge(other.partialled),
            self.log_bandwidths + other.log_bandwidths,
            merged(self.places, other.places),
            self.n_blocks + other.n_blocks,
            merged(self.curve, other.curve),
            merged(self.meat, other.meat),
            merged(self.scored, other.scored),
        )


@dataclass(frozen=True, slots=True)
class Blockwise:
    settings: Settings
    sums: _Sums | None = None

    def absorb(self, rows: Pass) -> "Blockwise":
        add = partial(Blockwise._add, plan=rows.plan, n_threads=rows.n_threads)
        return rows.fold(self, add, LARGEST_BLOCK)

    def _add(self, block: Block, plan: Plan, n_threads: int) -> "Blockwise":
        block.tally.check_magnitudes(plan)
        settings, before = self.settings, self.sums
        z = block.numbers(plan.smooths[0])
        sample = RowSample(Design.of(block, plan), z, block.weights, cluster_places(block, z))
        for_slopes, for_curve = self._bandwidths(sample, n_threads)
        smoother = KernelCurve(sample, for_slopes, 0, n_threads)
        local = smoother.at_nodes()
        logs = block.n_rows * np.log([for_slopes.common, for_curve])
        own = _Sums(sample.gram, Partialled.of(smoother, local, True), logs, sample.clusters)

        scores = np.zeros(block.n_rows)
        if settings.robust:
            running = own if before is None else before.merge(own)
            keys = running.partialled.keys
            regression = Regression.of(running.gram, keys, keys[1:], len(z))
            residuals = rekeyed(sample.rows - local.fitted, sample.keys, keys)
            factor = smoother.density(local.mass) ** 2
            slopes = running.partialled.slopes(regression)
            # A block's own curve absorbs what its rows share, so the level is scored without it.
            centred = rekeyed(sample.rows + sample.shift[:, None], sample.keys, keys)
            centred = centred - rekeyed(running.gram.means(), running.gram.keys, keys)[:, None]
            scores, scored = score_rows(
                block.reordered(sample.order),
                keys,
                residuals,
                local.leverage,
                factor,
                slopes,
                settings.cov_type,
                running.gram.n_rows,
                slopes.contrast @ centred,
            )
            columns = np.vstack([np.ones(block.n_rows), factor * residuals])
            meat = Meat(keys, (columns * scores) @ columns.T, float(scores @ local.leverage))
            own = replace(own, meat=meat, scored=scored)
        earlier = None if before is None else before.curve
        own = replace(own, curve=lattice_block(sample, for_curve, scores, earlier, n_threads))
        return replace(self, sums=merged(before, own))

    def _bandwidths(self, sample: RowSample, n_threads: int) -> tuple[Bandwidth, Floats]:
        rule, degree = self.settings.bandwidth, self.settings.degree
        if isinstance(rule, Bandwidth):
            return rule, rule.common
        if self.sums is not None and sample.sites.shape[1] < LEAST_BLOCK / 4:
            return Bandwidth(self.sums.bandwidths[0]), self.sums.bandwidths[1]
        regression = Regression.of(sample.gram, sample.keys, sample.keys[1:], len(sample.sites))
        for_slopes = Criteria(sample, regression, 0, n_threads).select(rule).bandwidth
        if degree == 0 or rule == "plugin":
            return for_slopes, for_slopes.common
        return for_slopes, Criteria(sample, regression, 1, n_threads).select(rule).bandwidth.common

    def merge(self, other: "Blockwise") -> "Blockwise":
        return replace(self, sums=merged(self.sums, other.sums))

    def solve(self, plan: Plan, tally: Tally, n_threads: int) -> Solution:
        sums = self.sums
        assert sums is not None
        labels, h = plan.labels(plan.smooths[0]), sums.bandwidths[1]
        regression = Regression.of(sums.gram, sums.partialled.keys, free_keys(plan, tally), len(h))
        noise = None if sums.meat is None else sums.meat.matrix[0, 0] / sums.gram.mass
        curve = LatticeCurve(sums.curve, sums.gram, h, self.settings.degree, labels, noise)
        return Solution(
            sums.gram,
            regression,
            sums.partialled,
            curve,
            h,
            None,
            sums.meat,
            sums.scored,
            sums.places,
            sums.n_blocks,
        )
