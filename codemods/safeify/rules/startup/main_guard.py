"""A script starts workers as it is imported, and each fresh worker imports it again."""

from __future__ import annotations

import ast
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from safeify.analysis.model import Passage
from safeify.findings import Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.startup.handover import Planner, as_fix
from safeify.rules.startup.lacks import Lacks
from safeify.rules.startup.layout import Layout
from safeify.rules.startup.partition import Partition
from safeify.rules.startup.reruns import damaging_calls, guarded_scripts, may_meet_the_file
from safeify.rules.startup.script import Script
from safeify.rules.startup.starts import Start, starts_on_import
from safeify.rules.startup.statements import Statement
from safeify.rules.startup.workers import Workers, is_definition
from safeify.semantic import nodes
from safeify.semantic.files import File, Site
from safeify.sources.entry_points import is_unimportable

RULE = "main-guard"
_MOST_LINES_AT_A_GLANCE = 30
_BOOTSTRAPPING = (
    "RuntimeError: An attempt has been made to start a new process before the current process "
    "has finished its bootstrapping phase"
)
_SUMMARY = 'Under `if __name__ == "__main__":`, the start-up code runs only in the parent.'
_SEEMS_OFF = "this call seems to choose no workers; with any, the script needs a main guard"
_IN_A_FUNCTION = "start the workers in a function, and call it under the guard of the main script"


def diagnose(context: Context, workers: Workers, planner: Planner) -> Iterator[Diagnosis]:
    targets = context.project.workspace.targets
    by_path = starts_on_import(context, workers)
    for path, starts in by_path.items():
        if path in targets and not is_unimportable(path):
            with context.isolated(path):
                if _only_a_test_runner_imports(context, workers, starts[0].site.file):
                    continue
                if all(start.seems_off for start in starts):
                    context.unexamined(path, min(start.site.line for start in starts), _SEEMS_OFF)
                else:
                    yield _of_script(context, workers, planner, starts)
    for site in _start_method_choices(context):
        if site.path in targets and site.path not in by_path:
            with context.isolated(site.path):
                yield _of_choice(context, workers, site)
    for launch in workers.launches:
        if not context.model.calls.roots(workers.site(launch).inside).complete:
            reason = "too much code leads here to find all the scripts that these workers import"
            context.unexamined(launch.place.path, launch.place.line, reason)
    for file in guarded_scripts(workers):
        if file.path in targets and file.path not in by_path:
            with context.isolated(file.path):
                if calls := [call.site for call in damaging_calls(context.model, file)]:
                    yield _of_damage(context, workers, calls)


def _only_a_test_runner_imports(context: Context, workers: Workers, file: File) -> bool:
    """Whether it is a module of tests from which workers need nothing, and so never import."""
    project = context.project
    if project.has_main_guard(file.path) or project.importers(file.path):
        return False
    if not _holds_tests(file):
        return False
    sent = (each.definition for each in project.crossings.classes)
    run = (each.function for launch in workers.launches for each in workers.runs(launch))
    return all(definition.place.path != file.path for definition in (*sent, *run))


def _of_script(
    context: Context, workers: Workers, planner: Planner, starts: list[Start]
) -> Diagnosis:
    first = min(starts, key=lambda start: (start.seems_off, start.is_conditional, start.site.line))
    site, is_sure = first.site, not (first.is_conditional or first.caller.guessed)
    try:
        _check_is_a_script(context, site.file)
        script = Script(workers, site.file, {start.site.node: start.launcher for start in starts})
        remedy: Fix | Refusal = _plan(context, script, planner)
    except Refused as error:
        remedy = error.refusal
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=site.line if hasattr(site.node, "body") else nodes.end(site.node)[0],
        symbol="<module>",
        problem="This module starts workers as it is imported, and each fresh worker imports it.",
        error=_BOOTSTRAPPING,
        passage=Passage(first.caller.route, "certain" if is_sure else "likely"),
        remedy=remedy,
    )


