"""Local constant and local linear fits, from kernel sums.

Each estimate is sum_j K(D_j) (a_0 + a'D_j) w_j v_j for some coefficients (a_0, a), which depend
on the weights alone. So one small solve at each point serves every column of v.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from plmx._ext.local_solve import write_local_fits
from plmx.arrays import Floats
from plmx.solvers.gauss_sums import gauss_sums, lattice_sums
from plmx.summaries.nodes import Nodes, Points

_MOST_SCATTERED_VALUES = 250_000


@dataclass(frozen=True, slots=True)
class LocalSums:
    """Kernel sums at some points, listed in the order of `powers_of_distance`.

    `moments` are sums of K D^a w, `totals` of K D^a w v, and `squares` of K^2 D^a w.
    """

    moments: list[Floats]
    totals: list[Floats]
    squares: list[Floats]


@dataclass(frozen=True, slots=True)
class LocalFit:
    """`leverage` is that of a unit of weight, and `variance` is for a unit of noise variance."""

    fitted: Floats
    mass: Floats
    leverage: Floats
    variance: Floats | None


@cache
def powers_of_distance(n_axes: int, order: int) -> tuple[tuple[int, ...], ...]:
    """The exponents of 1, then of each D_a, then of each D_a D_b with a <= b."""
    return tuple(
        tuple(axes.count(axis) for axis in range(n_axes))
        for size in range(order + 1)
        for axes in combinations_with_replacement(range(n_axes), size)
    )


def engine_for(nodes: Nodes, points: Points) -> Callable[..., list[Floats]]:
    """Each scattered node is a column of the lattice, which then takes much memory."""
    small = len(nodes.z) == 2 and nodes.values.size < _MOST_SCATTERED_VALUES
    return lattice_sums if points.lattice and (nodes.lattice or small) else gauss_sums


def local_sums(
    nodes: Nodes,
    values: Floats,
    points: Points,
    bandwidth: Floats,
    order: int,
    squares: bool,
    n_threads: int,
) -> LocalSums:
    """The sums for a local polynomial of order 0 or 1. `values` is [w, w v] at the nodes."""
    engine = engine_for(nodes, points)
    powers = powers_of_distance(len(bandwidth), 2 * order)
    n_full = 1 + order * len(bandwidth)
    monomials = [(own, len(values) if m < n_full else 1) for m, own in enumerate(powers)]
    sums = engine(nodes.z, values, points.z, bandwidth, monomials, n_threads)
    squared = []
    if squares:
        # K^2 is the kernel at h / sqrt(2), where D is sqrt(2) times larger.
        narrow = bandwidth * 0.5**0.5
        found = engine(nodes.z, values[:1], points.z, narrow, [(a, 1) for a in powers], n_threads)
        squared = [own[0] * 0.5 ** (sum(a) / 2) for a, own in zip(powers, found, strict=True)]
    return LocalSums([own[0] for own in sums], [own[1:] for own in sums[:n_full]], squared)


def solve_local(
    sums: LocalSums, floor: Floats, bandwidth: Floats, degree: int, derivative: int | None = None
) -> LocalFit:
    """The fit, or its slope along the axis `derivative`.

    The slope is the local line's for degree 1 and the fitted curve's for degree 0, as in np.
    Where the rows say too little of the slope, the floor is a prior with its own variance.
    """
    (n_columns, n_points), n_axes = sums.totals[0].shape, len(bandwidth)
    order = max(degree, derivative is not None)
    n_moments = len(powers_of_distance(n_axes, 2 * order))
    moments, totals = sums.moments[:n_moments], sums.totals[: 1 + order * n_axes]
    assert (len(moments), len(totals)) == (n_moments, 1 + order * n_axes)
    assert not sums.squares or len(sums.squares) >= n_moments
    out = np.empty((2 + n_columns, n_points))
    write_local_fits(
        moments,
        [own.ravel() for own in totals],
        sums.squares,
        floor if floor.shape == (n_axes, n_points) else np.broadcast_to(floor, (n_axes, n_points)),
        np.ascontiguousarray(bandwidth),
        degree,
        -1 if derivative is None else derivative,
        out,
    )
    return LocalFit(out[2:], moments[0], out[0], out[1] if sums.squares else None)
