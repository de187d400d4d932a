"""The type that the property of a handle returns, in a class that has annotations."""

from __future__ import annotations

import ast

from safeify.rewrite.edits import ref
from safeify.rules.handles.attributes import HandleAttribute, local_values
from safeify.rules.handles.eager.layout import declaration
from safeify.rules.handles.openings import Opening
from safeify.semantic import nodes
from safeify.semantic.files import Site

_ANY = ref("typing.Any")


def written_type(annotation: ast.expr) -> str:
    """An annotation's code. One that the author quoted keeps its double quotes."""
    text = nodes.string(annotation)
    return f'"{text}"' if text else ast.unparse(annotation).replace("'", '"')


def type_of(attribute: HandleAttribute, *, optional: bool) -> str:
    """The author's own annotation if there is one, or else what a type checker would infer."""
    statements: list[ast.stmt | None] = [declaration(attribute.cls, attribute.name)]
    statements += [
        access.site.statement
        for access in attribute.accesses
        if access.owner is attribute.cls and access.kind == "store"
    ]
    for statement in statements:
        if isinstance(statement, ast.AnnAssign):
            kind = written_type(statement.annotation)
            break
    else:
        kinds = dict.fromkeys(
            _store_type(attribute, store.site.at(store.value), store.fills, store.site)
            for store in attribute.stores
        )
        kind = _ANY if _ANY in kinds or not kinds else " | ".join(kinds)
    return (
        kind
        if not optional or any(w in kind for w in ("None", "Optional", "Any"))
        else f"{kind} | None"
    )


def _store_type(attribute: HandleAttribute, value: Site, fills: bool, target: Site) -> str:
    kind = _value_type(attribute, value)
    if not fills:
        return kind
    return f"dict[{_ANY}, {kind}]" if isinstance(target.parent, ast.Subscript) else f"list[{kind}]"


def _value_type(attribute: HandleAttribute, site: Site) -> str:
    model = attribute.model
    match node := site.node:
        case ast.Name() if len(values := local_values(site.file, node)) == 1:
            return _value_type(attribute, site.at(values[0]))
        case ast.IfExp(_, body, orelse):
            kinds = dict.fromkeys(_value_type(attribute, site.at(each)) for each in (body, orelse))
            return _ANY if _ANY in kinds else " | ".join(kinds)
        case ast.Constant(None):
            return "None"
        case ast.ListComp(item) | ast.List([item, *_]):
            return f"list[{_value_type(attribute, site.at(item))}]"
        case ast.DictComp(_, item):
            return f"dict[{_ANY}, {_value_type(attribute, site.at(item))}]"
        case ast.Call():
            call = model.effects(site)
            if call.callee.classes:
                return f'"{nodes.dotted(node.func)}"'
            for function in map(model.site, call.callee.functions):
                returns = getattr(function.node, "returns", None)
                if returns and function.file is site.file:
                    return written_type(returns)
            found = [Opening(model, site, entry) for entry in call.handles] or attribute.found
            kinds = dict.fromkeys(opening.annotation(site.file) for opening in found)
            return (
                next(iter(kinds))
                if len(kinds) == 1 and (call.handles or not attribute.nested)
                else _ANY
            )
    return _ANY
