"""Takes definitions, imports and constants out from under a main guard."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Iterable, Iterator

from safeify.rewrite.edits import DeleteStatement, Edit, Import, InsertBefore, ReplaceStatement
from safeify.rewrite.edits.startup import MoveAboveGuard
from safeify.rules.diagnosis import Refused
from safeify.rules.startup.lazy_imports import import_alone
from safeify.rules.startup.statements import Statements
from safeify.rules.startup.workers import Workers, is_definition
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.globals import NAME_ONLY
from safeify.semantic.references import Global


def is_constant(workers: Workers, variable: Global) -> bool:
    """Whether one assignment of a literal, right under a guard, is all that ever writes it."""
    file = workers.model.file(variable.path)
    binding = file.global_named(variable.name).only_binding
    statement = file.parent(binding) if binding else None
    if not (
        isinstance(statement, ast.Assign | ast.AnnAssign) and nodes.is_literal(statement.value)
    ):
        return False
    guard, variables = file.top_statement(statement), workers.model.globals
    assert binding
    return (
        file.parent(statement) is guard
        and file.flow.is_main_only(statement)
        and len(getattr(statement, "targets", [binding])) == 1
        and not _is_noticed(workers, variable)
        and variables.writes(variable).complete
        and len(variables.writes(variable)) == 1
        and (variables.is_immutable(variable) or _is_only_read(workers, file, binding))
    )


def _is_only_read(workers: Workers, file: File, binding: ast.AST) -> bool:
    uses = workers.model.uses(file.site(binding))
    return uses.complete and not any(use.may_change for use in uses)


def _is_noticed(workers: Workers, variable: Global) -> bool:
    """Whether code that runs without the guard would find the name changed in meaning."""
    project, (path, name) = workers.project, variable
    file = workers.model.file(path)
    if not (hasattr(builtins, name) or project.may_import_name(path, "*")):
        return False
    binding = file.global_named(name).bindings[0]
    loads = file.global_named(name).loads
    is_read_early = any(
        nodes.start(n) < nodes.start(binding) and not file.function_around(n) for n in loads
    )
    is_replaced = hasattr(builtins, name) or project.global_origin(path, name) != variable
    return is_read_early or (is_replaced and bool(project.importers(path)))


def lift(workers: Workers, variables: Iterable[Global]) -> tuple[Edit, ...]:
    """The edits that give fresh workers some names of one module. Raises `Refused`."""
    moves: dict[ast.stmt, dict[ast.stmt, None]] = {}
    local: list[InsertBefore] = []
    standard: list[ast.alias] = []
    for variable in variables:
        file = workers.model.file(variable.path)
        try:
            statements = movable(workers, variable)
            moves.setdefault(file.top_statement(statements[0]), {}).update(
                dict.fromkeys(statements)
            )
        except Refused:
            if not (imports := list(_import_in_readers(workers, variable))):
                raise
            alias = file.global_named(variable.name).bindings[0]
            is_plain = isinstance(file.parent(alias), ast.Import) and not _is_noticed(
                workers, variable
            )
            if (
                isinstance(alias, ast.alias)
                and is_plain
                and "." not in alias.name
                and nodes.is_everywhere(alias.name)
            ):
                standard.append(alias)
            else:
                local += imports
    # A function that moves now gets its import in the next round.
    moving = [statement for statements_of in moves.values() for statement in statements_of]
    edits: list[Edit] = [
        edit for edit in local if not any(file.flow.contains(s, edit.statement) for s in moving)
    ]
    if standard:
        edits += _split_off(file, standard)
    for guard, statements_of in moves.items():
        above = _first_caller(file, guard, statements_of)
        edits.append(
            MoveAboveGuard(file.path, tuple(statements_of), above, _last_import(file, guard))
        )
    return tuple(edits)


def _split_off(file: File, aliases: list[ast.alias]) -> Iterator[Edit]:
    """Take standard modules out of `import torch, random`, and import them at the top."""
    yield from (Import(file.path, alias.name, alias=alias.asname) for alias in aliases)
    for statement in dict.fromkeys(map(file.statement, aliases)):
        rest = [alias for alias in getattr(statement, "names", ()) if alias not in aliases]
        if rest:
            yield ReplaceStatement(file.path, statement, ast.unparse(ast.Import(rest)))
        else:
            yield DeleteStatement(file.path, statement)


def _first_caller(file: File, guard: ast.stmt, moved: Collection[ast.stmt]) -> ast.stmt:
    """The function just above a guard, if it calls one that moves. Otherwise the guard."""
    previous = file.tree.body[: file.tree.body.index(guard)][-1:]
    names = {node.name for node in moved if isinstance(node, nodes.Def)}
    for function in (node for node in previous if isinstance(node, nodes.Def)):
        is_needed = any(nodes.is_name(n, function.name) for s in moved for n in nodes.executed([s]))
        if not (is_needed or names.isdisjoint(map(nodes.called_name, nodes.calls_in(function)))):
            return function
    return guard


def movable(workers: Workers, variable: Global) -> list[ast.stmt]:
    """The statement that binds a name, and those that it rests on. Raises `Refused`."""
    model, file = workers.model, workers.model.file(variable.path)
    advice = f"give `{variable.name}` one definition above the guard"
    found = [file.statement(file.global_named(variable.name).bindings[0])]
    guard = file.top_statement(found[0])
    for statement in found:
        if obstacle := _obstacle(workers, file, statement):
            raise Refused(obstacle, advice)
        for access in model.globals.in_nodes(file.path, [statement]):
            name, bindings = access.binding.name, model.globals.binders(access.binding)
            is_inside = access.binding.path == file.path and any(
                file.flow.contains(guard, node) for node in bindings
            )
            if access.kind == "bind":
                if len(file.global_named(name).bindings) > 1 or _is_noticed(
                    workers, access.binding
                ):
                    raise Refused(f"`{name}` is bound more than once", advice)
            elif is_inside and (is_definition(bindings[0]) or is_constant(workers, access.binding)):
                found += {file.statement(bindings[0])} - {*found}
            elif (
                is_inside or access.is_change or _is_set_late(workers, access.binding, access.part)
            ):
                line = statement.lineno
                raise Refused(f"line {line} needs `{name}`, which only the parent sets", advice)
    return found


def _is_set_late(workers: Workers, variable: Global, part: object) -> bool:
    variables = workers.model.globals
    origin = variables.references.origin(variable)
    written = [each for each in {variable, origin} if variables.may_be_written(each)]
    return any(
        workers.order.parent_frames(write.site) and (write.kind == "bind" or part != NAME_ONLY)
        for each in written
        for write in variables.writes(each)
    )


def _obstacle(workers: Workers, file: File, statement: ast.stmt) -> str | None:
    """Why a statement may not run earlier, and in every process that imports its module."""
    guard, line = file.top_statement(statement), statement.lineno
    statements = Statements(workers, file)
    if not isinstance(statement, nodes.AnyImport):
        obstacle = statements.read(statement).obstacle
        is_imported = bool(workers.project.importers(file.path))
        is_seen = obstacle is not None and (obstacle.grade == "harm" or is_imported)
        return (
            f"each worker would run line {line}, {obstacle.reason}"
            if obstacle and is_seen
            else None
        )
    if not all(isinstance(node, ast.With) for node in [*file.ancestors(statement)][:-2]):
        return f"line {line} is inside another statement"
    if nodes.imports_standard(statement):
        return None
    if importers := [path for path in workers.project.importers(file.path) if path != file.path]:
        return f"{importers[0]} imports this module, and would then run line {line} too"
    body = (node for node in nodes.body_of(guard) if isinstance(node, ast.stmt))
    earlier = (
        node for node in body if node.lineno < line and not isinstance(node, nodes.AnyImport)
    )
    if not all(statements.read(node).prepares_nothing for node in earlier):
        return f"the guard may prepare the import on line {line}"
    return None


def _import_in_readers(workers: Workers, variable: Global) -> Iterator[InsertBefore]:
    """Repeat an import that cannot move, in each function of the workers that reads it."""
    file = workers.model.file(variable.path)
    alias = file.global_named(variable.name).only_binding
    statement = file.parent(alias) if alias else None
    if not (isinstance(alias, ast.alias) and isinstance(statement, nodes.AnyImport)):
        return
    if file.parent(statement) is not file.top_statement(statement):
        return
    reads = (pair for launch in workers.launches for pair in workers.reads(launch))
    readers = dict.fromkeys(run.function for read, run in reads if read.binding == variable)
    functions = [workers.model.site(function).node for function in readers]
    if all(isinstance(node, nodes.Def) for node in functions):
        for node in functions:
            assert isinstance(node, nodes.Def)
            code = import_alone(file, alias)
            yield InsertBefore(file.path, nodes.code_of(node)[0], code, blank_after=1)


def _last_import(file: File, guard: ast.stmt) -> ast.stmt | None:
    """The last import above a guard, if only definitions and literals stand between the two."""
    for node in reversed(file.tree.body[: file.tree.body.index(guard)]):
        if isinstance(node, nodes.AnyImport):
            return node
        if not (is_definition(node) or nodes.is_literal(getattr(node, "value", None))):
            break
    return None
