"""Turns objects into records, and checked records into objects.

A field's type is the one that its dataclass declares, and its shape the one that its `Kind` does.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from plmx.arrays import Codes, Floats, Mask, Positions
from plmx.saving.archive import DamageError, need
from plmx.saving.document import Record, rewritten

_ARRAYS: dict[Any, str] = {Floats: "float64", Codes: "int32", Positions: "int64", Mask: "bool"}
_PLAIN: dict[Any, tuple[type, ...]] = {
    NoneType: (NoneType,),
    bool: (bool, np.bool_),
    int: (int, np.integer),
    float: (float, int, np.integer),
    str: (str,),
    slice: (slice,),
}
_CONTAINERS: dict[Any, type] = {frozenset: frozenset, dict: dict, Mapping: dict, Counter: Counter}


@dataclass(frozen=True)
class Kind:
    """A dataclass that a file may hold, under a `name` that never changes.

    `shapes` reads like ``"keys=k matrix=k+1,k+1"``. A tuple's length and an integer count as one
    axis, and None fits anything. A path may go on with ``.field``, or ``.*`` for each item. A size
    in capitals is the same all through a file, and ``_`` is any size. A path that ends in ``!``
    must be finite. `rule` says whether all else is in order, and the fields in `omit` take their
    defaults. If `cls` only stands in for the class `real`, it has `of(object)` and `restored()`.
    """

    name: str
    cls: Any
    shapes: str = ""
    rule: Callable[[Any], object] | None = None
    omit: tuple[str, ...] = ()
    real: type | None = None

    @cached_property
    def hints(self) -> dict[str, Any]:
        hints = get_type_hints(self.cls)
        names = [own.name for own in dataclasses.fields(self.cls) if own.init]
        return {name: hints[name] for name in names if name not in self.omit}


class Schema:
    def __init__(self, kinds: Iterable[Kind]) -> None:
        self.kinds = {kind.name: kind for kind in kinds}
        self._by_class = {kind.cls: kind for kind in self.kinds.values()}
        self._stand_ins = {kind.real: kind for kind in self.kinds.values() if kind.real}

    def as_record(self, value: Any) -> Record | None:
        kind = self._by_class.get(type(value))
        for real, own in self._stand_ins.items():
            if isinstance(value, real):
                kind, value = own, own.cls.of(value)
        if kind is None:
            return None
        return Record(kind.name, {name: getattr(value, name) for name in kind.hints})

    def built(self, root: Any) -> tuple[Any, list[Any], dict[str, int]]:
        """The object, all the objects within it, and the sizes that they have in common."""
        parts: list[Any] = []
        common: dict[str, int] = {}

        def build(record: Record) -> Any:
            need(record.kind in self.kinds, f"it holds an unknown record, {record.kind!r:.60}")
            kind, fields = self.kinds[record.kind], record.fields
            need(fields.keys() == kind.hints.keys(), f"its {kind.name} has the wrong fields")
            for name, (_, fits) in self._types[kind.name].items():
                if not fits(fields[name]):
                    raise DamageError(f"{kind.name}.{name} has the wrong type")
            value = kind.cls(**fields)
            _check_shapes(kind, value, common)
            need(kind.rule is None or kind.rule(value), f"the parts of its {kind.name} disagree")
            parts.append(value.restored() if kind.real else value)
            return parts[-1]

        return rewritten(root, build), parts, common

    def fields(self) -> dict[str, dict[str, str]]:
        """Each kind's fields with their types and shapes, in words that name no class."""
        return {
            name: {field: text for field, (text, _) in self._types[name].items()}
            | ({"(shapes)": " ".join(sorted(kind.shapes.split()))} if kind.shapes else {})
            for name, kind in self.kinds.items()
        }

    @cached_property
    def _types(self) -> dict[str, dict[str, tuple[str, Callable[[Any], bool]]]]:
        return {
            name: {field: self._type(hint) for field, hint in kind.hints.items()}
            for name, kind in self.kinds.items()
        }

    def _type(self, hint: Any) -> tuple[str, Callable[[Any], bool]]:
        """A type in words, and the test of whether a value has it."""
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is Any:
            return "any", lambda value: True
        if hint in _PLAIN:
            return hint.__name__, lambda value: isinstance(value, _PLAIN[hint])
        if hint in _ARRAYS:
            dtype = _ARRAYS[hint]
            # NumPy gives integers for some sums of nothing.
            return (
                f"{dtype}[]",
                lambda value: (
                    type(value) is np.ndarray
                    and (value.dtype == dtype or (value.dtype == np.intp and not value.size))
                ),
            )
        if hint == NDArray[Any]:
            return "any[]", lambda value: type(value) is np.ndarray
        if origin is Literal:
            return "|".join(map(repr, arguments)), lambda value: value in arguments
        if origin is None:
            return self._record_type(hint)
        texts, tests = zip(*(self._type(own) for own in arguments if own is not ...), strict=True)
        if origin in (Union, UnionType):
            return "|".join(sorted(texts)), lambda value: any(test(value) for test in tests)
        if origin is tuple and arguments[-1] is not ...:
            return (
                f"({', '.join(texts)})",
                lambda value: (
                    type(value) is tuple
                    and len(value) == len(tests)
                    and all(test(own) for test, own in zip(tests, value, strict=True))
                ),
            )
        container: Any = tuple if origin is tuple else _CONTAINERS[origin]
        return (
            f"{container.__name__}[{', '.join(texts)}]",
            lambda value: (
                type(value) is container
                and all(map(tests[0], value))
                and (len(tests) == 1 or all(map(tests[1], value.values())))
            ),
        )

    def _record_type(self, hint: type) -> tuple[str, Callable[[Any], bool]]:
        """A base class or a protocol stands for every kind that it covers."""
        # A protocol is met by whatever has its methods.
        methods = [name for name in vars(hint) if not name.startswith("_")]
        is_protocol = getattr(hint, "_is_protocol", False)
        covered = {
            kind.name: cls
            for kind in self.kinds.values()
            for cls in [kind.real or kind.cls]
            if (all(hasattr(cls, own) for own in methods) if is_protocol else issubclass(cls, hint))
        }
        if not covered:
            raise TypeError(f"{hint} is part of a model, so it needs a Kind in saving/kinds.py.")
        classes = tuple(covered.values())
        return "|".join(sorted(covered)), lambda value: isinstance(value, classes)


