"""Writes out a few rows of a design at a time, as the kernels that choose rows take them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import solve_triangular

from plmx._ext.row_choice import LANES
from plmx.arrays import Floats, Mask, Positions
from plmx.bases.splines import Splines, wrapped
from plmx.design.blocks import Block, take
from plmx.design.layout import Layout
from plmx.linalg import ordered_cholesky
from plmx.passes.threads import ordered_map

_PIECE_ROWS = 64 * LANES


@dataclass(frozen=True, eq=False)
class Features:
    """Row i is scale[i] r'matrix, where r holds the raw columns of the block's row i.

    `penalty` is what a fit is expected to add to the rows' cross-product, for each row that it has.
    A variable that has one of the `grids` is first rounded to the nearest knot of that.
    """

    block: Block
    layout: Layout
    matrix: Floats
    scale: Floats | None
    penalty: Floats | float = 0.0
    grids: Mapping[int, Splines] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def at(self, rows: Positions) -> Floats:
        block = rounded(self.block.reordered(rows), self.grids)
        if len(self.layout.positions) > len(rows):
            # The levels that these rows lack need not be looked up.
            block = replace(block, values={k: take(own, None) for k, own in block.values.items()})
        lines = self.layout.rows(block).mapped(self.matrix)
        if self.scale is not None:
            lines *= self.scale[rows, None]
        return lines

    def pieces(self, rows: Positions) -> Iterator[Floats]:
        return (self.at(rows[own : own + _PIECE_ROWS]) for own in range(0, len(rows), _PIECE_ROWS))

    def pool(self, rows: Positions) -> tuple[Floats, Floats]:
        return tiled(self.pieces(rows), len(rows), self.width)


def rounded(block: Block, grids: Mapping[int, Splines]) -> Block:
    """With each variable that has a grid at the nearest of its knots."""
    values = dict(block.values)
    for slot, grid in grids.items():
        (x,), knots = block.numbers((slot,)), grid.breaks
        x = wrapped(x, knots[0], knots[-1]) if grid.cyclic else x
        values[slot] = knots[np.searchsorted((knots[1:] + knots[:-1]) / 2, x)]
    return replace(block, values=values)


def whitener(gram: Floats, floor: Floats) -> Floats:
    """The triangular W with W'(gram)W = I, less the columns that `ordered_cholesky` passes over."""
    found, factor = ordered_cholesky(gram, floor)
    matrix = np.zeros((len(gram), len(found)))
    if len(found):
        matrix[found] = solve_triangular(factor, np.eye(len(found)), lower=True).T
    return matrix


def tiled(pieces: Iterator[Floats], n_rows: int, width: int) -> tuple[Floats, Floats]:
    """Rows as tiles, and a 1 for each place in those that holds a row.

    Every piece but the last must fill whole tiles.
    """
    n_tiles = -(-n_rows // LANES)
    # A vector that straddles two cache lines takes twice as long to load.
    room = np.empty(n_tiles * width * LANES + 8)
    tiles = room[-room.ctypes.data % 64 // 8 :][: room.size - 8].reshape(n_tiles, width, LANES)
    by_row, start = tiles.transpose(0, 2, 1), 0
    tiles[-1] = 0.0
    for piece in pieces:
        whole, rest = divmod(len(piece), LANES)
        by_row[start : start + whole] = piece[: whole * LANES].reshape(whole, LANES, width)
        start += whole
        if rest:
            by_row[start, :rest] = piece[-rest:]
    return tiles, (np.arange(n_tiles * LANES) < n_rows).astype(np.float64)


def draw(rng: np.random.Generator, taken: Mask, n_taken: int, count: int) -> Positions:
    """`count` rows that are not taken, in random order, or all of them if they are fewer."""
    n_rows = len(taken)
    count = min(count, n_rows - n_taken)
    size = min(n_rows, count * n_rows // max(n_rows - n_taken, 1) * 9 // 8 + 16)
    while True:
        rows = rng.choice(n_rows, size, replace=False)
        rows = rows[~taken[rows]]
        if len(rows) >= count:
            return rows[:count]
        size = min(n_rows, 2 * size)


def marked(rows: Positions, n_rows: int) -> Mask:
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    return mask


def each_row(
    function: Callable[[Block], Floats], layout: Layout, block: Block, n_threads: int
) -> Floats:
    """One number for each row of a long block."""
    return np.concatenate(list(ordered_map(function, layout.pieces(block), n_threads)))
