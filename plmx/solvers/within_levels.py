"""The greedy rules beside a factor with many levels, at a cost that does not grow with those.

The levels are blocks, as in a designed experiment. Each gets the number of rows that the rule would
give it alone. The rule then fills those places, with M the information on the other columns that
is left once the levels are fitted. A row of weight w adds q q' to that, where q is its distance
from the mean of its level's chosen rows, times sqrt(w W / (w + W)) for their total weight W.
"""

from collections.abc import Callable

import numpy as np

from plmx._ext.row_choice import LANES, VARIANCE, VOLUME
from plmx.arrays import Codes, Floats, Positions
from plmx.solvers.greedy import RIDGE, best_rows, check_pool, count_unspanned, s_value
from plmx.solvers.row_pool import Features, marked, tiled


class WithinLevels:
    """The chosen rows' weight and mean in each level, and their cross-product about those means."""

    def __init__(self, features: Features, codes: Codes) -> None:
        self._features, self._codes = features, codes
        self._mass = np.zeros(codes.max() + 1)
        self._means = np.zeros((len(self._mass), features.width))
        self.gram = RIDGE * np.eye(features.width)

    def gains(self, rows: Positions) -> Floats:
        """The q of each row."""
        codes, scale = self._codes[rows], self._scale(rows)
        mass = self._mass[codes, None]
        lines = self._features.at(rows) - scale * self._means[codes]
        lines *= np.sqrt(mass / (mass + scale**2))
        return lines

    def add(self, rows: Positions) -> None:
        lines, scale = self._features.at(rows), self._scale(rows)
        levels, codes = np.unique(self._codes[rows], return_inverse=True)
        before, steps = self._mass[levels], np.zeros((len(levels), len(self.gram)))
        self._mass[levels] += np.bincount(codes, scale[:, 0] ** 2)
        lines = lines - scale * self._means[levels[codes]]
        np.add.at(steps, codes, scale * lines)
        steps /= self._mass[levels, None]
        self._means[levels] += steps
        lines -= scale * steps[codes]
        self.gram += lines.T @ lines + steps.T * before @ steps

    def _scale(self, rows: Positions) -> Floats:
        scale = self._features.scale
        return np.ones((len(rows), 1)) if scale is None else scale[rows, None]


def offers(
    codes: Codes, start: Positions, count: int, rule: int, rng: np.random.Generator
) -> Positions:
    """A line for each place after `start`, with LANES rows of one level that no other line has.

    Columns are orthogonal when the levels have rows in proportion to their sizes, and the variance
    is least in proportion to the roots of those. A level with few rows repeats them along a line.
    """
    sizes = np.bincount(codes)
    had = np.bincount(codes[start], minlength=len(sizes))
    rows = rng.permutation(np.flatnonzero(~marked(start, len(codes))))
    rows = rows[np.argsort(codes[rows].astype(np.min_scalar_type(len(sizes))), kind="stable")]
    levels, spare = codes[rows], sizes - had
    ranks = np.arange(len(rows)) - (np.cumsum(spare) - spare)[levels]
    # Sainte-Lague's divisors, with ties broken at random.
    divisors = ranks + (had + 0.5 + 1e-3 * rng.random(len(sizes)))[levels]
    turns = divisors / (np.sqrt(sizes) if rule == VARIANCE else sizes)[levels]
    places = np.argpartition(turns, count - len(start) - 1)[: count - len(start)]
    places = places[np.argsort(turns[places])]
    own = levels[places, None]
    quota = np.bincount(own[:, 0])[own]
    return rows[places[:, None] + quota * (np.arange(LANES) % (spare[own] // quota))]


def extend_within(
    features: Features,
    codes: Codes,
    start: Positions,
    count: int,
    rule: int,
    pool: int,
    rng: np.random.Generator,
    on_rows: Callable[[int], object] | None = None,
) -> tuple[Positions, float]:
    """As `extend`, from a `start` with a row of each level. The S-value is that within levels."""
    offered = np.empty((0, LANES), dtype=np.intp)
    if count > len(start):
        offered = offers(codes, start, count, rule, rng)
    if not features.width:
        return np.append(start, offered[:, 0]), 1.0
    check_pool(pool, offered.size, features.width)
    chosen, parts, penalty = WithinLevels(features, codes), [start], count * features.penalty
    chosen.add(start)
    spans, step = False, max(pool // LANES, 1)
    for first in range(0, len(offered), step):
        rows, gram = offered[first : first + step].ravel(), chosen.gram + penalty
        spans = spans or not count_unspanned(gram)
        tiles, free = tiled(iter([chosen.gains(rows)]), len(rows), features.width)
        picks = best_rows(tiles, free, gram, rule if spans else VOLUME, len(tiles), True)
        parts.append(rows[picks])
        chosen.add(parts[-1])
        if on_rows is not None:
            on_rows(len(picks))
    return np.concatenate(parts), s_value(chosen.gram)
