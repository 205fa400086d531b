"""Chooses the rows of a subsample, by each method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from plmx.arrays import Codes, Floats, Positions
from plmx.data.sources import Source
from plmx.design.candidates import Candidates, numbered, without_response
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError, TooFewRowsError
from plmx.passes.spread import pass_over
from plmx.solvers.additive_solution import Settings, Solution
from plmx.solvers.additive_state import AdditiveState
from plmx.solvers.greedy import MOST_COLUMNS, RULES, extend
from plmx.solvers.matching import influences, match
from plmx.solvers.row_pool import draw, marked, rounded
from plmx.solvers.selection_basis import SelectionBasis, leverages, working_weights
from plmx.solvers.shortlist import most_whole, shortlist
from plmx.solvers.strata import (
    classes,
    distinct,
    factor_cells,
    holding,
    representatives,
    small_cells,
    thin_spans,
)
from plmx.solvers.within_levels import extend_within

METHODS = ("orthogonal", "matched", "variance", "leverage", "uniform")
_PILOT_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Request:
    """`labelled` are positions in the table, which count towards `n_rows`."""

    n_rows: int
    method: str
    pool: int | None
    basis: str
    labelled: Positions = field(default_factory=lambda: np.empty(0, dtype=np.intp))


@dataclass(frozen=True, eq=False)
class Selection:
    """Positions in the table, and the factors by which a fit multiplies those rows' weights."""

    method: str
    rows: Positions
    weights: Floats
    n_candidates: int
    s_value: float = np.nan


