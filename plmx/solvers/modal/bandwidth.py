"""Chooses the bandwidth of a modal fit."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtri

from plmx._ext.modal_sums import add_bandwidth_moments
from plmx.arrays import Floats
from plmx.bases.rows import SplineRows
from plmx.design.blocks import Block
from plmx.errors import PlmxError
from plmx.passes.local import Rows, total_over
from plmx.solvers.additive_meat import cluster_scores, row_meat
from plmx.solvers.modal.ascent import Climber, Peak
from plmx.solvers.modal.errors import Influence, classical_covariance
from plmx.solvers.modal.factored import Factored
from plmx.solvers.modal.surface import Line, Surface, prior_of
from plmx.solvers.working import Sums

RULES = ("efficient", "mode", "grid")
# In scales. With normal errors, 1, 2.11 and 3.62 are about 65%, 95% and 99% efficient.
PILOT = 2.11
EFFICIENT_GRID = np.geomspace(1.0, 3.62, 66)
# The published grid, in standard deviations of the least-squares residuals.
PUBLISHED_GRID = 0.5 * 1.02 ** np.arange(101)
_GUARD_SHRINK = 1.25
_NARROWING = 0.7


def mode_bandwidth(scale: float, n_rows: int) -> float:
    return 1.08 * scale * n_rows ** (-1 / 7)


def efficient_bandwidth(rows: Rows, line: Line, grid: Floats) -> float:
    """The h on the grid with the least variance, h^2 mean((k u)^2) / mean(k (1 - u^2))^2."""
    slope, spread = total_over(rows, partial(_moments, line, grid)).values.T
    usable = slope > 0
    if not usable.any():
        return float(grid[-1])
    ratios = grid[usable] * np.sqrt(spread[usable]) / slope[usable]
    return float(grid[usable][ratios.argmin()])


def _moments(line: Line, grid: Floats, block: Block) -> Sums:
    moments = np.zeros((len(grid), 2))
    for piece in line.layout.pieces(block):
        add_bandwidth_moments(line.residuals(piece), prior_of(piece), grid, moments)
    return Sums(moments)


def guarded(
    surface: Surface, climber: Climber, peak: Peak, start: Floats, scale: float, steady: float
) -> Peak:
    """Narrow the bandwidth while the slopes differ from those at h = scale, which resist more.

    The efficient h counts variance alone, and moderate outliers with leverage can bias it. Levels
    are compared at the `steady` h instead, since below it a noisy one would differ by chance.
    """
    peak = _in_agreement(surface, climber, peak, start, steady, _contrasts(surface))
    if steady > scale:
        peak = _in_agreement(surface, climber, peak, start, scale, _slopes(surface))
    return peak


def _in_agreement(
    surface: Surface, climber: Climber, peak: Peak, start: Floats, least: float, contrasts: Floats
) -> Peak:
    if not len(contrasts) or peak.point.bandwidth <= least:
        return peak
    narrow = climber.climb(surface, start, least, rough=True)
    if not narrow.point.factored.is_whole:
        return peak
    metric = Factored.of(_gap_covariance(surface, narrow, peak, contrasts))
    limit = chdtri(max(len(metric.kept), 1), 0.05)
    while peak.point.bandwidth > least:
        gap = contrasts @ (peak.coefficients - narrow.coefficients)
        if gap @ metric.solve(gap) <= limit:
            break
        bandwidth = max(peak.point.bandwidth / _GUARD_SHRINK, least)
        peak = climber.climb(surface, narrow.point.coefficients, bandwidth)
    return peak


def _gap_covariance(surface: Surface, narrow: Peak, wide: Peak, contrasts: Floats) -> Floats:
    """That of the less precise fit, which under very uneven noise is the wide one."""
    lines = csr_array(contrasts) if surface.run.stop else contrasts
    covariances = [
        lines @ classical_covariance(surface, own, own.factored.inverse()) @ lines.T
        for own in (narrow.point, wide.point)
        if own.factored.is_whole
    ]
    covariance = max(covariances, key=lambda own: np.linalg.slogdet(own)[1])
    if surface.coordinates.layout.plan.cluster is None or len(covariances) < 2:
        return covariance
    return covariance * _design_effect(surface, narrow, wide, contrasts)


def _design_effect(surface: Surface, narrow: Peak, wide: Peak, contrasts: Floats) -> float:
    """How many times the clusters raise the variance of the gap between two fits."""
    inverse = narrow.point.factored.inverse()
    first, second = (Influence.of(surface, own, inverse) for own in (narrow, wide))
    gaps = partial(_gap_scores, first, second, narrow.point.slope / wide.point.slope)
    by_cluster = cluster_scores(surface.rows, surface.coordinates, gaps).scores
    lines = contrasts @ inverse
    by_row = np.sum(lines @ row_meat(surface.rows, surface.coordinates, gaps).matrix * lines, 1)
    ratios = np.sum((by_cluster @ lines.T) ** 2, axis=0) / np.maximum(by_row, 1e-300)
    return max(float(ratios.mean()), 1.0)


def _gap_scores(
    narrow: Influence, wide: Influence, ratio: float, block: Block, rows: SplineRows
) -> tuple[Floats, Floats]:
    scores, weights = narrow.scores(0.0, block, rows)
    return scores - ratio * wide.scores(0.0, block, rows)[0], weights


def _slopes(surface: Surface) -> Floats:
    """Lines that give the coefficients of the terms that have no factor."""
    coordinates = surface.coordinates
    plain = [j for j, (term, labels) in enumerate(coordinates.names) if term >= 0 and not labels]
    return np.eye(len(coordinates.kept))[np.isin(coordinates.kept, plain)]


def _contrasts(surface: Surface) -> Floats:
    """Lines that give the slopes and the differences between levels.

    The fit's level is left out, because skewed errors move it with h and that is no bias.
    """
    coordinates = surface.coordinates
    linear = np.flatnonzero(coordinates.kept < len(coordinates.names))
    lines = np.eye(len(linear), len(coordinates.kept))
    constant = coordinates.constant[coordinates.kept[linear]]
    if not constant.any():
        return lines
    first = int(constant.argmax())
    return np.delete(lines - np.outer(constant, lines[first]), first, axis=0)


def narrowed(
    surface: Surface, climber: Climber, start: Floats, wide: float, bandwidth: float
) -> Peak:
    """Reach a small bandwidth by steps from a `wide` one, so as to stay on the main peak."""
    while (wide := wide * _NARROWING) > bandwidth:
        point = climber.climb(surface, start, wide, rough=True).point
        if point.kept * surface.n_rows / point.mass < len(start) + 0.5 and wide > 4 * bandwidth:
            raise PlmxError(
                f"A bandwidth of {bandwidth:g} is too small: at {wide:g} the fit already passes "
                "through a few rows and ignores the rest. It is in the units of the response."
            )
        start = point.coefficients
    return climber.climb(surface, start, bandwidth)
