"""A bounded sample of new rows, which always holds those that matter most."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats, Positions
from plmx.data.tables import Table
from plmx.design.blocks import Block, concatenate
from plmx.design.plan import Plan
from plmx.design.reading import read_new_rows
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.passes.local import dense_chunk_rows

MOST_ROWS = 100_000


@dataclass(frozen=True)
class SampledRows:
    """Rows in their order, with their positions in the source and how many rows each stands for."""

    block: Block
    positions: Positions
    counts: Floats


def sample_rows(
    plan: Plan,
    tally: Tally,
    tables: Iterable[Table],
    with_response: bool,
    score: Callable[[Block, Positions], Floats],
    n_highest: int,
    n_random: int,
) -> SampledRows:
    """The rows with the highest scores, and a simple random sample of the rest, in one pass.

    Each row draws a number, and the least are kept, so blocks of any size give the same sample.
    """
    slots = range(int(not with_response), len(plan.variables))
    rng, most = np.random.default_rng(0), n_highest + n_random
    blocks: list[Block] = []
    # For each block, its rows' positions, scores and draws.
    marks: list[Floats] = []
    first_row = n_rows = n_held = 0

    for table in tables:
        for start, chunk in table.chunks(dense_chunk_rows(len(plan.variables))):
            if not chunk.n_rows:
                continue
            row = first_row + start
            block, keep = read_new_rows(
                plan, tally, chunk, slots, row, with_response, with_response
            )
            positions = row + (np.arange(chunk.n_rows) if keep is None else np.flatnonzero(keep))
            rows = (
                np.arange(block.n_rows) if block.weights is None else np.flatnonzero(block.weights)
            )
            if not len(rows):
                continue
            # This copies the rows, whose memory an iterator may use again.
            block, positions = replace(block.reordered(rows), tally=Tally()), positions[rows]
            scores = score(replace(block, tally=tally), positions)
            blocks.append(block)
            marks.append(np.array([positions, scores, rng.random(len(rows))]))
            n_rows, n_held = n_rows + len(rows), n_held + len(rows)
            if n_held > 3 * most or len(blocks) > 1000:
                block, own = _thinned(concatenate(blocks, plan), np.hstack(marks), n_highest, most)
                blocks, marks, n_held = [block], [own], block.n_rows
        first_row += table.n_rows
    if not n_rows:
        raise PlmxError("The data has no complete rows.")
    block, own = _thinned(concatenate(blocks, plan), np.hstack(marks), n_highest, most)
    counts = np.ones(block.n_rows)
    if n_rows > most:
        counts[np.argsort(-own[1])[n_highest:]] = (n_rows - n_highest) / n_random
    return SampledRows(replace(block, tally=tally), own[0].astype(np.intp), counts)


def _thinned(block: Block, marks: Floats, n_highest: int, most: int) -> tuple[Block, Floats]:
    if block.n_rows <= most:
        return block, marks
    draws = marks[2].copy()
    draws[np.argpartition(-marks[1], n_highest)[:n_highest]] = -1
    rows = np.sort(np.argpartition(draws, most)[:most])
    return block.reordered(rows), marks[:, rows]
