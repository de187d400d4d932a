"""A script gives its task to another module, which makes the workers.

That module cannot reach the script's globals, so they travel with the task. The script's call
then stands in for the launch.
"""

from __future__ import annotations

import ast

from safeify.analysis.model import WorkerEntry
from safeify.catalog.startup import Launcher
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.files import Site

_HARMLESS = ("call", "store", "pass", "return", "send", "test")


def relays(workers: Workers, launch: Launch, entry: WorkerEntry, script: str) -> list[Launch]:
    """The script's calls that hand an entry point on to a launch. Empty unless all are plain."""
    model, task = workers.model, entry.function
    if script == launch.place.path or task.place.path != script or not task.symbol.isidentifier():
        return []
    if not workers.is_run_as_script(script, launch):
        return []
    file, found = model.file(script), []
    frames = workers.order.frames(model.site(entry.boundary))
    leading = [caller.site.node for each in frames.values() for caller in each]
    for load in file.global_named(task.name).loads:
        call = nodes.receiving_call(file, load)
        if call is None or not any(node is call for node in leading):
            continue
        if nodes.has_unpacking(call) or not _is_only_called(workers, file.site(load)):
            return []
        parent = file.parent(load)
        keyword = parent.arg if isinstance(parent, ast.keyword) else None
        position = next((i for i, given in enumerate(call.args) if given is load), -1)
        is_own_process = bool(launch.launcher and launch.launcher.is_task)
        launcher = Launcher(
            call=(),
            function={keyword or "task": position},
            is_task=True,
            is_relay=True,
            per_task=not is_own_process or bool(launch.launcher and launch.launcher.per_task),
        )
        found.append(Launch(file.place(call), launcher, [entry]))
    return found


def _is_only_called(workers: Workers, task: Site) -> bool:
    """Whether nothing would notice a partial in its place."""
    uses = workers.model.uses(task, parts=False)
    return uses.complete and all(use.inside or use.kind in _HARMLESS for use in uses)
