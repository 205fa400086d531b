"""Edits of a model file that keep its checksum right, so that only the deeper checks stand."""

import numpy as np

from plmx.saving import archive
from plmx.saving.document import Encoder, Record, decode


def opened(path):
    document, arrays = archive.read(path, 10**6)
    return document, decode(document["model"], arrays)


def rewrite(path, document, root):
    encoder = Encoder(lambda value: None)
    archive.write(path, document | {"model": encoder.encode(root)}, encoder.arrays)


def records(value, found=None):
    """Each record once, outermost first."""
    found = {} if found is None else found
    if isinstance(value, Record) and value not in found:
        found[value] = None
        records(value.fields, found)
    elif isinstance(value, tuple | dict):
        for own in value.values() if isinstance(value, dict) else value:
            records(own, found)
    return list(found)


def alternatives(value):
    """Values that could stand in this one's place: near misses of size, range and type."""
    if value is not None:
        yield None
    if isinstance(value, bool | np.bool_):
        yield not value
    elif isinstance(value, int | np.integer) or value is None:
        yield from ((value or 0) + 1, (value or 0) - 1, 0, 10**9, -(10**9))
    elif isinstance(value, float):
        yield from (np.nan, 0.0, -1.0, 1e300)
    elif isinstance(value, str):
        yield "os.system"
    elif isinstance(value, slice):
        yield from (slice(value.start, value.stop + 1), slice(value.start + 1, value.stop + 1))
    elif isinstance(value, np.ndarray):
        yield from _arrays(value)
    elif isinstance(value, frozenset):
        yield from (frozenset(), value | {7}, frozenset(sorted(value, key=str)[1:]))
    elif isinstance(value, tuple) and value:
        yield from ((), value[:-1], value + value[-1:], value[::-1])
        yield from ((*value[:-1], own) for own in alternatives(value[-1]))
    elif isinstance(value, dict) and value:
        *rest, (key, last) = value.items()
        yield from ({}, dict(rest), dict([*rest, (99, last)]))
        yield from (value | {key: own} for own in alternatives(last))


def _arrays(array):
    yield array[None]
    for axis in range(array.ndim):
        yield from (np.repeat(array, 2, axis), array[(slice(None),) * axis + (slice(1, None),)])
    if array.dtype.kind == "f":
        yield array.astype(np.float32)
        yield from (np.full_like(array, own) for own in (np.nan, 0.0, 1e300))
        yield from (-array, np.asfortranarray(array))
    elif array.dtype.kind == "i":
        yield from (array + own for own in (1, -1, 10**9, -(10**9)))
