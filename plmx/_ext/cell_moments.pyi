from collections.abc import Sequence

from plmx.arrays import Axes, Codes, Floats

def add_moments(
    z: Axes,
    scale: Floats,
    cell: Codes,
    dense: Sequence[Floats],
    shift: Floats,
    index: Codes,
    value: Floats | None,
    weights: Floats | None,
    n_columns: int,
    out: Floats,
) -> None: ...
def add_moved(
    moments: Floats,
    slope: Floats,
    offset: Floats,
    parent: Codes,
    source: Codes,
    target: Codes,
    factor: Floats,
    out: Floats,
) -> None: ...
def evaluate_cubics(z: Axes, scale: Floats, cell: Codes, table: Floats, out: Floats) -> None: ...
