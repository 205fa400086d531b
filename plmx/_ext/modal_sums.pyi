from plmx.arrays import Floats

def add_modal_sums(
    rows: object,
    y: Floats,
    level: float,
    prior: Floats | None,
    line: Floats,
    step: Floats | None,
    bandwidth: float,
    curved: bool,
    gram: Floats,
    score: Floats,
    scalars: Floats,
) -> None: ...
def apply_weights(residuals: Floats, bandwidth: float, prior: Floats) -> None: ...
def left_out_loss(residuals: Floats, forms: Floats, prior: Floats, bandwidth: float) -> float: ...
def add_bandwidth_moments(
    residuals: Floats, prior: Floats, bandwidths: Floats, out: Floats
) -> None: ...
def bisquare_cutoff(
    residuals: Floats, prior: Floats, target: float, start: float, least: float
) -> float: ...
