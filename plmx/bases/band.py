"""Symmetric matrices on a tensor's splines, of which only those that overlap are paired."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from plmx.arrays import Floats


class Band:
    """Entry [j, place, 3 + d] of a band pairs spline j with spline j - gaps[place] + d.

    For quads a >= b of a row, the place is places[a] - places[b].
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        # Along all margins but the last, two quads of a row are from -3 to 3 splines apart.
        steps = np.indices([4] * (len(sizes) - 1)).reshape(len(sizes) - 1, -1)
        self.places = (7 ** np.arange(len(steps))[::-1] @ steps).astype(np.int32)
        starts = np.cumprod(sizes[:0:-1])[::-1] @ steps
        a, b = np.tril_indices(len(starts))
        self.gaps = np.zeros(self.places[-1] + 1, dtype=np.intp)
        self.gaps[self.places[a] - self.places[b]] = starts[a] - starts[b]

    def zeros(self, length: int) -> Floats:
        return np.zeros((length, len(self.gaps), 8))

    def half_product(self, band: Floats, table: Floats) -> Floats:
        """H such that H + H' is table'(the matrix)table."""
        rows, places, steps = np.nonzero(band)
        # Pairs within a quad are held both ways round.
        values = band[rows, places, steps] / (1 + (places == 0))
        columns = rows - self.gaps[places] + steps - 3
        return table.T @ (csr_array((values, (rows, columns)), (len(table),) * 2) @ table)

    def fill_form(self, band: Floats, table: Floats, matrix: Floats) -> None:
        """Write table(matrix)table', with the pairs that are held only one way round doubled."""
        left, length = table @ matrix, len(table)
        for place, step in np.ndindex(len(self.gaps), 7):
            lag = self.gaps[place] + 3 - step
            first, stop = max(lag, 0), length + min(lag, 0)
            pairs = np.einsum("ij,ij->i", left[first:stop], table[first - lag : stop - lag])
            band[first:stop, place, step] = pairs * (1 + (place > 0))
