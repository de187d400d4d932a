"""Calls such as `Process(target=task, args=...)`, which can carry a task's captures themselves."""

from __future__ import annotations

import ast

from safeify.catalog.entries import Boundary
from safeify.rewrite.edits import AddArgument, AddElement, Edit
from safeify.rules.hoisting.source import Source
from safeify.semantic.arguments import argument
from safeify.semantic.nodes import has_unpacking


def packed(values: list[str]) -> str:
    """The code of a tuple."""
    return f"({', '.join(values)}{',' * (len(values) == 1)})"


def is_result_ignored(source: Source, task: ast.AST) -> bool:
    """Whether a lambda is one call, which only an initializer or a bare process makes."""
    if not isinstance(task, ast.Lambda) or not isinstance(task.body, ast.Call):
        return False
    if task.body.lineno != task.lineno or task.body.end_lineno != task.lineno:
        return False
    uses = source.uses(task, parts=False)
    if not uses.complete or any(u.kind not in ("store", "send") for u in uses if not u.inside):
        return False
    entries, known = source.entries(task), source.project.catalog.boundaries
    return bool(entries) and all(
        entry.initializer or _is_bare_process(known.get(entry.name, [])) for entry in entries
    )


def _is_bare_process(boundaries: list[Boundary]) -> bool:
    return bool(boundaries) and all(b.passes and b.is_bare_start for b in boundaries)


def joined_call(source: Source, task: ast.expr) -> tuple[ast.Call, Boundary] | None:
    """The call that runs `task`, if it writes out the arguments that the task gets."""
    parent = source.file.parent(task)
    call = source.file.parent(parent) if isinstance(parent, ast.keyword) else parent
    if not isinstance(call, ast.Call) or call.func is task or has_unpacking(call):
        return None
    entries = source.boundaries(call)
    if not entries or any(entry.passes != entries[0].passes for entry in entries):
        return None
    entry = entries[0]
    if not entry.passes or argument(call, entry.runs[0], entry.sends[entry.runs[0]]) is not task:
        return None
    if entry.passes == "*":
        return (call, entry) if task in call.args else None
    given = argument(call, entry.passes, entry.sends[entry.passes])
    return (call, entry) if given is None or isinstance(given, ast.Tuple | ast.List) else None


def join_arguments(source: Source, task: ast.expr, values: list[str]) -> list[Edit]:
    """Put values first among a task's arguments. No edits if it has no `joined_call`."""
    if not (found := joined_call(source, task)):
        return []
    (call, entry), path = found, source.path
    written = [*call.args, *(keyword.value for keyword in call.keywords)]
    after = written.index(task) + 1
    if entry.passes in ("*", None):
        return [AddArgument(path, call, value, None, after + i) for i, value in enumerate(values)]
    given = argument(call, entry.passes, entry.sends[entry.passes])
    if isinstance(given, ast.Tuple | ast.List):
        return [AddElement(path, given, value, None, i) for i, value in enumerate(values)]
    return [AddArgument(path, call, packed(values), entry.passes, max(after, len(call.args)))]
