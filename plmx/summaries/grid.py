"""Grids whose cells are 2^level wide and start at multiples of their width.

Such cells nest, and owe nothing to the order of the rows, so any two grids can be merged.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import TypeAlias

import numpy as np

from plmx._ext.cell_index import number_cells
from plmx._ext.cell_moments import evaluate_cubics
from plmx.arrays import Axes, Codes, Floats, Positions

# At this level each distinct value has a cell to itself.
FINEST = -400
_CHEBYSHEV = -np.cos(np.pi * (np.arange(4) + 0.5) / 4)
# Long blocks seldom occupy more cells than this, so room for these is tried first.
_USUAL_CELLS = 1 << 15
# The most numbers that an interpolant keeps.
_MOST_KEPT = 1 << 24

# The curves that are wanted, if not all: each is one for every row, or lists one for each.
Picks: TypeAlias = list[int | Positions] | None


def widths(levels: Positions) -> Floats:
    return np.exp2(levels)


def levels_within(width: Floats) -> Positions:
    """The coarsest levels whose cells are no wider than `width`."""
    return np.maximum(np.frexp(width)[1].astype(np.intp) - 1, FINEST)


def occupied_cells(z: Axes, levels: Positions) -> tuple[Codes, Floats]:
    """Each row's cell, and each cell's lower corner, for one or two variables."""
    cell = np.empty(len(z[0]), dtype=np.int32)
    for room in min(_USUAL_CELLS, len(cell)), len(cell):
        keys = np.empty((room, 2))
        if (count := number_cells(z, widths(-levels), cell, keys)) >= 0:
            break
    return cell, np.ascontiguousarray(keys[:count, : len(z)].T) * widths(levels)[:, None]


def capped_levels(corners: Floats, levels: Positions, cap: int) -> Positions:
    """The finest levels, from `levels` up, with at most `cap` occupied cells along each axis.

    A few distinct points are kept as they are. The result depends on the set of rows alone.
    """
    count = corners.shape[1]
    if count <= cap or (count <= exact_points(cap, len(levels)) and (levels == FINEST).all()):
        return levels
    return np.array(
        [_capped_level(np.sort(z), level, cap) for z, level in zip(corners, levels, strict=True)]
    )


def exact_points(cap: int, n_axes: int) -> int:
    return cap if n_axes == 1 else 16 * cap


def _capped_level(z: Floats, finest: int, cap: int) -> int:
    def fits(level: int) -> bool:
        keys = np.floor(z * 2.0**-level)
        return int(np.count_nonzero(keys[1:] != keys[:-1])) < cap

    if fits(finest):
        return finest
    # Evenly spread data needs `high`. Gallop down from there, then bisect.
    high, step = int(np.frexp((z[-1] - z[0]) / (cap - 2))[1]), 1
    while high - step > finest and fits(high - step):
        high, step = high - step, 2 * step
    low = max(high - step, finest)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


@cache
def cubic_from_nodes(n_axes: int) -> Floats:
    """The matrix that takes values at a cell's nodes to the coefficients of powers of u."""
    inverse = np.linalg.inv(np.vander(_CHEBYSHEV, increasing=True))
    return reduce(np.kron, [inverse] * n_axes)


@cache
def _unit_nodes(n_axes: int) -> Floats:
    return np.reshape(np.meshgrid(*[(_CHEBYSHEV + 1) / 2] * n_axes, indexing="ij"), (n_axes, 1, -1))


def chebyshev_nodes(corners: Floats, levels: Positions) -> Floats:
    """The 4 or 16 nodes of each cell, cell by cell."""
    offsets = _unit_nodes(len(levels)) * widths(levels)[:, None, None]
    return (corners[:, :, None] + offsets).reshape(len(levels), -1)


class Interpolant:
    """A smooth function at many rows, from its values at the nodes of the cells that they occupy.

    Each cell's cubics are kept for later rows. A row's result does not depend on which other rows
    are asked for, or were before.
    """

    def __init__(self, levels: Positions) -> None:
        self._levels = levels
        # The corners and their cubics are replaced together, so threads need no lock.
        self._known = np.empty((len(levels), 0)), np.empty((0, 0, 0))

    def at(self, z: Axes, function: Callable[[Floats], Floats], picks: Picks = None) -> Floats:
        """`function` maps points to one line of values for each curve, and is always the same."""
        levels, (known, table) = self._levels, self._known
        cell, corners = occupied_cells(z, levels)
        place, corners = occupied_cells(list(np.hstack([known, corners])), levels)
        n_known = known.shape[1]
        if corners.shape[1] > n_known:
            values = function(chebyshev_nodes(corners[:, n_known:], levels))
            to_cubic = cubic_from_nodes(len(levels))
            by_cell = values.reshape(len(values), -1, len(to_cubic))
            # Not BLAS, whose rounding can depend on the number of cells.
            added = np.einsum("cij,aj->ica", by_cell, to_cubic, order="C")
            table = np.concatenate([table, added]) if n_known else added
            if table.size <= _MOST_KEPT:
                self._known = corners, table
        cell, scale = place[n_known:].take(cell), widths(-levels)
        out = np.empty((table.shape[1] if picks is None else len(picks), len(cell)))
        if picks is None:
            evaluate_cubics(z, scale, cell, table, out)
        for pick, line in zip(picks or (), out, strict=False):
            cubic = (cell * table.shape[1] + pick).astype(np.int32)
            evaluate_cubics(z, scale, cubic, table.reshape(-1, 1, table.shape[2]), line[None])
        return out
