"""Writes that leave a global as its module's import left it."""

from __future__ import annotations

import ast

from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import File, Site
from safeify.semantic.globals import Access
from safeify.semantic.model import Model
from safeify.semantic.references import Global


def is_idle(model: Model, write: Access) -> bool:
    """Whether workers lose nothing by not seeing a write.

    It binds the one value that the name ever has, or reads again the one file that the import
    read, or changes a logger, which pickle sends only by its name.
    """
    if write.kind == "bind":
        return _has_one_value(model, write.binding)
    return _reloads(model, write) or _is_a_logger(model, write.origin)


def _is_a_logger(model: Model, variable: Global) -> bool:
    """Whether it is a library's one object of some name, which pickle sends by that name alone."""
    file = model.file(variable.path)
    values = [nodes.assigned_value(file, node) for node in model.globals.binders(variable)]
    return bool(values) and isinstance(values[0], ast.Call) and _has_one_value(model, variable)


def _has_one_value(model: Model, variable: Global) -> bool:
    home = model.file(variable.path)
    early = [node for node in model.globals.binders(variable) if home.runs_on_import(node)]
    if not (early and _identity(model, home.site(early[0]))):
        return False
    writes = model.globals.writes(variable)
    if not (writes.complete and home.flow.always_runs(early, home.tree)):
        return False
    binds = [*map(home.site, early), *(each.site for each in writes if each.kind == "bind")]
    first = _identity(model, binds[0])
    return all(_identity(model, each) == first for each in binds[1:])


def _identity(model: Model, target: Site) -> str | None:
    """What tells the value of a binding from all others: a constant, an import or a logger."""
    if isinstance(target.node, ast.alias):
        # What is taken from one of the project's modules may have been rebound there since.
        module, level = (getattr(target.parent, part, None) for part in ("module", "level"))
        imported = model.project.imports(target.path) if module or level else []
        kinds = {model.globals.kind(Global(path, target.node.name)) for path in imported}
        is_data = not kinds <= {None, "function", "class"}
        return None if is_data else f"{level} {module} {target.node.name}"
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
    site = write.made_at or write.site
    file = site.file
    call, function = nodes.method_call(file, site.node), file.function_around(site.node)
    if call is None:
        return False
    reloads = [
        node
        for node in nodes.own_nodes(function or file.tree)
        if isinstance(node, ast.Call)
        and nodes.dotted(getattr(node.func, "value", None)) == nodes.dotted(site.node)
        and _repeats_the_import(model, file, node)
    ]
    is_refilled = write.kind == "remove" and reloads and file.flow.always_follows(reloads, call)
    return call in reloads or bool(is_refilled)


def _repeats_the_import(model: Model, file: File, call: ast.Call) -> bool:
    effects = model.effects(file.site(call))
    name = _key(call)[0]  # Empty where the receiver is an item.
    if not (name and effects.does("fills", "reads-file")):
        return False
    mentioned = file.scopes.mentions([*call.args, *call.keywords])
    if not all(each.is_global and len(each.bindings) <= 1 for each in mentioned):
        return False
    named = (n for n in file.parsed.walk_naming(name) if isinstance(n, ast.Name | ast.Attribute))
    early = [n for n in named if nodes.last_name(n) == name and file.runs_on_import(n)]
    made = [nodes.assigned_value(file, node) for node in early if isinstance(node.ctx, ast.Store)]
    others = [nodes.method_call(file, node) for node in early if _may_change(file, node)]
    is_blank = all(isinstance(each, ast.Call) and not each.args for each in made)
    return is_blank and [each and _key(each) for each in others if each is not call] == [_key(call)]


def _may_change(file: File, name: ast.Name | ast.Attribute) -> bool:
    """Whether a statement does more with an object than to work out a value from it."""
    statement = file.statement(name)
    targets = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
    is_target = any(each and file.flow.contains(each, name) for each in targets)
    call = nodes.method_call(file, name)
    is_fill = call is not None and CallEffects(file, call).does("fills", "mutates")
    return isinstance(name.ctx, ast.Load) and (
        is_target or is_fill or isinstance(statement, ast.Expr)
    )


def _key(call: ast.Call) -> tuple[str, ...]:
    receiver = nodes.last_name(getattr(call.func, "value", None))
    return receiver, nodes.called_name(call), *map(ast.dump, [*call.args, *call.keywords])
