"""Names for the kinds of array that plmx passes around."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Positions: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# One line of numbers for each smooth variable.
Axes: TypeAlias = Sequence[Floats] | Floats
