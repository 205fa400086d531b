"""Enlarges the bases that look too small, for as long as that helps."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from plmx.design.blocks import Block
from plmx.design.smooth_bases import SmoothBases, grown_bases
from plmx.errors import PlmxError
from plmx.solvers.additive_solution import Solution
from plmx.solvers.neighbours import likeness, pearson_residuals

Solver = Callable[[Sequence[SmoothBases], Solution | None], Solution]

# Larger bases are kept if they gain this much in twice the log-likelihood.
_LEAST_GAIN = 2.0
# Neighbours' residuals show missed detail past this z, and this correlation for each variable.
_LEAST_STATISTIC, _LEAST_CORRELATION = 4.0, 0.07


def grow(
    solve: Solver,
    bases: Sequence[SmoothBases],
    start: Solution | None,
    criterion: str,
    sample: Block,
    in_stream: bool = False,
) -> Solution:
    """Detail that is far finer than a basis leaves the fit smooth, and shows only in the residuals.

    So while they show some, growth goes on even if a step gains nothing.
    """
    best = solution = solve(bases, start)
    best_rough: set[int] = set()
    while solution.converged and solution.separated is None and solution.deviance > 0:
        rough = _rough(solution, sample)
        # Within clusters, rows can press against any basis by being alike.
        trusted = solution is best and sample.cluster is None
        pressed = solution.pressed() if trusted else [set() for _ in bases]
        for position in rough:
            pressed[position] = set(range(len(bases[position].margins)))
        best_rough = rough if solution is best else best_rough
        grown = grown_bases(
            solution.coordinates.bases, pressed, solution.response.n_rows, in_stream
        )
        if grown is None:
            break
        try:
            solution = solve(grown, best)
        except PlmxError:
            # Past a limit, say. The fit that there is still stands.
            break
        if _is_better(solution, best, criterion):
            best, best_rough = solution, set()
    return replace(best, large_enough=solution is not best, rough=frozenset(best_rough))


def _rough(solution: Solution, sample: Block) -> set[int]:
    """The smooths of open size along which the residuals show detail."""
    bases = solution.coordinates.bases
    curves = [own for own in solution.coordinates.curves if bases[own.smooth].is_open]
    residuals = pearson_residuals(solution, sample) if curves else None
    rough = set()
    for curve in curves:
        spec = bases[curve.smooth].spec
        assert residuals is not None
        found = likeness(curve, spec, sample, residuals)
        strong = found.correlation > _LEAST_CORRELATION * len(spec.slots)
        if strong and found.statistic > _LEAST_STATISTIC:
            rough.add(curve.smooth)
    return rough


def _is_better(larger: Solution, smaller: Solution, criterion: str) -> bool:
    """By the criterion, or by AIC, which is quicker to see detail that lies in one place."""
    if not larger.converged or larger.separated is not None:
        return False
    if larger.score(criterion) < smaller.score(criterion) - _LEAST_GAIN:
        return True
    added = larger.edfs.sum() - smaller.edfs.sum()
    scale = 1.0 if smaller.family.known_scale else smaller.pearson / smaller.response.n_rows
    # Deviances are comparable only at one theta.
    alike = criterion == "reml" and larger.family == smaller.family
    return alike and bool(smaller.deviance - larger.deviance > 2 * scale * (added + _LEAST_GAIN))
