"""Everything that a model holds. It is immutable, so a call that fails changes nothing."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Protocol, Self

import numpy as np

from plmx.arrays import Floats
from plmx.data.sources import SAMPLE_WEIGHT, one_table
from plmx.data.tables import Table
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.reading import is_ordinary, read_block
from plmx.design.tally import Tally
from plmx.errors import TooFewRowsError
from plmx.inference.fit import Fit
from plmx.passes.local import Backlog, Pass
from plmx.passes.spread import pass_over
from plmx.passes.threads import serial_blas

# Overlapping costs a copy and a thread, so it is for tables this long that took this many seconds.
_OVERLAPPED_ROWS, _SLOW_READ = 1 << 15, 1e-3


class State(Protocol):
    """An estimator's summary of its rows. Both methods return a new state."""

    def absorb(self, rows: Pass) -> Self: ...

    def merge(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class Stream:
    """A state, and the small blocks that wait to be absorbed into it.

    `tally` covers both, and `absorbed` the state alone. The newest blocks may wait in `clean`,
    outside the tally, if they hold nothing but ordinary numbers. `parameters` are the estimator's
    when the stream began, and `array_names` are the names for the columns of an array.
    """

    plan: Plan
    state: State
    least_rows: int
    parameters: dict[str, Any]
    input_names: tuple[str, ...]
    array_names: tuple[str, ...] | None
    plain_columns: tuple[str, ...] | None
    tally: Tally = field(default_factory=Tally)
    absorbed: Tally = field(default_factory=Tally)
    backlog: Backlog = field(default_factory=Backlog)
    clean: tuple[Floats, ...] = ()
    n_clean: int = 0
    # Holds the solved fit, once a result has been asked for. `replace` leaves it behind.
    solved: list[Fit] = field(default_factory=list, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "solved": []}

    def add(self, table: Table, n_threads: int) -> "Stream":
        """Take one table. A small one only waits."""
        if table.n_rows >= self.least_rows:
            return self.absorb([table], n_threads)
        if (numbers := self._clean_numbers(table)) is not None:
            clean = (*self.clean, numbers)
            clean = (np.concatenate(clean),) if len(clean) > 256 else clean
            stream = self._with(clean=clean, n_clean=self.n_clean + table.n_rows)
        else:
            stream = self.settled()
            block = read_block(self.plan, table, stream.tally.n_read)
            stream = stream._waiting(block.detached())
        full = stream.backlog.n_rows + stream.n_clean >= self.least_rows
        return stream.flushed(n_threads) if full else stream

    def drained(
        self,
        tables: Iterable[Table],
        is_query: bool,
        n_threads: int,
        on_rows: Callable[[int], object] | None,
    ) -> "Stream":
        """Take tables that can be read once. If reading is slow, it overlaps with absorbing.

        They are read on the caller's thread, to which a generator or a connection may be tied.
        """
        stream, running, asked = self, None, perf_counter()
        with ThreadPoolExecutor(1) as pool:
            for table in tables:
                slow = is_query or perf_counter() - asked > _SLOW_READ
                behind = slow and n_threads > 1 and table.n_rows >= _OVERLAPPED_ROWS
                if behind and not is_query:
                    # An iterator may reuse a table's memory for the next.
                    table = table.copy(self.plan.columns())
                stream = stream if running is None else running.result()
                running = pool.submit(stream.add, table, n_threads) if behind else None
                stream = stream if behind else stream.add(table, n_threads)
                if on_rows is not None:
                    on_rows(table.n_rows)
                asked = perf_counter()
            return (stream if running is None else running.result()).flushed(n_threads)

    def _with(self, **changes: Any) -> "Stream":
        """`dataclasses.replace` without the constructor, since every small block pays for it."""
        stream = object.__new__(Stream)
        stream.__dict__.update(self.__dict__, solved=[], **changes)
        return stream

    def _clean_numbers(self, table: Table) -> Floats | None:
        """A copy of the used columns, if they are numbers that could fail no check."""
        names, kinds = self.plain_columns, self.tally.kinds
        if names is None or not 0 < kinds.count("numbers") == len(kinds) or not table.n_rows:
            return None
        numbers = table.numbers(names)
        if numbers is None or SAMPLE_WEIGHT in table.names or not is_ordinary(numbers):
            return None
        return numbers

    def _waiting(self, block: Block) -> "Stream":
        tally = self.tally.merge(block.tally, self.plan)
        return self._with(tally=tally, backlog=self.backlog.add(block, self.plan))

    def settled(self) -> "Stream":
        """The same rows, all of them in the tally."""
        if not self.clean:
            return self
        table = one_table(np.concatenate(self.clean), self.plain_columns)
        return self._with(clean=(), n_clean=0)._waiting(read_block(self.plan, table))

    def check_rows(self) -> None:
        if self.tally.n_obs < 2:
            raise TooFewRowsError(
                f"The model has {self.tally.n_obs} sample(s), which is too few for a fit "
                f"({self.tally.n_dropped:,} rows were dropped as missing)."
            )

    def absorb(
        self,
        tables: Iterable[Table],
        n_threads: int,
        on_rows: Callable[[int], object] | None = None,
    ) -> "Stream":
        """Absorb the waiting rows, and then tables that can be read more than once."""
        stream = self.settled()
        rows = pass_over(
            self.plan,
            tables,
            waiting=stream.backlog,
            before=stream.absorbed,
            least_rows=self.least_rows,
            n_threads=n_threads,
            on_rows=on_rows,
        )
        with serial_blas:
            state = stream.state.absorb(rows)
        return stream._with(state=state, tally=rows.tally, absorbed=rows.tally, backlog=Backlog())

    def flushed(self, n_threads: int) -> "Stream":
        return self.absorb((), n_threads) if self.clean or self.backlog.blocks else self

    def merge(self, other: "Stream", n_threads: int) -> "Stream":
        """These rows, and then the other stream's."""
        stream, other = self.settled(), other.settled()
        if other.absorbed.n_read:
            stream = stream.flushed(n_threads)
            tally = stream.tally.merge(other.absorbed, self.plan)
            stream = stream._with(
                state=stream.state.merge(other.state), tally=tally, absorbed=tally
            )
        for block in other.backlog.blocks:
            stream = stream._waiting(block)
        return stream.flushed(n_threads) if stream.backlog.n_rows >= self.least_rows else stream
