"""The reconstruction's normal-gamma posterior, from the cross-product alone."""

from dataclasses import dataclass, replace

import numpy as np

from plmx.arrays import Floats
from plmx.design.correlation import Correlation
from plmx.design.interpolator import Interpolator
from plmx.design.matrix import CONSTANT, RESPONSE, Key, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.design.triangular import covariance_root, inverse_factor, lower_inverse, lower_times
from plmx.solvers.bayes.confounding import shared_shapes, with_flat_shapes
from plmx.solvers.bayes.posterior import Posterior, tuning_df, unexplained_share
from plmx.solvers.bayes.prior import Prior
from plmx.solvers.bayes.ridge import Ridge, partialled
from plmx.solvers.bayes.rows import check_room, least_squares_left, slope_keys, unaliased
from plmx.solvers.bayes.settings import Settings
from plmx.summaries.gram import Gram
from plmx.summaries.surface_gram import surface_keys

# What the prior leaves beside flat shapes. The rounding of a heavier penalty would shrink them too.
_LEAST_EDF = 1e-6


@dataclass(frozen=True, slots=True)
class KnotSurface:
    """The surface is weights'(s - means), where s is the trend's axes and then the features.

    root (s - means) has its variance as its squared length, and `link` takes that to its
    covariances with the coefficients. To this is added what the knots leave out of a process with
    the variance `leftover`.
    """

    basis: Interpolator
    means: Floats
    weights: Floats
    root: Floats
    link: Floats
    leftover: float

    @property
    def correlation(self) -> Correlation:
        return self.basis.correlation

    @property
    def knots(self) -> Floats:
        return self.basis.knots

    def mean(self, points: Floats, axis: int | None = None) -> Floats:
        trend, features = np.split(self.weights, [len(points)])
        values = self.correlation.combination(features @ self.basis.whitener, points, axis)
        values += trend @ self.basis.trend(points, axis)[1:]
        return values - self.weights @ self.means if axis is None else values

    def _whitened(self, points: Floats, axis: int | None) -> tuple[Floats, Floats]:
        features = self.basis.features(points, axis=axis)
        columns = np.vstack([self.basis.trend(points, axis)[1:], features])
        if axis is None:
            columns -= self.means[:, None]
        return features, lower_times(self.root, columns)

    def variances(self, points: Floats, axis: int | None = None) -> tuple[Floats, Floats]:
        features, whitened = self._whitened(points, axis)
        missed = self.leftover * self.basis.leftover(points, features, axis)
        return np.einsum("ij,ij->j", whitened, whitened) + missed, self.link @ whitened

    def covariances(self, points: Floats) -> tuple[Floats, Floats]:
        features, whitened = self._whitened(points, None)
        missed = self.leftover * self.basis.leftover_covariance(points, features)
        return whitened.T @ whitened + missed, self.link @ whitened


def knot_posterior(
    gram: Gram, basis: Interpolator, settings: Settings, plan: Plan, tally: Tally
) -> Posterior:
    """Under the prior of `settings`. The signal ratio is the best for all the rows."""
    axes, features = surface_keys(basis)
    kept = unaliased(gram, (*axes, *slope_keys(plan, tally)))
    slopes, trend = (tuple(key for key in kept if (key in axes) == own) for own in (False, True))
    check_room(plan, gram.n_rows, 1 + len(kept))
    posterior = _ridge_posterior(gram, basis, settings, slopes, trend)
    if settings.prior.covariance is None:
        return posterior
    return _given_prior(posterior, gram, basis, settings.prior, (*axes, *features))


