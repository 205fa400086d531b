"""Groups of rows, of which a subsample must keep one each."""

from collections.abc import Sequence

import numpy as np

from plmx.arrays import Codes, Floats, Mask, Positions
from plmx.bases.splines import Splines
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.layout import Layout
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError

# A span or a cell is thin if a subsample would have fewer rows in it than this.
_FEW = 2
_HANDFUL = 12
_COUNTED_ROWS = 1 << 15
_PROBED_ROWS = 512
# A factor with more levels than this is not written out as columns.
MANY_LEVELS = 200


def widest_factor(terms: Sequence[tuple[int, ...]], tally: Tally) -> int | None:
    """The factor with the most levels that is a term by itself, if those are many."""
    counts = {slot: len(own.seen) for slot, own in sorted(tally.levels.items()) if (slot,) in terms}
    wide = [slot for slot, count in counts.items() if count > MANY_LEVELS]
    return max(wide, key=counts.__getitem__, default=None)


def factor_cells(plan: Plan, block: Block) -> list[Codes]:
    """Each row's class in each predictor that has any, or its cell where a term crosses some."""
    terms = [*plan.linear, *plan.smooths, *((by,) for by in plan.bys if by is not None)]
    return _cells(terms, block)


def small_cells(plan: Plan, block: Block, count: int) -> Positions:
    """All the rows of the linear part's smallest cells, in at most an eighth of `count` rows.

    These are cells of a handful of rows, which a random `count` of the rows might well miss.
    """
    found = np.empty(0, dtype=np.intp)
    for codes in _cells(plan.linear, block):
        sizes = np.bincount(codes)
        order = np.argsort(sizes, kind="stable")
        ranked = sizes[order]
        small = (ranked <= _HANDFUL) & (ranked * count < _FEW * len(codes))
        small &= (ranked > 0) & (len(found) + np.cumsum(ranked) <= count // 8)
        if small.any():
            found = distinct(found, np.flatnonzero(np.isin(codes, order[small])))
    return found


def _cells(terms: Sequence[tuple[int, ...]], block: Block) -> list[Codes]:
    found = {slot: classes(block, slot) for slot in {slot for term in terms for slot in term}}
    known = {slot: codes for slot, codes in found.items() if codes is not None}
    crossed = {frozenset(slot for slot in term if slot in known) for term in terms}
    strata = []
    for slots in sorted(sorted(own) for own in crossed if own):
        if not any(set(slots) < other for other in crossed):
            codes, *rest = (known[slot] for slot in slots)
            for own in rest:
                codes = codes * (own.max() + 1) + own
            strata.append(codes)
    return strata


def classes(block: Block, slot: int) -> Codes | None:
    """A factor's levels, or whether a number differs from a value that most rows have, if one does.

    Such numbers are indicators, binary responses and counts of rare events. In a subsample they
    could be constant.
    """
    x = block.values[slot]
    if isinstance(x, Factor):
        return x.codes
    some = np.sort(x[:: -(-len(x) // _PROBED_ROWS)])
    usual, (low, high) = some[len(some) // 2], block.tally.ranges[:, slot]
    if low == high or 2 * np.count_nonzero(some == usual) < len(some):
        return None
    return (x != usual).astype(np.int32)


def thin_spans(layout: Layout, block: Block, count: int) -> list[Codes]:
    """The spans between a smooth's knots that a random `count` of the rows might well miss."""
    strata = []
    for smooth in layout.smooths.values():
        if len(smooth.space) == 1 and isinstance(splines := smooth.space[0], Splines):
            (x,), cuts = block.numbers(smooth.spec.slots), splines.breaks[1:-1]
            some = np.sort(x[:: -(-len(x) // _COUNTED_ROWS)])
            counts = np.diff(np.searchsorted(some, cuts), prepend=0, append=len(some))
            thin = counts * count < _FEW * len(some)
            if thin.any() and not splines.cyclic:
                strata.append(_span_codes(x, cuts, thin))
    return strata


def _span_codes(x: Floats, cuts: Floats, thin: Mask) -> Codes:
    """Each value's span if that is thin, or -1. Those in the longest other run need no search."""
    stops = np.flatnonzero(np.r_[True, thin, True])
    longest = np.diff(stops).argmax()
    low, high = np.r_[-np.inf, cuts, np.inf][[stops[longest], stops[longest + 1] - 1]]
    outside = np.flatnonzero((x < low) | (x >= high))
    spans = np.searchsorted(cuts, x[outside], side="right")
    codes = np.full(len(x), -1, dtype=np.int32)
    codes[outside] = np.where(thin[spans], spans, -1)
    return codes


def representatives(
    strata: Sequence[Codes], preferred: Positions, costs: Floats | np.random.Generator
) -> Positions:
    """A row for each group: its first among `preferred`, or else its cheapest or a random one.

    A code of -1 puts a row in no group.
    """
    found = preferred[:0]
    for codes in strata:
        rows = np.concatenate([found, preferred])
        seen, first = np.unique(codes[rows], return_index=True)
        found = np.concatenate([found, rows[first[seen >= 0]]])
        # The last entry stands for -1.
        absent = np.ones(codes.max() + 2, dtype=bool)
        absent[seen] = absent[-1] = False
        # A sample offers choice enough in the common groups, which spares them a pass.
        for step, enough in (-(-len(codes) // _COUNTED_ROWS), 30), (1, 1):
            members = step * np.flatnonzero(absent[codes[::step]]) if absent.any() else found[:0]
            members = members[np.bincount(codes[members])[codes[members]] >= enough]
            own = costs[members] if isinstance(costs, np.ndarray) else costs.random(len(members))
            least = np.full(len(absent), np.inf)
            np.minimum.at(least, codes[members], own)
            members = members[own == least[codes[members]]]
            settled, first = np.unique(codes[members], return_index=True)
            found, absent[settled] = np.append(found, members[first]), False
    return distinct(found)


def distinct(*parts: Positions) -> Positions:
    """The rows in their order, each where it first appears."""
    rows = np.concatenate(parts)
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def holding(rows: Positions, needed: Positions, count: int) -> Positions:
    """`count` rows in their order, of which the last make way for any that are needed."""
    needed = distinct(needed)
    if len(needed) > count:
        raise PlmxError(
            f"Keeping the labelled rows, every factor level and both classes of a binary response "
            f"takes {len(needed):,} rows, which is more than the {count:,} that were asked for."
        )
    rows = distinct(rows, needed)
    spare = ~np.isin(rows, needed)
    return rows[~spare | (np.cumsum(spare) <= count - len(needed))]
