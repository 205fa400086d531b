"""Spline bases with their penalties. A new one is a `BasisKind` and a line in `KINDS`."""

from plmx.bases.b_spline import BSpline
from plmx.bases.basis import BasisKind
from plmx.bases.cubic import CyclicCubic, NaturalCubic
from plmx.bases.p_spline import PSpline
from plmx.bases.thin_plate import ThinPlate
from plmx.bases.truncated import TruncatedCubic

KINDS: dict[str, BasisKind] = {
    "cr": NaturalCubic(),
    "cc": CyclicCubic(),
    "ps": PSpline(),
    "bspline": BSpline(),
    "tp": ThinPlate(),
    "trunc": TruncatedCubic(),
}