def _ridge_posterior(
    gram: Gram,
    basis: Interpolator,
    settings: Settings,
    slopes: tuple[Key, ...],
    trend: tuple[Key, ...],
) -> Posterior:
    """The trend is flat, and the features' coefficients are N(0, noise ratio I)."""
    axes, features = surface_keys(basis)
    keys, prior = (*slopes, *trend, *features), settings.prior
    n_slopes, n_flat, n_features = len(slopes), len(slopes) + len(trend), len(features)
    matrix = rekeyed(gram.centred(), gram.keys, (*keys, RESPONSE), n_axes=2)
    total, least, df = float(matrix[-1, -1]), least_squares_left(gram), gram.n_rows - 1 - n_flat

    rest, bounds = partialled(matrix, n_flat), settings.log_ratios(gram.mass / gram.n_rows)

    def best_ratio(rest: Floats, df: int) -> float:
        ridge = Ridge(rest[:-1, :-1], df)
        return float(
            np.exp(ridge.best_log_ratio(rest[-1, :-1], rest[-1, -1], least, prior, bounds))
        )

    ratio = best_ratio(rest, df)
    penalty = np.diag(np.r_[np.zeros(n_flat), np.full(n_features, 1 / ratio)])

    def solved() -> tuple[Floats, Floats, float]:
        root = inverse_factor(matrix[:-1, :-1] + penalty)
        whitened = root @ matrix[-1, :-1]
        return root, whitened, max(total - whitened @ whitened, 0.0) + least

    # The ratio, the evidence and the test that are reported are those of the plain prior.
    root, whitened, squares = solved()
    half_log_dets = -np.log(root.diagonal())
    half_log_dets[n_flat:] += np.log(ratio) / 2
    evidence = prior.log_evidence(df, squares) - half_log_dets.sum() - np.log(gram.mass) / 2
    constant = max(total - whitened[:n_slopes] @ whitened[:n_slopes], 0.0) + least
    evidence_ratio = df * np.log(constant / squares) - 2 * half_log_dets[n_flat:].sum()

    confounded: list[int] = []
    if settings.ratio is None and prior.covariance is None and n_features:
        scaled = whitened @ root * np.sqrt(df / squares)
        confounded, shapes = shared_shapes(
            matrix[:-1, :-1], n_slopes, n_flat, root, scaled, ratio, df, bounds, settings.frees_all
        )
        if confounded:
            # Less of f is left to the prior, so its ratio is chosen again.
            df -= len(confounded)
            again = best_ratio(with_flat_shapes(rest, shapes), df)
            again = max(again, _LEAST_EDF / float(np.trace(rest[:-1, :-1])))
            penalty[n_flat:, n_flat:] = (np.eye(n_features) - shapes @ shapes.T) / again
            root, whitened, squares = solved()
    estimate = whitened @ root
    shape, rate = prior.updated(df, squares)

    surface_columns, own = (*axes, *features), slice(n_slopes, None)
    means = gram.means()
    covariance = np.zeros((1 + n_slopes,) * 2)
    covariance[0, 0], covariance[1:, 1:] = 1 / gram.mass, root[:, :n_slopes].T @ root[:, :n_slopes]
    surface = KnotSurface(
        basis,
        rekeyed(means, gram.keys, surface_columns),
        rekeyed(estimate[own], keys[own], surface_columns),
        # An aliased axis has a line and a column of zeros, which keeps the matrix triangular.
        np.ascontiguousarray(rekeyed(root[own, own], keys[own], surface_columns, n_axes=2)),
        rekeyed(np.pad(root[own, :n_slopes], [(0, 0), (1, 0)]), keys[own], surface_columns).T,
        ratio,
    )
    return Posterior(
        keys=slopes,
        centre=rekeyed(means, gram.keys, slopes),
        estimate=np.r_[means[gram.keys.index(RESPONSE)], estimate[:n_slopes]],
        covariance=covariance,
        surface=surface,
        shape=shape,
        rate=float(rate),
        ratio=ratio,
        edf=1 + len(trend) + n_features - float(np.sum(lower_times(root, penalty) * root)),
        log_evidence=float(evidence),
        unexplained=unexplained_share(squares - estimate @ penalty @ estimate, total, least),
        mean_weight=gram.mass / gram.n_rows,
        evidence_ratio=float(evidence_ratio),
        test_df=len(trend) + tuning_df(len(trend)) * bool(n_features),
        confounded=tuple(slopes[j] for j in confounded),
    )


def _given_prior(
    default: Posterior, gram: Gram, basis: Interpolator, prior: Prior, own: tuple[Key, ...]
) -> Posterior:
    """The values at the knots are N(mean, noise covariance), and only the slopes are flat.

    The level is not flat, so columns cannot be centred. This works with a root of their
    cross-product instead, whose condition number is not squared.
    """
    assert prior.covariance is not None
    n_slopes, n_knots = len(default.keys), len(basis.order)
    keys = (CONSTANT, *default.keys, *own, RESPONSE)
    lines = covariance_root(rekeyed(gram.matrix, gram.keys, keys, n_axes=2))
    lines += np.outer(lines[:, 0], rekeyed(gram.shift, gram.keys, keys))
    # From the slopes and the values at the knots to the coefficients of `keys`.
    to_columns = np.zeros((len(keys) - 1, n_slopes + n_knots))
    to_columns[1 : 1 + n_slopes, :n_slopes] = np.eye(n_slopes)
    to_columns[np.r_[0, 1 + n_slopes : len(to_columns)], n_slopes:] = basis.coefficients()
    design, response = lines[:, :-1] @ to_columns, lines[:, -1]

    mean = prior.mean
    if mean is None:
        lengths = np.linalg.norm(design, axis=0) + 1e-150
        mean = (np.linalg.lstsq(design / lengths, response, rcond=1e-7)[0] / lengths)[n_slopes:]
    given = prior.covariance
    whitener = inverse_factor(given if given.ndim == 2 else given * np.eye(n_knots))
    penalty = np.hstack([np.zeros((n_knots, n_slopes)), whitener])
    stacked = [np.c_[design, response], np.c_[penalty, whitener @ np.broadcast_to(mean, n_knots)]]
    factor = np.linalg.qr(np.vstack([*stacked, np.zeros(1 + len(design.T))]), mode="r")
    root = lower_inverse(factor[:-1, :-1].T)
    estimate, least = factor[:-1, -1] @ root, least_squares_left(gram)
    df, squares = gram.n_rows - n_slopes, factor[-1, -1] ** 2 + least
    shape, rate = prior.updated(df, squares)
    half_log_det = -np.log(np.abs(root.diagonal())).sum() - np.log(whitener.diagonal()).sum()

    means = rekeyed(gram.means(), gram.keys, keys[:-1])
    means[0] = 1.0
    to_coefficients = np.vstack([means @ to_columns, to_columns[1 : 1 + n_slopes]])
    to_surface, coefficient_root = to_columns[1 + n_slopes :], root @ to_coefficients.T
    # Turned so that the surface's root is lower triangular.
    turn, upper = np.linalg.qr((root @ to_surface.T)[:, ::-1])
    surface = KnotSurface(
        basis,
        means[1 + n_slopes :],
        to_surface @ estimate,
        np.ascontiguousarray(upper[::-1, ::-1]),
        coefficient_root.T @ turn[:, ::-1],
        0.0,
    )
    position = gram.keys.index(RESPONSE)
    residuals = response - design @ estimate
    return replace(
        default,
        estimate=to_coefficients @ estimate,
        covariance=coefficient_root.T @ coefficient_root,
        surface=surface,
        shape=shape,
        rate=float(rate),
        ratio=np.nan,
        edf=n_knots - float(np.sum((root @ penalty.T) ** 2)),
        log_evidence=float(prior.log_evidence(df, squares) - half_log_det),
        unexplained=unexplained_share(
            residuals @ residuals, gram.centred()[position, position], least
        ),
    )
