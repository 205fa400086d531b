"""Arithmetic on columns, from a fixed list of functions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from plmx.data.columns import Column, as_numbers, has_labels
from plmx.errors import PlmxError, suggestion
from plmx.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Group,
    Name,
    Node,
    Unary,
    children,
    text,
    walk,
)


def _log(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: Any, digits: Any = 0.0) -> Any:
    return np.round(x * 10.0**digits) / 10.0**digits


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


_ONE_TO_ONE = {
    "I",
    "asinh",
    "atan",
    "exp",
    "expm1",
    "log",
    "log10",
    "log1p",
    "log2",
    "sqrt",
    "tanh",
}
_SAME_IN_NUMPY = "abs cos exp expm1 floor log10 log1p log2 sign sin sqrt tan tanh"
# Each function comes with the names of its arguments, and how many of them it needs.
FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[str, ...], int]] = {
    **{name: (getattr(np, name), ("x",), 1) for name in _SAME_IN_NUMPY.split()},
    "I": (np.positive, ("x",), 1),
    "as.numeric": (np.positive, ("x",), 1),
    "asinh": (np.arcsinh, ("x",), 1),
    "atan": (np.arctan, ("x",), 1),
    "ceiling": (np.ceil, ("x",), 1),
    "ifelse": (_ifelse, ("test", "yes", "no"), 3),
    "log": (_log, ("x", "base"), 1),
    "pmax": (np.maximum, ("x", "y"), 2),
    "pmin": (np.minimum, ("x", "y"), 2),
    "round": (_round, ("x", "digits"), 1),
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
# These make a term of their own, and so cannot stand inside an expression.
FACTOR_CALLS = ("factor", "as.factor", "C")
SMOOTH_CALLS = ("s", "te", "ti")
_FROM_ALL_ROWS = {
    "bs": "For a spline, write s(x).",
    "ns": "For a spline, write s(x).",
    "poly": "Write x + I(x^2), or s(x).",
    "scale": "Scale the column first, or write its mean and spread as in I((x - 5) / 2).",
}
_TERM_CALLS = (*FACTOR_CALLS, *SMOOTH_CALLS, "offset")


def is_invertible(node: Node) -> bool:
    """Whether an expression is a column, or a plainly one-to-one function of one."""
    if isinstance(node, Call) and node.function in _ONE_TO_ONE and len(children(node)) == 1:
        return is_invertible(children(node)[0])
    return isinstance(node, Name)


def outcomes(node: Node) -> tuple[Node, ...]:
    """The two arguments of cbind(successes, failures), or nothing for any other expression."""
    is_pair = isinstance(node, Call) and node.function == "cbind" and len(children(node)) == 2
    return children(node) if is_pair else ()


def check_expression(node: Node) -> None:
    """Refuse whatever `evaluate` cannot compute, before any data is read."""
    for part in walk(node):
        if isinstance(part, Dot) or (isinstance(part, Chain) and part.rest[0][0] == ":"):
            raise PlmxError(f"In {text(node)}, '.' and ':' cannot stand inside an expression.")
        if isinstance(part, Call):
            _arguments(part)


def _arguments(call: Call) -> list[Node]:
    if call.function in _TERM_CALLS:
        raise PlmxError(f"{text(call)} must be a term of its own, not part of another.")
    if call.function == "cbind":
        raise PlmxError("cbind(successes, failures) can only be the whole left side of a formula.")
    if call.function in _FROM_ALL_ROWS:
        raise PlmxError(
            f"Formulas have no function {call.function!r}, which depends on all the rows at once. "
            f"{_FROM_ALL_ROWS[call.function]}"
        )
    if call.function not in FUNCTIONS:
        known = sorted([*FUNCTIONS, *_TERM_CALLS])
        raise PlmxError(
            f"Formulas have no function {call.function!r}. {suggestion(call.function, known)}"
        )
    _, names, needed = FUNCTIONS[call.function]
    count = len(call.arguments) + len(call.keywords)
    keywords = dict(call.keywords)
    named = names[len(call.arguments) : count]
    if not needed <= count <= len(names) or set(keywords) != set(named):
        raise PlmxError(f"{text(call)} does not fit {call.function}({', '.join(names)}).")
    return [*call.arguments, *(keywords[name] for name in named)]


def evaluate(node: Node, columns: Mapping[str, Column]) -> Any:
    """The value of an expression: float64 for each row, or one number if it reads no column.

    A value that is undefined, such as log(-1), comes back as NaN without a warning.
    """
    with np.errstate(all="ignore"):
        return _number(node, columns)


def _number(node: Node, columns: Mapping[str, Column]) -> Any:
    match node:
        case Name(name):
            return as_numbers(name, columns[name])
        case Constant(float(value) | bool(value)):
            return np.float64(value)
        case Group(inner) | Unary("+", inner):
            return _number(inner, columns)
        case Unary("-", operand):
            return -_number(operand, columns)
        case Unary("!", operand):
            return _apply("==", _number(operand, columns), 0.0)
        case Chain(Name(name), ((("==" | "!=") as comparison, Constant(str(label))),)) | Chain(
            Constant(str(label)), ((("==" | "!=") as comparison, Name(name)),)
        ):
            return _apply(comparison, _has_label(name, columns[name], label), 1.0)
        case Chain(first, rest):
            result = _number(first, columns)
            for operator, operand in rest:
                result = _apply(operator, result, _number(operand, columns))
            return result
        case Call("cbind"):
            successes, failures = (_number(part, columns) for part in outcomes(node))
            return np.where(successes + failures == 0, 0.0, successes / (successes + failures))
        case Call(function):
            return FUNCTIONS[function][0](*(_number(part, columns) for part in _arguments(node)))
    raise PlmxError(f"The text {text(node)} can only be compared with a column, by == or !=.")


def _apply(operator: str, left: Any, right: Any) -> Any:
    if operator in _ARITHMETIC:
        return _ARITHMETIC[operator](left, right)
    return np.where(np.isnan(left) | np.isnan(right), np.nan, _LOGIC[operator](left, right))


def _has_label(name: str, column: Column, label: str) -> Any:
    if not has_labels(column):
        if np.isnan(numbers := as_numbers(name, column)).all():
            return numbers
        raise PlmxError(f"Column {name!r} holds no text, so it cannot equal {label!r}.")
    # The last entry serves the code -1.
    return np.array([*(str(own) == label for own in column.labels), np.nan])[column.codes]
