"""Turns records and values into JSON and a list of arrays, and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmx.errors import PlmxError
from plmx.saving.archive import PLAIN_TYPE, need
from plmx.saving.values import VALUES, stand_in, value_name

_LITERALS = frozenset({type(None), bool, int, str})
# Records that refer to each other twice over could stand for more than any machine can walk.
_MOST_SHARING = 1000


@dataclass(eq=False)
class Record:
    """A stored object, apart from any class: the name of its kind, and its fields."""

    kind: str
    fields: dict[str, Any]


class Encoder:
    """`as_record` gives an object's record, or None if it is of no stored kind."""

    def __init__(self, as_record: Callable[[Any], Record | None]) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._as_record = as_record
        # Holding each object keeps its id from being used again.
        self._seen: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._n_shared = 0

    def encode(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in _LITERALS or (kind is float and isfinite(value)):
            return value
        if kind is tuple:
            return [own if type(own) in _LITERALS else self.encode(own) for own in value]
        if id(value) in self._seen:
            return self._again(self._seen[id(value)][1])
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OSTU":
            node = self._array(value)
        elif (name := value_name(kind)) is not None:
            return {name: self.encode(VALUES[name].parts(value))}
        elif record := value if kind is Record else self._as_record(value):
            fields = {name: self.encode(own) for name, own in record.fields.items()}
            node = {"kind": record.kind, "fields": fields}
        elif (other := stand_in(value)) is not None:
            return self.encode(other)
        else:
            raise _refusal(f"{value!r:.60}, which is a {kind.__name__}")
        self._seen[id(value)] = value, node
        return node

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        plain = array.dtype.newbyteorder("<")
        if not PLAIN_TYPE.fullmatch(plain.str):
            raise _refusal(f"an array of {array.dtype}")
        self.arrays.append(np.asarray(array, plain))
        return {"array": len(self.arrays) - 1}

    def _again(self, node: dict[str, Any]) -> dict[str, Any]:
        if "array" in node:
            return node
        if "id" not in node:
            node["id"] = self._n_shared
            self._n_shared += 1
        return {"same": node["id"]}


def _refusal(what: str) -> PlmxError:
    return PlmxError(
        f"A model file cannot hold {what}. Use text, numbers or dates for labels and arguments, "
        "or pickle the model."
    )


def decode(root: Any, arrays: Sequence[NDArray[Any]]) -> Any:
    shared: dict[int, tuple[Record, int]] = {}
    n_written = n_meant = 0

    def walk(node: Any) -> Any:
        nonlocal n_written, n_meant
        if type(node) is list:
            return tuple([own if type(own) in _LITERALS else walk(own) for own in node])
        if type(node) is not dict:
            return node
        n_written, n_meant, before = n_written + 1, n_meant + 1, n_meant
        if "kind" in node:
            record = Record(node["kind"], {name: walk(own) for name, own in node["fields"].items()})
            if "id" in node:
                shared[node["id"]] = record, n_meant - before
            return record
        ((name, content),) = node.items()
        if name == "array":
            return arrays[content]
        if name == "same":
            record, size = shared[content]
            n_meant += size
            need(n_meant <= _MOST_SHARING * n_written, "its records repeat without bound")
            return record
        need(name in VALUES and type(content) is list, f"it holds an unknown value, {name!r:.60}")
        return VALUES[name].build(*walk(content))

    return walk(root)


def rewritten(root: Any, change: Callable[[Record], Any]) -> Any:
    """With `change(record)` in the place of each record, from the innermost outwards."""
    done: dict[Record, Any] = {}

    def walk(value: Any) -> Any:
        kind = type(value)
        if kind is Record:
            if value not in done:
                done[value] = change(Record(value.kind, walk(value.fields)))
            return done[value]
        if kind is tuple or kind is list:
            return kind([own if type(own) in _LITERALS else walk(own) for own in value])
        if kind is dict:
            return {key: walk(own) for key, own in value.items()}
        return value

    return walk(root)
