"""Saving a model to a file, and loading it."""

import os
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from plmx import registry
from plmx.errors import PlmxError
from plmx.estimators.arguments import Arguments
from plmx.estimators.plugin_state import PluginState
from plmx.estimators.stream import Stream
from plmx.saving import archive, migrations, rules
from plmx.saving.archive import DamageError, need
from plmx.saving.document import Encoder, Record, decode
from plmx.saving.kinds import KINDS, STATES
from plmx.saving.schema import Kind, Schema

# These change how a fit is run, and never the model, so shards may differ in them.
RUN_PARAMETERS = ("n_threads", "progress", "random_state")
_release = cache(version)


@dataclass(frozen=True)
class _Model:
    """`arguments` may have been set since the stream began. An unfitted model has no stream."""

    estimator: str
    arguments: dict[str, Any]
    stream: Stream | None
    spares: tuple[Stream, ...]


def _is_stream(own: Stream) -> bool:
    waiting = own.absorbed.n_obs + own.backlog.n_rows
    return own.tally.n_obs == waiting and own.plain_columns in (None, own.plan.plain_columns())


SCHEMA = Schema(
    [
        *KINDS,
        Kind("plugin_state", PluginState, omit=("model",)),
        Kind("stream", Stream, "least_rows=n+1", _is_stream, omit=("clean", "n_clean")),
        Kind("model", _Model),
    ]
)


class Saving(Arguments):
    """A model is its arguments and its stream."""

    _stream: Stream
    _spares: tuple[Stream, ...] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `plmx.load` opens in this and every later release.

        An old file stays whole until the new one is. The file can hold rows of the data.
        """
        stream = self._to_save(self._stream.settled()) if "_stream" in vars(self) else None
        spares = tuple(own.settled() for own in self._spares)
        model = _Model(registry.name_of(type(self)), self.get_params(deep=False), stream, spares)
        encoder = Encoder(SCHEMA.as_record)
        header = {"plmx": _release("plmx"), "format": migrations.current_format()}
        encoded = encoder.encode(model)
        try:
            # A file that would not open must be found out now, while the model still exists.
            _built(decode(encoded, encoder.arrays))
        except DamageError as error:
            raise PlmxError(f"This model cannot be saved: {error}. Pickle it instead.") from error
        archive.write(Path(path), header | {"model": encoded}, encoder.arrays)

    def _to_save(self, stream: Stream) -> Stream:
        """This model's stream, made ready for a file."""
        return stream

    def _restored(self, stream: Stream) -> Stream:
        """A stream that was read from a file, made ready for this model."""
        return stream


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. No code is run from the file, and all of it is checked."""
    path = Path(path)
    try:
        document, arrays = archive.read(path, migrations.current_format())
        saved = _built(migrations.migrated(decode(document["model"], arrays), document["format"]))
    except (PlmxError, OSError):
        raise
    except Exception as error:
        # Whatever fails on a malformed document is the file's fault.
        reason = str(error) if isinstance(error, DamageError) else "its contents are malformed"
        raise PlmxError(f"The model file {str(path)!r} is damaged: {reason}.") from error
    try:
        estimator = registry.get(saved.estimator)
    except PlmxError as error:
        raise PlmxError(
            f"{str(path)!r} needs the package that provides {saved.estimator!r}. {error}"
        ) from error
    if not issubclass(estimator, Saving):
        raise PlmxError(f"{str(path)!r} names {saved.estimator!r}, which is no plmx estimator.")
    model = estimator(**saved.arguments)
    if (stream := saved.stream) is not None:
        # An argument that is newer than the file had its default.
        began = estimator(**stream.parameters).get_params(deep=False)
        newer = {name: own for name, own in began.items() if name not in RUN_PARAMETERS}
        model._stream = model._restored(replace(stream, parameters=newer | stream.parameters))
        model._spares = tuple(
            replace(own, parameters=newer | own.parameters) for own in saved.spares
        )
    return model


def _built(root: Record) -> _Model:
    try:
        saved, parts, sizes = SCHEMA.built(root)
        need(isinstance(saved, _Model), "it holds no model")
        if (stream := saved.stream) is not None:
            whole = rules.one_model(parts, stream.plan, stream.tally, stream.absorbed.n_obs, sizes)
            fits = isinstance(stream.state, STATES.get(saved.estimator, object)) and all(
                type(own.state) is type(stream.state)
                and own.absorbed.n_obs == stream.absorbed.n_obs
                for own in saved.spares
            )
            need(whole and fits, "its parts are not those of one model")
    except PlmxError as error:
        raise DamageError(str(error).rstrip(".")) from error
    return saved
