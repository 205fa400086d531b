"""Estimators by name.

A package offers an estimator through an entry point in the group `plmx.estimators`, as plmx does
its own. Nothing is imported until its name is asked for.
"""

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar, overload

from plmx.errors import PlmxError, suggestion

__all__ = ["create", "estimators", "get", "name_of", "names", "register", "unregister"]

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
    return _registered[name] if name in _registered else _load(_only_point(name))


def estimators() -> dict[str, type]:
    """Every class by its name. This imports every plugin, and warns of each that is broken."""
    found = dict(_registered)
    for point in [_only_point(name) for name in names() if name not in found]:
        try:
            found[point.name] = _load(point)
        except PlmxError as error:
            warnings.warn(str(error), stacklevel=2)
    return dict(sorted(found.items()))


def name_of(estimator: type) -> str:
    """The name under which a class is installed or registered."""
    points = [point for own in _installed().values() for point in own]
    # Its own module is nearly always imported already, so the others need not be.
    points.sort(key=lambda point: point.value.partition(":")[0] not in sys.modules)
    # A name that exists in this process alone must not replace one of plmx's own.
    for name, own in _registered.items():
        if own is estimator and not estimator.__module__.startswith("plmx."):
            return name
    for point in points:
        with suppress(PlmxError):
            if _load(point) is estimator:
                return point.name
    raise PlmxError(
        f"{estimator.__name__} has no name by which a file could refer to it. Declare an entry "
        f"point, or call plmx.registry.register('my_model', {estimator.__name__})."
    )


def _only_point(name: str) -> EntryPoint:
    points = _installed().get(name)
    if points is None:
        raise PlmxError(f"There is no estimator {name!r}. {suggestion(name, names())}")
    if len(targets := sorted({point.value for point in points})) > 1:
        raise PlmxError(f"The name {name!r} is claimed by both {' and '.join(targets)}.")
    return points[0]


def _load(point: EntryPoint) -> type:
    try:
        estimator = point.load()
        if not isinstance(estimator, type):
            raise TypeError(f"{estimator!r} is not a class")
    except (Exception, SystemExit) as error:
        raise PlmxError(
            f"The estimator {point.name!r} failed to load from {point.value}: {error}"
        ) from error
    return estimator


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


def unregister(name: str) -> None:
    """Undo `register`."""
    if _registered.pop(name, None) is None:
        raise PlmxError(f"{name!r} was not registered. {suggestion(name, _registered)}")
