from plmx.arrays import Codes, Floats

def write_gauss_sums(
    sources: Floats,
    values: Floats,
    targets: Floats,
    inverse_bandwidth: Floats,
    powers: Codes,
    widths: Codes,
    radius: float,
    first: int,
    last: int,
    out: Floats,
) -> None: ...
