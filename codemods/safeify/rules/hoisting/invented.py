"""Code that is loaded from a path, under a name that a worker cannot import."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.analysis.model import Call, Passage
from safeify.catalog.entries import Boundary
from safeify.findings import Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Refusal
from safeify.semantic.nodes import last_name


def invented_modules(context: Context) -> Iterator[Diagnosis]:
    project = context.project
    # Where fork is pinned, no worker starts afresh.
    loads = project.calls_to(*_loaders(context)) if project.crossings.starts else []
    if not loads or any(_is_run_by_workers(context, load) for load in loads):
        return
    for call in project.calls_to(*project.catalog.boundaries):
        if (part := _loaded_task(context, call)) is not None:
            node = project.node_at(call.place)
            assert isinstance(node, ast.Call)
            keywords = {keyword.arg: keyword.value for keyword in node.keywords}
            task = node.args[part] if isinstance(part, int) else keywords[part]
            load = next((c for c in loads if c.place.path == call.place.path), loads[0])
            yield _diagnosis(context, call, task, load)


def _loaders(context: Context) -> list[str]:
    return context.project.catalog.effects.calls("loads-module")


def _is_run_by_workers(context: Context, load: Call) -> bool:
    """A worker that loads the module itself, as it imports or starts, may know the name."""
    project = context.project
    summary = project.summary(load.inside)
    registers = {"modules", "load_source"} & (summary.attributes | summary.changed | summary.names)
    if not registers:
        return False
    if load.inside.kind == "module":
        return _runs_on_import(context, load)
    starters = {entry.function for entry in project.crossings.workers if entry.initializer}
    return load.inside in starters or any(
        call.inside in starters or _runs_on_import(context, call)
        for call in project.callers(load.inside)
    )


def _runs_on_import(context: Context, call: Call) -> bool:
    if call.inside.kind != "module":
        return False
    return not context.project.is_under_main_guard(call.place)


def _loaded_task(context: Context, call: Call) -> int | str | None:
    """The position or keyword of a task that is a member of such a module."""
    catalog = context.project.catalog
    members = tuple(f"{loader}()." for loader in _loaders(context))
    for boundary in (entry for name in call.library for entry in catalog.boundaries.get(name, ())):
        if not catalog.picklers[boundary.pickler].closures:
            for part in _task_parts(boundary):
                value = context.project.resolve_in_call(call.place, part)
                is_member = value.library and all(n.startswith(members) for n in value.library)
                if is_member and not value.functions:
                    return part
    return None


def _task_parts(boundary: Boundary) -> Iterator[int | str]:
    for name in boundary.runs:
        yield name
        yield boundary.sends.get(name, -1)


def _diagnosis(context: Context, call: Call, task: ast.expr, load: Call) -> Diagnosis:
    text, callee = ast.unparse(task), last_name(context.project.node_at(call.place))
    route = (
        Step(load.place.path, load.place.line, "a module is loaded from a path"),
        Step(call.place.path, call.place.line, f"sent to workers by `{callee}`"),
    )
    return Diagnosis(
        "local-function",
        call.place.path,
        task.lineno,
        task.end_lineno or task.lineno,
        text,
        f"`{text}` is sent to another process, which cannot import the module that defines it.",
        "Can't pickle <function>: import of module failed",
        Passage(route, "likely"),
        Refusal(
            f"{load.place.path}:{load.place.line} loads that module from a path, "
            "under a name of its own choosing",
            "put its folder on `sys.path` and use `importlib.import_module`, "
            "or send the path and load the module in the worker",
        ),
    )
