"""What an additive model keeps of its rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from plmx.design.fine_layout import fine_layout, mergeable
from plmx.design.layout import Layout
from plmx.design.plan import Plan
from plmx.passes.local import HeldRows, Pass, Rows, merged
from plmx.solvers.additive import fit_gaussian, fit_general, gram_over, response_level
from plmx.solvers.additive_meat import FamilyScores, Meat, row_meat
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.clustered import with_clusters
from plmx.solvers.working import Response
from plmx.summaries.spline_gram import SplineGram
from plmx.summaries.thinned import Thinned

# Knots come from all the rows up to the second number, and then from a sample of at most the first.
KNOT_ROWS = (1 << 15, 100_000)
# What a model keeps, likewise: rows by which to move its knots and to check its bases.
KEPT_ROWS = (1 << 12, 1 << 14)


@dataclass(frozen=True, eq=False)
class AdditiveState:
    """A sample of the rows, with a solution if they could be read again, and their cross-product.

    A Gaussian model has no need of the cross-product while its sample holds every row.
    """

    plan: Plan
    settings: Settings
    one_pass: bool = False
    sample: Thinned | None = None
    sums: SplineGram | None = None
    solution: Solution | None = None
    meat: Meat | None = None

    @property
    def can_stream(self) -> bool:
        return self.settings.family.is_linear and self.settings.cov_type == "classical"

    def absorb(self, rows: Pass) -> "AdditiveState":
        rows.remember()
        if self.one_pass:
            seed, (most_rows, whole_rows) = self.settings.seed, KEPT_ROWS
            new = rows.reduce(lambda own: Thinned.of(own, self.plan, most_rows, whole_rows, seed))
            if new is None:
                return self
            return self._joined(replace(self, sample=new.detached(), sums=None), rows)
        sample = rows.sample(*KNOT_ROWS, self.settings.seed)
        if sample is None:
            return self
        kept = sample.limited(*KEPT_ROWS).detached()
        state = replace(self, sample=kept)
        if sample.block.tally.n_obs < 2 or (self.can_stream and kept.is_whole):
            return state
        return state._solved(
            sample, HeldRows(sample.block, rows.n_threads) if sample.is_whole else rows
        )

    def merge(self, other: "AdditiveState") -> "AdditiveState":
        return self if other.sample is None else self._joined(other)

    def solved(self) -> "AdditiveState":
        sample, sums = cast(Thinned, self.sample), self.sums
        if self.solution is not None:
            return self
        if sums is None:
            return self._solved(sample, HeldRows(sample.block))
        summarise = partial(sums.moved, sample=sample.block)
        solution = fit_gaussian(
            self.plan, self.settings, sample.block, summarise, within=sums.layout
        )
        return replace(self, solution=solution)

    def _solved(self, sample: Thinned, rows: Rows) -> "AdditiveState":
        plan, settings, meat = self.plan, self.settings, None
        kept = cast(Thinned, self.sample)
        sums: SplineGram | None = None

        def summarise(layout: Layout, level: float) -> SplineGram:
            nonlocal sums
            finer = layout
            if self.can_stream and not kept.is_whole:
                finer = mergeable(layout, plan, settings.specs, kept.block)
            sums = gram_over(rows, finer, level)
            return sums if finer is layout else sums.moved(layout, level, kept.block)

        solution = None
        if settings.family.is_linear:
            solution = fit_gaussian(plan, settings, sample.block, summarise, kept.block)
        # Sums of squares cannot tell a fit this close from an exact one, but residuals can.
        if solution is None or solution.deviance < 1e-9 * solution.null_deviance:
            solution = fit_general(plan, settings, sample, rows)
        if settings.cov_type == "cluster":
            solution, meat = with_clusters(rows, solution, settings, sample.block.tally)
        elif settings.cov_type != "classical":
            response = Response.of(plan, sample.block.tally)
            scores = FamilyScores.of(solution, response, settings.cov_type)
            meat = row_meat(rows, solution.coordinates, scores)
        return replace(self, solution=solution, sums=sums if self.can_stream else None, meat=meat)

    def _joined(self, other: "AdditiveState", rows: Rows | None = None) -> "AdditiveState":
        """With the other's rows too. Those can be read from `rows`, if it is given."""
        sample = cast(Thinned, merged(self.sample, other.sample))
        if sample.is_whole:
            return AdditiveState(self.plan, self.settings, True, sample)
        fresh = None if other.sums is not None else cast(Thinned, other.sample).block
        earlier = [own.sums.layout for own in (self, other) if own.sums is not None]
        layout = fine_layout(self.plan, self.settings.specs, sample.block, earlier, fresh)
        level = response_level(self.plan, sample.block)
        added = other._sums_in(layout, level) if rows is None else gram_over(rows, layout, level)
        sums = merged(self._sums_in(layout, level), added)
        return AdditiveState(self.plan, self.settings, True, sample, sums)

    def _sums_in(self, layout: Layout, level: float) -> SplineGram | None:
        if self.sample is None:
            return None
        if self.sample.is_whole:
            return SplineGram.of(layout, level, self.sample.block)
        return cast(SplineGram, self.sums).moved(layout, level, self.sample.block)
