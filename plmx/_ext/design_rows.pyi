from collections.abc import Sequence

from plmx.arrays import Codes, Floats

def sum_lines(
    dense: Sequence[Floats],
    index: Codes,
    value: Floats | None,
    lines: Floats,
    squared: bool,
    out: Floats,
) -> None: ...
