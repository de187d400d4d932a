"""What workers lose with a guarded statement, besides globals: set-up, and functions' own state."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator

from safeify.analysis.model import Definition
from safeify.catalog.effects import matches
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.script import Script
from safeify.rules.startup.statements import (
    Statement,
    changed_defaults,
    changes_closure,
    state_of,
)


def lost_function_state(script: Script, kept: Container[Statement]) -> Iterator[str]:
    """A closure's variables and a function's defaults cannot be handed over."""
    runs = (run for launch in script.launches for run in script.workers.runs(launch))
    states = {state_of(run.function): run.function for run in runs}
    for statement in script.statements[: script.last_start]:
        skipped = () if statement in kept or statement.starts else statement.writes
        for function in filter(None, (states.get(write.binding) for write in skipped)):
            if _may_change_state(script, statement, function):
                reason = f"changes what `{function.name}` keeps between calls"
                yield f"line {statement.line} {reason}"


def _may_change_state(script: Script, statement: Statement, function: Definition) -> bool:
    """A default is not changed by a call that gives an argument in its place."""
    model, site = script.workers.model, script.workers.model.site(function)
    names = changed_defaults(model, site)
    if not names or changes_closure(model, site):
        return True
    own = model.calls.made_by(script.file.site(statement.node))
    edges = [
        *own,
        *(edge for each in statement.functions for edge in model.calls.callees(each)),
    ]
    calls = [(e, model.files.site_near(e.place)) for e in edges if e.callee == function]
    return not calls or not all(
        edge.kind == "call"
        and isinstance(call.node, ast.Call)
        and set(names) <= model.bind(call, function).given.keys()
        for edge, call in calls
    )


def is_set_up(script: Script, statement: Statement) -> bool:
    names = statement.set_up
    is_ignored = all(
        each and matches(each.ignores, [name]) for each in script.launchers for name in names
    )
    if statement.index > script.last_start or not names or is_ignored:
        return False
    if any(call.does("seeds") for call in statement.calls):
        # A forked worker goes on from the parent's last draw, and not from the seed.
        later = script.statements[statement.index + 1 : script.last_start + 1]
        return not any(c.does("draws") and not c.does("seeds") for s in later for c in s.calls)
    return True


def lost_set_up(script: Script, statement: Statement) -> str | None:
    """Guarded code configures a library that workers use, in a way that nothing hands over."""
    project = script.workers.project
    exempt = project.catalog.words["set-up-otherwise"]
    known = [name for state in project.catalog.states.values() for name in state.set_by]
    calls = (call for call in statement.calls if call.does("sets-up"))
    own = (call for call in calls if not call.does("seeds", "sets-start-method", "once"))
    names = [name for call in own for name in call.names if name not in known]
    for launch in script.launches if names and not statement.starts else ():
        if launch.launcher and launch.launcher.ignores:
            continue  # A loader's workers have no use for most of a training script's settings.
        runs = [run.function for run in script.workers.runs(launch)]
        called = (name for run in runs for c in project.calls_in(run) for name in c.library)
        used = {name.partition(".")[0] for name in called} - exempt
        lost = (name for name in names if name.partition(".")[0] in used)
        is_own = any(c.site.inside in runs for c in statement.calls if c.does("sets-up"))
        if (name := next(lost, None)) and not is_own:
            return f"workers would lack what `{name}` sets up, through line {statement.line}"
    return None


def check_log(script: Script, statement: Statement) -> None:
    state = script.workers.project.catalog.states["logging"]
    sets_up = not set(state.set_by).isdisjoint(statement.set_up)
    empties = (
        call for call in statement.calls if call.does("sets-up") and call.overwrites_a_file()
    )
    runs = (run for launch in script.launches for run in script.workers.runs(launch))
    calls = (call for run in runs for call in script.workers.project.calls_in(run.function))
    is_own = not statement.starts
    if (
        sets_up
        and is_own
        and any(empties)
        and any(matches(state.read_by, c.library) for c in calls)
    ):
        raise Refused(
            f"workers log, and cannot repeat the set-up on line {statement.line}",
            "set logging up in an initializer that opens the file for appending",
        )
