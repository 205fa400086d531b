"""Tables of results, without the checks that make pandas slow to build a small one."""

from functools import lru_cache
from typing import Any

import pandas as pd

from plmx.arrays import Floats


@lru_cache(maxsize=64)
def _heading(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def frame_of(lines: Floats, names: tuple[str, ...], index: Any = None) -> pd.DataFrame:
    """A table that has these lines as its columns, without a copy. Names may repeat."""
    # Before pandas 3, a user can rename a column in place, through `columns.values`.
    return pd.DataFrame(lines.T, index=index, columns=_heading(names).copy(deep=True), copy=False)
