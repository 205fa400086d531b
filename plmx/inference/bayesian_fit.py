"""Credible intervals, tables and draws from the Bayesian model's posterior.

Every linear function of the coefficients and the surface has Student's t distribution. Its `se`
is that distribution's scale, so that its intervals are exact.
"""

from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import fdtrc, gammainccinv

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.contrasts import coefficient_names
from plmx.design.matrix import CONSTANT, Design, rekeyed
from plmx.design.origins import about_zero
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.inference.coefficients import Coefficients, critical_value
from plmx.inference.draws import Draws
from plmx.inference.fit import Fit
from plmx.linalg import quadratic_forms
from plmx.passes.threads import ordered_map, serial_blas
from plmx.solvers.bayes.knot_rows import FEW_LEVELS
from plmx.solvers.bayes.posterior import Sampled, Solution
from plmx.solvers.bayes.process import ProcessSurface
from plmx.solvers.bayes.ridge import MOST_RATIO
from plmx.summaries.surface_gram import TILE_ROWS

_MEAN_ROWS = 16_384


class BayesianFit(Fit):
    """The intercept is the mean of f over the rows, and the smooth is f less that mean.

    `found` is the outcome of the search, which is kept for a saved file.
    """

    def __init__(
        self, solution: Solution, found: object, plan: Plan, tally: Tally, n_threads: int
    ) -> None:
        self.posterior = posterior = solution.posterior
        self.found = found
        self._solution, self._plan, self.tally, self._n_threads = solution, plan, tally, n_threads
        self.mean_weight, self.converged = posterior.mean_weight, solution.converged
        self._label = plan.terms.smooths[0].label
        correlation = posterior.surface.correlation
        exact = isinstance(posterior.surface, ProcessSurface)
        method = "exact Gaussian process" if exact else f"{correlation.n_knots:,} knots"
        self.title = f"Bayesian partially linear model ({method}, {correlation.name} kernel)"

        self._keys = (CONSTANT, *posterior.keys)
        # From the level and the slopes to the intercept and the slopes.
        self._uncentre = np.eye(len(self._keys))
        self._uncentre[0, 1:] = -posterior.centre
        self._estimate = self._uncentre @ posterior.estimate
        names = coefficient_names(plan, tally, has_level=not exact)
        keys, variances = tuple(names), posterior.covariance.diagonal()
        scale = np.sqrt(np.where(variances > 0, variances, 1.0))
        aliased = [0.0 if key in self._keys else np.nan for key in keys]
        self.coefficients = Coefficients(
            keys,
            tuple(names.values()),
            rekeyed(self._estimate, self._keys, keys) + aliased,
            rekeyed(self._uncentre * scale, self._keys, keys).T,
            posterior.scale * posterior.covariance / np.outer(scale, scale),
            2 * posterior.shape,
            "posterior",
        )

    def _surface_mean(self, points: Floats, axis: int | None = None) -> Floats:
        def piece(start: int) -> Floats:
            return self.posterior.surface.mean(points[:, start : start + _MEAN_ROWS], axis)

        starts = range(0, points.shape[1], _MEAN_ROWS)
        return np.concatenate(list(ordered_map(piece, starts, self._n_threads)))

    def _variance(
        self, points: Floats, lines: Callable[[slice], tuple[Floats, Floats]], axis: int | None
    ) -> Floats:
        """That of the surface plus l'coefficients.

        For some points, `lines` gives l with a column for each, and the variances of the products.
        """
        posterior = self.posterior
        tile = TILE_ROWS * max(
            1, 256 // max(posterior.surface.correlation.n_knots, len(self._keys))
        )

        def piece(start: int) -> Floats:
            own = slice(start, start + tile)
            variance, cross = posterior.surface.variances(points[:, own], axis)
            columns, linear = lines(own)
            return variance + 2 * np.einsum("ij,ij->j", columns, cross) + linear

        with serial_blas:
            pieces = list(ordered_map(piece, range(0, points.shape[1], tile), self._n_threads))
        return posterior.scale * np.maximum(np.concatenate(pieces), 0.0)

    def mean(self, block: Block) -> Floats:
        surface = self._surface_mean(np.array(block.numbers(self._plan.smooths[0])))
        return surface + Design.of(block, self._plan).times(self._estimate, self._keys)

    def variances(self, block: Block) -> tuple[Floats, Floats]:
        design, covariance = Design.of(block, self._plan), self.posterior.covariance
        centre = np.r_[0.0, self.posterior.centre]
        # A level's column is sparse until it is centred, so its centre is taken off afterwards.
        late = centre * [bool(labels) for _, labels in self._keys]
        is_wide, pull = np.count_nonzero(late) > FEW_LEVELS, covariance @ late

        def lines(rows: slice) -> tuple[Floats, Floats]:
            value = None if design.value is None else design.value[:, rows]
            dense = tuple(own[rows] for own in design.dense)
            columns = Design(design.keys, dense, design.index[:, rows], value).expanded(self._keys)
            columns -= (centre - late)[:, None]
            products = (csr_array(columns.T) @ covariance).T if is_wide else covariance @ columns
            columns -= late[:, None]
            return columns, np.einsum("ij,ij->j", products, columns) - pull @ columns

        variance = self._variance(np.array(block.numbers(self._plan.smooths[0])), lines, None)
        return variance, np.full(block.n_rows, self.posterior.scale)

    def smooth_effect(
        self, smooth: int, z: list[Floats], derivative: int | None
    ) -> tuple[Floats, Floats]:
        with_level = derivative is None and not self._plan.terms.intercept
        return self.surface(np.array(z), with_level, derivative)

    def surface(
        self, points: Floats, with_level: bool, axis: int | None = None
    ) -> tuple[Floats, Floats]:
        """f, or else f less its mean over the rows, with its standard error."""
        line = self._uncentre[0, :, None] * with_level
        lines = line, quadratic_forms(self.posterior.covariance, line)
        estimate = self._surface_mean(points, axis) + self._estimate[0] * with_level
        return estimate, np.sqrt(self._variance(points, lambda _: lines, axis))

    def noise_interval(self, level: float) -> pd.Series:
        """The mean, standard deviation and central interval of an inverse gamma."""
        shape, rate = self.posterior.shape, self.posterior.rate
        critical_value(level, 1.0)
        mean = rate / (shape - 1)
        ends = rate / gammainccinv(shape, [(1 - level) / 2, (1 + level) / 2])
        sd = mean / np.sqrt(shape - 2) if shape > 2 else np.inf
        return pd.Series([mean, sd, *ends], ["estimate", "se", "lower", "upper"], name="sigma2")

    def named(self, sampled: Sampled, n_chains: int) -> Draws:
        """Draws under the names of `coef_table`, with "sigma2" and "f"."""
        coefficients = sampled.coefficients @ self._uncentre.T
        if self._plan.origins:
            keys = self.coefficients.keys
            matrix = rekeyed(about_zero(self._plan, self.tally, keys), keys, self._keys, 2)
            coefficients = coefficients @ matrix.T
        names = dict(zip(self.coefficients.keys, self.coefficients.names, strict=True))
        pairs = zip(self._keys, coefficients.T, strict=True)
        draws = {names[key]: own for key, own in pairs if key in names}
        for name, own in (("sigma2", sampled.noise), ("f", sampled.surface + coefficients[:, :1])):
            while name in names.values():
                name += "_"
            draws[name] = own
        return Draws({key: own.reshape(n_chains, -1, *own.shape[1:]) for key, own in draws.items()})

    def smooth_table(self) -> pd.DataFrame:
        """The test is of the evidence for the surface against that for a constant."""
        posterior = self.posterior
        scales, df = posterior.surface.correlation.length_scale.tolist(), posterior.test_df
        statistic = max(posterior.evidence_ratio, 0.0) / df if df else np.nan
        row = {
            "edf": posterior.edf - self._plan.terms.intercept,
            "length_scale": scales[0] if len(scales) == 1 else tuple(scales),
            "signal_ratio": posterior.ratio,
            "statistic": statistic,
            "p_value": fdtrc(df, 2 * posterior.shape, statistic),
        }
        return pd.DataFrame([row], index=[self._label])

    def statistics(self) -> dict[str, float]:
        return {
            "R-squared": 1 - self.posterior.unexplained,
            "Residual sd": (self.posterior.scale / self.mean_weight) ** 0.5,
            "Log evidence": self.posterior.log_evidence,
        }

    def notes(self) -> list[str]:
        solution, posterior, slots = self._solution, self.posterior, self._plan.smooths[0]
        notes = ["Intervals are credible intervals, given the kernel and its hyperparameters."]
        if 0 < solution.n_tuning_rows < self.tally.n_obs:
            notes.append(f"The length scales were chosen on {solution.n_tuning_rows:,} rows.")
        spans = np.ptp(self.tally.ranges, axis=0)[list(slots)]
        labels, warp = self._plan.labels(slots), posterior.surface.correlation.warp
        if warp:
            warped = ", ".join(compress(labels, warp.width))
            notes.append(f"The length scale grows along the tail of {warped}.")
        for label, span in zip(labels, spans, strict=True):
            if not span:
                notes.append(f"{label} is constant, so the rows say nothing of f along it.")
        if solution.saturated:
            count = posterior.surface.correlation.n_knots
            shape = ", so it is linear" * (count <= 1 + int(np.count_nonzero(spans)))
            notes.append(f"{self._label} has {count} knot(s), one at each distinct point{shape}.")
        names = dict(zip(self.coefficients.keys, self.coefficients.names, strict=True))
        if confounded := ", ".join(names[key] for key in posterior.confounded):
            notes.append(
                f"{self._label} shares a shape with {confounded}, and is not shrunk along it."
            )
        if solution.left_out > 2:
            notes.append(
                f"The knots are too few for all that these rows can show of {self._label}, and "
                "its bands allow for that. Raise max_knots or n_knots for a closer fit."
            )
        if posterior.ratio * self.mean_weight > 0.99 * MOST_RATIO or posterior.unexplained < 1e-12:
            notes.append("The rows are all but free of noise, so its variance is an upper limit.")
        return notes
