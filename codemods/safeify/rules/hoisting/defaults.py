"""Defaults are evaluated each time a def runs, and a hoisted def runs once."""

from __future__ import annotations

import ast
import math

from safeify.rules.hoisting.source import Source
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.effects import CallEffects
from safeify.semantic.nodes import Function
from safeify.semantic.values import KEPT, Use

_CONSTANT_PARTS = (
    ast.Constant | ast.Name | ast.Attribute | ast.Tuple | ast.UnaryOp | ast.BinOp,
    ast.expr_context | ast.unaryop | ast.operator,
)


def late_defaults(source: Source, node: Function) -> list[tuple[ast.arg, ast.expr]]:
    """The defaults that must still be evaluated where the def stood."""
    owner = source.owner(node)
    return [pair for pair in nodes.defaults(node) if not is_constant(source, pair[1], owner)]


def is_constant(source: Source, node: ast.expr, owner: ast.stmt) -> bool:
    """Whether evaluating it once, above `owner`, gives what evaluating it here does."""
    if isinstance(node, ast.Call) and source.file.is_builtin(node.func, "float"):
        return all(isinstance(given, ast.Constant) for given in node.args)
    for part in nodes.descendants(node):
        if not isinstance(part, _CONSTANT_PARTS):
            return False
        if isinstance(part, ast.Attribute) and not _is_library_constant(source, part):
            return False
    return source.is_static(node, owner)


def _is_library_constant(source: Source, node: ast.Attribute) -> bool:
    root = nodes.root_of(node)
    if not isinstance(root, ast.Name) or root.id == "sys":
        return False
    return source.scopes.variable(root).is_import and bool(source.resolve(root).library)


def may_be_passed_by_position(
    source: Source, node: Function, late: list[tuple[ast.arg, ast.expr]], is_method: bool
) -> bool:
    """Whether a caller may fill by position a parameter that a partial would bind by keyword."""
    leading = nodes.positional(node)
    indexes = [leading.index(arg) for arg, _ in late if arg in leading]
    if not indexes:
        return False
    if indexes[0] < len(node.args.posonlyargs) or node.args.vararg:
        return True
    uses = source.uses(node, parts=False)
    # With callers out of sight, only the idiom `name=name` says that none is meant to pass it.
    # So does `other=name`, where a parameter hides the name.
    own = nodes.parameter_names(node)
    is_idiom = all(isinstance(value, ast.Name) and value.id in own for _, value in late)
    counts = [_positional_count(use) for use in uses if not use.inside]
    if is_idiom and (bound := bound_by_partial(source, node)):
        [partial] = source.scopes.variable(node).loads
        others = (use for use in uses if use.site.node is not partial)
        through = (_positional_count(use) for use in others if use.inside in ((), (KEPT,)))
        counts = [bound + max(through, default=0)]
    if max(counts, default=0) + is_method > indexes[0]:
        return True
    return not uses.complete and not is_idiom


def bound_by_partial(source: Source, node: Function) -> int:
    """How many positional arguments a `def` is given by the partial that is its only use."""
    loads = source.scopes.variable(node).loads if isinstance(node, nodes.Def) else []
    call = nodes.receiving_call(source.file, loads[0]) if len(loads) == 1 else None
    if not call or nodes.has_unpacking(call) or call.args[:1] != loads:
        return 0
    return len(call.args) - 1 if CallEffects(source.file, call).does("binds-arguments") else 0


def _positional_count(use: Use) -> float:
    """The most positional arguments that one use of a function may give it."""
    if use.call is None:
        return use.kind == "call"  # as a decorator
    call = CallEffects(use.site.file, use.call)
    if use.kind == "call" and not use.name:
        return _length(use.call.args)
    if use.kind == "call":
        return 1 if use.name.startswith("builtins.") and len(use.call.args) < 3 else math.inf
    if call.does("binds-arguments"):
        return math.inf if len(use.call.args) > 1 else 0
    if use.kind != "send":
        return 0
    counts: list[float] = [0]
    for entry in call.boundaries:
        packed = entry.passes or entry.passes_after_rank
        if packed == "*" or entry.sends_rest_items is not None:
            counts.append(_length(use.call.args) - 1)
        elif packed:
            given = argument(use.call, packed, entry.sends[packed])
            is_open = nodes.has_unpacking(use.call) or not isinstance(
                given, ast.Tuple | ast.List | None
            )
            count = math.inf if is_open else _length(getattr(given, "elts", []))
            counts.append(count + bool(entry.passes_after_rank))
        else:
            counts.append(math.inf if "star" in call.word else 1)
    return max(counts)


def _length(items: list[ast.expr]) -> float:
    return math.inf if any(isinstance(item, ast.Starred) for item in items) else len(items)
