"""The generalised additive model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.data.columns import has_labels
from plmx.data.tables import Table
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.smooth_spec import smooth_specs
from plmx.design.tally import Tally
from plmx.errors import PlmxError, check_choice, check_count
from plmx.estimators import predictions
from plmx.estimators.base import Estimator
from plmx.estimators.stream import State, Stream
from plmx.families import make_family
from plmx.families.discrete import Binomial
from plmx.inference import additive_checks
from plmx.inference.fit import Fit
from plmx.inference.gam_fit import RESIDUALS, GAMFit
from plmx.solvers.additive_solution import Settings
from plmx.solvers.additive_state import AdditiveState
from plmx.solvers.criteria import CRITERIA
from plmx.summaries.thinned import Thinned

_BATCH_ROWS = 1 << 15
_SCALES = ("response", "link")


class GAM(Estimator):
    """A generalised additive model: link(mean) is a linear part plus penalised smooths.

    Parameters
    ----------
    formula
        As in mgcv, with ``s``, ``te`` and ``ti``. Without one, call ``fit(X, y)``.
    family
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"quasipoisson"``, ``"gamma"``,
        ``"negative_binomial"`` or ``"tweedie"``.
    link
        The default is R's for the family.
    criterion
        What chooses smoothness: ``"reml"``, ``"gcv"`` or ``"bic"``.
    knots
        Maps a variable to its knots, or to the two ends of its range or period.
    sp
        Smoothing parameters in the order of `sp_`. One that is negative or None is estimated.
    theta
        The negative binomial's theta, which is estimated if it is None.
    power
        The Tweedie's power, between 1 and 2. The default is 1.5.
    max_iter
        The most iterations of each kind.
    smooth
        With no formula, the smooth columns by name or position. The default is all numeric ones.
    weights
        A column of prior weights, as in R's ``glm``. For proportions they are the trials.
    cov_type
        ``"classical"``, ``"hc0"`` to ``"hc3"``, or ``"cluster"``.
    cluster
        The column that names each row's cluster.
    missing
        ``"drop"`` rows with a missing value in a used column, or ``"raise"``.
    n_threads
        The default is every core. Results do not depend on it.
    progress
        Whether to show a progress bar. The default shows one for long work in a terminal.
    random_state
        Seeds the sample that places knots in large data. The default is a fixed seed.
    """

    _solves_in_fit = True

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        link: str | None = None,
        criterion: str = "reml",
        knots: Any = None,
        sp: Any = None,
        theta: float | None = None,
        power: float | None = None,
        max_iter: int = 200,
        smooth: Any = None,
        weights: str | None = None,
        cov_type: str = "classical",
        cluster: str | None = None,
        missing: str = "drop",
        n_threads: int | None = None,
        progress: bool | None = None,
        random_state: int | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.link = link
        self.criterion = criterion
        self.knots = knots
        self.sp = sp
        self.theta = theta
        self.power = power
        self.max_iter = max_iter
        self.smooth = smooth
        self.weights = weights
        self.cov_type = cov_type
        self.cluster = cluster
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress
        self.random_state = random_state

    def predict(self, X: Any, unseen: str = "raise", *, scale: str = "response") -> Floats:
        """The mean of each row, or with `scale="link"` its linear predictor.

        A missing predictor gives NaN. A level that the fit never saw is an error, or gives NaN
        with `unseen="nan"`, except in a random effect, where it counts as zero.
        """
        check_choice("scale", scale, _SCALES)
        if scale == "response":
            return super().predict(X, unseen)
        return self._by_row(X, unseen, predictions.predictor)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "mean",
        unseen: str = "raise",
        *,
        scale: str = "response",
    ) -> pd.DataFrame:
        """Predictions with intervals for the mean, or with `kind="observation"` for a new response.

        With `scale="link"` they are for the linear predictor.
        """
        check_choice("scale", scale, _SCALES)
        if scale == "response" or self._gam.family.is_linear:
            return super().predict_interval(X, level, kind, unseen)
        if kind != "mean":
            raise PlmxError(f'scale="link" goes with kind="mean", not with {kind!r}.')
        return self._interval_table(X, level, kind, unseen, Fit.intervals)

    def residuals(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, kind: str = "response"
    ) -> Floats:
        """Residuals of the `kind` "response", "pearson", "deviance" or "working", as in R."""
        check_choice("kind", kind, RESIDUALS)
        return self._by_row(
            X,
            "raise",
            partial(_residuals, kind),
            ("residual",),
            y=y,
            sample_weight=sample_weight,
            first_slot=0,
            weighted=kind in ("pearson", "deviance"),
        )

    def basis_check(self) -> pd.DataFrame:
        """For each smooth, whether near rows have like residuals, in a sample of the fitted rows.

        A `k_index` well below 1 with a small `p_value`, and an `edf` near `size`, call for a
        larger k.
        """
        fit, stream = self._gam, self._fitted.flushed(self._threads())
        sample = cast(Thinned, cast(AdditiveState, stream.state).sample)
        return additive_checks.basis_check(fit, sample.block)

    def concurvity(self) -> pd.DataFrame:
        """The share of each smooth that the other terms could stand in for, from 0 to 1.

        `observed` is for the fitted curve, and `worst` for any curve in its basis.
        """
        return additive_checks.concurvity(self._gam)

    @property
    def _gam(self) -> GAMFit:
        return cast(GAMFit, self._fit)

    @property
    def sp_(self) -> Floats:
        """The smoothing parameters: one for each curve of an `s`, or each margin of a tensor's."""
        return self._gam.solution.smoothness.sp.copy()

    @property
    def edf_(self) -> float:
        """The effective degrees of freedom of the whole model."""
        return self._gam.edf

    @property
    def scale_(self) -> float:
        """The dispersion, which for the Gaussian family is the variance of the noise."""
        return self._gam.noise

    @property
    def theta_(self) -> float:
        """The negative binomial's theta, or NaN for another family."""
        return getattr(self._gam.family, "theta", np.nan)

    @property
    def deviance_(self) -> float:
        """The deviance, without the penalty."""
        return self._gam.solution.deviance

    @property
    def deviance_explained_(self) -> float:
        """The share of the null model's deviance that the fit removes."""
        return self._fit.statistics().get("Deviance explained", np.nan)

    @property
    def aic_(self) -> float:
        """Akaike's criterion, which counts effective degrees of freedom."""
        return self._fit.statistics().get("AIC", np.nan)

    @property
    def bic_(self) -> float:
        """Schwarz's criterion, which counts effective degrees of freedom."""
        return self._fit.statistics().get("BIC", np.nan)

    def _default_smooth(self, table: Table) -> Sequence[Any]:
        names = [name for name in table.names if name not in (self.weights, self.cluster)]
        head = table.slice(0, 1000)
        return [name for name in names if not has_labels(head.column(name))]

    def _settings(self, plan: Plan) -> tuple[Plan, Settings]:
        family = make_family(self.family, self.link, self.theta, self.power)
        check_choice("criterion", self.criterion, CRITERIA)
        sp = None if self.sp is None else _fixed_sp(self.sp)
        settings = Settings(
            smooth_specs(plan, self.knots, pinned=sp is not None and not np.isnan(sp).all()),
            family,
            self.criterion,
            sp,
            check_count("max_iter", self.max_iter, 1),
            self.cov_type,
            self._seed(),
        )
        numeric = plan.numeric - {0} if isinstance(family, Binomial) else plan.numeric
        return replace(plan, numeric=numeric, domain=family.domain), settings

    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        plan, settings = self._settings(plan)
        return plan, AdditiveState(plan, settings), _BATCH_ROWS

    def _in_one_pass(self, stream: Stream) -> Stream:
        state = cast(AdditiveState, stream.state)
        if state.one_pass:
            return stream
        family = state.settings.family
        if not state.can_stream:
            reason = f"cov_type={self.cov_type!r}"
            if not family.is_linear:
                reason = f"the {family.title} family and the {family.link.name} link"
            raise PlmxError(
                f"A fit with {reason} needs several passes over the rows, so it has no partial_fit "
                "or merge. Give fit() all of the blocks."
            )
        for spec in state.settings.specs:
            if spec.margins and len(spec.slots) > 3 and any(m.knots is None for m in spec.margins):
                raise PlmxError(
                    f"{spec.label} has more than three variables, so in one pass it needs knots=."
                )
        return replace(stream, state=replace(state, one_pass=True))

    def _solve(self, state: AdditiveState, plan: Plan, tally: Tally) -> GAMFit:
        state = state.solved()
        assert state.solution is not None
        fit = GAMFit(state.solution, state.settings, tally, state.meat)
        fit.sample = cast(Thinned, state.sample).block
        return fit


def _residuals(kind: str, fit: Fit, block: Block, offset: Floats | None) -> list[Floats]:
    return [cast(GAMFit, fit).residuals(block, predictions.predictor(fit, block, offset)[0], kind)]


def _fixed_sp(sp: Any) -> Floats:
    try:
        values = np.atleast_1d(np.array(sp, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.array([np.inf])
    if values.ndim != 1 or np.isinf(values).any():
        raise PlmxError(f"sp must be a list of finite numbers, not {sp!r}.")
    return np.where(values < 0, np.nan, values)
