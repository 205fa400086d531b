from plmx.arrays import Floats, Positions

def fill_correlations(
    knots: Floats, points: Floats, nu: float, axis: int, scale: Floats, out: Floats
) -> None: ...
def add_combination(
    knots: Floats, points: Floats, nu: float, axis: int, weights: Floats, out: Floats
) -> None: ...
def add_scale_derivatives(
    knots: Floats,
    points: Floats,
    nu: float,
    scale: Floats,
    adjoint: Floats,
    left: Floats,
    right: Floats,
    total: Floats,
    by_knot: Floats,
    by_point: Floats,
) -> None: ...
def farthest_points(knots: Floats, points: Floats, chosen: Positions) -> int: ...
