"""The modal partially linear model."""

from dataclasses import replace
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

from plmx.arrays import Floats
from plmx.design.blocks import Block
from plmx.design.plan import Plan
from plmx.design.smooth_bases import SmoothBases
from plmx.design.smooth_spec import SmoothSpec, smooth_specs
from plmx.design.tally import Tally
from plmx.errors import PlmxError, TooFewRowsError, check_choice, check_count
from plmx.estimators import predictions
from plmx.estimators.base import Estimator
from plmx.estimators.stream import State, Stream
from plmx.formula.terms import Smooth
from plmx.inference.fit import Fit
from plmx.inference.modal_fit import ModalFit
from plmx.plotting import canvas
from plmx.plotting.bandwidth import STEPS, draw_criterion
from plmx.plotting.outliers import draw_outliers
from plmx.plotting.scales import find_variable
from plmx.solvers.modal.ascent import Climber
from plmx.solvers.modal.bandwidth import RULES
from plmx.solvers.modal.settings import ModalSettings
from plmx.solvers.modal.state import ModalState

_BATCH_ROWS = 1 << 14


class ModalPLM(Estimator):
    """Robust regression on a linear part and cubic B-splines, which maximises sum phi_h(residual).

    Parameters
    ----------
    formula
        With ``s``, ``te`` and ``ti``. A smooth with no ``k`` gets it by cross-validation.
    bandwidth
        h. ``"efficient"`` gives a robust centre with the least variance, ``"mode"`` the mode, and
        ``"grid"`` is the published search. A number is in the response's units, and infinity gives
        least squares.
    solver
        ``"newton"`` takes a Newton step where that is safe. ``"em"`` takes only EM steps.
    start
        ``"robust"``, an S-estimate, or ``"least_squares"``, as published.
    n_starts
        Starts after the first are random, and the highest peak is kept.
    knots
        Maps a variable to its knots, or to the two ends of its range or period.
    max_iter
        The most steps at each bandwidth.
    smooth
        With no formula, the smooth columns by name or position. The others are linear.
    weights
        A column of weights, which multiply each row's part in the objective.
    cov_type
        ``"hc3"`` to ``"hc0"``, ``"classical"``, or ``"cluster"``.
    cluster
        The column that names each row's cluster.
    missing
        ``"drop"`` rows with a missing value in a used column, or ``"raise"``.
    n_threads
        The default is every core.
    progress
        Whether to show a progress bar. The default shows one for long work in a terminal.
    random_state
        Seeds the samples of large data, and the extra starts. The default is a fixed seed.
    """

    _solves_in_fit = True
    # Another model's bases, which `least_squares` hands over.
    _bases: tuple[SmoothBases, ...] | None = None

    def __init__(
        self,
        formula: str | None = None,
        *,
        bandwidth: str | float = "efficient",
        solver: str = "newton",
        start: str = "robust",
        n_starts: int = 1,
        knots: Any = None,
        max_iter: int = 2000,
        smooth: Any = None,
        weights: str | None = None,
        cov_type: str = "hc3",
        cluster: str | None = None,
        missing: str = "drop",
        n_threads: int | None = None,
        progress: bool | None = None,
        random_state: int | None = None,
    ) -> None:
        self.formula = formula
        self.bandwidth = bandwidth
        self.solver = solver
        self.start = start
        self.n_starts = n_starts
        self.knots = knots
        self.max_iter = max_iter
        self.smooth = smooth
        self.weights = weights
        self.cov_type = cov_type
        self.cluster = cluster
        self.missing = missing
        self.n_threads = n_threads
        self.progress = progress
        self.random_state = random_state

    def robustness_weights(self, X: Any, y: Any = None) -> Floats:
        """exp(-(r / h)^2 / 2) for each row: 1 on the fit, and near 0 for an outlier."""
        return self._by_row(X, "raise", _robustness, ("weight",), y=y, first_slot=0)

    def outliers(self, X: Any, y: Any = None, below: float = 0.1) -> pd.DataFrame:
        """The `residual` and `weight` of each row whose weight is `below` a limit, worst first."""
        _check_below(below)
        residuals = np.asarray(self.residuals(X, y))
        weights = self._modal.robustness_weights(residuals)
        rows = np.flatnonzero(weights < below)
        rows = rows[np.argsort(-np.abs(residuals[rows]), kind="stable")]
        index = X.index[rows] if isinstance(X, pd.DataFrame) else rows
        return pd.DataFrame({"residual": residuals[rows], "weight": weights[rows]}, index=index)

    def plot_outliers(
        self,
        X: Any,
        y: Any = None,
        below: float = 0.1,
        *,
        against: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw residuals against the fit or a predictor, and mark those that `outliers` lists."""
        _check_below(below)
        slot = None if against is None else find_variable(self._fitted.plan, against)
        residuals = self._residuals(X, y, None)
        scale, x = self._residual_axis(residuals, slot)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return draw_outliers(ax, residuals, scale, x, self.bandwidth_, below, index)

    def bandwidth_path(self) -> pd.DataFrame:
        """The slopes' variance over that of least squares, as the `criterion` at each `bandwidth`.

        It is estimated from this fit's residuals.
        """
        if np.isinf(self.bandwidth_):
            raise PlmxError("This fit is least squares, and has no bandwidth.")
        bandwidths = self.bandwidth_ * STEPS
        criterion = self._modal.relative_variances(bandwidths)
        return pd.DataFrame({"bandwidth": bandwidths, "criterion": criterion})

    def plot_bandwidth(self, ax: Any = None) -> Any:
        """Draw `bandwidth_path`."""
        h, values = self.bandwidth_path().to_numpy().T
        (ax,) = canvas.panels(ax, 1)
        draw_criterion(ax, h, values, self.bandwidth_, "Bandwidth", "Variance over least squares'")
        return ax

    def least_squares(self, X: Any, y: Any = None, sample_weight: Any = None) -> "ModalPLM":
        """A new model, fitted to these rows by least squares on this model's splines."""
        arguments = self._fitted.parameters | {"bandwidth": np.inf, "start": "least_squares"}
        other = type(self)(**self.get_params(deep=False) | arguments | {"n_starts": 1})
        other._bases = self._modal.coordinates.bases
        other.fit(X, y, sample_weight)
        del other._bases
        return other

    @property
    def _modal(self) -> ModalFit:
        return cast(ModalFit, self._fit)

    @property
    def bandwidth_(self) -> float:
        """h, in the response's units."""
        return self._modal.bandwidth

    @property
    def scale_(self) -> float:
        """The S-estimate of the residuals' scale, which for normal errors is their sd."""
        return self._modal.solution.scale

    @property
    def objective_path_(self) -> Floats:
        """The mean of phi_h(residual) in the last climb, at its start and after each step."""
        return self._modal.solution.peak.path.copy()

    @property
    def n_iter_(self) -> int:
        """The steps of the last climb."""
        return max(len(self.objective_path_) - 1, 1)

    @property
    def knots_(self) -> dict[str, list[Floats]]:
        """For each smooth, the knots of each of its margins that is a spline, with both ends."""
        return {
            own.spec.label: [m.raw.breaks.copy() for m in own.margins if hasattr(m.raw, "breaks")]
            for own in self._modal.coordinates.bases
        }

    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        check_choice("solver", self.solver, ("newton", "em"))
        check_choice("start", self.start, ("robust", "least_squares"))
        settings = ModalSettings(
            tuple(map(_unpenalised, smooth_specs(plan, self.knots), plan.terms.smooths)),
            _read_bandwidth(self.bandwidth),
            Climber(self.solver == "newton", check_count("max_iter", self.max_iter, 1)),
            self.start == "robust",
            check_count("n_starts", self.n_starts, 1),
            self.cov_type,
            self._seed(),
            self._bases,
        )
        return plan, ModalState(plan, settings), _BATCH_ROWS

    def _in_one_pass(self, stream: Stream) -> Stream:
        raise PlmxError(
            "ModalPLM needs several passes over the rows, so it has no partial_fit or merge. "
            "Give fit() all the rows, as a table, a query, or a list or iterator of blocks."
        )

    def _solve(self, state: ModalState, plan: Plan, tally: Tally) -> ModalFit:
        if state.solution is None:
            raise TooFewRowsError(state.shortage)
        return ModalFit(state.solution, state.settings, tally)


def _robustness(fit: Fit, block: Block, offset: Floats | None) -> list[Floats]:
    return [cast(ModalFit, fit).robustness_weights(predictions.residual(fit, block, offset)[0])]


def _check_below(below: Any) -> None:
    if not (isinstance(below, Real) and 0 < float(below) <= 1):
        raise PlmxError(f"below is a weight between 0 and 1, not {below!r}.")


def _read_bandwidth(bandwidth: Any) -> str | float:
    if isinstance(bandwidth, str):
        check_choice("bandwidth", bandwidth, RULES)
        return bandwidth
    if isinstance(bandwidth, bool) or not (
        isinstance(bandwidth, Real) and float(bandwidth) > 1e-140
    ):
        raise PlmxError(
            f"bandwidth must be a positive number or one of {RULES}, not {bandwidth!r}."
        )
    return float(bandwidth)


def _unpenalised(spec: SmoothSpec, smooth: Smooth) -> SmoothSpec:
    """A curve is in B-splines unless the formula says otherwise."""
    if not spec.margins or any(spec.sp):
        raise PlmxError(
            f"{spec.label} asks for a penalty, and ModalPLM has none: it takes no sp or random "
            "effects. Set k for a smoother curve, and enter a factor as a plain term."
        )
    if len(spec.slots) > 1 or {"bs", "m"} & dict(smooth.options).keys():
        return spec
    return replace(spec, margins=(replace(spec.margins[0], kind="bspline"),))
