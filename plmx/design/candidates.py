"""The rows from which a subsample is chosen, and where each stands in the user's table."""

from collections.abc import Sequence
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

_NO_RESPONSE = "(no response)"


@dataclass(frozen=True, eq=False)
class Candidates:
    """The usable rows as one block. `kept` marks them among all the rows, or is None for all."""

    block: Block
    kept: Mask | None

    @classmethod
    def read(cls, plan: Plan, tables: Sequence[Table]) -> "Candidates":
        blocks, masks, first_row = [], [], 0
        for table in tables:
            block, keep = read_kept(plan, table, first_row)
            blocks.append(block)
            masks.append(np.ones(table.n_rows, dtype=bool) if keep is None else keep)
            first_row += table.n_rows
        block = concatenate(blocks, plan)
        return cls(block, None if block.n_rows == first_row else np.concatenate(masks))

    @classmethod
    def read_predictors(cls, plan: Plan, tables: Sequence[Table]) -> "Candidates":
        """With zeros for the response, so that rows with none are candidates too."""
        variables = (Variable.of(Name(_NO_RESPONSE)), *plan.variables[1:])
        return cls.read(
            replace(plan, variables=variables, domain=None),
            [own.with_vectors({_NO_RESPONSE: np.broadcast_to(0.0, own.n_rows)}) for own in tables],
        )

    def positions(self, rows: Positions) -> Positions:
        """Where some rows of the block stand in the table."""
        return rows if self.kept is None else np.flatnonzero(self.kept)[rows]

    def rows(self, positions: Positions) -> Positions:
        """Where some rows of the table stand in the block, or -1."""
        if self.kept is None:
            return positions
        return np.where(self.kept[positions], np.cumsum(self.kept)[positions] - 1, -1)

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
