"""Reads a table into a block. Every check on users' values is made here, once."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.blas import ddot

from plmx._ext.screen import column_ranges, kept_rows
from plmx.arrays import Floats, Mask
from plmx.data.columns import (
    Column,
    Factor,
    as_factor,
    as_numbers,
    has_labels,
    is_time,
    missing_rows,
    refuse_numeric_text,
)
from plmx.data.levels import Levels
from plmx.data.sources import SAMPLE_WEIGHT
from plmx.data.tables import Table
from plmx.design.blocks import Block, Values, take
from plmx.design.plan import Domain, Plan
from plmx.design.tally import OUTWEIGHED, Kind, Tally
from plmx.errors import PlmxError
from plmx.formula.expressions import evaluate, outcomes
from plmx.formula.syntax import text
from plmx.formula.terms import Variable

# Sums of fourth powers, which robust errors need, must not overflow.
LARGEST = 1e70


def is_ordinary(numbers: Floats) -> bool:
    """Whether no value is missing, infinite or too large. Values near the limit also give False."""
    flat = numbers.ravel("K")
    return bool(ddot(flat, flat) <= LARGEST**2)


def read_block(plan: Plan, table: Table, first_row: int = 0) -> Block:
    """Read rows to fit. Messages count the table's rows from `first_row`."""
    return read_kept(plan, table, first_row)[0]


def read_kept(plan: Plan, table: Table, first_row: int = 0) -> tuple[Block, Mask | None]:
    """`read_block`, and which of the table's rows the block holds, or None for all."""
    if not table.n_rows:
        return Block(0, {}, Tally()), None
    reader = _Reader(table, first_row)
    kinds = tuple(
        reader.add(slot, variable, slot in plan.numeric)
        for slot, variable in enumerate(plan.variables)
    )
    weights = reader.weights(plan)
    cluster = None if plan.cluster is None else reader.factor(plan.cluster)
    ranges = reader.screen()

    keep = reader.complete_rows(plan.drop_missing)
    n_complete = table.n_rows if keep is None else int(np.count_nonzero(keep))
    if weights is not None and not weights.all():
        keep = weights != 0 if keep is None else keep & (weights != 0)
    n_obs = table.n_rows if keep is None else int(np.count_nonzero(keep))
    n_dropped, n_weightless = table.n_rows - n_complete, n_complete - n_obs
    if not n_obs:
        return Block(0, {}, Tally(0, n_dropped, n_weightless, empty=reader.empty())), keep

    values = reader.kept(keep)
    if keep is not None or ranges is None:
        ranges = reader.checked_ranges(values, keep, n_obs)
    if plan.domain is not None:
        reader.check_response(plan.domain, ranges[:, 0], keep)
    levels = {}
    for slot, own in values.items():
        if isinstance(own, Factor):
            if not plan.variables[slot].is_factor:
                refuse_numeric_text(plan.variables[slot].label, own)
            levels[slot] = Levels.of(own)
    if keep is not None:
        weights = None if weights is None else weights[keep]
        cluster = None if cluster is None else cluster[keep]
    tally = Tally(n_obs, n_dropped, n_weightless, kinds, levels, ranges, *_heaviest(weights))
    tally.check_size(plan)
    cluster = None if cluster is None else cluster.compacted()
    return Block(n_obs, values, tally, weights, cluster), keep


