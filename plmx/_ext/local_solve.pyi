from collections.abc import Iterable

from plmx.arrays import Floats

def write_local_fits(
    moments: Iterable[Floats],
    totals: Iterable[Floats],
    squares: Iterable[Floats],
    floor: Iterable[Floats],
    bandwidth: Floats,
    degree: int,
    derivative: int,
    out: Floats,
) -> None: ...
