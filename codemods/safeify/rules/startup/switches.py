"""Whether a call keeps its function from starting workers, as `parallel=False` can."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from safeify.rules.startup.scopes import bindings, named_parameters
from safeify.rules.syntax import Function
from safeify.sources.parsed import ParsedFile

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@dataclass(frozen=True)
class Gate:
    """A test on the way to a start."""

    test: ast.expr
    needed: bool  # the outcome that leads there
    # By their names in the test, the parameters of the function that the search is now in.
    parameters: tuple[tuple[str, str], ...]


def gates_before(
    file: ParsedFile, start: ast.AST, function: ast.AST, counts: set[str]
) -> tuple[Gate, ...]:
    """`counts` are the keywords for which zero means no workers."""
    if not isinstance(function, Function):
        return ()
    own = tuple((name, name) for name in named_parameters(function))
    tests = list(_tests_before(file, start, function))
    tests += [
        (ast.Compare(each.value, [ast.NotEq()], [ast.Constant(0)]), True)
        for each in getattr(start, "keywords", ())
        if each.arg in counts
    ]
    return tuple(Gate(test, needed, own) for test, needed in tests)


def through_call(
    gates: tuple[Gate, ...], call: ast.AST, function: ast.AST, file: ParsedFile
) -> tuple[Gate, ...] | None:
    """The gates as the caller of a function in `file` sees them; None if the call shuts one."""
    if not isinstance(call, ast.Call) or not isinstance(function, Function):
        return ()
    given = _arguments(call, function)
    onward = []
    for gate in gates:
        constants: dict[str, object] = {}
        passed_on = []
        for name, parameter in gate.parameters:
            value = given.get(parameter)
            if isinstance(value, ast.Constant) and _stays(parameter, value.value, function, file):
                constants[name] = value.value
            elif isinstance(value, ast.Name) and _stays(parameter, None, function, file):
                passed_on.append((name, value.id))
        if _truth(gate.test, constants) is (not gate.needed):
            return None
        onward += [Gate(gate.test, gate.needed, tuple(passed_on))] if passed_on else []
    return tuple(onward)


def passes_zero(call: ast.AST, keywords: set[str]) -> bool:
    given = getattr(call, "keywords", ())
    return any(each.arg in keywords and getattr(each.value, "value", None) == 0 for each in given)


def _tests_before(
    file: ParsedFile, node: ast.AST, function: Function
) -> Iterator[tuple[ast.expr, bool]]:
    """Each test on the way to a node, with the outcome that leads there."""
    while node is not function and (outer := file.parent(node)):
        if isinstance(outer, ast.If) and node is not outer.test:
            yield outer.test, node in outer.body
        elif isinstance(outer, ast.IfExp) and node is not outer.test:
            yield outer.test, node is outer.body
        body = getattr(outer, "body", None)
        for earlier in body[: body.index(node)] if isinstance(body, list) and node in body else ():
            if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], ast.Return):
                yield earlier.test, False
        node = outer


def _truth(test: ast.expr, constants: dict[str, object]) -> bool | None:
    """None where it can go either way."""
    match test:
        case ast.Name(name) if name in constants:
            return bool(constants[name])
        case ast.UnaryOp(ast.Not(), operand):
            inner = _truth(operand, constants)
            return None if inner is None else not inner
        case ast.Compare(ast.Name(name), [sign], [ast.Constant(other)]) if name in constants:
            try:
                return _COMPARISONS[type(sign)](constants[name], other)
            except (KeyError, TypeError):
                return None
        case ast.BoolOp(kind, values):
            outcomes, deciding = (
                {_truth(value, constants) for value in values},
                isinstance(kind, ast.Or),
            )
            return deciding if deciding in outcomes else None if None in outcomes else not deciding
    return None


def _arguments(call: ast.Call, function: Function) -> dict[str | None, ast.expr | None]:
    signature = function.args
    names = [each.arg for each in signature.posonlyargs + signature.args]
    values: dict[str | None, ast.expr | None] = {}
    is_unpacked = any(isinstance(argument, ast.Starred) for argument in call.args)
    if not is_unpacked and all(keyword.arg for keyword in call.keywords):
        values.update(zip(names[::-1], signature.defaults[::-1], strict=False))
        values.update(
            zip((each.arg for each in signature.kwonlyargs), signature.kw_defaults, strict=True)
        )
    if not is_unpacked:
        values.update(zip(names[names[:1] in (["self"], ["cls"]) :], call.args, strict=False))
    values.update((keyword.arg, keyword.value) for keyword in call.keywords)
    return values


def _stays(name: str, value: object, function: Function, file: ParsedFile) -> bool:
    """`count = checked(count)` is taken to keep a one. Zero or None may mean every core."""
    rebound = [
        file.parent(node) for node in bindings(function).get(name, []) if isinstance(node, ast.Name)
    ]
    return all(
        value == 1
        and isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Call)
        and [ast.unparse(argument) for argument in statement.value.args] == [name]
        for statement in rebound
    )
