"""A temporary copy on disk of tables that can be read only once."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from plmx.data.tables import Table


@dataclass(frozen=True, slots=True)
class Spool:
    path: Path
    n_tables: int

    def __iter__(self) -> Iterator[Table]:
        with self.path.open("rb") as file:
            for _ in range(self.n_tables):
                yield pickle.load(file)


@contextmanager
def spooled(tables: Iterable[Table]) -> Iterator[Spool]:
    """The folder is this user's alone, and is removed however the context ends."""
    with TemporaryDirectory(prefix="plmx-") as folder:
        path, count = Path(folder) / "rows", 0
        with path.open("wb") as file:
            for table in tables:
                pickle.dump(table, file, protocol=5)
                count += 1
        yield Spool(path, count)
