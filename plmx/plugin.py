"""All that an estimator from another package needs: `Plugin`, `Rows` and `Solution`."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

from sklearn.base import clone

from plmx.arrays import Floats
from plmx.design.contrasts import coefficient_names
from plmx.design.plan import Plan
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.estimators.base import Estimator
from plmx.estimators.plugin_state import PLUGIN_ROWS, PluginState, Rows, column_labels
from plmx.estimators.stream import State, Stream
from plmx.inference.plugin_fit import PluginFit, Solution, basis_at

__all__ = ["Plugin", "Rows", "Solution"]


class Plugin(Estimator):
    """A model that is linear in its coefficients, and is solved from a summary of its rows.

    A subclass writes `summarise`, `combine` and `solve`, which may run on any thread and must not
    change their arguments. Its constructor only stores its own arguments, with `formula` first.
    A summary is made of numbers, text, arrays, pandas frames and series, tuples, lists and dicts.
    """

    # Raise this when the summary changes its form, and write `upgrade`.
    summary_version: ClassVar[int] = 1
    _plain_sums = False

    def __init__(self, formula: str | None = None) -> None:
        self.formula = formula

    @abstractmethod
    def summarise(self, rows: Rows) -> Any:
        """The summary of some rows."""

    @abstractmethod
    def combine(self, first: Any, second: Any) -> Any:
        """The summary of the rows of both. A column that one of them lacks was zero there."""

    @abstractmethod
    def solve(self, summary: Any, columns: list[str]) -> Solution:
        """The fit on these columns, which leave out each factor's baseline."""

    def basis(self, z: Floats) -> Floats:
        """The columns that stand for a smooth, given a row of its variables for each point."""
        raise PlmxError(f"{type(self).__name__} takes no smooths.")

    def check_arguments(self) -> None:
        """Raise a `PlmxError` for a bad argument. This runs before any row is read."""

    def upgrade(self, summary: Any, version: int) -> Any:
        """A summary that was saved at an earlier `summary_version`, in today's form."""
        raise PlmxError(f"{type(self).__name__} cannot read its summaries of version {version}.")

    def _start(self, plan: Plan) -> tuple[Plan, State, int]:
        self.check_arguments()
        for smooth in plan.terms.smooths:
            if type(self).basis is Plugin.basis:
                raise PlmxError(f"{type(self).__name__} takes no smooths, such as {smooth.label}.")
            if smooth.function != "s" or smooth.options:
                raise PlmxError(
                    f"{type(self).__name__} takes s() with no options, unlike {smooth.source}."
                )
        return plan, PluginState(self.summary_version, model=clone(self)), PLUGIN_ROWS

    def _restored(self, stream: Stream) -> Stream:
        state, version = stream.state, self.summary_version
        if not isinstance(state, PluginState):
            raise PlmxError(
                f"The file holds the state of another model than {type(self).__name__}."
            )
        model = clone(self).set_params(**stream.parameters)
        if state.version > version:
            raise PlmxError(
                f"This {type(self).__name__} was saved by a newer release of its package, with a "
                f"summary of version {state.version}. The installed one reads up to {version}."
            )
        if state.mass and state.version < version:
            state = replace(state, summary=model.upgrade(state.summary, state.version))
        return replace(stream, state=replace(state, version=version, model=model))

    def _solve(self, state: PluginState, plan: Plan, tally: Tally) -> PluginFit:
        model, names = state.model, coefficient_names(plan, tally)
        corners = (tally.ranges[:, list(slots)].T for slots in plan.smooths)
        widths = [basis_at(model.basis, own).shape[1] for own in corners]
        solution = model.solve(state.summary, column_labels(list(names), widths))
        title, mean_weight = type(self).__name__, state.mass / tally.n_obs
        return PluginFit(title, solution, names, widths, model.basis, plan, tally, mean_weight)
