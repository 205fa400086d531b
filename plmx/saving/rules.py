"""What must hold of a record beyond its types and shapes: index ranges, limits and choices.

Kernels trust their callers, and the callers trust the state, so a loaded state is checked here.
Each function says whether its record is in order.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np

from plmx.bases import KINDS
from plmx.bases.radial import Radial
from plmx.bases.splines import Splines
from plmx.bases.thin_plate import n_monomials
from plmx.data.columns import Factor
from plmx.design.blocks import Block
from plmx.design.coordinates import Coordinates
from plmx.design.correlation import GAUSSIAN, Correlation, Detail
from plmx.design.interpolator import Interpolator
from plmx.design.layout import Layout, SmoothColumns
from plmx.design.matrix import CONSTANT, RESPONSE, axis_keys
from plmx.design.plan import MAX_COLUMNS, Plan
from plmx.design.reading import LARGEST
from plmx.design.smooth_bases import SmoothBases
from plmx.design.smooth_spec import MarginSpec, SmoothSpec
from plmx.design.tally import Tally
from plmx.design.warp import Warp
from plmx.formula.expressions import check_expression
from plmx.formula.syntax import column_names
from plmx.formula.terms import Variable
from plmx.inference.covariance import COV_TYPES
from plmx.linalg import ColumnMap
from plmx.passes.local import Backlog
from plmx.solvers import additive_solution, kernel_plm
from plmx.solvers.additive_state import AdditiveState
from plmx.solvers.bandwidth import RULES
from plmx.solvers.bayes.knot_state import FoundBasis, Reconstruction
from plmx.solvers.bayes.process_state import MOST_PROCESS_ROWS, FoundKernel, Process
from plmx.solvers.bayes.settings import Settings
from plmx.solvers.criteria import CRITERIA
from plmx.solvers.curve import Bandwidth
from plmx.solvers.linear_state import LinearState
from plmx.solvers.modal.state import ModalState
from plmx.solvers.pooled import Exact, Pooled
from plmx.summaries.cells import Cells, feature_count
from plmx.summaries.grid import FINEST
from plmx.summaries.kernel_moments import KernelMoments
from plmx.summaries.lattice import MAX_AXES, Lattice, LatticeSums
from plmx.summaries.surface_gram import surface_keys
from plmx.summaries.thinned import Thinned

_SMOOTHNESS = {GAUSSIAN, 2.5, 1.5}


def _within(values: Any, low: float, high: float) -> bool:
    values = np.asarray(values)
    return not values.size or bool(low <= values.min() and values.max() <= high)


def _is_scale(values: Any) -> bool:
    return _within(values, 1e-140, 1e140)


def _indexes(part: Any, size: int) -> bool:
    if isinstance(part, slice):
        return part.step is None and 0 <= part.start <= part.stop <= size
    return part.ndim == 1 and _within(part, 0, size - 1)


def variable(own: Variable) -> bool:
    check_expression(own.expression)
    return bool(own.columns) and own.columns == column_names(own.expression)


def plan(own: Plan) -> bool:
    """A layout's plan also has its random effects as linear terms."""
    derived = Plan.of(own.terms)
    smooths = zip(derived.smooths, own.terms.smooths, strict=True)
    random = tuple(slots for slots, smooth in smooths if smooth.is_random)
    same = ("variables", "smooths", "bys", "offsets")
    return (
        all(getattr(own, name) == getattr(derived, name) for name in same)
        and own.linear in (derived.linear, derived.linear + random)
        and own.numeric | {0} == derived.numeric
        and own.max_columns <= MAX_COLUMNS
    )


def factor(own: Factor) -> bool:
    return _indexes(own.codes, len(own.labels)) and len(set(own.labels.tolist())) == len(own.labels)


def tally(own: Tally) -> bool:
    factors = {slot for slot, kind in enumerate(own.kinds) if kind == "categories"}
    return (
        set(own.levels) == factors
        and bool(own.kinds or not own.n_obs)
        and _within(own.ranges, -LARGEST, LARGEST)
        and bool((own.ranges[0] <= own.ranges[1]).all())
        and own.n_read < 1 << 63
    )