@dataclass(frozen=True, eq=False)
class Selector:
    """Chooses rows for one model from tables that can be read again."""

    plan: Plan
    settings: Settings
    request: Request
    source: Source
    n_threads: int = 1
    on_rows: Callable[[int], object] | None = None

    def candidates(self, plan: Plan) -> Candidates:
        request = self.request
        exact = request.pool is None and request.method in RULES
        n_read = self.source.count_rows() if self.source.in_memory else None
        if n_read is not None and (exact or n_read <= most_whole(plan, request.n_rows)):
            return Candidates.read(plan, self.source)
        rows = pass_over(
            plan, self.source, n_threads=self.n_threads, on_rows=self.on_rows, read=numbered
        )
        return shortlist(rows, request.n_rows, request.labelled, self.settings.seed, n_read)

    def answered(self) -> Candidates:
        """The rows that have a response. Those that lack one are no error here."""
        return self.candidates(replace(self.plan, drop_missing=True))

    def blind(self, answered: Candidates | None) -> Selection:
        """Choose among all rows with predictors, whether or not they are among the `answered`."""
        if answered is not None and not answered.block.tally.n_dropped:
            return self.among(answered, answered)
        return self.among(self.candidates(without_response(self.plan)), answered)

    def among(self, candidates: Candidates, answered: Candidates | None) -> Selection:
        """Responses give a link its working weights and the classes to keep, and no more."""
        request, block, count = self.request, candidates.block, self.request.n_rows
        labelled, rng = self._start(candidates)
        basis = SelectionBasis.of(self.plan, self.settings, block)
        n_columns = basis.n_coefficients()
        self._check_coefficients(n_columns, block.tally)
        if request.method in RULES:
            basis = self._greedy_basis(basis, n_columns)
        strata = factor_cells(self.plan, block)
        prior, weights, s_value = block.weights, np.ones(count), np.nan
        outcomes: list[Codes] = []
        if answered is not None and answered.block.n_rows and not self.settings.family.is_linear:
            outcomes = _outcomes(candidates, answered)
            if request.method != "uniform":
                pilot = answered.subset(_pilot(answered, rng))
                # Otherwise the weights would tell apart the rows that rounding makes alike.
                scored = rounded(block, basis.grids)
                prior = working_weights(self.plan, self.settings, pilot, scored, self.n_threads)

        if request.method == "uniform":
            rows = _filled(labelled, count, block.n_rows, rng)
        elif request.method == "leverage":
            shares = leverages(basis.features(prior, self.n_threads), self.n_threads)
            shares = np.maximum(shares * (count / shares.sum()), 1e-3 * count / len(shares))
            rows = _by_priority(shares, labelled, count, rng)
        else:
            start = distinct(labelled, representatives(strata, labelled, rng))
            start, rule = holding(start, start, count), RULES[request.method]
            features, codes, pool = basis.features(prior, self.n_threads), basis.codes, request.pool
            if codes is None or pool is None:
                rows, s_value = extend(features, start, count, rule, pool, rng, self.on_rows)
            else:
                rows, s_value = extend_within(
                    features, codes, start, count, rule, pool, rng, self.on_rows
                )
        needed = np.append(labelled, representatives(strata + outcomes, rows, rng))
        rows = holding(rows, needed, count)
        if request.method not in RULES:
            rows[len(labelled) :].sort()
        if request.method == "leverage":
            weights = 1 / np.minimum(shares[rows], 1.0)
            weights /= weights.mean()
        rows = candidates.positions(rows)
        return Selection(request.method, rows, weights, candidates.n_usable, s_value)

    def matched(self, candidates: Candidates) -> tuple[Selection, AdditiveState]:
        """The rows, and the fit to all the rows that they reproduce."""
        block, count = candidates.block, self.request.n_rows
        labelled, rng = self._start(candidates)
        every = pass_over(self.plan, self.source, n_threads=self.n_threads, on_rows=self.on_rows)
        state = AdditiveState(self.plan, self.settings).absorb(every).solved()
        full = cast(Solution, state.solution)
        self._check_coefficients(len(full.coefficients), block.tally)
        moves = influences(full, block, self.n_threads)
        features = moves.features
        strata = factor_cells(self.plan, block) + _outcomes(candidates, candidates)
        # A lone row decides the fit to its level or its tail, so it is the one that is fitted best.
        # Two rows tie, and rounding must not choose between them.
        fractions, exponents = np.frexp(np.abs(cast(Floats, features.scale)))
        costs = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
        needed = distinct(labelled, representatives(strata, labelled, costs))
        # Among a handful, none may be fitted well, but together their scores cancel.
        whole = small_cells(self.plan, block, count)
        tails = representatives(thin_spans(features.layout, block, count), needed, costs)
        most = min(count, len(needed) + count // 4)
        fixed = holding(distinct(needed, whole, tails), needed, most)
        rows = _filled(fixed, count, block.n_rows, rng)
        rows = match(moves, rows, len(fixed), rng)
        rows[len(labelled) :].sort()
        weights = np.full(count, candidates.n_usable / count)
        return Selection("matched", candidates.positions(rows), weights, candidates.n_usable), state

    def _greedy_basis(self, own: SelectionBasis, n_columns: int) -> SelectionBasis:
        """The most generous basis that was asked for and that the rows can span."""
        request, n_levels = self.request, 0
        if request.pool is not None and (own := own.within_levels()).within is not None:
            n_levels = len(own.block.tally.levels[own.within].seen) - 1
            n_columns = own.n_coefficients()
        if n_columns > MOST_COLUMNS:
            raise PlmxError(
                f"method={request.method!r} takes at most {MOST_COLUMNS:,} coefficients, and "
                f"the model has {n_columns:,}"
                f"{' besides its largest factor' * (n_levels > 0)}. "
                "The methods that are not greedy take more."
            )
        if request.basis == "model":
            return own
        if request.method == "variance":
            choices = [own.spread(finer) for finer in (True, False)]
        else:
            choices = [(generous := own.generous()).curved(), generous]
        for basis in choices:
            if basis.n_columns <= min(request.n_rows - n_levels, MOST_COLUMNS):
                return basis
        return own

    def _start(self, candidates: Candidates) -> tuple[Positions, np.random.Generator]:
        request, tally = self.request, candidates.block.tally
        if request.n_rows > tally.n_obs:
            advice = ' To choose rows that have no response yet, use method="orthogonal".'
            raise TooFewRowsError(
                f"{request.n_rows:,} rows were asked for, and the data has {tally.n_obs:,} "
                f"sample(s) to choose from ({tally.n_dropped:,} rows were dropped as missing)."
                + advice
                * (request.method == "matched" and tally.n_dropped > 0)
            )
        labelled = candidates.rows(request.labelled)
        if (labelled < 0).any():
            raise PlmxError(
                f"labelled= has row {request.labelled[labelled.argmin()]}, which cannot be used: "
                "it has a missing value, or a weight of zero."
            )
        # The data may well have been simulated from the plain seed.
        return labelled, np.random.default_rng([self.settings.seed, tally.n_obs, len(labelled), 1])

    def _check_coefficients(self, count: int, tally: Tally) -> None:
        if self.request.n_rows < count:
            raise PlmxError(
                f"{self.request.n_rows:,} rows are fewer than the model's {count:,} coefficients. "
                f"Ask for more rows, or give the smooths a smaller k.{tally.shortage(self.plan)}"
            )


def _outcomes(candidates: Candidates, answered: Candidates) -> list[Codes]:
    """Each candidate's class of response, or -1 if it has no response. Empty if there are none."""
    if (own := classes(answered.block, 0)) is None:
        return []
    if candidates is answered:
        return [own]
    codes = np.full(candidates.block.n_rows, -1, dtype=np.int32)
    rows = candidates.rows(answered.positions(np.arange(len(own))))
    codes[rows[rows >= 0]] = own[rows >= 0]
    return [codes]


def _pilot(answered: Candidates, rng: np.random.Generator) -> Positions:
    n_rows = answered.block.n_rows
    rows = rng.choice(n_rows, min(n_rows, _PILOT_ROWS), replace=False)
    return distinct(rows, representatives(_outcomes(answered, answered), rows, rng))


def _filled(rows: Positions, count: int, n_rows: int, rng: np.random.Generator) -> Positions:
    return np.append(rows, draw(rng, marked(rows, n_rows), len(rows), count - len(rows)))


def _by_priority(
    shares: Floats, labelled: Positions, count: int, rng: np.random.Generator
) -> Positions:
    """Sequential Poisson sampling, in which a row's chance is very nearly its share, up to 1."""
    ranks = rng.random(len(shares)) / shares
    ranks[labelled] = -1.0
    rows = np.argpartition(ranks, count - 1)[:count]
    return distinct(labelled, rows[np.argsort(ranks[rows])])
