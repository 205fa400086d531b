"""Maximises the log evidence over the logs of the length scales and of the signal ratio."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from plmx.arrays import Floats

_FIRST_RADIUS, _MOST_RADIUS, _LEAST_RADIUS = 1.0, 2.0, 1e-3
# The evidence changes about this many times more slowly with the ratio than with a length scale.
_RATIO_STRIDE = 4.0
_DAMPINGS = np.geomspace(1e-6, 1, 100)[:, None]


class Evidence(Protocol):
    """The log evidence at `position`, whose last entry is the log ratio."""

    @property
    def position(self) -> Floats: ...

    @property
    def value(self) -> float: ...

    @property
    def residuals(self) -> Floats: ...

    def slopes(self) -> tuple[Floats, Floats]:
        """The exact gradient, and the average information in place of minus the Hessian."""
        ...


@dataclass(frozen=True, slots=True)
class Search:
    """Bounds, which are equal for a fixed parameter, and when to stop."""

    lower: Floats
    upper: Floats
    max_iter: int

    def clipped(self, position: Floats) -> Floats:
        return np.clip(position, self.lower, self.upper)


@dataclass(frozen=True, slots=True)
class Peak:
    """Where a search ended. `prospect` is what it expected to gain from another step.

    If its slopes are `known`, a peak serves as the evidence from which to go on.
    """

    position: Floats
    value: float
    residuals: Floats
    prospect: float
    known: tuple[Floats, Floats] | None = None

    @classmethod
    def at(cls, evidence: Evidence, prospect: float) -> "Peak":
        return cls(evidence.position, evidence.value, evidence.residuals, prospect)

    def slopes(self) -> tuple[Floats, Floats]:
        assert self.known is not None
        return self.known

    @property
    def converged(self) -> bool:
        """False if the search ran out of steps."""
        return self.prospect < np.inf


def ascend(
    evaluate: Callable[[Floats], Evidence],
    starts: Iterable[Evidence],
    search: Search,
    tolerance: float,
    rival: float = -np.inf,
) -> Peak:
    """Newton steps in a trust region from the best start, until one promises under `tolerance`.

    The average information (Gilmour, Thompson and Cullis, 1995) costs next to nothing beside the
    gradient, and is corrected by the last step as in BFGS. The search also ends once it has no
    prospect of reaching the value `rival`.
    """
    here = max(starts, key=lambda own: own.value)
    if (search.lower == search.upper).all():
        return Peak.at(here, 0.0)
    stride = np.r_[np.ones(len(here.position) - 1), _RATIO_STRIDE]
    radius, last = _FIRST_RADIUS, None
    for _ in range(search.max_iter):
        peak, position, value = Peak.at(here, 0.0), here.position, here.value
        gradient, curvature = known = here.slopes()
        if last is not None:
            curvature = _secant(curvature, position - last[0], last[1] - gradient)
        held = np.where(gradient > 0, position >= search.upper, position <= search.lower)
        slope, bend = gradient * stride * ~held, curvature * np.outer(*[stride * ~held] * 2)
        while True:
            step = _step(slope, bend, radius)
            promised = slope @ step - 0.5 * step @ bend @ step
            length = float(np.linalg.norm(step))
            whole = length < 0.8 * radius
            hopeless = (whole or radius >= _FIRST_RADIUS) and value + 4 * promised + 2 < rival
            if promised < tolerance or radius < _LEAST_RADIUS or hopeless:
                return replace(peak, prospect=float(promised), known=known)
            # Only one set of matrices is alive at a time.
            del here
            here = evaluate(search.clipped(position + step * stride))
            gained = here.value - value
            # A whole step that gains what it promised leaves little, which saves a gradient.
            if whole and promised < 10 * tolerance and abs(gained - promised) < 0.2 * promised:
                return Peak.at(here, float(promised) / 10)
            if gained > 0.7 * promised:
                radius = min(max(radius, 2 * length), _MOST_RADIUS)
            elif not gained > 0.2 * promised:
                radius = length / 2.5
            if gained > 0:
                break
        last = (position, gradient)
    return Peak.at(here, np.inf)


def _secant(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """The nearest curvature that takes the step to the gradient's change, with Powell's damping."""
    expected = curvature @ step
    bend, seen = step @ expected, step @ change
    if not bend > 0:
        return curvature
    if seen < 0.2 * bend:
        share = 0.8 * bend / (bend - seen)
        change = share * change + (1 - share) * expected
    return (
        curvature - np.outer(expected, expected) / bend + np.outer(change, change) / (step @ change)
    )


def _step(gradient: Floats, curvature: Floats, radius: float) -> Floats:
    """The least damped Newton step that is no longer than the radius."""
    values, vectors = np.linalg.eigh(curvature)
    most = np.linalg.norm(gradient) / radius + 1e-100
    steps = (gradient @ vectors) / (np.maximum(values, 0.0) + most * _DAMPINGS)
    return vectors @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius * (1 + 1e-9))]