def block(own: Block) -> bool:
    if own.n_rows > own.tally.n_obs or list(own.values) != [*range(len(own.tally.kinds))]:
        return False
    for slot, values in own.values.items():
        if isinstance(values, Factor) != (slot in own.tally.levels):
            return False
        if isinstance(values, Factor):
            if not own.tally.levels[slot].seen.issuperset(values.labels.tolist()):
                return False
        elif not _within(values, *own.tally.ranges[:, slot]):
            return False
    return own.weights is None or _within(own.weights, 5e-324, np.inf)


def backlog(own: Backlog) -> bool:
    counts = [part.n_rows for part in own.blocks]
    return own.n_rows == sum(counts) and counts == [part.tally.n_obs for part in own.blocks]


def sample(own: Thinned) -> bool:
    return own.step > 1 or own.block.n_rows == own.block.tally.n_obs


def distinct_keys(own: Any) -> bool:
    return len(set(own.keys)) == len(own.keys)


def keyed(own: Any) -> bool:
    return own.keys[0] == CONSTANT and distinct_keys(own)


def known_covariance(own: Any) -> bool:
    return own.cov_type in COV_TYPES


def linear_state(own: LinearState) -> bool:
    has_errors = own.cov_type == "classical" or own.one_pass or own.scores is not None
    if own.rows is not None and not (has_errors and own.one_pass == (own.products is not None)):
        return False
    return (
        known_covariance(own)
        and (own.ridge == "gcv" or _within(float(own.ridge), 0, np.inf))
        and (own.half_life is None or own.half_life > 0)
        and (own.rows is None or (own.sums.squared is None) == (own.half_life is None))
    )


def bandwidth(own: Bandwidth) -> bool:
    return _is_scale([own.common, *own.by_term.values()])


def kernel_settings(own: kernel_plm.Settings) -> bool:
    has_rule = isinstance(own.bandwidth, Bandwidth) or own.bandwidth in RULES
    return known_covariance(own) and own.degree in (0, 1) and has_rule


def cells(own: Cells) -> bool:
    return (
        len(own.levels) in (1, 2)
        and own.moments.shape[2] == 4 ** len(own.levels)
        and _within(own.levels, FINEST, -FINEST)
        and _within(own.corners, -4 * LARGEST, 4 * LARGEST)
    )


def kernel_moments(own: KernelMoments) -> bool:
    return (
        own.keys[:2] == (CONSTANT, RESPONSE)
        and keyed(own)
        and own.cells.moments.shape[1] == feature_count(len(own.keys), own.products)
        and set(own.gram.keys) == {*own.keys, *axis_keys(len(own.ties))}
    )


def lattice(own: Lattice) -> bool:
    return 1 <= len(own.low) <= MAX_AXES and bool((own.low <= own.high).all())


def lattice_sums(own: LatticeSums) -> bool:
    n_axes = len(own.lattice.low)
    return own.totals.shape[1:] == (1 + n_axes, prod(map(len, own.lattice.axes()))) and len(
        own.shared
    ) == 3 + (n_axes + 1) * (n_axes + 2)


def pooled_state(own: Pooled) -> bool:
    if own.rows is None:
        return own.scores is None
    return (
        own.rows.moments.products == own.products
        and (own.scores is not None) == own.settings.robust
    )


def margin_spec(own: MarginSpec) -> bool:
    return (
        own.kind in KINDS
        and (len(own.slots) == 1 or KINDS[own.kind].takes_several)
        and (own.size is None or KINDS[own.kind].least_size <= own.size <= MAX_COLUMNS)
        and (own.knots is None or own.knots.shape[1] <= MAX_COLUMNS)
    )


