from plmx.arrays import Codes, Floats, Positions

LANES: int
VOLUME: int
ORTHOGONAL: int
VARIANCE: int

def pick(
    tiles: Floats,
    free: Floats,
    inverse: Floats,
    diagonal: Floats,
    rule: int,
    picks: Positions,
    one_a_tile: bool,
) -> None: ...
def swap(
    tiles: Floats,
    free: Floats,
    names: Positions,
    held: Floats,
    held_names: Positions,
    total: Floats,
    codes: Codes | None = None,
    values: Floats | None = None,
) -> None: ...
