"""The knots of the published reconstruction method."""

import numpy as np

from plmx.arrays import Floats

_SWAPS_A_KNOT, _MOST_WORK = 40, 10**9


def published_knots(ranges: Floats, n_knots: int, seed: int) -> Floats:
    """A Latin hypercube that keeps the largest sum_k 1/|a_ik - a_jk| over pairs of knots small.

    `ranges` has the minima in line 0 and the maxima in line 1. The search swaps a coordinate of
    a knot in the worst pair with another knot's, and keeps the swaps that do no harm.
    """
    rng, n_axes = np.random.default_rng(seed), ranges.shape[1]
    ranks = np.array([rng.permutation(n_knots) for _ in range(n_axes)], dtype=np.float64)

    def crowding(knots: list[int]) -> Floats:
        gaps = np.abs(ranks[:, knots, None] - ranks[:, None])
        return (1 / np.where(gaps > 0, gaps, np.inf)).sum(axis=0)

    sums = np.vstack([crowding([knot]) for knot in range(n_knots)])
    worst = divmod(int(sums.argmax()), n_knots)
    for _ in range(min(_SWAPS_A_KNOT * n_knots, _MOST_WORK // n_knots**2) * (n_axes > 1)):
        pair, axis = [worst[rng.integers(2)], int(rng.integers(n_knots))], rng.integers(n_axes)
        ranks[axis, pair] = ranks[axis, pair[::-1]]
        if (trial := crowding(pair)).max() <= sums[worst]:
            sums[pair], sums[:, pair] = trial, trial.T
            worst = divmod(int(sums.argmax()), n_knots)
        else:
            ranks[axis, pair] = ranks[axis, pair[::-1]]
    low, high = ranges[:, :, None]
    return low + (high - low) * (ranks + 0.5) / n_knots
