"""An even sample of all the rows, for choosing knots and starting values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmx._ext.luck import write_luck
from plmx.arrays import Floats
from plmx.design.blocks import Block, concatenate
from plmx.design.plan import Plan


def luck(positions: NDArray[Any], seed: int, level: int = 0) -> Floats:
    """A number that is uniform on [0, 1) for each position, and the same whenever it is asked."""
    salt = (seed * 0x9E3779B97F4A7C15 % (1 << 55)) + (level << 56)
    out = np.empty(len(positions))
    write_luck(np.ascontiguousarray(positions, np.float64), salt, out)
    return out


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

    @classmethod
    def placed(
        cls,
        plan: Plan,
        most_rows: int,
        whole_rows: int,
        seed: int,
        n_obs: int,
        block: Block,
        first: int,
    ) -> "Thinned":
        """A block's part of the sample of `n_obs` rows, of which `first` come before it.

        Whether a row is kept depends on its position alone, so on no way of cutting up the rows.
        """
        whole = cls(block, plan, most_rows, whole_rows, seed)
        return whole._surviving(whole._step_for(n_obs), first)

    def followed_by(self, block: Block) -> "Thinned":
        """The sample that `placed` gives for these rows and the block's together."""
        first = self.block.tally.n_obs
        step = self._step_for(first + block.n_rows)
        later = replace(self, block=block, step=1)._surviving(step, first)
        return replace(
            later, block=concatenate([self._surviving(step).block, later.block], self.plan)
        )

    def _surviving(self, step: int, first: int = 0) -> "Thinned":
        """Each doubling of the step keeps one of every two rows, by the pair's luck."""
        if step == self.step:
            return self
        run, stop = step // self.step, first + self.block.n_rows
        rows = np.arange(first // run, -(-stop // run))
        for level in range(step.bit_length(), self.step.bit_length(), -1):
            rows = 2 * rows + (luck(rows, self.seed, level) < 0.5)
        rows = rows[np.searchsorted(rows, first) : np.searchsorted(rows, stop)]
        return replace(self, block=self.block.reordered(rows - first), step=step)

    def _step_for(self, n_obs: int) -> int:
        return 1 if n_obs <= self.whole_rows else 1 << ((n_obs - 1) // self.most_rows).bit_length()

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
        step = self._step_for(n_obs)
        if step <= self.step:
            return self
        run, n_rows = step // self.step, self.block.n_rows
        # A fixed place in each run would keep in step with a cycle, such as the hours of a day.
        rng = np.random.default_rng([self.seed, n_obs, n_rows])
        rows = np.arange(0, n_rows, run) + rng.integers(run, size=-(-n_rows // run))
        return replace(self, block=self.block.reordered(rows[rows < n_rows]), step=step)
