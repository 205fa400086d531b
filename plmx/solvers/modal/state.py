"""Fits a modal regression: its bases, a start, a bandwidth, the peak, and its scores."""

from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.design.plan import Plan
from plmx.design.smooth_bases import build_bases
from plmx.errors import TooFewRowsError
from plmx.passes.local import HeldRows, Pass, Rows
from plmx.solvers.additive_meat import Meat
from plmx.solvers.additive_state import KEPT_ROWS, KNOT_ROWS
from plmx.solvers.cluster_influence import MOST_LEVERAGE
from plmx.solvers.modal.ascent import RIDGE, Peak
from plmx.solvers.modal.bandwidth import (
    EFFICIENT_GRID,
    PILOT,
    PUBLISHED_GRID,
    efficient_bandwidth,
    guarded,
    mode_bandwidth,
    narrowed,
)
from plmx.solvers.modal.errors import Influence, bread, classical_covariance, modal_meat
from plmx.solvers.modal.knots import choose_bases
from plmx.solvers.modal.sample import start_sample, with_rare_rows
from plmx.solvers.modal.settings import Ground, ModalSettings
from plmx.solvers.modal.start import Start, robust_start
from plmx.solvers.modal.stretches import least_steady
from plmx.solvers.modal.surface import Surface, prior_of
from plmx.summaries.thinned import Thinned

# The rows that place the default knots and that stand for the residuals, as in `KNOT_ROWS`.
_SAMPLE_ROWS = (2 * KEPT_ROWS[0], KEPT_ROWS[1])


@dataclass(frozen=True, eq=False)
class ModalSolution:
    """A fit in the kept coordinates, with `inverse` that of the Hessian.

    The covariance is `classical`, or the sandwich around `meat` plus `unsupported`, which is for
    directions that no well-weighted row bears on. `unguarded` is the bandwidth before the guard.
    `residuals` are those of a sample, standardised for leverage and sorted, with their `weights`.
    `commonest` is the sample's commonest response, with its share of the rows. `places` has
    the sample's values of the smooths' variables, which plots draw.
    """

    coordinates: Coordinates
    coefficients: Floats
    peak: Peak
    scale: float
    unguarded: float
    exact: bool
    inverse: Floats
    classical: Floats
    meat: Meat | None
    unsupported: Floats | None
    residuals: Floats
    weights: Floats
    commonest: tuple[float, float]
    places: dict[int, Floats]


@dataclass(frozen=True, eq=False)
class ModalState:
    """What a modal model keeps: a solution, or why there are too few rows for one."""

    plan: Plan
    settings: ModalSettings
    solution: ModalSolution | None = None
    shortage: str = ""

    def absorb(self, rows: Pass) -> "ModalState":
        rows.remember()
        kinds = {margin.kind for spec in self.settings.specs for margin in spec.margins}
        # mgcv's bases must have mgcv's knots, which come from every row.
        limits = _SAMPLE_ROWS if kinds <= {"bspline"} else KNOT_ROWS
        sample = rows.sample(*limits, self.settings.seed)
        if sample is None or sample.block.tally.n_obs < 2:
            return self
        own = HeldRows(sample.block, rows.n_threads) if sample.is_whole else rows.shared()
        try:
            return replace(self, solution=fit_modal(self.plan, self.settings, sample, own))
        except TooFewRowsError as error:
            return replace(self, shortage=str(error))

    def merge(self, other: "ModalState") -> "ModalState":
        raise NotImplementedError("A modal fit needs all of its rows at once.")


def fit_modal(plan: Plan, settings: ModalSettings, sample: Thinned, rows: Rows) -> ModalSolution:
    block = sample.limited(*_SAMPLE_ROWS).block
    ground, bases = Ground.of(plan, block), settings.bases
    if bases is None:
        bases = build_bases(settings.specs, sample.block)
        bases = choose_bases(ground, settings, bases, sample, rows)
    surface = ground.surface(rows, bases)
    few = start_sample(sample, len(surface.gram))
    held = few.block if few.is_whole else with_rare_rows(surface, few.block, settings.seed)
    small = surface
    if not few.is_whole:
        gram = surface.gram * (held.n_rows / surface.n_rows)
        small = replace(surface, rows=HeldRows(held), n_rows=held.n_rows, gram=gram)
    start = robust_start(small, held, ground.spread, ground.least)
    peak, unguarded = _find_peak(settings, surface, small, held, start)
    if settings.n_starts > 1:
        peak = _best_of_starts(settings, surface, small, held, peak)
    return _solution(settings, surface, peak, start.scale, unguarded, block)


