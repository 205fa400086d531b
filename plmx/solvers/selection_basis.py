"""The design on which rows are chosen when their responses are not to be used."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil
from typing import cast

import numpy as np

from plmx.arrays import Codes, Floats
from plmx.bases import KINDS
from plmx.bases.rows import QuadraticForm
from plmx.bases.splines import Splines
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.design.layout import Layout
from plmx.design.plan import Plan
from plmx.design.smooth_bases import SmoothBases, build_bases, build_margin
from plmx.design.smooth_spec import MarginSpec, SmoothSpec
from plmx.errors import PlmxError
from plmx.passes.local import HeldRows, total_over
from plmx.solvers.additive import fit_general, gram_over, layout_of
from plmx.solvers.additive_solution import Settings
from plmx.solvers.additive_state import KEPT_ROWS
from plmx.solvers.row_pool import Features, each_row, whitener
from plmx.solvers.strata import widest_factor
from plmx.solvers.working import Response, Sums
from plmx.summaries.thinned import Thinned

BASES = ("generous", "model")
# The least size of a generous basis in one variable.
_GENEROUS = 17
_FINER = 25
_CURVED = 6
# A typical penalty leaves a smooth about this many functions besides its straight line.
_TYPICAL = 5
# A pilot's weights are held within this factor of their mean, since it may be wild in places.
_WEIGHT_RANGE = 100.0


@dataclass(frozen=True, eq=False)
class SelectionBasis:
    """Bases for the rows of a block, whose response is hidden, and the sample that placed them.

    The smooths at the positions in `penalised` count with a typical penalty, and others with none.
    The factor in the slot `within` has no columns, and the others are measured within its levels.
    """

    plan: Plan
    block: Block
    sample: Block
    bases: tuple[SmoothBases, ...]
    penalised: frozenset[int] = frozenset()
    grids: Mapping[int, Splines] = field(default_factory=dict)
    within: int | None = None

    @classmethod
    def of(cls, plan: Plan, settings: Settings, block: Block) -> "SelectionBasis":
        """The model's own bases. One that grows with the data has the size that it starts from."""
        block = replace(block, values={**block.values, 0: np.broadcast_to(0.0, block.n_rows)})
        sample = Thinned.of(block, plan, *KEPT_ROWS, settings.seed).block
        few = replace(sample, tally=replace(sample.tally, n_obs=1))
        return cls(plan, block, sample, build_bases(settings.specs, few))

    def within_levels(self) -> "SelectionBasis":
        """Without the main effect or random intercepts that have the most levels, if many."""
        plan = self.plan
        terms = [*plan.linear, *(own.spec.slots for own in self.bases if not own.margins)]
        if (slot := widest_factor(terms, self.block.tally)) is None:
            return self
        kept = [j for j, own in enumerate(plan.linear) if own != (slot,)]
        named = tuple(plan.terms.linear[j] for j in kept)
        plan = replace(
            plan,
            terms=replace(plan.terms, intercept=True, linear=named),
            linear=tuple(plan.linear[j] for j in kept),
        )
        bases = tuple(own for own in self.bases if own.spec.slots != (slot,))
        return replace(self, plan=plan, bases=bases, within=slot)

    @property
    def codes(self) -> Codes | None:
        return None if self.within is None else cast(Factor, self.block.values[self.within]).codes

    def generous(self, least_open: int = 0) -> "SelectionBasis":
        """With room for what each smooth of one variable would miss."""
        return replace(self, bases=tuple(_generous(own, least_open) for own in self.bases))

    def spread(self, finer: bool) -> "SelectionBasis":
        """A generous basis for the variance rule, with rounded variables and a typical penalty.

        The least variance comes from heaps of rows at as many points as a smooth has functions,
        which leave the fit blind to whatever lies between. Once rounded, the rows near a knot are
        all as good. The penalty stops the rule from spending as many rows on the finest detail,
        which the fit will smooth away, as on the trend.
        """
        positions = (
            position
            for position, own in enumerate(self.bases)
            if len(own.spec.slots) == 1 and own.margins and own.spec.margins[0].is_open
        )
        basis = self.generous(_FINER if finer else 0)
        return replace(basis, penalised=frozenset(positions), grids=_grids(basis.bases))

    def curved(self) -> "SelectionBasis":
        """With a small curve beside each linear term in one number.

        Columns stay orthogonal most easily where a linear term is near its mean, so the S-value
        would favour rows that say little of its slope. Curves make it take the whole range.
        """
        tally = self.block.tally
        taken = {*tally.levels, *(own[0] for own in self.plan.smooths if len(own) == 1)}
        slots = [own for own in self.plan.linear if len(own) == 1 and own[0] not in taken]
        specs = [
            SmoothSpec(label, "s", own, None, (MarginSpec(own, "cr", _CURVED, (), None),), (None,))
            for own in slots
            for label in self.plan.labels(own)
        ]
        return replace(self, bases=(*self.bases, *build_bases(specs, self.sample)))

    @property
    def n_columns(self) -> int:
        """An upper bound on `n_coefficients` that costs nothing, however wide the design."""
        random = [own.spec.slots for own in self.bases if not own.margins]
        widths = self.block.tally.widths(replace(self.plan, linear=(*self.plan.linear, *random)))
        return 1 + sum(widths) + sum(own.n_columns for own in self.bases if own.margins)

    def n_coefficients(self) -> int:
        some = self.sample.reordered(np.arange(min(self.sample.n_rows, 64)))
        return self._sums(some, 1, plain=True)[0].map.n_new

    def features(self, weights: Floats | None, n_threads: int) -> Features:
        """The weighted design, turned and scaled so that the mean of q q' is the identity."""
        block = replace(self.block, weights=weights)
        coordinates, raw_gram = self._sums(block, n_threads)
        # Every column must be spanned by the rows, since smoothness is not known without responses.
        coordinates, gram = replace(coordinates, sp=0 * np.nan_to_num(coordinates.sp)).identified(
            raw_gram
        )
        floor = 1e-10 * gram.diagonal()
        if self.within is not None:
            run = partial(_level_sums, coordinates.layout, self.within)
            sums = total_over(HeldRows(block, n_threads), run).values
            sums = sums[sums[:, 0] > 0]
            between = coordinates.lines(sums / np.sqrt(sums[:, :1]))
            gram = gram - between.T @ between
        matrix = whitener(gram, floor)
        if not matrix.size and self.within is None:
            raise PlmxError(f"{self.plan.terms.text()!r} has no column by which to choose rows.")
        penalty = _typical_penalty(coordinates, matrix, self.penalised) if self.penalised else 0.0
        matrix = coordinates.raw_columns(matrix * np.sqrt(self.block.n_rows))
        scale = None if weights is None else np.sqrt(weights)
        return Features(self.block, coordinates.layout, matrix, scale, penalty, self.grids)

    def _sums(
        self, block: Block, n_threads: int, plain: bool = False
    ) -> tuple[Coordinates, Floats]:
        layout = layout_of(self.plan, self.bases, self.sample)
        sums = gram_over(HeldRows(block, n_threads), layout, 0.0)
        means = sums.totals / sums.n_rows
        return Coordinates.of(layout, self.bases, block.tally, means, plain), sums.matrix[:-1, :-1]


