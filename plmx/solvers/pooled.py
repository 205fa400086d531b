"""The methods that smooth all rows with one bandwidth: from cell moments, or from the rows."""

from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block, concatenate
from plmx.design.matrix import Design, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import ResolutionError
from plmx.passes.local import CHUNK_ROWS, Pass, dense_chunk_rows, merged
from plmx.solvers.bandwidth import Criteria, Selection
from plmx.solvers.curve import Bandwidth, KernelCurve
from plmx.solvers.deferred import Deferred
from plmx.solvers.kernel_plm import Settings, Solution
from plmx.solvers.robinson import Partialled, Regression, check_digits, free_keys
from plmx.solvers.scores import Meat, Scored, cluster_places, score_errors, score_rows
from plmx.summaries.clusters import ClusterSums
from plmx.summaries.kernel_moments import KernelMoments
from plmx.summaries.samples import WIDEST_CELL, CellSample, RowSample, Sample

# Chunks of this many variables stay small when they have to be converted.
_FEW_VARIABLES = 16


class _Fit:
    """The fit to a sample at one bandwidth."""

    def __init__(self, criteria: Criteria, bandwidth: Bandwidth, settings: Settings) -> None:
        self._criteria, self._settings = criteria, settings
        self.curve = KernelCurve(criteria.sample, bandwidth, settings.degree, criteria.n_threads)
        self.partialled = Partialled.of(
            self.curve, self.curve.at_nodes(), settings.density_weighted
        )
        self.slopes = self.partialled.slopes(criteria.regression)

    @property
    def needs_columns(self) -> bool:
        """Whether a score needs each column's residual, and not just the row's."""
        return self._settings.cov_type not in ("hc0", "hc1")

    def score(self, block: Block, design: Design, z: list[Floats]) -> tuple[Floats, Scored]:
        keys, contrast = self.partialled.keys, self.slopes.contrast
        if not self.needs_columns:
            errors = design.times(contrast, keys) - self.curve.combined(z, contrast)
            return score_errors(block, errors)
        local = self.curve.estimate(z)
        return score_rows(
            block,
            keys,
            design.expanded(keys) - local.fitted,
            local.leverage,
            local.density**2 if self._settings.density_weighted else 1.0,
            self.slopes,
            self._settings.cov_type,
            self.curve.sample.gram.n_rows,
        )

    def solution(
        self, notes: tuple[str, ...], scores: Sample | None = None, scored: Scored | None = None
    ) -> Solution:
        """`scores` is the same rows with the weights (w e)^2.

        Only e comes from the fit that scored a row. v - m(z) is taken from this one, so it does
        not matter if x drifts along a stream.
        """
        curve, meat = self.curve, None
        sample = curve.sample
        if scores is not None:
            nodes = scores.nodes(curve.bandwidth.least)
            local = curve.at_points(nodes)
            fitted = rekeyed(local.fitted + sample.shift[:, None], sample.keys, scores.keys)
            fitted -= scores.shift[:, None]
            weighted = self._settings.density_weighted
            factor = curve.density(local.mass) ** 2 if weighted else np.ones(len(local.mass))
            cross = (nodes.values[1:] - nodes.mass * fitted) @ factor
            inner = nodes.residual_gram(fitted, factor**2 if weighted else None)
            matrix = np.block([[scores.gram.mass, cross], [cross[:, None], inner]])
            meat = Meat(scores.keys, matrix, float(nodes.mass @ local.leverage))
            curve = replace(curve, scores=nodes)
        return Solution(
            sample.gram,
            self._criteria.regression,
            self.partialled,
            curve,
            curve.bandwidth.common,
            self._criteria,
            meat,
            scored,
            sample.clusters,
            notes=notes,
        )


def _criteria(sample: Sample, plan: Plan, tally: Tally, degree: int, n_threads: int) -> Criteria:
    regression = Regression.of(sample.gram, sample.keys, free_keys(plan, tally), len(sample.sites))
    return Criteria(sample, regression, degree, n_threads)


@dataclass(frozen=True, slots=True)
class _Rows:
    """Cell moments. Those of the rows come with `places`, and those of their scores `scored`."""

    moments: KernelMoments
    places: ClusterSums | None = None
    scored: Scored | None = None

    def merge(self, other: "_Rows") -> "_Rows":
        places, scored = merged(self.places, other.places), merged(self.scored, other.scored)
        return _Rows(self.moments.merge(other.moments), places, scored)

    def sample(self) -> CellSample:
        return CellSample(self.moments, self.places)


@dataclass(frozen=True, slots=True)
class _Read:
    """`_Rows` during a pass."""

    deferred: Deferred
    places: ClusterSums | None = None
    scored: Scored | None = None

    def merge(self, other: "_Read") -> "_Read":
        places, scored = merged(self.places, other.places), merged(self.scored, other.scored)
        return _Read(self.deferred.merge(other.deferred), places, scored)

    def after(self, earlier: _Rows | None) -> _Rows:
        own = _Rows(self.deferred.moments(), self.places, self.scored)
        return own if earlier is None else earlier.merge(own)


