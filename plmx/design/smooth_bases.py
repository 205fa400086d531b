"""Builds each smooth's bases from a sample of the rows, and enlarges those that prove too small."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from plmx.bases import KINDS
from plmx.bases.basis import Basis, Request
from plmx.bases.radial import Radial
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines, wrapped
from plmx.bases.thin_plate import default_order, n_monomials
from plmx.design.blocks import Block
from plmx.design.smooth_spec import MarginSpec, SmoothSpec
from plmx.design.tally import Tally, check_widths

# The most room for a margin, by the smooth's number of variables. Between given ends, sizes are one
# more than a power of two, so that the knots nest. A stream's summary has about `STREAM_ROOM`.
MOST_ROOM = {1: 513, 2: 41, 3: 9}
STREAM_ROOM = {1: 129, 2: 17, 3: 9}
_MOST_THIN_PLATE = 250
# No basis grows past this many coefficients in the model, or this share of its rows.
_MOST_GROWN, _MOST_SHARE = 2500, 0.6


@dataclass(frozen=True, eq=False)
class SmoothBases:
    """A smooth's margins as built, each with its sample and the room that it had."""

    spec: SmoothSpec
    sites: tuple[tuple[Sites, ...], ...]
    rooms: tuple[int, ...]
    margins: tuple[Basis, ...]
    n_curves: int

    @property
    def n_columns(self) -> int:
        return self.n_curves * prod(margin.size for margin in self.margins)

    @property
    def is_open(self) -> bool:
        """Whether some margin has neither a given size nor all the functions that it could use."""
        pairs = zip(self.spec.margins, self.margins, strict=True)
        return any(spec.size is None and not basis.full for spec, basis in pairs)

    def grown(self, axes: Collection[int], in_stream: bool) -> "SmoothBases":
        """With about twice the room on those of the axes that can have it."""
        rooms, margins = list(self.rooms), list(self.margins)
        for axis in axes:
            spec = self.spec.margins[axis]
            room = 2 * rooms[axis] - 1
            if len(rooms) > 1 and spec.knots is None and room > 9:
                # Two margins that each grow by half give a tensor about twice the room.
                room = round(1.5 * rooms[axis]) - 1
            if spec.size is None and not margins[axis].full and room <= self._most(spec, in_stream):
                rooms[axis] = room
                margins[axis] = build_margin(self.spec, spec, self.sites[axis], room)
        if tuple(rooms) == self.rooms:
            return self
        return replace(self, rooms=tuple(rooms), margins=tuple(margins))

    def _most(self, margin: MarginSpec, in_stream: bool) -> int:
        if self.spec.sp != (None,) * len(self.spec.sp):
            return 0
        if len(margin.slots) > 1:
            return _MOST_THIN_PLATE // (2 if in_stream else 1)
        # With knots given, a stream and a single fit must agree.
        limited = margin.knots is not None or (in_stream and len(self.spec.slots) > 1)
        rooms = STREAM_ROOM if limited else MOST_ROOM
        return rooms.get(len(self.spec.slots), 0)


