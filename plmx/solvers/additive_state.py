"""What an additive model keeps of its rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from plmx.bases import KINDS
from plmx.bases.splines import Splines
from plmx.design.blocks import Block
from plmx.design.layout import Layout
from plmx.design.plan import Plan
from plmx.design.smooth_bases import STREAM_ROOM, build_margin, margin_sites, n_curves
from plmx.design.smooth_spec import SmoothSpec
from plmx.passes.local import HeldRows, Pass, Rows, merged
from plmx.solvers.additive import fit_gaussian, fit_general, gram_over, response_level
from plmx.solvers.additive_meat import Meat, find_meat
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.working import Response
from plmx.summaries.spline_gram import SplineGram
from plmx.summaries.thinned import Thinned

# Knots come from all the rows up to the second number, and then from a sample of at most the first.
KNOT_ROWS = (1 << 15, 100_000)
# What a model keeps, likewise: rows by which to move its knots and to check its bases.
KEPT_ROWS = (1 << 12, 1 << 14)
# The knots that a stream's smooths in one variable share between them.
_STREAM_KNOTS = 1200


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
        # Bases that may grow between given ends are exact in a stream's layout, where they merge.
        margins = [margin for spec in self.settings.specs for margin in spec.margins]
        nested = all(own.knots is not None and len(own.slots) == 1 for own in margins) and any(
            own.size is None and own.only_ends for own in margins
        )
        one_pass = self.one_pass or (nested and self.can_stream)
        most_rows, whole_rows = KEPT_ROWS if one_pass else KNOT_ROWS
        sample = rows.reduce(
            partial(
                Thinned.of,
                plan=self.plan,
                most_rows=most_rows,
                whole_rows=whole_rows,
                seed=self.settings.seed,
            )
        )
        if sample is None:
            return self
        if one_pass:
            return self._joined(replace(self, sample=sample.detached(), sums=None), rows)
        state = replace(self, sample=sample.limited(*KEPT_ROWS).detached())
        if sample.block.tally.n_obs < 2 or (
            self.can_stream and sample.block.n_rows <= KEPT_ROWS[1] and sample.is_whole
        ):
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
        solution = fit_gaussian(self.plan, self.settings, sample.block, summarise, True)[0]
        return replace(self, solution=solution)

    def _solved(self, sample: Thinned, rows: Rows) -> "AdditiveState":
        plan, settings, sums, meat = self.plan, self.settings, None, None
        if settings.family.is_linear:
            solution, sums = fit_gaussian(plan, settings, sample.block, partial(gram_over, rows))
        else:
            solution = fit_general(plan, settings, sample, rows)
        if settings.cov_type != "classical":
            response = Response.of(plan, sample.block.tally)
            meat = find_meat(rows, solution, response, settings.cov_type)
        return replace(self, solution=solution, sums=sums if self.can_stream else None, meat=meat)

    def _joined(self, other: "AdditiveState", rows: Rows | None = None) -> "AdditiveState":
        """With the other's rows too. Those can be read from `rows`, if it is given."""
        sample = cast(Thinned, merged(self.sample, other.sample))
        if sample.is_whole and sample.block.n_rows <= KEPT_ROWS[1]:
            return AdditiveState(self.plan, self.settings, True, sample)
        layout = _stream_layout(self.plan, self.settings.specs, sample.block)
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


def _stream_layout(plan: Plan, specs: tuple[SmoothSpec, ...], sample: Block) -> Layout:
    """Splines fine enough for whatever bases are chosen later, on knots that follow the rows."""
    n_single = sum(n_curves(spec, sample.tally) for spec in specs if len(spec.slots) == 1)
    spaces = []
    for spec in specs:
        n_axes, space = len(spec.slots), []
        count = STREAM_ROOM.get(n_axes, 5)
        for margin in spec.margins:
            sites = margin_sites(margin, sample)
            if margin.knots is not None:
                basis = build_margin(spec, margin, sites, count)
                if not basis.from_data:
                    space.append(basis.raw)
                    continue
            own = max(count, round((margin.size or 0) ** (1 / len(sites)) * 2 / n_axes**0.5))
            if n_axes == 1:
                own = max(min(count, _STREAM_KNOTS // n_single), 17, 2 * (margin.size or 0))
            elif n_curves(spec, sample.tally) > 4 or n_axes > 2:
                own = max(count // 2, 7)
            cyclic = KINDS[margin.kind].cyclic and margin.knots is not None
            space += [Splines(axis.dyadic_knots(own), cyclic) for axis in sites]
        spaces.append(tuple(space))
    return Layout.of(plan, specs, spaces, sample)
