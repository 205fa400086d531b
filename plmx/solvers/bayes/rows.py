"""Rows in memory, readied for repeated evaluations of the evidence."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.contrasts import slope_names
from plmx.design.matrix import CONSTANT, RESPONSE, Design, Key, axis_keys, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import TooFewRowsError
from plmx.linalg import ordered_cholesky
from plmx.solvers.robinson import free_keys
from plmx.summaries.gram import Gram

# A column is aliased when the earlier ones leave this share of its sum of squares.
_ALIASED = 1e-11
# The residual sum of squares is kept above this share of the response's, which rounding blurs.
_LEAST_SQUARES = 1e-14


def unaliased(gram: Gram, keys: tuple[Key, ...], has_level: bool = True) -> tuple[Key, ...]:
    """The columns that the ones before them, and a constant if there is one, do not explain."""
    if not has_level:
        gram = gram.moved(gram.keys, np.zeros(len(gram.keys)))
    # A level that these rows lack would send the factorisation the slow way.
    present = rekeyed(gram.matrix.diagonal(), gram.keys, keys) > 0
    keys = tuple(compress(keys, present))
    matrix = rekeyed(gram.centred() if has_level else gram.matrix, gram.keys, keys, n_axes=2)
    floor = _ALIASED * rekeyed(gram.matrix.diagonal(), gram.keys, keys)
    return tuple(keys[j] for j in ordered_cholesky(matrix, floor)[0])


def slope_keys(plan: Plan, tally: Tally, has_level: bool = True) -> list[Key]:
    """The linear columns, less those of terms that are functions of the smooth's variables."""
    terms = {term for term, _ in free_keys(plan, tally)}
    return [key for key in slope_names(plan, tally, has_level) if key[0] in terms]


def least_squares_left(gram: Gram) -> float:
    """The smallest residual sum of squares that is more than rounding."""
    response = gram.keys.index(RESPONSE)
    spread, level = gram.matrix[response, response], gram.mass * gram.shift[response] ** 2
    return float(_LEAST_SQUARES * spread + 1e-31 * level + 1e-200)


def check_room(plan: Plan, n_rows: int, n_flat: int) -> None:
    if n_rows < n_flat + 3:
        raise TooFewRowsError(
            f"{plan.terms.text()!r} needs at least {n_flat + 3:,} rows, and has {n_rows:,}."
        )


@dataclass(frozen=True, slots=True)
class FlatColumns:
    """`keys` are the columns of the design that have a flat prior and are not aliased."""

    points: Floats
    roots: Floats
    design: Design
    gram: Gram
    keys: tuple[Key, ...]

    @classmethod
    def of(cls, block: Block, plan: Plan, with_trend: bool) -> "FlatColumns":
        points = np.array(block.numbers(plan.smooths[0]))
        design = Design.of(block, plan).with_axes(points)
        gram = Gram.of(design, block.weights)
        has_level = with_trend or plan.terms.intercept
        wanted = (*axis_keys(len(points) * with_trend), *slope_keys(plan, block.tally, has_level))
        keys = (CONSTANT,) * has_level + unaliased(gram, wanted, has_level)
        check_room(plan, block.n_rows, len(keys))
        roots = np.ones(block.n_rows) if block.weights is None else np.sqrt(block.weights)
        return cls(points, roots, design, gram, keys)


@dataclass(frozen=True, slots=True)
class Rows:
    """Each column is multiplied by `roots`, the roots of the weights.

    The columns with a flat prior are `keys` less `shift`, and equal factor' basis, with orthonormal
    lines in `basis`. The response less `level` is effects' basis + residuals, and `spread` is
    its sum of squares about its mean.
    """

    points: Floats
    roots: Floats
    keys: tuple[Key, ...]
    shift: Floats
    basis: Floats
    factor: Floats
    level: float
    effects: Floats
    residuals: Floats
    spread: float
    least_squares: float

    @classmethod
    def of(cls, block: Block, plan: Plan) -> "Rows":
        """Without a trend, as the exact process has them."""
        return cls.of_columns(FlatColumns.of(block, plan, False))

    @classmethod
    def of_columns(cls, flat: FlatColumns) -> "Rows":
        gram, keys, roots, has_level = flat.gram, flat.keys, flat.roots, CONSTANT in flat.keys
        shift = rekeyed(gram.means(), gram.keys, (*keys, RESPONSE)) * has_level
        shift[:has_level] = 0.0
        columns = (flat.design.expanded((*keys, RESPONSE)) - shift[:, None]) * roots
        basis, factor = np.linalg.qr(columns[:-1].T)
        effects = columns[-1] @ basis
        return cls(
            flat.points,
            roots,
            keys,
            shift[:-1],
            np.ascontiguousarray(basis.T),
            factor,
            float(shift[-1]),
            effects,
            columns[-1] - basis @ effects,
            float(gram.centred()[1, 1]),
            least_squares_left(gram),
        )

    @property
    def n_rows(self) -> int:
        return len(self.roots)

    @property
    def df(self) -> int:
        return self.n_rows - len(self.keys)

    @property
    def mass(self) -> float:
        return float(self.roots @ self.roots)
