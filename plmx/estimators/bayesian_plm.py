"""The Bayesian partially linear model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from plmx.arrays import Floats
from plmx.data.tables import Table
from plmx.design.correlation import GAUSSIAN
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError, check_choice, check_count, warn_of_convergence
from plmx.estimators.base import Estimator
from plmx.estimators.bayesian_arguments import read_points, read_settings
from plmx.estimators.one_smooth import check_one_smooth
from plmx.estimators.stream import State, Stream
from plmx.inference.bayesian_fit import BayesianFit
from plmx.inference.coefficients import critical_value, interval_columns
from plmx.inference.draws import Draws
from plmx.inference.effects import effect_table
from plmx.passes.threads import serial_blas
from plmx.solvers.bayes.gibbs import gibbs
from plmx.solvers.bayes.knot_state import Reconstruction
from plmx.solvers.bayes.process import ProcessSurface
from plmx.solvers.bayes.process_state import MOST_PROCESS_ROWS, Process

_MOST_PROCESS_COLUMNS = 500
_BATCH_ROWS = 16_384
_MOST_DRAWN_NUMBERS = 1 << 27


class BayesianPLM(Estimator):
    """y = x'beta + f(u) + e, with a Gaussian process prior on a surface f in several variables.

    Parameters
    ----------
    formula
        Linear terms and one smooth, as in ``y ~ x + s(u1, u2, u3)``. Without one, call
        ``fit(X, y)``.
    method
        ``"reconstruction"`` interpolates f from its values at knots, and takes any number of
        rows. ``"gp"`` is the exact process, for up to 8,000.
    kernel
        ``"gaussian"``, ``"matern"``, or ``"auto"`` for the one with the better evidence.
    nu
        The Matern smoothness, 2.5 or 1.5. The evidence chooses it by default.
    n_knots
        The number of knots, or ``"auto"`` to let it grow with the evidence.
    max_knots
        The most that ``"auto"`` may choose.
    knots
        A table or array with a row a knot, or ``"published"`` for a Latin hypercube of 10 knots
        an axis. The default is rows that lie far apart.
    length_scale
        A number, or one an axis, in the variables' own units. The evidence chooses by default.
    signal_ratio
        The prior variance of f over that of the noise. The evidence chooses by default.
    warp
        ``"auto"`` lets the length scale grow along a long-tailed variable if the evidence favours
        that, and None does not. A mapping from variable to (centre, width) fixes how.
    detail
        ``"auto"`` adds a second, finer, process if the residuals call for one, and None does not.
        A mapping of ``"length_scale"`` and ``"share"`` fixes it.
    prior
        A mapping with any of ``"mu"``, ``"V"``, ``"a"`` and ``"q"``: f at the knots is
        N(mu, noise V), and 1/noise is Gamma(a, q). ``"mu": "ml"`` fits the mean.
    max_iter
        The most steps in a search for hyperparameters.
    smooth
        With no formula, the smooth columns by name or position. The default is the last column.
    weights
        A column of precision weights, as in R's ``lm``.
    missing
        ``"drop"`` rows with a missing value in a used column, or ``"raise"``.
    n_threads
        The default is every core. Results do not depend on it.
    progress
        Whether to show a progress bar. The default shows one for long work in a terminal.
    random_state
        Seeds the sample of rows for tuning, and the draws.
    """

    _joint_smooth = _solves_in_fit = True

    def __init__(
        self,
        formula: str | None = None,
        *,
        method: str = "reconstruction",
        kernel: str = "auto",
        nu: float | None = None,
        n_knots: int | str = "auto",
        max_knots: int = 1000,
        knots: Any = None,
        length_scale: Any = None,
        signal_ratio: float | None = None,
        warp: Any = "auto",
        detail: Any = "auto",
        prior: Any = None,
        max_iter: int = 100,
        smooth: Any = None,
        weights: str | None = None,
        missing: str = "drop",
        n_threads: int | None = None,
        progress: bool | None = None,
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.method = method
        self.kernel = kernel
        self.nu = nu
        self.n_knots = n_knots
        self.max_knots = max_knots
        self.knots = knots
        self.length_scale = length_scale
        self.signal_ratio = signal_ratio
        self.warp = warp
        self.detail = detail
        self.prior = prior
        self.max_iter = max_iter
        self.smooth = smooth
        self.weights = weights
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress
        self.random_state = random_state

    @property
    def _bayesian_fit(self) -> BayesianFit:
        return cast(BayesianFit, self._fit)

    @property
    def nu_(self) -> float:
        """The kernel's smoothness, which is infinite for the Gaussian."""
        return self._bayesian_fit.posterior.surface.correlation.nu

    @property
    def kernel_(self) -> str:
        """The kernel in use."""
        return "gaussian" if self.nu_ == GAUSSIAN else "matern"

    @property
    def length_scale_(self) -> Floats:
        """The kernel's length scale on each axis."""
        return self._bayesian_fit.posterior.surface.correlation.length_scale.copy()

    @property
    def signal_ratio_(self) -> float:
        """The `signal_ratio` in use."""
        return self._bayesian_fit.posterior.ratio

    @property
    def warp_(self) -> dict[str, tuple[float, float]] | None:
        """The centre and width of each warped variable, or None if there is none."""
        warp, plan = self._bayesian_fit.posterior.surface.correlation.warp, self._fitted.plan
        if warp is None:
            return None
        pairs = zip(warp.centre.tolist(), warp.width.tolist(), strict=True)
        named = zip(plan.labels(plan.smooths[0]), pairs, strict=True)
        return {label: pair for label, pair in named if pair[1]}

    @property
    def detail_(self) -> dict[str, Any] | None:
        """The second process's length scales and its variance over the first's, or None."""
        detail = self._bayesian_fit.posterior.surface.correlation.detail
        return None if detail is None else asdict(detail)

    @property
    def knots_(self) -> Floats:
        """A row a knot. For ``"gp"``, the fitted rows."""
        return self._bayesian_fit.posterior.surface.knots.T.copy()

    @property
    def n_knots_(self) -> int:
        """The number of knots in use."""
        return len(self.knots_)

    @property
    def log_evidence_(self) -> float:
        """The log marginal likelihood, up to a constant."""
        return self._bayesian_fit.posterior.log_evidence

    def noise_interval(self, level: float = 0.95) -> pd.Series:
        """The posterior of the noise variance in a row of unit weight."""
        return self._bayesian_fit.noise_interval(level)

    def knot_table(self, level: float = 0.95) -> pd.DataFrame:
        """The posterior of f, with the intercept, at each knot."""
        fit, plan = self._bayesian_fit, self._fitted.plan
        knots = fit.posterior.surface.knots
        values = dict(zip(plan.smooths[0], knots, strict=True))
        multiple = critical_value(level, fit.coefficients.df)
        columns = interval_columns(*fit.surface(knots, True), multiple)
        return effect_table(plan, fit.tally, values, columns)

    def sample(
        self,
        n_draws: int = 1000,
        *,
        at: Any = None,
        sampler: str = "exact",
        burn_in: int = 500,
        n_chains: int = 1,
        random_state: Any = None,
    ) -> Draws:
        """Draws of each coefficient, of "sigma2", and of "f" with the intercept, for each chain.

        f is drawn at the knots, or `at` a table of points. The ``"exact"`` draws are independent.
        ``sampler="gibbs"``, for ``method="gp"``, first discards `burn_in` draws.
        """
        check_choice("sampler", sampler, ("exact", "gibbs"))
        n_draws, n_chains = check_count("n_draws", n_draws, 1), check_count("n_chains", n_chains, 1)
        burn_in = check_count("burn_in", burn_in, 0)
        fit, stream = self._bayesian_fit, self._fitted
        surface = fit.posterior.surface
        points = surface.knots if at is None else read_points("at", at, stream.plan, fit.tally)
        width = max(points.shape[1], surface.knots.shape[1] * (sampler == "gibbs"))
        if width > MOST_PROCESS_ROWS or width * n_draws * n_chains > _MOST_DRAWN_NUMBERS:
            raise PlmxError(
                f"One call draws f at up to {MOST_PROCESS_ROWS:,} points, and up to "
                f"{_MOST_DRAWN_NUMBERS:,} values, not {n_draws * n_chains:,} at {width:,}."
            )
        seeded = self if random_state is None else type(self)(random_state=random_state)
        rng = np.random.default_rng(seeded._seed())
        with serial_blas:
            if sampler == "exact":
                return fit.named(fit.posterior.sample(points, n_draws * n_chains, rng), n_chains)
            if not isinstance(surface, ProcessSurface):
                raise PlmxError('sampler="gibbs" needs method="gp". The default sampler is exact.')
            prior = cast(Process, stream.state).settings.prior
            sampled = gibbs(surface, prior, points, n_draws, burn_in, n_chains, rng)
        draws = fit.named(sampled, n_chains)
        if (sizes := draws.effective_sizes()).min() < min(100, n_draws * n_chains / 10):
            warn_of_convergence(
                f"The Gibbs draws of {sizes.idxmin()!r} are worth only {sizes.min():.0f} "
                'independent ones. Draw more, or use sampler="exact".'
            )
        return draws

    def with_fixed_basis(self) -> Self:
        """A model with no rows, and with this one's kernel, length scales and knots.

        Such models keep no rows, and merge exactly however many they have seen.
        """
        nu = None if self.nu_ == GAUSSIAN else self.nu_
        fixed: dict[str, Any] = {"kernel": self.kernel_, "nu": nu}
        fixed["length_scale"] = self.length_scale_
        if isinstance(self._fitted.state, Reconstruction):
            fixed |= {"knots": self.knots_, "n_knots": "auto"}
            # Beside given knots "auto" chooses neither, and arguments must match in a merge.
            fixed |= {"warp": self.warp_ or self.warp, "detail": self.detail_ or self.detail}
        return clone(self).set_params(**fixed)

    def _default_smooth(self, table: Table) -> Sequence[Any]:
        return [-1]

    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        check_choice("method", self.method, ("reconstruction", "gp"))
        check_one_smooth(plan, "BayesianPLM", "n_knots= and length_scale= shape it.")
        settings = read_settings(self.get_params(deep=False), plan, self._seed())
        if self.method == "gp":
            plan = replace(plan, max_columns=_MOST_PROCESS_COLUMNS)
            return plan, Process(settings, plan), 1
        return plan, Reconstruction.of(settings, plan), _BATCH_ROWS

    def _in_one_pass(self, stream: Stream) -> Stream:
        state = stream.state
        if isinstance(state, Reconstruction) and not state.open_ended:
            return replace(stream, state=replace(state, open_ended=True))
        return stream

    def _needs_passes(self, stream: Stream) -> bool:
        """Knots are chosen from all the rows, before any is summed."""
        return isinstance(stream.state, Reconstruction) and stream.state.basis is None

    def _to_save(self, stream: Stream) -> Stream:
        """With what the search found, if there was one, so that loading does not repeat it."""
        state = cast(Any, stream.state)
        if not self._stream.solved or (isinstance(state, Reconstruction) and state.basis):
            return stream
        return replace(stream, state=replace(state, found=self._bayesian_fit.found))

    def _solve(self, state: Reconstruction | Process, plan: Plan, tally: Tally) -> BayesianFit:
        solution, found = state.solve(tally, self._threads())
        fit = BayesianFit(solution, found, plan, tally, self._threads())
        fit.max_iter = state.settings.max_iter
        held = state if isinstance(state, Process) else state.sample
        fit.sample = None if held is None else held.block
        return fit
