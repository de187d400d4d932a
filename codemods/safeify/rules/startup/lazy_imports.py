"""A function imports a module under `global`, and only the parent has called that function."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from safeify.rewrite.edits import InsertBefore
from safeify.rules.diagnosis import Fix
from safeify.rules.startup.lacks import is_for_type_checkers
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.files import File
from safeify.semantic.globals import Access
from safeify.semantic.references import Global


def import_alone(file: File, alias: ast.alias) -> str:
    """The statement that imports just one of the names of an import."""
    statement = file.parent(alias)
    if isinstance(statement, ast.ImportFrom):
        return ast.unparse(ast.ImportFrom(statement.module, [alias], statement.level))
    return ast.unparse(ast.Import([alias]))


def import_where_read(workers: Workers, variable: Global, reads: Sequence[Access]) -> Fix | None:
    """Repeat the import in the workers' functions. None unless that is all the name ever means."""
    file = workers.model.file(variable.path)
    bindings = file.global_named(variable.name).bindings
    bindings = [node for node in bindings if not is_for_type_checkers(file.site(node))]
    aliases = [node for node in bindings if isinstance(node, ast.alias)]
    others = (nodes.assigned_value(file, node) for node in bindings if node not in aliases)
    codes = {import_alone(file, alias) for alias in aliases}
    writes = workers.model.globals.writes(variable)
    is_own = all(each.path == file.path for each in (*reads, *writes))
    if len(codes) != 1 or not (is_own and all(map(nodes.is_none, others))):
        return None
    (code,), edits = codes, []
    is_patched = _is_patched(workers, variable.name)
    doubt = f"a test may replace `{variable.name}` in its module" if is_patched else None
    if not writes.complete:
        doubt = f"`{variable.name}` has too many uses to see what else sets it"
    if set_up := _set_up_of(file, variable, aliases, reads):
        doubt = f"workers would lack what line {nodes.line_of(set_up)} does for `{variable.name}`"
    for function in dict.fromkeys(_def_around(file, read.node) for read in reads):
        if function is None:
            return None
        mentions = [n for n in nodes.descendants(function) if _names(n, variable.name)]
        loads = [n for n in mentions if isinstance(n, ast.Name) and _is_in_body(file, function, n)]
        is_declared = any(isinstance(node, ast.Global) for node in mentions)
        if is_declared or not loads or any(_is_asked_about(file, node) for node in loads):
            return None
        uncaught = [node for node in loads if not file.flow.may_catch(node, "NameError")]
        is_needed = file.flow.always_runs(uncaught, function)
        first = (
            nodes.code_of(function)[0] if is_needed else _first_that_needs(file, function, loads)
        )
        gap = int(first not in (file.flow.block(first)[0], nodes.code_of(function)[0]))
        edits.append(InsertBefore(file.path, first, code, blank_before=gap, blank_after=1))
        is_standard = nodes.is_everywhere(code.split()[1])
        if not (is_standard or is_needed or _is_always_used(file, first, loads)):
            doubt = f"`{function.name}` may have run without `{variable.name}` being installed"
    return Fix("Import it in the functions that workers run, too.", tuple(edits), doubt=doubt)


def _set_up_of(
    file: File, variable: Global, aliases: list[ast.alias], reads: Sequence[Access]
) -> ast.AST | None:
    """A call for its effect, or a store: beside the import, or on the module in the parent."""
    loaders = filter(None, (_def_around(file, alias) for alias in aliases))
    beside = (node for function in loaders for node in nodes.own_nodes(function))
    readers = {_def_around(file, read.node) for read in reads}
    loads = (
        n for n in file.global_named(variable.name).loads if _def_around(file, n) not in readers
    )
    statements = [(load, file.statement(load)) for load in loads]
    on_it = (
        target
        for load, statement in statements
        for target in (statement, *getattr(statement, "targets", ()))
        if isinstance(inner := getattr(target, "value", None), ast.expr)
        and nodes.root_of(inner) is load
    )
    return next((node for node in (*beside, *on_it) if _is_for_effect(file, node)), None)


def _is_for_effect(file: File, node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript):
        is_own = nodes.last_name(nodes.root_of(node)) in ("self", "cls")
        return isinstance(node.ctx, ast.Store) and not is_own
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and not file.is_builtin(call.func, "print")


def _def_around(file: File, node: ast.AST) -> nodes.Def | None:
    return next((each for each in file.ancestors(node) if isinstance(each, nodes.Def)), None)


def _is_patched(workers: Workers, name: str) -> bool:
    """Whether a test may replace the global, which a local import would then go round."""
    project = workers.project
    for call in project.calls_to(*project.catalog.effects.calls("patches")):
        given = (project.resolve_in_call(call.place, n).constants for n in (0, 1))
        if any(str(each).rpartition(".")[2] == name for found in given for each in found):
            return True
    return False


def _names(node: ast.AST, name: str) -> bool:
    return nodes.is_name(node, name) or (isinstance(node, ast.Global) and name in node.names)


def _is_in_body(file: File, function: nodes.Def, node: ast.AST) -> bool:
    return any(file.flow.contains(statement, node) for statement in function.body)


def _is_asked_about(file: File, load: ast.Name) -> bool:
    """Whether code looks if the import has been made, and so works without it."""
    handlers = getattr(file.flow.catcher(load), "handlers", ())
    named = (node for each in handlers if each.type for node in nodes.descendants(each.type))
    return nodes.is_tested(file, load) or any(nodes.is_name(node, "NameError") for node in named)


def _first_that_needs(file: File, function: nodes.Def, loads: list[ast.Name]) -> ast.stmt:
    """The latest statement that comes before all the uses, in a block that holds them all."""
    flow = file.flow
    outer = (node for node, _ in flow.path(min(loads, key=nodes.start), function))
    return next(
        statement
        for statement in outer
        if isinstance(statement, ast.stmt)
        and file.function_around(statement) is function
        and not _is_elif(file, statement)
        and all(any(flow.contains(s, load) for s in flow.block(statement)) for load in loads)
    )


def _is_elif(file: File, statement: ast.stmt) -> bool:
    parent = file.parent(statement)
    return isinstance(parent, ast.If) and statement.col_offset == parent.col_offset


def _is_always_used(file: File, statement: ast.stmt, loads: list[ast.Name]) -> bool:
    """Whether the name is needed whenever a statement runs. An empty loop is not counted on."""
    flow = file.flow
    around = flow.conditions(statement), flow.catcher(statement)
    return any((flow.conditions(load), flow.catcher(load)) == around for load in loads)