def _level_sums(layout: Layout, slot: int, block: Block) -> Sums:
    total = np.zeros((len(cast(Factor, block.values[slot]).labels), layout.size))
    for piece in layout.pieces(block):
        weights = np.ones(piece.n_rows) if piece.weights is None else piece.weights
        codes = cast(Factor, piece.values[slot]).codes
        total += layout.rows(piece).group_sums(weights, codes, len(total))
    return Sums(total)


def _typical_penalty(coordinates: Coordinates, whitening: Floats, smooths: Set[int]) -> Floats:
    """On whitened columns, the penalty that halves each curve's `_TYPICAL`th smoothest part."""
    total = np.zeros((whitening.shape[1],) * 2)
    for curve in coordinates.curves:
        if curve.smooth in smooths:
            diagonal = coordinates.penalties[curve.penalties, coordinates.kept].sum(axis=0)
            held = (diagonal > 0) & whitening.any(axis=1)
            root = whitening[held] * np.sqrt(diagonal[held, None])
            if len(root) > _TYPICAL:
                directions, sizes = np.linalg.svd(root.T, full_matrices=False)[:2]
                # Past this a part is as good as removed, and more would only cost digits.
                ratios = np.minimum(sizes / sizes[-_TYPICAL], 1e3)
                total += (directions * ratios**2) @ directions.T
    return total


