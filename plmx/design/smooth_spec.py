"""What a formula and `knots=` ask of each smooth, checked before any row is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from plmx.arrays import Floats
from plmx.bases import KINDS
from plmx.data.columns import as_numbers, read_column
from plmx.design.plan import MAX_COLUMNS, Plan
from plmx.errors import PlmxError, suggestion
from plmx.formula.expressions import check_expression, evaluate
from plmx.formula.syntax import Call, Constant, Name, Node, column_names, text
from plmx.formula.terms import Smooth

_OPTIONS = ("k", "bs", "by", "sp", "fx", "m")
_WORDS = {"T": True, "F": False, "NA": None, "NULL": None}
_MOST_VARIABLES = 8


@dataclass(frozen=True, eq=False)
class MarginSpec:
    """One basis of a smooth: its variables, `bs`, `k`, `m`, and a line of knots a variable."""

    slots: tuple[int, ...]
    kind: str
    size: int | None
    order: tuple[int, ...]
    knots: Floats | None

    @property
    def only_ends(self) -> bool:
        return self.knots is not None and self.knots.shape[1] == 2

    @property
    def is_open(self) -> bool:
        """Whether neither k nor a full set of knots fixes its size."""
        return self.size is None and (self.knots is None or self.only_ends)


@dataclass(frozen=True, eq=False)
class SmoothSpec:
    """A tensor has a margin for each variable, `s` has one, and a random effect has none.

    `sp` has an entry for each penalty, which is None if it is to be estimated.
    """

    label: str
    function: str
    slots: tuple[int, ...]
    by: int | None
    margins: tuple[MarginSpec, ...]
    sp: tuple[float | None, ...]


def smooth_specs(plan: Plan, knots: Any = None, pinned: bool = False) -> tuple[SmoothSpec, ...]:
    """`pinned` says that the caller fixes smoothing parameters, so that no basis may grow."""
    known = _knots(plan, knots)
    specs = tuple(
        _spec(smooth, slots, by, known, pinned)
        for smooth, slots, by in zip(plan.terms.smooths, plan.smooths, plan.bys, strict=True)
    )
    labels = [spec.label for spec in specs]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise PlmxError(
            f"The formula has {twice[0]} more than once. For a random effect beside a smooth "
            'of the same variable, write s(factor(x), bs="re").'
        )
    return specs


def _knots(plan: Plan, knots: Any) -> dict[str, Floats]:
    if knots is None:
        return {}
    if not isinstance(knots, Mapping):
        raise PlmxError('knots must map variables to knots, as {"hour": (0, 24)} does.')
    labels = [label for slots in plan.smooths for label in plan.labels(slots)]
    known = {}
    for name, values in knots.items():
        if name not in labels:
            raise PlmxError(
                f"knots= names {name!r}, which is in no smooth. {suggestion(name, labels)}"
            )
        own = np.empty(0)
        if np.asarray(values, dtype=object).ndim == 1:
            own = as_numbers(f"knots[{name!r}]", read_column(name, list(values)))
        if not 2 <= len(own) <= MAX_COLUMNS or not np.isfinite(own).all() or not np.ptp(own):
            raise PlmxError(
                f"The knots of {name!r} must be 2 to {MAX_COLUMNS:,} finite, differing values."
            )
        known[name] = own
    return known


def _spec(
    smooth: Smooth, slots: tuple[int, ...], by: int | None, knots: dict[str, Floats], pinned: bool
) -> SmoothSpec:
    label, nodes = smooth.label, dict(smooth.options)
    for name in nodes:
        if name not in _OPTIONS:
            raise PlmxError(f"{label} has no option {name!r}. {suggestion(name, _OPTIONS)}")
    if len(slots) > _MOST_VARIABLES:
        raise PlmxError(f"A smooth takes at most {_MOST_VARIABLES} variables, unlike {label}.")
    joint = smooth.function == "s"
    groups = [slots] if joint else [(slot,) for slot in slots]

    def each(name: str) -> list[Any]:
        values = _values(label, name, nodes.get(name))
        if len(values) not in (1, len(groups)):
            raise PlmxError(
                f"In {label}, {name} needs one value, or one for each margin of a te()."
            )
        return values * (len(groups) // len(values))

    sp = tuple(_sp(label, own, fixed) for own, fixed in zip(each("sp"), each("fx"), strict=True))
    spec = SmoothSpec(label, smooth.function, slots, by, (), sp)
    if smooth.is_random and joint:
        if by is not None:
            raise PlmxError(f"{label} takes no by=. List that variable in s() itself.")
        return spec
    pinned = pinned or any(own is not None for own in sp)
    orders = [_values(label, "m", nodes.get("m"))] if joint else [[own] for own in each("m")]
    by_slot = dict(zip(slots, (knots.get(own.label) for own in smooth.variables), strict=True))
    margins = [
        _margin(label, group, kind, size, order, [by_slot[slot] for slot in group], joint, pinned)
        for group, kind, size, order in zip(groups, each("bs"), each("k"), orders, strict=True)
    ]
    if np.prod([float(own.size or 3) for own in margins]) > MAX_COLUMNS:
        raise PlmxError(f"{label} has too large a k: a model takes {MAX_COLUMNS:,} columns in all.")
    return replace(spec, margins=tuple(margins))


def _margin(
    label: str,
    slots: tuple[int, ...],
    kind: Any,
    size: Any,
    order: list[Any],
    knots: list[Any],
    joint: bool,
    pinned: bool,
) -> MarginSpec:
    order = [_whole(label, "m", own, 0) for own in order if own is not None]
    size = None if size in (None, -1) else size
    given = None
    if all(own is not None for own in knots):
        if len({len(own) for own in knots}) > 1:
            raise PlmxError(f"The knots of {label} are points, so each variable needs as many.")
        given = np.array(knots)
    only_ends = given is not None and given.shape[1] == 2
    if kind is None:
        # With anything that pins the basis down, s() means what it means in mgcv.
        as_in_mgcv = len(slots) > 1 or order or ((size or pinned) and not only_ends)
        kind = "tp" if joint and as_in_mgcv else "cr"
    if kind not in KINDS:
        choices = [*KINDS, "re"] if joint else KINDS
        raise PlmxError(f"{label} has no basis {kind!r}. {suggestion(kind, choices)}")
    if len(slots) > 1 and not KINDS[kind].takes_several:
        raise PlmxError(f'bs="{kind}" takes one variable, unlike {label}. Use te(), or bs="tp".')
    if order and not KINDS[kind].takes_order:
        raise PlmxError(f'In {label}, bs="{kind}" takes no m.')
    if len(slots) > 1 and only_ends:
        given = None
    if size is not None:
        size = _whole(label, "k", size, KINDS[kind].least_size)
        if size > (most := KINDS[kind].most_size or MAX_COLUMNS):
            raise PlmxError(f'{label} has too large a k: bs="{kind}" takes at most {most:,}.')
    elif given is None or only_ends:
        size = KINDS[kind].fixed_size
        if size is None and pinned and len(slots) == 1:
            size = 10 if joint else 5
    return MarginSpec(slots, kind, size, tuple(order), given)


def _sp(label: str, sp: Any, fixed: Any) -> float | None:
    if not (sp is None or (isinstance(sp, Real) and np.isfinite(float(sp)))):
        raise PlmxError(f"In {label}, sp must be a finite number, not {sp!r}.")
    if fixed not in (None, True, False):
        raise PlmxError(f"In {label}, fx must be TRUE or FALSE, not {fixed!r}.")
    return 0.0 if fixed else None if sp is None or sp < 0 else float(sp)


def _whole(label: str, name: str, value: Any, least: int) -> int:
    if not (isinstance(value, float) and value.is_integer() and value >= least):
        raise PlmxError(
            f"In {label}, {name} must be a whole number from {least} up, not {value!r}."
        )
    return int(value)


def _values(label: str, name: str, node: Node | None) -> list[Any]:
    """An option's constants, of which c() lists several."""
    match node:
        case None:
            return [None]
        case Call("c" | "list", arguments, ()) if arguments:
            return [value for own in arguments for value in _values(label, name, own)]
        case Constant(value):
            return [value]
        case Name(word) if word in _WORDS:
            return [_WORDS[word]]
    if column_names(node):
        raise PlmxError(
            f"In {label}, {name} = {text(node)} must be a constant. Text goes in quotes."
        )
    check_expression(node)
    return [float(evaluate(node, {}))]
