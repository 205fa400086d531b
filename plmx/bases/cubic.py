"""Cubic regression splines, whose coefficients are their values at the knots.

The penalty is the integral of the squared second derivative. See Wood (2017), Generalized Additive
Models, sections 5.3.1 and 5.3.2.
"""

from collections.abc import Sequence

import numpy as np

from plmx.arrays import Floats
from plmx.bases.basis import Basis, BasisKind, Request
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines


class NaturalCubic(BasisKind):
    """`bs="cr"`: straight beyond its first and last knots."""

    def build(self, request: Request, sites: Sequence[Sites]) -> Basis:
        knots, from_data, full = self._knots(request, sites[0])
        cyclic = self.cyclic and len(knots) > 2
        raw = Splines(knots, cyclic)
        curvatures = raw.at(knots[[0, -1]], 2)
        values = np.eye(len(knots) + 2, len(knots))
        null = np.vander(knots - knots[len(knots) // 2], 2, increasing=True)
        conditions = curvatures
        if cyclic:
            conditions = np.diff([raw.at(knots[[0, -1]], 1), curvatures], axis=1)[:, 0]
            values[:, 0] += values[:, -1]
            values, null = values[:, :-1], null[:-1, :1]
        conditions = conditions / np.abs(conditions).max(axis=1, keepdims=True)
        map = np.linalg.solve(np.vstack([raw.at(knots), conditions]), values)
        return Basis(raw, map, raw.roughness() @ map, null, from_data, full, by_value=True)

    def _knots(self, request: Request, sites: Sites) -> tuple[Floats, bool, bool]:
        """The knots, whether they came from the data, and whether there could be no more."""
        if (knots := request.every_knot()) is not None:
            return knots, False, True
        full = len(sites.distinct) <= request.count
        if request.size is not None and (request.ends is None or self.cyclic):
            return sites.quantile_knots(request.size), True, full
        if request.ends is not None and (request.size is not None or not full):
            return np.linspace(*request.ends, request.count), False, False
        return sites.blended_knots(request.room), True, full


class CyclicCubic(NaturalCubic):
    """`bs="cc"`: its two ends join, with equal values, slopes and curvatures."""

    cyclic = True
