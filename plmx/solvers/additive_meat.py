"""The sum of squared scores of an additive model, for robust and clustered errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from plmx.arrays import Floats
from plmx.bases.rows import QuadraticForm, RowSums, SplineRows
from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.design.layout import Layout
from plmx.families.family import Family
from plmx.passes.local import Rows, total_over
from plmx.solvers.additive_solution import Solution
from plmx.solvers.scores import LEVERAGE_POWER
from plmx.solvers.working import Response
from plmx.summaries.clusters import ClusterSums

# The multiple of each design row that is its score, and the row's weight in the fit.
RowScores: TypeAlias = Callable[[Block, SplineRows], tuple[Floats, Floats | float]]

# Above this leverage a row or a cluster is fitted mostly by itself, and its residual says little.
MOST_LEVERAGE = 0.9


@dataclass(frozen=True, slots=True)
class Meat:
    matrix: Floats
    n_clusters: int = 0


@dataclass(frozen=True, slots=True)
class ClusterScores:
    """A line a cluster: its scores, and its weighted sum of design rows.

    `residuals` are the clusters' weighted mean residuals, and `masses` their total weights.
    """

    scores: Floats
    sums: Floats
    residuals: Floats
    masses: Floats

    @classmethod
    def of(cls, rows: Rows, coordinates: Coordinates, scores: RowScores) -> "ClusterScores":
        keys = tuple((column, ()) for column in range(2 * coordinates.layout.size))
        run = partial(_Scorer(coordinates.layout, scores).by_cluster, keys)
        own, sums = np.split(total_over(rows, run).totals().scores, 2)
        masses = np.maximum(sums[0], 1e-300)
        return cls(coordinates.lines(own.T), coordinates.lines(sums.T), own[0] / masses, masses)

    def moved(self, step: Floats) -> "ClusterScores":
        """After a step in the coefficients, as far as the clusters' means show."""
        change = self.sums @ step / self.masses
        scores = self.scores - self.sums * change[:, None]
        return replace(self, scores=scores, residuals=self.residuals - change)

    def meat(self) -> Meat:
        return Meat(self.scores.T @ self.scores, len(self.scores))

    def leverages(self, inverse: Floats) -> Floats:
        return np.einsum("ij,ij->i", self.sums @ inverse, self.sums) / self.masses

    def left_out_meat(self, inverse: Floats) -> Meat:
        """With each cluster's mean residual as it would be in a fit to the other clusters.

        A curve can follow a cluster that lies in one place, and so hide its score. If the rows of
        each cluster share their predictors, this gives the jackknife's covariance.
        """
        hidden = 1 / (1 - np.clip(self.leverages(inverse), 0.0, MOST_LEVERAGE)) - 1
        scores = self.scores + self.sums * (hidden * self.residuals)[:, None]
        # The usual factor G/(G - 1) is still to come, and the jackknife's is (G - 1)/G.
        return replace(self, scores=scores * (1 - 1 / len(scores))).meat()


def row_meat(rows: Rows, coordinates: Coordinates, scores: RowScores) -> Meat:
    squares = total_over(rows, _Scorer(coordinates.layout, scores).squares)
    return Meat(coordinates.gram(squares.gram))


@dataclass(frozen=True, slots=True)
class _Scorer:
    layout: Layout
    scores: RowScores

    def squares(self, block: Block) -> RowSums:
        sums = RowSums(self.layout.size, 0)
        for piece in self.layout.pieces(block):
            rows = self.layout.rows(piece)
            sums.add(rows, self.scores(piece, rows)[0] ** 2, [])
        return sums

    def by_cluster(self, keys: tuple[tuple[int, tuple[()]], ...], block: Block) -> ClusterSums:
        def sums(piece: Block) -> ClusterSums:
            assert piece.cluster is not None
            rows, cluster = self.layout.rows(piece), piece.cluster.compacted()
            parts = [
                rows.group_sums(own * np.ones(piece.n_rows), cluster.codes, len(cluster.labels))
                for own in self.scores(piece, rows)
            ]
            return ClusterSums.of_sums(cluster, keys, np.hstack(parts).T)

        return reduce(ClusterSums.merge, map(sums, self.layout.pieces(block)))


@dataclass(frozen=True, slots=True)
class FamilyScores:
    family: Family
    response: Response
    coefficients: Floats
    inverse: QuadraticForm | None
    power: float

    @classmethod
    def of(cls, solution: Solution, response: Response, cov_type: str) -> "FamilyScores":
        raw, power = solution.coordinates.raw, LEVERAGE_POWER.get(cov_type, 0.0)
        form = QuadraticForm.of(raw(solution.inverse)) if power else None
        return cls(solution.family, response, raw(solution.coefficients), form, power)

    def __call__(self, block: Block, rows: SplineRows) -> tuple[Floats, Floats | float]:
        own, *forms = rows.times(self.coefficients, self.inverse)
        predictor = self.response.with_offsets(block, own)
        mean = self.family.link.mean(predictor)
        y, prior = self.response.values(block), 1.0 if block.weights is None else block.weights
        scores, weights, _ = self.family.derivatives(y, predictor, mean, False, False)
        if forms:
            # A row that is fitted by itself alone has a residual of rounding error.
            scores = scores / np.maximum(1 - prior * weights * forms[0], 0.01) ** self.power
        return scores * prior, weights * prior
