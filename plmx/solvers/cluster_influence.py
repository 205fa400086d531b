"""How far a clustered covariance can be trusted, for any estimator.

With few or unequal clusters, a sandwich is too small, since the fit follows each cluster, and
noisy, since a few clusters make most of it. Tests therefore use scores that are corrected for
leverage, and the degrees of freedom of the Wishart matrix that is as noisy as their sandwich.

The ideas are those of Bell and McCaffrey (2002), Survey Methodology 28, and for joint tests of
Pustejovsky and Tipton (2018), Journal of Business & Economic Statistics 36. Their corrections need
each cluster's cross-product. These need only its sum of rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from plmx.arrays import Floats

# Above this leverage a row or a cluster is fitted mostly by itself, and its residual says little.
MOST_LEVERAGE = 0.9
# Only this many clusters, the most influential, are corrected. Each of the rest matters too little.
_MOST_CLUSTERS = 500


@dataclass(frozen=True, slots=True)
class ClusterScores:
    """A line a cluster: its scores, and its weighted sum of design rows.

    `residuals` are the clusters' weighted mean residuals, and `masses` their total weights.
    """

    scores: Floats
    sums: Floats
    residuals: Floats
    masses: Floats
    counts: Floats

    @classmethod
    def of(
        cls, scores: Floats, sums: Floats, totals: Floats, masses: Floats, counts: Floats
    ) -> "ClusterScores":
        """`totals` are the weighted sums of residuals."""
        # The mean of a cluster that is all but weightless can be rounding error.
        masses = np.maximum(masses, 1e-14 * masses.max() + 1e-300)
        return cls(scores, sums, totals / masses, masses, counts)

    def moved(self, step: Floats) -> "ClusterScores":
        """After a step in the coefficients, as far as the clusters' means show."""
        change = self.sums @ step / self.masses
        scores = self.scores - self.sums * change[:, None]
        return replace(self, scores=scores, residuals=self.residuals - change)

    def leverages(self, inverse: Floats | None = None) -> Floats:
        """That of each cluster on its own mean. Whitened lines need no `inverse`."""
        lines = self.sums if inverse is None else self.sums @ inverse
        return np.einsum("ij,ij->i", lines, self.sums) / self.masses

    def left_out(self, leverages: Floats) -> Floats:
        """The scores, with each cluster's mean residual as in a fit to the other clusters.

        A curve can follow a cluster that lies in one place, and so hide its score. If the rows of
        each cluster share their predictors, this gives the jackknife's covariance.
        """
        scores = self.scores + self.sums * ((1 / room(leverages) - 1) * self.residuals)[:, None]
        # The usual factor G/(G - 1) is still to come, and the jackknife's is (G - 1)/G.
        return scores * (1 - 1 / len(scores))


def room(leverages: Floats) -> Floats:
    """The share of a residual's variance that the fit leaves."""
    return 1 - np.clip(leverages, 0.0, MOST_LEVERAGE)


@dataclass(frozen=True, slots=True)
class ClusterInfluence:
    """What each cluster adds to the error of some estimates, a line a cluster.

    That is `between` times its standardised mean residual, plus `within`. `shares` says how the
    variance within clusters should divide among them, and `reported` holds the lines whose
    squares make the reported covariance.
    """

    reported: Floats
    between: Floats
    within: Floats
    residuals: Floats
    shares: Floats

    @classmethod
    def of(
        cls,
        clusters: ClusterScores,
        leverages: Floats,
        edf: float,
        bread: Floats | None = None,
        reported: Floats | None = None,
    ) -> "ClusterInfluence":
        """`bread` takes scores to errors. `reported` are the sandwich's scores, if they differ."""
        reported = clusters.scores if reported is None else reported
        sizes, counts = clusters.masses / clusters.masses.sum(), clusters.counts
        # What the clusters' means leave of the edf is spent within clusters.
        spent = max(edf - leverages.sum() - 1, 0.0) / max(counts.sum() - len(counts), 1.0)
        own = np.arange(len(sizes))
        if len(own) > _MOST_CLUSTERS:
            squares = reported**2
            pull = squares @ (1 / np.maximum(squares.sum(axis=0), 1e-300))
            own = np.argpartition(pull + leverages + sizes, -_MOST_CLUSTERS)[-_MOST_CLUSTERS:]
        sums, residuals, sizes = clusters.sums[own], clusters.residuals[own], sizes[own]
        within = clusters.scores[own] - sums * residuals[:, None]
        within /= np.sqrt(room(sizes + spent * (1 - sizes)))[:, None]
        residuals = residuals / np.sqrt(room(leverages[own]))
        spreads, shares = _spreads(residuals, sizes), sizes * (1 - 1 / counts[own])
        lines = reported[own], sums * spreads[:, None], within
        first, second, third = lines if bread is None else (part @ bread for part in lines)
        standardised = residuals / np.where(spreads > 0, spreads, 1.0)
        return cls(first, second, third, standardised, shares / (shares.sum() or 1.0))

    def scaled(self, factor: float) -> "ClusterInfluence":
        """For a reported covariance that has this small-sample factor."""
        return replace(self, reported=self.reported * factor**0.5)

    def referred(self, lines: Floats, covariance: Floats, df: float) -> tuple[Floats, Floats]:
        """The covariance to test with, and its degrees of freedom, which are at most `df`.

        Each of a stack of tests has q `lines` and their reported q by q `covariance`. Its degrees
        of freedom are the fewer of those that the design implies and those that the scores show.
        """
        q = lines.shape[1]
        unit = np.sqrt(np.maximum(np.einsum("tii->ti", covariance), 0.0))
        unit = np.where(unit > 0, unit, 1.0)[:, :, None]
        reported, between, within = (
            np.tensordot(lines / unit, own, (2, 1))
            for own in (self.reported, self.between, self.within)
        )
        rest = covariance / unit / unit.mT - reported @ reported.mT
        corrected = within + between * self.residuals
        total, inner = corrected @ corrected.mT + rest, within @ within.mT

        def solved(matrix: Floats, right: Floats) -> Floats:
            return np.linalg.solve(matrix + 1e-12 * np.eye(q), right)

        # Of n like normal vectors, these sizes have squares that add to q (q + 2) / (n + 2).
        sizes = np.sum(corrected * solved(total, corrected), axis=1)
        shown = q * (q + 2) / np.maximum(np.sum(sizes**2, axis=1), 1e-300) - 2

        expected = between @ between.mT + inner + rest
        white, spread = solved(expected, between), solved(expected, inner)
        sizes, shares = np.sum(between * white, axis=1), self.shares
        noise = (sizes + shares * np.einsum("tii->t", spread)[:, None]) ** 2 + sizes**2
        noise += 2 * shares * np.sum(white * (inner @ white), axis=1)
        noise += shares**2 * np.einsum("tij,tji->t", spread, spread)[:, None]
        implied = np.clip(q * (q + 1) / np.maximum(noise.sum(axis=1), 1e-300), q, df)

        fewer = np.clip(shown, q, implied)
        # Scores that crowd into fewer clusters show a leverage that the sums of rows do not.
        total *= ((1 + 1 / fewer) / (1 + 1 / implied))[:, None, None]
        return total * unit * unit.mT, fewer


def _spreads(residuals: Floats, sizes: Floats) -> Floats:
    """The standard deviation of each mean residual: a shared part, and one that falls with size."""
    unit = np.abs(residuals).max() or 1.0
    parts = np.column_stack([np.ones(len(sizes)), sizes.min() / sizes])
    return unit * np.sqrt(parts @ nnls(parts, (residuals / unit) ** 2)[0])
