"""A quadratic form in the rows of a design, at a cost that does not grow with a factor's levels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, compress

import numpy as np

from plmx.arrays import Floats
from plmx.design.matrix import Design, Key, key_positions, rekeyed


@dataclass(frozen=True, slots=True)
class RowForm:
    """r'Z'MZr as |lines r|^2 + c'(rest)c, where c is the coded part of the row r.

    Z'MZ itself would lose the square of the dense columns' condition number. `rest` is laid out
    for `coded`, with a last line and column of zeros for other keys.
    """

    keys: tuple[Key, ...]
    lines: Floats
    coded: tuple[Key, ...]
    rest: Floats

    @classmethod
    def of(
        cls,
        keys: Sequence[Key],
        whitener: Floats,
        core: Floats | None = None,
        offset: Collection[int] = (),
    ) -> "RowForm":
        """`whitener` is Z, and `core` is M, or None for the identity.

        The `offset` terms are ill conditioned, so they count as dense even if they have factors.
        """
        if core is not None:
            # Forgotten rows leave lines of Z that are as large as M is small.
            scale = np.sqrt(np.maximum(core.diagonal(), 1e-300))
            whitener, core = whitener * scale[:, None], core / scale / scale[:, None]
        is_coded = np.array([bool(labels) and term not in offset for term, labels in keys])
        basis, triangle = np.linalg.qr(whitener[:, ~is_coded])
        lines = basis.T @ whitener
        lines[:, ~is_coded] = triangle
        across = whitener[:, is_coded] - basis @ lines[:, is_coded]
        if core is None:
            rest = across.T @ across
        else:
            sizes, axes = np.linalg.eigh(basis.T @ core @ basis)
            kept = sizes > 1e-15 * sizes.max(initial=0.0)
            roots, axes, weighted = np.sqrt(sizes[kept, None]), axes[:, kept], core @ across
            # Completing the square takes in what M makes the two parts share.
            shared = (basis @ axes).T @ weighted / roots
            lines = roots * axes.T @ lines
            lines[:, is_coded] += shared
            rest = across.T @ weighted - shared.T @ shared
        coded = tuple(compress(keys, is_coded))
        return cls(tuple(keys), lines, coded, np.pad(rest, (0, 1)))

    def at(self, design: Design) -> Floats:
        total = design.summed(rekeyed(self.lines.T, self.keys, design.keys).T, squared=True)
        places = key_positions(design.keys, self.coded)
        for a, b in combinations_with_replacement(range(len(design.index)), 2):
            if a == b:
                own = self.rest.diagonal()[places].take(design.index[a])
            else:
                own = 2 * self.rest[places[design.index[a]], places[design.index[b]]]
            total += own if design.value is None else own * design.value[a] * design.value[b]
        return np.maximum(total, 0.0, out=total)
