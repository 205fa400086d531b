"""Draws in the long tails of a surface's axes, so that a length scale can grow along them."""

from dataclasses import dataclass

import numpy as np

from plmx.arrays import Floats

# An axis is skewed if it reaches this many times further on one side of its median, and has two
# long tails if both reach this many interquartile ranges.
_SKEW, _REACH = 6.0, 5.0
_NEAR, _LEAST_VALUES, _LEAST_WIDTH = 8.0, 20, 1e-120


@dataclass(frozen=True, slots=True)
class Warp:
    """Takes u to width asinh((u - centre)/width). An axis whose `width` is 0 stays as it is."""

    centre: Floats
    width: Floats

    @classmethod
    def of(cls, points: Floats) -> "Warp | None":
        """One that evens out the axes with long tails, if there are any."""
        centre, width = np.array([_evening(np.unique(own)) for own in points]).T.copy()
        width[width < _LEAST_WIDTH] = 0.0
        return cls(centre, width) if width.any() else None

    def __call__(self, points: Floats) -> Floats:
        warped = points.copy()
        for axis in np.flatnonzero(self.width):
            width = self.width[axis]
            warped[axis] = width * np.arcsinh((points[axis] - self.centre[axis]) / width)
        return warped

    def slope(self, values: Floats, axis: int) -> Floats | float:
        width = self.width[axis]
        return width / np.hypot(width, values - self.centre[axis]) if width else 1.0


def _evening(values: Floats) -> tuple[float, float]:
    """The centre and width for an axis with these distinct values, which are in order."""
    if (count := len(values)) < _LEAST_VALUES:
        return 0.0, 0.0
    first, median, third = values[[count // 4, count // 2, 3 * count // 4]]
    short, long = sorted([median - values[0], values[-1] - median])
    if short > _REACH * (third - first):
        return median, (third - first) / 2
    if long < _SKEW * short:
        return 0.0, 0.0
    # In the log of the distance from this far past the short end, the median lies midway.
    gap = short * max(short / (long - short), 1e-6)
    end, side = (values[0], 1.0) if median - values[0] == short else (values[-1], -1.0)
    # Powers and logs of a variable are steepest at zero, so that is the centre if it is near.
    gap = side * end if gap / _NEAR < side * end < gap * _NEAR else gap
    return end - side * gap, gap / 4
