"""A sample's rows as the reconstruction's evidence takes them: ties joined, and factors sparse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.matrix import RESPONSE, key_positions
from plmx.design.plan import Plan
from plmx.design.ties import Ties
from plmx.design.triangular import inverse_factor
from plmx.solvers.bayes.rows import FlatColumns, Rows, least_squares_left
from plmx.summaries.surface_gram import coded_columns

# Up to this many levels, dense products are the faster.
FEW_LEVELS = 64


@dataclass(frozen=True)
class KnotRows:
    """Each line is multiplied by the roots of the weights.

    The flat columns have the orthonormal basis `whitener @ columns`, or `columns` itself if there
    is no whitener. They leave `residuals` of the response. `width` is about the entries in a row.
    """

    points: Floats
    ties: Ties
    columns: Floats | csr_array
    whitener: Floats | None
    residuals: Floats
    least_squares: float
    width: int

    @classmethod
    def of(cls, block: Block, plan: Plan) -> "KnotRows":
        flat = FlatColumns.of(block, plan, True)
        design, ties = flat.design, Ties.of(flat.points, flat.roots)
        cut, least = 1 + len(design.dense), least_squares_left(flat.gram)
        if len(design.keys) - cut <= max(FEW_LEVELS, 2 * cut):
            rows = Rows.of_columns(flat)
            return cls(flat.points, ties, rows.basis, None, rows.residuals, least, len(rows.keys))
        dense = np.array([np.ones(block.n_rows), *design.dense])
        dense[1:] -= flat.gram.means()[1:cut, None]
        dense *= flat.roots
        every = vstack([csr_array(dense), coded_columns(design, flat.roots)[cut:]], "csr")
        columns = every[key_positions(flat.keys, design.keys)]
        whitener = inverse_factor((columns @ columns.T).toarray())
        residuals = dense[design.keys.index(RESPONSE)]
        # The second round takes out what the cross-product's rounding left in the first.
        for _ in range(2):
            residuals = residuals - whitener @ (columns @ residuals) @ whitener @ columns
        return cls(flat.points, ties, columns, whitener, residuals, least, cut + len(design.index))

    @property
    def n_rows(self) -> int:
        return len(self.residuals)

    @property
    def df(self) -> int:
        return self.n_rows - self.columns.shape[0]

    @property
    def mass(self) -> float:
        return float(self.ties.roots @ self.ties.roots)

    @cached_property
    def tied(self) -> Floats | csr_array:
        """The residuals and then the columns, over the distinct points, with a line a point."""
        if self.whitener is None:
            return self.ties.gathered(np.vstack([self.residuals, self.columns])).T
        lines = vstack([csr_array(self.residuals[None]), self.columns], "csr")
        return csr_array(self.ties.gathered(lines).T)

    def on_basis(self, sums: Floats) -> Floats:
        """Products with the columns, as products with the basis."""
        return sums if self.whitener is None else sums @ self.whitener.T

    def on_columns(self, coefficients: Floats) -> Floats:
        """Coefficients of the basis, as those of the columns."""
        return coefficients if self.whitener is None else coefficients @ self.whitener

    def projected(self, lines: Floats) -> Floats:
        """What the flat columns leave of each line."""
        return lines - self.on_columns(self.on_basis(lines @ self.columns.T)) @ self.columns
