"""A function, class or import under the main guard, which fresh workers need and never get."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass, replace

from safeify.analysis.model import Definition, Passage
from safeify.findings import Step
from safeify.rewrite.edits import InsertBefore
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused, Span
from safeify.rules.startup import lifting
from safeify.rules.startup.main_guard import RULE
from safeify.rules.startup.variants import name_apart
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.references import Global
from safeify.sources.entry_points import is_unimportable


@dataclass(frozen=True)
class _Want:
    variable: Global
    passage: Passage
    error: str
    version: ast.AST | None = None  # a task's `def` under the guard, if its name has other bindings


def diagnose(context: Context, workers: Workers) -> Iterator[Diagnosis]:
    wants: dict[Global, _Want] = {}
    for launch in workers.launches:
        with context.isolated(f"the workers at {launch.where}"):
            for want in _wants(workers, launch):
                is_missing = want.version or workers.is_hidden(want.variable)
                if is_missing and not is_unimportable(want.variable.path):
                    wants.setdefault(want.variable, want)
    for path in dict.fromkeys(variable.path for variable in wants):
        with context.isolated(path):
            remedies = _remedies(context, workers, [each for each in wants if each.path == path])
            yield from [_diagnosis(workers, wants[each], remedies[each]) for each in remedies]


def _wants(workers: Workers, launch: Launch) -> Iterator[_Want]:
    """The module-level names that its workers look up."""
    if all(map(workers.sends_by_value, launch.entries)):
        return
    sent = [(entry.function, entry.passage) for entry in launch.entries]
    sent += [(each.definition, each.passage) for each in workers.classes_sent_by(launch)]
    for definition, passage in sent:
        yield from _by_name(workers, definition, passage)
    for entry in launch.entries:
        yield from _as_a_version(workers, entry.function, entry.passage)
    for read, run in workers.reads(launch):
        if workers.is_hidden(read.binding) and not any(
            each.kind == "bind" for each in workers.own_writes(launch, run.entry, read.binding)
        ):
            step = Step(read.path, read.line, f"`{run.function.name}` reads it")
            passage = Passage((step, *run.route), run.entry.passage.confidence)
            yield _Want(
                read.binding, passage, f"NameError: name '{read.binding.name}' is not defined"
            )
    for run in workers.runs(launch):  # What they run and do not name came in a pickle.
        yield from _by_name(workers, run.function, Passage(run.route, "likely"))


def _by_name(workers: Workers, definition: Definition, passage: Passage) -> Iterator[_Want]:
    if "<" not in definition.symbol and definition not in workers.unnamed:
        name = definition.symbol.partition(".")[0]
        error = f"AttributeError: Can't get attribute '{name}' on <module '__mp_main__'>"
        yield _Want(Global(definition.place.path, name), passage, error)


def _as_a_version(workers: Workers, task: Definition, passage: Passage) -> Iterator[_Want]:
    """Under the task's name, a fresh worker finds nothing or an earlier function."""
    for want in _by_name(workers, task, passage) if task.symbol.isidentifier() else ():
        if task.kind == "function" and workers.project.has_main_guard(task.place.path):
            site = workers.model.site(task)
            if site.file.flow.is_main_only(site.node) and not workers.is_hidden(want.variable):
                yield replace(want, version=site.node)


def _remedies(
    context: Context, workers: Workers, variables: list[Global]
) -> dict[Global, Fix | Refusal]:
    """All that can leave the guards of one file does so in one fix."""
    found: dict[Global, Fix | Refusal] = {}
    for variable in variables:
        try:
            lifting.lift(workers, [variable])
        except Refused as error:
            found[variable] = name_apart(context, workers, variable) or error.refusal
    free = [variable for variable in variables if variable not in found]
    summary = "Move it above the guard; an import that cannot move is repeated where it is used."
    edits = lifting.lift(workers, free)
    is_moved = not any(isinstance(edit, InsertBefore) for edit in edits)
    claims = frozenset(f"{variable.path}:{RULE}" for variable in free)
    fix = Fix("Move it above the guard." if is_moved else summary, edits, claims)
    return {variable: found.get(variable, fix) for variable in variables}


def _diagnosis(workers: Workers, want: _Want, remedy: Fix | Refusal) -> Diagnosis:
    path, name = want.variable
    file = workers.model.file(path)
    bindings = file.global_named(name).bindings
    binding = want.version or bindings[0]
    statement = file.statement(binding)
    verb = "imported" if isinstance(binding, ast.alias) else "defined"
    is_replaced, end = any(map(file.runs_on_import, bindings)), want.passage.route[-1]
    is_silent = is_replaced or hasattr(builtins, name)
    other = "earlier" if is_replaced else "builtin"
    return Diagnosis(
        rule=RULE,
        path=path,
        line=statement.lineno,
        end_line=nodes.end(statement)[0],
        symbol=name,
        problem=f"`{name}` is {verb} under the main guard, so fresh workers do not have it.",
        error=f"fresh workers silently use the {other} `{name}`" if is_silent else want.error,
        passage=want.passage,
        remedy=remedy,
        hidden_by=(Span(end.path, end.line, end.line),) if is_silent else (),
    )