def _plan(context: Context, script: Script, planner: Planner) -> Fix:
    """The hand-over, if the guard needs one; the guard itself comes in the next round."""
    lacks = Lacks(context, script.workers)
    partition = Partition(script, planner, lacks)
    layout = Layout(script, partition.kept, partition.barred)
    for_workers = partition.kept_for_workers
    barriers = [s for s in layout.barriers if s in for_workers and not s.is_definition]
    imports = _late_imports(script, layout)
    if barriers or imports:
        with contextlib.suppress(Refused):  # To guard those too may leave one guard.
            other = Partition(script, planner, lacks, [*barriers, *imports])
            tidier = Layout(script, other.kept, other.barred | set(imports) - other.kept)
            if len(tidier.guards) < len(layout.guards) and other.doubt == partition.doubt:
                partition, layout = other, tidier
    path, guarded = script.file.path, layout.guarded
    if script.file.is_in_package and all(
        isinstance(node, ast.Assign | ast.AnnAssign) for node in guarded
    ):
        raise Refused(
            "it is part of a package, whose users may import what a guard would hide",
            "start the workers in a function, on first use",
        )
    fix = _guard(layout, path)
    if handovers := [planner.plan(*parts) for parts in partition.handovers.values() if parts[1]]:
        fix = as_fix(handovers, f"{fix.summary} ")
    return replace(fix, doubt=partition.doubt or fix.doubt, claims=frozenset({f"{path}:{RULE}"}))


def _late_imports(script: Script, layout: Layout) -> list[Statement]:
    """The imports that stand between two guards, and that workers may do without."""
    found: list[Statement] = []
    for barrier in layout.barriers:
        found += itertools.takewhile(lambda s: s.is_import, script.statements[barrier.index :])
    return [statement for statement in found if script.only_gives_names(statement)]


def _guard(layout: Layout, path: str) -> Fix:
    summary = _SUMMARY
    if sum(nodes.end(n)[0] - n.lineno + 1 for n in layout.guarded) > _MOST_LINES_AT_A_GLANCE:
        summary += " `git diff -w --color-moved` shows the change best."
    return Fix(summary, tuple(layout.guards), frozenset({f"{path}:{RULE}"}))


def _check_is_a_script(context: Context, file: File) -> None:
    """Raises `Refused` if it is imported, so that guarded code would not run."""
    project, path = context.project, file.path
    importers = [other for other in project.importers(path) if other != path]
    if importer := next(iter(importers), None) or _importer_by_name(context, path):
        reason = f"{importer} imports this module, and would skip guarded code"
        raise Refused(reason, _IN_A_FUNCTION)
    if PurePosixPath(path).stem in ("__init__", "conftest") or _holds_tests(file):
        raise Refused(
            "this module is imported, not run, so guarded code would not run", _IN_A_FUNCTION
        )


def _importer_by_name(context: Context, path: str) -> str | None:
    """A file that imports modules by computed names, and has this one's name as a string."""
    project, stem = context.project, PurePosixPath(path).stem
    calls = project.calls_to(*project.catalog.effects.calls("imports"))
    for call in (each for each in calls if each.place.path != path):
        if "__main__" in project.resolve_in_call(call.place, "run_name").constants:
            continue
        named = project.resolve_in_call(call.place, 0)
        texts = {each for each in named.constants if isinstance(each, str)}
        if named.unknown or not texts:
            file = context.model.file(call.place.path)
            texts.update(filter(None, map(nodes.string, file.parsed.walk_naming(stem))))
        if any(
            stem == text.removesuffix(".py").replace("/", ".").rpartition(".")[2] for text in texts
        ):
            return call.place.path
    return None


def _holds_tests(file: File) -> bool:
    """Whether a test runner would find something in it that the file does not run itself."""
    stem = PurePosixPath(file.path).stem
    if not (stem.startswith("test") or stem.endswith("_test")):
        return False
    definitions = (node for node in file.tree.body if isinstance(node, nodes.DefOrClass))
    return any(
        (
            node.name.lower().startswith("test")
            or "TestCase" in map(nodes.last_name, getattr(node, "bases", ()))
        )
        and not file.global_named(node.name).loads
        for node in definitions
    )


