from plmx.arrays import Codes, Floats

STRIP_ROWS: int

def write_lattice_sums(
    sources: object,
    values: Floats,
    targets: object,
    inverse_bandwidth: Floats,
    powers: Codes,
    widths: Codes,
    first_line: Codes,
    radius: float,
    first: int,
    last: int,
    out: Floats,
) -> None: ...
