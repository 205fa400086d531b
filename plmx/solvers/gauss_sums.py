"""Sums of K(D) D^a values_j over sources j, with D = (z_j - z)/h and K(D) = exp(-|D|^2/2)."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from plmx._ext.gauss_sums import write_gauss_sums
from plmx._ext.lattice_sums import STRIP_ROWS, write_lattice_sums
from plmx.arrays import Codes, Floats, Positions
from plmx.passes.threads import ordered_map
from plmx.summaries.grid import FINEST, occupied_cells

# The powers a of D, one for each axis, and how many leading lines of the values they multiply.
Monomial: TypeAlias = tuple[tuple[int, ...], int]

# The kernel is under 1e-12 beyond this many bandwidths, and is taken as zero.
RADIUS = 7.5
# Threads pay for their start at about this many products.
_THREADED_WORK = 8_000_000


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
    _in_parts(partial(write_gauss_sums, *arguments), n_targets, n_parts, out, n_threads)
    return _split(out, counts)


def _in_parts(
    write: Callable[[int, int, Floats], None], count: int, n_parts: int, out: Floats, n_threads: int
) -> None:
    if n_parts == 1:
        write(0, count, out)
        return
    spans = pairwise(count * part // n_parts for part in range(n_parts + 1))
    list(ordered_map(lambda span: write(span[0], span[1], out), spans, n_threads))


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
    width of its window and not its area.
    """
    powers = np.array([own for own, _ in monomials], dtype=np.int32)
    counts = [count for _, count in monomials]
    assert len(sources) == len(targets) == len(bandwidth) == 2
    assert values.shape[1] == sources.shape[1]
    assert max(counts) <= len(values)
    n_lines = np.zeros(powers.max() + 2, dtype=np.int32)
    np.maximum.at(n_lines, powers[:, 0] + 1, counts)
    lines = _lines(sources)
    by_column = _listed(lines, lines[3], lines[2])
    lines = lines if targets is sources else _lines(targets)
    by_strip = _listed(lines, lines[2] // STRIP_ROWS, lines[3])
    write = partial(
        write_lattice_sums,
        by_column,
        values[: max(counts)].take(by_column.order, axis=1),
        by_strip,
        1 / bandwidth,
        powers,
        np.array(counts, dtype=np.int32),
        n_lines.cumsum(dtype=np.int32),
        RADIUS,
    )
    out, n_strips = np.empty((sum(counts), targets.shape[1])), len(by_strip.starts) - 1
    threaded = n_threads > 1 and 100 * out.size > _THREADED_WORK
    _in_parts(write, n_strips, min(n_strips, 3 * n_threads) if threaded else 1, out, n_threads)
    return _split(out, counts)


class _Listing(NamedTuple):
    """Points on a lattice, as `write_lattice_sums` takes them."""

    rows: Floats
    columns: Floats
    row: Codes
    column: Codes
    order: Positions
    starts: Positions


def _lines(z: Floats) -> tuple[Floats, Floats, Codes, Codes]:
    """The distinct values on each axis, in order, and each point's place among them."""
    (rows, row), (columns, column) = _ranked(z[0]), _ranked(z[1])
    return rows, columns, row, column


def _ranked(z: Floats) -> tuple[Floats, Codes]:
    code, (distinct,) = occupied_cells([z], np.array([FINEST]))
    order = np.argsort(distinct)
    return distinct[order], np.argsort(order).astype(np.int32).take(code)


def _listed(lines: tuple[Floats, Floats, Codes, Codes], group: Codes, within: Codes) -> _Listing:
    rows, columns, row, column = lines
    # Codes in 16 bits are sorted by radix.
    small = np.min_scalar_type(max(len(rows), len(columns)))
    order = np.lexsort([within.astype(small), group.astype(small)])
    starts = np.concatenate([[0], np.bincount(group).cumsum()])
    return _Listing(rows, columns, row.take(order), column.take(order), order, starts)
