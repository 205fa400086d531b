"""What every kind of basis must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg.lapack import dgeqrf, dorgqr

from plmx.arrays import Floats
from plmx.bases.radial import Radial
from plmx.bases.sites import Sites
from plmx.bases.splines import Splines, spline_values
from plmx.errors import PlmxError


@dataclass(frozen=True, eq=False)
class Request:
    """What a formula asks of one basis. `knots` has a line for each variable.

    `size` is None if the formula gives no k, and the basis then has about `room` functions.
    """

    term: str
    size: int | None
    room: int
    order: tuple[int, ...] = ()
    knots: Floats | None = None

    @property
    def count(self) -> int:
        return self.size or self.room

    @property
    def ends(self) -> tuple[float, float] | None:
        """The range, if the knots give nothing more."""
        if self.knots is None or self.knots.shape[1] != 2:
            return None
        return self.knots.min(), self.knots.max()

    def every_knot(self, extra: int = 0) -> Floats | None:
        """All the knots in order, if they were given. There are `extra` more than functions."""
        if self.knots is None or self.ends is not None:
            return None
        knots = np.unique(self.knots[0])
        if len(knots) < self.knots.shape[1]:
            raise PlmxError(f"The knots of {self.term} must differ from each other.")
        if self.size is not None and len(knots) != self.size + extra:
            raise PlmxError(
                f"{self.term} with k = {self.size} needs {self.size + extra} knots, or the two "
                f"ends of its range, and knots= gives {len(knots)}."
            )
        return knots


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions raw(z) map, whose coefficients c have the penalty |root c|^2.

    The columns of `null` span what the penalty leaves free, and the first is the constant.
    `from_data` says whether the rows had any say in the basis, `full` that more room would not
    enlarge it, and `by_value` that its coefficients are values of the function.
    """

    raw: Splines | Radial
    map: Floats
    root: Floats
    null: Floats
    from_data: bool
    full: bool
    by_value: bool = False

    @property
    def size(self) -> int:
        return self.map.shape[1]

    def at(self, z: Sequence[Floats]) -> Floats:
        if isinstance(self.raw, Splines):
            return spline_values([self.raw], z[:1], self.map, [0])
        return self.raw.at(z) @ self.map

    def thinned(self, most_knots: int) -> "Basis":
        """Very nearly the same functions, as splines on fewer knots if they have more."""
        if not isinstance(self.raw, Splines) or len(self.raw.breaks) <= most_knots:
            return self
        places = np.linspace(0, len(self.raw.breaks) - 1, most_knots).round().astype(np.intp)
        raw = Splines(self.raw.breaks[places], self.raw.cyclic)
        return replace(self, raw=raw, map=raw.through(self.at([raw.nodes()])))

    def centred(self, raw_means: Floats) -> "Basis":
        """The functions that have mean zero, of which none is the constant."""
        means = raw_means @ self.map
        inside = np.linalg.qr(means[:, None], mode="complete")[0][:, 1:]
        constant, rest = self.null[:, :1], self.null[:, 1:]
        null = rest - constant * (means @ rest) / (means @ constant)
        return replace(self, map=self.map @ inside, root=self.root @ inside, null=inside.T @ null)

    def valued_at(self, x: Floats) -> "Basis":
        """The same functions, with their values at x as coefficients."""
        values = self.at([x])
        inverse = np.linalg.pinv(values, rcond=1e-13)
        return replace(
            self, map=self.map @ inverse, root=self.root @ inverse, null=values @ self.null
        )

    def free_first(self) -> Floats:
        """A rotation whose first columns span the free functions."""
        padded = np.zeros((self.size, self.size), order="F")
        padded[:, : self.null.shape[1]], scales = dgeqrf(self.null)[:2]
        return dorgqr(padded, scales, overwrite_a=True)[0]

    def modes(self) -> tuple[Floats, Floats]:
        """The map and the penalty after a rotation that makes the penalty diagonal.

        The free functions come first, and then the others from smooth to rough.
        """
        n_free = self.null.shape[1]
        rotation = self.free_first()
        penalty = np.zeros(self.size)
        if n_free < self.size:
            _, values, lines = np.linalg.svd(self.root @ rotation[:, n_free:], full_matrices=False)
            rotation[:, n_free:] = rotation[:, n_free:] @ lines[::-1].T
            penalty[n_free:] = np.maximum(values[::-1], 1e-15 * values[0]) ** 2
        return self.map @ rotation, penalty


class BasisKind(ABC):
    """A value of `bs=`. It turns a request and a sample of the variables into a basis."""

    least_size: ClassVar[int] = 3
    most_size: ClassVar[int | None] = None
    takes_order: ClassVar[bool] = False
    takes_several: ClassVar[bool] = False
    cyclic: ClassVar[bool] = False
    # The size with no k, if the basis does not grow with the data.
    fixed_size: ClassVar[int | None] = None

    @abstractmethod
    def build(self, request: Request, sites: Sequence[Sites]) -> Basis: ...
