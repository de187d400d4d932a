"""What annotations say: a class to look up, or that a value is mere data."""

from __future__ import annotations

import ast
from typing import Any

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.catalog.conventions import built_in

_UNIONS = frozenset({"Optional", "Union"})
_SCALARS = frozenset({"int", "str", "bool"})
_NUMBERS = built_in("array-type") | {"float", "complex", "bytes"}
# Not mappings, which may have a default factory; not strings, for which people pass `keys()`.
_SEQUENCES = frozenset({"Sequence", "Tuple", "tuple", "List", "list"})


def lower_annotation(node: Any, clock: int) -> Expr:
    data = data_kind(node)
    return [f.CONST, data] if data else named_classes(node, clock)


def data_kind(node: Any) -> str:
    """`SCALAR` for what may be a telling constant, `NUMERIC` for other data, else ""."""
    kind = type(node)
    if kind is ast.Constant:
        return f.NUMERIC if node.value is None or node.value is ... else ""
    if kind is ast.BinOp:
        return _of_union([node.left, node.right])
    name = last_name(node.value if kind is ast.Subscript else node)
    if name in _NUMBERS:
        return f.NUMERIC
    if kind is not ast.Subscript:
        return f.SCALAR if name in _SCALARS else ""
    items = getattr(node.slice, "elts", [node.slice])
    if name in _UNIONS:
        return _of_union(items)
    if name in _SEQUENCES and all(last_name(item) != "str" for item in items):
        return _of_union(items) and f.NUMERIC
    return f.SCALAR if name == "Literal" else ""


def _of_union(options: list[Any]) -> str:
    kinds = set(map(data_kind, options))
    return "" if "" in kinds else f.SCALAR if f.SCALAR in kinds else f.NUMERIC


def named_classes(node: Any, clock: int) -> Expr:
    kind = type(node)
    if kind is ast.Name:
        return [f.NAME, node.id, clock]
    if kind is ast.Attribute:
        return [f.ATTR, named_classes(node.value, clock), node.attr]
    if kind is ast.Constant and type(node.value) is str and node.value.isidentifier():
        return [f.NAME, node.value, f.NEVER]
    if kind is ast.BinOp:
        return [f.EITHER, [named_classes(node.left, clock), named_classes(node.right, clock)]]
    if kind is ast.Subscript:
        if last_name(node.value) not in _UNIONS:
            return named_classes(node.value, clock)
        options = getattr(node.slice, "elts", [node.slice])
        return [f.EITHER, [named_classes(option, clock) for option in options]]
    return None


def is_class_variable(annotation: ast.expr) -> bool:
    return last_name(getattr(annotation, "value", annotation)) in ("ClassVar", "InitVar") or (
        last_name(annotation) == "ClassVar"
    )


def last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")
