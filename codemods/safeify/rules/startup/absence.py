"""Whether a global may have no value where workers are made."""

from __future__ import annotations

import ast
import builtins

from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic.globals import Access
from safeify.semantic.references import Global


def is_bound(workers: Workers, launch: Launch, variable: Global, writes: list[Access]) -> bool:
    """Whether it is shown to have a value wherever the workers are made."""
    if any(isinstance(getattr(write.node, "ctx", None), ast.Del) for write in writes):
        return False
    file = workers.model.file(variable.path)
    early = [node for node in workers.model.globals.binders(variable) if file.runs_on_import(node)]
    on_import = bool(early) and file.flow.always_runs(early, file.tree)
    on_import |= not writes and workers.model.globals.references.origin(variable) != variable
    module = workers.project.module(variable.path)
    # A read that did not raise shows a value as well as a binding does.
    site = workers.site(launch)
    loads = (file.site(node) for node in file.global_named(variable.name).loads)
    passed = (
        load
        for load in loads
        if load.inside in workers.order.frames(site)
        and not file.flow.may_catch(load.node, "NameError")
        and not hasattr(builtins, variable.name)
    )
    return workers.order.always_precedes(
        [*(write.site for write in writes), *passed],
        site,
        lambda root: on_import and (root != module or not writes),
    )


def may_be_none(workers: Workers, variable: Global) -> bool:
    """Whether None may be a value of its own, so that it cannot stand for having none."""
    variables = workers.model.globals
    file, writes = workers.model.file(variable.path), variables.writes(variable)
    binds = [write.site for write in writes if write.kind == "bind"]
    values = (site.at(value) for site in binds if (value := site.file.source_of(site.node)))
    return (
        not writes.complete
        or any(map(file.runs_on_import, variables.binders(variable)))
        or any(None in value.resolve().constants for value in values)
    )
