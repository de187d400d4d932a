"""Whether a function object is done with before a variable that it reads can change."""

from __future__ import annotations

import ast

from safeify.rules.hoisting.source import Source
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import Site
from safeify.semantic.scopes import Variable
from safeify.semantic.values import KEPT, Use

_AT_ONCE = ("list", "tuple", "set", "dict", "sorted", "sum", "min", "max", "any", "all")


def is_brief(source: Source, made: ast.AST, capture: Variable, lingers: bool) -> bool:
    """Whether each call and each send of what `made` gives comes before `capture` is bound again.

    `lingers` says that what a call returns can still read the capture, as a generator does.
    """
    found = source.uses(made, "here", parts=False)
    if not found.complete or getattr(made, "decorator_list", None):
        return False
    uses = [use for use in found if not _is_recursive(source, made, use)]
    # Once a process has started, it has its copy, whatever else is done with it.
    is_started = any(map(_starts, uses))
    reached = {use.site.node for use in uses}
    is_in_a_loop = isinstance(capture.scope.node, ast.expr)  # It is a comprehension's variable.
    is_direct = source.scopes.around(made) is capture.scope and not is_in_a_loop
    is_made_once = is_direct and not source.flow.repeats(made, capture.scope.node)
    for use in uses:
        if not _runs_in_place(use.site) or use.when.file is not source.file or _is_kept(use):
            return False
        if use.kind == "call" and (lingers or not _is_called_at_once(use)):
            return False
        is_held = KEPT in use.inside and use.kind not in ("store", "pass") and not is_started
        if use.kind == "escape" and not is_started:
            return False
        if use.kind in ("call", "send", "return") or _starts(use) or is_held:
            when = use.when.node
            if source.flow.rebinding_between(capture, made, when):
                return False
            if not (is_made_once or _is_latest(source, made, when, reached)):
                return False
    return True


def _starts(use: Use) -> bool:
    return KEPT in use.inside and use.call is not None and nodes.called_name(use.call) == "start"


def _is_recursive(source: Source, made: ast.AST, use: Use) -> bool:
    is_inside = use.when.node is not made and source.flow.contains(made, use.when.node)
    return use.kind == "call" and use.when.file is source.file and is_inside


def _runs_in_place(site: Site) -> bool:
    """False in an inner function, a generator or a coroutine, which may run at any time."""
    if not isinstance(site.node, ast.Name):
        return True
    own = site.file.variable(site.node).scope
    for scope in site.file.scopes.around(site.node).chain():
        if scope is own:
            function = scope.node
            waits = isinstance(function, nodes.Def) and nodes.is_generator(function)
            is_given = site.file.variable(site.node).parameter is not None
            return not (is_given and (waits or isinstance(function, ast.AsyncFunctionDef)))
        if not isinstance(scope.node, ast.ListComp | ast.SetComp | ast.DictComp):
            break
    return False


def _is_kept(use: Use) -> bool:
    """Whether it goes where the search does not follow: into an attribute, a global or a field."""
    file = use.site.file
    if use.kind != "store":
        return use.kind == "inspect" and use.name == "__get__"
    holders = list(nodes.targets_of(file, use.site.node))
    if use.call:
        call = CallEffects(file, use.call)
        if call.callee.classes or call.word == "setattr":
            return True
        is_added = call.does("adds")
        holders = (
            [use.call.func.value] if is_added and isinstance(use.call.func, ast.Attribute) else []
        )
    for holder in (part for each in holders for part in nodes.descendants(each)):
        if isinstance(holder, ast.Attribute):
            return True
        if isinstance(holder, ast.Name):
            variable = file.variable(holder)
            is_own = variable.scope is file.scopes.around(holder).code
            if not is_own or (variable.parameter and isinstance(holder.ctx, ast.Load)):
                return True
    return False


def _is_called_at_once(use: Use) -> bool:
    """False where a library may call it later, as `map` does unless its result is used up."""
    file, call = use.site.file, use.call
    if not use.name or call is None:
        return True
    outer = file.parent(call)
    is_used_up = isinstance(outer, ast.Call) and file.is_builtin(outer.func, *_AT_ONCE)
    if file.is_builtin(call.func, "map", "filter"):
        return is_used_up
    return file.is_builtin(call.func, *_AT_ONCE) or nodes.called_name(call) == "sort"


def _is_latest(source: Source, made: ast.AST, node: ast.AST, reached: set[ast.AST]) -> bool:
    """Whether an expression gets the object from the latest run of `made`, and no earlier one."""
    flow, file = source.flow, source.file
    for name in nodes.descendants(node):
        if not isinstance(name, ast.Name) or name not in reached or flow.contains(made, name):
            continue
        bindings = flow.reaching(file.variable(name), name)
        if not flow.always_passes(bindings, name):
            return False
        for binding in (each for each in bindings if each is not made):
            value = nodes.assigned_value(file, binding)
            is_other = isinstance(binding, nodes.Def) or isinstance(value, ast.Lambda)
            if is_other:
                continue
            is_fed = value is not None and not reached.isdisjoint(nodes.descendants(value))
            if value is None or not is_fed or not flow.dominates(made, name):
                return False
            if not _is_latest(source, made, value, reached - {name}):
                return False
    return True
