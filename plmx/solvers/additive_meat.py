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
from plmx.solvers.scores import LEVERAGE_POWER
from plmx.solvers.working import Response
from plmx.summaries.clusters import ClusterSums

RowScores: TypeAlias = Callable[[Block, SplineRows], Floats]


@dataclass(frozen=True, slots=True)
class Meat:
    matrix: Floats
    n_clusters: int = 0


def find_meat(rows: Rows, solution: Solution, response: Response, cov_type: str) -> Meat:
    coordinates = solution.coordinates
    power = LEVERAGE_POWER.get(cov_type, 0.0)
    scores = FamilyScores(
        solution.family,
        response,
        coordinates.raw(solution.coefficients),
        QuadraticForm.of(coordinates.raw(solution.inverse)) if power else None,
        power,
    )
    return sum_scores(rows, coordinates, scores, cov_type == "cluster")


def sum_scores(rows: Rows, coordinates: Coordinates, scores: RowScores, clustered: bool) -> Meat:
    """`scores` gives the multiple of each design row that is its score."""
    scorer = _Scorer(coordinates.layout, scores)
    if not clustered:
        return Meat(coordinates.gram(total_over(rows, scorer.squares).gram))
    keys = tuple((column, ()) for column in range(coordinates.layout.size))
    totals = total_over(rows, partial(scorer.by_cluster, keys)).totals()
    lines = coordinates.lines(totals.scores.T)
    return Meat(lines.T @ lines, len(lines))


@dataclass(frozen=True, slots=True)
class _Scorer:
    layout: Layout
    scores: RowScores

    def squares(self, block: Block) -> RowSums:
        sums = RowSums(self.layout.size, 0)
        for piece in self.layout.pieces(block):
            rows = self.layout.rows(piece)
            sums.add(rows, self.scores(piece, rows) ** 2, [])
        return sums

    def by_cluster(self, keys: tuple[tuple[int, tuple[()]], ...], block: Block) -> ClusterSums:
        def sums(piece: Block) -> ClusterSums:
            assert piece.cluster is not None
            rows, cluster = self.layout.rows(piece), piece.cluster.compacted()
            scores = rows.group_sums(self.scores(piece, rows), cluster.codes, len(cluster.labels))
            return ClusterSums.of_sums(cluster, keys, scores.T)

        return reduce(ClusterSums.merge, map(sums, self.layout.pieces(block)))


@dataclass(frozen=True, slots=True)
class FamilyScores:
    family: Family
    response: Response
    coefficients: Floats
    inverse: QuadraticForm | None
    power: float

    def __call__(self, block: Block, rows: SplineRows) -> Floats:
        own, *forms = rows.times(self.coefficients, self.inverse)
        predictor = self.response.with_offsets(block, own)
        mean = self.family.link.mean(predictor)
        y, prior = self.response.values(block), 1.0 if block.weights is None else block.weights
        scores, weights, _ = self.family.derivatives(y, predictor, mean, False, False)
        if forms:
            # A row that is fitted by itself alone has a residual of rounding error.
            scores = scores / np.maximum(1 - prior * weights * forms[0], 0.01) ** self.power
        return scores * prior