def _start_method_choices(context: Context) -> Iterator[Site]:
    """Unguarded calls of `set_start_method`. A fresh worker has one set already, so they raise."""
    project, model = context.project, context.model
    for call in project.calls_to(*project.catalog.effects.calls("sets-start-method")):
        is_top = call.inside.kind == "module" and not project.is_under_main_guard(call.place)
        if not is_top or is_unimportable(call.place.path):
            continue
        site = model.site(call.place)
        assert isinstance(site.node, ast.Call)
        given = [*site.node.args, *(keyword.value for keyword in site.node.keywords)]
        is_plain = getattr(site.file.top_statement(site.node), "value", None) is site.node
        callers = (c for start in project.crossings.starts for c in model.calls.above(start.call))
        is_fresh = [*map(nodes.string, given)] in (["spawn"], ["forkserver"])
        if is_plain and is_fresh and any(caller.inside == call.inside for caller in callers):
            yield site


def _of_choice(context: Context, workers: Workers, site: Site) -> Diagnosis:
    try:
        _check_is_a_script(context, site.file)
        script = Script(workers, site.file, {site.node: None})
        guarded = {script.holding(site.node)}
        layout = Layout(script, set(script.statements) - guarded, guarded)
        remedy: Fix | Refusal = _guard(layout, site.path)
    except Refused as error:
        remedy = error.refusal
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=nodes.end(site.statement)[0],
        symbol="set_start_method",
        problem="This module sets the start method on import, and each fresh worker imports it.",
        error="RuntimeError: context has already been set",
        passage=Passage((Step(site.path, site.line, "each worker runs this again"),)),
        remedy=remedy,
    )


def _of_damage(context: Context, workers: Workers, calls: list[Site]) -> Diagnosis:
    site = calls[0]
    try:
        remedy: Fix | Refusal = _guard_damage(context, workers, calls)
    except Refused as error:
        remedy = error.refusal
    name = nodes.dotted(getattr(site.node, "func", None)).removeprefix("?.")
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=nodes.end(site.node)[0],
        symbol="<module>",
        problem=f"This script calls `{name}` above its guard, and each fresh worker imports it.",
        error="under spawn and forkserver, each worker removes, empties or makes the file again",
        passage=Passage((Step(site.path, site.line, "each worker runs this again"),)),
        remedy=remedy,
    )


def _guard_damage(context: Context, workers: Workers, calls: list[Site]) -> Fix:
    """Guard their statements, and the later ones that build on these. Raises `Refused`."""
    file, project = calls[0].file, context.project
    advice = "move it, with what uses it, under the guard"
    if importers := [path for path in project.importers(file.path) if path != file.path]:
        raise Refused(f"{importers[0]} imports this module, and would skip guarded code", advice)
    _check_is_a_script(context, file)
    script = Script(workers, file, dict.fromkeys(call.node for call in calls))
    guarded = {script.holding(call.node) for call in calls}
    read = {read.binding for each in script.launches for read, _ in workers.reads(each, True)}
    first = min(each.index for each in guarded)
    for statement in (each for each in script.statements[first:] if not script.is_guard(each)):
        is_bound = statement in guarded or not guarded.isdisjoint(script.rests_on(statement))
        if is_bound or may_meet_the_file(statement):
            guarded.add(statement)
            defines = any(map(is_definition, nodes.executed([statement.node])))
            if defines or statement.set_up or any(w.binding in read for w in statement.writes):
                raise Refused(f"workers may need line {statement.line}, which goes with it", advice)
    fix = _guard(Layout(script, set(script.statements) - guarded, guarded), file.path)
    return replace(fix, doubt="whatever imports this script, as workers do, may count on that code")
