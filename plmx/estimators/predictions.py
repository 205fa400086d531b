"""Values for each new row, computed here or lazily on Dask's workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from plmx.arrays import Floats
from plmx.data.sources import Source
from plmx.data.tables import Table
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.reading import read_new_rows
from plmx.inference.fit import Fit
from plmx.inference.frames import frame_of
from plmx.passes.local import CHUNK_ROWS
from plmx.passes.threads import ordered_map

# Gives lines of values from a fit, some rows and their offset.
Lines: TypeAlias = Callable[[Fit, Block, Floats | None], list[Floats]]


def offset_of(block: Block, plan: Plan) -> Floats | None:
    return reduce(np.add, block.numbers(plan.offsets)) if plan.offsets else None


def predictor(fit: Fit, block: Block, offset: Floats | None) -> list[Floats]:
    own = fit.mean(block.predictors())
    return [own if offset is None else own + offset]


def mean(fit: Fit, block: Block, offset: Floats | None) -> list[Floats]:
    return [fit.response(predictor(fit, block, offset)[0])]


def residual(fit: Fit, block: Block, offset: Floats | None) -> list[Floats]:
    return [fit.observed(block) - mean(fit, block, offset)[0]]


@dataclass(frozen=True, slots=True)
class ByRow:
    """Computes a line for each of `names`, with NaN for the rows that cannot have them.

    It reads the variables from `first_slot` on, where the response is slot 0.
    """

    fit: Fit
    plan: Plan
    lines: Lines
    names: tuple[str, ...]
    refuse_unseen: bool
    n_threads: int
    most_rows: int = CHUNK_ROWS
    first_slot: int = 1
    weighted: bool = False

    def of(self, source: Source, index: Any = None) -> Any:
        """An array for one line and a frame for several, or the same as a lazy Dask result."""
        source = source.using(self.plan.columns(self.first_slot, self.weighted, clustered=False))
        if source.partitions is not None:
            frame = source.used_partitions().mapped(replace(self, n_threads=1), self.names)
            return frame if len(self.names) > 1 else frame[self.names[0]]
        values = self._values(source)
        if len(self.names) == 1:
            return values[0]
        return frame_of(values, self.names, index)

    def __call__(self, table: Any) -> Floats:
        return self._values(Source(table))

    def _values(self, source: Source) -> Floats:
        outputs: list[Floats] = []

        def chunks() -> Iterator[tuple[int, Table, Floats]]:
            first_row = 0
            for table in source:
                outputs.append(np.empty((len(self.names), table.n_rows)))
                for start, own in table.chunks(self.most_rows):
                    yield first_row + start, own, outputs[-1][:, start : start + own.n_rows]
                first_row += table.n_rows

        list(ordered_map(lambda chunk: self._write(*chunk), chunks(), self.n_threads))
        return outputs[0] if len(outputs) == 1 else np.hstack(outputs)

    def _write(self, first_row: int, table: Table, out: Floats) -> None:
        if not table.n_rows:
            return
        plan, slots = self.plan, range(self.first_slot, len(self.plan.variables))
        block, keep = read_new_rows(
            plan, self.fit.tally, table, slots, first_row, self.refuse_unseen, self.weighted
        )
        if keep is not None:
            out[:] = np.nan
        if block.n_rows:
            offset = offset_of(block, plan)
            for line, values in zip(out, self.lines(self.fit, block, offset), strict=True):
                line[slice(None) if keep is None else keep] = values
