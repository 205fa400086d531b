"""Queries that are run a batch at a time: Polars lazy frames, pyarrow datasets, DuckDB relations.

No library is imported here, since an object of its can exist only once the user has imported it.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

# About how many values a batch holds: enough rows to share among threads, in some 30 MB.
_BATCH_VALUES = 1 << 22
_MOST_ROWS = 1 << 20


@dataclass(frozen=True, slots=True)
class Scan:
    """`empty` is a table of every column and no rows. `run` reads columns, in batches of a size.

    An `exclusive` query ends early, perhaps in silence, if its connection is used between batches.
    """

    empty: Any
    run: Callable[[list[str], int], Iterable[Any]]
    exclusive: bool = False

    def tables(self, columns: Sequence[str]) -> Iterable[Any]:
        return self.run(list(columns), _batch_rows(len(columns)))


def _batch_rows(n_columns: int) -> int:
    return max(min(_BATCH_VALUES // max(n_columns, 1), _MOST_ROWS), 1024)


def as_scan(data: Any) -> Scan | None:
    if is_instance(data, "polars", "LazyFrame"):
        if not hasattr(data, "collect_batches"):
            raise ImportError('Lazy frames need a newer Polars: pip install "polars>=1.34"')
        polars = sys.modules["polars"]
        schema = data.collect_schema()

        def from_polars(columns: list[str], n_rows: int) -> Iterable[Any]:
            # By position, because Polars reads some names as patterns.
            own = data.select(polars.nth([schema.names().index(name) for name in columns]))
            return own.collect_batches(chunk_size=n_rows)

        return Scan(polars.DataFrame(schema=schema), from_polars)
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        field = sys.modules["pyarrow.dataset"].field

        def from_dataset(columns: list[str], n_rows: int) -> Iterable[Any]:
            fields = {name: field(name) for name in columns}
            batches = data.to_batches(columns=fields, batch_readahead=2, fragment_readahead=1)
            return _joined(batches, n_rows, data.schema.metadata)

        return Scan(data.schema.empty_table(), from_dataset)
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        if not hasattr(type(data), "to_arrow_reader"):
            raise ImportError('Relations need a newer DuckDB: pip install "duckdb>=1.5"')
        _pyarrow("DuckDB relations")

        def from_duckdb(columns: list[str], n_rows: int) -> Iterable[Any]:
            quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
            return map(_with_ordered_enums, data.project(quoted).to_arrow_reader(n_rows))

        return Scan(data.limit(0).to_arrow_table(), from_duckdb, exclusive=True)
    return None


def _with_ordered_enums(batch: Any) -> Any:
    """DuckDB gives an ENUM's values in their declared order, but does not mark them so."""
    pyarrow = sys.modules["pyarrow"]
    columns = [
        pyarrow.DictionaryArray.from_arrays(own.indices, own.dictionary, ordered=True)
        if pyarrow.types.is_dictionary(own.type)
        else own
        for own in batch.columns
    ]
    return pyarrow.table(columns, names=batch.schema.names)


def arrow_stream(data: Any) -> Iterable[Any] | None:
    """The tables of an object that offers the Arrow stream interface."""
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    reader = _pyarrow("Arrow streams").RecordBatchReader.from_stream(data)
    return _joined(reader, _batch_rows(len(reader.schema)), reader.schema.metadata)


def _pyarrow(needed_by: str) -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError(f"{needed_by} need pyarrow: pip install pyarrow") from error
    return pyarrow


def _joined(batches: Iterable[Any], n_rows: int, metadata: Any) -> Iterator[Any]:
    """Batches as tables of at least `n_rows`. The metadata says how pandas ordered categories."""
    held: list[Any] = []
    count = 0
    for batch in batches:
        held.append(batch)
        count += batch.num_rows
        if count >= n_rows:
            yield _table(held, metadata)
            held, count = [], 0
    if held:
        yield _table(held, metadata)


def _table(batches: list[Any], metadata: Any) -> Any:
    return sys.modules["pyarrow"].Table.from_batches(batches).replace_schema_metadata(metadata)


def is_instance(data: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))
