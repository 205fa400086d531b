"""Weighted points that stand in for the rows in sums of smooth functions of z.

For a smooth F, sum_i w_i F(z_i) [1, v_i] = sum_j F(z_j) values[:, j], where v holds the response
and the linear columns. That is exact if the nodes are the rows, and accurate to the fourth power
of the cell width if they are Chebyshev nodes, whose weights may be negative.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats, Mask, Positions
from plmx.linalg import symmetric


@dataclass(frozen=True)
class Points:
    """Places to smooth at, one line of `z` an axis.

    `floor` is, along each axis, the least variance of z that a local line may assume there. An
    isolated row has none, and a line through it alone would be undefined. `lattice` says that
    the points share their coordinates, as the nodes of a two-variable grid do.
    """

    z: Floats
    floor: Floats
    lattice: bool


@dataclass(frozen=True)
class Nodes(Points, ABC):
    """Points sorted along their first axis. `support` holds places where rows really lie."""

    values: Floats
    support: Floats

    @property
    def mass(self) -> Floats:
        return self.values[0]

    @abstractmethod
    def residual_gram(self, fitted: Floats, factor: Floats | None = None) -> Floats:
        """sum w f(z) (v - m(z))(v - m(z))', given m and f at the nodes."""

    @abstractmethod
    def row_leverage(self, leverage: Floats) -> Floats:
        """The leverage of a row at each node, given that of a unit of weight."""


@dataclass(frozen=True)
class RowNodes(Nodes):
    """The rows themselves."""

    rows: Floats

    def residual_gram(self, fitted: Floats, factor: Floats | None = None) -> Floats:
        residuals = self.rows - fitted
        return (residuals * (self.mass if factor is None else self.mass * factor)) @ residuals.T

    def row_leverage(self, leverage: Floats) -> Floats:
        return self.mass * leverage


@dataclass(frozen=True)
class CellNodes(Nodes):
    """Nodes made from cell moments. `gram` is sum w v v', and `products` the same by node."""

    gram: Floats
    products: Floats
    row_weight: float
    is_point: Mask
    levels: Positions

    def residual_gram(self, fitted: Floats, factor: Floats | None = None) -> Floats:
        gram, weighted = self.gram, fitted
        if factor is not None:
            lower = np.zeros_like(gram)
            lower.T[np.triu_indices(len(gram))] = self.products @ factor
            gram, weighted = symmetric(lower), fitted * factor
        cross = weighted @ (self.values[1:] - 0.5 * self.mass * fitted).T
        return gram - cross - cross.T

    def row_leverage(self, leverage: Floats) -> Floats:
        # A Chebyshev node can lie off its rows, where the leverage is higher than any row's.
        # The rows' own weights are not kept, so each is taken to have the mean weight.
        own = self.row_weight * leverage
        return np.where(self.is_point, own, np.minimum(own, 0.5))