@dataclass(frozen=True, slots=True)
class Pooled:
    """Cell moments that hold no bandwidth.

    For robust errors, rows are absorbed, the model is refitted, and the same rows are scored.
    When all rows come at once, that is an exact second pass. `pilot` is the bandwidth used.
    If it was chosen from all the rows, it serves the final fit too.
    """

    settings: Settings
    cap: int
    rows: _Rows | None = None
    scores: _Rows | None = None
    pilot: Selection | None = None

    @property
    def products(self) -> bool:
        """Whether each cell must keep the cross-product of its rows."""
        return self.settings.density_weighted or self.settings.bandwidth == "cv"

    @property
    def n_bytes(self) -> int:
        return 0 if self.rows is None else self.rows.moments.cells.moments.nbytes

    def absorb(self, rows: Pass) -> "Pooled":
        plan, settings = rows.plan, self.settings
        cap, products = self.cap, self.products
        # Making and merging a chunk's cells is a fixed cost, which is far larger for a surface.
        narrow = len(plan.variables) <= _FEW_VARIABLES
        chunk_rows = CHUNK_ROWS * (4 if len(plan.smooths[0]) > 1 else 2 if narrow else 1)

        def summarise(block: Block) -> _Read:
            places = cluster_places(block, block.numbers(plan.smooths[0]))
            return _Read(Deferred.of(block, plan, cap, products), places)

        added = rows.reduce(summarise, chunk_rows)
        if added is None:
            return self
        total = added.after(self.rows)
        if not settings.robust:
            return replace(self, rows=total)

        sample = total.sample()
        criteria = _criteria(sample, plan, rows.tally, settings.degree, rows.n_threads)
        pilot = self.pilot
        if pilot is None or sample.gram.n_rows >= 2 * pilot.n_rows:
            pilot = criteria.guarded(settings.bandwidth)
        bandwidth = pilot.bandwidth
        if (bandwidth.least < sample.finest).any():
            bandwidth = Bandwidth(np.maximum(bandwidth.common, sample.finest))
        fit = _Fit(criteria, bandwidth, settings)

        def score(block: Block) -> _Read:
            weights, scored = fit.score(
                block, Design.of(block, plan), block.numbers(plan.smooths[0])
            )
            block = replace(block, weights=weights)
            return _Read(Deferred.of(block, plan, cap, settings.density_weighted), scored=scored)

        most_rows = dense_chunk_rows(len(sample.keys)) if fit.needs_columns else chunk_rows
        scores = rows.reduce(score, most_rows)
        assert scores is not None
        return replace(self, rows=total, scores=scores.after(self.scores), pilot=pilot)

    def merge(self, other: "Pooled") -> "Pooled":
        rows, scores = merged(self.rows, other.rows), merged(self.scores, other.scores)
        return Pooled(self.settings, max(self.cap, other.cap), rows, scores)

    def solve(self, plan: Plan, tally: Tally, n_threads: int) -> Solution:
        assert self.rows is not None
        sample = self.rows.sample()
        criteria = _criteria(sample, plan, tally, self.settings.degree, n_threads)
        selection = self.pilot
        if selection is None or selection.n_rows != tally.n_obs:
            selection = criteria.guarded(self.settings.bandwidth)
        if selection.unresolved.any():
            axis = int(selection.unresolved.argmax())
            label = plan.labels(plan.smooths[0])[axis]
            raise ResolutionError(
                f"The {self.cap:,} cells that summarise {label!r} are "
                f"{WIDEST_CELL * sample.finest[axis]:.3g} wide, which is too coarse for the "
                f"bandwidth that this fit needs. If {label!r} has long tails, smooth "
                f"asinh({label}) or log({label}). Otherwise fit again with "
                f"max_cells={8 * self.cap}."
            )
        fit = _Fit(criteria, selection.bandwidth, self.settings)
        check_digits(sample, fit.slopes, free_keys(plan, tally), plan)
        if self.scores is None:
            return fit.solution(selection.notes)
        return fit.solution(selection.notes, self.scores.sample(), self.scores.scored)


@dataclass(frozen=True, slots=True)
class Exact:
    """Every row, kept for the offline estimator, whose time grows with their square."""

    settings: Settings
    blocks: tuple[Block, ...] = ()

    def absorb(self, rows: Pass) -> "Exact":
        settings = self.settings
        added = rows.reduce(lambda block: Exact(settings, (block.detached(),)))
        return self if added is None else self.merge(added)

    def merge(self, other: "Exact") -> "Exact":
        return Exact(self.settings, self.blocks + other.blocks)

    def solve(self, plan: Plan, tally: Tally, n_threads: int) -> Solution:
        block = concatenate(self.blocks, plan)
        design, z = Design.of(block, plan), block.numbers(plan.smooths[0])
        sample = RowSample(design, z, block.weights, cluster_places(block, z))
        criteria = _criteria(sample, plan, tally, self.settings.degree, n_threads)
        selection = criteria.guarded(self.settings.bandwidth)
        fit = _Fit(criteria, selection.bandwidth, self.settings)
        check_digits(sample, fit.slopes, free_keys(plan, tally), plan)
        if not self.settings.robust:
            return fit.solution(selection.notes)
        weights, scored = fit.score(block, design, z)
        return fit.solution(selection.notes, RowSample(design, z, weights), scored)
