"""Cubic moments in the occupied cells of a grid."""

from dataclasses import dataclass

import numpy as np

from plmx._ext.cell_moments import add_moments, add_moved
from plmx.arrays import Axes, Codes, Floats, Positions
from plmx.design.matrix import Design
from plmx.summaries.grid import FINEST, capped_levels, exact_points, occupied_cells, widths


@dataclass(frozen=True, slots=True)
class FeatureMap:
    """Makes `size` new features, by adding factor[t] times feature source[t] to target[t]."""

    size: int
    source: Codes
    target: Codes
    factor: Floats

    @classmethod
    def identity(cls, size: int) -> "FeatureMap":
        features = np.arange(size, dtype=np.int32)
        return cls(size, features, features, np.ones(size))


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

    def merge(self, other: "Cells", cap: int, maps: tuple[FeatureMap, FeatureMap]) -> "Cells":
        """`maps` take the features of these cells, and of the others, to the same new ones."""
        corners = np.concatenate([self.corners, other.corners], axis=1)
        parent, levels, corners = _capped_cells(
            list(corners), np.maximum(self.levels, other.levels), cap
        )
        moments = np.zeros((corners.shape[1], maps[0].size, self.moments.shape[2]))
        self._add_to(moments, levels, parent[: len(self.moments)], maps[0])
        other._add_to(moments, levels, parent[len(self.moments) :], maps[1])
        return Cells(levels, corners, moments)

    def widened(self, levels: Positions) -> tuple["Cells", Codes]:
        """The same rows on a grid that is no finer, and the cell that each of these falls in."""
        parent, corners = occupied_cells(list(self.corners), levels)
        moments = np.zeros((corners.shape[1], *self.moments.shape[1:]))
        self._add_to(moments, levels, parent, FeatureMap.identity(moments.shape[1]))
        return Cells(levels, corners, moments), parent

    def _add_to(self, out: Floats, levels: Positions, parent: Codes, terms: FeatureMap) -> None:
        slope = widths(self.levels - levels)
        position = self.corners * widths(-levels)[:, None]
        offset = 2 * (position - np.floor(position)) + (slope[:, None] - 1)
        add_moved(
            self.moments, slope, offset, parent, terms.source, terms.target, terms.factor, out
        )


def feature_count(n_columns: int, products: bool) -> int:
    return n_columns * (n_columns + 1) // 2 if products else n_columns


def _capped_cells(z: Axes, levels: Positions, cap: int) -> tuple[Codes, Positions, Floats]:
    cell, corners = occupied_cells(z, levels)
    capped = capped_levels(corners, levels, cap)
    if (capped != levels).any():
        parent, corners = occupied_cells(corners, capped)
        cell = parent[cell]
    return cell, capped, corners
