from collections.abc import Sequence

from plmx.arrays import Codes, Floats

def evaluate(rows: object, line: Floats, half: Floats | None, out: Floats) -> None: ...
def add_mapped(rows: object, matrix: Floats, out: Floats) -> None: ...
def add_sums(
    rows: object,
    weights: Floats | None,
    gram: Floats | None,
    vectors: Sequence[Floats],
    groups: Codes | None,
    sums: Floats,
    totals: Floats | None,
) -> None: ...
def add_band(
    tensor: object,
    others: object,
    weights: Floats | None,
    places: Codes,
    band: Floats,
    cross: Floats,
) -> None: ...
def add_band_forms(
    tensor: object, others: object, places: Codes, band: Floats, cross: Floats, out: Floats
) -> None: ...
