from collections.abc import Sequence

from plmx.arrays import Codes, Floats

def add_gram(
    dense: Sequence[Floats],
    shift: Floats,
    index: Codes,
    value: Floats | None,
    weights: Floats | None,
    out: Floats,
) -> None: ...
