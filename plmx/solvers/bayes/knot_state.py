"""What the reconstruction keeps of its rows, and how it solves that."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.design.ties import Ties
from plmx.errors import PlmxError
from plmx.passes.local import Pass, merged
from plmx.passes.threads import ordered_map
from plmx.solvers.bayes.basis import Basis
from plmx.solvers.bayes.knot_posterior import knot_posterior
from plmx.solvers.bayes.knot_rows import FEW_LEVELS
from plmx.solvers.bayes.posterior import Solution
from plmx.solvers.bayes.search import MOST_ROWS
from plmx.solvers.bayes.settings import Settings
from plmx.summaries.surface_gram import SurfaceGram, surface_gram
from plmx.summaries.thinned import Thinned

# The fewest rows in one task of the pass. Reading a block holds the GIL, so a long source gets
# longer ones, up to this many numbers.
_BLOCK_ROWS, _BLOCK_NUMBERS, _LEAST_BLOCKS = 8192, 1 << 19, 16
# A wide cross-product is finished and merged less often in a long one, and ties save more.
_LONG_BLOCK_ROWS = 4 * _BLOCK_ROWS
# A stream of unknown length gets knots for at least this many rows.
_STREAM_ROWS = 1_000_000
# The fewest rows of the sample by which to judge whether a stream has moved.
_LATEST_ROWS = 256


@dataclass(frozen=True, slots=True)
class FoundBasis:
    """What a search found for the rows in `sums`. It is of no use once there are more."""

    basis: Basis
    sums: SurfaceGram


@dataclass(frozen=True, slots=True)
class Reconstruction:
    """The rows are held in `sample` until they are more than tuning would use. Then the basis is
    set, and their cross-product is kept. `open_ended` says that more rows may follow.

    Unless the user placed the knots, an even sample of all the rows is still kept. If new rows go
    where the knots do not reach, as in a sorted stream, it sets the basis again.
    """

    settings: Settings
    plan: Plan
    sample: Thinned | None = None
    basis: Basis | None = None
    sums: SurfaceGram | None = None
    open_ended: bool = False
    found: FoundBasis | None = None

    @classmethod
    def of(cls, settings: Settings, plan: Plan) -> "Reconstruction":
        return cls(settings, plan, basis=Basis.given(settings) if settings.fixes_basis else None)

    def absorb(self, rows: Pass) -> "Reconstruction":
        state = self
        if self.basis is None and not self.open_ended:
            new = rows.sample(MOST_ROWS, 0, self.settings.seed)
            state = self._expecting(new and new.detached(), rows.n_threads)
        elif self.basis is None or self.sample is not None:
            new = rows.reduce(partial(_thinned, self.plan, self.settings.seed))
            state = self._expecting(new, rows.n_threads)
        if state.basis is None:
            return state
        over = partial(ordered_map, n_threads=rows.n_threads)
        summarise = partial(surface_gram, self.plan, state.basis.interpolator, over=over)
        sums = rows.reduce(summarise, state._block_rows())
        return replace(state, sums=merged(state.sums, sums))

    def _block_rows(self) -> int:
        longest = max(_BLOCK_NUMBERS // len(self.plan.variables), _BLOCK_ROWS)
        if self.sample is None or self.basis is None:
            return min(longest, _LONG_BLOCK_ROWS)
        block, split = self.sample.block, self.basis.interpolator.split
        points = np.array(block.numbers(self.plan.smooths[0]))
        tied = Ties.of(points, np.ones(block.n_rows)).members is not None
        # With many knots, threads share the tiles of one block, which is then finished only once.
        if split and (tied or block.tally.n_obs <= 2 * longest):
            return max(2 * longest, _LONG_BLOCK_ROWS)
        wide = max(block.tally.widths(self.plan), default=0) > FEW_LEVELS
        least = _LONG_BLOCK_ROWS if tied or wide else _BLOCK_ROWS
        return max(least, min(block.tally.n_obs // _LEAST_BLOCKS, longest))

    def merge(self, other: "Reconstruction") -> "Reconstruction":
        if other.basis is None:
            state = self._expecting(other.sample, 1)
            return state if state.basis is None else state._adding(other.sample, 1)
        if self.basis is None:
            return replace(other, settings=self.settings).merge(self)
        if not self.basis.interpolator.correlation.same_as(other.basis.interpolator.correlation):
            raise PlmxError(
                f"Each model has seen over {MOST_ROWS:,} rows, and has chosen its own knots. Fit "
                "one model to a sample, and start each part from its with_fixed_basis()."
            )
        sample = merged(self.sample, other.sample)
        return replace(self, sample=sample, sums=merged(self.sums, other.sums))

    def _expecting(self, new: Thinned | None, n_threads: int) -> "Reconstruction":
        """With `new` in the sample. If there is then a basis, its rows are still to be summed."""
        if new is None or (self.basis is not None and self.sample is None):
            return self
        sample = new if self.sample is None else self.sample.merge(new)
        if sample.is_whole or (self.basis and self.basis.reaches(_latest(sample, new))):
            return replace(self, sample=sample)
        n_rows = max(sample.block.tally.n_obs, _STREAM_ROWS * self.open_ended)
        found = self._found_for(sample.block.tally)
        basis = found.basis if found else Basis.tuned(sample, self.settings, n_rows, n_threads)
        state = replace(self, sample=sample if basis.reach else None, basis=basis, found=None)
        if self.basis is None or self.sums is None or self.sample is None:
            return state._adding(self.sample, n_threads)
        old = self.basis.interpolator
        return replace(state, sums=self.sums.rebased(old, basis.interpolator, self.sample))

    def _adding(self, held: Thinned | None, n_threads: int) -> "Reconstruction":
        """With the rows of a whole sample in the sums."""
        assert self.basis is not None
        sums = self.sums
        if held is not None:
            block = held.block
            n_pieces = 2 * -(-block.n_rows // (2 * _BLOCK_ROWS))
            pieces = block.pieces(max(1024, -(-block.n_rows // n_pieces)))
            summarise = partial(surface_gram, self.plan, self.basis.interpolator)
            for own in ordered_map(summarise, pieces, n_threads):
                sums = merged(sums, own)
        return replace(self, sums=sums)

    def _found_for(self, tally: Tally) -> FoundBasis | None:
        return self.found if self.found and self.found.sums.gram.n_rows == tally.n_obs else None

    def _search(self, tally: Tally, n_threads: int) -> FoundBasis:
        if found := self._found_for(tally):
            return found
        state = self
        if self.basis is None and self.sample is not None:
            basis = Basis.tuned(self.sample, self.settings, tally.n_obs, n_threads)
            state = replace(self, basis=basis)._adding(self.sample, n_threads)
        assert state.basis is not None
        assert state.sums is not None
        return FoundBasis(state.basis, state.sums)

    def solve(self, tally: Tally, n_threads: int) -> tuple[Solution, FoundBasis]:
        found = self._search(tally, n_threads)
        basis, gram = found.basis, found.sums.gram
        settings = replace(self.settings, most_ratio=basis.most_ratio)
        posterior = knot_posterior(gram, basis.interpolator, settings, self.plan, tally)
        left_out = float(np.nan_to_num(posterior.ratio)) * found.sums.leftover / posterior.edf
        record = basis.converged, basis.n_tuning_rows, left_out, basis.saturated
        return Solution(posterior, *record), found


def _latest(sample: Thinned, new: Thinned) -> Floats:
    """The points at the end of the sample, which include those from the `new` rows."""
    count = max(new.block.tally.n_obs // sample.step, _LATEST_ROWS)
    return np.array([own[-count:] for own in sample.block.numbers(sample.plan.smooths[0])])


def _thinned(plan: Plan, seed: int, block: Block) -> Thinned:
    return Thinned.of(block, plan, MOST_ROWS, seed=seed).detached()
