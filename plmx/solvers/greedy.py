"""Adds rows one at a time, each the best by a rule that needs no response.

With M = sum q q' over the chosen rows, the orthogonal rule raises the S-value of Shin and Xiu, and
the variance rule lowers tr M^-1. Over all the rows, q has orthonormal columns, so that this trace
is the mean variance of a fitted value. With a penalty in M, it is the posterior variance.
"""

from collections.abc import Callable

import numpy as np

from plmx._ext.row_choice import LANES, ORTHOGONAL, VARIANCE, VOLUME, pick
from plmx.arrays import Floats, Positions
from plmx.errors import PlmxError
from plmx.linalg import cholesky_inverse
from plmx.solvers.row_pool import Features, draw, marked

RULES = {"orthogonal": ORTHOGONAL, "variance": VARIANCE}
MOST_COLUMNS = 1_500
# The exact rule holds every candidate's row, in at most this many numbers.
MOST_HELD = 1 << 27
# M starts from this multiple of the identity, where an average row adds the identity itself.
RIDGE = 1e-6
# The rows that a pool offers for each one that is taken from it.
_OFFERED = 32
# The first rows come from a pool of at least this many, and of four for each column.
_FIRST_POOL = 1024


def s_value(gram: Floats) -> float:
    """(sqrt(det M) / prod sqrt(M_jj))^(1/P): 1 for orthogonal columns, and 0 for collinear ones."""
    if not (gram.diagonal() > 0).all():
        return 0.0
    lengths = np.sqrt(gram.diagonal())
    sign, log_det = np.linalg.slogdet(gram / lengths / lengths[:, None])
    return float(np.exp(log_det / (2 * len(gram)))) if sign > 0 else 0.0


def best_rows(
    tiles: Floats, free: Floats, gram: Floats, rule: int, count: int, one_a_tile: bool = False
) -> Positions:
    """The next `count` rows of a pool, given M. They are then no longer `free`."""
    assert tiles.shape[1] == len(gram)
    assert 0 < count <= np.count_nonzero(free[:: LANES if one_a_tile else 1])
    picks = np.empty(count, dtype=np.intp)
    inverse = np.ascontiguousarray(cholesky_inverse(np.linalg.cholesky(gram)))
    pick(tiles, free, inverse, gram.diagonal().copy(), rule, picks, one_a_tile)
    return picks


def count_unspanned(gram: Floats) -> int:
    return int(np.count_nonzero(np.linalg.eigvalsh(gram) < 100 * RIDGE))


def check_pool(pool: int | None, n_rows: int, width: int) -> None:
    if (n_rows if pool is None else min(pool, n_rows)) * width > MOST_HELD:
        raise PlmxError(
            f"With pool={pool}, the candidates' {width:,} columns would take more than "
            f"{MOST_HELD:,} numbers. Use a pool of at most {MOST_HELD // width:,} rows."
        )


def extend(
    features: Features,
    start: Positions,
    count: int,
    rule: int,
    pool: int | None,
    rng: np.random.Generator,
    on_rows: Callable[[int], object] | None = None,
) -> tuple[Positions, float]:
    """`count` rows in the order chosen, which begins with `start`, and their S-value.

    Until the rows span every column, the next is the one furthest from their span, as in a pivoted
    QR decomposition. Each step scores `pool` random rows, or with None all of them.
    """
    n_rows, width = features.block.n_rows, features.width
    exact = pool is None or pool >= n_rows
    check_pool(pool, n_rows, width)
    parts, done, taken = [start], len(start), marked(start, n_rows)
    gram = sum((own.T @ own for own in features.pieces(start)), RIDGE * np.eye(width))
    penalty = count * features.penalty
    n_unspanned = count_unspanned(gram + penalty)
    holds_all = False
    while done < count:
        if n_unspanned:
            rows = draw(rng, taken, done, max(_FIRST_POOL, 4 * width))
            own_rule, steps, n_unspanned = VOLUME, n_unspanned, 0
        elif exact:
            # The first of equal rows wins, and the table's order may well mean something.
            rows = rows if holds_all else rng.permutation(np.flatnonzero(~taken))
            # Starting afresh now and then clears the updates' rounding error, and lets Ctrl-C in.
            own_rule, steps = rule, min(done, max(256, 4 * width))
        else:
            assert pool is not None
            rows = draw(rng, taken, done, pool)
            # A new pool costs about as much as `width` steps.
            own_rule, steps = rule, max(pool // _OFFERED, min(width // 2, pool // 4), 1)
        if not holds_all:
            tiles, free = features.pool(rows)
            holds_all = exact and own_rule == rule
        picks = best_rows(tiles, free, gram + penalty, own_rule, min(steps, count - done))
        lines = tiles[picks // tiles.shape[2], :, picks % tiles.shape[2]]
        gram += lines.T @ lines
        parts.append(rows[picks])
        taken[parts[-1]], done = True, done + len(picks)
        if on_rows is not None:
            on_rows(len(picks))
    return np.concatenate(parts), s_value(gram)
