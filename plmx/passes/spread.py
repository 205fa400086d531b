"""One pass over the partitions of a Dask frame: a map, and a merge in a tree."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from plmx.data.partitions import in_partition
from plmx.data.sources import Source, one_table
from plmx.data.tables import Table
from plmx.design.blocks import Block, concatenate
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.passes.local import CHUNK_ROWS, Pass, Reader, SomeSummary, merged
from plmx.passes.threads import serial_blas
from plmx.summaries.thinned import Thinned

# The summaries that one task merges.
FAN_IN = 8


def pass_over(plan: Plan, tables: Iterable[Table], **options: Any) -> Pass:
    """A pass that runs where the rows are."""
    if isinstance(tables, Source) and tables.partitions is not None:
        return SpreadPass(plan, tables, **options)
    return Pass(plan, tables, **options)


@dataclass(frozen=True, slots=True)
class _Part:
    """What some partitions gave. `counts` has the rows that each one read, and those it used."""

    plan: Plan
    tally: Tally
    counts: tuple[tuple[int, int], ...]
    summary: Any

    def merge(self, other: "_Part") -> "_Part":
        tally = self.tally.merge(other.tally, self.plan)
        return _Part(
            self.plan, tally, self.counts + other.counts, merged(self.summary, other.summary)
        )


@dataclass(frozen=True, slots=True)
class _Job:
    """All that a worker is sent: `work` summarises the pass over one partition."""

    plan: Plan
    read: Reader
    work: Callable[[Pass], Any]


def _run(job: _Job, piece: Any, number: int, n_read: int, n_obs: int) -> _Part:
    rows = Pass(job.plan, [one_table(piece)], read=job.read, start=(n_read, n_obs))
    try:
        with serial_blas:
            summary = job.work(rows)
    except PlmxError as error:
        raise in_partition(error, number) from None
    return _Part(job.plan, rows.tally, ((rows.tally.n_read, rows.tally.n_obs),), summary)


def _read_through(rows: Pass) -> None:
    rows.count()


def _merge(*parts: _Part) -> _Part:
    with serial_blas:
        return reduce(_Part.merge, parts)


class SpreadPass(Pass):
    """Each worker runs a local pass, on one thread, over a partition at a time."""

    def __init__(self, plan: Plan, tables: Source, **options: Any) -> None:
        super().__init__(plan, tables, **options)
        self._pieces = tables.used_partitions().frame.to_delayed()
        self._counts: tuple[tuple[int, int], ...] = ()

    def reduce(
        self, summarise: Callable[[Block], SomeSummary], most_rows: int = CHUNK_ROWS
    ) -> SomeSummary | None:
        return self._spread(partial(Pass.reduce, summarise=summarise, most_rows=most_rows))

    def reduce_placed(
        self, summarise: Callable[[Block, int], SomeSummary], most_rows: int = CHUNK_ROWS
    ) -> SomeSummary | None:
        self.count()
        return self._spread(partial(Pass.reduce_placed, summarise=summarise, most_rows=most_rows))

    def fold(
        self, empty: SomeSummary, add: Callable[[SomeSummary, Block], SomeSummary], most_rows: int
    ) -> SomeSummary:
        """Each partition starts from `empty`. Those with too few rows are added here, together."""
        done = self._spread(partial(_Folded.of, empty, add, most_rows, self._least_rows))
        if not done.short:
            return done.state
        return reduce(add, concatenate(done.short, self.plan).pieces(most_rows), done.state)

    def count(self) -> Tally:
        if not self._counts:
            self._spread(_read_through)
        return self.own_tally

    def sample(self, most_rows: int, whole_rows: int, seed: int) -> Thinned | None:
        """The rows are counted first, so that none is sent only to be thinned out."""
        limits = self.plan, most_rows, whole_rows, seed, self.count().n_obs
        return self.reduce_placed(partial(Thinned.placed, *limits))

    def _spread(self, work: Callable[[Pass], Any]) -> Any:
        from dask import delayed

        job = delayed(_Job(self.plan, self._read, work), traverse=False)
        counts = self._counts or ((0, 0),) * len(self._pieces)
        starts = zip(
            *(accumulate(own, initial=0) for own in zip(*counts, strict=True)), strict=True
        )
        run, merge = delayed(_run, name="plmx-pass"), delayed(_merge, name="plmx-merge")
        parts = leaves = [
            run(job, piece, number, *start)
            for number, (piece, start) in enumerate(zip(self._pieces, starts, strict=False))
        ]
        while len(parts) > 1:
            parts = [merge(*parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
        if self._on_rows is None:
            # There is nothing to cull, and looking takes time in the square of the partitions.
            total = parts[0].compute(optimize_graph=False)
        else:
            total = _watched(parts[0], leaves, self._on_rows)
        if self._counts not in ((), total.counts):
            raise PlmxError(
                "The Dask frame gave other rows when it was read again. Call persist() on it first."
            )
        self._counts, self.own_tally = total.counts, total.tally
        self.tally = self._before.merge(total.tally, self.plan)
        return total.summary


def _watched(root: Any, leaves: list[Any], on_rows: Callable[[int], object]) -> _Part:
    """Compute, and report each partition's rows when it is done."""
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    client = getattr(get_scheduler(), "__self__", None)
    if client is None:
        keys = {own.key for own in leaves}
        with Callback(posttask=lambda key, part, *_: key in keys and on_rows(part.tally.n_read)):
            return root.compute(optimize_graph=False)
    from distributed import as_completed

    total, *counts = client.compute(
        [root, *(own.tally.n_read for own in leaves)], optimize_graph=False
    )
    for _, count in as_completed(counts, with_results=True):
        on_rows(count)
    return total.result()


@dataclass(frozen=True, slots=True)
class _Folded:
    state: Any
    short: tuple[Block, ...]

    @classmethod
    def of(
        cls, empty: Any, add: Callable[[Any, Block], Any], most_rows: int, least: int, rows: Pass
    ) -> "_Folded":
        state, short = empty, []
        for block in rows.blocks(most_rows):
            if block.n_rows < least:
                short.append(block.detached())
            else:
                state = add(state, block)
        return cls(state, tuple(short))

    def merge(self, other: "_Folded") -> "_Folded":
        return _Folded(self.state.merge(other.state), self.short + other.short)
