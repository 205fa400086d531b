"""The coefficients of an additive model, as linear maps of its raw columns.

They are chosen so that every penalty is diagonal. A smooth's penalties are rotated together, which
works for a tensor too because each acts along one axis. The sum-to-zero constraint then drops the
constant, which no penalty sees, and centres the other functions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod

import numpy as np

from plmx.arrays import Floats, Positions
from plmx.bases.basis import Basis
from plmx.bases.radial import Radial
from plmx.bases.sites import Sites
from plmx.data.columns import Label
from plmx.data.levels import label_text
from plmx.design.contrasts import coefficient_names
from plmx.design.layout import Layout
from plmx.design.matrix import Key
from plmx.design.plan import Plan
from plmx.design.smooth_bases import SmoothBases
from plmx.design.tally import Tally
from plmx.errors import PlmxError
from plmx.linalg import ColumnMap, exceeds, independent_columns, margin_sums, ordered_cholesky

# A column is aliased if the earlier ones leave less than this share of its sum of squares.
_ALIASED = 1e-11
# A curve does without a free function of which its others leave less than this share.
_UNRESOLVED = 1e-9
_PROBE_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Curve:
    """One smooth, for one level of its `by`. A random effect is a curve with no `map`.

    Its coefficients stand at `columns`, and its penalties at `penalties`. Before a dropped
    constant they form a tensor of `shape`, in which each axis begins with `n_free` free functions.
    """

    label: str
    smooth: int
    level: Label
    columns: slice
    penalties: slice
    map: Floats | None = None
    shape: tuple[int, ...] = ()
    n_free: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return self.columns.stop - self.columns.start


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The coefficients of the linear part, which `names` lists, and then those of each curve.

    Line j of `penalties` is the diagonal of penalty j. `sp` is its fixed smoothing parameter, or
    NaN. `constant` holds the coefficients of the function 1, or zeros if the linear part has none.
    Solvers see only the coefficients that are `kept`.
    """

    layout: Layout
    bases: tuple[SmoothBases, ...]
    names: dict[Key, str]
    curves: tuple[Curve, ...]
    map: ColumnMap
    penalties: Floats
    sp: Floats
    constant: Floats
    kept: Positions

    @classmethod
    def of(
        cls,
        layout: Layout,
        bases: Sequence[SmoothBases],
        tally: Tally,
        means: Floats,
        plain: bool = False,
    ) -> "Coordinates":
        """`means` holds the mean of each raw function before `by`, in its smooth's first run.

        `plain` coordinates span the same functions at less cost, and their curves have no penalty.
        """
        names = coefficient_names(_linear_plan(layout), tally)
        if not (names or bases):
            raise PlmxError(f"{layout.plan.terms.text()!r} has no terms to fit.")
        linear = np.array([layout.positions[key] for key in names], dtype=np.intp)
        blocks: list[tuple[slice | Positions, slice, Floats | None]]
        blocks = [(linear, slice(0, len(names)), None)]
        curves: list[Curve] = []
        sp: list[float] = []
        diagonals, size = [], len(names)
        for position, smooth in enumerate(bases):
            for source, own, curve in _curves(layout, position, smooth, tally, means, plain):
                columns = slice(size, size + own.shape[1])
                curves.append(
                    replace(curve, columns=columns, penalties=slice(len(sp), len(sp) + len(own)))
                )
                blocks.append((source, columns, curve.map))
                diagonals.append(own)
                sp += [np.nan if given is None else given for given in smooth.spec.sp]
                size = columns.stop
        penalties = np.zeros((len(sp), size))
        for curve, own in zip(curves, diagonals, strict=True):
            penalties[curve.penalties, curve.columns] = own
        constant = np.zeros(size)
        spanning = [
            term for term, labels in names if term < 0 or _is_main_factor(layout, term, labels)
        ]
        constant[: len(names)] = [term in spanning[:1] for term, _ in names]
        return cls(
            layout,
            tuple(bases),
            names,
            tuple(curves),
            ColumnMap(layout.size, size, tuple(blocks)),
            penalties,
            np.array(sp),
            constant,
            np.arange(size),
        )

    def identified(self, raw_gram: Floats) -> tuple["Coordinates", Floats]:
        """Without the free columns that others span, and the Gram matrix of those that are kept.

        A linear term gives way to a smooth, and otherwise a later column to an earlier one.
        """
        gram = self.map.congruent(raw_gram)
        sizes = self.map.magnitudes(np.sqrt(np.abs(raw_gram.diagonal()))) ** 2
        strength = np.nan_to_num(self.sp, nan=1.0) @ self.penalties
        estimated = self.penalties[np.isnan(self.sp)].any(axis=0)
        free = np.flatnonzero(~estimated & (strength <= _ALIASED * sizes))
        candidates = free
        # Centring can cancel most of a column, but leaves its rounding errors.
        noise = 1e-14 * sizes
        margin = np.maximum(_UNRESOLVED * gram.diagonal(), noise)
        if exceeds(gram.take(free, 0).take(free, 1), margin[free]):
            return self, gram
        for curve in self.curves:
            # A sparse tail can have more unpenalised splines than rows. Without pivoting, their
            # rounding errors would make sound columns after them look aliased.
            own = free[(free >= curve.columns.start) & (free < curve.columns.stop)]
            if len(own) > 2:
                found = independent_columns(gram[np.ix_(own, own)], _UNRESOLVED)
                free = np.setdiff1d(free, np.delete(own, found))
        rank = np.where(self.constant != 0, 0, 1 + (np.arange(len(gram)) < len(self.names)))
        free = free[np.argsort(rank[free], kind="stable")]
        floor = np.maximum(_ALIASED * gram.diagonal(), noise)[free]
        found = ordered_cholesky(gram[np.ix_(free, free)], floor)[0]
        if len(found) == len(candidates):
            return self, gram
        kept = np.setdiff1d(self.kept, np.setdiff1d(candidates, free[found]))
        return replace(self, kept=kept), gram[np.ix_(kept, kept)]

    def kept_columns(self, curve: Curve) -> slice:
        """Where a curve's coefficients stand among those that are kept."""
        return slice(*np.searchsorted(self.kept, [curve.columns.start, curve.columns.stop]))

    def term_of(self, position: int) -> str:
        """The name of the coefficient or curve at a position among those kept."""
        column = self.kept[position]
        if column < len(self.names):
            return list(self.names.values())[column]
        return next(curve.label for curve in self.curves if column < curve.columns.stop)

    def gram(self, raw_gram: Floats) -> Floats:
        gram = self.map.congruent(raw_gram)
        return gram if len(self.kept) == len(gram) else gram[np.ix_(self.kept, self.kept)]

    def lines(self, raw_lines: Floats) -> Floats:
        """Sums over raw columns, along the last axis, as sums over the kept ones."""
        return self.map.forward(raw_lines.T)[self.kept].T

    def full(self, array: Floats) -> Floats:
        """Coefficients, or their covariance, with zeros for those that are not kept."""
        if len(self.kept) == self.map.n_new:
            return array
        full = np.zeros((self.map.n_new,) * array.ndim)
        full[np.ix_(*[self.kept] * array.ndim)] = array
        return full

    def raw(self, array: Floats) -> Floats:
        """Coefficients, or their covariance, as those of the raw columns."""
        raw = self.map.back(self.full(array))
        return raw if array.ndim == 1 else self.map.back(raw.T)

    def raw_columns(self, matrix: Floats) -> Floats:
        """Each column of a matrix of coefficients, as those of the raw columns."""
        full = np.zeros((self.map.n_new, matrix.shape[1]))
        full[self.kept] = matrix
        return self.map.back(full)


