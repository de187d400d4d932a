"""Collects, as a function is lowered, what its summary needs and its other facts leave out."""

from __future__ import annotations

import ast
from typing import Any

from safeify.analysis.facts.forms import ATTR, CALL, ITEM, NAME, Expr

LITERAL = "<literal>"
OPERATOR_METHODS: dict[type, str] = {
    ast.Add: "__add__",
    ast.Sub: "__sub__",
    ast.Mult: "__mul__",
    ast.MatMult: "__matmul__",
    ast.Div: "__truediv__",
    ast.FloorDiv: "__floordiv__",
    ast.Mod: "__mod__",
    ast.Pow: "__pow__",
    ast.LShift: "__lshift__",
    ast.RShift: "__rshift__",
    ast.BitOr: "__or__",
    ast.BitXor: "__xor__",
    ast.BitAnd: "__and__",
}


class Notes:
    """The notes on one function, class body or module, without the scopes in it."""

    def __init__(self) -> None:
        self.attributes: set[str] = set()
        self.identities: set[str] = set()
        self.changed: set[str] = set()
        self._operands: dict[tuple[str, object], list[Any]] = {}

    def operate(self, method: str, operand: Expr, line: int) -> None:
        """Note that syntax runs a special method of an object, with one record for each name."""
        if operand and NAME <= operand[0] <= CALL:
            key = method, operand[2 if operand[0] == ATTR else 1]
            if key in self._operands:
                self._operands[key][2].append(line)
            else:
                self._operands[key] = [method, operand, [line]]

    def record(self, names: set[str]) -> list[Any]:
        """`[names, attributes, changed words, operands, identities]`."""
        words = (names, self.attributes, self.changed)
        joined = [" ".join(sorted(each)) for each in words]
        return [*joined, list(self._operands.values()), " ".join(sorted(self.identities))]


def words_of(expr: Expr) -> list[str]:
    """`["a", "b", "c"]` for `a.b[0].c`."""
    words = []
    while expr and expr[0] in (ATTR, ITEM):
        if expr[0] == ATTR:
            words.append(expr[2])
        expr = expr[1]
    if expr and expr[0] == NAME:
        words.append(expr[1])
    return words[::-1]
