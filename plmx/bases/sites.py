"""Where a variable's values lie, and the rules that place knots among them."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np

from plmx._ext.blend import write_blend
from plmx.arrays import Floats

# Values this share of the spread apart differ by rounding alone, as 0.3 and 0.1 + 0.2 do.
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Sites:
    """A sample of a variable: as drawn, sorted, and as `distinct` values with the full range."""

    sample: Floats
    ordered: Floats
    distinct: Floats
    # The only knots that a summary of the rows can serve exactly, if there are such.
    allowed: Floats | None = None
    _blends: dict[float, Floats] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, sample: Floats, low: float, high: float) -> "Sites":
        values = np.concatenate([[low], sample, [high]])
        (ordered := values[1:-1]).sort()
        values = values[np.append(True, values[1:] != values[:-1])]
        quarter, gaps = (len(values) - 1) // 4, values[1:] - values[:-1]
        least = _ROUNDING * (values[-1 - quarter] - values[quarter])
        widest = np.spacing(max(abs(values[0]), abs(values[-1])))
        close = np.flatnonzero(gaps <= max(least, 16 * widest)) + 1
        close = close[gaps[close - 1] <= np.maximum(least, 16 * np.spacing(np.abs(values[close])))]
        distinct = np.delete(values, close) if len(close) else values
        distinct[-1] = high
        return cls(sample, ordered, distinct)

    @property
    def ends(self) -> tuple[float, float]:
        """The range, which is given some width if the variable is constant."""
        low, high = self.distinct[[0, -1]]
        return low, high if high > low else low + max(1.0, abs(low))

    def every_value(self) -> Floats:
        return self.distinct if len(self.distinct) > 1 else np.array(self.ends)

    def quantile_knots(self, count: int) -> Floats:
        """Evenly spaced quantiles of the distinct values, or all of those if they are fewer."""
        if len(self.distinct) <= count:
            return self.every_value()
        ranks = np.arange(len(self.distinct))
        return self._snapped(np.interp(np.linspace(0, ranks[-1], count), ranks, self.distinct))

    def blend(self, even: float = 0.5) -> Floats:
        """At each distinct value, the mean of the empirical and a uniform distribution function.

        The uniform half reaches knots into long tails. A gap counts in it for at most a tenth of
        all the rest, so that wild values do not stretch it. `even` is that half's weight.
        """
        if even not in self._blends:
            self._blends[even] = self._blend(even)
        return self._blends[even]

    def _blend(self, even: float) -> Floats:
        gaps, widest = np.diff(self.distinct), np.inf
        if len(gaps) >= 20:
            # Each gap from the first that dwarfs all smaller ones together is a wild one.
            gaps.partition(top := ceil(0.9 * len(gaps)))
            longest = np.sort(gaps[top:])
            below = np.cumsum(np.append(gaps[:top].sum(), longest[:-1]))
            if (wild := longest > below / 4).any():
                widest = below[wild.argmax()] / 10
        # Many ties at one value need no more knots than a few do.
        blend, most_rows = np.empty(len(self.distinct)), max(1.0, len(self.ordered) / 32)
        write_blend(self.distinct, self.ordered, most_rows, widest, even, blend)
        return blend

    def blended_knots(self, count: int, even: float = 0.5) -> Floats:
        """Even steps of the blend, or every distinct value if they are fewer."""
        if len(self.distinct) <= count:
            return self._snapped(self.every_value())
        blend = self.blend(even)
        steps = np.linspace(0, blend[-1], count)
        # No gap needs two knots, so those that would share one go to its ends.
        gap = np.clip(np.searchsorted(blend, steps), 1, len(blend) - 1)
        knots = np.interp(steps, blend, self.distinct)
        crowded = np.searchsorted(gap[1:-1], gap, "right") - np.searchsorted(gap[1:-1], gap) > 1
        crowded |= self.distinct[gap] - self.distinct[gap - 1] > np.ptp(self.ends) / 4
        ends = [self.distinct[gap[crowded] - 1], self.distinct[gap[crowded]]]
        return self._snapped(np.unique(np.concatenate([knots[~crowded], *ends, self.ends])))

    def _snapped(self, knots: Floats) -> Floats:
        # A summary with a knot at every value serves any knots.
        if self.allowed is None or len(self.allowed) >= len(self.distinct):
            return knots
        places = np.interp(knots, self.allowed, np.arange(len(self.allowed)))
        return self.allowed[np.unique(np.round(places).astype(np.intp))]

    def dyadic_knots(self, count: int) -> Floats:
        """About `count` knots as dense as the blend, each at a multiple of a power of two.

        Two samples of like data, or of a range and its extension, then share most of their knots.
        """
        if len(self.distinct) <= count:
            return self.every_value()
        knots, blend = np.array(self.ends), self.blend()
        while True:
            wide = np.diff(np.interp(knots, self.distinct, blend)) > 1.5 / count
            starts, stops = knots[:-1][wide], knots[1:][wide]
            # A cell is cut at the roundest number within the middle of its share.
            shares = np.interp([starts, stops], self.distinct, blend)
            middles = np.array([[0.75, 0.25], [0.25, 0.75]]) @ shares
            cuts = _roundest(*np.interp(middles, blend, self.distinct))
            cuts = cuts[np.minimum(cuts - starts, stops - cuts) > 16 * np.spacing(np.abs(cuts))]
            if not len(cuts) or len(knots) > 2 * count:
                return knots
            knots = np.union1d(knots, cuts)


def _roundest(low: Floats, high: Floats) -> Floats:
    """In each interval, the multiple of the largest power of two."""
    step = np.ldexp(1.0, np.frexp(high - low)[1])
    coarse, fine = (np.ceil(low / own) * own for own in (step, step / 2))
    return np.where(coarse <= high, coarse, fine)