def _linear_plan(layout: Layout) -> Plan:
    return replace(layout.plan, linear=layout.plan.linear[: len(layout.plan.terms.linear)])


def _is_main_factor(layout: Layout, term: int, labels: tuple[Label, ...]) -> bool:
    return len(labels) == len(layout.plan.linear[term]) == 1


def _curves(
    layout: Layout, position: int, smooth: SmoothBases, tally: Tally, means: Floats, plain: bool
) -> Iterator[tuple[slice, Floats, Curve]]:
    """Each curve with its raw columns and its penalties, but not yet with its place."""
    spec = smooth.spec
    curve = Curve(spec.label, position, None, slice(0), slice(0))
    if not spec.margins:
        term = layout.random_term(position)
        places = [place for key, place in layout.positions.items() if key[0] == term]
        slopes = [
            np.abs(tally.ranges[:, own]).max() for own in spec.slots if own not in tally.levels
        ]
        penalty = np.full((1, len(places)), prod(slopes) ** 2 or 1.0)
        yield slice(places[0], places[-1] + 1), penalty, curve
        return
    columns = layout.smooths[position]
    by = spec.by
    # A varying coefficient keeps its constant, which is the slope of `by`.
    varies = by is not None and by not in tally.levels and np.ptp(tally.ranges[:, by]) > 0
    penalties, curve = _tensor(smooth, means[columns.run()], not varies, curve, plain)
    for level, place in columns.levels.items():
        label = spec.label if level is None else f"{spec.label}[{label_text(level)}]"
        yield columns.run(place), penalties, replace(curve, label=label, level=level)