def _check_shapes(kind: Kind, record: Any, common: dict[str, int]) -> None:
    own: dict[str, int] = {}
    for entry in kind.shapes.split():
        path, axes = entry.split("=")
        problem = f"{kind.name}.{path.rstrip('!')} has the wrong shape"
        for value in _at(record, path.rstrip("!").split(".")):
            shape = _shape(value)
            need(len(shape) == axes.count(",") + 1, problem)
            for size, axis in zip(shape, axes.split(","), strict=True):
                name, _, more = axis.partition("+")
                size -= int(more or 0)
                known = common if name.isupper() else own
                wanted = int(name) if name.isdigit() else known.setdefault(name, size)
                need(size >= 0 and (name == "_" or size == wanted), problem)
            if path.endswith("!") and isinstance(value, np.ndarray):
                need(np.isfinite(value).all(), f"{kind.name}.{path[:-1]} is not finite")


def _at(value: Any, path: list[str]) -> Iterator[Any]:
    if value is None:
        return
    if not path:
        yield value
    elif path[0] == "*":
        for own in value.values() if isinstance(value, dict) else value:
            yield from _at(own, path[1:])
    else:
        yield from _at(getattr(value, path[0]), path[1:])


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, np.ndarray):
        return value.shape
    return (int(value) if isinstance(value, Integral) else len(value),)
