"""The rows from which a subsample is chosen, and where each stands in the user's table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from plmx.arrays import Mask, Positions
from plmx.data.columns import Factor
from plmx.data.tables import Table
from plmx.design.blocks import Block, concatenate, take
from plmx.design.plan import Plan
from plmx.design.reading import read_kept
from plmx.formula.syntax import Name
from plmx.formula.terms import Variable

_NO_RESPONSE = Variable.of(Name("(no response)"))
# The slot of a block's values in which `numbered` puts each row's position in the source.
POSITION = -1


def without_response(plan: Plan) -> Plan:
    """The plan by which `numbered` and `Candidates.read` take rows that have no response too."""
    return replace(plan, variables=(_NO_RESPONSE, *plan.variables[1:]), domain=None)


def _read(plan: Plan, table: Table, first_row: int) -> tuple[Block, Mask | None]:
    if plan.variables[0] == _NO_RESPONSE:
        table = table.with_vectors({_NO_RESPONSE.columns[0]: np.broadcast_to(0.0, table.n_rows)})
    return read_kept(plan, table, first_row)


def numbered(plan: Plan, table: Table, first_row: int) -> Block:
    block, keep = _read(plan, table, first_row)
    positions = np.arange(float(first_row), first_row + table.n_rows)
    return replace(block, values=block.values | {POSITION: take(positions, keep)})


@dataclass(frozen=True, eq=False)
class Candidates:
    """Some of the `n_usable` rows as one block. They stand at `places`, or are all the rows."""

    block: Block
    places: Positions | None
    n_usable: int

    @classmethod
    def read(cls, plan: Plan, tables: Iterable[Table]) -> "Candidates":
        """Every usable row."""
        blocks, masks, first_row = [], [], 0
        for table in tables:
            block, keep = _read(plan, table, first_row)
            blocks.append(block)
            masks.append(np.ones(table.n_rows, dtype=bool) if keep is None else keep)
            first_row += table.n_rows
        block = concatenate(blocks, plan)
        block.tally.check_magnitudes(plan)
        places = None if block.n_rows == first_row else np.flatnonzero(np.concatenate(masks))
        return cls(block, places, block.n_rows)

    def positions(self, rows: Positions) -> Positions:
        """Where some rows of the block stand in the table."""
        return rows if self.places is None else self.places[rows]

    def rows(self, positions: Positions) -> Positions:
        """Where some rows of the table stand in the block, or -1."""
        if self.places is None:
            return positions
        rows = np.searchsorted(self.places, positions)
        return np.where(np.append(self.places, -1)[rows] == positions, rows, -1)

    def subset(self, rows: Positions) -> Block:
        """Some rows, with their own count and ranges. The levels stay those of all the rows."""
        block = self.block.reordered(rows)
        ranges = block.tally.ranges.copy()
        for slot, own in block.values.items():
            if not isinstance(own, Factor):
                ranges[:, slot] = own.min(), own.max()
        return replace(
            block,
            values={slot: take(own, None) for slot, own in block.values.items()},
            tally=replace(block.tally, n_obs=len(rows), ranges=ranges),
            cluster=block.cluster and cast(Factor, take(block.cluster, None)),
        )
