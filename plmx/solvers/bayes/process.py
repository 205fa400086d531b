"""The exact Gaussian process, with f ~ GP(0, noise ratio R) and flat linear coefficients.

The rows have the covariance noise K, where K = I + ratio R. With b the generalised least-squares
estimate, e = K^-1 (y - X b) and S = e'K e, the log evidence is, up to a constant,
-(log|K| + log|X'K^-1 X|)/2 - shape log(rate + S/2).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from plmx.arrays import Floats
from plmx.design.correlation import Correlation
from plmx.design.matrix import CONSTANT
from plmx.design.triangular import lower_inverse, lower_times, steady_cholesky
from plmx.linalg import cholesky_inverse
from plmx.solvers.bayes.knot_evidence import average_information
from plmx.solvers.bayes.posterior import Posterior, tuning_df, unexplained_share
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.rows import Rows


@dataclass(frozen=True, slots=True)
class ProcessSurface:
    """Every row is a knot, and f has the mean weights'r(u).

    `whitener` takes r(u) to L^-1 times the covariance of f(u) with the rows, where L L' = K, and
    `flat` is an orthonormal basis of L^-1 X. `shares` average over the rows, and `average` is
    R shares. `link` takes the whitened covariance to minus that with the coefficients, and
    `to_coefficients` takes those of `rows.basis` to the level and the slopes.
    """

    correlation: Correlation
    rows: Rows
    ratio: float
    weights: Floats
    whitener: Floats
    flat: Floats
    shares: Floats
    average: Floats
    link: Floats
    to_coefficients: Floats

    @property
    def knots(self) -> Floats:
        return self.correlation.knots

    def mean(self, points: Floats, axis: int | None = None) -> Floats:
        values = self.correlation.combination(self.weights, points, axis)
        return values - self.weights @ self.average if axis is None else values

    def _whitened(self, points: Floats, axis: int | None) -> tuple[Floats, Floats, Floats]:
        """The part that the rows explain, the prior correlation with the level, and the cross."""
        correlations = self.correlation.at(points, axis=axis)
        if axis is None:
            correlations -= self.average[:, None]
        whitened, with_level = lower_times(self.whitener, correlations), self.shares @ correlations
        cross = -self.link @ whitened
        cross[0] += self.ratio * with_level
        whitened -= self.flat @ (self.flat.T @ whitened)
        return whitened, with_level, cross

    def variances(self, points: Floats, axis: int | None = None) -> tuple[Floats, Floats]:
        whitened, with_level, cross = self._whitened(points, axis)
        centring = 2 * with_level + self.shares @ self.average if axis is None else 0.0
        prior = self.ratio * (self.correlation.prior_variance(points, axis) - centring)
        return prior - np.einsum("ij,ij->j", whitened, whitened), cross

    def covariances(self, points: Floats) -> tuple[Floats, Floats]:
        whitened, with_level, cross = self._whitened(points, None)
        centring = with_level + with_level[:, None] + self.shares @ self.average
        prior = self.ratio * (self.correlation.among(points) - centring)
        return prior - whitened.T @ whitened, cross


class ProcessEvidence:
    def __init__(self, rows: Rows, nu: float, prior: Prior, position: Floats) -> None:
        self.position, self._rows, self._prior = position, rows, prior
        self._ratio = float(np.exp(position[-1]))
        self._correlation = Correlation(nu, np.exp(position[:-1]), rows.points)
        matrix = self._correlation.at(rows.points, self._ratio * rows.roots)
        matrix *= rows.roots[:, None]
        matrix.flat[:: rows.n_rows + 1] += 1.0
        self._factor = steady_cholesky(matrix)
        whitened = self._solve(np.vstack([rows.basis, rows.residuals]).T, "N")
        self._flat, self._upper = np.linalg.qr(whitened[:, :-1])
        self._effects = whitened[:, -1] @ self._flat
        left = whitened[:, -1] - self._flat @ self._effects
        self.residuals, self._squares = self._solve(left, "T"), left @ left + rows.least_squares
        pivots = np.r_[self._factor.diagonal(), np.abs(self._upper.diagonal())]
        self.value = float(prior.log_evidence(rows.df, self._squares) - np.log(pivots).sum())

    def _solve(self, right: Floats, trans: str) -> Floats:
        return solve_triangular(self._factor, right, trans, lower=True, check_finite=False)

    def slopes(self) -> tuple[Floats, Floats]:
        rows, residuals, ratio = self._rows, self.residuals, self._ratio
        precision = self._prior.precision(rows.df, self._squares)
        # P = K^-1 - flat flat' takes a response to its e.
        flat, matrix = self._solve(self._flat, "T"), cholesky_inverse(self._factor).T
        trace = np.trace(matrix) - np.sum(flat**2)
        # The matrix becomes P - precision e e', and then the evidence's derivative in R.
        matrix -= np.column_stack([flat, precision * residuals]) @ np.vstack([flat.T, residuals])
        matrix *= -0.5 * ratio * rows.roots[:, None]
        weights = ratio * rows.roots * residuals
        by_scale, _, changes = self._correlation.scale_derivatives(
            rows.points, rows.roots, matrix, weights, residuals
        )
        own = rows.roots * self._correlation.combination(weights, rows.points)
        by_ratio = (precision * own @ residuals - rows.df + trace) / 2
        changes = np.vstack([changes, own])
        solved = self._solve(self._solve(changes.T, "N"), "T").T - (changes @ flat) @ flat.T
        information = average_information(
            changes, solved, residuals, self._squares, rows.df, self._prior
        )
        return np.r_[by_scale, by_ratio], information

    def posterior(self) -> Posterior:
        rows, ratio, correlation = self._rows, self._ratio, self._correlation
        n_level = int(CONSTANT in rows.keys)
        shares = rows.roots**2 / rows.mass
        average = correlation.combination(shares, rows.points)
        weights = ratio * rows.roots * self.residuals
        whitener = lower_inverse(self._factor)
        trace = np.einsum("ij,ij", whitener, whitener) - np.sum((self._flat.T @ whitener) ** 2)
        whitener *= ratio * rows.roots

        # Each coefficient is a combination of the flat ones, and the level also holds f's mean.
        means = rows.basis @ rows.roots / rows.mass
        to_coefficients = np.vstack([means, lower_inverse(rows.factor.T).T[n_level:]])
        lines = to_coefficients @ lower_inverse(self._upper.T).T
        estimate = to_coefficients @ rows.effects + lines @ self._effects
        estimate[0] += rows.level + weights @ average
        level = whitener @ average
        lines[0] -= level @ self._flat
        covariance, link = lines @ lines.T, lines @ self._flat.T
        covariance[0, 0] += ratio * shares @ average - level @ level
        link[0] += level

        shape, rate = self._prior.updated(rows.df, self._squares)
        flat_squares = rows.residuals @ rows.residuals + rows.least_squares
        return Posterior(
            keys=rows.keys[n_level:],
            centre=(rows.shift + means @ rows.factor)[n_level:],
            estimate=estimate,
            covariance=covariance,
            surface=ProcessSurface(
                correlation,
                rows,
                ratio,
                weights,
                whitener,
                self._flat,
                shares,
                average,
                link,
                to_coefficients,
            ),
            shape=shape,
            rate=float(rate),
            ratio=ratio,
            edf=float(n_level + rows.df - trace),
            log_evidence=self.value - float(np.log(np.abs(rows.factor.diagonal())).sum()),
            unexplained=unexplained_share(
                self.residuals @ self.residuals, rows.spread, rows.least_squares
            ),
            mean_weight=rows.mass / rows.n_rows,
            evidence_ratio=2
            * (self.value - float(self._prior.log_evidence(rows.df, flat_squares))),
            test_df=tuning_df(int(np.count_nonzero(np.ptp(rows.points, axis=1)))),
        )
