"""Expands a parsed formula into its response, linear terms, smooths and offsets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from plmx.errors import PlmxError
from plmx.formula.expressions import FACTOR_CALLS, SMOOTH_CALLS, check_expression, outcomes
from plmx.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Group,
    Name,
    Node,
    Unary,
    column_names,
    text,
    walk,
)

MAX_TERMS = 5_000
MAX_ORDER = 50


@dataclass(frozen=True, slots=True)
class Variable:
    """One value for each row: a column, an expression, or a factor made from either."""

    expression: Node
    label: str
    is_factor: bool = False
    columns: tuple[str, ...] = field(default=(), compare=False)
    source: str = field(default="", compare=False)

    @classmethod
    def of(cls, node: Node) -> "Variable":
        is_factor = isinstance(node, Call) and node.function in FACTOR_CALLS
        expression = _only_argument(node) if is_factor else node
        check_expression(expression)
        if not column_names(expression):
            raise PlmxError(f"{text(node)} uses no column, so it cannot be a term.")
        return cls(expression, text(node), is_factor, column_names(expression), text(node, True))

    @property
    def is_column(self) -> bool:
        return isinstance(self.expression, Name)


@dataclass(frozen=True, slots=True)
class Term:
    """The product of some variables."""

    variables: tuple[Variable, ...]

    @property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.variables)


@dataclass(frozen=True, slots=True)
class Smooth:
    """A smooth as the formula describes it. Each estimator says which options it takes."""

    function: str
    variables: tuple[Variable, ...]
    options: tuple[tuple[str, Node], ...] = ()
    by: Variable | None = None

    @property
    def label(self) -> str:
        own = f"{self.function}({', '.join(variable.label for variable in self.variables)})"
        return own if self.by is None else f"{own}:{self.by.label}"

    @property
    def is_random(self) -> bool:
        """Whether this is a random effect, whose variables may be factors."""
        return ("bs", Constant("re")) in self.options

    @property
    def source(self) -> str:
        parts = [variable.source for variable in self.variables]
        parts += [f"{name} = {text(value, True)}" for name, value in self.options]
        return f"{self.function}({', '.join(parts)})"


@dataclass(frozen=True, slots=True)
class Terms:
    """What a formula asks for. Linear terms are in R's order: main effects come first."""

    response: Variable | None
    intercept: bool
    linear: tuple[Term, ...]
    smooths: tuple[Smooth, ...]
    offsets: tuple[Variable, ...]

    def text(self) -> str:
        """The formula with every term written out."""
        parts = [":".join(own.source for own in term.variables) for term in self.linear]
        parts += [smooth.source for smooth in self.smooths]
        parts += [f"offset({offset.source})" for offset in self.offsets]
        right = " + ".join(parts if self.intercept else ["0", *parts]) or "1"
        return f"{self.response.source} ~ {right}" if self.response else f"~ {right}"


def expand(left: Node | None, right: Node, columns: Iterable[str]) -> Terms:
    """Apply R's formula algebra. A dot stands for the `columns` that no other part uses."""
    if isinstance(right, Chain) and right.rest[0][0] == "|":
        right = _bar_as_smooth(right)
    response = None if left is None else _response(left)
    taken = set(response.columns if response else ())
    for node in walk(right):
        if _is_call(node, (*SMOOTH_CALLS, "offset")):
            taken.update(column_names(node))
    algebra = _Algebra([name for name in columns if name not in taken])
    products = sorted(algebra.products(right), key=len)

    nodes = list(algebra.numbers)
    linear, smooths, offsets = [], [], []
    for product in products:
        parts = [nodes[number] for number in sorted(product)]
        node = parts[0]
        if len(parts) == 1 and isinstance(node, Call) and node.function in SMOOTH_CALLS:
            smooths.append(_smooth(node))
        elif len(parts) == 1 and _is_call(node, ("offset",)):
            offsets.append(Variable.of(_only_argument(node)))
        elif parts != [left]:
            linear.append(Term(tuple(map(Variable.of, parts))))
    return Terms(response, algebra.intercept, tuple(linear), tuple(smooths), tuple(offsets))


def _response(node: Node) -> Variable:
    if isinstance(node, Constant):
        raise PlmxError(
            "The left side of a formula must be a column, or an expression of one. Put a column "
            "whose name is a number in backticks."
        )
    if counts := outcomes(node):
        for own in counts:
            check_expression(own)
        if column_names(node):
            return Variable(node, text(node), False, column_names(node), text(node, True))
    return Variable.of(node)


