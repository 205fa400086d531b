"""The same rows, summed about several origins so that narrow shards have one in common.

Sums about different origins cannot be merged. While an interaction needs an origin, a model holds
a stream for each of `origins_for`: the first gives its results, and the others are spares.
"""

from collections.abc import Callable
from typing import TypeAlias

from plmx.data.tables import Table
from plmx.design.origins import Origins, check_same_origins, is_narrow, may_move, origins_for
from plmx.estimators.stream import Stream

Streams: TypeAlias = tuple[Stream, ...]
# An empty stream like a given one, ready for one pass, about some origins.
Reopen: TypeAlias = Callable[[Stream, Origins], Stream]


def is_settled(streams: Streams) -> bool:
    """Whether there is one stream, and more rows cannot change that."""
    return len(streams) == 1 and (streams[0].absorbed.n_obs > 0 or not may_move(streams[0].plan))


def added(streams: Streams, table: Table, reopen: Reopen, n_threads: int) -> Streams:
    """With a table's rows too. Origins can be chosen for as long as the earlier rows only wait."""
    first, after = streams[0], tuple(own.add(table, n_threads) for own in streams)
    if len(streams) > 1 or first.absorbed.n_obs:
        return needed(after)
    others = origins_for(first.plan, after[0].settled().tally)[:-1]
    moved = (reopen(first, own).merge(first, n_threads).add(table, n_threads) for own in others)
    return (*moved, *after)


def joined(streams: Streams, others: Streams, reopen: Reopen, n_threads: int) -> Streams:
    """The rows of both, about every origin that they have in common."""
    first, second = streams[0], others[0]
    if not (first.absorbed.n_obs or second.absorbed.n_obs) and may_move(first.plan):
        tally = first.settled().tally.merge(second.settled().tally, first.plan)
        pairs = [
            (reopen(first, own).merge(first, n_threads), second)
            for own in origins_for(first.plan, tally) or [()]
        ]
    elif not second.absorbed.n_obs:
        pairs = [(own, second) for own in streams]
    elif not first.absorbed.n_obs and may_move(first.plan):
        pairs = [(reopen(first, own.plan.origins).merge(first, n_threads), own) for own in others]
    else:
        pairs = [(a, b) for a in streams for b in others if a.plan.origins == b.plan.origins]
    if not pairs:
        check_same_origins(first.plan, second.plan)
    return needed(tuple(own.merge(other, n_threads) for own, other in pairs))


def needed(streams: Streams) -> Streams:
    """Once the range is wide enough, the stream about zero serves alone."""
    last = streams[-1]
    if len(streams) == 1 or last.plan.origins or is_narrow(last.plan, last.tally):
        return streams
    return (last,)
