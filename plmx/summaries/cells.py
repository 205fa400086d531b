"""Cubic moments in the occupied cells of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plmx._ext.cell_moments import add_moments, add_moved
from plmx.arrays import Axes, Codes, Floats, Positions
from plmx.design.matrix import Design
from plmx.summaries.grid import FINEST, capped_levels, exact_points, occupied_cells, widths


@dataclass(frozen=True, slots=True)
class Cells:
    """moments[cell, feature, a] = sum w u^a feature, where u runs from -1 to 1 across the cell.

    The features of a row r are r itself or, if `products` was asked for, the upper triangle of
    r r', whose first line is r.
    """

    levels: Positions
    corners: Floats
    moments: Floats

    @classmethod
    def of(
        cls,
        z: Axes,
        design: Design,
        shift: Floats,
        weights: Floats | None,
        cap: int,
        products: bool,
    ) -> "Cells":
        levels = np.full(len(z), FINEST)
        step = design.n_rows // (2 * exact_points(cap, len(z)))
        if step > 1:
            # A sample never needs wider cells than all rows do, and it keeps the table small.
            _, levels, _ = _capped_cells([axis[::step] for axis in z], levels, cap)
        cell, levels, corners = _capped_cells(z, levels, cap)
        size = len(design.keys)
        moments = np.zeros((corners.shape[1], feature_count(size, products), 4 ** len(z)))
        add_moments(
            z,
            widths(-levels),
            cell,
            design.dense,
            shift[1:],
            design.index,
            design.value,
            weights,
            size,
            moments,
        )
        return cls(levels, corners, moments)

    def merge(self, other: "Cells", cap: int) -> "Cells":
        corners = np.concatenate([self.corners, other.corners], axis=1)
        parent, levels, corners = _capped_cells(corners, np.maximum(self.levels, other.levels), cap)
        return gathered([self, other], parent, levels, corners)


def feature_count(n_columns: int, products: bool) -> int:
    return n_columns * (n_columns + 1) // 2 if products else n_columns


def _capped_cells(z: Axes, levels: Positions, cap: int) -> tuple[Codes, Positions, Floats]:
    cell, corners = occupied_cells(z, levels)
    capped = capped_levels(corners, levels, cap)
    if (capped != levels).any():
        parent, corners = occupied_cells(corners, capped)
        cell = parent[cell]
    return cell, capped, corners


def gathered(parts: Sequence[Cells], parent: Codes, levels: Positions, corners: Floats) -> Cells:
    """Add the cells of `parts`, in order, to their parents on a grid that is no finer."""
    moments = np.zeros((corners.shape[1], *parts[0].moments.shape[1:]))
    start = 0
    for part in parts:
        slope = widths(part.levels - levels)
        position = part.corners * widths(-levels)[:, None]
        offset = 2 * (position - np.floor(position)) + (slope[:, None] - 1)
        stop = start + len(part.moments)
        add_moved(part.moments, slope, offset, parent[start:stop], moments)
        start = stop
    return Cells(levels, corners, moments)