def _smooth(call: Call) -> Smooth:
    variables = tuple(map(Variable.of, call.arguments))
    if not variables or len(set(variables)) < len(variables):
        raise PlmxError(f"{text(call)} must name one or more variables, each once.")
    by = dict(call.keywords).get("by")
    smooth = Smooth(
        call.function, variables, call.keywords, None if by is None else Variable.of(by)
    )
    if smooth.is_random and len(variables) == 1:
        # Groups are often numbered, and one random slope for all rows would mean nothing.
        return replace(smooth, variables=(replace(variables[0], is_factor=True),))
    return smooth


def _bar_as_smooth(right: Chain) -> Node:
    """np writes `x | z1 + z2` for `x + s(z1, z2)`."""
    if len(right.rest) > 1:
        raise PlmxError("A formula may have only one '|'.")
    smooth = right.rest[0][1]
    axes: tuple[Node, ...] = (smooth,)
    if isinstance(smooth, Chain):
        if any(operator != "+" for operator, _ in smooth.rest):
            raise PlmxError(f"After '|', join the variables of {text(smooth)!r} with '+' alone.")
        axes = (smooth.first, *(operand for _, operand in smooth.rest))
    return Chain(right.first, (("+", Call("s", axes)),))


def _is_call(node: Node, functions: Sequence[str]) -> bool:
    return isinstance(node, Call) and node.function in functions


def _only_argument(call: Node) -> Node:
    if not isinstance(call, Call) or len(call.arguments) != 1 or call.keywords:
        raise PlmxError(f"{text(call)} takes one argument.")
    return call.arguments[0]


# An ordered set of products, each a set of variables numbered by first appearance.
_Products: TypeAlias = dict[frozenset[int], None]


class _Algebra:
    def __init__(self, dot: Sequence[str]) -> None:
        self._dot = dot
        self._work = 0
        self.numbers: dict[Node, int] = {}
        self.intercept = True

    def products(self, node: Node, adding: bool = True) -> _Products:
        match node:
            case Constant(float(value)) if value in (0, 1):
                self.intercept = (value == 1) == adding
                return {}
            case Dot():
                self._spend(len(self._dot))
                return self._limited(self._single(Name(name)) for name in self._dot)
            case Group(inner) | Unary("+", inner):
                return self.products(inner, adding)
            case Unary("-", operand):
                self.products(operand, not adding)
                return {}
            case Chain(first, rest) if rest[0][0] in ("+", "-", "*", "/", ":", "^"):
                result = self.products(first, adding)
                for operator, operand in rest:
                    result = self._combine(result, operator, operand, adding)
                return result
            case Name() | Call():
                return {self._single(node): None}
        raise PlmxError(
            f"{text(node)} is not a term. Put arithmetic and comparisons in I(), and a column "
            "whose name is a number in backticks."
        )

    def _single(self, node: Node) -> frozenset[int]:
        return frozenset([self.numbers.setdefault(node, len(self.numbers))])

    def _combine(self, left: _Products, operator: str, operand: Node, adding: bool) -> _Products:
        if operator == "^":
            return self._power(left, operand)
        if operator not in "+-" and isinstance(operand, Constant):
            raise PlmxError(f"'{operator} {text(operand)}' is not a term. Put arithmetic in I().")
        right = self.products(operand, adding != (operator == "-"))
        if operator == "-":
            for product in right:
                left.pop(product, None)
            return left
        if operator == ":":
            return self._cross(left, right)
        if operator == "*":
            right = right | self._cross(left, right)
        elif operator == "/":
            right = self._cross({frozenset().union(*left): None}, right)
        return self._limited(right, left)

    def _power(self, base: _Products, exponent: Node) -> _Products:
        value = exponent.value if isinstance(exponent, Constant) else None
        if not isinstance(value, float) or not value.is_integer() or value < 1:
            raise PlmxError(f"'^{text(exponent)}' is not a term. Put arithmetic in I().")
        result = base
        for _ in range(min(int(value), len(base)) - 1):
            result = self._cross(base, result)
        return result

    def _cross(self, left: _Products, right: _Products) -> _Products:
        self._spend(len(left) * len(right))
        return self._limited(a | b for a in left for b in right)

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > 200 * MAX_TERMS:
            raise _too_many_terms()

    @staticmethod
    def _limited(products: Iterable[frozenset[int]], into: _Products | None = None) -> _Products:
        result = {} if into is None else into
        for product in products:
            result[product] = None
            if len(product) > MAX_ORDER:
                raise PlmxError(f"An interaction may have at most {MAX_ORDER} variables.")
            if len(result) > MAX_TERMS:
                raise _too_many_terms()
        return result


def _too_many_terms() -> PlmxError:
    return PlmxError(f"A formula may expand to at most {MAX_TERMS:,} terms.")
