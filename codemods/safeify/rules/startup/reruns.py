"""What a guarded script does above its guard, and each fresh worker does again."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.rules.startup.statements import Statement
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import File
from safeify.semantic.model import Model
from safeify.sources.entry_points import is_unimportable

_TO_TEXT = ("strftime", "isoformat", "str", "format")


def guarded_scripts(workers: Workers) -> list[File]:
    """The programs that may fork their workers, and that fresh ones import.

    One that asks for fresh workers was written for its top level to run in each of them.
    """
    project, model = workers.project, workers.model
    may_fork: dict[str, bool] = {}
    for launch in workers.launches:
        is_pinned = any(entry.start_method not in ("", "fork") for entry in launch.entries)
        for root in model.calls.roots(workers.site(launch).inside):
            if root.kind == "module":
                may_fork[root.place.path] = may_fork.get(root.place.path, True) and not is_pinned
    scripts = (path for path in may_fork if may_fork[path] and project.has_main_guard(path))
    wanted = (path for path in scripts if not (project.is_test(path) or is_unimportable(path)))
    return [model.file(path) for path in wanted]


def _above_the_guard(file: File) -> Iterator[ast.stmt]:
    """The statements that every process runs, other than definitions."""
    for node in file.tree.body:
        if not (isinstance(node, nodes.DefOrClass) or file.flow.tests_process(node)):
            yield node


def _calls(model: Model, file: File, statement: ast.stmt) -> list[CallEffects]:
    calls = (node for node in nodes.executed([statement]) if isinstance(node, ast.Call))
    own = (call for call in calls if not file.flow.is_under_process_test(call))
    return [model.effects(file.site(call)) for call in own]


def varying_globals(model: Model, file: File) -> dict[str, ast.Name]:
    """Those that come out differently in each process, as a run's name does, with their targets."""
    found: dict[str, ast.Name] = {}
    is_seeded = False
    for statement in _above_the_guard(file):
        calls = _calls(model, file, statement)
        # The project's own functions may seed too.
        is_seeded |= any(
            call.does("seeds") or (call.is_own and call.is_for_effect) for call in calls
        )
        if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
            continue
        parts = list(nodes.executed([statement.value]))
        is_text = any(
            isinstance(n, ast.JoinedStr) or nodes.called_name(n) in _TO_TEXT for n in parts
        )
        varies = any(
            call.does("varies")
            or (call.does("draws") and not is_seeded)
            # A bare time mostly serves to measure how long something takes.
            or (call.does("measures") and is_text and not call.does("gives-process"))
            for call in calls
        )
        is_derived = any(isinstance(node, ast.Name) and node.id in found for node in parts)
        is_plain = not any(
            call.handles or call.is_own or call.does("makes-generator") for call in calls
        )
        for target in nodes.targets_of(file, statement.value):
            if isinstance(target, ast.Name) and is_plain and (varies or is_derived):
                found[target.id] = target
    return found


def may_meet_the_file(statement: Statement) -> bool:
    """Whether it makes or opens a file, and so may count on the damage before it."""
    return any(
        call.changes_a_file() or any(entry.creates for entry in call.handles)
        for call in statement.calls
    )


def damaging_calls(model: Model, file: File) -> Iterator[CallEffects]:
    """Those that undo the parent's work on files, or that fail, when a worker repeats them."""
    for statement in _above_the_guard(file):
        for call in _calls(model, file, statement):
            is_bare = getattr(statement, "value", None) is call.node
            fails = is_bare and call.does("makes-folder") and not call.keyword("exist_ok")
            fails = fails and len(call.node.args) < 3
            empties = call.does("opens") and call.overwrites_a_file() and not call.does("sets-up")
            empties = empties and not _is_discarded(call)
            is_damaging = not call.is_own and (fails or empties or call.does("removes"))
            if is_damaging and not _is_per_process(model, call):
                yield call


def _is_per_process(model: Model, call: CallEffects) -> bool:
    """Whether each process names a file of its own, as by its id."""
    searches = [model.origins(call.site.at(operand)) for operand in call.operands]
    sites = (origin.site for found in searches for origin in found)
    # A field of a library's object, as in `current_process().name`, has no further origin.
    steps = (
        site.at(node)
        for site in sites
        if isinstance(site.node, ast.expr)
        for node in nodes.chain(site.node)
    )
    makers = (model.effects(step) for step in steps if isinstance(step.node, ast.Call))
    return any(maker.does("gives-process", "identifies-process", "varies") for maker in makers)


def _is_discarded(call: CallEffects) -> bool:
    names = tuple(name for node in call.node.args[:1] for name in call.file.resolve(node).library)
    is_null = any(nodes.string(node) == "/dev/null" for node in call.node.args[:1])
    return is_null or call.catalog.effects.find("discards", names) is not None
