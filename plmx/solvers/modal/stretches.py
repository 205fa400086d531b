"""The least bandwidth that keeps a fit steady where its rows are noisiest.

The efficient h suits the rows as a whole. Where the noise is several times h, the objective is
rough: the fit chases chance clumps of rows, and the sandwich, which sees one peak, is too small.
"""

from collections.abc import Iterator
from itertools import starmap

import numpy as np

from plmx.arrays import Floats, Positions
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.solvers.modal.bandwidth import EFFICIENT_GRID
from plmx.solvers.modal.surface import Line, Surface

_MOST_STRETCHES = 8
_LEAST_ROWS = 25
# Under normal noise with the sd sigma, the Hessian of a coefficient that rests on m rows has a
# relative error of about a sixth at h = sigma (this / m)^(1/4).
_STEADY_ROWS = 100
# Two standard errors of the logarithm of a median absolute residual, times the root of its rows.
_CHANCE = 2.3
# Along a curve, the search for knots adds to the chase, so h goes up to this many times further,
# and to at most this many scales.
_CURVE_MARGIN, _WIDEST = 2.0, 10.0


def least_steady(line: Line, surface: Surface, sample: Block) -> float:
    """In scales, and no less than the least efficient h. `sample` stands for the surface's rows."""
    sizes, least = np.abs(line.residuals(sample)), EFFICIENT_GRID[0]
    if not (typical := _quartile_and_median(sizes))[0] > 0:
        return least

    def needed(rows: Positions, share: float) -> float:
        # A crowd of outliers raises the median, but only wider noise raises the quartile as far.
        low, middle = _quartile_and_median(sizes[rows]) / typical
        noise = min(low, middle * np.exp(-_CHANCE / np.sqrt(len(rows))))
        return noise * min(_STEADY_ROWS / (share * surface.n_rows), 1.0) ** 0.25

    levels = max([least, *starmap(needed, _levels(sample))])
    curves = max([least, *starmap(needed, _stretches(surface.coordinates, sample))])
    curves *= min(curves, _CURVE_MARGIN)
    return max(min(levels, EFFICIENT_GRID[-1]), min(curves, _WIDEST))


def _quartile_and_median(sizes: Floats) -> Floats:
    ranks = [len(sizes) // 4, len(sizes) // 2]
    return np.partition(sizes, ranks)[ranks]


def _levels(sample: Block) -> Iterator[tuple[Positions, float]]:
    """The rows of each level, with the share of all rows that its coefficient rests on."""
    for values in sample.values.values():
        if isinstance(values, Factor):
            counts = np.bincount(values.codes)
            for code in np.flatnonzero(counts >= _LEAST_ROWS):
                yield np.flatnonzero(values.codes == code), counts[code] / sample.n_rows


def _stretches(coordinates: Coordinates, sample: Block) -> Iterator[tuple[Positions, float]]:
    """The same for each stretch of a smooth's variable."""
    count = min(sample.n_rows // (2 * _LEAST_ROWS), _MOST_STRETCHES)
    for bases in coordinates.bases if count > 1 else ():
        for x in sample.numbers(bases.spec.slots):
            # Tied rows stay together, so that the order of the rows does not matter.
            edges = np.sort(x)[np.arange(1, count) * sample.n_rows // count]
            places = np.searchsorted(edges, x, side="right")
            for place in np.flatnonzero(np.bincount(places) >= _LEAST_ROWS):
                yield np.flatnonzero(places == place), 1 / bases.n_columns
