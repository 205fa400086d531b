"""(x - m(z))' V (x - m(z)) at a cost for each row that does not grow with a factor's levels.

A row has one level of each factor, so its products with V and with V m(z) are look-ups, and
m(z)' V m(z) is one more curve to interpolate. Numeric columns are left out of that, since one may
follow z so closely that the terms would cancel.
"""

from dataclasses import replace

import numpy as np

from plmx.arrays import Axes, Floats, Positions
from plmx.design.matrix import Design, key_positions
from plmx.linalg import quadratic_forms
from plmx.solvers.curve import Estimate, KernelCurve

# With fewer levels than this, it is as fast to write them out.
LEAST_LEVELS = 32


class LevelVariances:
    """`covariance` is that of the slopes of the curve's columns `kept`."""

    def __init__(self, curve: KernelCurve, kept: Positions, covariance: Floats) -> None:
        keys = curve.sample.keys
        coded = np.array([bool(keys[j][1]) for j in kept])
        self._curve, self._numeric, self._levels = curve, kept[~coded], kept[coded]
        self._numeric_keys = [keys[j] for j in self._numeric]
        self._level_keys = [keys[j] for j in self._levels]
        self._among_numeric = covariance[np.ix_(~coded, ~coded)]
        # A last level of zeros stands for those with no slope.
        self._between = np.pad(covariance[np.ix_(~coded, coded)], [(0, 0), (0, 1)])
        self._among_levels = np.pad(covariance[np.ix_(coded, coded)], (0, 1))

    def at(self, design: Design, z: Axes) -> tuple[Estimate, Floats]:
        """The estimate without its columns, and the form. The design has no `value`."""
        n_numeric, n_levels = len(self._numeric), len(self._levels)
        level = key_positions(design.keys, self._level_keys)[design.index] % (n_levels + 1)
        n_shared = 5 + 2 * n_numeric
        picks = [*range(n_shared), *(n_shared + level)]
        lines = self._curve.looked_up("level variances", self._lines, z, picks)
        own, (form,), fitted, between, among = np.split(lines, [4, 5, 5 + n_numeric, n_shared])
        x = design.expanded(self._numeric_keys) - fitted
        between = self._between[:, level].sum(axis=1) - between
        form += quadratic_forms(self._among_numeric, x) + 2 * np.sum(x * between, axis=0)
        form += self._among_levels[level[:, None], level].sum(axis=(0, 1)) - 2 * among.sum(axis=0)
        return Estimate.from_lines(own), form

    def _lines(self, local: Estimate) -> Floats:
        levels = np.pad(local.fitted[self._levels], [(0, 1), (0, 0)])
        among = self._among_levels @ levels
        return np.vstack(
            [
                replace(local, fitted=local.fitted[:0]).lines(),
                np.sum(levels * among, axis=0),
                local.fitted[self._numeric],
                self._between @ levels,
                among,
            ]
        )
