"""The bytes of a model file: an uncompressed zip of a JSON document and its arrays."""

import json
import os
import re
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

from plmx.errors import PlmxError

DOCUMENT, ARRAYS, CHECKSUM = "model.json", "arrays.bin", "sha256"
# The types that mean the same on every machine, and hold no pointers.
PLAIN_TYPE = re.compile(r"\|[biu]1|<[iuf][248]|<[mM]8(\[\d*[A-Za-z]+\])?")


class DamageError(Exception):
    """What is wrong with a file. `load` adds the file's name."""


def need(condition: object, problem: str) -> None:
    if not condition:
        raise DamageError(problem)


def write(path: Path, document: dict[str, Any], arrays: Sequence[NDArray[Any]]) -> None:
    # The order is kept because sums over a transposed array round differently.
    orders: list[Any] = ["F" if own.flags.fnc else "C" for own in arrays]
    pairs = list(zip(arrays, orders, strict=True))
    table = [[own.dtype.str, own.shape, order] for own, order in pairs]
    text = json.dumps(document | {"arrays": table}, separators=(",", ":"), allow_nan=False).encode()
    checksum = sha256(text)
    with _replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(DOCUMENT), text)
        with archive.open(ZipInfo(ARRAYS), "w", force_zip64=True) as member:
            for array, order in pairs:
                data = array.ravel(order).view(np.uint8).data
                checksum.update(data)
                member.write(data)
        archive.writestr(ZipInfo(CHECKSUM), checksum.hexdigest())


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place and the permissions of `path` once it is whole."""
    path = path.resolve()
    old = path.stat() if path.exists() else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise PlmxError(f"A model is saved as a file, and {str(path)!r} is something else.")
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.partial")
    mode = 0o666 if old is None else 0o600
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old is not None:
            # Only root may give a file away, and Windows has no owners.
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(OSError, AttributeError):
                    os.chown(partial, owner, group)
            partial.chmod(stat.S_IMODE(old.st_mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path, newest: int) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    """The document and the arrays of a file whose format is no later than `newest`."""
    with path.open("rb") as file:
        start = file.read(64)
        if not (start.startswith(b"PK") and DOCUMENT.encode() in start):
            raise PlmxError(
                f"{str(path)!r} is {'not a plmx model file' if start else 'empty'}. plmx.load "
                "opens what a model's save() wrote, and never a pickle."
            )
        try:
            with ZipFile(file) as archive:
                text = _member(archive, DOCUMENT, path)
                document = json.loads(text)
                _check_format(document, path, newest)
                data, stated = (_member(archive, name, path) for name in (ARRAYS, CHECKSUM))
        except (BadZipFile, EOFError, OSError) as error:
            raise DamageError("it is cut short, or some of its bytes have changed") from error
    checksum = sha256(text)
    checksum.update(data)
    need(checksum.hexdigest().encode() == stated, "it was changed after it was saved")
    return document, _arrays(document.pop("arrays"), data)


def _member(archive: ZipFile, name: str, path: Path) -> bytes:
    info = archive.getinfo(name)
    need(info.compress_type == ZIP_STORED, "it was compressed after it was saved")
    need(info.compress_size <= path.stat().st_size, "it is cut short")
    return archive.read(info)


def _check_format(document: Any, path: Path, newest: int) -> None:
    if not (isinstance(document, dict) and "plmx" in document):
        raise PlmxError(f"{str(path)!r} is not a plmx model file.")
    version = document["format"]
    need(type(version) is int and version >= 1, "it has no format version")
    if version > newest:
        raise PlmxError(
            f"{str(path)!r} is in format {version}, which is newer than format {newest} that this "
            f"plmx reads. Upgrade plmx to version {document['plmx']} or later."
        )


def _arrays(table: list[Any], data: bytes) -> list[NDArray[Any]]:
    """The arrays lie end to end, so together they are no larger than the file."""
    arrays, start = [], 0
    for code, shape, order in table:
        need(PLAIN_TYPE.fullmatch(code), "an array is not of plain numbers")
        need(all(type(own) is int and own >= 0 for own in shape), "an array has no valid shape")
        need(prod(filter(None, shape)) <= len(data) + 1024, "an array is larger than the file")
        flat = np.frombuffer(data, code, prod(shape), start)
        arrays.append(flat.copy().reshape(shape, order=order))
        start += flat.nbytes
    need(start == len(data), "its arrays differ from their list")
    return arrays