def _grids(bases: Sequence[SmoothBases]) -> dict[int, Splines]:
    """For each variable, just enough points to span the most detailed of its smooths."""
    grids: dict[int, Splines] = {}
    for smooth in bases:
        margins = zip(smooth.spec.margins, smooth.margins, smooth.sites, strict=True)
        for spec, basis, sites in margins:
            cyclic, count = KINDS[spec.kind].cyclic, ceil(basis.size ** (1 / len(sites)))
            for slot, own in zip(spec.slots, sites, strict=True):
                grid = basis.raw
                if len(smooth.spec.slots) > 1 or not isinstance(grid, Splines):
                    grid = Splines(own.blended_knots(count + cyclic), cyclic)
                if slot not in grids or grid.size > grids[slot].size:
                    grids[slot] = grid
    return grids


def _generous(smooth: SmoothBases, least_open: int) -> SmoothBases:
    if len(smooth.spec.slots) != 1 or not smooth.margins:
        return smooth
    (spec,), (own,), (sites,) = smooth.spec.margins, smooth.margins, smooth.sites
    if len(sites[0].distinct) <= 3:
        return smooth
    if spec.is_open:
        # Its penalty, and not its size, limits the detail, and does so evenly along the variable.
        knots = sites[0].blended_knots(max(own.size, least_open), even=1.0)
    else:
        # Here the knots limit it, and those follow the rows.
        knots = sites[0].blended_knots(max(_GENEROUS, 3 * own.size // 2), even=0.25)
    kind = "cc" if KINDS[spec.kind].cyclic else "cr"
    spec = replace(spec, kind=kind, size=None, order=(), knots=knots[None])
    return replace(smooth, margins=(build_margin(smooth.spec, spec, sites, len(knots)),))


def leverages(features: Features, n_threads: int) -> Floats:
    """q'q for every row."""
    layout, form = features.layout, QuadraticForm.of(features.matrix @ features.matrix.T)

    def forms(block: Block) -> Floats:
        return layout.rows(block).forms(form)

    found = each_row(forms, layout, features.block, n_threads)
    return found if features.scale is None else found * features.scale**2


def working_weights(
    plan: Plan, settings: Settings, pilot: Block, block: Block, n_threads: int
) -> Floats | None:
    """Each row's information under a fit to the pilot rows, or its prior weight if that fails."""
    # The pilot may lack some levels, whose columns are then aliased.
    levels = {slot: own for slot, own in block.tally.levels.items() if slot} | {
        slot: own for slot, own in pilot.tally.levels.items() if not slot
    }
    pilot = replace(pilot, tally=replace(pilot.tally, levels=levels))
    settings = replace(settings, max_iter=min(settings.max_iter, 12))
    with suppress(PlmxError):
        sample = Thinned.of(pilot, plan, *KEPT_ROWS, settings.seed)
        fit = fit_general(plan, settings, sample, HeldRows(pilot))
        family, layout = fit.family, fit.coordinates.layout
        coefficients, response = fit.coordinates.raw(fit.coefficients), Response(plan.offsets)

        def information(own: Block) -> Floats:
            predictor = response.with_offsets(own, layout.rows(own).times(coefficients)[0])
            with np.errstate(all="ignore"):
                mean = family.link.mean(predictor)
                found = family.derivatives(mean, predictor, mean, False, False)[1]
            return np.broadcast_to(found, own.n_rows)

        typical = information(pilot).mean()
        if 0 < typical < np.inf:
            weights = each_row(information, layout, block, n_threads) / typical
            weights = np.fmin(np.fmax(weights, 1 / _WEIGHT_RANGE), _WEIGHT_RANGE)
            return weights if block.weights is None else weights * block.weights
    return block.weights
