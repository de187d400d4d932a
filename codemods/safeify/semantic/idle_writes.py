"""Writes that leave a global as its module's import left it."""

from __future__ import annotations

import ast

from safeify.semantic import nodes
from safeify.semantic.files import File, Site
from safeify.semantic.globals import Access
from safeify.semantic.model import Model


def is_idle(model: Model, write: Access) -> bool:
    """Whether it binds the one value that the name ever has, or reads the import's file again."""
    if write.kind == "bind":
        return _has_one_value(model, write)
    if not isinstance(write.node, ast.Call) or write.node.args or write.node.keywords:
        return _reloads(model, write)
    functions = write.site.file.callee(write.node).functions
    accesses = (each for function in functions for each in model.globals.in_function(function))
    inner = [each for each in accesses if each.kind != "read" and each.origin == write.origin]
    return bool(inner) and all(_reloads(model, each) for each in inner)


def _has_one_value(model: Model, write: Access) -> bool:
    home, variable = model.file(write.binding.path), write.binding
    early = [node for node in model.globals.binders(variable) if home.runs_on_import(node)]
    writes = model.globals.writes(variable)
    if not (early and writes.complete and home.flow.always_runs(early, home.tree)):
        return False
    binds = [*map(home.site, early), *(each.site for each in writes if each.kind == "bind")]
    first = _identity(model, binds[0])
    return first is not None and all(_identity(model, each) == first for each in binds[1:])


def _identity(model: Model, target: Site) -> str | None:
    """What tells the value of a binding from all others: a constant, or a name in a registry."""
    value = nodes.assigned_value(target.file, target.node)
    if isinstance(value, ast.Constant):
        return repr(value.value)
    if isinstance(value, ast.Call):
        is_named = all(map(nodes.string, value.args)) and not value.keywords
        is_shared = is_named and model.effects(target.at(value)).does("looks-up")
        return ast.dump(value) if is_shared else None
    if not isinstance(value, ast.Name) or not target.file.variable(value).parameter:
        return None
    origins = model.origins(target.at(value))
    found = [origin.site for origin in origins]
    if not (origins.complete and all(_passes_on(model, site) for site in found)):
        return None
    constants = {repr(site.node.value) for site in found if isinstance(site.node, ast.Constant)}
    return constants.pop() if len(constants) == 1 else None


def _passes_on(model: Model, site: Site) -> bool:
    """Whether it is a constant, or a parameter whose every argument is seen."""
    if isinstance(site.node, ast.Name):
        variable = site.file.variable(site.node)
        return variable.parameter is not None and variable.only_binding is not None
    if not isinstance(site.node, ast.arg):
        return isinstance(site.node, ast.Constant)
    function = site.file.definition(site.file.variable(site.node).scope.node)
    callers = model.calls.callers(function)
    calls = [model.site(e.place).node if e.kind == "call" else None for e in callers]
    return (
        callers.complete
        and not (model.calls.is_entry(function) or any(edge.guessed for edge in callers))
        and all(isinstance(call, ast.Call) and not nodes.has_unpacking(call) for call in calls)
    )


def _reloads(model: Model, write: Access) -> bool:
    """Whether it fills an object as the import did, or empties it just before doing so."""
    file = write.site.file
    call, function = nodes.method_call(file, write.node), file.function_around(write.node)
    if call is None:
        return False
    reloads = [
        node
        for node in nodes.own_nodes(function or file.tree)
        if isinstance(node, ast.Call)
        and nodes.dotted(getattr(node.func, "value", None)) == nodes.dotted(write.node)
        and _repeats_the_import(model, file, node)
    ]
    is_refilled = write.kind == "remove" and reloads and file.flow.always_follows(reloads, call)
    return call in reloads or bool(is_refilled)


def _repeats_the_import(model: Model, file: File, call: ast.Call) -> bool:
    effects = model.effects(file.site(call))
    if not effects.does("fills", "reads-file"):
        return False
    mentioned = file.scopes.mentions([*call.args, *call.keywords])
    return all(each.is_global and len(each.bindings) <= 1 for each in mentioned) and any(
        isinstance(other, ast.Call) and file.runs_on_import(other) and _key(other) == _key(call)
        for other in file.parsed.walk_naming(effects.word)
        if other is not call
    )


def _key(call: ast.Call) -> tuple[str, ...]:
    receiver = nodes.last_name(getattr(call.func, "value", None))
    return receiver, nodes.called_name(call), *map(ast.dump, [*call.args, *call.keywords])
