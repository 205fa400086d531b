"""Estimators by name.

A package offers an estimator through an entry point in the group `plmx.estimators`, as plmx does
its own. Nothing is imported until its name is asked for.
"""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar, overload

from plmx.errors import PlmxError, suggestion

__all__ = ["create", "get", "names", "register"]

GROUP = "plmx.estimators"
_Class = TypeVar("_Class", bound=type)
_registered: dict[str, type] = {}


@cache
def _installed() -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        found.setdefault(point.name, []).append(point)
    return found


def names() -> list[str]:
    """The name of every estimator that is installed or registered."""
    return sorted({*_installed(), *_registered})


def get(name: str) -> type:
    """The estimator class with this name."""
    if name in _registered:
        return _registered[name]
    points = _installed().get(name)
    if points is None:
        raise PlmxError(f"There is no estimator {name!r}. {suggestion(name, names())}")
    if len(targets := sorted({point.value for point in points})) > 1:
        raise PlmxError(f"The name {name!r} is claimed by both {' and '.join(targets)}.")
    try:
        return points[0].load()
    except Exception as error:
        raise PlmxError(
            f"The estimator {name!r} failed to load from {targets[0]}: {error}"
        ) from error


def create(name: str, /, *args: Any, **keywords: Any) -> Any:
    """A new estimator, made with these arguments."""
    return get(name)(*args, **keywords)


@overload
def register(name: str) -> Callable[[_Class], _Class]: ...
@overload
def register(name: str, estimator: _Class) -> _Class: ...
def register(name: str, estimator: _Class | None = None) -> _Class | Callable[[_Class], _Class]:
    """Give a class a name in this process. With the name alone, this is a class decorator."""
    if not isinstance(name, str):
        raise PlmxError("register takes a name first: register('my_model', MyModel).")
    if estimator is None:
        return lambda estimator: register(name, estimator)
    if not isinstance(estimator, type):
        raise PlmxError(f"Register {name!r} with a class, not with {estimator!r}.")
    # Compared as text, so that a plugin may register itself while it is being imported.
    target = f"{estimator.__module__}:{estimator.__qualname__}"
    installed = {point.value for point in _installed().get(name, ())}
    if _registered.get(name, estimator) is not estimator or installed - {target}:
        raise PlmxError(f"The name {name!r} already belongs to another estimator.")
    _registered[name] = estimator
    return estimator
