"""The log evidence of the reconstruction, and its derivatives.

With F the features and P the projection off the flat columns, the rows have the covariance
noise (I + ratio F'F). Let A = F P F' + I/ratio, a = A^-1 F P y, e = P (y - F'a) and
S = e'e + a'a/ratio. The log evidence is -log|ratio A|/2 - shape log(rate + S/2), up to a constant.
"""

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dpotrs

from plmx.arrays import Floats
from plmx.design.interpolator import Interpolator
from plmx.design.triangular import steady_cholesky
from plmx.linalg import cholesky_inverse
from plmx.passes.threads import ordered_map
from plmx.solvers.bayes.knot_rows import KnotRows
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.ridge import Ridge

# Under this many products, threads cost more than they save.
_THREAD_WORK = 1e7
# The rows or correlations in a pair of parts. Smaller parts leave threads waiting for the GIL.
_PAIR_ROWS, _PAIR_NUMBERS = 2048, 1 << 19


def average_information(
    changes: Floats, solved: Floats, residuals: Floats, squares: float, df: int, prior: Prior
) -> Floats:
    """The information, with the noise integrated out.

    Each line of `changes` is the derivative of the rows' covariance times their `residuals`, and
    `solved` is the residuals that those lines would leave as responses.
    """
    shape, rate = prior.updated(df, squares)
    along = changes @ residuals
    information = changes @ solved.T - np.outer(along, along) / (2 * rate)
    return shape / rate * (information + information.T) / 4


class KnotEvidence:
    """`log_ratios` bounds a search for the best ratio, which then replaces that in `position`."""

    def __init__(
        self,
        rows: KnotRows,
        basis: Interpolator,
        prior: Prior,
        n_threads: int,
        position: Floats,
        log_ratios: tuple[float, float] | None = None,
    ) -> None:
        self._rows, self._prior = rows, prior
        self._basis = basis.moved(position[:-1])
        n_points = len(rows.ties.roots)
        work = n_points * len(basis.order) ** 2
        # The cuts do not depend on the threads, so neither does the result.
        pair = max(_PAIR_ROWS, _PAIR_NUMBERS // len(basis.order))
        count = 1 if work < _THREAD_WORK else 2 * -(-n_points // pair)
        cuts = [n_points * part // count for part in range(count + 1)]
        self._parts, self._n_threads = list(map(slice, cuts[:-1], cuts[1:])), n_threads
        self._features: list[Floats] = [np.empty(0)] * count

        size = self._basis.n_features
        gram, sums = np.zeros((size, size)), np.zeros((size, rows.tied.shape[1]))
        for own_gram, own_sums in ordered_map(self._products, range(count), n_threads):
            gram += own_gram
            sums += own_sums
        self._flat, cross = rows.on_basis(sums[:, 1:]), sums[:, 0]
        gram -= self._flat @ self._flat.T
        if log_ratios is not None:
            total = float(rows.residuals @ rows.residuals)
            ridge, least = Ridge(gram, rows.df), rows.least_squares
            position = np.r_[
                position[:-1], ridge.best_log_ratio(cross, total, least, prior, log_ratios)
            ]
        self.position, self._ratio = position, float(np.exp(position[-1]))

        gram.flat[:: size + 1] += 1 / self._ratio
        self._factor = steady_cholesky(gram)
        self._weights = weights = self._solve(cross)
        self.residuals = residuals = rows.residuals - rows.projected(self._at_rows(weights))
        self._squares = residuals @ residuals + weights @ weights / self._ratio + rows.least_squares
        half_log_det = np.log(self._factor.diagonal()).sum() + size * position[-1] / 2
        self.value = float(prior.log_evidence(rows.df, self._squares) - half_log_det)

    def _products(self, part: int) -> tuple[Floats, Floats]:
        rows, own = self._rows, self._parts[part]
        features = self._basis.features(rows.ties.points[:, own], rows.ties.roots[own])
        self._features[part] = features
        return features @ features.T, features @ rows.tied[own]

    def _solve(self, right: Floats) -> Floats:
        return dpotrs(self._factor, right, lower=True)[0] if len(right) else right

    def _at_rows(self, weights: Floats) -> Floats:
        values = np.concatenate([weights @ own for own in self._features], axis=-1)
        return self._rows.ties.spread(values)

    def slopes(self) -> tuple[Floats, Floats]:
        rows, ratio, weights, residuals = self._rows, self._ratio, self._weights, self.residuals
        correlation, whitener = self._basis.correlation, self._basis.whitener
        precision = self._prior.precision(rows.df, self._squares)
        inverse = cholesky_inverse(self._factor)
        # -A^-1 W, of whose transpose both derivatives below are products.
        back = -inverse @ whitener
        at_knots = weights @ whitener
        ties, tied = rows.ties, rows.ties.gathered(residuals)
        rest = np.column_stack([np.zeros(len(at_knots)), rows.on_columns(-back.T @ self._flat)])

        def derivatives(part: int) -> tuple[Floats, Floats, Floats]:
            """In the correlations of the knots with some rows, or for part -1 with each other."""
            if part < 0:
                adjoint = 0.5 * (whitener + back / ratio).T @ whitener
                adjoint -= np.outer(at_knots, at_knots * (0.5 * precision / ratio))
                ones = np.ones(len(at_knots))
                return correlation.scale_derivatives(
                    correlation.knots, ones, adjoint, at_knots, -at_knots / ratio
                )
            own = self._parts[part]
            adjoint = back.T @ self._features[part]
            adjoint += rest @ rows.tied[own].T
            # In place, since the transpose is in BLAS's order.
            adjoint = dger(precision, tied[own], at_knots, a=adjoint.T, overwrite_a=True).T
            return correlation.scale_derivatives(
                ties.points[:, own], ties.roots[own], adjoint, at_knots, tied[own]
            )

        n_threads = self._n_threads if len(self._parts) > 1 else 1
        parts = range(-1, len(self._parts))
        totals, by_knot, by_row = zip(*ordered_map(derivatives, parts, n_threads), strict=True)
        by_ratio = (np.trace(inverse) + precision * weights @ weights) / ratio - len(weights)

        changes = self._at_rows(np.vstack([ratio * np.sum(by_knot, axis=0) @ whitener.T, weights]))
        changes[:-1] += ties.spread(np.hstack(by_row[1:]))
        changes = rows.projected(changes)
        pairs, gathered = zip(self._features, self._parts, strict=True), ties.gathered(changes)
        cross = np.sum([gathered[:, own] @ features.T for features, own in pairs], axis=0)
        solved = changes - self._at_rows(cross @ inverse)
        information = average_information(
            changes, solved, residuals, self._squares, rows.df, self._prior
        )
        return np.r_[np.sum(totals, axis=0), by_ratio / 2], information
