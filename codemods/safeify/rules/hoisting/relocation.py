"""What must be spelt differently in code that moves to module level."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from safeify.rewrite.edits import Edit, Rename, ReplaceExpression
from safeify.rewrite.text import is_echoed
from safeify.rules.diagnosis import Refused
from safeify.rules.hoisting.source import Source
from safeify.semantic.nodes import Function, body_of, last_name, line_of, positional
from safeify.semantic.scopes import Scope


def check_renamable(source: Source, node: ast.Name | ast.Attribute) -> None:
    if is_echoed(source.parsed, node):
        raise Refused(
            f"`{last_name(node)}` would be renamed inside the f-string on line {node.lineno}",
            "compute that field before the string",
        )


def leave_class(source: Source, node: Function) -> Iterator[Edit]:
    """Spell out what the class around a function supplied: private names and `__class__`."""
    scopes, path = source.scopes, source.path
    home = next((scope for scope in scopes.around(node).chain() if scope.kind == "class"), None)
    if home is None:
        return
    prefix = getattr(home.node, "name", "").lstrip("_")
    for part in (part for root in body_of(node) for part in ast.walk(root)):
        if not isinstance(part, ast.Name | ast.Attribute):
            continue
        name = last_name(part)
        if not name.startswith(("__", "super")) or _class_around(source, part) is not home:
            continue
        if name == "__class__" and isinstance(part, ast.Name):
            check_renamable(source, part)
            yield ReplaceExpression(path, part, _class_name(source, home, part))
        elif (
            source.file.is_builtin(part, "super")
            and (call := source.call_of(part))
            and not call.args
        ):
            code = f"super({_class_name(source, home, part)}, {_instance(source, call)})"
            yield ReplaceExpression(path, call, code)
        elif (
            prefix
            and name.startswith("__")
            and not name.endswith("__")
            and (isinstance(part, ast.Attribute) or scopes.variable(part).scope.kind == "module")
        ):
            check_renamable(source, part)
            yield Rename(path, part, f"_{prefix}{name}")


def _class_around(source: Source, node: ast.AST) -> Scope | None:
    for child, parent in source.flow.path(node, source.file.tree):
        if isinstance(parent, ast.ClassDef) and child in parent.body:
            return source.scopes.opened_by(parent)
    return None


def _class_name(source: Source, home: Scope, at: ast.AST) -> str:
    chain = [scope.node for scope in home.chain()][-2::-1]
    classes = [node for node in chain if isinstance(node, ast.ClassDef)]
    variable = source.scopes.lookup(getattr(chain[0], "name", ""), source.scopes.around(at))
    if classes != chain or variable.only_binding is not chain[0] or source.is_local(variable):
        raise Refused(
            f"line {line_of(at)} needs the class around it, which has no name at module level",
            "make the function a method of that class",
        )
    return ".".join(node.name for node in classes)


def _instance(source: Source, call: ast.Call) -> str:
    function = next(s.node for s in source.scopes.around(call).chain() if s.kind == "function")
    leading = positional(function) if isinstance(function, Function) else []
    if not leading:
        raise Refused(
            f"`super()` on line {call.lineno} has no instance in a function without parameters",
            "pass `super` the class and the instance",
        )
    return leading[0].arg


def import_lines(source: Source, aliases: list[ast.AST]) -> list[str]:
    """Statements that import just these names, as their own statements do."""
    statements = dict.fromkeys(source.file.statement(alias) for alias in aliases)
    lines = []
    for statement in sorted(statements, key=line_of):
        assert isinstance(statement, ast.Import | ast.ImportFrom)
        names = ", ".join(ast.unparse(alias) for alias in statement.names if alias in aliases)
        if isinstance(statement, ast.ImportFrom):
            lines.append(f"from {'.' * statement.level}{statement.module or ''} import {names}")
        else:
            lines.append(f"import {names}")
    return lines
