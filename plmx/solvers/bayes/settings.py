"""What the user chose or fixed."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats
from plmx.design.correlation import Detail
from plmx.design.warp import Warp
from plmx.solvers.bayes.ascent import Search
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.ridge import LEAST_RATIO, MOST_RATIO

# The limits of a length scale, as shares of its axis's spread and of its range.
_SHORTEST, _LONGEST = 1e-5, 1e3


def spreads(points: Floats) -> Floats:
    """Each axis's standard deviation, held down where outliers inflate it. 1 if it is constant."""
    ordered = np.sort(points)
    cut = points.shape[1] // 10
    bulk, span = ordered[:, -1 - cut] - ordered[:, cut], ordered[:, -1] - ordered[:, 0]
    # In units of a power of two near the range, so that no square underflows.
    unit = np.ldexp(1.0, np.frexp(span)[1])
    sd = unit * (points / unit[:, None]).std(axis=1)
    return np.where(span > 0, np.where(bulk > 0, np.minimum(sd, bulk), sd), 1)


@dataclass(frozen=True, slots=True)
class Settings:
    """`smoothness` lists the values of nu to try. What is None is chosen by the evidence.

    `published_knots` asks for the published rule in place of farthest points. `max_knots` is
    `n_knots` if that is given. `most_ratio` limits a ratio that the evidence chooses.
    `warp` and `detail` are as given, or say whether the evidence may choose one.
    `frees_all` is False in a model from a file of format 1. A column's shape then gets a flat prior
    only if its own likeness to f is significant.
    """

    smoothness: tuple[float, ...]
    length_scale: Floats | None
    ratio: float | None
    knots: Floats | None
    n_knots: int | None
    published_knots: bool
    max_knots: int
    prior: Prior
    max_iter: int
    seed: int
    most_ratio: float = np.inf
    warp: Warp | bool = False
    detail: Detail | bool = False
    frees_all: bool = True

    @property
    def given_warp(self) -> Warp | None:
        return self.warp if isinstance(self.warp, Warp) else None

    @property
    def shapes_kernel(self) -> bool:
        """Whether nothing is fixed whose meaning a warp or a second scale would change."""
        fixed = (self.length_scale, self.ratio, self.prior.covariance)
        return self.grows_knots and all(own is None for own in fixed)

    @property
    def fixes_basis(self) -> bool:
        return len(self.smoothness) == 1 and not (self.length_scale is None or self.knots is None)

    @property
    def grows_knots(self) -> bool:
        return self.knots is None and not self.published_knots

    def log_ratios(self, mean_weight: float) -> tuple[float, float]:
        if self.ratio is not None:
            return float(np.log(self.ratio)), float(np.log(self.ratio))
        most = min(MOST_RATIO / mean_weight, self.most_ratio)
        return float(np.log(min(LEAST_RATIO / mean_weight, most))), float(np.log(most))

    def search(self, points: Floats, mean_weight: float) -> Search:
        """A constant axis says nothing of its length scale, which is held at 1."""
        span = np.ptp(points, axis=1)
        bounds = np.where(span > 0, [_SHORTEST * spreads(points), _LONGEST * span], 1.0)
        if self.length_scale is not None:
            bounds[:] = self.length_scale
        lower, upper = np.column_stack([np.log(bounds), self.log_ratios(mean_weight)])
        return Search(lower, upper, self.max_iter)
