"""A task that never could be sent must not start to fill a copy of the parent's results.

A forked worker changes its own copy already, so this concerns only what is always pickled. Each
check raises `Refused` for a loss that it sees, and yields a clause for one that it cannot rule out.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from safeify.analysis.model import Resolved
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.closure import Closure
from safeify.rules.hoisting.source import Source
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.scopes import Variable
from safeify.semantic.values import Use, first_key, overlap

_FOLLOWED = ("store", "pass", "change", "remove", "send")  # Any read shows further on.


def check_lost_writes(source: Source, closure: Closure) -> Iterator[str]:
    is_task = any(not entry.initializer for entry in source.entries(closure.node))
    for name, loads in closure.carried.items():
        if is_task and _is_drawn_from(source, loads):
            raise Refused(
                f"each batch of tasks would draw the same numbers from its copy of `{name.name}`",
                "give each task a seed, and make the generator inside the function",
            )
        # A function that `self` holds is meant to change the copy that holds it.
        if name not in closure.helpers and (is_task or name.name != "self"):
            yield from _check_capture(source, closure, name, is_task)
    if is_task:
        _check_globals(source, closure)
        _check_items(source, closure)


def _lost(line: str, target: str) -> Refused:
    return Refused(
        f"{line} changes `{target}`, and a worker would change only its own copy",
        "return the result from the function, and collect it in the parent",
    )


def _uses(source: Source, loads: Iterable[ast.AST]) -> list[Use]:
    return [use for load in loads for use in source.uses(load, "here") if not use.inside]


def _is_drawn_from(source: Source, loads: list[ast.Name]) -> bool:
    makers = tuple(name.removesuffix("()") for name in source.resolve(loads[0]).library)
    is_seeded = any(nodes.last_name(source.file.parent(load)) == "seed" for load in loads)
    return bool(source.effects.find("makes-generator", makers)) and not is_seeded


def _check_capture(
    source: Source, closure: Closure, name: Variable, is_task: bool
) -> Iterator[str]:
    inside = _uses(source, closure.carried[name])
    made = source.file.only_value(name)
    if isinstance(made, ast.Attribute) and source.effects.method("adds", made.attr):
        # As after `add = found.append`.
        is_elsewhere = source.resolve(made).functions or _is_shared(
            source, source.resolve(made.value)
        )
        calls = [use for use in inside if use.kind == "call" and use.call]
        for use in () if is_elsewhere else calls:
            if made.attr != "add" or isinstance(use.site.statement, ast.Expr):
                raise _lost(f"line {use.when.line}", name.name)
    writes = [use for use in inside if _is_local_write(source, name, use)]
    if not writes:
        return
    later = [
        load
        for load in name.loads
        if not source.flow.contains(closure.node, load)
        and source.flow.may_follow(load, closure.node)
    ]
    awaited = [use for use in _uses(source, later) if use.kind not in _FOLLOWED]
    for write in writes:
        part = write.part[:1] if _is_object(source, closure.carried[name][0]) else ()
        same = [use for use in inside if overlap(use.part, part) and use.part[: len(part)] == part]
        if _is_cache(source, same):
            continue
        target = ".".join(filter(None, [name.name, first_key(part)]))
        line = f"line {write.when.line}"
        is_read = any(use.kind not in _FOLLOWED and not _is_update(use) for use in same)
        # What a function changes on its way to a result may be its own business.
        is_incidental = bool(write.value.calls) and _gives_a_result(write.site)
        if any(
            overlap(use.part, part) and (use.part or use.kind != "method" or not part)
            for use in awaited
        ):
            raise _lost(line, target)
        if not is_read and not is_incidental:
            raise _lost(line, target)
        is_filled = len(write.part) > 1 and not write.value.calls
        is_result = not part or is_filled or _accumulates(source, write)
        if name.parameter and is_task and is_result:
            yield f"{line} changes `{target}`, and the caller may wait for what only a copy gets"


def _is_object(source: Source, load: ast.Name) -> bool:
    """Whether it has attributes that are results apart from each other."""
    return load.id == "self" or bool(source.resolve(load).instances)


def _is_local_write(source: Source, name: Variable, use: Use) -> bool:
    """Whether a use changes an object whose copies do not reach the same data."""
    if not use.changes or _is_shared(source, use.site.resolve()):
        return False
    given = [source.file.only_value(name), *map(source.file.parent, name.loads)]
    return not any(source.effects.method("shares", nodes.last_name(node)) for node in given)


def _is_shared(source: Source, value: Resolved) -> bool:
    if value.instances or any(name.startswith("builtins.") for name in value.library):
        return False
    return source.effects.find("shares", value.library) is not None


def _gives_a_result(site: Site) -> bool:
    function = site.file.function_around(site.node)
    return function is not None and (any(nodes.returned(function)) or nodes.is_generator(function))


def _is_update(use: Use) -> bool:
    """Whether it is the read that `total += 1` makes."""
    statement = use.site.statement
    return isinstance(statement, ast.AugAssign) and use.site.file.flow.contains(
        statement.target, use.site.node
    )


def _is_cache(source: Source, uses: list[Use]) -> bool:
    """Whether code asks what an object has already, and stores only what is missing."""
    is_asked = any(
        use.kind == "test"
        or use.name in ("in", "get", "setdefault", "builtins.hasattr", "builtins.getattr")
        or (use.kind not in _FOLLOWED and use.site.file.flow.catcher(use.site.node))
        for use in uses
    )
    return is_asked and not any(_accumulates(source, use) for use in uses if use.changes)


def _accumulates(source: Source, write: Use) -> bool:
    """As `n[key] += 1`, `n[key] = n.get(key, 0) + 1` and `rows.append(x)` do."""
    statement = write.site.statement
    if isinstance(statement, ast.Assign):
        reads = map(ast.dump, nodes.descendants(statement.value))
        return not write.call and write.keys == (None,) and ast.dump(write.site.node) in reads
    is_added = source.effects.method("adds", write.name) and write.name != "setdefault"
    return is_added or isinstance(statement, ast.AugAssign)


def _check_globals(source: Source, closure: Closure) -> None:
    """Look for a module's container or total that the task fills, and the parent then reads."""
    model = source.model
    run = {visit.function for visit in model.calls.below(source.definition(closure.node))}
    accesses = [
        access
        for function in sorted(filter(model.globals.reads_written, run))
        for access in model.globals.in_function(function)
    ]
    written = {each.origin: each for each in accesses if each.is_change or each.kind == "bind"}
    for variable, write in written.items():
        loads = [each.site for each in model.globals.references.to(variable) if each.kind == "load"]
        own = [use for site in loads if site.inside in run for use in model.uses(site, "here")]
        if _is_cache(source, own) or any(_is_shared(source, s.resolve()) for s in loads[:1]):
            continue
        for site in (site for site in loads if site.inside not in run):
            reads = [use for use in model.uses(site, "here") if use.kind not in _FOLLOWED]
            is_same = any(overlap(use.part[:1], write.part[:1]) for use in reads)
            if is_same and _runs_later(source, site, closure.node):
                raise _lost(write.site.where, variable.name)


