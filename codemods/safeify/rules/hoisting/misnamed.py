"""Functions and methods that pickle looks for under the wrong name."""

from __future__ import annotations

import ast

from safeify.analysis.model import SentMethod
from safeify.rewrite.edits import Edit, Rename, ReplaceExpression, ref
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix, Refusal, Refused
from safeify.rules.hoisting.methods import private_names_of_bases
from safeify.rules.hoisting.relocation import check_renamable
from safeify.rules.hoisting.source import Source
from safeify.semantic.nodes import Def, last_name, mangle, string


def unmangle(source: Source, method: ast.AST) -> Fix | Refusal:
    """Give a private method one underscore, so that its attribute and its `__name__` agree."""
    cls = source.file.parent(method)
    assert isinstance(method, Def)
    old, new = method.name, "_" + method.name.lstrip("_")
    advice = f"rename it, for example to `{new}`, or send a public method that calls it"
    if not isinstance(cls, ast.ClassDef):
        return Refusal("it is defined under a condition", advice)
    owner = source.model.cls(source.definition(cls))
    for name in (new, mangle(old, cls.name)):
        for path in source.project.files_using(name):
            written = source.project.file(path).walk_naming(name)
            if any(name in (last_name(node), string(node)) for node in written):
                return Refusal(f"{path} uses the name `{name}`", advice)
    for relative in owner.relatives:
        if new in relative.names:
            return Refusal(f"`{relative.name}` has a `{new}` already", advice)
    inherited = private_names_of_bases(owner)
    if new in (inherited or ()):
        return Refusal(f"its base `{owner.library_bases[0]}` has a `{new}` of its own", advice)
    doubt = None
    if inherited is None:
        doubt = f"its base `{owner.library_bases[0]}` may have a `{new}` of its own"
    edits: list[Edit] = []
    for node in ast.walk(cls):
        inner = next((n for n in source.file.ancestors(node) if isinstance(n, ast.ClassDef)), None)
        if inner is not cls:
            continue
        if isinstance(node, Def) and node.name == old:
            edits.append(Rename(source.path, node, new))
        elif isinstance(node, ast.Attribute | ast.Name) and _spells(source, node, old):
            try:
                check_renamable(source, node)
            except Refused as refused:
                return refused.refusal
            edits.append(Rename(source.path, node, new))
    return Fix(f"Rename it to `{new}`.", tuple(edits), doubt=doubt)


def _spells(source: Source, node: ast.Attribute | ast.Name, name: str) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr == name
    return node.id == name and source.scopes.variable(node).scope.kind == "class"


def bind_with_partial(context: Context, method: SentMethod) -> Fix | Refusal:
    """A partial pickles as its function and its object, where a bound method is only a name."""
    project, definition = context.project, method.definition
    advice = "bind it with `functools.partial(function, instance)`, or define it in the class"
    sites = [
        (call.place.path, node)
        for call in project.calls_to("types.MethodType")
        if definition in project.resolve_in_call(call.place, 0).functions
        and isinstance(node := project.node_at(call.place), ast.Call)
        and len(node.args) == 2
    ]
    if not sites:
        return Refusal("a class holds it under another name", advice)
    doubt = None
    for path, node in sites:
        uses = context.model.uses(context.model.file(path).site(node), parts=False)
        for use in (use for use in uses if not use.inside):
            if use.kind == "inspect" or (use.kind == "read" and use.keys):
                what = next(iter(use.keys), use.name)
                return Refusal(f"{use.site.where} uses `{what}`, which needs a method", advice)
            if use.kind == "escape" and use.call:
                doubt = f"`{use.name}` at {use.site.where} may need a method, not a partial"
    edits = [ReplaceExpression(path, node.func, ref("functools.partial")) for path, node in sites]
    return Fix(
        "Bind it with `functools.partial` instead of `MethodType`.", tuple(edits), doubt=doubt
    )
