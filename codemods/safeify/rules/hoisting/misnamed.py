"""Functions and methods that pickle looks for under the wrong name."""

from __future__ import annotations

import ast
import re

from safeify.analysis.model import SentMethod
from safeify.rewrite.edits import Edit, Rename, ReplaceExpression, ref
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix, Refusal, Refused
from safeify.rules.hoisting.relocation import check_renamable
from safeify.rules.hoisting.source import Source
from safeify.rules.syntax import Def


def unmangle(source: Source, method: ast.AST) -> Fix | Refusal:
    """Give a private method one underscore, so that its attribute and its `__name__` agree."""
    cls = source.file.parent(method)
    assert isinstance(method, Def)
    old, new = method.name, "_" + method.name.lstrip("_")
    advice = f"rename it, for example to `{new}`, or send a public method that calls it"
    if not isinstance(cls, ast.ClassDef):
        return Refusal("it is defined under a condition", advice)
    project, definition = source.project, source.definition(cls)
    for name in (new, f"_{cls.name.lstrip('_')}{old}"):
        for path in project.files_using(name):
            if re.search(rf"\b{name}\b", project.file(path).text):
                return Refusal(f"{path} uses the name `{name}`", advice)
    for relative in (*project.mro(definition), *project.subclasses(definition)):
        if isinstance(relative, str):
            if _may_have(relative, new):
                return Refusal(f"its base `{relative}` may have a `{new}` of its own", advice)
        elif (
            new
            in source.other(relative.place.path).scopes.opened_by(project.node(relative)).variables
        ):
            return Refusal(f"`{relative.name}` has a `{new}` already", advice)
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
    return Fix(f"Rename it to `{new}`.", tuple(edits))


def _may_have(base: str, attribute: str) -> bool:
    if base.startswith("multiprocessing."):
        return attribute in ("_target", "_args", "_kwargs", "_name", "_bootstrap", "_config")
    return not base.startswith(("abc.", "typing.", "builtins."))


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
    for path, _ in sites:
        if word := re.search(r"\b(__self__|__func__|ismethod)\b", project.file(path).text):
            return Refusal(f"{path} uses `{word[0]}`, which needs a bound method", advice)
    for use in project.uses(definition):
        if use.kind in ("attribute", "inspected"):
            return Refusal(f"{use.path}:{use.line} reads its `{use.detail}`", advice)
    edits = [ReplaceExpression(path, node.func, ref("functools.partial")) for path, node in sites]
    return Fix("Bind it with `functools.partial` instead of `MethodType`.", tuple(edits))


def replaced_by_decorator(function: ast.AST) -> Refusal:
    decorators = getattr(function, "decorator_list", [])
    by = f"`@{ast.unparse(decorators[0])}`" if decorators else "its decorator"
    return Refusal(
        f"{by} has bound its name to a wrapper, and sends the original",
        "leave the function undecorated, and bind the wrapper to another name",
    )
