"""What the call that makes workers is given, and whether it can take one more function."""

from __future__ import annotations

import ast

from safeify.catalog.entries import Arguments
from safeify.catalog.startup import Launcher
from safeify.rewrite.edits.startup import Slot
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import first_argument
from safeify.semantic.files import File, Site
from safeify.semantic.model import Model


def given(call: ast.Call, slot: Arguments) -> ast.expr | None:
    """The argument in a slot, unless it is a plain None."""
    node = first_argument(call, slot)
    return None if nodes.is_none(node) else node


def room_for_arguments(call: ast.Call, launcher: Launcher) -> Slot | None:
    """The call's own tuple of arguments, if the values can be put at its front."""
    node = first_argument(call, launcher.arguments)
    is_free = node is None and not nodes.has_unpacking(call)
    has_room = launcher.arguments and (is_free or isinstance(node, ast.Tuple | ast.List))
    return Slot(next(iter(launcher.arguments)), node) if has_room else None


def doubt_about_call(workers: Workers, launch: Launch) -> str | None:
    """What cannot be shown about giving the call a function for its workers to run first."""
    model, launcher, site = workers.model, launch.launcher, workers.site(launch)
    assert launcher and isinstance(site.node, ast.Call)
    if launcher.per_task or launch.behind:
        return None
    others = set(site.file.callee(site.node).library) - model.catalog.launchers.keys()
    if others and not nodes.calls_inherited(site.node, "__init__"):
        return f"the call at {site.where} may also make a `{min(others)}`"
    keyword, slots = next(iter(launcher.function)), {**launcher.function, **launcher.arguments}
    for inner in workers.constructors(launch):
        if other := _other_use(inner, slots):
            return f"the constructor at {other.where} may keep, drop or replace `{keyword}`"
    if given(site.node, launcher.function) is not None:
        return None
    if _may_hide(model, site, slots):
        return f"what is unpacked at {site.where} may hold `{keyword}` already"
    if any(entry.initializer for entry in launch.entries) or _has_bound_arguments(model, site):
        return f"the workers at {site.where} may be given `{keyword}` elsewhere"
    for name, option in launcher.filled_by.items():
        calls = (model.site(call.place).node for call in model.project.calls_to(name))
        if any(isinstance(call, ast.Call) and nodes.keyword(call, option) for call in calls):
            return f"`{name}` supplies a `{keyword}` only where there is none"
    return None


def _other_use(inherited: Site, slots: Arguments) -> Site | None:
    """Where a constructor does more with some of its `*args, **kwargs` than to hand them on."""
    file, call = inherited.file, inherited.node
    function = file.function_around(call)
    assert function and isinstance(call, ast.Call)
    if any(each.arg in slots for each in call.keywords):
        return inherited
    parameters = filter(None, (function.args.vararg, function.args.kwarg))
    for load in (load for each in parameters for load in file.variable(each).loads):
        outer = file.parent(load)
        if isinstance(outer, ast.Starred | ast.keyword) and not getattr(outer, "arg", None):
            is_apart = nodes.calls_inherited(file.parent(outer), "__init__")
        else:
            key = getattr(_key_asked(file, load), "value", None)
            is_apart = isinstance(key, str | int) and key not in (*slots, *slots.values())
        if not is_apart:
            return file.site(load)
    return None


def _key_asked(file: File, container: ast.AST) -> ast.expr | None:
    """The key in `container[key]`, `key in container` or `container.pop(key)`."""
    match file.parent(container):
        case ast.Subscript(_, key) | ast.Compare(key, [ast.In() | ast.NotIn()]):
            return key
    call = nodes.method_call(file, container)
    return call.args[0] if call and call.args else None


def _has_bound_arguments(model: Model, call: Site) -> bool:
    """Whether what is called may be a partial."""
    assert isinstance(call.node, ast.Call)
    sites = (origin.site for origin in model.origins(call.at(call.node.func)))
    calls = (model.effects(site) for site in sites if isinstance(site.node, ast.Call))
    return any(each.does("binds-arguments") for each in calls)


def _may_hide(model: Model, site: Site, slots: Arguments) -> bool:
    """Whether `*args` or `**options` in a call may fill one of some parameters."""
    assert isinstance(site.node, ast.Call)
    if any(isinstance(node, ast.Starred) for node in site.node.args):
        return True
    unpacked = [keyword.value for keyword in site.node.keywords if keyword.arg is None]
    return not all(_lacks_keys(model, site.at(node), set(slots)) for node in unpacked)


def _lacks_keys(model: Model, site: Site, names: set[str]) -> bool:
    node = site.node
    if isinstance(node, ast.IfExp):
        return all(_lacks_keys(model, site.at(part), names) for part in (node.body, node.orelse))
    if isinstance(node, ast.Name):
        values = site.file.values_at(node)
        changes = (u for v in values for u in model.uses(site.at(v), "here") if u.changes)
        is_clean = all(use.keys and use.keys[0] not in (None, *names) for use in changes)
        is_own = (value for value in values if not isinstance(value, ast.Name))
        is_shown = values.complete and is_clean and len([*is_own]) == len(values)
        return is_shown and all(_lacks_keys(model, site.at(value), names) for value in values)
    if isinstance(node, ast.Call) and site.file.is_builtin(node.func, "dict") and not node.args:
        return all(keyword.arg not in (None, *names) for keyword in node.keywords)
    return isinstance(node, ast.Dict) and all(
        nodes.string(key) not in (None, *names) for key in node.keys
    )
