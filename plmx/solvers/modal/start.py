"""A start that outliers cannot move: an S-estimate with Tukey's bisquare, and its scale."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from plmx._ext.modal_sums import bisquare_cutoff
from plmx.arrays import Floats
from plmx.bases.rows import RowSums
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.solvers.modal.surface import Surface, prior_of

# At this cutoff a mean rho of one half gives the standard deviation of normal errors.
_CUTOFF = 1.5476
_CENTRAL_SHARE = 0.6
_MOST_STEPS = 40
# No row counts for more than this many of median weight.
_HEAVIEST = 10.0
# Rejected rows keep a trace of weight, so that a level with no others is drawn to one of its own.
_TRACE = 1e-6


@dataclass(frozen=True, slots=True)
class Start:
    coefficients: Floats
    scale: float


def middle(values: Floats) -> float:
    """The median, without the checks that make NumPy's slow on a sample."""
    half = len(values) // 2
    ordered = np.partition(values, half)
    return float(ordered[half] if len(values) % 2 else (ordered[half] + ordered[:half].max()) / 2)


@dataclass(frozen=True, eq=False)
class Spread:
    """Where the linear part's numeric variables lie: each with its median and its MAD.

    Dummies, which have no middle to be far from, are left out.
    """

    slots: tuple[int, ...]
    medians: Floats
    mads: Floats

    @classmethod
    def of(cls, plan: Plan, sample: Block) -> "Spread":
        used = {slot for term in (*plan.linear, plan.bys) for slot in term if slot is not None}
        found = {}
        for slot in sorted(used - sample.tally.levels.keys()):
            (x,), (low, high) = sample.numbers([slot]), sample.tally.ranges[:, slot]
            median = middle(x)
            if (mad := middle(np.abs(x - median))) and ((x > low) & (x < high)).any():
                found[slot] = median, mad
        medians, mads = np.reshape(list(found.values()), (-1, 2)).T
        return cls(tuple(found), medians, mads)

    def squared_distances(self, block: Block) -> Floats:
        total = np.zeros(block.n_rows)
        for x, median, mad in zip(block.numbers(self.slots), self.medians, self.mads, strict=True):
            total += np.square(np.minimum(np.abs(x - median), 1e100 * mad) / mad)
        return total

    def reach(self, ranges: Floats) -> float:
        """The most MADs that any value lies from its median."""
        return float(np.max(np.abs(ranges[:, self.slots] - self.medians) / self.mads, initial=0.0))


def least_scale(y: Floats, rounding: float) -> float:
    """For tied responses, the median gap between distinct ones. Otherwise just above rounding.

    A smaller scale would see only the commonest value of a rounded response. Without ties the gaps
    say nothing of the noise, and are far larger than it when the signal is strong.
    """
    gaps = np.diff(np.sort(y))
    gaps = gaps[gaps > 16 * rounding]
    tied = 0 < len(gaps) < 0.75 * (len(y) - 1)
    return max(middle(gaps) if tied else 0.0, 1e3 * rounding)


def robust_start(surface: Surface, sample: Block, spread: Spread, least: float) -> Start:
    """Refine two least-absolute-deviations fits, and keep the one with the smaller scale.

    One uses all the rows. The other uses those nearest the middle of x, so that rows with high
    leverage cannot hold both.
    """
    fitter = _Fitter(surface, sample, least)
    weights = [fitter.prior]
    if spread.slots:
        distances = spread.squared_distances(sample)
        rank = int(_CENTRAL_SHARE * sample.n_rows)
        edge = max(np.partition(distances, rank)[rank] * (1 + 1e-9), 1.0)
        far = 1e-4 * edge / np.maximum(distances, edge)
        weights.append(fitter.prior * np.where(distances <= edge, 1.0, far))
    starts = [fitter.refined(fitter.least_deviations(own)) for own in weights]
    return starts[starts[-1].scale < starts[0].scale * (1 - 1e-9)]


class _Fitter:
    """Reweighted least squares on a sample, whose design is prepared once."""

    def __init__(self, surface: Surface, sample: Block, least: float) -> None:
        self._surface, self._coordinates, self._least = surface, surface.coordinates, least
        layout, self._size = surface.coordinates.layout, len(surface.gram)
        self._rows, prior = layout.rows(sample), prior_of(sample)
        # A few rows with most of the weight would be the majority that the start must follow.
        self.prior = np.minimum(prior, _HEAVIEST * middle(prior))
        self._y = sample.response(layout.plan.offsets) - surface.level
        # A fit can pass through any P rows, so the P heaviest say nothing of the scale.
        target = np.sort(self.prior)[: max(sample.n_rows - self._size, 1)].sum() / 2
        self._cutoff = partial(
            bisquare_cutoff, prior=self.prior, target=target, least=_CUTOFF * least
        )

    def _residuals(self, coefficients: Floats) -> Floats:
        return self._y - self._rows.times(self._coordinates.raw(coefficients))[0]

    def _step(self, weights: Floats, residuals: Floats) -> Floats:
        sums = RowSums(self._rows.size, 1)
        sums.add(self._rows, weights, [weights * residuals])
        factored = self._surface.factored(self._surface.matrix(sums))
        return factored.solve(self._coordinates.lines(sums.vectors[0]))

    def least_deviations(self, prior: Floats) -> Floats:
        """Begins at the median response, since least squares may be arbitrarily far off."""
        coefficients, residuals, before = np.zeros(self._size), self._y, np.inf
        for count in range(_MOST_STEPS):
            sizes = np.abs(residuals)
            typical = max(middle(sizes), self._least)
            if count > 2 and typical > 0.97 * before:
                break
            weights = prior * (typical / np.maximum(sizes, 0.3 * typical))
            coefficients = coefficients + self._step(weights, residuals)
            residuals, before = self._residuals(coefficients), typical
        return coefficients

    def refined(self, coefficients: Floats) -> Start:
        residuals = self._residuals(coefficients)
        cutoff = self._cutoff(residuals, start=2 * middle(np.abs(residuals)))
        # Of two rows that lie equally far off, the one away from the response's long tail wins.
        lean = -0.2 * np.sign(self._y.sum())
        for count in range(_MOST_STEPS):
            squares = np.square(np.minimum(np.abs(residuals), 1e100 * cutoff) / cutoff)
            trace = (_TRACE + _TRACE * lean * np.sign(residuals)) / (1 + squares)
            weights = self.prior * (np.square(np.maximum(1 - squares, 0.0)) + trace)
            coefficients = coefficients + self._step(weights, residuals)
            residuals, before = self._residuals(coefficients), cutoff
            cutoff = self._cutoff(residuals, start=cutoff)
            if count > 2 and cutoff > 0.999 * before:
                break
        return Start(coefficients, cutoff / _CUTOFF)
