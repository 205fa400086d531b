"""Penalised iteratively reweighted least squares, which chooses smoothness as it goes.

Each pass gives a quadratic model of the deviance, on which the criterion is minimised. The model
includes how the weights move with the coefficients, so the iteration ends at the optimum of the
Laplace approximation, as mgcv's `gam` does, with one pass a step, as its `bam` takes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats
from plmx.bases.rows import QuadraticForm
from plmx.design.coordinates import Coordinates
from plmx.design.layout import Layout
from plmx.design.smooth_bases import SmoothBases
from plmx.errors import PlmxError
from plmx.families.discrete import NegativeBinomial
from plmx.families.family import Family
from plmx.linalg import diagonal_run, ridge_inverse
from plmx.passes.local import total_over
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.criteria import Criterion, Quadratic
from plmx.solvers.likelihood import Likelihood
from plmx.solvers.smoothness import Smoothness, choose_smoothness
from plmx.solvers.working import Predictor, Working, WorkingPass

_MOST_HALVINGS = 40
# Above this many rows, the tilt barely moves once the coefficients have settled.
_MANY_ROWS = 100_000
# A search for smoothness ends at a gain of this share of the last movement.
_EARLY_END = 1e-4
_THETA_RANGE = (1e-8, 1e9)


class _AstrayError(PlmxError):
    """The iteration has reached no coefficients from which it can go on."""


def pirls(
    likelihood: Likelihood,
    settings: Settings,
    layout: Layout,
    bases: Sequence[SmoothBases],
    start: Solution | None = None,
    looseness: float = 1.0,
) -> Solution:
    """A `start` that leads astray, as one from a sample may, is given up."""
    for own in (None,) if start is None else (start, None):
        with suppress(_AstrayError):
            return _Iteration(likelihood, settings, layout, bases, own).run(looseness)
    raise PlmxError(
        f"No coefficients were found that keep every mean of {layout.plan.variables[0].label!r} "
        "within its bounds. Try another link."
    )


def with_expected_information(likelihood: Likelihood, solution: Solution) -> Solution:
    """Standard errors come from the expected information, as they do in glm."""
    family, coordinates, sums = solution.family, solution.coordinates, likelihood.sums
    if family.link.name == family.canonical:
        return solution
    at = _predictor(coordinates, solution.coefficients)
    run = WorkingPass(at.layout, family, likelihood.response, sums.average, at, observed=False)
    working = total_over(likelihood.rows, run)
    if not working.is_finite:
        return solution
    gram = coordinates.gram(working.sums.gram)
    solved = ridge_inverse(gram, solution.penalty, diagonal_run(gram))
    return replace(
        solution,
        gram=gram,
        inverse=solution.inverse if solved is None else solved[0],
        deviance=working["deviance"],
        pearson=_pearson(working, sums.n_rows),
    )


def _pearson(working: Working, n_rows: int) -> float:
    """See Fletcher (2012), Estimating overdispersion when fitting a generalized linear model to
    sparse data, Biometrika 99.
    """
    return working["pearson"] / (1 + max(working["skew"] / n_rows, -0.9))


@dataclass(frozen=True, slots=True)
class _Point:
    """Coefficients and theta, with the deviance less twice the saturated log-likelihood there."""

    coefficients: Floats
    family: Family
    misfit: float = np.inf

    @property
    def log_theta(self) -> float:
        return float(np.log(getattr(self.family, "theta", 1.0)))

    def halfway_to(self, other: "_Point") -> "_Point":
        family = self.family
        if isinstance(family, NegativeBinomial) and family.estimated:
            family = replace(family, theta=float(np.exp((self.log_theta + other.log_theta) / 2)))
        return _Point((self.coefficients + other.coefficients) / 2, family)


class _Iteration:
    """`point` was last evaluated, giving `working` and `quadratic`, and `proposal` comes next.

    `movement` is the distance between the two in squared standard errors, and `drift` the same in
    the first pass's weights.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        settings: Settings,
        layout: Layout,
        bases: Sequence[SmoothBases],
        start: Solution | None,
    ) -> None:
        """Make the opening pass, at the start's predictor or else near the responses."""
        self.likelihood, self.settings, self.n_rows = likelihood, settings, likelihood.sums.n_rows
        family = settings.family if start is None else start.family
        at = None if start is None else _predictor(start.coordinates, start.coefficients)
        self.plain = WorkingPass(layout, family, likelihood.response, likelihood.sums.average, at)
        opening = replace(self.plain, opening=True, observed=start is not None)
        self.working = working = total_over(likelihood.rows, opening)
        if not working.is_finite:
            raise _AstrayError
        self.most_deviance = np.inf if start is None else 1.5 * working["deviance"]

        own = Coordinates.of(layout, bases, likelihood.tally, working.sums.totals / self.n_rows)
        own, self.first_gram = replace(own, sp=settings.fixed_sp(own)).identified(working.sums.gram)
        self.coordinates = own
        deviance, score = (
            working["deviance"] + working["origin"],
            own.lines(working.sums.vectors[0]),
        )
        self.first_floor = 1e-13 * abs(deviance) + 1e-280
        self.quadratic = Quadratic(self.first_gram, score, deviance, 0 * score, self.first_floor)
        self.theta_tilt, self.movement, self.drift = 0.0, np.inf, 0.0
        self.smoothness = self._smoothness(family, None)
        family = self._theta_step(family)[0]
        self.point = _Point(own.constant[own.kept] * likelihood.level, family)
        self.proposal = _Point(self.smoothness.fit.coefficients, family)

    def run(self, looseness: float) -> Solution:
        # The last step is taken, so far less is left than this. Cheap fits are taken further.
        share = 1e-7 if self.n_rows > 10_000 and self.smoothness.searched.any() else 1e-10
        tolerance = looseness * min(share * self.n_rows, 2e-2)
        reach, last_move = np.full(len(self.smoothness.log_sp), 3.0), 0 * self.smoothness.log_sp
        for iteration in range(self.settings.max_iter):
            self._descend()
            if self.working["deviance"] > self.most_deviance and not iteration:
                raise _AstrayError
            earlier, thorough = (
                self.smoothness.log_sp,
                _EARLY_END * self.movement < max(tolerance, 1e-7),
            )
            self._propose(reach)
            # A step that gains nothing now, but would have at the start, may lead to infinity.
            drifting = self.drift > max(0.01, 30 * self.movement)
            if self.movement < (min(tolerance, 1e-6) if drifting else tolerance) and thorough:
                return self._solution(True)
            # Smoothing parameters that swing to and fro are closed in on, as by bisection.
            move = self.smoothness.log_sp - earlier
            swung = (move * last_move < 0) & (np.abs(move) > np.abs(last_move) / 2)
            reach = np.where(swung & (iteration > 3), np.abs(move) / 2, np.minimum(1.5 * reach, 6))
            last_move = move
        return self._solution(False)

    def _evaluate(self, point: _Point, form: QuadraticForm | None) -> Working | None:
        at = _predictor(self.coordinates, point.coefficients)
        run = replace(self.plain, family=point.family, at=at, form=form)
        working = total_over(self.likelihood.rows, run)
        return working if working.is_finite else None

    def _descend(self) -> None:
        """Go to the proposal, halving the step until the penalised deviance is no worse."""

        def objective(own: _Point) -> float:
            penalty = self.smoothness.fit.penalty @ own.coefficients**2
            return own.misfit + penalty + self.theta_tilt * own.log_theta

        point, form = self.proposal, self._form()
        for halvings in range(_MOST_HALVINGS):
            if (working := self._evaluate(point, form)) is not None:
                misfit = working["deviance"]
                if isinstance(point.family, NegativeBinomial):
                    misfit -= 2 * point.family.saturated(self.likelihood.sums, 1.0)
                point = replace(point, misfit=misfit)
                # What so short a step gains is lost in the deviance's rounding error.
                short = self.movement < 1e-5 * 4**halvings
                if short or objective(point) <= objective(self.point) + 1e-10 * abs(misfit):
                    return self._arrive(point, working, form is not None)
            point = self.point.halfway_to(point)
        raise _AstrayError

    def _form(self) -> QuadraticForm | None:
        """The matrix M for which the criterion's size term moves by tr(M dG), if it is needed."""
        searched = self.smoothness.searched.any() or getattr(self.point.family, "estimated", False)
        settled = self.n_rows >= _MANY_ROWS and self.movement <= 1e-4 * self.n_rows
        if not searched or settled:
            return None
        inverse = self.smoothness.fit.inverse
        if self.settings.criterion != "reml":
            inverse = (inverse * self.smoothness.fit.penalty) @ inverse
        return QuadraticForm.of(self.coordinates.raw(inverse))

    def _arrive(self, point: _Point, working: Working, has_tilt: bool) -> None:
        self.point, self.working = point, working
        score, tilt = self.coordinates.lines(working.sums.vectors)
        if has_tilt:
            self.theta_tilt = working["theta_tilt"] * (self.settings.criterion == "reml")
        deviance, floor = working["deviance"], self.first_floor
        # A Gaussian deviance is a sum of squared residuals, which keeps twice the digits.
        floor = 1e-13 * max(deviance, floor) if point.family.is_linear else floor
        self.quadratic = Quadratic(
            self.coordinates.gram(working.sums.gram),
            score,
            max(deviance, floor),
            point.coefficients,
            floor,
            tilt if has_tilt else self.quadratic.tilt,
        )

    def _propose(self, reach: Floats) -> None:
        quadratic, penalty = self.quadratic, self.smoothness.fit.penalty
        self.smoothness = self._smoothness(self.point.family, self.smoothness.log_sp, reach)
        family, gain = self._theta_step(self.point.family)
        self.proposal = _Point(self.smoothness.fit.coefficients, family)
        step = self.proposal.coefficients - self.point.coefficients
        spread = max(quadratic.deviance, 1e4 * quadratic.floor) / self.n_rows
        scale = 1.0 if family.known_scale else spread
        # The lesser penalty, or a curve that only gets straighter would seem to move far.
        penalty = np.minimum(penalty, self.smoothness.fit.penalty)
        length = step @ quadratic.gram @ step + penalty @ step**2
        self.movement = gain + length / scale
        self.drift = step @ self.first_gram @ step / scale if family.bounds[0] == 0 else 0.0

    def _smoothness(
        self, family: Family, start: Floats | None, reach: Floats | float = np.inf
    ) -> Smoothness:
        sums, criterion = self.likelihood.sums, self.settings.criterion
        n_effective: float | None = None if family.known_scale else self.n_rows
        if n_effective is not None and start is not None and criterion == "reml":
            n_effective = family.effective_rows(
                sums, family.scale_at(sums, self.quadratic.deviance)
            )
        return choose_smoothness(
            self.quadratic,
            Criterion(criterion, self.n_rows, n_effective),
            self.coordinates.penalties[:, self.coordinates.kept],
            self.coordinates.sp,
            self.settings.max_iter,
            start,
            reach,
            revive=self.movement > 0.1,
            least_gain=min(_EARLY_END * self.movement, 0.1),
        )

    def _theta_step(self, family: Family) -> tuple[Family, float]:
        """A Newton step in log theta, and the gain that it promises."""
        if not (isinstance(family, NegativeBinomial) and self.working["in_theta"]):
            return family, 0.0
        first, second = family.saturated_slopes(self.likelihood.sums)
        slope = family.theta * (self.working["in_theta"] - 2 * first)
        curvature = slope + family.theta**2 * (self.working["in_theta_twice"] - 2 * second)
        slope += self.theta_tilt
        step = -slope / max(curvature, abs(slope) / 2, 1e-300)
        # With no overdispersion the optimum is at infinity, and each step would be 1.
        step = 3.0 if step > 0.7 and slope > -0.1 else step
        theta = float(np.clip(family.theta * np.exp(step), *_THETA_RANGE))
        return replace(family, theta=theta), -slope * np.log(theta / family.theta) / 2

    def _solution(self, converged: bool) -> Solution:
        fit, point = self.smoothness.fit, self.proposal if converged else self.point
        deviance, pearson = (
            self.quadratic.deviance_at(point.coefficients),
            _pearson(self.working, self.n_rows),
        )
        if point.family.is_linear:
            pearson = deviance = deviance * (deviance > 2 * self.quadratic.floor)
        return Solution(
            self.coordinates,
            point.family,
            self.smoothness,
            point.coefficients,
            self.quadratic.gram,
            fit.inverse,
            self.likelihood.sums,
            deviance,
            pearson,
            converged and self.smoothness.converged,
            separated=self._separated(),
        )

    def _separated(self) -> str | None:
        if self.drift <= max(0.01, 3000 * self.movement):
            return None
        step = self.proposal.coefficients - self.point.coefficients
        return self.coordinates.term_of(int(np.argmax(step**2 * self.first_gram.diagonal())))


def _predictor(coordinates: Coordinates, coefficients: Floats) -> Predictor:
    return Predictor(coordinates.layout, coordinates.raw(coefficients))
