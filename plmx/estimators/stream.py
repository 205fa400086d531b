"""Everything that a model holds. It is immutable, so a call that fails changes nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from plmx.data.tables import Table
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.reading import read_block
from plmx.design.tally import Tally
from plmx.inference.fit import Fit
from plmx.passes.local import Backlog, Pass


class State(Protocol):
    """An estimator's summary of its rows. Both methods return a new state."""

    def absorb(self, rows: Pass) -> Self: ...

    def merge(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class Stream:
    """A state, and the small blocks that wait to be absorbed into it.

    `tally` covers both, and `absorbed` the state alone. `parameters` are the estimator's when the
    stream began, and `array_names` are the names for the columns of an array.
    """

    plan: Plan
    state: State
    least_rows: int
    parameters: dict[str, Any]
    input_names: tuple[str, ...]
    array_names: tuple[str, ...] | None
    tally: Tally = field(default_factory=Tally)
    absorbed: Tally = field(default_factory=Tally)
    backlog: Backlog = field(default_factory=Backlog)
    # Holds the solved fit, once a result has been asked for. `replace` leaves it behind.
    solved: list[Fit] = field(default_factory=list, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "solved": []}

    def add(self, table: Table, n_threads: int) -> "Stream":
        """Take one table. A small one only joins the backlog."""
        if table.n_rows >= self.least_rows:
            return self.absorb([table], n_threads)
        block = read_block(self.plan, table, self.tally.n_read).detached()
        tally = self.tally.merge(block.tally, self.plan)
        stream = replace(self, tally=tally, backlog=self.backlog.add(block, self.plan))
        return stream.flushed(n_threads) if stream.backlog.n_rows >= self.least_rows else stream

    def absorb(
        self,
        tables: Iterable[Table],
        n_threads: int,
        on_rows: Callable[[int], object] | None = None,
    ) -> "Stream":
        """Take tables that can be read more than once."""
        state, added = self._absorbed(tables, n_threads, on_rows)
        absorbed, tally = (own.merge(added, self.plan) for own in (self.absorbed, self.tally))
        return replace(self, state=state, tally=tally, absorbed=absorbed)

    def flushed(self, n_threads: int) -> "Stream":
        if not self.backlog.blocks:
            return self
        state, _ = self._absorbed(self.backlog.blocks, n_threads, None)
        return replace(self, state=state, absorbed=self.tally, backlog=Backlog())

    def _absorbed(
        self,
        parts: Iterable[Table | Block],
        n_threads: int,
        on_rows: Callable[[int], object] | None,
    ) -> tuple[State, Tally]:
        rows = Pass(
            self.plan,
            parts,
            before=self.absorbed,
            first_row=self.tally.n_read,
            least_rows=self.least_rows,
            n_threads=n_threads,
            on_rows=on_rows,
        )
        return self.state.absorb(rows), rows.own_tally

    def merge(self, other: "Stream", n_threads: int) -> "Stream":
        tally = self.tally.merge(other.tally, self.plan)
        backlog = self.backlog
        for block in other.backlog.blocks:
            backlog = backlog.add(block, self.plan)
        stream = replace(
            self,
            state=self.state.merge(other.state),
            tally=tally,
            absorbed=self.absorbed.merge(other.absorbed, self.plan),
            backlog=backlog,
        )
        return stream.flushed(n_threads) if backlog.n_rows >= self.least_rows else stream
