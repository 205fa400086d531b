"""The truncated cubic basis, with a ridge penalty."""

from collections.abc import Sequence

import numpy as np

from plmx.bases.basis import Basis, BasisKind, Request
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines


class TruncatedCubic(BasisKind):
    """`bs="trunc"`: 1, u, u^2, u^3 and (u - knot)^3 past each of k - 4 knots.

    u is the variable scaled to [0, 1], and the knots are at evenly spaced quantiles: the quartiles,
    by default. All but the first two coefficients are penalised.
    """

    least_size = 4
    fixed_size = 7

    def build(self, request: Request, sites: Sequence[Sites]) -> Basis:
        knots = request.every_knot(extra=-2)
        if knots is None and request.ends is not None:
            knots = np.linspace(*request.ends, request.count - 2)
        elif knots is None:
            inner = np.quantile(sites[0].ordered, np.linspace(0, 1, request.count - 2)[1:-1])
            knots = Sites.of(inner, *sites[0].ends).distinct
        raw = Splines(knots)
        u, cuts = ((own - knots[0]) / np.ptp(knots) for own in (raw.nodes(), knots[1:-1]))
        values = np.hstack(
            [np.vander(u, 4, increasing=True), np.maximum(u[:, None] - cuts, 0) ** 3]
        )
        # The powers are all but collinear, which would hide from a search how much each adds. Any
        # rotation keeps the ridge, and any multiple of 1 and u may be taken off.
        line, rest = values[:, :2], values[:, 2:]
        rest = rest - line @ np.linalg.lstsq(line, rest)[0]
        shapes, sizes, _ = np.linalg.svd(rest, full_matrices=False)
        root = np.eye(raw.size)[2:] / np.maximum(sizes, 1e-13 * sizes[0])[:, None]
        map = raw.through(np.hstack([line, shapes]))
        return Basis(raw, map, root, np.eye(raw.size, 2), request.knots is None, True)
