from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from plmx.arrays import Codes, Floats

def add_extended_gram(
    dense: Sequence[Floats],
    index: Codes,
    value: Floats | None,
    weights: Floats | None,
    out: Floats,
) -> None: ...
def add_extended_product(a: Floats, b: Floats, out: Floats) -> None: ...
def eliminate(matrix: Floats, floor: Floats, kept: NDArray[np.uint8]) -> None: ...
