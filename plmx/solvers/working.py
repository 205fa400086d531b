"""One pass of a generalised fit: the deviance and its derivatives at some coefficients."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from plmx.arrays import Floats
from plmx.bases.rows import QuadraticForm, RowSums
from plmx.data.columns import Factor, Label
from plmx.design.blocks import Block
from plmx.design.layout import Layout
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.families.discrete import NegativeBinomial
from plmx.families.family import Family, ResponseSums, total

# The best mean may lie on a bound, where its weight is infinite. A response on that bound is moved
# this share of the way to the average, which acts as a logarithmic barrier.
_BARRIER = 1e-6


@dataclass(frozen=True, slots=True)
class Response:
    """Reads a block's response and offsets. Of two labels, `success` counts as 1."""

    offsets: tuple[int, ...]
    success: Label = None

    @classmethod
    def of(cls, plan: Plan, tally: Tally) -> "Response":
        if 0 not in tally.levels:
            return cls(plan.offsets)
        labels = tally.levels[0].ordered()
        if len(labels) != 2:
            raise PlmxError(
                f"A binomial response needs two labels, and {plan.variables[0].label!r} has "
                f"{len(labels):,}: {', '.join(map(repr, labels[:5]))}{', ...' * (len(labels) > 5)}."
            )
        return cls(plan.offsets, labels[1])

    def values(self, block: Block) -> Floats:
        y = block.values[0]
        if not isinstance(y, Factor):
            return y
        return np.array([float(own == self.success) for own in y.labels.tolist()]).take(y.codes)

    def with_offsets(self, block: Block, predictor: Floats) -> Floats:
        return reduce(np.add, block.numbers(self.offsets), predictor)

    def sums(self, family: Family, block: Block) -> ResponseSums:
        parts = (family.sums(self.values(own), own.weights) for own in block.pieces(1 << 16))
        return reduce(ResponseSums.merge, parts)


@dataclass(frozen=True, slots=True)
class Predictor:
    """The linear predictor with these coefficients of a layout's raw columns."""

    layout: Layout
    coefficients: Floats


@dataclass(frozen=True, slots=True)
class Working:
    """`sums` holds the information, the score and the tilt. Its scalars go by `NAMES`."""

    sums: RowSums

    # `origin` is what the quadratic model adds to the deviance when all coefficients are zero.
    NAMES = ("deviance", "origin", "pearson", "skew", "in_theta", "in_theta_twice", "theta_tilt")

    def __getitem__(self, name: str) -> float:
        return float(self.sums.scalars[self.NAMES.index(name)])

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.sums.scalars).all())

    def merge(self, other: "Working") -> "Working":
        return Working(self.sums.merge(other.sums))


@dataclass(frozen=True, slots=True)
class WorkingPass:
    """Works at the predictor `at`, or with None at means near the responses.

    An `opening` pass takes the score about zero coefficients, since its predictor need not be one
    that the layout can give. With `form`, the pass finds the gradient of sum w r'(form)r.
    """

    layout: Layout
    family: Family
    response: Response
    average: float
    at: Predictor | None
    opening: bool = False
    observed: bool = True
    form: QuadraticForm | None = None

    def __call__(self, block: Block) -> Working:
        sums = RowSums(self.layout.size, 2, self.opening, len(Working.NAMES))
        with np.errstate(all="ignore"):
            for piece in self.layout.pieces(block):
                sums.scalars += self._add(piece, sums)
        return Working(sums)

    def _add(self, block: Block, sums: RowSums) -> Floats:
        family, y, prior = self.family, self.response.values(block), block.weights
        rows, leverage = self.layout.rows(block), None
        if self.at is None:
            predictor = family.link.of(family.first_means(y, prior, self.average))
            own = predictor - self.response.with_offsets(block, np.zeros(1))
        else:
            source = rows if self.at.layout is self.layout else self.at.layout.rows(block)
            own, *forms = source.times(self.at.coefficients, self.form)
            predictor, leverage = self.response.with_offsets(block, own), next(iter(forms), None)
        mean = family.link.mean(predictor)
        scalars = np.zeros(len(Working.NAMES))
        if not family.bounds[0] < mean.min() <= mean.max() < family.bounds[1]:
            return scalars + np.inf
        if (bound := family.reachable_bound) is not None:
            y = np.where(y == bound, bound + _BARRIER * (self.average - bound), y)
        scalars[0] = total(family.deviances(y, mean), prior)
        score, weights, change = family.derivatives(
            y, predictor, mean, self.observed, leverage is not None
        )
        if bound is not None and self.observed:
            nearness = (self.average - bound) / (mean - bound)
            weights = weights * (1 + _BARRIER * nearness)
            # A weight that the bound holds says nothing of smoothness, and would keep it moving.
            change = None if change is None else change / (1 + (nearness / 100) ** 2)
        if prior is not None:
            score, weights = score * prior, weights * prior
        if self.opening:
            pulled = score + weights * own
            scalars[1], score = (score + pulled) @ own, pulled
        vectors = [score]
        if change is not None and leverage is not None:
            vectors.append(change * leverage if prior is None else change * leverage * prior)
        sums.add(rows, weights, vectors)

        if not family.known_scale:
            residuals = y - mean
            scalars[2] = total(residuals**2 / family.variance(mean), prior)
            scalars[3] = np.sum(residuals * family.variance_bend(mean)[0])
        if isinstance(family, NegativeBinomial) and family.estimated and self.at is not None:
            scalars[4:6] = family.deviance_slopes(y, mean, prior)
            if leverage is not None:
                scalars[6] = (weights * family.information_growth(y, mean)) @ leverage
        return scalars


@dataclass(frozen=True, slots=True)
class Sums:
    """An array that merges by adding."""

    values: Floats

    def merge(self, other: "Sums") -> "Sums":
        return Sums(self.values + other.values)
