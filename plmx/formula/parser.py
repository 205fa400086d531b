"""Parses a formula by R's rules of precedence. Nothing in a formula is ever run as code."""

import re
from typing import NoReturn

from plmx.errors import PlmxError
from plmx.formula.syntax import Call, Chain, Constant, Dot, Group, Name, Node, Unary

MAX_LENGTH = 200_000
MAX_DEPTH = 60

_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<quoted>`[^`]+`)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<operator>\*\*|[<>=!]=|[-+*/^:~|&!<>=(),])
      | (?P<name>(?:[\w.]|[^\x00-\x7f\s])+)
      | (?P<other>\S)""",
    re.VERBOSE,
)
_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(["==", "!=", "<", ">", "<=", ">="], 4),
    **dict.fromkeys(["+", "-"], 5),
    **dict.fromkeys(["*", "/"], 6),
    ":": 7,
    "^": 9,
}
_PREFIX = {"!": 3, "+": 8, "-": 8}
_WORDS: dict[str, Node] = {".": Dot(), "TRUE": Constant(True), "FALSE": Constant(False)}


def parse(formula: str) -> tuple[Node | None, Node]:
    """The two sides of a formula. The left is None in `~ x` and in a bare `x`."""
    if len(formula) > MAX_LENGTH:
        raise PlmxError(f"A formula may have at most {MAX_LENGTH:,} characters.")
    parser = _Parser(formula)
    left = None if parser.peek() == "~" else parser.expression(0)
    if left is not None and parser.peek() == "end":
        return None, left
    parser.expect("~")
    right = parser.expression(0)
    parser.expect("end")
    return left, right


class _Parser:
    def __init__(self, formula: str) -> None:
        self._formula = formula
        # Each token is (kind, text, position). An operator is its own kind.
        self._tokens = [
            (
                match[0].replace("**", "^") if match["operator"] else str(match.lastgroup),
                match[0],
                match.start(),
            )
            for match in _TOKEN.finditer(formula)
        ]
        self._tokens += [("end", "", len(formula))] * 2
        self._next = 0
        self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[self._next + ahead][0]

    def _take(self) -> str:
        self._next += 1
        return self._tokens[self._next - 1][1]

    def expect(self, kind: str) -> None:
        if self.peek() != kind:
            self._fail("an operator" if kind in ("end", "~") else repr(kind))
        self._take()

    def _fail(self, wanted: str) -> NoReturn:
        _, found, position = self._tokens[self._next]
        before = self._formula[max(0, position - 30) : position].strip()
        raise PlmxError(
            f"The formula needs {wanted} {f'after {before!r}' if before else 'at its start'}, "
            f"but {f'has {found[:30]!r}' if found else 'ends there'}. "
            "Put a column name with spaces or symbols in backticks."
        )

    def expression(self, weakest: int) -> Node:
        """Parse as far as the next operator that binds no tighter than `weakest`."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise PlmxError(f"A formula may be nested at most {MAX_DEPTH} deep.")
        node = self._operand()
        while (precedence := _PRECEDENCE.get(self.peek(), 0)) > weakest:
            rest = []
            while _PRECEDENCE.get(operator := self.peek()) == precedence:
                self._take()
                # Powers alone group from the right.
                rest.append((operator, self.expression(precedence - (operator == "^"))))
            node = Chain(node, tuple(rest))
        self._depth -= 1
        return node

    def _operand(self) -> Node:
        kind = self.peek()
        if kind in _PREFIX:
            return Unary(self._take(), self.expression(_PREFIX[kind]))
        if kind == "(":
            self._take()
            inner = self.expression(0)
            self.expect(")")
            return Group(inner)
        if kind == "number":
            return Constant(float(self._take().rstrip("L")))
        if kind == "string":
            return Constant(self._take()[1:-1])
        if kind == "quoted":
            return Name(self._take()[1:-1])
        if kind != "name":
            self._fail("a column or a term")
        name = self._take()
        return self._call(name) if self.peek() == "(" else _WORDS.get(name, Name(name))

    def _call(self, function: str) -> Call:
        self._take()
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self.peek() != ")":
            if arguments or keywords:
                self.expect("," if self.peek() == "," else ")")
            if self.peek() == "name" and self.peek(1) == "=":
                keyword = self._take()
                self._take()
                keywords.append((keyword, self.expression(0)))
            else:
                arguments.append(self.expression(0))
        self._take()
        return Call(function, tuple(arguments), tuple(keywords))
