from collections.abc import Sequence

from plmx.arrays import Floats

def column_ranges(arrays: Sequence[Floats], n_rows: int, out: Floats) -> None: ...
