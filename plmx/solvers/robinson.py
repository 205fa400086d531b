"""Robinson's (1988) estimator: regress y - m_y(z) on x - m_x(z).

With v = [y, x] and A = sum w (v - m(z))(v - m(z))', the slopes are Axx^-1 Axy. The contrast
c = (1, -slopes) gives the residual sum of squares c'Ac and the curve g(z) = c'm(z).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrs

from plmx.arrays import Floats, Positions
from plmx.design.contrasts import slope_names
from plmx.design.matrix import RESPONSE, Key, axis_keys, key_positions, key_union, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.formula.expressions import is_invertible
from plmx.linalg import ordered_cholesky
from plmx.solvers.curve import KernelCurve
from plmx.solvers.local_fit import LocalFit
from plmx.summaries.gram import Gram
from plmx.summaries.samples import Sample

# A residual sum of squares under this share of the column's own is rounding error.
_ALIASED = 1e-12
_EXACT_FIT = 1e-14
# At this share, it still has three digits.
_THREE_DIGITS = 2e-13


@dataclass(frozen=True, slots=True)
class Slopes:
    """`kept` are the positions in v with a slope, and `factor` is the Cholesky factor of Axx."""

    kept: Positions
    contrast: Floats
    factor: Floats
    rss: float


@dataclass(frozen=True, slots=True)
class Regression:
    """The columns of v that can have a slope, whatever the bandwidth.

    `floor` is the residual sum of squares at which each counts as aliased, and `least_rss` is
    the same for the response.
    """

    active: Positions
    floor: Floats
    least_rss: float

    @classmethod
    def of(
        cls, gram: Gram, keys: tuple[Key, ...], wanted: Sequence[Key], n_axes: int
    ) -> "Regression":
        """Leave out each wanted column that a line in z and the earlier columns explain."""
        candidates = (*axis_keys(n_axes), *wanted)
        floor = _ALIASED * rekeyed(gram.matrix.diagonal(), gram.keys, candidates)
        centred = gram.centred()
        kept, _ = ordered_cholesky(rekeyed(centred, gram.keys, candidates, n_axes=2), floor)
        kept = kept[kept >= n_axes]
        response = gram.keys.index(RESPONSE)
        active = key_positions((candidates[j] for j in kept), keys)
        return cls(active, floor[kept], _EXACT_FIT * max(centred[response, response], 0.0))

    def is_nearly_exact(self, rss: float) -> bool:
        """Whether residuals are too small, beside the response, to compare fits by."""
        return rss < 1e8 * self.least_rss

    def solve(self, residual_gram: Floats, scale: float = 1.0) -> Slopes:
        """`scale` is the typical size of any extra weights in the cross-product."""
        inner = residual_gram.take(self.active, 0).take(self.active, 1)
        found, factor = ordered_cholesky(inner, scale * self.floor)
        kept = self.active[found]
        contrast = np.zeros(len(residual_gram))
        contrast[0] = 1.0
        if len(kept):
            contrast[kept] = -dpotrs(factor, residual_gram[kept, 0], lower=True)[0]
        rss = float(residual_gram[0] @ contrast)
        return Slopes(kept, contrast, factor, max(rss, scale * self.least_rss))


def free_keys(plan: Plan, tally: Tally) -> list[Key]:
    """The coefficients, less those of terms that are functions of z and so belong to the curve."""
    axes = [plan.variables[slot] for slot in plan.smooths[0]]
    columns = {axis.columns[0] for axis in axes if is_invertible(axis.expression)}
    spanned = {
        position
        for position, term in enumerate(plan.terms.linear)
        if all(own in axes or columns.issuperset(own.columns) for own in term.variables)
    }
    return [key for key in slope_names(plan, tally, True) if key[0] not in spanned]


def check_digits(sample: Sample, slopes: Slopes, wanted: Sequence[Key], plan: Plan) -> None:
    """Refuse a fit in which one huge value took the digits of a slope or of the residuals."""
    gram = sample.gram
    squares = rekeyed(gram.matrix.diagonal(), gram.keys, sample.keys)
    lost = set(key_positions(wanted, sample.keys)) - {-1, *slopes.kept}
    if slopes.rss < _THREE_DIGITS * squares[0]:
        lost.add(0)
    # The rounding error in each slope, against its standard error.
    rounding = 1e-15 * (np.abs(slopes.contrast) @ np.sqrt(squares)) * np.sqrt(squares[slopes.kept])
    spread = np.sqrt(slopes.rss / gram.n_rows) * slopes.factor.diagonal()
    lost.update(slopes.kept[rounding > 0.25 * spread])
    mass = sample.site_values[0]
    for column in sorted(lost):
        shares = sample.site_values[1 + column] ** 2 / mass
        top = shares.argmax()
        typical = np.median(shares / mass) * gram.mass
        if shares[top] > 0.25 * squares[column] > 1e6 * typical > 0:
            term = sample.keys[column][0]
            label = plan.variables[0].label if column == 0 else plan.terms.linear[term].label
            value = sample.site_values[1 + column, top] / mass[top] + sample.shift[column]
            raise PlmxError(
                f"{label!r} reaches {value:.3g}, so far from its other values that too few digits "
                "are left for them. Remove such rows, or transform the column."
            )


@dataclass(frozen=True, slots=True)
class Partialled:
    """What is left of v once z is smoothed out. These add over blocks that are smoothed alone.

    `grams` holds sum w f^k (v - m)(v - m)' for k = 0, 2 and 4, where f is the density of z, or 1
    without density weights. `totals` is sum w m, `edf` is the trace of the smoother S, and
    `model_df` is close to that of 2S - S'S.
    """

    keys: tuple[Key, ...]
    grams: Floats
    totals: Floats
    edf: float
    model_df: float

    @classmethod
    def of(cls, curve: KernelCurve, local: LocalFit, density_weighted: bool) -> "Partialled":
        nodes, sample = curve.nodes, curve.sample
        grams = [nodes.residual_gram(local.fitted)] * 3
        if density_weighted:
            squared = curve.density(local.mass) ** 2
            grams[1:] = [nodes.residual_gram(local.fitted, own) for own in (squared, squared**2)]
        totals = local.fitted @ nodes.mass + sample.gram.mass * sample.shift
        edf = float(nodes.mass @ local.leverage)
        # S keeps a constant or a line whole. On the rest, tr S'S is near 2^(-q/2) tr S.
        n_axes = len(nodes.z)
        wiggle = max(edf - 1 - curve.degree * n_axes, 0.0)
        model_df = min(edf + (1 - 2 ** (-n_axes / 2)) * wiggle, max(edf, sample.sites.shape[1]))
        return cls(sample.keys, np.stack(grams, axis=-1), totals, edf, model_df)

    @property
    def plain(self) -> Floats:
        return self.grams[..., 0]

    def slopes(self, regression: Regression) -> Slopes:
        weighted, plain = self.grams[..., 1].diagonal(), self.plain.diagonal()
        ratios = weighted[plain > 0] / plain[plain > 0]
        return regression.solve(self.grams[..., 1], np.median(ratios) if len(ratios) else 1.0)

    def merge(self, other: "Partialled") -> "Partialled":
        keys = key_union(self.keys, other.keys)
        return Partialled(
            keys,
            rekeyed(self.grams, self.keys, keys, 2) + rekeyed(other.grams, other.keys, keys, 2),
            rekeyed(self.totals, self.keys, keys) + rekeyed(other.totals, other.keys, keys),
            self.edf + other.edf,
            self.model_df + other.model_df,
        )
