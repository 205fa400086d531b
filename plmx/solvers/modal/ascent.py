"""Climbs the modal objective at one bandwidth, by EM or by safeguarded Newton steps."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from plmx.arrays import Floats
from plmx.solvers.modal.factored import Factored
from plmx.solvers.modal.surface import Point, Surface

# A climb ends with a step of fewer squared standard errors than this. A Newton step squares the
# error that is left, and an EM step only shrinks it.
_NEWTON_TOLERANCE = 1e-6
_EM_TOLERANCE = 1e-14
_MOST_ROUGH_STEPS = 100
# The share of the rows' cross-product that stands in where the fit has left no weight.
RIDGE = 1e-10


@dataclass(frozen=True, eq=False)
class Peak:
    """The last point of a climb, which is curved, and the `coefficients` one small step on.

    `path` has the objective at the start and after each step.
    """

    point: Point
    coefficients: Floats
    converged: bool
    path: Floats


@dataclass(frozen=True, slots=True)
class Climber:
    newton: bool
    max_iter: int

    def climb(self, surface: Surface, start: Floats, bandwidth: float, rough: bool = False) -> Peak:
        return self.climb_from(surface, surface.at(start, bandwidth, self.newton), rough)

    def climb_from(self, surface: Surface, point: Point, rough: bool = False) -> Peak:
        """A `rough` climb ends within a fraction of a standard error, which is enough for a guide.

        A Newton step is taken if the Hessian is positive definite, no well-weighted fitted value
        moves by more than h, and the objective does not fall. An EM step never lowers it.
        """
        tolerance = 1e-4 * surface.n_rows if rough else _NEWTON_TOLERANCE
        em_tolerance = 1e-3 if rough else _EM_TOLERANCE
        bandwidth, path, converged = point.bandwidth, [point.objective], False
        for _ in range(min(self.max_iter, _MOST_ROUGH_STEPS) if rough else self.max_iter):
            if point.curved and point.factored.is_whole:
                step = point.factored.solve(point.score)
                if _is_small(surface, point, step, tolerance):
                    return Peak(point, point.coefficients + step, True, np.array(path))
                trial = surface.at(point.coefficients + step, bandwidth, True, step)
                if not trial.strays and trial.loss <= point.loss + _slack(surface, point):
                    point = trial
                    path.append(point.objective)
                    continue
            flat = surface.at(point.coefficients, bandwidth, False) if point.curved else point
            metric = ridged(surface, flat)
            step = metric.solve(flat.score)
            while True:
                settled = _is_small(surface, flat, step, em_tolerance)
                point = surface.at(flat.coefficients + step, bandwidth, self.newton or settled)
                if point.loss <= flat.loss + _slack(surface, flat) or not step.any():
                    break
                # Only rounding, in a matrix that is all but singular, lets an EM step fall.
                step = np.zeros(len(step)) if settled else step / 4
            path.append(point.objective)
            if settled:
                higher = (
                    None if point.factored.is_whole else self._off_saddle(surface, point, metric)
                )
                if higher is None:
                    converged = True
                    break
                point = higher
                path.append(point.objective)
        point = point if point.curved else surface.at(point.coefficients, bandwidth, True)
        return Peak(point, point.coefficients, converged, np.array(path))

    def _off_saddle(self, surface: Surface, point: Point, metric: Factored) -> Point | None:
        """EM rests at a saddle, as midway between the two rows of a level. This steps off it."""
        if not len(metric.kept) or point.kept == point.mass:
            return None
        whiten = metric.whitener()
        step = eigh(whiten @ point.matrix @ whiten.T, subset_by_index=(0, 0))[1][:, 0] @ whiten
        step *= 0.5 * point.bandwidth * np.sqrt(point.mass / surface.n_rows)
        for own_step in (step, -step):
            trial = surface.at(point.coefficients + own_step, point.bandwidth, self.newton)
            if trial.loss < point.loss - _slack(surface, point):
                return trial
        return None


def ridged(surface: Surface, flat: Point) -> Factored:
    """EM's matrix, with a ridge. That shortens a step, which therefore still climbs."""
    return surface.factored(flat.matrix + RIDGE * surface.gram)


def _is_small(surface: Surface, point: Point, step: Floats, tolerance: float) -> bool:
    noise = point.squares / surface.n_rows
    return not step @ point.score > tolerance * noise + point.mass * surface.rounding**2


def _slack(surface: Surface, point: Point) -> float:
    """How far rounding alone can move the loss."""
    return 1e-13 * point.loss + surface.rounding * np.sqrt(point.mass * point.squares)
