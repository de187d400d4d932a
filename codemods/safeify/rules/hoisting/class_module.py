"""A class that is local only because its base is imported on demand gets a module of its own."""

from __future__ import annotations

import ast
import builtins
import posixpath

from safeify.rewrite.annotations import postpones_annotations
from safeify.rewrite.edits import AddArgument, Edit, Import
from safeify.rewrite.edits.functions import DropDefault
from safeify.rewrite.edits.modules import Contents, MoveOut, StartModule
from safeify.rewrite.text import shares_line
from safeify.rules.diagnosis import Fix
from safeify.rules.helpers import may_create
from safeify.rules.hoisting.closure import check_import, is_repeatable_import
from safeify.rules.hoisting.naming import snake_case
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.timing import problem_at
from safeify.rules.not_importable.destination import Destination, packages_for
from safeify.rules.not_importable.imports import as_edit
from safeify.semantic import nodes
from safeify.semantic.scopes import Variable
from safeify.sources.entry_points import is_notebook

_DOCSTRING = "`{}` is imported on demand, and pickle needs it at module level."


def move_to_module(source: Source, node: ast.ClassDef) -> Fix | None:
    """None unless it needs only imports, and values that are its constructor's defaults."""
    variable = source.scopes.variable(node)
    if not variable.only_binding or variable.scope.kind != "function":
        return None
    if is_notebook(source.path) or shares_line(source.parsed, node):
        return None
    if _knows_its_home(node) or _has_quoted_types(node):
        return None
    free = source.file.free_variables(node, [node])
    free.pop(variable, None)
    imported = [name for name in free if _is_plain_import(source, name)]
    values = {name: free[name] for name in free if name not in imported and name.bindings}
    is_builtin = (hasattr(builtins, name.name) for name in free if not name.bindings)
    if not any(map(source.is_local, imported)) or not all(is_builtin):
        return None
    passing = _pass_defaults(source, node, values) if values else ([], [])
    found = passing and _destination(source, node, imported)
    if not (passing and found):
        return None
    for name in filter(source.is_local, imported):
        check_import(source, node, name)
    (dropped, arguments), (destination, imports) = passing, found
    edits = [*arguments, MoveOut(source.path, (node,), destination.import_of([node.name]))]
    if not destination.existing:
        future = [Import(destination.path, "__future__", "annotations")]
        needed = (*future * postpones_annotations(source.parsed), *imports)
        contents = Contents(source.parsed, needed, (), "", (node,), tuple(dropped))
        edits.append(StartModule(destination.path, _DOCSTRING.format(node.name), contents))
    summary = f"Move it to `{posixpath.basename(destination.path)}`, and import it where it stood."
    return Fix(summary, tuple(edits), frozenset({source.claim(node), destination.path}))


def _knows_its_home(node: ast.ClassDef) -> bool:
    words = {nodes.last_name(part) for part in nodes.descendants(node)}
    return not words.isdisjoint(("__module__", "globals", "eval", "exec"))


def _has_quoted_types(node: ast.ClassDef) -> bool:
    """They may name what the new module would not import."""
    parts = nodes.descendants(node)
    types = (getattr(part, field, None) for part in parts for field in ("annotation", "returns"))
    texts = (nodes.string(each) for kind in filter(None, types) for each in nodes.descendants(kind))
    return any(text and text != node.name for text in texts)


def _is_plain_import(source: Source, name: Variable) -> bool:
    """Whether a new module that imports it has the same thing."""
    if not (name.only_binding and is_repeatable_import(source, name)):
        return False
    return source.is_local(name) or (
        source.file.statement(name.only_binding) in source.top_level
        and not any(write.kind == "bind" for write in source.later_writes(name))
    )


def _pass_defaults(
    source: Source, node: ast.ClassDef, values: dict[Variable, list[ast.AST]]
) -> tuple[list[Edit], list[Edit]] | None:
    """Edits that drop the defaults which read some variables, and those that pass them instead."""
    method = source.model.cls(source.definition(node)).own_method("__init__")
    mentions = {mention for each in values.values() for mention in each}
    defaults = nodes.defaults(method.node) if method else []
    bound = {arg: value for arg, value in defaults if value in mentions}
    if not method or len(bound) < len(mentions) or method.node.decorator_list:
        return None
    positional = nodes.positional(method.node)
    has_default = [arg in bound for arg, _ in defaults if arg in positional]
    if has_default != sorted(has_default, reverse=True) or method.node.args.posonlyargs:
        return None  # A parameter without a default cannot follow one that has it.
    if any(not source.is_local(name) or problem_at(source, name, node, True) for name in values):
        return None
    words = {nodes.last_name(part) for part in nodes.descendants(node)}
    if not words.isdisjoint(("type", "cls", "__class__")):
        return None  # It may make more of its kind.
    arguments: list[Edit] = []
    for load in source.scopes.variable(node).loads:
        call, around = source.call_of(load), source.scopes.around(load)
        if nodes.called_name(source.file.parent(load)) == "super":
            continue
        if not call or nodes.has_unpacking(call) or around is not source.scopes.around(node):
            return None
        given = {arg.arg for arg in positional[1 : 1 + len(call.args)]}
        given |= {keyword.arg for keyword in call.keywords if keyword.arg}
        arguments += (
            AddArgument(source.path, call, nodes.last_name(value), arg.arg)
            for arg, value in bound.items()
            if arg.arg not in given
        )
    return [DropDefault(source.path, method.node, arg.arg) for arg in bound], arguments


def _destination(
    source: Source, node: ast.ClassDef, imported: list[Variable]
) -> tuple[Destination, tuple[Import, ...]] | None:
    """A new module beside the file, or one made for the very same class; and its imports."""
    folder, name = posixpath.split(source.path.removesuffix(".py"))
    word, packages = snake_case(node.name), packages_for(source.model, source.file)
    # One word, such as `dataset`, says too little, and may hide a library from a script.
    for stem in [*[word] * ("_" in word), f"{snake_case(name)}_{word}"]:
        path = posixpath.join(folder, f"{stem}.py")
        imports = tuple(as_edit(source.file, each.bindings[0], path) for each in imported)
        if any(each.module.strip(".").partition(".")[0] == stem for each in imports):
            continue
        if may_create(source.project, path):
            return Destination(path, None, packages), imports
        if path in source.project.paths and _holds_only(source, path, node, imports):
            return Destination(path, source.model.file(path), packages), imports
    return None


def _holds_only(source: Source, path: str, node: ast.ClassDef, imports: tuple[Import, ...]) -> bool:
    file = source.model.file(path)
    if ast.get_docstring(file.tree) != _DOCSTRING.format(node.name):
        return False
    aliases = (each for each in nodes.own_nodes(file.tree) if isinstance(each, ast.alias))
    has_same_imports = {as_edit(file, alias, path) for alias in aliases} == set(imports)
    return has_same_imports and ast.dump(file.tree.body[-1]) == ast.dump(node)
