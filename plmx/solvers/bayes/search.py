"""Chooses the reconstruction's kernel, on samples of the rows that grow while they are cheap."""

import numpy as np

from plmx.arrays import Floats
from plmx.design.warp import Warp
from plmx.solvers.bayes.knot_rows import KnotRows
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.bayes.tuning import Candidate, Tuner
from plmx.summaries.thinned import Thinned

FIRST_ROWS, MOST_ROWS = 2048, 32_768
# The most products in one evaluation of the evidence, for the sample to grow.
_MOST_WORK = 1.5e9


def first_sample(sample: Thinned) -> Thinned:
    """The rows on which a search begins, of which the linear columns take at most half."""
    return sample.limited(max(FIRST_ROWS, 4 * sum(sample.block.tally.widths(sample.plan))))


def tune(sample: Thinned, settings: Settings, knots: Floats | None, n_threads: int) -> Candidate:
    """The best kernel, on as many rows as its knots make affordable.

    Detail that a smooth kernel misses is more often a kink than a ripple. So rougher kernels are
    tried before many knots are spent on it, and a second process only if they fail.
    """
    seeks_detail = settings.detail is True and settings.shapes_kernel

    def tuner_for(rows: KnotRows, warp: Warp | None) -> Tuner:
        return Tuner(rows, settings, warp, n_threads, thorough=not seeks_detail)

    part = first_sample(sample)
    rows, warps = KnotRows.of(part.block, sample.plan), [settings.given_warp]
    if settings.warp is True and settings.shapes_kernel and (warp := _warp_for(sample)):
        warps.append(warp)
    tuner, best = _best_of([tuner_for(rows, own) for own in warps], settings.smoothness[0], knots)
    while part.step > sample.step:
        width = best.correlation.n_knots + tuner.rows.width
        larger = sample.limited(4 * part.most_rows)
        if larger.block.n_rows * width**2 > _MOST_WORK:
            break
        # The length scales of a surface that is fainter than the noise may have been guesses.
        faint = best.ratio * tuner.rows.mass < best.n_rows
        part, tuner = larger, tuner_for(KnotRows.of(larger.block, sample.plan), tuner.warp)
        best = tuner.tuned(best.correlation, [best.peak.position], new_ratio=True)
        best = tuner.grown(best, explores=faint)
    for nu in settings.smoothness[1:]:
        other = tuner.rival(best, nu)
        if other.peak.value <= best.peak.value:
            break
        best = other
    return tuner.finished(tuner.detailed(best) if seeks_detail else best)


def _warp_for(sample: Thinned) -> Warp | None:
    """It must suit the ends of all the rows, which lie far past those of the first few."""
    block, axes = sample.block, list(sample.plan.smooths[0])
    every = slice(None, None, -(-block.n_rows // FIRST_ROWS))
    points = [own[every] for own in block.numbers(axes)]
    return Warp.of(np.hstack([points, block.tally.ranges[:, axes].T]))


def _best_of(tuners: list[Tuner], nu: float, knots: Floats | None) -> tuple[Tuner, Candidate]:
    """Tuners of the same rows. That which leads on the first knots sets the value to beat.

    A surface that takes the leader many knots may show nothing on fewer, so the others get as many.
    """
    starts = [(own, own.first(nu, knots)) for own in tuners]
    (tuner, best), *others = sorted(starts, key=lambda own: -own[1].peak.value)
    best = tuner.grown(best)
    for other, start in others:
        own = other.grown(start, best.peak.value, least_knots=best.correlation.n_knots)
        if own.peak.value > best.peak.value:
            tuner, best = other, own
    return tuner, best
