"""What one nested function or lambda takes from around it."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.defaults import late_defaults, may_be_passed_by_position
from safeify.rules.hoisting.source import Source
from safeify.rules.hoisting.timing import is_bound_at, problem_at
from safeify.rules.hoisting.traits import Traits, traits_of
from safeify.semantic import nodes
from safeify.semantic.nodes import Def, Function, annotations_of, body_of, line_of
from safeify.semantic.scopes import Scope, Variable

_TYPE_PARTS = ast.Name | ast.Attribute | ast.Subscript | ast.Tuple | ast.List | ast.Constant


@dataclass(eq=False)
class Closure:
    node: Function
    scope: Scope
    variable: Variable | None  # the name that it is bound to
    traits: Traits
    late_defaults: list[tuple[ast.arg, ast.expr]]
    # The late defaults travel as leading arguments, since a keyword could clash with a caller's.
    defaults_lead: bool = False
    globals: dict[Variable, list[ast.AST]] = field(default_factory=dict)
    values: dict[Variable, list[ast.AST]] = field(default_factory=dict)
    imports: list[Variable] = field(default_factory=list)  # repeated inside it
    # Those of them that may not have run, each with the statements above which it is repeated.
    optional: dict[Variable, list[ast.stmt]] = field(default_factory=dict)
    aliases: dict[Variable, ast.expr] = field(default_factory=dict)  # written out in annotations
    # The nested functions among `values`, which must become picklable too.
    helpers: dict[Variable, list[Function]] = field(default_factory=dict)
    lingers: bool = False  # what a call returns can still read its captures
    # The variables whose objects travel with it, with their reads; also by a default, as `out=out`.
    carried: dict[Variable, list[ast.Name]] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # why hoisting it is not shown to be safe

    @property
    def title(self) -> str:
        return f"`{self.node.name}`" if isinstance(self.node, Def) else "the lambda"

    @property
    def by_name(self) -> bool:
        """Whether a forked worker can find it by name already."""
        variable = self.variable
        return (
            isinstance(self.node, Def) and variable is not None and variable.scope.kind == "module"
        )


def describe(source: Source, node: Function) -> Closure:
    scopes = source.scopes
    variable = (
        scopes.variable(node) if isinstance(node, Def) else source.file.assigned_variable(node)
    )
    late = late_defaults(source, node)
    traits = traits_of(source, node)
    closure = Closure(node, scopes.opened_by(node), variable, traits, late)
    closure.defaults_lead = may_be_passed_by_position(source, node, late, bool(traits.binds))
    if isinstance(node, Def) and scopes.around(node).kind == "class":
        raise Refused(
            "it is a method of a class that pickle cannot find", "move the class to module level"
        )
    for name in source.file.free_variables(node, list(annotations_of(node))):
        if value := _type_alias(source, name):
            closure.aliases[name] = value
    for name, mentions in source.file.free_variables(node, body_of(node)).items():
        _classify(source, closure, name, mentions)
    closure.lingers = _lingers(source, closure)
    for name, mentions in closure.values.items():
        if loads := [n for n in mentions if isinstance(n, ast.Name) and not nodes.bound_name(n)]:
            closure.carried[name] = loads
    for parameter, default in late:
        if isinstance(default, ast.Name) and (loads := scopes.variable(parameter).loads):
            closure.carried.setdefault(scopes.variable(default), []).extend(loads)
    return closure


def _classify(source: Source, closure: Closure, name: Variable, mentions: list[ast.AST]) -> None:
    value = _type_alias(source, name)
    if value and all(in_annotation(source, mention) for mention in mentions):
        closure.aliases[name] = value
    elif name.name == "__class__" or not _is_captured(source, closure, name):
        closure.globals[name] = mentions
    elif fallback_import(source, name):
        if not is_bound_at(source, name, closure.node):
            raise _skipped(name)
        closure.imports.append(name)
    elif is_repeatable_import(source, name):
        closure.imports.append(name)
        if is_bound_at(source, name, closure.node):
            check_import(source, closure.node, name)
        else:
            closure.optional[name] = _first_needs(source, closure, name, mentions)
    else:
        closure.aliases.pop(name, None)
        closure.values[name] = mentions
        functions = [
            function
            for function in functions_bound_to(source, name)
            if function is closure.node or not source.flow.contains(function, closure.node)
        ]
        if functions:
            closure.helpers[name] = functions


def _is_captured(source: Source, closure: Closure, name: Variable) -> bool:
    if source.is_local(name):
        return True
    # The variables of a script's own loop or `with` block serve that block only.
    owner = source.owner(closure.node)
    return (
        isinstance(owner, ast.For | ast.While | ast.With)
        and bool(name.bindings)
        and all(source.flow.contains(owner, binding) for binding in name.bindings)
        and not problem_at(source, name, closure.node, lingers=True)
    )


def functions_bound_to(source: Source, name: Variable) -> list[Function]:
    values = (getattr(source.file.parent(binding), "value", None) for binding in name.bindings)
    lambdas = [v for v in values if isinstance(v, ast.Lambda) and source.file.assigned_variable(v)]
    return [*(binding for binding in name.bindings if isinstance(binding, Def)), *lambdas]


def is_repeatable_import(source: Source, name: Variable) -> bool:
    """Whether only imports bind it, and running them again gives the same thing."""
    if not name.is_import:
        return False
    statements = [source.file.statement(binding) for binding in name.bindings]
    if any(source.flow.block(s) is not source.flow.block(statements[0]) for s in statements):
        return False
    value = source.resolve(name.loads[0])
    is_data = value.constants or value.instances or any("()" in n for n in value.library)
    return isinstance(statements[0], ast.Import) or not is_data


def fallback_import(source: Source, name: Variable) -> ast.Try | None:
    """The `try` that imports it from one place or another, and does nothing else."""
    if len(name.bindings) < 2 or not all(isinstance(b, ast.alias) for b in name.bindings):
        return None
    statements = [source.file.statement(binding) for binding in name.bindings]
    attempt = source.file.parent(statements[0])
    if not isinstance(attempt, ast.Try) or attempt.orelse or attempt.finalbody:
        return None
    inside = [*attempt.body, *(s for handler in attempt.handlers for s in handler.body)]
    is_all = inside == statements and all(len(getattr(s, "names", ())) == 1 for s in inside)
    is_plain = not any(map(source.is_local, set(source.scopes.mentions([attempt])) - {name}))
    return attempt if is_all and is_plain else None


def check_import(source: Source, node: ast.AST, name: Variable) -> None:
    """Raises `Refused` unless code may begin with an import, which then leaves its old place."""
    binding = name.bindings[0]
    if not is_bound_at(source, name, node):
        raise _skipped(name)
    # One that only probes for a module must not be left without a use.
    is_tried = isinstance(source.file.parent(source.file.statement(binding)), ast.Try)
    if is_tried and all(source.flow.contains(node, load) for load in name.loads):
        raise Refused(
            f"it uses `{name.name}`, whose import on line {line_of(binding)} is in a `try`",
            f"import `{name.name}` inside the function as well",
        )


def _first_needs(
    source: Source, closure: Closure, name: Variable, loads: list[ast.AST]
) -> list[ast.stmt]:
    """The statements that surely read an import, so that no other path comes to depend on it.

    Empty for a lambda that always reads it. Raises `Refused` if part of a statement decides.
    """
    file, flow = source.file, source.flow
    firsts = [n for n in loads if not any(o is not n and flow.dominates(o, n) for o in loads)]
    if isinstance(closure.node, ast.Lambda):
        if all(source.scopes.around(n) is closure.scope and not flow.conditions(n) for n in firsts):
            return []
        raise _skipped(name)
    for load in firsts:
        statement = file.statement(load)
        is_elif = file.parsed.source(statement).startswith("elif")
        is_clause = is_elif or isinstance(statement, ast.Try | ast.Match)
        if is_clause or not flow.is_sure_in(load, statement):
            raise _skipped(name)
    return list(dict.fromkeys(map(file.statement, firsts)))


def _skipped(name: Variable) -> Refused:
    return Refused(
        f"it uses `{name.name}`, whose import on line {line_of(name.bindings[0])} may not have run",
        f"import `{name.name}` inside it, on the path that needs it",
    )


def _type_alias(source: Source, name: Variable) -> ast.expr | None:
    value = source.file.only_value(name) if name.scope.kind != "module" else None
    if value is None or isinstance(value, ast.Constant):
        return None
    parts = (node for node in ast.walk(value) if isinstance(node, ast.expr))
    is_type = all(isinstance(node, _TYPE_PARTS | ast.BinOp) for node in parts)
    return (
        value
        if is_type and not any(map(source.is_local, source.scopes.mentions([value])))
        else None
    )


def in_annotation(source: Source, node: ast.AST) -> bool:
    return any(
        child in (getattr(parent, "annotation", None), getattr(parent, "returns", None))
        for child, parent in source.flow.path(node, source.file.tree)
    )


def _lingers(source: Source, closure: Closure) -> bool:
    if isinstance(closure.node, ast.AsyncFunctionDef):
        return True
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(closure.node)):
        return True
    for name, mentions in closure.values.items():
        for mention in mentions:
            if name in closure.helpers and not source.call_of(mention):
                return True
            for scope in source.scopes.around(mention).chain():
                if scope is closure.scope:
                    break
                if scope.kind != "comprehension" or _outlives(source, scope.node):
                    return True
    return False


def _outlives(source: Source, comprehension: ast.AST) -> bool:
    parent = source.file.parent(comprehension)
    exhausted = isinstance(parent, ast.Call) and (
        source.file.is_builtin(
            parent.func, "sum", "min", "max", "any", "all", "list", "tuple", "sorted"
        )
    )
    return isinstance(comprehension, ast.GeneratorExp) and not exhausted