def read_new_rows(
    plan: Plan,
    fitted: Tally,
    table: Table,
    slots: Sequence[int],
    first_row: int = 0,
    refuse_unseen: bool = True,
    weighted: bool = False,
) -> tuple[Block, Mask | None]:
    """Read some variables of rows to predict, as the kinds that they had in the fit.

    Also returns which rows the block holds, or None for all. It leaves out those with a missing
    value and, unless they are refused, those with a level that the fit never saw.
    """
    reader = _Reader(table, first_row)
    kinds = {
        slot: reader.add(
            slot, plan.variables[slot], slot not in fitted.levels, slot in fitted.levels
        )
        for slot in slots
    }
    weights = reader.weights(plan) if weighted else None
    ranges = reader.screen()
    keep = reader.complete_rows(drop_missing=True)
    for slot, own in reader.values.items():
        if isinstance(own, Factor):
            reader.values[slot] = own = fitted.levels[slot].matched(own)
        if isinstance(own, Factor) and slot not in plan.random_only():
            seen = fitted.levels[slot].seen
            unseen = np.array([*(label not in seen for label in own.labels.tolist()), False])
            if unseen.any() and (rows := unseen[own.codes]).any():
                if refuse_unseen:
                    row = int(rows.argmax())
                    raise PlmxError(
                        f"{plan.variables[slot].label!r} has the level "
                        f"{own.labels.tolist()[own.codes[row]]!r} in row {first_row + row}, which "
                        'the fit never saw. Pass unseen="nan" to get NaN for such rows.'
                    )
                keep = ~rows if keep is None else keep & ~rows
    n_rows = table.n_rows if keep is None else int(np.count_nonzero(keep))
    values = reader.kept(keep)
    if n_rows:
        for slot, kind in kinds.items():
            fitted.check_kind(slot, kind, plan)
        if ranges is None:
            reader.checked_ranges(values, keep, n_rows)
    weights = weights if weights is None or keep is None else weights[keep]
    return Block(n_rows, values, fitted, weights), keep


