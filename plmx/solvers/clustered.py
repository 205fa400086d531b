"""Smoothness and scores for an additive model whose rows come in clusters.

REML counts every row as independent, so it takes what a cluster's rows share for detail of a curve.
A curve's design effect is its clustered variance over the one that REML assumes. Where that is
large, REML's equations are solved again with the scale multiplied by it, by the updates of Wood and
Fasiolo (2017), A generalized Fellner-Schall method for smoothing parameter optimization,
Biometrics 73.
"""

from dataclasses import replace

import numpy as np

from plmx.arrays import Floats
from plmx.design.tally import Tally
from plmx.linalg import diagonal_run, ridge_inverse
from plmx.passes.local import Rows
from plmx.solvers.additive_meat import FamilyScores, Meat, cluster_meat, cluster_scores
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.cluster_influence import ClusterScores
from plmx.solvers.criteria import Criterion, Quadratic
from plmx.solvers.likelihood import Likelihood
from plmx.solvers.pirls import pirls, with_expected_information
from plmx.solvers.smoothness import choose_smoothness
from plmx.solvers.working import Response

# With some dozens of clusters, a design effect is this large by chance.
_LEAST_EFFECT = 1.3
# The updates after each estimate of the design effects, which costs more than they do.
_UPDATES = (1, 1, 2, 4, 8, 16)
# A fit with this mean leverage of a cluster hides what clusters share, so the search starts from
# penalties that are this many times larger.
_HIGH_LEVERAGE, _STIFFER = 0.6, 1e3
# A penalty that leaves its curve less than this edf has nothing more to remove.
_LEAST_EDF = 1e-3


def with_clusters(
    rows: Rows, solution: Solution, settings: Settings, tally: Tally
) -> tuple[Solution, Meat]:
    coordinates = solution.coordinates
    response = Response.of(coordinates.layout.plan, tally)

    def scores_of(own: Solution) -> ClusterScores:
        return cluster_scores(rows, own.coordinates, FamilyScores.of(own, response, "cluster"))

    def meat_of(own: Solution, left_out: bool) -> Meat:
        return cluster_meat(clusters, own.coordinates, own.inverse, float(own.edfs.sum()), left_out)

    clusters = scores_of(solution)
    # A random effect is meant to follow its clusters, and no penalty leaves the usual sandwich.
    if not solution.penalty.any() or any(own.map is None for own in coordinates.curves):
        return solution, meat_of(solution, False)
    added = np.zeros(len(solution.penalty))
    if settings.criterion == "reml" and solution.separated is None and solution.deviance > 0:
        sp, scales = _raised(solution, clusters)
        if (sp > solution.smoothness.sp).any():
            solution = _refitted(rows, solution, replace(settings, sp=sp), tally)
            clusters = scores_of(solution)
            # The prior that goes with these penalties is wider than the rows' own scale implies.
            added = (np.maximum(scales - solution.scale, 0.0) * sp) @ _penalties(solution)
    meat = meat_of(solution, True)
    return solution, replace(meat, matrix=meat.matrix + np.diag(added))


def _penalties(solution: Solution) -> Floats:
    return solution.coordinates.penalties[:, solution.coordinates.kept]


def _design_effects(solution: Solution, inverse: Floats, clusters: ClusterScores) -> Floats:
    """That of each penalty's curve, in its variance summed over the rows."""
    scores = clusters.left_out(clusters.leverages(inverse))
    gram, meat = solution.gram, scores.T @ scores
    effects = np.ones(len(solution.smoothness.sp))
    for curve in solution.coordinates.curves:
        own = solution.coordinates.kept_columns(curve)
        lines = inverse[own]
        weighted = gram[own, own] @ lines
        if (assumed := solution.scale * np.sum(lines @ gram * weighted)) > 0:
            effects[curve.penalties] = np.sum(lines @ meat * weighted) / assumed
    return effects


def _raised(solution: Solution, clusters: ClusterScores) -> tuple[Floats, Floats]:
    """The smoothing parameters, and for each the scale at which REML would choose it."""
    first, searched = np.nan_to_num(solution.smoothness.sp), solution.smoothness.searched
    penalties, start, run = _penalties(solution), solution.coefficients, diagonal_run(solution.gram)
    sp, inverse, step = first, solution.inverse, 0 * start

    def move(trial: Floats) -> None:
        nonlocal sp, inverse, step
        if (solved := ridge_inverse(solution.gram, trial @ penalties, run)) is not None:
            sp, inverse = trial, solved[0]
            step = inverse @ ((first - sp) @ penalties * start)

    if clusters.leverages(inverse).mean() > _HIGH_LEVERAGE:
        move(np.where(searched, _STIFFER * first, first))
    for count in _UPDATES:
        effects = _design_effects(solution, inverse, clusters.moved(step))
        affected = searched & (effects > _LEAST_EFFECT)
        if not (affected.any() or step.any()):
            break
        for _ in range(count):
            lines = sp[:, None] * penalties
            edfs = lines @ (1 / np.maximum(sp @ penalties, 1e-300) - inverse.diagonal())
            sizes = np.maximum(lines @ (start + step) ** 2 / solution.scale, 1e-300)
            factors = np.where(edfs > _LEAST_EDF, np.clip(effects * edfs / sizes, 0.1, 10.0), 1.0)
            move(np.where(affected, np.maximum(sp * factors, first), first))
    return sp, solution.scale * effects * affected


def _refitted(rows: Rows, solution: Solution, settings: Settings, tally: Tally) -> Solution:
    """At the smoothing parameters of `settings`, which still count as searched."""
    coordinates, n_rows = solution.coordinates, solution.response.n_rows
    assert settings.sp is not None
    if solution.family.is_linear:
        centre, deviance = solution.coefficients, solution.deviance
        quadratic = Quadratic(solution.gram, solution.penalty * centre, deviance, centre, deviance)
        criterion = Criterion("reml", n_rows, n_rows)
        found = choose_smoothness(quadratic, criterion, _penalties(solution), settings.sp, 0)
        fit = found.fit
        deviance = quadratic.deviance_at(fit.coefficients)
        new = replace(
            solution,
            smoothness=found,
            coefficients=fit.coefficients,
            inverse=fit.inverse,
            deviance=deviance,
            pearson=deviance,
        )
    else:
        likelihood = Likelihood.of(rows, settings.family, coordinates.layout.plan, tally)
        new = pirls(likelihood, settings, coordinates.layout, coordinates.bases, solution)
        new = with_expected_information(likelihood, new)
    # These values maximise no likelihood, so AIC makes no allowance for their uncertainty.
    first, sp = solution.smoothness, new.smoothness.sp
    fit = replace(new.smoothness.fit, shifts=0 * first.fit.shifts, criterion=first.fit.criterion)
    smoothness = replace(first, sp=sp, log_sp=np.log(sp[first.searched]), fit=fit)
    return replace(
        new,
        coordinates=replace(new.coordinates, sp=coordinates.sp),
        smoothness=smoothness,
        converged=new.converged and solution.converged,
        null_deviance=solution.null_deviance,
        large_enough=solution.large_enough,
        rough=solution.rough,
    )
