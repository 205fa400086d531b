"""Penalised iteratively reweighted least squares, which chooses smoothness as it goes.

Each pass gives a quadratic model of the deviance, on which the criterion is minimised. The model
includes how the weights move with the coefficients, so the iteration ends at the optimum of the
Laplace approximation, as mgcv's `gam` does, in as few passes as `bam` takes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.bases.rows import QuadraticForm
from plmx.design.coordinates import Coordinates
from plmx.design.layout import Layout
from plmx.design.smooth_bases import SmoothBases
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.families.discrete import NegativeBinomial
from plmx.families.family import Family, ResponseSums
from plmx.linalg import diagonal_run, ridge_inverse
from plmx.passes.local import Rows, total_over
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.criteria import Criterion, Quadratic
from plmx.solvers.smoothness import Smoothness, choose_smoothness
from plmx.solvers.working import Predictor, Response, Working, WorkingPass, constant_sums

_MOST_HALVINGS = 40
# Above this many rows, the tilt barely moves once the coefficients have settled.
_MANY_ROWS = 100_000
_THETA_RANGE = (1e-8, 1e9)


@dataclass(frozen=True, slots=True)
class _Point:
    """Coefficients and theta, with the deviance less twice the saturated log-likelihood there."""

    coefficients: Floats
    family: Family
    misfit: float = np.inf

    @property
    def log_theta(self) -> float:
        return float(np.log(getattr(self.family, "theta", 1.0)))

    def towards(self, other: "_Point") -> "_Point":
        """Half way to the other."""
        family = self.family
        if isinstance(family, NegativeBinomial) and family.estimated:
            family = replace(family, theta=float(np.exp((self.log_theta + other.log_theta) / 2)))
        return _Point((self.coefficients + other.coefficients) / 2, family)


class Pirls:
    """Fits one family to one set of rows, with any bases."""

    def __init__(self, rows: Rows, settings: Settings, response: Response, tally: Tally) -> None:
        self._rows, self._settings, self._response, self._tally = rows, settings, response, tally
        self._sums: ResponseSums = total_over(rows, partial(response.sums, settings.family))
        self._average = self._sums.total / self._sums.mass

    def fit(
        self,
        layout: Layout,
        bases: Sequence[SmoothBases],
        start: Solution | None = None,
        looseness: float = 1.0,
    ) -> Solution:
        """A `start` that leads astray, as one from a sample may, is given up."""
        self._level(layout)
        solution = None if start is None else self._iterate(layout, bases, start, looseness)
        solution = solution or self._iterate(layout, bases, None, looseness)
        if solution is None:
            raise PlmxError(
                f"No coefficients were found that keep every mean of "
                f"{layout.plan.variables[0].label!r} within its bounds. Try another link."
            )
        return solution

    def null_deviance(self, solution: Solution) -> float:
        """The deviance of the best constant, with the offsets."""
        family, level = solution.family, self._level(solution.coordinates.layout)
        best, step = np.inf, 0.0
        slots = list(self._response.offsets)
        level -= self._tally.ranges[:, slots].sum() / 2 if family.link.name == "log" else 0.0
        for _ in range(100):
            trial = partial(constant_sums, family, self._response, level + step)
            deviance, score, information = total_over(self._rows, trial).values
            if not deviance <= best:
                step /= 2
                continue
            if not slots or score**2 <= 1e-7 * information * deviance:
                return deviance - (score**2 / information if score else 0.0)
            level, best, step = level + step, deviance, score / information
            step = float(np.clip(step, -5, 5)) if family.link.name == "log" else step
        return np.nan

    def _level(self, layout: Layout) -> float:
        family = self._settings.family
        low, high = (0.0, np.inf) if family.link.name == "log" else family.bounds
        inside = low < self._average < min(high, family.bounds[1])
        if not (inside and (self._average or family.is_linear)):
            raise PlmxError(
                f"{layout.plan.variables[0].label!r} has a mean of {self._average:g}, which the "
                f"{family.title} family cannot fit with the {family.link.name} link."
            )
        return float(family.link.of(np.array(self._average)))

    def _iterate(
        self, layout: Layout, bases: Sequence[SmoothBases], start: Solution | None, looseness: float
    ) -> Solution | None:
        settings, n_rows = self._settings, self._sums.n_rows
        family = settings.family if start is None else start.family
        at = None if start is None else _predictor(start.coordinates, start.coefficients)
        run = WorkingPass(layout, family, self._response, self._average, at, True, at is not None)
        working = total_over(self._rows, run)
        if not np.isfinite(working.scalars).all():
            return None
        raw_gram = working.sums.gram
        coordinates = Coordinates.of(layout, bases, self._tally, working.sums.totals / n_rows)
        coordinates = replace(coordinates, sp=settings.fixed_sp(coordinates))
        coordinates, first_gram = coordinates.identified(raw_gram)
        opening_deviance = working["deviance"]
        deviance = opening_deviance + working["origin"]
        score = coordinates.lines(working.sums.vectors[0])
        first_floor = 1e-13 * abs(deviance) + 1e-280
        quadratic = Quadratic(first_gram, score, deviance, np.zeros(len(score)), first_floor)
        smoothness = self._smooth(coordinates, quadratic, family, None)
        point = _Point(smoothness.fit.coefficients, self._theta_step(family, working)[0])
        before = _Point(coordinates.constant[coordinates.kept] * self._level(layout), point.family)

        # The fit has converged when a step would move it this many squared standard errors.
        tolerance = looseness * min(1e-9 * n_rows * max(n_rows / _MANY_ROWS, 1), 2e-2)
        reach, last_move = np.full(len(smoothness.log_sp), 3.0), 0 * smoothness.log_sp
        tilt, theta_tilt, movement = None, 0.0, np.inf
        for iteration in range(settings.max_iter):
            fresh = tilt is None or n_rows < _MANY_ROWS or movement > 1e-4 * n_rows
            form = self._form(coordinates, smoothness) if fresh else None
            run = replace(run, opening=False, observed=True, form=form)
            found = self._descend(run, coordinates, before, point, smoothness, theta_tilt)
            if found is None:
                return None
            before, working, run = found
            if start and not iteration and working["deviance"] > 1.5 * opening_deviance:
                return None
            score, own_tilt = coordinates.lines(working.sums.vectors)
            if form is not None:
                tilt = own_tilt
                theta_tilt = working["theta_tilt"] * (settings.criterion == "reml")
            gram, deviance = coordinates.gram(working.sums.gram), working["deviance"]
            # A Gaussian deviance is a sum of squared residuals, which keeps twice the digits.
            floor = 1e-13 * max(deviance, first_floor) if family.is_linear else first_floor
            quadratic = Quadratic(
                gram, score, max(deviance, floor), before.coefficients, floor, tilt
            )
            earlier = smoothness.log_sp
            smoothness = self._smooth(
                coordinates, quadratic, before.family, earlier, reach, movement > 0.1
            )
            family, movement = self._theta_step(before.family, working, theta_tilt)
            point = _Point(smoothness.fit.coefficients, family)
            step = point.coefficients - before.coefficients
            scale = 1.0 if family.known_scale else max(deviance, 1e4 * floor) / n_rows
            movement += (step @ gram @ step + smoothness.fit.penalty @ step**2) / scale
            # A step that gains nothing now, but would have at the start, may lead to infinity.
            drift = step @ first_gram @ step / scale if family.bounds[0] == 0 else 0.0
            drifting = drift > max(0.01, 30 * movement)
            if converged := movement < (min(tolerance, 1e-6) if drifting else tolerance):
                break
            # Smoothing parameters that swing to and fro are closed in on, as by bisection.
            move = smoothness.log_sp - earlier
            swung = (
                (move * last_move < 0) & (np.abs(move) > np.abs(last_move) / 2) & (iteration > 3)
            )
            reach = np.where(swung, np.abs(move) / 2, np.minimum(1.5 * reach, 6.0))
            last_move = move

        separated = None
        if drifting and drift > 3000 * movement:
            separated = coordinates.term_of(int(np.argmax(step**2 * first_gram.diagonal())))
        inverse, deviance = smoothness.fit.inverse, quadratic.deviance_at(point.coefficients)
        if not converged:
            point, deviance = before, working["deviance"]
        elif family.link.name != family.canonical:
            # Standard errors come from the expected information, as they do in glm.
            at = _predictor(coordinates, point.coefficients)
            last = total_over(
                self._rows, replace(run, family=family, at=at, observed=False, form=None)
            )
            if np.isfinite(last.scalars).all():
                working, gram, deviance = last, coordinates.gram(last.sums.gram), last["deviance"]
                solved = ridge_inverse(gram, smoothness.fit.penalty, diagonal_run(gram))
                inverse = inverse if solved is None else solved[0]
            else:
                point = before
        # Fletcher (2012), Estimating overdispersion when fitting a generalized linear model to
        # sparse data, Biometrika 99.
        pearson = working["pearson"] / (1 + max(working["skew"] / n_rows, -0.9))
        if family.is_linear:
            pearson = deviance = deviance * (deviance > 2 * floor)
        return Solution(
            coordinates,
            point.family,
            smoothness,
            point.coefficients,
            gram,
            inverse,
            self._sums,
            deviance,
            pearson,
            bool(converged) and smoothness.converged,
            separated=separated,
        )

    def _smooth(
        self,
        coordinates: Coordinates,
        quadratic: Quadratic,
        family: Family,
        start: Floats | None,
        reach: Floats | float = np.inf,
        revive: bool = False,
    ) -> Smoothness:
        n_effective: float | None = None
        if not family.known_scale:
            n_effective = self._sums.n_rows
            if start is not None and self._settings.criterion == "reml":
                scale = family.scale_at(self._sums, quadratic.deviance)
                n_effective = family.effective_rows(self._sums, scale)
        return choose_smoothness(
            quadratic,
            Criterion(self._settings.criterion, self._sums.n_rows, n_effective),
            coordinates.penalties[:, coordinates.kept],
            coordinates.sp,
            self._settings.max_iter,
            start,
            reach,
            revive,
        )

    def _form(self, coordinates: Coordinates, smoothness: Smoothness) -> QuadraticForm | None:
        """The matrix M for which the criterion's size term moves by tr(M dG)."""
        family, inverse = self._settings.family, smoothness.fit.inverse
        if not (smoothness.searched.any() or getattr(family, "estimated", False)):
            return None
        if self._settings.criterion != "reml":
            inverse = (inverse * smoothness.fit.penalty) @ inverse
        return QuadraticForm.of(coordinates.raw(inverse))

    def _descend(
        self,
        run: WorkingPass,
        coordinates: Coordinates,
        before: _Point,
        point: _Point,
        smoothness: Smoothness,
        theta_tilt: float,
    ) -> tuple[_Point, Working, WorkingPass] | None:
        """Halve the step until the penalised deviance is no worse than it was."""

        def objective(own: _Point) -> float:
            penalty = smoothness.fit.penalty @ own.coefficients**2
            return own.misfit + penalty + theta_tilt * own.log_theta

        for _ in range(_MOST_HALVINGS):
            at = _predictor(coordinates, point.coefficients)
            run = replace(run, family=point.family, at=at)
            working = total_over(self._rows, run)
            if np.isfinite(working.scalars).all():
                misfit = working["deviance"]
                if isinstance(point.family, NegativeBinomial):
                    misfit -= 2 * point.family.saturated(self._sums, 1.0)
                point = replace(point, misfit=misfit)
                if objective(point) <= objective(before) + 1e-10 * abs(misfit):
                    return point, working, run
            point = before.towards(point)
        return None

    def _theta_step(
        self, family: Family, working: Working, tilt: float = 0.0
    ) -> tuple[Family, float]:
        """A Newton step in log theta, and the gain that it promises."""
        if not (isinstance(family, NegativeBinomial) and working["in_theta"]):
            return family, 0.0
        first, second = family.saturated_slopes(self._sums)
        slope = family.theta * (working["in_theta"] - 2 * first)
        curvature = slope + family.theta**2 * (working["in_theta_twice"] - 2 * second)
        slope += tilt
        step = -slope / max(curvature, abs(slope) / 2, 1e-300)
        # With no overdispersion the optimum is at infinity, and each step would be 1.
        step = 3.0 if step > 0.7 and slope > -0.1 else step
        theta = float(np.clip(family.theta * np.exp(step), *_THETA_RANGE))
        return replace(family, theta=theta), -slope * np.log(theta / family.theta) / 2


def _predictor(coordinates: Coordinates, coefficients: Floats) -> Predictor:
    return Predictor(coordinates.layout, coordinates.raw(coefficients))
