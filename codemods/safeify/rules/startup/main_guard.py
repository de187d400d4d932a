"""A script starts workers as it is imported, and each fresh worker imports it again."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from pathlib import PurePosixPath

from safeify.analysis.model import Passage
from safeify.findings import Step
from safeify.rewrite.text import last_line
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused
from safeify.rules.startup.layout import guard_blocks
from safeify.rules.startup.partition import Partition
from safeify.rules.startup.program import Program, Site
from safeify.rules.startup.scopes import bindings, top_statement, under_process_test
from safeify.rules.startup.script import Statement, read_script
from safeify.rules.startup.starts import Start, starts_on_import, uses_of_result
from safeify.sources.parsed import ParsedFile

RULE = "main-guard"
_MOST_LINES_AT_A_GLANCE = 30
_BOOTSTRAPPING = (
    "RuntimeError: An attempt has been made to start a new process before the current process "
    "has finished its bootstrapping phase"
)


def diagnose(context: Context, program: Program) -> Iterator[Diagnosis]:
    starts = starts_on_import(program)
    for path in starts:
        # Workers never import a package's `__main__` again.
        if path in context.project.workspace.targets and PurePosixPath(path).stem != "__main__":
            with context.isolated(path):
                if found := _diagnose(program, path, starts[path]):
                    yield found
    for site in _start_method_choices(program):
        with context.isolated(site.path):
            yield _diagnose_choice(program, site)


def _diagnose(program: Program, path: str, starts: list[Start]) -> Diagnosis | None:
    file = program.project.file(path)
    firings = [
        (node, start)
        for start in starts
        for node in ([start.site.node] if start.starts_now else uses_of_result(program, start.site))
    ]
    if not firings:
        return None
    program = program.thorough
    statements = read_script(program, path)
    by_node = {statement.node: statement for statement in statements}
    for start in starts:
        by_node[top_statement(file, start.site.node)].prepares = True
    for node, _ in firings:
        by_node[top_statement(file, node)].starts = True
    for entry in program.all_fresh_workers:
        if entry.boundary.path == path:
            site = program.site_at(entry.boundary)
            if site.inside.kind == "module" and not under_process_test(file, site.node):
                by_node[top_statement(file, site.node)].starts = True

    node, start = min(firings, key=lambda f: (f[1].branches > 0, getattr(f[0], "lineno", 0)))
    line, route = getattr(node, "lineno", 1), start.site.route
    if line != start.site.line:
        route = (*route, Step(path, line, "its workers start here"))
    sure = not start.branches and not start.site.guessed
    return Diagnosis(
        rule=RULE,
        path=path,
        line=line,
        end_line=getattr(node, "end_lineno", line),
        symbol="<module>",
        problem="This module starts workers as it is imported, and each fresh worker imports it.",
        error=_BOOTSTRAPPING,
        passage=Passage(route, "certain" if sure else "likely"),
        remedy=_remedy(program, file, statements, starts),
    )


def _remedy(
    program: Program, file: ParsedFile, statements: list[Statement], starts: list[Start]
) -> Fix | Refusal:
    if refusal := _not_a_script(program, file.path):
        return refusal
    only_loads = all(start.boundary == "torch.utils.data.DataLoader" for start in starts)
    try:
        moved = Partition(program, file.path, statements, only_loads).guarded()
    except Refused as error:
        return error.refusal
    in_package = str(PurePosixPath(file.path).with_name("__init__.py")) in program.project.paths
    if in_package and all(isinstance(s.node, ast.Assign | ast.AnnAssign) for s in moved):
        return Refusal(
            "it is part of a package, whose users may import what a guard would hide",
            "start the workers in a function, on first use",
        )
    return _guard(file, [statement.node for statement in moved])


def _not_a_script(program: Program, path: str) -> Refusal | None:
    advice = "start the workers in a function, and call it under the guard of the main script"
    if importers := [other for other in program.project.importers(path) if other != path]:
        return Refusal(f"{importers[0]} imports this module, and would skip guarded code", advice)
    name = PurePosixPath(path).stem
    if name in ("__init__", "conftest") or name.startswith("test_"):
        tests = any(
            key.lower().startswith("test") for key in bindings(program.project.file(path).tree)
        )
        if tests or not name.startswith("test_"):
            return Refusal(
                "this module is imported, not run, so guarded code would not run", advice
            )
    return None


def _guard(file: ParsedFile, moved: list[ast.stmt]) -> Fix | Refusal:
    body = file.tree.body
    for left, right in itertools.pairwise(body):
        if last_line(left) == right.lineno and (left in moved) != (right in moved):
            return Refusal(
                f"only a part of line {right.lineno} can go under a guard",
                "give each statement a line of its own, and run again",
            )
    summary = 'Under `if __name__ == "__main__":`, the start-up code runs only in the parent.'
    if sum(last_line(node) - node.lineno + 1 for node in moved) > _MOST_LINES_AT_A_GLANCE:
        summary += " `git diff -w --color-moved` shows the change best."
    return Fix(summary, tuple(guard_blocks(file, moved)), frozenset({f"{file.path}:{RULE}"}))


def _start_method_choices(program: Program) -> Iterator[Site]:
    """Unguarded calls of `set_start_method`. A fresh worker has one set already, so they raise."""
    project = program.project
    for call in project.calls_to("multiprocessing.set_start_method"):
        if call.inside.kind != "module" or call.place.path not in project.workspace.targets:
            continue
        if project.is_under_main_guard(call.place):
            continue
        site, file = program.site_at(call.place), project.file(call.place.path)
        assert isinstance(site.node, ast.Call)
        arguments = [*site.node.args, *(keyword.value for keyword in site.node.keywords)]
        methods = [getattr(argument, "value", None) for argument in arguments]
        is_plain = getattr(top_statement(file, site.node), "value", None) is site.node
        if (
            is_plain
            and methods in (["spawn"], ["forkserver"])
            and PurePosixPath(site.path).stem != "__main__"
            and any(
                outer.path == site.path and outer.inside.kind == "module"
                for start in project.crossings.starts
                for outer in program.leading_to_call(start.call)
                if under_process_test(project.file(outer.path), outer.node)
            )
        ):
            yield site


def _diagnose_choice(program: Program, site: Site) -> Diagnosis:
    file = program.project.file(site.path)
    statement = top_statement(file, site.node)
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=last_line(statement),
        symbol="set_start_method",
        problem="This module sets the start method on import, and each fresh worker imports it.",
        error="RuntimeError: context has already been set",
        passage=Passage((Step(site.path, site.line, "each worker runs this again"),)),
        remedy=_not_a_script(program, site.path) or _guard(file, [statement]),
    )
