"""Standard errors, bands and the test of the curve for the kernel partially linear model."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from plmx.arrays import Axes, Floats
from plmx.design.blocks import Block
from plmx.design.contrasts import coefficient_names
from plmx.design.matrix import CONSTANT, Design, rekeyed
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError, TooFewRowsError
from plmx.inference.coefficients import Coefficients
from plmx.inference.covariance import covariance_name, sandwich_factor
from plmx.inference.fit import Fit
from plmx.inference.kernel_clusters import KernelClusters
from plmx.inference.level_counts import level_counts
from plmx.inference.level_variances import LEAST_LEVELS, LevelVariances
from plmx.linalg import cholesky_inverse, quadratic_forms
from plmx.solvers.curve import Bandwidth, Estimate, KernelCurve
from plmx.solvers.kernel_plm import Settings, Solution
from plmx.solvers.lattice_curve import LatticeCurve
from plmx.summaries.clusters import ClusterTotals
from plmx.summaries.samples import CellSample

# Errors from a stream are refused if its running fits were this far from the last: with clusters,
# and without.
_MOST_DRIFT, _MOST_UNSCORED = 0.1, 1 / 3


class KernelFit(Fit):
    """The intercept is the mean of g over the rows, and the smooth is g less that mean."""

    def __init__(
        self, solution: Solution, settings: Settings, method: str, plan: Plan, tally: Tally
    ) -> None:
        self.solution = solution
        self._settings, self._plan, self.tally = settings, plan, tally
        gram, partialled = solution.gram, solution.partialled
        self.mean_weight = gram.mass / gram.n_rows
        self.title = f"Kernel partially linear model ({self._description(method)})"
        self._keys = partialled.keys
        self._slopes = slopes = partialled.slopes(solution.regression)
        self._means = partialled.totals / gram.mass
        self._rss = max(
            float(slopes.contrast @ partialled.plain @ slopes.contrast),
            solution.regression.least_rss,
        )
        self._residual_df = tally.n_obs - len(slopes.kept) - partialled.model_df
        if min(self._residual_df, tally.n_obs - len(slopes.kept) - len(solution.bandwidth)) < 0.5:
            raise TooFewRowsError(
                f"{plan.terms.smooths[0].label} leaves no degrees of freedom for the errors of "
                f"{tally.n_obs:,} rows. Add rows, or give a larger bandwidth."
            )
        self._noise = self._rss / self._residual_df
        self._clusters = self._cluster_totals()
        self._unscored = self._unscored_noise()
        self._n_clusters = 0 if self._clusters is None else len(self._clusters.labels)
        self._correction = sandwich_factor(
            settings.cov_type, tally.n_obs, len(slopes.kept) + partialled.edf, self._n_clusters
        )
        self._score_keys = (CONSTANT, *(self._keys[j] for j in slopes.kept))
        self._bread = np.zeros((len(self._score_keys),) * 2)
        self._bread[0, 0] = 1 / gram.mass
        self._bread[1:, 1:] = cholesky_inverse(slopes.factor)
        self._by_cluster = None
        if self._clusters is not None:
            self._by_cluster = KernelClusters.of(
                solution, self._clusters, self._score_keys, self._bread
            )
        self._design_effect, self._shared = self._cluster_effects()
        self._covariance = self._joint_covariance()
        self.coefficients = self._coefficients()

    def _description(self, method: str) -> str:
        settings = self._settings
        rules = {"gcv": "GCV", "cv": "leave-one-out", "plugin": "plug-in"}
        rule = rules[settings.bandwidth] if isinstance(settings.bandwidth, str) else "fixed"
        parts = [
            method,
            "local linear" if settings.degree else "local constant",
            f"{rule} bandwidth",
        ]
        return ", ".join(parts + ["density weights"] * settings.density_weighted)

    def _unscored_noise(self) -> float:
        """The noise variance that a stream's running fits took up, and the last fit does not.

        It counts once in a sandwich if it is even, and three times if a slope drifted. Which it
        was is not known, so it is counted twice.
        """
        scored = self.solution.scored
        if scored is None or self.solution.regression.is_nearly_exact(self._rss):
            return 0.0
        missing = self._rss - scored.squares[0]
        if abs(missing) > (_MOST_UNSCORED if scored.clusters is None else _MOST_DRIFT) * self._rss:
            raise _needs_two_passes(f"the fit to {self._plan.variables[0].label!r} drifts along it")
        return 2 * max(missing, 0.0) / self.tally.n_obs

    def _cluster_totals(self) -> ClusterTotals | None:
        scored, kept = self.solution.scored, self._slopes.kept
        if scored is None or scored.clusters is None:
            return None
        final = self.solution.partialled.grams[..., 1].diagonal()[kept]
        running = rekeyed(scored.squares, scored.keys, self._keys)[kept]
        if (drifted := np.abs(running - final) > _MOST_DRIFT * final).any():
            term = self._plan.terms.linear[self._keys[kept[drifted.argmax()]][0]]
            raise _needs_two_passes(f"{term.label!r} drifts along it")
        totals, n_obs = scored.clusters.totals(), self.tally.n_obs
        # A fit follows a cluster that is a large part of its rows, and hides that cluster's score.
        if scored.own_share - np.sum(totals.counts**2) / n_obs > _MOST_DRIFT * n_obs:
            raise _needs_two_passes(f"its parts each hold too few values of {self._plan.cluster!r}")
        return totals

    def _cluster_effects(self) -> tuple[float, float]:
        """How much clustering inflates the variance of the curve's shape, and adds to its level's.

        A cluster's rows are taken to correlate equally. What they share then bends the curve as
        far as they lie together, and otherwise only lifts it.
        """
        own, meat = self._by_cluster, self.solution.meat
        if own is None or meat is None:
            return 1.0, 0.0
        excess, mass = max(own.level_squares - meat.matrix[0, 0], 0.0), self.solution.gram.mass
        shared = self._correction * excess * own.lifting / mass**2
        return 1 + own.bending * excess / meat.matrix[0, 0], shared

    def _joint_covariance(self) -> Floats:
        """The covariance of the mean residual and the slopes."""
        solution, kept, keys = self.solution, self._slopes.kept, self._score_keys
        noise = self._rss / self._coefficient_df
        grams = solution.partialled.grams
        if not self._settings.robust and np.array_equal(grams[..., 1], grams[..., 2]):
            # Without density weights, the meat is the inverse of the bread.
            return self._correction * noise * self._bread
        even = np.zeros((len(keys), len(keys)))
        even[0, 0] = solution.gram.mass
        even[1:, 1:] = grams[..., 2][np.ix_(kept, kept)]
        if self._clusters is not None:
            scores = self._clusters.lines(keys)
            meat = scores @ scores.T
        elif solution.meat is not None:
            meat = solution.meat.laid_out(keys[1:]) + self._unscored * even
        else:
            meat = noise * even
        return self._correction * self._bread @ meat @ self._bread

    @property
    def _coefficient_df(self) -> float:
        """n - p - q, as in np, unless a rule has fitted the curve's edf to these rows."""
        if isinstance(self._settings.bandwidth, str) and self.solution.criteria is not None:
            return self._residual_df
        return self.tally.n_obs - len(self._slopes.kept) - len(self.solution.bandwidth)

    def _coefficients(self) -> Coefficients:
        kept, contrast = self._slopes.kept, self._slopes.contrast
        names = coefficient_names(self._plan, self.tally, has_level=True)
        to_intercept = np.eye(1 + len(kept))
        to_intercept[0, 1:] = -self._means[kept]
        own, keys = self._score_keys, tuple(names)
        aliased = np.where(rekeyed(np.ones(len(own)), own, keys), 0.0, np.nan)
        scale = np.sqrt(np.where(self._covariance.diagonal() > 0, self._covariance.diagonal(), 1.0))
        clusters = self._by_cluster
        influence = None if clusters is None else clusters.influence(self._bread / scale)
        return Coefficients(
            keys,
            tuple(names.values()),
            rekeyed(np.r_[contrast @ self._means, -contrast[kept]], own, keys) + aliased,
            rekeyed(to_intercept * scale, own, keys).T,
            self._covariance / np.outer(scale, scale),
            self._n_clusters - 1 if self._n_clusters else self._coefficient_df,
            covariance_name(self._settings.cov_type, self._plan.cluster, self._n_clusters),
            influence and influence.scaled(self._correction),
        )

    def mean(self, block: Block) -> Floats:
        contrast = self._slopes.contrast
        curve = self.solution.curve.combined(block.numbers(self._plan.smooths[0]), contrast)
        return curve - Design.of(block, self._plan).times(contrast, self._keys)

    def variances(self, block: Block) -> tuple[Floats, Floats]:
        design, z = Design.of(block, self._plan), block.numbers(self._plan.smooths[0])
        if self._level_variances is not None and design.value is None:
            local, linear = self._level_variances.at(design, z)
        else:
            local, kept = self.solution.curve.estimate(z), self._slopes.kept
            x = design.expanded([self._keys[j] for j in kept]) - local.fitted[kept]
            linear = quadratic_forms(self._covariance[1:, 1:], x)
        variance, noise = self._variance(local, linear, z), self._local_noise(local)
        if self._settings.cov_type == "hc3":
            # These residuals are those of fits without the row, so they hold the fit's error too.
            noise = np.maximum(noise - self.mean_weight * variance, noise / 2)
        return variance + self._shared, noise

    @cached_property
    def _level_variances(self) -> LevelVariances | None:
        curve, kept = self.solution.curve, self._slopes.kept
        many = sum(bool(self._keys[j][1]) for j in kept) >= LEAST_LEVELS
        if many and isinstance(curve, KernelCurve) and isinstance(curve.sample, CellSample):
            return LevelVariances(curve, kept, self._covariance[1:, 1:])
        return None

    def smooth_effect(
        self, smooth: int, z: list[Floats], derivative: int | None
    ) -> tuple[Floats, Floats]:
        local = self.solution.curve.estimate(z, derivative)
        fitted = local.fitted
        if derivative is None and self._plan.terms.intercept:
            fitted = fitted - self._means[:, None]
        linear = quadratic_forms(self._covariance[1:, 1:], fitted[self._slopes.kept])
        variance = self._variance(local, linear, z if derivative is None else None)
        if derivative is None and self._plan.terms.intercept:
            variance += self._centring_variance(local)
        elif derivative is None:
            variance += self._shared
        return self._slopes.contrast @ fitted, np.sqrt(variance)

    def _centring_variance(self, local: Estimate) -> Floats | float:
        """Where the noise is small, the error of the curve's mean outweighs the local one."""
        if (meat := self.solution.meat) is None:
            return 0.0
        mass = self.solution.gram.mass
        average = self._correction * meat.matrix[0, 0] / mass
        return np.maximum(average - 2 * self._local_noise(local), 0.0) / mass

    def _evenness(self) -> float:
        """The share of a test's degrees of freedom that uneven noise leaves, by Satterthwaite."""
        if self.solution.meat is None or self.solution.criteria is None:
            return 1.0
        sample = self.solution.criteria.sample
        sites = sample.sites[:, sample.orders[0, :: -(-sample.sites.shape[1] // 256)]]
        noise = self._local_noise(self.solution.curve.estimate(list(sites)))
        return float(noise.mean() ** 2 / np.mean(noise**2)) if noise.any() else 1.0

    def _local_noise(self, local: Estimate) -> Floats:
        if not self._settings.robust:
            return np.full_like(local.sd, self._noise)
        return (local.noise + self._unscored) * self._correction

    def _variance(self, local: Estimate, linear: Floats, z: Axes | None) -> Floats:
        """The smoother's variance, plus that of the `linear` part, and any bias at `z`."""
        variance = local.sd**2 * self._local_noise(local) * self._design_effect
        if z is not None and isinstance(self._settings.bandwidth, str):
            # A chosen bandwidth leaves a bias of the order of the noise. As in a spline's Bayesian
            # band, allow for it by scaling sum l^2 up to the leverage, which is 2^(q/2) times it.
            allowed = variance * (2 ** (len(z) / 2) - 1)
            variance += np.maximum(allowed, self._bias(z) ** 2)
        return variance + np.maximum(linear, 0.0)

    def _bias(self, z: Axes) -> Floats | float:
        """Where rows are dense or quiet, one bandwidth for all leaves more bias than noise."""
        return 0.0 if self._biases is None else np.interp(z[0], *self._biases)

    @cached_property
    def _biases(self) -> tuple[Floats, Floats] | None:
        """Places with rows, and the bias at each, which for a local line grows as the square of h.

        Away from the rows a finer curve levels off, and would take any trend for bias.
        """
        curve = self.solution.curve
        if not (
            isinstance(curve, KernelCurve) and curve.degree == len(self.solution.bandwidth) == 1
        ):
            return None
        h = np.maximum(0.5**0.5 * self.solution.bandwidth, curve.sample.finest)
        finer = replace(curve, bandwidth=Bandwidth(h), detail="rough", scores=None)
        places, contrast = np.unique(curve.nodes.support), self._slopes.contrast
        return places, 2 * (curve.combined([places], contrast) - finer.combined([places], contrast))

    def smooth_table(self) -> pd.DataFrame:
        """An F test of the curve against a constant. A chosen bandwidth counts as a parameter."""
        solution = self.solution
        gram, partialled, h = solution.gram, solution.partialled, solution.bandwidth
        flat = solution.regression.solve(rekeyed(gram.centred(), gram.keys, self._keys, 2)).rss
        gain = max(flat - solution.regression.solve(partialled.plain).rss, 0.0)
        noise, residual_df = self._noise, self._residual_df
        if solution.meat is not None:
            noise = solution.meat.on_curve / partialled.edf + self._unscored
            noise *= self._correction * self._design_effect
            residual_df = min(residual_df, self.coefficients.df)
        n_chosen = len(h) * solution.n_blocks * isinstance(self._settings.bandwidth, str)
        df = partialled.model_df - 1 + n_chosen
        statistic = gain / df / noise if noise > 0 and partialled.edf > 1.001 else np.nan
        row = {
            "edf": partialled.edf - self._plan.terms.intercept,
            "bandwidth": h[0] if len(h) == 1 else tuple(h.tolist()),
            "statistic": statistic,
            "p_value": fdtrc(df * self._evenness(), residual_df, statistic),
        }
        return pd.DataFrame([row], index=[self._plan.terms.smooths[0].label])

    def density(self, slots: tuple[int, ...]) -> Block | None:
        solution, axes = self.solution, self._plan.smooths[0]
        if not set(slots) <= set(axes):
            gram = solution.gram
            return level_counts(self._plan, self.tally, slots, gram.keys, gram.mass * gram.means())
        if solution.criteria is not None:
            points, mass = solution.criteria.sample.sites, solution.criteria.sample.site_values[0]
        elif (sums := cast(LatticeCurve, solution.curve).sums) is not None:
            points, mass = sums.lattice.points(), sums.shared[0]
        else:
            return None
        return Block(len(mass), dict(zip(axes, points, strict=True)), self.tally, mass)

    def statistics(self) -> dict[str, float]:
        total = float(self.solution.gram.centred()[1, 1])
        return {
            "R-squared": 1 - self._rss / total if total > 0 else np.nan,
            "Residual sd": (self._noise / self.mean_weight) ** 0.5,
        }

    def notes(self) -> list[str]:
        criteria = self.solution.criteria
        if criteria is None:
            return [
                "Each block was smoothed alone, so the edf, the test and the measures of fit are "
                "those within blocks, and a column that is constant in each block is aliased.",
                "The estimates keep the bias of one block, so their intervals can miss.",
            ]
        notes = list(self.solution.notes)
        for label, z in zip(
            self._plan.labels(self._plan.smooths[0]), criteria.sample.sites, strict=True
        ):
            count = len(np.unique(z))
            if count <= 2:
                shape = "flat" if count == 1 else "a line"
                notes.append(
                    f"{label} has {count} distinct value(s), so the curve is {shape} in it."
                )
        return notes


def _needs_two_passes(cause: str) -> PlmxError:
    return PlmxError(
        f"Robust errors cannot be had from this stream in one pass, because {cause}. Shuffle the "
        "rows, or give fit() the table or a list of its blocks, which it can read twice."
    )
