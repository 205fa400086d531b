from plmx.arrays import Floats

def write_blend(
    distinct: Floats, ordered: Floats, most_rows: float, widest: float, even: float, out: Floats
) -> None: ...