def build_bases(
    specs: Sequence[SmoothSpec],
    sample: Block,
    within: Mapping[int, Sequence[Splines | Radial]] | None = None,
) -> tuple[SmoothBases, ...]:
    """Each basis at its starting size. The sample's tally is that of all the rows.

    `within` has, by position, the splines in which a stream has summed its smooths.
    """
    tally = sample.tally
    counts = [n_curves(spec, tally) for spec in specs]
    n_single = sum(
        count for spec, count in zip(specs, counts, strict=True) if len(spec.margins) == 1
    )
    all_sites = [tuple(margin_sites(margin, sample) for margin in spec.margins) for spec in specs]
    # Large bases are slow to build, so their sizes are checked first.
    check_widths(
        {
            spec.label: count * prod(map(_least_size, spec.margins, sites))
            for spec, count, sites in zip(specs, counts, all_sites, strict=True)
        }
    )
    built = []
    for position, (spec, count, sites) in enumerate(zip(specs, counts, all_sites, strict=True)):
        if len(space := (within or {}).get(position, ())) == len(sites):
            sites = tuple(
                (replace(own[0], allowed=raw.breaks),) if isinstance(raw, Splines) else own
                for own, raw in zip(sites, space, strict=True)
            )
        room = 33 if tally.n_obs >= 150 * count and n_single <= 16 else 17 if n_single <= 100 else 9
        rooms = tuple(_first_room(spec, margin, room) for margin in spec.margins)
        margins = []
        for margin, own, own_room in zip(spec.margins, sites, rooms, strict=True):
            if len(spec.margins) > 1 and margin.size is None and margin.knots is None:
                # A tensor starts out as it does in mgcv.
                margin = replace(margin, size=own_room)
            margins.append(build_margin(spec, margin, own, own_room))
        built.append(SmoothBases(spec, sites, rooms, tuple(margins), count))
    return tuple(built)


def grown_bases(
    bases: Sequence[SmoothBases], pressed: Sequence[Collection[int]], n_rows: int, in_stream: bool
) -> tuple[SmoothBases, ...] | None:
    """The bases with more room on each one's `pressed` axes, or None if none can have it."""
    grown = list(bases)
    for position, axes in enumerate(pressed):
        own = bases[position].grown(axes, in_stream)
        others = (
            sum(other.n_columns for other in grown if other.margins) - grown[position].n_columns
        )
        if others + own.n_columns <= min(_MOST_GROWN, _MOST_SHARE * n_rows):
            grown[position] = own
    return None if grown == list(bases) else tuple(grown)


def n_curves(spec: SmoothSpec, tally: Tally) -> int:
    return len(tally.levels[spec.by].seen) if spec.by in tally.levels else 1


def margin_sites(margin: MarginSpec, sample: Block) -> tuple[Sites, ...]:
    """Given knots widen a variable's range, or set it if the basis is cyclic."""
    sites = []
    for axis, (slot, x) in enumerate(zip(margin.slots, sample.numbers(margin.slots), strict=True)):
        low, high = sample.tally.ranges[:, slot]
        if margin.knots is not None and margin.kind != "tp":
            first, last = margin.knots[axis].min(), margin.knots[axis].max()
            if KINDS[margin.kind].cyclic:
                x, low, high = wrapped(x, first, last), first, last
            low, high = min(low, first), max(high, last)
        sites.append(Sites.of(x, low, high))
    return tuple(sites)


def build_margin(spec: SmoothSpec, margin: MarginSpec, sites: Sequence[Sites], room: int) -> Basis:
    request = Request(spec.label, margin.size, room, margin.order, margin.knots)
    if len(sites) == 1 and margin.knots is None and len(sites[0].distinct) <= 3:
        # So few values leave nothing for a basis to decide.
        kind = margin.kind if KINDS[margin.kind].cyclic else "cr"
        return KINDS[kind].build(Request(spec.label, None, 3), sites)
    basis = KINDS[margin.kind].build(request, sites)
    # A tensor multiplies its margins' numbers of raw splines.
    most = basis.size + 4 + basis.size * (len(spec.margins) == 2)
    return basis.thinned(most) if len(spec.margins) > 1 else basis


def n_polynomials(margin: MarginSpec) -> int:
    """The functions that a thin plate leaves free. A bad m is refused when it is built."""
    order = margin.order[0] if margin.order else default_order(len(margin.slots))
    return n_monomials(len(margin.slots), int(np.clip(order, 1, 6)))


def _least_size(margin: MarginSpec, sites: Sequence[Sites]) -> int:
    return min(margin.size or 4, max(len(own.distinct) for own in sites))


def _first_room(spec: SmoothSpec, margin: MarginSpec, single: int) -> int:
    n_axes = len(margin.slots)
    if n_axes > 1:
        return n_polynomials(margin) + (27 if n_axes == 2 else 100)
    return single if len(spec.margins) == 1 else 5