def smooth_spec(own: SmoothSpec) -> bool:
    slots = tuple(slot for margin in own.margins for slot in margin.slots)
    return (
        own.function in ("s", "te", "ti")
        and slots in ((), own.slots)
        and len(own.margins) in (0, 1, len(slots))
        and len(own.sp) == max(len(own.margins), 1)
        and prod(margin.size or 3 for margin in own.margins) <= MAX_COLUMNS
    )


def splines(own: Splines) -> bool:
    return len(own.breaks) <= MAX_COLUMNS and bool((np.diff(own.breaks) > 0).all())


def radial(own: Radial) -> bool:
    n_axes = len(own.origin)
    if not (1 <= n_axes < 2 * own.order <= 12 and n_axes <= 8 and len(own.centres)):
        return False
    size = n_monomials(n_axes, own.order) + own.weights.shape[1]
    return own.table is None or (
        len(own.grid) == n_axes and own.table.shape == (prod(m.size for m in own.grid), size)
    )


def _n_axes(margin: Splines | Radial) -> int:
    return len(margin.origin) if isinstance(margin, Radial) else 1


def smooth_bases(own: SmoothBases) -> bool:
    wanted = [len(margin.slots) for margin in own.spec.margins]
    return wanted == [*map(len, own.sites)] == [
        _n_axes(margin.raw) for margin in own.margins
    ] and _within(own.rooms, 0, MAX_COLUMNS)


def smooth_columns(own: SmoothColumns) -> bool:
    return (
        sum(map(_n_axes, own.space)) == len(own.spec.slots)
        and (len(own.space) == 1 or all(isinstance(margin, Splines) for margin in own.space))
        and list(own.levels.values()) == [*range(len(own.levels))]
    )


def layout(own: Layout) -> bool:
    """Each column belongs to one term, and the dense ones come first."""
    n_dense = start = len(own.shift)
    for position, smooth in own.smooths.items():
        if smooth.first != start or own.plan.smooths[position] != smooth.spec.slots:
            return False
        start += smooth.width * len(smooth.levels)
    return (
        start <= own.size == start + len(own.positions) - n_dense <= 2 * MAX_COLUMNS
        and list(own.positions.values()) == [*range(n_dense), *range(start, own.size)]
        and sorted([*own.smooths, *own.random]) == [*range(len(own.plan.smooths))]
        and len(own.plan.linear) == len(own.plan.terms.linear) + len(own.random)
    )


def column_map(own: ColumnMap) -> bool:
    if not _within([own.n_old, own.n_new], 0, 2 * MAX_COLUMNS):
        return False
    for old, new, matrix in own.blocks:
        if not (_indexes(old, own.n_old) and _indexes(new, own.n_new)):
            return False
        shape = len(np.arange(own.n_old)[old]), len(np.arange(own.n_new)[new])
        if shape != ((shape[0], shape[0]) if matrix is None else matrix.shape):
            return False
    return True


def coordinates(own: Coordinates) -> bool:
    size, columns = own.map.n_new, own.layout.smooths
    return (
        _indexes(own.kept, size)
        and _describes_smooths([smooth.spec for smooth in own.bases], own.layout.plan)
        and own.names.keys() <= own.layout.positions.keys()
        and len(own.names) + sum(curve.size for curve in own.curves) == size
        and all(
            _indexes(curve.columns, size)
            and _indexes(curve.penalties, len(own.sp))
            and 0 <= curve.smooth < len(own.bases)
            and _within(prod(curve.shape), 0, curve.size + 1)
            and len(curve.n_free) == len(curve.shape)
            and (curve.map is None) == (curve.smooth not in columns)
            and (curve.map is None or len(curve.map) == columns[curve.smooth].width)
            and curve.level in ([None] if curve.map is None else columns[curve.smooth].levels)
            for curve in own.curves
        )
    )


def additive_settings(own: additive_solution.Settings) -> bool:
    return known_covariance(own) and own.criterion in CRITERIA


def _describes_smooths(specs: Sequence[SmoothSpec], plan: Plan) -> bool:
    return [(own.slots, own.by) for own in specs] == [*zip(plan.smooths, plan.bys, strict=True)]


