"""An estimator's arguments, as scikit-learn reads them from its constructor."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, Self

from sklearn.base import BaseEstimator

from plmx.errors import ArgumentError, suggestion


@cache
def _parameter_names(constructor: Callable[..., None]) -> tuple[str, ...] | None:
    """The constructor's arguments, or None if it takes any."""
    parameters = list(inspect.signature(constructor).parameters.values())[1:]
    if any(own.kind is own.VAR_KEYWORD for own in parameters):
        return None
    return tuple(own.name for own in parameters)


class Arguments(BaseEstimator):
    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        names = _parameter_names(cls.__init__)
        for keyword in keywords:
            if names is not None and keyword not in names:
                raise ArgumentError(
                    f"{cls.__name__} has no argument {keyword!r}. {suggestion(keyword, names)}"
                )
        return super().__new__(cls)

    def get_params(self, deep: bool = True) -> Any:
        """The constructor's arguments, by name."""
        if deep or (names := _parameter_names(type(self).__init__)) is None:
            return super().get_params(deep)
        # scikit-learn reads the signature anew each time, which is a tenth of a small fit.
        return {name: getattr(self, name) for name in sorted(names)}
