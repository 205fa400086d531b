"""The sum of squared scores of an additive model, for robust and clustered errors."""

from collections.abc import Callable
from dataclasses import dataclass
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
from plmx.solvers.cluster_influence import ClusterInfluence, ClusterScores
from plmx.solvers.scores import LEVERAGE_POWER
from plmx.solvers.working import Response
from plmx.summaries.clusters import ClusterSums

# The multiple of each design row that is its score, and the row's weight in the fit.
RowScores: TypeAlias = Callable[[Block, SplineRows], tuple[Floats, Floats | float]]


@dataclass(frozen=True, slots=True)
class Meat:
    """`clusters` says what each does to the coefficients of the linear part."""

    matrix: Floats
    n_clusters: int = 0
    clusters: ClusterInfluence | None = None


def cluster_scores(rows: Rows, coordinates: Coordinates, scores: RowScores) -> ClusterScores:
    keys = tuple((column, ()) for column in range(2 * coordinates.layout.size))
    totals = total_over(
        rows, partial(_Scorer(coordinates.layout, scores).by_cluster, keys)
    ).totals()
    own, sums = np.split(totals.scores, 2)
    lines = coordinates.lines(own.T), coordinates.lines(sums.T)
    return ClusterScores.of(*lines, own[0], sums[0], totals.counts)


def cluster_meat(
    clusters: ClusterScores, coordinates: Coordinates, inverse: Floats, edf: float, left_out: bool
) -> Meat:
    leverages = clusters.leverages(inverse)
    scores = clusters.left_out(leverages) if left_out else clusters.scores
    bread = coordinates.full(inverse)[coordinates.kept, : len(coordinates.names)]
    influence = ClusterInfluence.of(clusters, leverages, edf, bread, scores)
    return Meat(scores.T @ scores, len(scores), influence)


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
