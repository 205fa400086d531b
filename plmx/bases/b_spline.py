"""Cubic B-splines on knots that follow the data, with the integrated squared second derivative."""

from collections.abc import Sequence

import numpy as np

from plmx.bases.basis import Basis, BasisKind, Request
from plmx.bases.cubic import NaturalCubic
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines


class BSpline(BasisKind):
    """`bs="bspline"`: k functions on k - 2 blended knots, with no condition at the ends."""

    least_size = 4

    def build(self, request: Request, sites: Sequence[Sites]) -> Basis:
        knots, count = request.every_knot(extra=-2), max(request.count, 4)
        full = knots is not None
        if knots is None and request.ends is not None:
            knots = np.linspace(min(request.ends), max(request.ends), count - 2)
        elif knots is None:
            if request.count < 4 or len(sites[0].distinct) <= count:
                # These have one function for each value, where B-splines would have two too many.
                return NaturalCubic().build(request, sites)
            knots = sites[0].blended_knots(count - 2)
        raw = Splines(knots)
        null = np.vander(raw.nodes() - knots[len(knots) // 2], 2, increasing=True)
        return Basis(raw, np.eye(raw.size), raw.roughness(), null, request.knots is None, full)
