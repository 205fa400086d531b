"""Cubic B-splines, of which every basis in one variable is a small linear map."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np
from scipy.sparse import csr_array

from plmx._ext.spline_pieces import write_pieces
from plmx.arrays import Floats
from plmx.bases.rows import SmoothRows, SplineRows

# Takes a cubic's coefficients, lowest power first, to those of its derivative.
_DIFFERENTIATE = np.diag([1.0, 2.0, 3.0], k=1)


@dataclass(frozen=True, eq=False)
class Splines:
    """The cubic B-splines with knots at `breaks`, which are fourfold at both ends.

    Beyond the ends each goes on as a straight line or, if `cyclic`, the variable wraps round.
    """

    breaks: Floats
    cyclic: bool = False
    _tables: dict[int, tuple[Floats, Floats]] = field(default_factory=dict, init=False, repr=False)

    @property
    def size(self) -> int:
        return len(self.breaks) + 2

    def same_as(self, other: object) -> bool:
        return (
            isinstance(other, Splines)
            and self.cyclic == other.cyclic
            and np.array_equal(self.breaks, other.breaks)
        )

    def margin(self, x: Floats, derivative: int = 0) -> tuple[Floats, Floats, Floats]:
        """The variable, and the edges and pieces by which the kernels evaluate it."""
        if self.cyclic:
            x = wrapped(x, self.breaks[0], self.breaks[-1])
        return (x, *self._table(derivative))

    def at(self, x: Floats, derivative: int = 0) -> Floats:
        """Every spline at each value, with one line a value."""
        return spline_values([self], [x], np.eye(self.size), [derivative])

    def sparse_at(self, x: Floats) -> csr_array:
        """`at`, with only the four splines that each value has."""
        x, edges, pieces = self.margin(x)
        own = pieces[np.searchsorted(edges, x, side="right")]
        t = (x[:, None] - own[:, 16:17]) * own[:, 17:18]
        values = own[:, :4] + t * (own[:, 4:8] + t * (own[:, 8:12] + t * own[:, 12:16]))
        columns = own[:, 18:19].astype(np.intp) + np.arange(4)
        starts = np.arange(0, values.size + 1, 4)
        return csr_array((values.ravel(), columns.ravel(), starts), (len(x), self.size))

    def nodes(self) -> Floats:
        """The Greville points, at which interpolation is well conditioned for any breaks."""
        knots = self._knots()
        middle = knots[2:-2]
        return middle + (knots[1:-3] - middle + (knots[3:-1] - middle)) / 3

    def through(self, values: Floats) -> Floats:
        """The coefficients of the splines that take these values at the nodes."""
        return np.linalg.solve(self.at(self.nodes()), values)

    def holds(self, other: "Splines") -> bool:
        """Whether the other has the same ends, and no break that these lack."""
        ours, theirs = self.breaks, other.breaks
        if self.cyclic != other.cyclic or ours[0] != theirs[0] or ours[-1] != theirs[-1]:
            return False
        return bool((ours[np.searchsorted(ours, theirs)] == theirs).all())

    def refined(self, coarse: "Splines") -> Floats:
        """The coefficients of splines that these hold, by the Oslo algorithm.

        Cohen, Lyche and Riesenfeld (1980). Unlike a solve, it keeps its digits beside a wild knot.
        """
        ours, theirs, lines = self._knots(), coarse._knots(), np.arange(self.size)
        first = np.searchsorted(coarse.breaks, ours[:-4], side="right") - 1
        nearby = theirs[first + np.arange(1, 7)[:, None]]
        values = np.zeros((4, self.size))
        values[0] = 1.0
        for degree in (1, 2, 3):
            x, low, high = ours[lines + degree], nearby[3 - degree : 3], nearby[3 : 3 + degree]
            share = values[:degree] / (high - low)
            values[:degree] = (high - x) * share
            values[1 : degree + 1] += (x - low) * share
        matrix = np.zeros((self.size, coarse.size))
        matrix[lines, first + np.arange(4)[:, None]] = values
        return matrix

    def roughness(self) -> Floats:
        """R such that |R c|^2 is the integral of the squared second derivative."""
        widths = np.diff(self.breaks)
        curvature = self._table(2)[1][1:-1] * np.sqrt(widths)[:, None]
        level, slope = curvature[:, :4], curvature[:, 4:8]
        root = np.zeros((2, len(widths), self.size))
        pieces = np.arange(len(widths))[:, None]
        root[:, pieces, pieces + np.arange(4)] = level + slope / 2, slope / np.sqrt(12)
        return root.reshape(-1, self.size)

    def _knots(self) -> Floats:
        return self.breaks.take(np.arange(-3, len(self.breaks) + 3), mode="clip")

    def _table(self, derivative: int) -> tuple[Floats, Floats]:
        """Each piece's cubics in t = (x - origin) / width, with one more piece beyond each end."""
        if derivative not in self._tables:
            if derivative:
                edges, pieces = self._table(derivative - 1)
                slopes = _DIFFERENTIATE @ pieces[:, :16].reshape(-1, 4, 4)
                pieces = np.hstack([slopes.reshape(-1, 16) * pieces[:, 17:18], pieces[:, 16:]])
            else:
                edges, pieces = self.breaks.copy(), self._pieces()
                edges[-1] = np.nextafter(edges[-1], np.inf)
            self._tables[derivative] = edges, pieces
        return self._tables[derivative]

    def _pieces(self) -> Floats:
        pieces = np.zeros((len(self.breaks) + 1, 20))
        write_pieces(np.asarray(self.breaks, np.float64), pieces[1:-1])
        pieces[0, :8], pieces[-1, :8] = (1, 0, 0, 0, -3, 3, 0, 0), (0, 0, 0, 1, 0, 0, -3, 3)
        pieces[0, 16:], pieces[-1, 16:] = pieces[1, 16:], pieces[-2, 16:]
        pieces[-1, 16] = self.breaks[-1]
        return pieces


def wrapped(x: Floats, low: float, high: float) -> Floats:
    if not len(x) or low <= x.min() <= x.max() <= high:
        return x
    return np.where((x < low) | (x > high), low + np.mod(x - low, high - low), x)


def spline_values(
    margins: Sequence[Splines],
    z: Sequence[Floats],
    coefficients: Floats,
    derivatives: Sequence[int],
) -> Floats:
    """Tensor-product splines at each point, with one column for each column of coefficients."""
    own = [m.margin(x, order) for m, x, order in zip(margins, z, derivatives, strict=True)]
    rows = SplineRows.of_smooth(SmoothRows(1, own), prod(m.size for m in margins), len(z[0]))
    return rows.mapped(coefficients, first=1)