def additive_state(own: AdditiveState) -> bool:
    unsummed = own.sums is None and own.solution is None
    return _describes_smooths(own.settings.specs, own.plan) and (
        unsummed if own.sample is None else own.sample.is_whole or not unsummed
    )


def modal_state(own: ModalState) -> bool:
    return _describes_smooths(own.settings.specs, own.plan)


def bayes(own: Settings) -> bool:
    counts = [own.max_knots, own.n_knots or 1, 1 if own.knots is None else own.knots.shape[1]]
    n_knots = own.n_knots if own.knots is None else counts[-1]
    prior = [part for part in (own.prior.mean, own.prior.covariance) if part is not None]
    return (
        _within(counts, 1, MOST_PROCESS_ROWS)
        and set() < set(own.smoothness) <= _SMOOTHNESS
        and all(part is None or _is_scale(part) for part in (own.length_scale, own.ratio))
        and all(part.ndim <= 2 and set(part.shape) <= {n_knots} for part in prior)
    )


def warp(own: Warp) -> bool:
    return _is_scale(own.width[own.width != 0])


def detail(own: Detail) -> bool:
    return _is_scale(own.length_scale) and _is_scale(own.share)


def correlation(own: Correlation) -> bool:
    return own.nu in _SMOOTHNESS and _is_scale(own.length_scale)


def interpolator(own: Interpolator) -> bool:
    count = len(own.order)
    is_order = np.array_equal(np.sort(own.order), np.arange(count))
    return is_order and len(own.lagrange) + len(own.whitener) == count


def reconstruction_state(own: Reconstruction | FoundBasis) -> bool:
    if own.sums is None:
        return True
    assert own.basis is not None
    trend, features = surface_keys(own.basis.interpolator)
    return {CONSTANT, RESPONSE, *trend, *features} <= set(own.sums.gram.keys)


def found_kernel(own: FoundKernel) -> bool:
    return own.nu in (1.5, 2.5, np.inf) and bool(np.abs(own.position).max() < 710)


def process_state(own: Process) -> bool:
    return own.block is None or own.block.n_rows <= MOST_PROCESS_ROWS


def one_model(
    parts: Iterable[Any], plan: Plan, tally: Tally, n_absorbed: int, sizes: dict[str, int]
) -> bool:
    """Whether every part of a file was made for this plan, from variables of these kinds."""
    if len(tally.kinds) not in (0, len(plan.variables)) or plan.numeric & tally.levels.keys():
        return False
    if "A" in sizes and [sizes["A"]] != [*map(len, plan.smooths)]:
        return False
    tally.check_size(plan)
    return all(_belongs(own, plan, tally, n_absorbed) for own in parts)


def _belongs(own: Any, plan: Plan, tally: Tally, n_absorbed: int) -> bool:
    match own:
        case Plan():
            return (own.terms, own.cluster) == (plan.terms, plan.cluster)
        case Tally():
            own.check_size(plan)
            return own.kinds in ((), tally.kinds)
        case Block():
            return not own.n_rows or (own.cluster is None) == (plan.cluster is None)
        case Exact():
            return sum(part.n_rows for part in own.blocks) == n_absorbed
        case Process():
            return (own.block.n_rows if own.block else 0) == n_absorbed
        case Reconstruction():
            return not n_absorbed or (own.sums if own.basis else own.sample) is not None
        case LinearState() | Pooled():
            return not n_absorbed or own.rows is not None
        case SmoothSpec():
            return (own.slots, own.by) in zip(plan.smooths, plan.bys, strict=True)
        case SmoothColumns():
            by = tally.levels[own.spec.by].seen if own.spec.by in tally.levels else {None}
            return bool(own.levels) and (own.levels.keys() <= by or by <= own.levels.keys())
        case Layout():
            dense = [term for term in own.plan.linear if not tally.levels.keys() & set(term)]
            return len(own.shift) == 1 + len(dense)
    return True