def _runs_later(source: Source, site: Site, function: ast.AST) -> bool:
    """Whether the code that leads to the making of a function may go on to reach a site."""
    calls = source.model.calls
    making, reaching = calls.above(source.file.site(function)), calls.above(site)
    makers = {caller.inside: caller.site for caller in making}
    return not (making.complete and reaching.complete) or any(
        (maker := makers.get(caller.inside)) is not None
        and maker.node is not caller.site.node
        and maker.file.flow.may_follow(caller.site.node, maker.node)
        for caller in reaching
    )


def _check_items(source: Source, closure: Closure) -> None:
    """As in `pool.map(lambda row: row.sort(), rows)`: changing its argument is all that it does."""
    function = closure.node
    for parameter in nodes.positional(function):
        name = source.scopes.variable(parameter)
        uses = _uses(source, name.loads) if name.only_binding else []
        writes = [u for u in uses if not u.value.calls and _is_local_write(source, name, u)]
        if not writes:
            continue
        if isinstance(function, ast.Lambda):
            is_all = writes[0].call is function.body and not (
                source.effects.method("gets-item", writes[0].name) or writes[0].kind == "remove"
            )
        else:
            changing = {use.site.statement for use in writes}
            is_all = not _gives_a_result(writes[0].site) and all(
                source.file.statement(load) in changing
                or (
                    not nodes.receiving_call(source.file, load)
                    and not isinstance(source.file.statement(load), ast.Expr)
                )
                for load in name.loads
            )
        if is_all:
            raise _lost(f"line {writes[0].site.line}", name.name)
