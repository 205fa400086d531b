"""Layouts with splines fine enough for whatever bases are chosen later."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from plmx.arrays import Floats
from plmx.bases import KINDS
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines
from plmx.design.blocks import Block
from plmx.design.layout import Layout, Space
from plmx.design.plan import Plan
from plmx.design.smooth_bases import STREAM_ROOM, build_margin, margin_sites, n_curves
from plmx.design.smooth_spec import MarginSpec, SmoothSpec

# The knots that the smooths in one variable share between them.
_SHARED_KNOTS = 1200


def fine_layout(
    plan: Plan,
    specs: Sequence[SmoothSpec],
    sample: Block,
    earlier: Sequence[Layout] = (),
    fresh: Block | None = None,
) -> Layout:
    """Knots that follow the rows, and that other samples of like rows mostly share.

    Rows of a long-tailed variable that were summed in `earlier` layouts lie too unevenly to be
    projected on new knots. So it gains knots only among `fresh` rows, which are yet to be summed.
    """
    spaces: list[Space] = []
    for position, spec in enumerate(specs):
        space = [own for margin in spec.margins for own in _fine_space(specs, spec, margin, sample)]
        if len(spec.slots) == len(space) == 1 and isinstance(own := space[0], Splines):
            knots, low, high = own.breaks, np.inf, np.inf
            if spec.margins[0].knots is None and _has_long_tail(own, sample.numbers(spec.slots)[0]):
                if fresh is not None:
                    low, high = np.quantile(fresh.numbers(spec.slots)[0], [0.02, 0.98])
                for layout in (other for other in earlier if position in other.fine):
                    had = cast(Splines, layout.smooths[position].space[0]).breaks
                    among = (knots > low) & (knots < high)
                    knots = knots[
                        (knots < had[0]) | (knots > had[-1]) | np.isin(knots, had) | among
                    ]
                space = [Splines(np.union1d(knots, own.breaks[[0, -1]]))]
        spaces.append(tuple(space))
    return replace(Layout.of(plan, specs, spaces, sample), fine=frozenset(range(len(specs))))


def _has_long_tail(splines: Splines, x: Floats) -> bool:
    return bool(np.ptp(splines.breaks) > 10 * np.ptp(np.quantile(x, [0.25, 0.75])))


def mergeable(layout: Layout, plan: Plan, specs: Sequence[SmoothSpec], sample: Block) -> Layout:
    """A layout that holds this one's functions, and has finer ones where a merge would need them.

    That is between given ends, where a merge is to be exact, and for a variable with long tails,
    whose rows no projection from other knots can stand in for.
    """
    spaces: list[Space] = [() for _ in specs]
    for position, columns in layout.smooths.items():
        spec = columns.spec
        for margin, own in zip(spec.margins, columns.space, strict=True):
            if isinstance(own, Splines) and margin.kind != "tp":
                x = sample.numbers(margin.slots)[0]
                long_tailed = len(spec.slots) == 1 and _has_long_tail(own, x)
                between_ends = margin.only_ends and (margin.size is None or margin.kind == "cc")
                if between_ends or (long_tailed and margin.knots is None):
                    fine = cast(Splines, _fine_space(specs, spec, margin, sample)[0])
                    # Evenly spaced knots nest, but for rounding.
                    breaks = Sites.of(
                        np.union1d(own.breaks, fine.breaks), *_ends(own, fine)
                    ).distinct
                    own = Splines(breaks, own.cyclic)
            spaces[position] += (own,)
    changed = frozenset(j for j, own in layout.smooths.items() if spaces[j] != own.space)
    return replace(Layout.of(plan, specs, spaces, sample), fine=changed) if changed else layout


def _ends(first: Splines, second: Splines) -> tuple[float, float]:
    return min(first.breaks[0], second.breaks[0]), max(first.breaks[-1], second.breaks[-1])


def _fine_space(
    specs: Sequence[SmoothSpec], spec: SmoothSpec, margin: MarginSpec, sample: Block
) -> Space:
    sites, n_axes = margin_sites(margin, sample), len(spec.slots)
    count = STREAM_ROOM.get(n_axes, 5)
    if margin.knots is not None:
        basis = build_margin(spec, margin, sites, count)
        if not basis.from_data:
            return (basis.raw,)
    if n_axes == 1:
        n_single = sum(n_curves(own, sample.tally) for own in specs if len(own.slots) == 1)
        count = 2 * count - 1 if n_single <= 2 else count
        count = max(min(count, _SHARED_KNOTS // n_single), 17, 2 * (margin.size or 0))
    elif n_curves(spec, sample.tally) > 4 or n_axes > 2:
        count = max(count // 2, 7)
    else:
        count = max(count, round(1.5 * (margin.size or 0) ** (1 / len(sites))))
    cyclic = KINDS[margin.kind].cyclic and margin.knots is not None
    return tuple(Splines(axis.dyadic_knots(count), cyclic) for axis in sites)
