"""Rows at one point, for which a function of the point need be evaluated only once."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from plmx.arrays import Floats

# Ties are sought if there is one among this many rows, and used if they leave this share.
_PROBES, _MOST_DISTINCT = 1024, 0.75

Lines = TypeVar("Lines", Floats, csr_array)


@dataclass(frozen=True, slots=True)
class Ties:
    """The distinct `points`, with the `roots` of their total weights.

    `members` has orthonormal columns, one a point. It takes f times these roots to f times the
    roots of the rows' weights. It is None if ties are few, and then each row is a point.
    """

    points: Floats
    roots: Floats
    members: csr_array | None = None

    @classmethod
    def of(cls, points: Floats, roots: Floats) -> "Ties":
        n_rows = len(roots)
        if np.diff(np.sort(points[0, :_PROBES])).all():
            return cls(points, roots)
        codes = np.zeros(n_rows, np.intp)
        for axis in points:
            own, values = pd.factorize(axis)
            codes, seen = pd.factorize(codes * len(values) + own)
            if len(seen) > _MOST_DISTINCT * n_rows:
                return cls(points, roots)
        distinct, totals = np.empty((len(points), len(seen))), np.sqrt(np.bincount(codes, roots**2))
        distinct[:, codes] = points
        members = csr_array((roots / totals[codes], codes, np.arange(n_rows + 1)))
        return cls(distinct, totals, members)

    def gathered(self, lines: Lines) -> Lines:
        """Lines over the points, whose products with f are those of these lines over the rows."""
        return lines if self.members is None else lines @ self.members

    def spread(self, lines: Floats) -> Floats:
        return lines if self.members is None else lines @ self.members.T
