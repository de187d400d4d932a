"""A module gives its task to a helper in another module, which makes the workers.

The helper cannot reach its caller's globals, so the call of it stands in for the launch. Either
the helper passes an initializer on, or the values travel with the task.
"""

from __future__ import annotations

import ast
from dataclasses import replace

from safeify.analysis.model import WorkerEntry
from safeify.catalog.startup import Launcher
from safeify.rewrite.annotations import is_annotated
from safeify.rewrite.edits import AddArgument, AddParameter, Edit, ref
from safeify.rules.startup.launch_calls import doubt_about_call, given
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import first_argument
from safeify.semantic.files import Site

_DEFAULTS = ("None", "()")
_HARMLESS = ("call", "store", "pass", "return", "send", "test")


def relays(workers: Workers, launch: Launch, entry: WorkerEntry, owner: str) -> list[Launch]:
    """The calls in `owner` that hand an entry point on to a launch. Empty unless all are plain."""
    model, task = workers.model, entry.function
    if owner == launch.place.path or task.place.path != owner or not task.symbol.isidentifier():
        return []
    file, found = model.file(owner), []
    frames = workers.order.frames(model.site(entry.boundary))
    leading = [caller.site.node for each in frames.values() for caller in each]
    for load in file.global_named(task.name).loads:
        call = nodes.receiving_call(file, load)
        if call is None or not any(node is call for node in leading):
            continue
        if nodes.has_unpacking(call):
            return []
        relay = _with_an_initializer(workers, launch, file.site(call))
        if relay is None and workers.is_run_as_script(owner, launch):
            relay = _with_the_task(workers, launch, file.site(call), load)
        if relay is None:
            return []
        found.append(replace(relay, entries=[entry]))
    return found


def _with_an_initializer(workers: Workers, launch: Launch, call: Site) -> Launch | None:
    """The call is of the very function that makes a pool, and that takes or can take set-up."""
    model, launcher, made = workers.model, launch.launcher, workers.site(launch)
    assert isinstance(call.node, ast.Call) and isinstance(made.node, ast.Call)
    helper, callee = model.site(made.inside).node, call.file.callee(call.node)
    if not launcher or launcher.is_task or not launcher.arguments:
        return None
    if callee.unknown or callee.functions != (made.inside,) or not isinstance(helper, nodes.Def):
        return None
    slots = launcher.function, launcher.arguments
    names = [next(iter(slot)) for slot in slots]
    present = [first_argument(made.node, slot) for slot in slots]
    edits: list[Edit] = []
    defaults = {arg.arg: ast.unparse(value) for arg, value in nodes.defaults(helper)}
    if all(_is_parameter(made, node, name) for node, name in zip(present, names, strict=True)):
        if tuple(map(defaults.get, names)) != _DEFAULTS:
            return None  # The helper has set-up of its own.
        if not model.bind(call, made.inside).given.keys().isdisjoint(names):
            return None
    elif any(present) or not _can_take(workers, launch, helper, names):
        return None
    else:
        is_last = helper.args.vararg is not None or bool(helper.args.kwonlyargs)
        for name, default, annotation in zip(names, _DEFAULTS, _types(made), strict=True):
            edits.append(AddParameter(made.path, helper, name, annotation, default, None, is_last))
            edits.append(AddArgument(made.path, made.node, name, name))
    relayed = Launcher(
        call=(), function={names[0]: -1}, arguments={names[1]: -1}, since=launcher.since
    )
    return Launch(call.place, relayed, behind=launch, edits=tuple(edits))


def _types(made: Site) -> list[str | None]:
    """Those of the helper's parameters, for the function and for its arguments."""
    if not is_annotated(made.file.tree):
        return [None, None]
    imports = (node for node in made.file.tree.body if isinstance(node, ast.ImportFrom))
    is_there = any(nodes.bound_name(a) == "Callable" for node in imports for a in node.names)
    function = "Callable" if is_there else ref("typing.Callable")
    return [f"{function}[..., object] | None", "tuple[object, ...]"]


def _is_parameter(call: Site, argument: ast.expr | None, name: str) -> bool:
    if not (argument and nodes.is_name(argument, name)):
        return False
    variable = call.file.variable(argument)
    is_own = variable.scope.node is call.file.function_around(argument)
    return is_own and variable.parameter is not None and variable.only_binding is not None


def _can_take(workers: Workers, launch: Launch, helper: nodes.Def, names: list[str]) -> bool:
    """Whether two more parameters change nothing for the helper, or for its other callers."""
    model, made = workers.model, workers.site(launch)
    assert launch.launcher and isinstance(made.node, ast.Call)
    method = model.classes.method_around(made)
    words = {getattr(n, "id", None) or getattr(n, "arg", None) for n in nodes.descendants(helper)}
    return (
        made.path in workers.project.workspace.targets
        and set(nodes.decorators(helper)) <= {"staticmethod", "classmethod"}
        and helper.args.kwarg is None
        and words.isdisjoint([*names, "locals", "vars"])
        and not (method and any(helper.name in cls.names for cls in method.owner.subclasses))
        and given(made.node, launch.launcher.function) is None
        and doubt_about_call(workers, launch) is None
    )


def _with_the_task(workers: Workers, launch: Launch, call: Site, task: ast.Name) -> Launch | None:
    """Nothing may notice a partial in the place of the task."""
    assert isinstance(call.node, ast.Call)
    uses = workers.model.uses(call.at(task), parts=False)
    if not (uses.complete and all(use.inside or use.kind in _HARMLESS for use in uses)):
        return None
    keyword = getattr(call.file.parent(task), "arg", None) or "task"
    position = next((i for i, node in enumerate(call.node.args) if node is task), -1)
    is_target = launch.launcher and launch.launcher.is_task and not launch.launcher.per_task
    relayed = Launcher(call=(), function={keyword: position}, is_task=True, per_task=not is_target)
    return Launch(call.place, relayed, behind=launch)
