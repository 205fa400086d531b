"""The cross-product of an additive model's raw columns and its response."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse import diags_array

from plmx.arrays import Floats, Positions
from plmx.bases.radial import Radial
from plmx.bases.rows import RowSums
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines, spline_values
from plmx.design.blocks import Block
from plmx.design.layout import Layout, SmoothColumns
from plmx.design.smooth_bases import margin_sites
from plmx.linalg import ColumnMap, margin_sums, shifted


@dataclass(frozen=True, eq=False)
class SplineGram:
    """sum w r r', where r is the raw columns and then the response less its offsets and `level`.

    `totals` has the unweighted sum of each smooth's functions before `by`, in its first run.
    """

    layout: Layout
    level: float
    matrix: Floats
    totals: Floats
    n_rows: int
    log_weights: float

    @classmethod
    def of(cls, layout: Layout, level: float, block: Block) -> "SplineGram":
        return cls.finished(layout, level, response_sums(layout, level, block))

    @classmethod
    def finished(cls, layout: Layout, level: float, sums: RowSums) -> "SplineGram":
        """From `response_sums`, which merge at less cost."""
        squares, n_rows, log_weights = sums.scalars
        matrix = np.empty((layout.size + 1, layout.size + 1))
        matrix[:-1, :-1] = sums.gram
        matrix[-1] = matrix[:, -1] = np.append(sums.vectors[0], squares)
        return cls(layout, level, matrix, sums.totals, round(n_rows), log_weights)

    def merge(self, other: "SplineGram") -> "SplineGram":
        """Both must have one layout and one level."""
        return replace(
            self,
            matrix=self.matrix + other.matrix,
            totals=self.totals + other.totals,
            n_rows=self.n_rows + other.n_rows,
            log_weights=self.log_weights + other.log_weights,
        )

    def moved(self, layout: Layout, level: float, sample: Block) -> "SplineGram":
        """The same rows in a layout with other knots or more levels, given a sample of them.

        Each new function is replaced by its projection on the old ones. That is exact when knots
        are removed, or added outside the rows' range. Otherwise these rows say nothing of the
        detail that the new knots add, and still say the same of the rest.
        """
        old = self.layout
        sources = np.array([*old.positions.values(), old.size])
        targets = np.array([*(layout.positions[key] for key in old.positions), layout.size])
        blocks: list[tuple[slice | Positions, slice | Positions, Floats | None]]
        blocks = [(sources, targets, None)]
        totals = np.zeros(layout.size)
        for position, before in old.smooths.items():
            after = layout.smooths[position]
            map = _projection(before, after, sample, self.totals[before.run()])
            for label, place in before.levels.items():
                blocks.append((before.run(place), after.run(after.levels[label]), map))
            own = self.totals[before.run()]
            totals[after.run()] = own if map is None else own @ map
        matrix = ColumnMap(old.size + 1, layout.size + 1, tuple(blocks)).congruent(self.matrix)
        step = np.zeros(len(matrix))
        step[: len(old.shift)], step[-1] = old.shift - layout.shift, self.level - level
        return replace(
            self, layout=layout, level=level, matrix=shifted(matrix, step), totals=totals
        )


def response_sums(layout: Layout, level: float, block: Block) -> RowSums:
    sums = RowSums(layout.size, 1, with_totals=True, n_scalars=3)
    for piece in layout.pieces(block):
        y = piece.response(layout.plan.offsets) - level
        weighted = y if piece.weights is None else y * piece.weights
        sums.add(layout.rows(piece), piece.weights, [weighted])
        log_weights = 0.0 if piece.weights is None else np.log(piece.weights).sum()
        sums.scalars += y @ weighted, piece.n_rows, log_weights
    return sums


def _projection(
    before: SmoothColumns, after: SmoothColumns, sample: Block, totals: Floats
) -> Floats | None:
    """The new raw functions in terms of the old, or None if they are the same."""
    old, new = before.space, after.space
    if len(old) == len(new) and all(a.same_as(b) for a, b in zip(old, new, strict=True)):
        return None
    if isinstance(old[0], Radial):
        z = sample.numbers(before.spec.slots)
        if isinstance(new[0], Radial):
            values = new[0].at(z)
        else:
            splines = cast(tuple[Splines, ...], new)
            values = spline_values(splines, z, np.eye(after.width), [0] * len(z))
        return np.linalg.lstsq(old[0].at(z), values, rcond=1e-10)[0]
    old = cast(tuple[Splines, ...], old)
    if isinstance(new[0], Radial):
        return new[0].tabulated(old).table
    sites = [own for margin in before.spec.margins for own in margin_sites(margin, sample)]
    counts = margin_sums(totals, [own.size for own in old])
    return reduce(
        np.kron, map(_line_projection, old, cast(tuple[Splines, ...], new), sites, counts)
    )


def _line_projection(old: Splines, new: Splines, sites: Sites, counts: Floats) -> Floats:
    """Least squares over the rows, for which `counts`, the sum of each old spline, stand in."""
    if old.holds(new):
        return old.refined(new)
    values = sites.distinct
    if len(values) == 1:
        # The old range was only made up, to give a constant variable some width.
        return np.ones((old.size, 1)) * new.at(values)
    low, high = old.breaks[[0, -1]]
    cuts = np.union1d(old.breaks, new.breaks[(new.breaks > low) & (new.breaks < high)])
    grid = (cuts[:-1, None] + np.diff(cuts)[:, None] * np.array([0.07, 0.33, 0.67, 0.93])).ravel()
    few = len(values) <= max(old.size, min(len(sites.sample) // 8, 200))
    # With few values, it is at those that the two must agree. The grid only settles the rest.
    points = np.r_[values if few else values[[0, -1]], grid]
    design = old.sparse_at(points)
    weights = np.r_[np.ones(len(points) - len(grid)), np.full(len(grid), 1e-9)]
    if not few:
        # Some steps of EM give the points weights that would yield those counts.
        weights[2:], counts = 1.0, np.maximum(counts, 1e-12)
        sizes = abs(design)
        by_spline = sizes.T
        for _ in range(6):
            weights *= sizes @ (counts / (by_spline @ weights))
    weighted = (diags_array(weights) @ design).T.tocsr()
    normal, right = weighted @ design, (weighted @ new.sparse_at(points)).toarray()
    scale, normal = 1 / np.sqrt(normal.diagonal()), normal.tocoo()
    band = np.zeros((7, old.size))
    rows, columns = normal.coords
    band[3 + rows - columns, columns] = scale[rows] * normal.data * scale[columns]
    band[3] += 1e-15
    return scale[:, None] * solve_banded((3, 3), band, scale[:, None] * right, check_finite=False)