class _Reader:
    """Collects the variables of one table, and which rows of each column are missing."""

    def __init__(self, table: Table, first_row: int) -> None:
        self._table = table
        self._first_row = first_row
        self._columns: dict[str, Column] = {}
        self._variables: dict[int, Variable] = {}
        # The columns that may have missing rows. Clean numeric columns never get here.
        self._suspects: list[str] = []
        self.values: dict[int, Values] = {}

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._table.column(name)
        return self._columns[name]

    def add(self, slot: int, variable: Variable, numeric: bool, factor: bool = False) -> Kind:
        self._variables[slot] = variable
        if variable.is_column:
            column = self._column(variable.columns[0])
        else:
            columns = {name: self._column(name) for name in variable.columns}
            column = evaluate(variable.expression, columns)
            self._suspects += variable.columns
        if not numeric and (factor or variable.is_factor or has_labels(column)):
            self.values[slot] = as_factor(column)
            self._suspects += variable.columns
            return "categories"
        self.values[slot] = as_numbers(variable.label, column)
        return "dates" if is_time(column) else "numbers"

    def factor(self, name: str) -> Factor:
        self._suspects.append(name)
        return as_factor(self._column(name))

    def weights(self, plan: Plan) -> Floats | None:
        """The prior weights, times the trials of a response that counts them."""
        prior, response = self._prior_weights(plan), plan.variables[0]
        if not (counts := outcomes(response.expression)):
            return prior
        if plan.domain is None or not plan.domain.of_trials:
            raise PlmxError(f'{response.label} needs a GAM with family="binomial".')
        columns = {name: self._column(name) for name in response.columns}
        trials = np.zeros(self._table.n_rows)
        for own in counts:
            values = np.broadcast_to(evaluate(own, columns), trials.shape)
            trials += self._not_negative(f"The counts {text(own)!r}", values)
        return trials if prior is None else trials * prior

    def _prior_weights(self, plan: Plan) -> Floats | None:
        name = SAMPLE_WEIGHT if SAMPLE_WEIGHT in self._table.names else plan.weights
        if name is None:
            return None
        self._suspects.append(name)
        weights = np.ascontiguousarray(as_numbers(name, self._column(name)))
        return self._not_negative(f"The weights {name!r}", weights)

    def _not_negative(self, subject: str, values: Floats) -> Floats:
        low, high = _ends(values)
        if not 0 <= low <= high <= LARGEST and (bad := (values < 0) | (values > LARGEST)).any():
            row = int(bad.argmax())
            raise PlmxError(
                f"{subject} are {values[row]:g} in row {self._first_row + row}. They must be "
                "finite and not negative."
            )
        return values

    def screen(self) -> Floats | None:
        """Each variable's range, or None if some value is missing, undefined or too large."""
        ranges = _ranges(self.values, self._table.n_rows)
        if np.abs(ranges).max(initial=0.0) <= LARGEST and not self._computes_factor():
            return ranges
        for variable, ends in zip(self._variables.values(), ranges.T, strict=True):
            if np.isnan(ends).any():
                self._suspects += variable.columns
        return None

    def _computes_factor(self) -> bool:
        return any(own.is_factor and not own.is_column for own in self._variables.values())

    def complete_rows(self, drop_missing: bool) -> Mask | None:
        """The rows with no missing value, or None for all."""
        dropped = None
        for name in dict.fromkeys(self._suspects):
            missing = missing_rows(self._columns[name])
            if not missing.any():
                continue
            if not drop_missing:
                raise PlmxError(
                    f"Column {name!r} is missing (NaN or null) in row "
                    f'{self._first_row + int(missing.argmax())}, and missing="raise".'
                )
            dropped = missing if dropped is None else dropped | missing
        return None if dropped is None else ~dropped

    def kept(self, keep: Mask | None) -> dict[int, Values]:
        """The variables in some rows, or in all for None."""
        numbers = {slot: own for slot, own in self.values.items() if not isinstance(own, Factor)}
        if keep is not None:
            lines = np.empty((len(numbers), np.count_nonzero(keep)))
            kept_rows([*numbers.values()], keep, lines)
            numbers = dict(zip(numbers, lines, strict=True))
        return {
            slot: numbers[slot] if slot in numbers else take(own, keep)
            for slot, own in self.values.items()
        }

    def empty(self) -> frozenset[str]:
        return frozenset(name for name, own in self._columns.items() if missing_rows(own).all())

    def check_response(self, domain: Domain, ends: Floats, keep: Mask | None) -> None:
        response = self.values[0]
        if isinstance(response, Factor) or domain.least <= ends[0] <= ends[1] <= domain.most:
            return
        bad = (response < domain.least) | (response > domain.most)
        row = int((bad if keep is None else bad & keep).argmax())
        raise PlmxError(
            f"{self._variables[0].label!r} is {response[row]:g} in row {self._first_row + row}. "
            f"{domain.rule}"
        )

    def checked_ranges(self, values: dict[int, Values], keep: Mask | None, n_rows: int) -> Floats:
        """The ranges of the kept rows. A value that is still not finite is an error."""
        ranges = _ranges(values, n_rows)
        for (slot, own), ends in zip(self.values.items(), ranges.T, strict=True):
            if isinstance(own, Factor):
                bad = own.codes < 0
            elif np.abs(ends).max() <= LARGEST:
                continue
            else:
                bad = ~(np.abs(own) <= LARGEST)
            if (bad := bad if keep is None else bad & keep).any():
                row = int(bad.argmax())
                value = np.nan if isinstance(own, Factor) else own[row]
                raise PlmxError(
                    f"{self._variables[slot].label!r} is "
                    f"{'undefined' if np.isnan(value) else format(value, 'g')} in row "
                    f"{self._first_row + row}. Values must be finite, and within ±{LARGEST:g}."
                )
        return ranges


def _heaviest(weights: Floats | None) -> tuple[float, int]:
    """The largest weight, and how many are as nothing beside it."""
    low, high = (1.0, 1.0) if weights is None else _ends(weights)
    if weights is None or low >= OUTWEIGHED * high:
        return high, 0
    return high, int(np.count_nonzero(weights < OUTWEIGHED * high))


def _ends(values: Floats) -> list[float]:
    return _ranges({0: values}, len(values))[:, 0].tolist()


def _ranges(values: dict[int, Values], n_rows: int) -> Floats:
    numbers = [own for own in values.values() if not isinstance(own, Factor)]
    found = np.empty((2, len(numbers)))
    column_ranges(numbers, n_rows, found)
    if len(numbers) == len(values):
        return found
    ranges = np.zeros((2, len(values)))
    ranges[:, [not isinstance(own, Factor) for own in values.values()]] = found
    return ranges
