"""The sizes that a modal fit may give each smooth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from plmx.arrays import Floats
from plmx.bases.basis import Basis
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines
from plmx.design.smooth_bases import SmoothBases, build_margin, n_polynomials
from plmx.design.smooth_spec import MarginSpec, SmoothSpec

# The candidate sizes of a smooth in one variable. A smooth's place on this ladder is its rung.
SIZES = (4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30, 38, 48, 60, 76, 96, 120)
# The smallest size of a tensor's margin.
LEAST_MARGIN = 3
_MOST_COLUMNS = 1500
# A smooth ends with at least this many times the functions that predict best.
UNDERSMOOTHING = 4 / 3
# The rows that lie between two knots, unless half an even share is fewer.
_LEAST_ROWS = 10

Rungs = tuple[int, ...]


class Ladder:
    """Each smooth's bases at each rung, built when they are first wanted."""

    def __init__(self, bases: Sequence[SmoothBases]) -> None:
        self._first = bases
        self._built: dict[tuple[int, tuple[int, ...]], SmoothBases] = {}
        self.open = [j for j, own in enumerate(bases) if any(m.is_open for m in own.spec.margins)]

    def even(self, rung: int) -> Rungs:
        return (rung,) * len(self._first)

    def one(self, smooth: int, rung: int) -> SmoothBases:
        first = self._first[smooth]
        if smooth not in self.open:
            return first
        spec = first.spec
        rooms = tuple(_room(margin, len(spec.slots), SIZES[rung]) for margin in spec.margins)
        if (smooth, rooms) not in self._built:
            margins = map(partial(_margin, spec), spec.margins, first.sites, rooms)
            self._built[smooth, rooms] = replace(first, margins=tuple(margins))
        return self._built[smooth, rooms]

    def bases(self, rungs: Rungs) -> tuple[SmoothBases, ...]:
        return tuple(self.one(smooth, rung) for smooth, rung in enumerate(rungs))

    def n_columns(self, rungs: Rungs) -> int:
        return sum(own.n_columns for own in self.bases(rungs))

    def fits(self, rungs: Rungs, room: float) -> bool:
        return self.n_columns(rungs) <= min(room, _MOST_COLUMNS)

    def beside(self, rungs: Rungs, smooth: int, direction: int) -> Rungs | None:
        """The nearest rungs in a direction at which one smooth has another size."""
        size = self.one(smooth, rungs[smooth]).n_columns
        for rung in range(
            rungs[smooth] + direction, len(SIZES) if direction > 0 else -1, direction
        ):
            if self.one(smooth, rung).n_columns != size:
                return (*rungs[:smooth], rung, *rungs[smooth + 1 :])
        return None

    def beyond(self, rungs: Rungs, smooth: int, direction: int) -> Iterator[Rungs]:
        while (beside := self.beside(rungs, smooth, direction)) is not None:
            yield (rungs := beside)

    def above(self, rungs: Rungs, smooth: int, room: float) -> Rungs | None:
        higher = self.beside(rungs, smooth, 1)
        return higher if higher is not None and self.fits(higher, room) else None

    def undersmoothed(self, rungs: Rungs, room: float) -> Rungs:
        wanted = [UNDERSMOOTHING * own.n_columns for own in self.bases(rungs)]
        return self.raised(rungs, wanted, room)

    def raised(self, rungs: Rungs, wanted: Sequence[float], room: float) -> Rungs:
        """The smooths grow in turn to the `wanted` sizes, so that they share what room there is."""
        before = None
        while rungs != before:
            before = rungs
            for smooth in self.open:
                if self.one(smooth, rungs[smooth]).n_columns < wanted[smooth]:
                    rungs = self.above(rungs, smooth, room) or rungs
        return rungs


def _margin(spec: SmoothSpec, margin: MarginSpec, sites: Sequence[Sites], room: int) -> Basis:
    """No penalty holds a curve, so it would swing wildly through a row or two between knots."""
    basis = build_margin(spec, margin, sites, room)
    if margin.kind != "bspline" or not margin.is_open or margin.knots is not None:
        return basis
    assert isinstance(basis.raw, Splines)
    knots, values = basis.raw.breaks, sites[0].ordered
    least = min(_LEAST_ROWS, len(values) // (2 * len(knots)))
    if len(knots) < 3 or least < 2 or basis.size != len(knots) + 2:
        return basis
    middle = values[len(values) // 2]
    upper = _spaced(knots[:-1][knots[:-1] >= middle], values, least)
    lower = -_spaced(-knots[1:][knots[1:] < middle][::-1], -values[::-1], least)
    spaced = np.unique(np.r_[knots[[0, -1]], lower, upper])
    if np.array_equal(spaced, knots):
        return basis
    rebuilt = build_margin(spec, replace(margin, knots=spaced[None]), sites, room)
    return replace(rebuilt, from_data=basis.from_data, full=basis.full)


def _spaced(knots: Floats, values: Floats, least: int) -> Floats:
    """From the top down, lower or drop knots until each has `least` more values above it."""
    kept, n_below = [np.inf], len(values)
    for knot in knots[::-1]:
        if knot < kept[-1] and n_below > least:
            kept.append(min(knot, values[n_below - least]))
            n_below = int(np.searchsorted(values, kept[-1]))
    return np.array(kept[1:])


def _room(margin: MarginSpec, n_axes: int, size: int) -> int:
    """A surface has about twice the functions that a curve has at the same rung."""
    if n_axes == 1:
        return size
    if len(margin.slots) == 1:
        return max(LEAST_MARGIN, round(1.5 * size ** (1 / n_axes)))
    return n_polynomials(margin) + 2 * size
