"""The rows that the exact Gaussian process keeps, and its search for hyperparameters."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block, concatenate
from plmx.design.correlation import GAUSSIAN
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.passes.local import Pass
from plmx.solvers.bayes.ascent import ascend
from plmx.solvers.bayes.copies import without_copies
from plmx.solvers.bayes.posterior import Solution
from plmx.solvers.bayes.process import ProcessEvidence
from plmx.solvers.bayes.rows import Rows
from plmx.solvers.bayes.search import MOST_ROWS, tune
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.bayes.tuning import FINE, converted
from plmx.summaries.thinned import Thinned

MOST_PROCESS_ROWS = 8_000


@dataclass(frozen=True, slots=True)
class FoundKernel:
    """What a search found for `n_rows`. It is of no use once there are more."""

    n_rows: int
    nu: float
    position: Floats
    converged: bool = True
    n_tuning_rows: int = 0


@dataclass(frozen=True, slots=True)
class Process:
    """Every row, for the exact Gaussian process."""

    settings: Settings
    plan: Plan
    block: Block | None = None
    found: FoundKernel | None = None

    def absorb(self, rows: Pass) -> "Process":
        empty = replace(self, block=None)
        return self.merge(rows.fold(empty, Process._add, 2 * MOST_PROCESS_ROWS))

    def _add(self, block: Block) -> "Process":
        return self.merge(replace(self, block=block.detached()))

    def merge(self, other: "Process") -> "Process":
        blocks = [own.block for own in (self, other) if own.block is not None]
        if sum(block.n_rows for block in blocks) > MOST_PROCESS_ROWS:
            raise PlmxError(
                f'method="gp" takes at most {MOST_PROCESS_ROWS:,} rows, since its time grows with '
                'their cube. The default, method="reconstruction", has no such limit.'
            )
        return replace(self, block=concatenate(blocks, self.plan) if blocks else None)

    def solve(self, tally: Tally, n_threads: int) -> tuple[Solution, FoundKernel]:
        assert self.block is not None
        rows, found = Rows.of(self.block, self.plan), self.found
        if found is None or found.n_rows != rows.n_rows:
            found = self._search(self.block, rows, n_threads)
        posterior = ProcessEvidence(rows, found.nu, self.settings.prior, found.position).posterior()
        return Solution(posterior, found.converged, found.n_tuning_rows), found

    def _search(self, block: Block, every: Rows, n_threads: int) -> FoundKernel:
        settings, (distinct, share) = self.settings, without_copies(block, self.plan)
        rows = every if share == 1 else Rows.of(distinct, self.plan)
        search = settings.search(rows.points, rows.mass / rows.n_rows)
        source, *rougher = settings.smoothness
        if not rougher and (search.lower == search.upper).all():
            return FoundKernel(every.n_rows, source, search.lower)
        evaluate = partial(ProcessEvidence, rows, source, settings.prior)
        starts = search.clipped(self._starts(distinct, rows, n_threads))
        best = ascend(evaluate, map(evaluate, starts), search, FINE)
        for nu in rougher:
            evaluate = partial(ProcessEvidence, rows, nu, settings.prior)
            start = search.clipped(converted(best.position, source, nu))
            peak = ascend(evaluate, map(evaluate, [start]), search, FINE, best.value)
            if peak.value <= best.value:
                break
            best, source = peak, nu
        position = best.position.copy()
        position[-1] += np.log(share) * (settings.ratio is None)
        return FoundKernel(every.n_rows, source, position, best.converged, rows.n_rows)

    def _starts(self, block: Block, rows: Rows, n_threads: int) -> Floats:
        """The reconstruction's peak, which takes a fraction of the time to find.

        Its trend is free, and here f must carry that too. So a second start has long length
        scales, and a ratio to suit all that the reconstruction explains.
        """
        smoothness = self.settings.smoothness[:1]
        settings = replace(self.settings, smoothness=smoothness, warp=False, detail=False)
        sample = Thinned.of(block, self.plan, MOST_ROWS, seed=settings.seed)
        peak = tune(sample, settings, None, n_threads).peak
        noise = np.mean(peak.residuals**2) + rows.least_squares / rows.n_rows
        signal = max(np.mean(rows.residuals**2) / noise - 1, 1e-3) * rows.n_rows / rows.mass
        broad = np.log(np.r_[2 * np.ptp(rows.points, axis=1) + 1e-100, 30 * signal])
        return np.array([peak.position, converted(broad, GAUSSIAN, settings.smoothness[0])])
