"""Sums of K(D) D^a values_j over sources j, with D = (z_j - z)/h and K(D) = exp(-|D|^2/2)."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np

from plmx._ext.gauss_sums import write_gauss_sums
from plmx.arrays import Floats, Positions
from plmx.passes.threads import ordered_map

# The powers a of D, one for each axis, and how many leading lines of the values they multiply.
Monomial: TypeAlias = tuple[tuple[int, ...], int]

# The kernel is under 1e-12 beyond this many bandwidths, and is taken as zero.
RADIUS = 7.5
# Threads pay for their start at about this many products.
_THREADED_WORK = 8_000_000
_STRIP = 64


def gauss_sums(
    sources: Floats,
    values: Floats,
    targets: Floats,
    bandwidth: Floats,
    monomials: Sequence[Monomial],
    n_threads: int = 1,
) -> list[Floats]:
    """Each monomial's sums, with one column a target. `sources` is sorted by its first line."""
    if (targets[0, 1:] < targets[0, :-1]).any():
        order = np.argsort(targets[0])
        sums = gauss_sums(sources, values, targets[:, order], bandwidth, monomials, n_threads)
        back = np.argsort(order)
        return [own.take(back, axis=1) for own in sums]
    counts = [count for _, count in monomials]
    n_sources, n_targets = sources.shape[1], targets.shape[1]
    assert len(sources) == len(targets) == len(bandwidth)
    assert values.shape[1] == n_sources
    assert max(counts) <= len(values)
    out = np.empty((sum(counts), n_targets))
    arguments = (
        np.ascontiguousarray(sources),
        np.ascontiguousarray(values),
        np.ascontiguousarray(targets),
        1 / bandwidth,
        np.array([powers for powers, _ in monomials], dtype=np.int32),
        np.array(counts, dtype=np.int32),
        RADIUS,
    )
    n_parts = 1
    if n_threads > 1 and n_sources * out.size > _THREADED_WORK:
        probes = targets[0, :: 1 + n_targets // 16] + RADIUS * bandwidth[0] * np.array([[-1], [1]])
        window = np.diff(np.searchsorted(sources[0], probes), axis=0).mean()
        work = (window + 64) * out.size
        # Many parts even out the load, and let Ctrl-C through between them.
        n_parts = 1 if work < _THREADED_WORK else 4 * n_threads + int(work // 1e9)
    spans = pairwise(n_targets * part // n_parts for part in range(n_parts + 1))
    list(ordered_map(lambda span: write_gauss_sums(*arguments, *span, out), spans, n_threads))
    return _split(out, counts)


def _split(out: Floats, counts: Sequence[int]) -> list[Floats]:
    return [out[start:stop] for start, stop in pairwise([0, *accumulate(counts)])]


def lattice_sums(
    sources: Floats,
    values: Floats,
    targets: Floats,
    bandwidth: Floats,
    monomials: Sequence[Monomial],
    n_threads: int = 1,
) -> list[Floats]:
    """`gauss_sums` for two axes, when sources and targets each share their coordinates.

    The kernel is a product, so one axis can be summed before the other. A target then costs the
    width of its window and not its area. Strips of targets keep the dense arrays small.
    """
    counts = [count for _, count in monomials]
    out = np.zeros((sum(counts), targets.shape[1]))
    sums = _split(out, counts)
    order = np.argsort(targets[0], kind="stable")
    rows, starts = np.unique(targets[0, order], return_index=True)
    starts = np.append(starts, len(order))
    first_powers = {
        power: max(count for powers, count in monomials if powers[0] == power)
        for power in {powers[0] for powers, _ in monomials}
    }

    def strip(first: int) -> None:
        own_rows = rows[first : first + _STRIP]
        members = order[starts[first] : starts[first + len(own_rows)]]
        low = np.searchsorted(sources[0], own_rows[0] - RADIUS * bandwidth[0])
        high = np.searchsorted(sources[0], own_rows[-1] + RADIUS * bandwidth[0], side="right")
        if low == high:
            return
        source_rows, row = _distinct(sources[0, low:high])
        source_columns, column = _distinct(sources[1, low:high])
        own_columns, own_column = _distinct(targets[1, members])
        picked = np.searchsorted(own_rows, targets[0, members]) * len(own_columns) + own_column
        width, place = len(source_columns), column * len(source_rows) + row
        dense = np.array(
            [np.bincount(place, line[low:high], width * len(source_rows)) for line in values]
        )
        halves = gauss_sums(
            source_rows[None],
            dense.reshape(-1, len(source_rows)),
            own_rows[None],
            bandwidth[:1],
            [((power,), count * width) for power, count in first_powers.items()],
        )
        for power, half in zip(first_powers, halves, strict=True):
            wanted = [m for m, (powers, _) in enumerate(monomials) if powers[0] == power]
            wholes = gauss_sums(
                source_columns[None],
                half.reshape(-1, width, len(own_rows)).swapaxes(1, 2).reshape(-1, width),
                own_columns[None],
                bandwidth[1:],
                [(monomials[m][0][1:], counts[m] * len(own_rows)) for m in wanted],
            )
            for m, whole in zip(wanted, wholes, strict=True):
                sums[m][:, members] = whole.reshape(counts[m], -1).take(picked, axis=1)

    list(ordered_map(strip, range(0, len(rows), _STRIP), n_threads))
    return sums


def _distinct(z: Floats) -> tuple[Floats, Positions]:
    values = np.unique(z)
    return values, np.searchsorted(values, z)
