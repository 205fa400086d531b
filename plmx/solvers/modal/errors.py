"""The covariance of a modal fit, and what each row would have been without itself."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from plmx._ext.modal_sums import left_out_loss
from plmx.arrays import Floats
from plmx.bases.rows import QuadraticForm, SplineRows
from plmx.design.blocks import Block
from plmx.solvers.additive_meat import Meat, cluster_meat, cluster_scores, row_meat
from plmx.solvers.cluster_influence import MOST_LEVERAGE
from plmx.solvers.modal.ascent import Peak, ridged
from plmx.solvers.modal.surface import Line, Point, Surface, prior_of, squared_ratios
from plmx.solvers.scores import LEVERAGE_POWER


def bread(surface: Surface, point: Point) -> Floats:
    """The inverse Hessian, or if the peak is flat in some direction, that of EM's matrix."""
    if point.factored.is_whole:
        return point.factored.inverse()
    return ridged(surface, surface.at(point.coefficients, point.bandwidth, False)).inverse()


def score_variance(surface: Surface, point: Point) -> float:
    """The variance of k r in a row of unit weight."""
    return point.squares / max(surface.n_rows - len(point.score), 1)


def classical_covariance(surface: Surface, point: Point, inverse: Floats) -> Floats:
    """For errors of one distribution, whose Hessian is mean(k (1 - u^2)) times the Gram matrix."""
    slope = point.slope if point.factored.is_whole and point.slope > 0 else point.kept
    return score_variance(surface, point) * point.mass / (slope or point.mass) * inverse


@dataclass(frozen=True, slots=True)
class Influence:
    """What each row does to a fit. `typical` is the variance of k r in a row of unit weight."""

    line: Line
    bandwidth: float
    inverse: QuadraticForm
    typical: float

    @classmethod
    def of(cls, surface: Surface, peak: Peak, inverse: Floats) -> "Influence":
        form = QuadraticForm.of(surface.coordinates.raw(inverse))
        typical = score_variance(surface, peak.point)
        return cls(surface.line(peak.coefficients), peak.point.bandwidth, form, typical)

    def of_rows(self, block: Block, rows: SplineRows) -> tuple[Floats, Floats, Floats, Floats]:
        """r, k, p k w'H^-1 w, and the leverage, which is the last times 1 - u^2."""
        fitted, pulls = rows.times(self.line.raw, self.inverse)
        residuals = self.line.centred(block) - fitted
        squares = squared_ratios(residuals, self.bandwidth)
        weights = np.exp(-0.5 * squares)
        pulls *= weights if block.weights is None else weights * block.weights
        return residuals, weights, pulls, pulls * (1 - squares)

    def scores(self, power: float, block: Block, rows: SplineRows) -> tuple[Floats, Floats]:
        """p k r / (1 - leverage)^power, and p k. A row that fits itself gets a typical score."""
        residuals, weights, _, leverages = self.of_rows(block, rows)
        scores = residuals * weights
        if power:
            scores /= (1 - np.clip(leverages, 0.0, MOST_LEVERAGE)) ** power
            if (alone := leverages > MOST_LEVERAGE).any():
                scores[alone] = np.sqrt(scores[alone] ** 2 + self.typical / prior_of(block)[alone])
        if block.weights is None:
            return scores, weights
        return scores * block.weights, weights * block.weights

    def left_out_loss(self, block: Block) -> float:
        """The sum of each row's loss under the fit without it."""
        fitted, forms = self.line.layout.rows(block).times(self.line.raw, self.inverse)
        residuals = np.subtract(self.line.centred(block), fitted, out=fitted)
        return left_out_loss(residuals, forms, prior_of(block), self.bandwidth)


def modal_meat(surface: Surface, influence: Influence, inverse: Floats, cov_type: str) -> Meat:
    scores = partial(influence.scores, LEVERAGE_POWER.get(cov_type, 0.0))
    if cov_type != "cluster":
        return row_meat(surface.rows, surface.coordinates, scores)
    clusters = cluster_scores(surface.rows, surface.coordinates, scores)
    return cluster_meat(clusters, surface.coordinates, inverse, len(inverse), left_out=True)


def left_out_gain(surface: Surface, influence: Influence, inverse: Floats) -> float:
    """To first order, leaving out each cluster adds its score's square under H^-1 to the loss."""
    clusters = cluster_scores(surface.rows, surface.coordinates, partial(influence.scores, 0.0))
    scores = clusters.left_out(clusters.leverages(inverse))
    return float(np.sum(inverse * (scores.T @ scores))) * len(scores) / max(len(scores) - 1, 1)
