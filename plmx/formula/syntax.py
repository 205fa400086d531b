"""The syntax tree of a formula, and its text in R's notation."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Constant:
    value: float | str | bool


@dataclass(frozen=True, slots=True)
class Dot:
    """Every column that the formula does not otherwise use."""


@dataclass(frozen=True, slots=True)
class Group:
    """An expression in parentheses."""

    inner: "Node"


@dataclass(frozen=True, slots=True)
class Unary:
    operator: str
    operand: "Node"


@dataclass(frozen=True, slots=True)
class Chain:
    """Operators of one precedence, applied from the left. A long sum stays one node deep."""

    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


Node: TypeAlias = Name | Constant | Dot | Group | Unary | Chain | Call


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Group(inner) | Unary(_, inner):
            return (inner,)
        case Chain(first, rest):
            return (first, *(operand for _, operand in rest))
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords))
    return ()


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def column_names(node: Node) -> tuple[str, ...]:
    """The columns that an expression reads, each once."""
    return tuple(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Name)))


def text(node: Node, quoted: bool = False) -> str:
    """An expression as R prints it. Odd names get their backticks only if `quoted`."""
    match node:
        case Name(name):
            odd = quoted and not re.fullmatch(r"(?!TRUE$|FALSE$)[^\W\d][\w.]*", name)
            return f"`{name}`" if odd else name
        case Constant(bool(value)):
            return "TRUE" if value else "FALSE"
        case Constant(str(value)):
            return f"'{value}'" if '"' in value else f'"{value}"'
        case Constant(value):
            return f"{value:.15g}"
        case Group(inner):
            return f"({text(inner, quoted)})"
        case Unary(operator, operand):
            return operator + text(operand, quoted)
        case Chain(first, rest):
            return text(first, quoted) + "".join(
                (operator if operator in "^:/" else f" {operator} ") + text(operand, quoted)
                for operator, operand in rest
            )
        case Call(function, arguments, keywords):
            parts = [text(own, quoted) for own in arguments]
            parts += [f"{keyword} = {text(value, quoted)}" for keyword, value in keywords]
            return f"{function}({', '.join(parts)})"
    return "."
