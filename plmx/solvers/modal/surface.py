"""The modal objective on some rows, and its derivatives, which one pass gives together.

A row w with the prior weight p and the residual r has u = r / h and the weight k = exp(-u^2 / 2).
Maximising the objective, sum p phi_h(r), is minimising the loss, sum p h^2 (1 - k), which tends to
half the residual sum of squares as h grows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from plmx._ext.modal_sums import add_modal_sums, apply_weights
from plmx.arrays import Floats
from plmx.bases.rows import SPARE, RowSums
from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.design.layout import Layout
from plmx.design.smooth_bases import SmoothBases
from plmx.design.tally import Tally
from plmx.errors import TooFewRowsError
from plmx.linalg import independent_columns
from plmx.passes.local import Rows, total_over
from plmx.solvers.modal.factored import NO_RUN, Factored, Run
from plmx.summaries.spline_gram import SplineGram


def prior_of(block: Block) -> Floats:
    return np.ones(block.n_rows) if block.weights is None else np.ascontiguousarray(block.weights)


def squared_ratios(residuals: Floats, bandwidth: float) -> Floats:
    """u^2, held below the value at which k would be subnormal."""
    ratios = np.minimum(np.abs(residuals), 25 * bandwidth)
    ratios /= bandwidth
    return np.square(ratios, out=ratios)


def robustness_weights(residuals: Floats, bandwidth: float, prior: Floats | None = None) -> Floats:
    weights = np.ones(len(residuals)) if prior is None else prior.copy()
    apply_weights(np.ascontiguousarray(residuals), bandwidth, weights)
    return weights


@dataclass(frozen=True, eq=False)
class Line:
    """Fitted values: `level`, plus these coefficients of a layout's raw columns."""

    layout: Layout
    level: float
    raw: Floats

    def centred(self, block: Block) -> Floats:
        return block.response(self.layout.plan.offsets) - self.level

    def fitted(self, block: Block) -> Floats:
        """Less `level`."""
        pieces = self.layout.pieces(block, False)
        return np.concatenate([self.layout.rows(piece).times(self.raw)[0] for piece in pieces])

    def residuals(self, block: Block) -> Floats:
        return self.centred(block) - self.fitted(block)


def _modal_sums(
    line: Line, bandwidth: float, curved: bool, step: Floats | None, block: Block
) -> RowSums:
    """A Gram matrix with the score, and the kernel's scalars."""
    layout = line.layout
    sums = RowSums(layout.size, 1, n_scalars=5)
    raw, step = _spared(line.raw), None if step is None else _spared(step)
    for piece in layout.pieces(block):
        add_modal_sums(
            layout.rows(piece),
            piece.response(layout.plan.offsets),
            line.level,
            None if piece.weights is None else prior_of(piece),
            raw,
            step,
            bandwidth,
            curved,
            sums.lower,
            sums.lines[0],
            sums.scalars,
        )
    return sums


def _spared(raw: Floats) -> Floats:
    return np.concatenate([raw, np.zeros(SPARE)])


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients, with the loss's Hessian there if `curved`, and else EM's sum p k w w'.

    `mass` is sum p, `kept` is sum p k, `squares` is sum p (k r)^2, and `slope` is the sum of the
    matrix's weights. `strays` counts the well-weighted rows that the last step moved by over h.
    The matrix is diagonal in the columns `run`.
    """

    coefficients: Floats
    bandwidth: float
    curved: bool
    matrix: Floats
    score: Floats
    slope: float
    mass: float
    loss: float
    kept: float
    squares: float
    strays: float
    run: slice

    @cached_property
    def factored(self) -> Factored:
        return Factored.of(self.matrix, self.run)

    @property
    def objective(self) -> float:
        """The mean of phi_h(r)."""
        return self.kept / (self.mass * self.bandwidth * np.sqrt(2 * np.pi))


@dataclass(frozen=True, eq=False)
class Surface:
    """The objective on `n_rows` rows, whose responses are taken less `level`.

    `gram` is the cross-product that settled which columns are aliased, and `rounding` is the error
    that rounding leaves in a residual.
    """

    rows: Rows
    n_rows: int
    coordinates: Coordinates
    gram: Floats
    level: float
    rounding: float

    @classmethod
    def of(
        cls,
        rows: Rows,
        sums: SplineGram,
        bases: Sequence[SmoothBases],
        tally: Tally,
        rounding: float,
        plain: bool = False,
    ) -> "Surface":
        coordinates = Coordinates.of(sums.layout, bases, tally, sums.totals / sums.n_rows, plain)
        coordinates = replace(coordinates, sp=np.zeros_like(coordinates.sp))
        coordinates, gram = coordinates.identified(sums.matrix[:-1, :-1])
        # Rounding can hide that a rare level's curve spans the level itself.
        if len(own := independent_columns(gram, 1e-13)) < len(gram):
            coordinates = replace(coordinates, kept=coordinates.kept[own])
            gram = gram[np.ix_(own, own)]
        if sums.n_rows <= len(gram):
            raise TooFewRowsError(
                f"{sums.layout.plan.terms.text()!r} fits all of its {sums.n_rows} rows exactly, "
                "and needs more rows or fewer coefficients."
            )
        return cls(rows, sums.n_rows, coordinates, gram, sums.level, rounding)

    @cached_property
    def _run(self) -> Run | None:
        return Run.of(self.coordinates)

    @property
    def run(self) -> slice:
        return NO_RUN if self._run is None else self._run.columns

    def matrix(self, sums: RowSums) -> Floats:
        return self.coordinates.gram(sums.gram) if self._run is None else self._run.gram(sums)

    def factored(self, matrix: Floats) -> Factored:
        """For a weighted cross-product of these columns."""
        return Factored.of(matrix, self.run)

    def line(self, coefficients: Floats) -> Line:
        return Line(self.coordinates.layout, self.level, self.coordinates.raw(coefficients))

    def at(
        self, coefficients: Floats, bandwidth: float, curved: bool, step: Floats | None = None
    ) -> Point:
        """One pass. `step` is the one that led here, if its strays are to be counted."""
        total = total_over(self.rows, self.summariser(coefficients, bandwidth, curved, step))
        return self.point(total, coefficients, bandwidth, curved)

    def summariser(
        self, coefficients: Floats, bandwidth: float, curved: bool, step: Floats | None = None
    ) -> Callable[[Block], RowSums]:
        raw_step = None if step is None else self.coordinates.raw(step)
        return partial(_modal_sums, self.line(coefficients), bandwidth, curved, raw_step)

    def point(self, total: RowSums, coefficients: Floats, bandwidth: float, curved: bool) -> Point:
        matrix, score = self.matrix(total), self.coordinates.lines(total.vectors[0])
        slope, (mass, loss, kept, squares, strays) = total.lower[0, 0], total.scalars.tolist()
        return Point(
            coefficients,
            bandwidth,
            curved,
            matrix,
            score,
            slope,
            mass,
            loss,
            kept,
            squares,
            strays,
            self.run,
        )
