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
def add_group_sums(
    dense: Sequence[Floats],
    index: Codes,
    value: Floats | None,
    groups: Codes,
    weights: Floats,
    out: Floats,
) -> None: ...
