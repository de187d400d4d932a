"""The comparisons and look-ups that can tell a worker's copy from the object that was sent."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Resolved
from safeify.semantic.files import Site
from safeify.semantic.model import Model
from safeify.semantic.values import Use

SENTINEL = "builtins.object()"


def is_told_by_identity(model: Model, value: Resolved) -> bool:
    """Whether a value may be an object that no copy of it equals."""
    return SENTINEL in value.library or any(
        not (cls.has("__eq__", "__reduce__") or cls.generator or cls.library_bases)
        for cls in model.classes.all_of(value.instances)
    )


def compared_with(use: Use) -> list[ast.expr]:
    """The other side of a comparison, or the collection in which the value is looked up."""
    outer = use.site.parent
    if isinstance(outer, ast.Compare):
        return [side for side in (outer.left, *outer.comparators) if side is not use.site.node]
    holder = use.call.func if use.call else outer
    return [holder.value] if isinstance(holder, ast.Attribute | ast.Subscript) else []


def comparisons(model: Model, site: Site) -> Iterator[tuple[ast.expr, ast.expr, str]]:
    """What a node compares or looks up, the other side, and how: `is`, `==`, `in`, `key`."""
    match site.node:
        case ast.Compare(left, [ast.In() | ast.NotIn()], [right]):
            yield left, right, "in"
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            yield from ((left, right, "=="), (right, left, "=="))
        case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
            # The state rules mend a test of an attribute, by sending the global's name.
            method = model.classes.method_around(site)
            if not (method and (method.attribute(left) or method.attribute(right))):
                yield from ((left, right, "is"), (right, left, "is"))
        case ast.Subscript(holder, key, ast.Load()):
            yield key, holder, "key"
        case ast.Call(ast.Attribute(holder, word), [key, *_]):
            if model.catalog.effects.method("gets-item", word):
                yield key, holder, "key"
