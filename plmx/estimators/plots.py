"""The plots that every fitted estimator offers."""

from typing import Any

import numpy as np

from plmx.errors import PlmxError
from plmx.estimators.results import Results
from plmx.plotting.terms import draw_effect, new_axes


class Plots(Results):
    """Each plot takes matplotlib axes, or makes its own, and returns them."""

    def plot(self, term: str | None = None, ax: Any = None) -> Any:
        """Draw a term, and return the matplotlib axes.

        With no term, draw every smooth, or else every main effect. Several axes come as a list.
        """
        model = self._fitted.plan.terms
        main_effects = [own.label for own in model.linear if len(own.variables) == 1]
        terms = [term] if term is not None else list(self.smooth_table().index) or main_effects
        if not terms:
            raise PlmxError(f"{model.text()!r} has no smooth or main effect to draw.")
        effects = [self.partial_effect(own) for own in terms]
        axes = new_axes(len(terms)) if ax is None else list(np.ravel(ax))
        if len(axes) != len(terms):
            raise PlmxError(f"There are {len(terms)} terms to draw, but ax holds {len(axes)} axes.")
        for own, effect, label in zip(axes, effects, terms, strict=True):
            draw_effect(own, effect, label)
        return axes[0] if len(axes) == 1 else axes
