"""P-splines: evenly spaced B-splines with a difference penalty (Eilers and Marx, 1996)."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import BSpline

from plmx.bases.basis import Basis, BasisKind, Request
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines
from plmx.errors import PlmxError


class PSpline(BasisKind):
    """`bs="ps"`. `m=c(2, d)` penalises differences of order d."""

    least_size = 4
    takes_order = True

    def build(self, request: Request, sites: Sequence[Sites]) -> Basis:
        degree, difference = (request.order or (2,))[0] + 1, (request.order or (2,))[-1]
        knots = request.every_knot(extra=4)
        full = knots is not None or len(sites[0].distinct) <= request.count
        if knots is None:
            low, high = sites[0].ends if request.ends is None else request.ends
            n_pieces = request.size - 3 if request.size else request.room - 1
            # The range is widened by a thousandth at each end, as in mgcv.
            shares = np.arange(-3, n_pieces + 4) / n_pieces * 1.002 - 0.001
            knots = low + (high - low) * shares
        size = len(knots) - 4
        if degree != 3 or not 1 <= difference < size or size < 4:
            raise PlmxError(
                f"{request.term} must be cubic, with 8 or more knots if they are given: write "
                "m = c(2, d) for a penalty on differences of an order d from 1 to k - 1."
            )
        raw = Splines(knots[3:-3])
        map = raw.through(BSpline.design_matrix(raw.nodes(), knots, 3).toarray())
        null = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, size), difference - 1)
        root = np.diff(np.eye(size), difference, axis=0)
        return Basis(raw, map, root, null, request.knots is None, full)
