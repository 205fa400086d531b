"""The residual sum of squares beside a factor of many levels, without the slopes' matrix.

Forming that costs the square of the levels at each node. Conjugate gradients need only its products
with a vector, and few of them, because smoothing takes little from the rows' own cross-product.
"""

import numpy as np

from plmx.arrays import Floats
from plmx.design.matrix import rekeyed
from plmx.linalg import diagonal_run, ridge_solve, run_times
from plmx.solvers.robinson import Regression
from plmx.summaries.nodes import Nodes
from plmx.summaries.samples import Sample

_LEAST_SLOPES = 400
_MOST_STEPS = 20
# The steps end when they promise to gain less than this share.
_TOLERANCE = 1e-14


class WideRSS:
    """For one search. Once it has failed, as where levels follow z, it does not try again."""

    def __init__(self, sample: Sample, regression: Regression) -> None:
        self._regression, self._solved = regression, None
        if len(active := regression.active) >= _LEAST_SLOPES:
            self._gram = rekeyed(sample.gram.matrix, sample.gram.keys, sample.keys, n_axes=2)
            self._run, inner = diagonal_run(self._gram), self._gram[np.ix_(active, active)]
            self._solved = ridge_solve(inner, np.zeros(len(active)), diagonal_run(inner))

    @property
    def is_usable(self) -> bool:
        return self._solved is not None

    def at(self, nodes: Nodes, fitted: Floats) -> float | None:
        """What `Regression.solve` would find, or None if that must be asked."""
        assert self._solved is not None
        active, inverse, values = self._regression.active, self._solved[0], nodes.values[1:]

        def times(line: Floats) -> Floats:
            curve = line @ fitted
            left = fitted @ (line @ values - nodes.mass * curve)
            return run_times(self._gram, self._run, line) - left - values @ curve

        direction = np.zeros(len(fitted))
        first = times(np.append(1.0, direction[1:]))
        rss, residual, before = float(first[0]), first[active], np.inf
        for _ in range(_MOST_STEPS):
            if self._regression.is_nearly_exact(rss):
                break
            step = inverse.times(residual)
            if (gain := float(residual @ step)) <= _TOLERANCE * rss:
                return rss
            direction[active] = step + gain / before * direction[active]
            moved = times(direction)[active]
            if not (bend := float(direction[active] @ moved)) > 0:
                break
            rss, residual, before = rss - gain * (gain / bend), residual - gain / bend * moved, gain
        self._solved = None
        return None
