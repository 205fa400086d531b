"""One pass over rows in this process."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol, Self, TypeAlias, TypeVar

from plmx.data.tables import Table
from plmx.design.blocks import Block, concatenate
from plmx.design.plan import Plan
from plmx.design.reading import read_block
from plmx.design.tally import Tally
from plmx.passes.threads import ordered_map
from plmx.summaries.thinned import Thinned

# The most rows that a thread takes at once. It does not depend on the number of threads, so
# neither does any result.
CHUNK_ROWS = 1 << 18
_HELD_CHUNK_ROWS = 1 << 15
# The most numbers in a block's design when a step must write its factors out.
_DENSE_NUMBERS = 1 << 22
# The most numbers in the blocks that a pass remembers. Plain columns cost nothing, being views.
_REMEMBERED_NUMBERS = 1 << 23


class Summary(Protocol):
    def merge(self, other: Self) -> Self: ...


Reader: TypeAlias = Callable[[Plan, Table, int], Block]
Result = TypeVar("Result")
SomeSummary = TypeVar("SomeSummary", bound=Summary)


def dense_chunk_rows(n_columns: int) -> int:
    return min(CHUNK_ROWS, max(1024, _DENSE_NUMBERS // n_columns))


def merged(first: SomeSummary | None, second: SomeSummary | None) -> SomeSummary | None:
    """Merge two summaries, of which either may be of no rows."""
    if first is None or second is None:
        return second if first is None else first
    return first.merge(second)


def _merged_in_order(summaries: Generator[SomeSummary, None, None]) -> SomeSummary | None:
    total = None
    with closing(summaries):
        for summary in summaries:
            total = merged(total, summary)
    return total


class Rows(Protocol):
    """What an iterative solver needs of its rows: a way to run one pass."""

    def reduce(self, summarise: Callable[[Block], SomeSummary]) -> SomeSummary | None: ...

    def reduce_placed(self, summarise: Callable[[Block, int], SomeSummary]) -> SomeSummary | None:
        """`reduce`, with a function that is also told how many rows come before its block."""


def total_over(rows: Rows, summarise: Callable[[Block], SomeSummary]) -> SomeSummary:
    """One pass over rows that are known to exist."""
    total = rows.reduce(summarise)
    assert total is not None
    return total


@dataclass(frozen=True, slots=True)
class HeldRows:
    """Rows that are already one block in memory, such as a sample."""

    block: Block
    n_threads: int = 1

    def reduce(self, summarise: Callable[[Block], SomeSummary]) -> SomeSummary | None:
        count = -(-self.block.n_rows // _HELD_CHUNK_ROWS)
        pieces = self.block.pieces(-(-self.block.n_rows // max(count, 1)) or 1)
        return _merged_in_order(ordered_map(summarise, pieces, self.n_threads))

    def reduce_placed(self, summarise: Callable[[Block, int], SomeSummary]) -> SomeSummary | None:
        return summarise(self.block, 0)


@dataclass(frozen=True, slots=True)
class Backlog:
    """Small blocks that wait until they are worth a call to a kernel."""

    blocks: tuple[Block, ...] = ()
    n_rows: int = 0

    def add(self, block: Block, plan: Plan) -> "Backlog":
        blocks = (*self.blocks, block)
        if len(blocks) > 64:
            blocks = (concatenate(blocks, plan),)
        return Backlog(blocks, self.n_rows + block.n_rows)


class Pass:
    """Rows that a solver may go over as often as it needs, without seeing their source.

    The `waiting` rows come first, and order is kept. Tables of fewer than `least_rows` rows are
    joined. Once the rows have been read, `own_tally` covers them, and `tally` also the rows that
    came `before`. If the tables are part of a source, `start` counts the rows that it has read and
    used ahead of them. The functions that a pass is given must pickle, since Dask may run them.
    """

    def __init__(
        self,
        plan: Plan,
        tables: Iterable[Table],
        *,
        waiting: Backlog | None = None,
        before: Tally | None = None,
        least_rows: int = 1,
        n_threads: int = 1,
        on_rows: Callable[[int], object] | None = None,
        read: Reader = read_block,
        start: tuple[int, int] = (0, 0),
    ) -> None:
        self.plan = plan
        self.n_threads = n_threads
        self.tally = self._before = before or Tally()
        self.own_tally = Tally()
        self._tables = tables
        self._waiting = waiting or Backlog()
        self._least_rows = least_rows
        self._on_rows = on_rows
        self._read, self._start = read, start
        self._remembers = False
        self._remembered: dict[int, list[Block]] = {}

    def remember(self) -> None:
        """Keep the blocks, if they are few, so that later passes need not convert them again."""
        self._remembers = True

    def reduce(
        self, summarise: Callable[[Block], SomeSummary], most_rows: int = CHUNK_ROWS
    ) -> SomeSummary | None:
        """Summarise each block and merge the summaries in order. None if there are no rows."""
        return _merged_in_order(self._map(summarise, most_rows))

    def reduce_placed(
        self, summarise: Callable[[Block, int], SomeSummary], most_rows: int = CHUNK_ROWS
    ) -> SomeSummary | None:
        with closing(self._placed(most_rows)) as placed:
            return _merged_in_order(
                ordered_map(lambda own: summarise(*own), placed, self.n_threads)
            )

    def fold(
        self, empty: SomeSummary, add: Callable[[SomeSummary, Block], SomeSummary], most_rows: int
    ) -> SomeSummary:
        """Add the blocks to a state, one after another."""
        with closing(self.blocks(most_rows)) as blocks:
            return reduce(add, blocks, empty)

    def count(self) -> Tally:
        deque(self.blocks(), 0)
        return self.own_tally

    def sample(self, most_rows: int, whole_rows: int, seed: int) -> Thinned | None:
        """An even sample, which does not depend on how the rows are cut into tables."""
        sample = None
        with closing(self.blocks()) as blocks:
            for block in blocks:
                if sample is None:
                    n_obs = block.n_rows
                    sample = Thinned.placed(self.plan, most_rows, whole_rows, seed, n_obs, block, 0)
                else:
                    sample = sample.followed_by(block)
        return sample

    def shared(self) -> Rows:
        """The same rows. If they were read and are under one chunk, threads can share them."""
        blocks = self._remembered.get(CHUNK_ROWS)
        if blocks and self.own_tally.n_obs < CHUNK_ROWS:
            return HeldRows(concatenate(blocks, self.plan), self.n_threads)
        return self

    def blocks(self, most_rows: int = CHUNK_ROWS) -> Generator[Block, None, None]:
        return self._map(lambda block: block, most_rows)

    def _placed(self, most_rows: int) -> Generator[tuple[Block, int], None, None]:
        n_before = self._start[1]
        with closing(self.blocks(most_rows)) as blocks:
            for block in blocks:
                yield block, n_before
                n_before += block.n_rows

    def _map(
        self, function: Callable[[Block], Result], most_rows: int
    ) -> Generator[Result, None, None]:
        """Apply a function, on threads, to each block that has rows."""

        def task(read: Callable[[], Block]) -> tuple[Tally, Block | None, list[Result]]:
            block = read()
            results = [function(block)] if block.n_rows else []
            return block.tally, None if kept is None else block, results

        tally = Tally()
        kept: list[Block] | None = [] if self._remembers else None
        readers: Iterable[Callable[[], Block]] = [
            partial(concatenate, [own], self.plan) for own in self._remembered.get(most_rows, ())
        ]
        readers = readers or self._readers(most_rows)
        with closing(ordered_map(task, readers, self.n_threads)) as outcomes:
            for own, block, results in outcomes:
                tally = tally.merge(own, self.plan)
                self.tally = self._before.merge(tally, self.plan)
                if tally.n_obs * len(self.plan.variables) > _REMEMBERED_NUMBERS:
                    kept, self._remembers = None, False
                if kept is not None and block is not None:
                    kept.append(block)
                if self._on_rows is not None:
                    self._on_rows(own.n_read)
                yield from results
        self.tally.check_magnitudes(self.plan)
        self.own_tally = tally
        if kept is not None:
            self._remembered = {most_rows: kept}

    def _readers(self, most_rows: int) -> Iterator[Callable[[], Block]]:
        backlog = self._waiting
        first_row = self._start[0] + self._before.n_read
        first_row += sum(block.tally.n_read for block in backlog.blocks)
        for table in self._tables:
            small = table.n_rows < self._least_rows
            if small:
                backlog = backlog.add(self._read(self.plan, table, first_row), self.plan)
            if backlog.blocks and (not small or backlog.n_rows >= self._least_rows):
                yield partial(concatenate, backlog.blocks, self.plan)
                backlog = Backlog()
            if not small:
                for start, chunk in table.chunks(most_rows):
                    yield partial(self._read, self.plan, chunk, first_row + start)
            first_row += table.n_rows
        if backlog.blocks:
            yield partial(concatenate, backlog.blocks, self.plan)
