"""What the reconstruction keeps of its rows, and how it solves that."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.passes.local import Pass, merged
from plmx.passes.threads import ordered_map
from plmx.solvers.bayes.basis import Basis
from plmx.solvers.bayes.knot_posterior import knot_posterior
from plmx.solvers.bayes.posterior import Solution
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.bayes.tuning import MOST_ROWS
from plmx.summaries.surface_gram import SurfaceGram, surface_gram
from plmx.summaries.thinned import Thinned

# The rows in one task of the pass.
_BLOCK_ROWS = 8192
# A stream of unknown length gets knots for at least this many rows.
_STREAM_ROWS = 1_000_000


@dataclass(frozen=True, slots=True)
class Reconstruction:
    """The rows are `held` until they are more than tuning would use. Then the basis is set for
    good, and only their cross-product is kept. `open_ended` says that more rows may follow.
    """

    settings: Settings
    plan: Plan
    held: Thinned | None = None
    basis: Basis | None = None
    sums: SurfaceGram | None = None
    open_ended: bool = False

    @classmethod
    def of(cls, settings: Settings, plan: Plan) -> "Reconstruction":
        return cls(settings, plan, basis=Basis.given(settings) if settings.fixes_basis else None)

    def absorb(self, rows: Pass) -> "Reconstruction":
        state = self
        if state.basis is None:
            thin = partial(_thinned, self.plan, self.settings.seed)
            sample = merged(self.held, rows.reduce(thin))
            if sample is None or sample.is_whole:
                return replace(self, held=sample)
            state = self._with_basis(self._tuned(sample, rows.n_threads), rows.n_threads)
        assert state.basis is not None
        summarise = partial(surface_gram, self.plan, state.basis.interpolator)
        return replace(state, sums=merged(state.sums, rows.reduce(summarise, _BLOCK_ROWS)))

    def merge(self, other: "Reconstruction") -> "Reconstruction":
        basis = self.basis or other.basis
        if basis is None:
            sample = merged(self.held, other.held)
            if sample is None or sample.is_whole:
                return replace(self, held=sample)
            basis = self._tuned(sample, 1)
        elif other.basis and not basis.interpolator.correlation.same_as(
            other.basis.interpolator.correlation
        ):
            raise PlmxError(
                f"Each model has seen over {MOST_ROWS:,} rows, and has chosen its own knots. Fit "
                "one model to a sample, and start each part from its with_fixed_basis()."
            )
        own, other = self._with_basis(basis, 1), other._with_basis(basis, 1)
        return replace(own, sums=merged(own.sums, other.sums))

    def _tuned(self, sample: Thinned, n_threads: int) -> Basis:
        n_rows = max(sample.block.tally.n_obs, _STREAM_ROWS * self.open_ended)
        return Basis.tuned(sample, self.settings, n_rows, n_threads)

    def _with_basis(self, basis: Basis, n_threads: int) -> "Reconstruction":
        sums = self.sums
        if self.held is not None:
            block = self.held.block
            n_pieces = 2 * -(-block.n_rows // (2 * _BLOCK_ROWS))
            pieces = block.pieces(max(1024, -(-block.n_rows // n_pieces)))
            summarise = partial(surface_gram, self.plan, basis.interpolator)
            for own in ordered_map(summarise, pieces, n_threads):
                sums = merged(sums, own)
        return replace(self, held=None, basis=basis, sums=sums)

    def solve(self, tally: Tally, n_threads: int) -> Solution:
        state = self
        if self.held is not None:
            basis = Basis.tuned(self.held, self.settings, tally.n_obs, n_threads)
            state = self._with_basis(basis, n_threads)
        assert state.basis is not None
        assert state.sums is not None
        basis, gram = state.basis, state.sums.gram
        settings = replace(self.settings, most_ratio=basis.most_ratio)
        posterior = knot_posterior(gram, basis.interpolator, settings, self.plan, tally)
        left_out = float(np.nan_to_num(posterior.ratio)) * state.sums.leftover / posterior.edf
        return Solution(
            posterior,
            basis.converged,
            basis.n_tuning_rows,
            left_out,
            basis.strayed(gram),
            basis.saturated,
        )


def _thinned(plan: Plan, seed: int, block: Block) -> Thinned:
    return Thinned.of(block, plan, MOST_ROWS, seed=seed).detached()