def _find_peak(
    settings: ModalSettings, surface: Surface, small: Surface, sample: Block, robust: Start
) -> tuple[Peak, float]:
    """The peak, and its bandwidth before the guard. `small` is the surface on `sample`."""
    climber, rule, scale = settings.climber, settings.bandwidth, robust.scale
    start, bandwidth = robust.coefficients, 0.0 if isinstance(rule, str) else rule
    if rule == "grid" or not settings.robust_start:
        plain = replace(climber, newton=True, max_iter=5).climb(surface, 0 * start, np.inf)
        start = start if settings.robust_start else plain.coefficients
        if rule == "grid":
            point = plain.point
            sd = np.sqrt(point.squares / point.mass * surface.n_rows / (surface.n_rows - 1))
            grid = max(sd, 1e3 * surface.rounding) * PUBLISHED_GRID
            bandwidth = efficient_bandwidth(surface.rows, surface.line(plain.coefficients), grid)
    if not settings.robust_start and bandwidth:
        return climber.climb(surface, start, bandwidth), bandwidth
    if bandwidth:
        if small is not surface:
            start = climber.climb(small, start, max(bandwidth, scale), True).point.coefficients
        return narrowed(surface, climber, start, scale, bandwidth), bandwidth

    pilot = climber.climb(small, start, PILOT * scale, rough=True)
    line = small.line(pilot.coefficients)
    least = scale * least_steady(line, surface, sample)
    grid = np.maximum(scale * EFFICIENT_GRID, least)
    bandwidth = efficient_bandwidth(small.rows, line, grid)
    peak = climber.climb(small, pilot.point.coefficients, bandwidth, rough=small is not surface)
    peak = guarded(small, climber, peak, robust.coefficients, scale, least)
    if small is not surface:
        peak = climber.climb(surface, peak.point.coefficients, peak.point.bandwidth)
        peak = guarded(surface, climber, peak, peak.coefficients, scale, least)
    if rule == "mode":
        bandwidth = mode_bandwidth(scale, surface.n_rows)
        peak = narrowed(surface, climber, peak.coefficients, peak.point.bandwidth, bandwidth)
    return peak, bandwidth


def _best_of_starts(
    settings: ModalSettings, surface: Surface, small: Surface, sample: Block, peak: Peak
) -> Peak:
    """Climb from least-squares fits to random handfuls of rows too, and keep the highest peak."""
    climber, bandwidth = settings.climber, peak.point.bandwidth
    rng, prior = np.random.default_rng(settings.seed), prior_of(sample)
    rivals = []
    for _ in range(settings.n_starts - 1):
        drawn = rng.permutation(sample.n_rows) < 2 * len(peak.coefficients)
        # What the handful leaves open, such as a level that it lacks, stays as it is.
        handful = HeldRows(replace(sample, weights=prior * drawn))
        point = replace(small, rows=handful).at(peak.coefficients, np.inf, False)
        point = replace(point, matrix=point.matrix + 1e-2 * small.gram / small.n_rows)
        start = point.coefficients + point.factored.solve(point.score)
        rivals.append(climber.climb(small, start, bandwidth, rough=True).point)
    rival = climber.climb(surface, min(rivals, key=lambda own: own.loss).coefficients, bandwidth)
    margin = 1e-5 * peak.point.squares / surface.n_rows
    return rival if rival.point.loss < peak.point.loss - margin else peak


def _solution(
    settings: ModalSettings,
    surface: Surface,
    peak: Peak,
    scale: float,
    unguarded: float,
    sample: Block,
) -> ModalSolution:
    coordinates, point = surface.coordinates, peak.point
    inverse = bread(surface, point)
    influence = Influence.of(surface, peak, inverse)
    meat = unsupported = None
    if settings.cov_type != "classical":
        meat = modal_meat(surface, influence, inverse, settings.cov_type)
    if not point.factored.is_whole:
        unsupported = influence.typical * inverse @ (RIDGE * surface.gram) @ inverse
    residuals, _, _, leverages = influence.of_rows(sample, coordinates.layout.rows(sample))
    residuals /= np.sqrt(1 - np.clip(leverages, 0.0, MOST_LEVERAGE))
    order = np.argsort(residuals)
    values, counts = np.unique(sample.response(()), return_counts=True)
    slots = [slot for own in coordinates.layout.plan.smooths for slot in own]
    return ModalSolution(
        coordinates,
        peak.coefficients + surface.level * coordinates.constant[coordinates.kept],
        peak,
        scale,
        unguarded,
        point.squares <= point.kept * (30 * surface.rounding) ** 2,
        inverse,
        classical_covariance(surface, point, inverse),
        meat,
        unsupported,
        residuals[order],
        prior_of(sample)[order],
        (float(values[counts.argmax()]), float(counts.max() / sample.n_rows)),
        {slot: own.copy() for slot, own in zip(slots, sample.numbers(slots), strict=True)},
    )
