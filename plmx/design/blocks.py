"""A block is some rows of a model's variables: converted, checked, and with none missing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import itemgetter, methodcaller
from typing import Any, TypeAlias, cast

import numpy as np

from plmx.arrays import Floats, Mask, Positions
from plmx.data.columns import Factor, concatenate_factors
from plmx.design.plan import Plan
from plmx.design.tally import Tally

Values: TypeAlias = Floats | Factor


@dataclass(frozen=True, slots=True)
class Block:
    """`values` maps a variable's position in the plan to its rows. Weights are positive."""

    n_rows: int
    values: dict[int, Values]
    tally: Tally
    weights: Floats | None = None
    cluster: Factor | None = None

    def numbers(self, slots: Sequence[int]) -> list[Floats]:
        """Variables that the plan lists as numeric."""
        return [cast(Floats, self.values[slot]) for slot in slots]

    def response(self, offsets: Sequence[int]) -> Floats:
        """A numeric response, less these offsets."""
        return reduce(np.subtract, self.numbers((0, *offsets)))

    def predictors(self) -> "Block":
        """The same rows without the response."""
        return replace(self, values={slot: own for slot, own in self.values.items() if slot})

    def detached(self) -> "Block":
        """A copy that shares no memory with the caller's table, which may yet be overwritten."""
        return self._mapped(methodcaller("copy"), self.n_rows)

    def reordered(self, order: Positions) -> "Block":
        """The rows at these positions. The tally stays that of the whole block."""
        return self._mapped(lambda values: values[order], len(order))

    def pieces(self, most_rows: int) -> Iterator["Block"]:
        """Runs of rows, without a copy, each with the tally of the whole block."""
        for start in range(0, self.n_rows, most_rows):
            stop = min(start + most_rows, self.n_rows)
            yield self._mapped(itemgetter(slice(start, stop)), stop - start)

    def _mapped(self, function: Callable[[Any], Any], n_rows: int) -> "Block":
        return Block(
            n_rows,
            {slot: function(own) for slot, own in self.values.items()},
            self.tally,
            None if self.weights is None else function(self.weights),
            None if self.cluster is None else function(self.cluster),
        )


def take(values: Values, rows: Mask | None) -> Values:
    """Some rows of a variable, or all for None. A factor loses the levels left with no rows."""
    if rows is not None:
        values = values[rows]
    return values.compacted() if isinstance(values, Factor) else values


def concatenate(blocks: Sequence[Block], plan: Plan) -> Block:
    tally = reduce(lambda total, block: total.merge(block.tally, plan), blocks, Tally())
    blocks = [block for block in blocks if block.n_rows]
    if len(blocks) < 2:
        return replace(blocks[0], tally=tally) if blocks else Block(0, {}, tally)
    weights = None
    if any(block.weights is not None for block in blocks):
        weights = np.concatenate(
            [np.ones(block.n_rows) if block.weights is None else block.weights for block in blocks]
        )
    values = {slot: _join([block.values[slot] for block in blocks]) for slot in blocks[0].values}
    cluster = None if plan.cluster is None else _join([block.cluster for block in blocks])
    return Block(sum(block.n_rows for block in blocks), values, tally, weights, cluster)


def _join(parts: list[Any]) -> Any:
    return concatenate_factors(parts) if isinstance(parts[0], Factor) else np.concatenate(parts)
