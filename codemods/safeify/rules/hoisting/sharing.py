"""First steps for captures that a partial cannot simply copy. The next round hoists."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.rewrite.annotations import is_fully_annotated
from safeify.rewrite.edits import DeleteStatement, Edit, InsertBefore, ReplaceExpression, ref
from safeify.rewrite.edits.functions import DeclareClass, Parameter
from safeify.rewrite.edits.reopening import DropAnnotation
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.relocation import check_renamable
from safeify.rules.hoisting.signature import ANY, Annotator
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.timing import Problem, is_bound_at
from safeify.semantic.nodes import Def, docstring, last_name, line_of
from safeify.semantic.scopes import Scope, Variable

_REJECT_NONE = ("len", "range", "sum", "min", "max", "abs", "zip", "startswith", "endswith")


def can_start_as_none(source: Source, problem: Problem) -> bool:
    """Whether each read that would find the variable unbound fails on None as well."""
    variable = problem.variable
    return (
        problem.kind == "unbound"
        and isinstance(variable.scope.node, Def)
        and is_bound_earlier(problem)
        and all(
            _fails_on_none(source, load)
            or (
                source.scopes.around(load) is variable.scope and is_bound_at(source, variable, load)
            )
            for load in variable.loads
        )
    )


def _is_plain_store(binding: ast.AST) -> bool:
    return isinstance(binding, ast.Name) and isinstance(binding.ctx, ast.Store)


def _fails_on_none(source: Source, load: ast.Name) -> bool:
    parent = source.file.parent(load)
    if isinstance(parent, ast.BinOp):
        return not isinstance(parent.op, ast.Mod) or parent.left is load
    if isinstance(parent, ast.Subscript):
        return parent.value is load
    if isinstance(parent, ast.Call):
        return parent.func is load or last_name(parent) in _REJECT_NONE
    if isinstance(parent, ast.Compare):
        return all(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in parent.ops)
    if isinstance(parent, ast.For | ast.comprehension):
        return parent.iter is load
    return isinstance(parent, ast.Attribute)


def start_as_none(source: Source, variable: Variable) -> Edit:
    *_, (statement, _) = source.flow.path(variable.bindings[0], variable.scope.node)
    assert isinstance(statement, ast.stmt)
    is_strict = is_fully_annotated(source.file.tree)  # There, each read of it would need a test.
    declared = f": {ANY.code}" if is_strict else ""
    return InsertBefore(source.path, statement, f"{variable.name}{declared} = None")


def why_unsharable(source: Source, problem: Problem) -> str | None:
    """What a partial may get wrong, if the variable cannot become an attribute of a shared object.

    Raises `Refused` where a partial surely would.
    """
    variable = problem.variable
    name, line = f"`{variable.name}`", line_of(problem.node)
    why = {
        "unbound": f"{name} may have no value yet on line {line}",
        "rebound": f"{name} is bound again on line {line}, after the function is made",
        "nonlocal": f"{name} is declared nonlocal on line {line}",
    }[problem.kind]
    is_sharable = isinstance(variable.scope.node, Def) and not source.reads_by_name(variable.scope)
    for binding in variable.bindings:
        statement = source.file.statement(binding)
        is_loop = variable.scope.kind == "comprehension" or (
            isinstance(statement, ast.For | ast.AsyncFor)
            and source.flow.contains(statement.target, binding)
        )
        if is_loop and problem.kind == "rebound":
            return (
                f"{name} changes with each turn of the loop on line {line_of(binding)}: a function "
                "that outlasts its turn sees the last value, and a partial would keep its own"
            )
        is_walrus = isinstance(source.file.parent(binding), ast.NamedExpr)
        is_sharable &= not (is_loop or is_walrus) and isinstance(binding, ast.Name | ast.arg)
    if not is_sharable:
        if problem.kind == "nonlocal" or not problem.may_have_value:
            raise Refused(why, f"pass {name} as an argument")
        return why
    for mention in (*variable.bindings, *variable.loads):
        if isinstance(mention, ast.Name):
            check_renamable(source, mention)
    return None


def share(
    source: Source, names: Names, scope: Scope, variables: list[Variable]
) -> tuple[str, list[Edit]]:
    """Move variables into an object, which a partial can share as a closure shares a cell.

    Returns the object's name, and the edits.
    """
    function, path = scope.node, source.path
    assert isinstance(function, Def)
    taken = {variable.name for variable in source.scopes.mentions([function])}
    choices = ("state", "shared", f"{function.name.strip('_')}_state")
    box = next((name for name in choices if name not in taken), None)
    box = box or source.context.free_name(path, "state")
    body = [statement for statement in function.body if statement is not docstring(function)]
    mentions = [node for variable in variables for node in (*variable.bindings, *variable.loads)]
    holders = {list(source.flow.path(node, function))[-1][0] for node in mentions}
    first = next(statement for statement in body if statement in holders)
    passed = [v.name for v in variables if any(isinstance(b, ast.arg) for b in v.bindings)]
    edits = list(_drop_declarations(source, function, variables))
    start = None
    if is_fully_annotated(source.file.tree):
        cls, definition = _state_class(source, names, function, variables)
        edits.append(definition)
        code = "\n".join([f"{box} = {cls}()", *(f"{box}.{name} = {name}" for name in passed)])
    else:
        fields = [f"{name}={name}" for name in passed]
        if start := _opening_assignment(source, first, variables):
            mentions.remove(start[0])
            fields.append(f"{start[0].id}={source.parsed.source(start[1])}")
        code = f"{box} = {ref('types.SimpleNamespace')}({', '.join(fields)})"
    if start:
        edits.append(ReplaceExpression(path, first, code))
    else:
        edits.append(InsertBefore(path, first, code, blank_after=int(isinstance(first, Def))))
    for node in mentions:
        if isinstance(node, ast.Name):
            edits.append(ReplaceExpression(path, node, f"{box}.{node.id}"))
    for variable in variables:
        for statement in map(source.file.parent, variable.bindings):
            if isinstance(statement, ast.AnnAssign):
                edits.append(DropAnnotation(path, statement))
    return box, edits


def _state_class(
    source: Source, names: Names, function: Def, variables: list[Variable]
) -> tuple[str, Edit]:
    """A class that declares the variables, since a namespace would lose their types."""
    annotator = Annotator(source, function.body[0])
    name = names.new([f"_{function.name.title().replace('_', '')}State"])
    fields = []
    for variable in variables:
        declared = annotator.spell(annotator.types.of_variable(variable)) or ANY
        fields.append(Parameter(variable.name, declared))
    return name, DeclareClass(source.path, name, tuple(fields), source.owner(function))


def _opening_assignment(
    source: Source, statement: ast.stmt, variables: list[Variable]
) -> tuple[ast.Name, ast.expr] | None:
    if not isinstance(statement, ast.Assign) or statement.lineno != statement.end_lineno:
        return None
    variable = source.file.assigned_variable(statement.value)
    target = statement.targets[0]
    if variable not in variables or not isinstance(target, ast.Name):
        return None
    if isinstance(statement.value, ast.Tuple | ast.Yield | ast.YieldFrom | ast.NamedExpr):
        return None
    reads = source.scopes.mentions([statement.value])
    is_passed = any(isinstance(binding, ast.arg) for binding in variable.bindings)
    return None if is_passed or any(v in reads for v in variables) else (target, statement.value)


def _drop_declarations(source: Source, function: Def, variables: list[Variable]) -> Iterator[Edit]:
    for node in ast.walk(function):
        if isinstance(node, ast.Nonlocal):
            scope = source.scopes.around(node)
            kept = [n for n in node.names if source.scopes.lookup(n, scope) not in variables]
            if not kept:
                yield DeleteStatement(source.path, node)
            elif kept != node.names:
                yield ReplaceExpression(source.path, node, f"nonlocal {', '.join(kept)}")


def is_bound_earlier(problem: Problem) -> bool:
    """Whether every binding is a plain one that comes before the place that needs it."""
    bindings = problem.variable.bindings
    line = line_of(problem.node)
    return bool(bindings) and all(_is_plain_store(b) and line_of(b) < line for b in bindings)


def is_always_read(source: Source, function: Def, variable: Variable) -> bool:
    """Whether a call reads the variable before it can branch."""
    for statement in function.body:
        if not isinstance(statement, ast.Expr | ast.Assign | ast.Import | ast.Return):
            return False
        for load in variable.loads:
            steps = source.flow.path(load, statement)
            if (
                source.flow.contains(statement, load)
                and source.scopes.around(load).node is function
            ) and not any(isinstance(parent, ast.BoolOp | ast.IfExp) for _, parent in steps):
                return True
    return False