def _tensor(
    smooth: SmoothBases, means: Floats, centre: bool, curve: Curve, plain: bool
) -> tuple[Floats, Curve]:
    margins, spec = list(smooth.margins), smooth.spec
    by_axis = margin_sums(means, [margin.raw.size for margin in margins])
    for axis, margin in enumerate(margins):
        if spec.function == "ti":
            margin = margin.centred(by_axis[axis])
        if spec.function != "s" and not margin.by_value:
            # A tensor's penalties are sums over lines of the function, so they need its values.
            margin = margin.valued_at(
                np.linspace(*_span(margin, smooth.sites[axis][0]), margin.size)
            )
        margins[axis] = margin
    shape = tuple(margin.size for margin in margins)
    penalties = np.zeros((len(margins), *shape))
    if plain:
        maps = tuple(margin.map @ margin.free_first() for margin in margins)
    else:
        maps, diagonals = zip(*(margin.modes() for margin in margins), strict=True)
        # mgcv's scale, on which the penalty is as large as the largest row: sp then means the same.
        largest = _largest_row(margins, smooth.sites) ** 2
        for axis, (margin, diagonal) in enumerate(zip(margins, diagonals, strict=True)):
            norm = np.abs(margin.root.T @ margin.root).sum(axis=0).max()
            penalties[axis].swapaxes(axis, -1)[...] = diagonal * (largest / (norm or 1.0))
    tensor, penalties = reduce(np.kron, maps), penalties.reshape(len(margins), -1)
    if centre and spec.function != "ti":
        constant, tensor, penalties = tensor[:, 0], tensor[:, 1:], penalties[:, 1:]
        tensor = tensor - np.outer(constant, means @ tensor / (means @ constant))
    n_free = tuple(margin.null.shape[1] for margin in margins)
    return penalties, replace(curve, map=tensor, shape=shape, n_free=n_free)


def _span(margin: Basis, sites: Sites) -> tuple[float, float]:
    if margin.from_data or isinstance(margin.raw, Radial):
        return sites.ends
    return margin.raw.breaks[0], margin.raw.breaks[-1]


def _largest_row(margins: Sequence[Basis], sites: Sequence[Sequence[Sites]]) -> float:
    """The largest sum of absolute values in a row, over the data if the bases came from it."""
    sizes, apart = np.ones(1), 1.0
    for margin, own in zip(margins, sites, strict=True):
        if margin.from_data:
            step = 1 + len(own[0].sample) // _PROBE_ROWS
            points = [
                np.append(axis.sample[::step], axis.ends[: 2 * (len(own) == len(sites))])
                for axis in own
            ]
            sizes = sizes * np.abs(margin.at(points)).sum(axis=1)
            continue
        if isinstance(raw := margin.raw, Radial):
            points = list((raw.centres * raw.unit + raw.origin).T)
        else:
            points = [np.linspace(*_span(margin, own[0]), _PROBE_ROWS)]
        apart *= np.abs(margin.at(points)).sum(axis=1).max()
    return apart * float(sizes.max())
