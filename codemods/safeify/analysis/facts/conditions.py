"""The simple tests of `if` statements, which constant arguments can decide."""

from __future__ import annotations

import ast
from typing import Any

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Condition, Expr

_IMPLIED_CLASS = {"callable": "callable", "isclass": "type"}
_OPERATORS = {
    ast.Eq: ("in", True),
    ast.Is: ("in", True),
    ast.In: ("in", True),
    ast.NotEq: ("in", False),
    ast.IsNot: ("in", False),
    ast.NotIn: ("in", False),
    ast.Gt: (">", True),
    ast.LtE: (">", False),
    ast.Lt: ("<", True),
    ast.GtE: ("<", False),
}


def condition(test: Any, parameters: set[str], self_name: str, clock: int) -> Condition | None:
    """`[subject, operator, constants, whether it must hold]`, or `[None, "and"|"or", parts, ...]`.

    The subject is a parameter or an attribute of `self`. None for any other test.
    """
    kind = type(test)
    if kind is ast.Compare:
        operator = _OPERATORS.get(type(test.ops[0]))
        subject = _subject(test.left, parameters, self_name, clock)
        if not (subject and operator and len(test.ops) == 1):
            return None
        right = test.comparators[0]
        is_membership = type(test.ops[0]) in (ast.In, ast.NotIn)
        nodes = getattr(right, "elts", [None]) if is_membership else [right]
        options = [node.value for node in nodes if type(node) is ast.Constant]
        if len(options) < len(nodes) or not all(map(_is_storable, options)):
            return None
        return [subject, operator[0], options, operator[1]]
    if kind is ast.UnaryOp and type(test.op) is ast.Not:
        inner = condition(test.operand, parameters, self_name, clock)
        return inner and negated(inner)
    if kind is ast.BoolOp:
        parts = [condition(value, parameters, self_name, clock) for value in test.values]
        return (
            [None, "and" if type(test.op) is ast.And else "or", parts, True] if any(parts) else None
        )
    if kind is ast.Call and len(test.args) == 1 and getattr(test.func, "id", "") == "callable":
        subject = _subject(test.args[0], parameters, self_name, clock)
        return subject and [subject, "callable", [], True]
    subject = _subject(test, parameters, self_name, clock)
    return subject and [subject, "true", [], True]


def type_tests(test: Any) -> list[tuple[str, list[Any], bool | None]]:
    """For `isinstance(x, ...)` and its like: the variable, the classes, and whether `x` is one.

    None is for a part of an `and`: `x` is one if the whole holds, and may be one if not.
    """
    kind = type(test)
    if kind is ast.Call and test.args and type(test.args[0]) is ast.Name:
        word = getattr(test.func, "id", None) or getattr(test.func, "attr", None)
        if word == "isinstance" and len(test.args) == 2:
            return [(test.args[0].id, _options(test.args[1]), True)]
        if word in _IMPLIED_CLASS:
            return [(test.args[0].id, [ast.Name(_IMPLIED_CLASS[word])], True)]
    elif kind is ast.UnaryOp and type(test.op) is ast.Not:
        return [
            (name, kinds, not holds) for name, kinds, holds in type_tests(test.operand) if holds
        ]
    elif kind is ast.BoolOp and type(test.op) is ast.And:
        parts = (found for value in test.values for found in type_tests(value))
        return [(name, kinds, None) for name, kinds, holds in parts if holds]
    return []


def _options(classes: Any) -> list[Any]:
    if type(classes) is ast.BinOp:
        return _options(classes.left) + _options(classes.right)
    return classes.elts if type(classes) is ast.Tuple else [classes]


def negated(test: Condition) -> Condition:
    return [*test[:3], not test[3]]


def _is_storable(value: object) -> bool:
    return value is None or type(value) in (str, bool) or (type(value) is int and value < f.NEVER)


def _subject(node: Any, parameters: set[str], self_name: str, clock: int) -> Expr:
    if type(node) is ast.Name:
        return [f.NAME, node.id, clock] if node.id in parameters else None
    if type(node) is ast.Attribute and getattr(node.value, "id", None) == self_name:
        return [f.ATTR, [f.NAME, self_name, clock], node.attr]
    return None
