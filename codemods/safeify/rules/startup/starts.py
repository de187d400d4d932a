"""Finds the modules that start workers as they are imported."""

from __future__ import annotations

import ast
import dataclasses
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from safeify.findings import Step
from safeify.rules.startup.program import Program, Site
from safeify.rules.startup.scopes import bindings, executed, root_of, under_process_test
from safeify.rules.startup.switches import Gate, gates_before, passes_zero, through_call
from safeify.rules.syntax import body_of, called_name
from safeify.sources.parsed import ParsedFile

_MOST_CALLS_UP = 5
_MOST_CALLS_UP_THROUGH_BRANCHES = 3
# What can be done with a loader, an executor or a `Process` without starting it.
_INSPECTING = frozenset(
    {"len", "print", "type", "isinstance", "repr", "str", "hasattr", "getattr", "format"}
)
_BESIDE_THE_WORKERS = ("dataset", "sampler", "batch_size", "model", "optimizer")
_KEEPING = frozenset({"append", "dict", "partial", "prepare", "register", "setattr", "set_epoch"})


@dataclass(frozen=True)
class Start:
    site: Site
    starts_now: bool  # or else its result does, when it is used
    boundary: str
    branches: int = 0  # how many functions on the way may not get as far
    gates: tuple[Gate, ...] = ()  # those further down that this function's parameters decide


def starts_on_import(program: Program) -> dict[str, list[Start]]:
    """For each module, the unguarded places in its own code that start or prepare workers."""
    project = program.project
    pending: deque[Start] = deque()
    for boundary in project.crossings.starts:
        if boundary.inside.kind == "module":
            if project.is_under_main_guard(boundary.call):
                continue
        elif boundary.inside.kind != "class" and not program.reaches_import(boundary.inside):
            continue
        site = program.site_at(boundary.call)
        later = program.starts_later([boundary.name])
        note = f"`{boundary.name}` {'is made' if later else 'starts workers'} here"
        route = (Step(site.path, site.line, note),)
        pending.append(Start(dataclasses.replace(site, route=route), not later, boundary.name))

    found: dict[str, list[Start]] = defaultdict(list)
    seen = set()
    while pending:
        start = pending.popleft()
        site = start.site
        file = project.file(site.path)
        if under_process_test(file, site.node):
            continue
        if start.branches > 1 and len(site.route) > _MOST_CALLS_UP_THROUGH_BRANCHES:
            continue
        if site.inside.kind == "module":
            found[site.path].append(start)
            continue
        now = start.starts_now or bool(uses_of_result(program, site))
        if (
            (site.inside, now, start.gates) in seen
            or len(site.route) > _MOST_CALLS_UP
            or site.guessed
        ):
            continue
        seen.add((site.inside, now, start.gates))
        pending.extend(_at_callers(program, dataclasses.replace(start, starts_now=now)))
    return dict(sorted(found.items()))


def _at_callers(program: Program, start: Start) -> Iterator[Start]:
    project, site = program.project, start.site
    file, function = project.file(site.path), project.node(site.inside)
    branches = start.branches + _is_conditional(file, site.node)
    counts = _loader_counts(program, start.boundary)
    gates = (*start.gates, *gates_before(file, site.node, function, counts))
    for outer in program.callers(site):
        onward = through_call(gates, outer.node, function, file)
        is_off = onward is None or passes_zero(outer.node, counts)
        if not is_off or project.settings.assume_spawn:
            yield Start(outer, start.starts_now, start.boundary, branches, onward or ())


def _loader_counts(program: Program, boundary: str) -> set[str]:
    """The keywords of a boundary for which zero means no workers."""
    entries = program.project.catalog.boundaries.get(boundary, [])
    return {off.keyword for entry in entries for off in entry.inactive if 0 in off.equals}


def _is_conditional(file: ParsedFile, node: ast.AST) -> bool:
    return any(isinstance(outer, ast.If | ast.IfExp) for outer in file.ancestors(node))


def uses_of_result(program: Program, site: Site) -> list[ast.AST]:
    """Where the same function, or the module outside its guards, sets a prepared object going."""
    file = program.project.file(site.path)
    scope = program.project.node(site.inside)
    nodes = list(executed(body_of(scope)))
    holders: set[str] = set()
    uses: list[ast.AST] = []
    values = [site.node]
    for value in values:
        targets = _kept_in(file, value)
        if targets is None:
            uses.append(value)
            continue
        names = {ast.unparse(target) for target in targets} - holders
        holders |= names
        values += [
            node
            for node in nodes
            if isinstance(node, ast.Name | ast.Attribute)
            and isinstance(node.ctx, ast.Load)
            and node.lineno >= site.line
            and getattr(node, "attr", getattr(node, "id", "")) in {n.split(".")[-1] for n in names}
            and ast.unparse(node) in names
        ]
    if isinstance(scope, ast.Module):
        uses += _calls_that_use(program, file, nodes, holders)
    return [use for use in uses if not under_process_test(file, use)]


def _kept_in(file: ParsedFile, node: ast.AST) -> list[ast.expr] | None:
    """The variables that a value ends up in, or None if it is put to work."""
    outer = file.parent(node)
    while outer is not None:
        if isinstance(outer, ast.For | ast.AsyncFor | ast.comprehension) and outer.iter is node:
            return None
        if isinstance(outer, ast.Starred | ast.YieldFrom):
            return None
        if isinstance(outer, ast.Attribute) and outer.attr in _BESIDE_THE_WORKERS:
            return []
        if isinstance(outer, ast.Call):
            name = called_name(outer)
            if name in _INSPECTING:
                return []
            if name == "append" and isinstance(outer.func, ast.Attribute):
                return [outer.func.value]
            if name not in _KEEPING and not name[:1].isupper():
                return None
        if isinstance(outer, ast.withitem):
            return [outer.optional_vars] if outer.optional_vars else []
        if isinstance(outer, ast.stmt):
            targets = getattr(outer, "targets", None) or [getattr(outer, "target", None)]
            parts = [part for target in targets for part in getattr(target, "elts", [target])]
            return [p.value if isinstance(p, ast.Subscript) else p for p in parts if p is not None]
        node, outer = outer, file.parent(outer)
    return []


def _calls_that_use(
    program: Program, file: ParsedFile, nodes: list[ast.AST], holders: set[str]
) -> list[ast.AST]:
    """Calls such as `train()`, of a function that takes the loader from a global."""
    found: list[ast.AST] = []
    for node in nodes:
        if not isinstance(node, ast.Call) or not isinstance(root := root_of(node), ast.Name):
            continue
        if any(isinstance(b, ast.alias) for b in bindings(file.tree).get(root.id, [])):
            continue
        if any(
            access.binding[0] == access.path == file.path
            and access.binding[1] in holders
            and _kept_in(file, access.node) != []
            for function in program.project.resolve(file.path, node.func).functions
            for visit in program.run_by(function)
            if visit.function.place.path == file.path
            for access in program.accesses.of_function(visit.function)
        ):
            found.append(node)
    return found
