from plmx.arrays import Floats, Positions

LANES: int
VOLUME: int
ORTHOGONAL: int
VARIANCE: int

def pick(
    tiles: Floats, free: Floats, inverse: Floats, diagonal: Floats, rule: int, picks: Positions
) -> None: ...
def swap(
    tiles: Floats,
    free: Floats,
    names: Positions,
    held: Floats,
    held_names: Positions,
    total: Floats,
) -> None: ...
