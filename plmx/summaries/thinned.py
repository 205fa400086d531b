"""An even sample of all the rows, for choosing knots and starting values."""

from dataclasses import dataclass, replace

import numpy as np

from plmx.design.blocks import Block, concatenate
from plmx.design.plan import Plan


@dataclass(frozen=True, slots=True)
class Thinned:
    """One row at random from each run of `step` rows, in their order.

    Every row is kept while there are at most `whole_rows`. After that, the step is the least
    power of two that leaves about `most_rows`. The block's tally covers all rows, kept or not.
    """

    block: Block
    plan: Plan
    most_rows: int
    whole_rows: int
    seed: int
    step: int = 1

    @classmethod
    def of(
        cls, block: Block, plan: Plan, most_rows: int, whole_rows: int = 0, seed: int = 0
    ) -> "Thinned":
        """A whole sample shares the block's memory. Call `detached` before keeping it."""
        return cls(block, plan, most_rows, whole_rows, seed)._for(block.tally.n_obs)

    @property
    def is_whole(self) -> bool:
        return self.step == 1

    def detached(self) -> "Thinned":
        return replace(self, block=self.block.detached())

    def limited(self, most_rows: int, whole_rows: int = 0) -> "Thinned":
        """A sample of the same rows, under tighter limits."""
        tighter = replace(self, most_rows=most_rows, whole_rows=whole_rows)
        return tighter._for(self.block.tally.n_obs)

    def merge(self, other: "Thinned") -> "Thinned":
        n_obs = self.block.tally.n_obs + other.block.tally.n_obs
        own = self._for(n_obs)
        other = replace(own, block=other.block, step=other.step)._for(n_obs)
        return replace(own, block=concatenate([own.block, other.block], self.plan))

    def _for(self, n_obs: int) -> "Thinned":
        """These rows at the step that a total of `n_obs` calls for."""
        step = 1 if n_obs <= self.whole_rows else 1 << ((n_obs - 1) // self.most_rows).bit_length()
        if step <= self.step:
            return self
        run, n_rows = step // self.step, self.block.n_rows
        # A fixed place in each run would keep in step with a cycle, such as the hours of a day.
        rng = np.random.default_rng([self.seed, n_obs, n_rows])
        rows = np.arange(0, n_rows, run) + rng.integers(run, size=-(-n_rows // run))
        return replace(self, block=self.block.reordered(rows[rows < n_rows]), step=step)
