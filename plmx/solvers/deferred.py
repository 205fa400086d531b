"""Holds rows back while they are smaller than their cell moments would be.

With a factor of many levels, the moments of a block are nearly all zeros, and writing and merging
them would cost far more than the rows do.
"""

from dataclasses import dataclass, replace

from plmx.design.blocks import Block, concatenate
from plmx.design.matrix import Design
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.passes.local import merged
from plmx.summaries.cells import feature_count
from plmx.summaries.kernel_moments import KernelMoments

_MOST_HELD_NUMBERS = 1 << 23


def most_moments(plan: Plan, tally: Tally, cap: int, products: bool) -> int:
    return feature_count(2 + sum(tally.widths(plan)), products) * (4 * cap) ** len(plan.smooths[0])


@dataclass(frozen=True, slots=True)
class Deferred:
    """The moments of some rows, and the blocks that are yet to join them."""

    plan: Plan
    cap: int
    products: bool
    done: KernelMoments | None
    held: tuple[Block, ...]
    n_held: int

    @classmethod
    def of(cls, block: Block, plan: Plan, cap: int, products: bool) -> "Deferred":
        own = cls(plan, cap, products, None, (block,), block.n_rows)
        return own._flushed() if own._is_full() else replace(own, held=(block.detached(),))

    def merge(self, other: "Deferred") -> "Deferred":
        both = replace(
            self,
            done=merged(self.done, other.done),
            held=self.held + other.held,
            n_held=self.n_held + other.n_held,
        )
        return both._flushed() if both.held and both._is_full() else both

    def moments(self) -> KernelMoments:
        done = self._flushed().done if self.held else self.done
        assert done is not None
        return done

    def _is_full(self) -> bool:
        n_moments = most_moments(self.plan, self.held[0].tally, self.cap, self.products)
        return self.n_held * len(self.plan.variables) >= min(n_moments, _MOST_HELD_NUMBERS)

    def _flushed(self) -> "Deferred":
        block = concatenate(self.held, self.plan)
        design, z = Design.of(block, self.plan), block.numbers(self.plan.smooths[0])
        own = KernelMoments.of(design, z, block.weights, self.cap, self.products)
        return replace(self, done=merged(self.done, own), held=(), n_held=0)
