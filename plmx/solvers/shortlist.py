"""A bounded share of the rows of a large source, among which a subsample is chosen."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats, Mask, Positions
from plmx.data.columns import Factor
from plmx.design.blocks import Block, concatenate
from plmx.design.candidates import POSITION, Candidates
from plmx.design.plan import Plan
from plmx.passes.local import Pass
from plmx.solvers.strata import classes, factor_cells
from plmx.summaries.thinned import luck

# The rows of each level that a shortlist holds at least, if there are as many.
_ROWS_A_LEVEL = 32
# And for each row that is wanted.
_CHOICE = 16
MOST_ROWS, _MOST_NUMBERS = 1 << 20, 1 << 23


def most_whole(plan: Plan, n_wanted: int) -> int:
    """The most rows that need no shortlist."""
    return max(min(MOST_ROWS, _MOST_NUMBERS // len(plan.variables)), _CHOICE * n_wanted)


def shortlist(
    rows: Pass, n_wanted: int, labelled: Positions, seed: int, n_read: int | None
) -> Candidates:
    """All rows if they are few. Otherwise a uniform sample, with the labelled rows, the ends of
    each variable and some rows of every level.

    A row's luck depends on its position alone, so not on how the source is cut.
    If `n_read` is known and few of those rows are dropped, one pass is enough.
    """
    plan, whole = rows.plan, most_whole(rows.plan, n_wanted)

    def share(n_obs: int) -> float:
        return (max(whole // 8, _CHOICE * n_wanted) if n_obs > whole else whole) / max(n_obs, 1)

    def listed(n_obs: int) -> _Listed | None:
        return rows.reduce(partial(_Listed.of, plan, seed, share(n_obs), labelled))

    fewest = rows.count().n_obs if n_read is None else max(n_read * 7 // 8, whole + 1)
    found, n_obs = listed(fewest), rows.own_tally.n_obs
    found = found if n_obs >= fewest else listed(n_obs)
    if found is None:
        return Candidates(Block(0, {}, rows.tally), np.empty(0, np.intp), 0)
    block = concatenate([*found.drawn, found.rare], plan)
    kept = _is_drawn(block, _luck(block, seed), share(n_obs), labelled)
    kept[block.n_rows - found.rare.n_rows :] = True
    del found
    positions, order = np.unique(block.numbers([POSITION])[0][kept], return_index=True)
    order = np.flatnonzero(kept)[order]
    block = replace(block, values={k: own for k, own in block.values.items() if k != POSITION})
    block = replace(block.reordered(order), tally=replace(rows.tally, n_obs=len(order)))
    return Candidates(block, positions.astype(np.intp), n_obs)


@dataclass(frozen=True, slots=True)
class _Listed:
    plan: Plan
    seed: int
    drawn: tuple[Block, ...]
    rare: Block

    @classmethod
    def of(
        cls, plan: Plan, seed: int, share: float, labelled: Positions, block: Block
    ) -> "_Listed":
        draws = _luck(block, seed)
        rare = _rare(plan, block, draws) if share < 1 else np.arange(1)
        drawn = np.flatnonzero(_is_drawn(block, draws, share, labelled))
        return cls(plan, seed, (block.reordered(drawn),), block.reordered(rare))

    def merge(self, other: "_Listed") -> "_Listed":
        both = concatenate([self.rare, other.rare], self.plan)
        rare = both.reordered(_rare(self.plan, both, _luck(both, self.seed), every=True))
        return replace(self, drawn=self.drawn + other.drawn, rare=rare)


def _is_drawn(block: Block, draws: Floats, share: float, labelled: Positions) -> Mask:
    drawn = draws < share
    if len(labelled):
        drawn |= np.isin(block.numbers([POSITION])[0], labelled)
    return drawn


def _luck(block: Block, seed: int) -> Floats:
    return luck(block.numbers([POSITION])[0], seed)


def _rare(plan: Plan, block: Block, draws: Floats, every: bool = False) -> Positions:
    """The luckiest rows of each level, and those at the ends of each number's range."""
    # argmin would copy a column that is read-only.
    found = [
        np.array([(own == end).argmax() for end in block.tally.ranges[:, slot]])
        for slot, own in block.values.items()
        if slot >= 0 and not isinstance(own, Factor)
    ]
    for codes in (*factor_cells(plan, block), classes(block, 0)):
        if codes is not None:
            # In a whole block, these few hold a level's luckiest all but surely.
            rows = np.flatnonzero(every | (draws * np.bincount(codes)[codes] < 4 * _ROWS_A_LEVEL))
            rows = rows[np.lexsort((draws[rows], codes[rows]))]
            ranks = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
            found.append(rows[ranks < _ROWS_A_LEVEL])
    return np.unique(np.concatenate(found))
