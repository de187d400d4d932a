"""Whether a call keeps its function from starting workers, as `parallel=False` can."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from safeify.semantic import nodes
from safeify.semantic.arguments import bind
from safeify.semantic.files import Site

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


def gates_before(start: Site, function: Site, counts: set[str]) -> tuple[Gate, ...]:
    """The tests on the way to a start. `counts` are the keywords for which zero means none."""
    if not isinstance(function.node, nodes.Function):
        return ()
    own = tuple((name, name) for name in nodes.parameter_names(function.node))
    tests = start.file.flow.conditions(start.node)
    gates = [Gate(test, needed, own) for test, needed in tests]
    given = (each.value for each in getattr(start.node, "keywords", ()) if each.arg in counts)
    return (*gates, *(Gate(count, True, own) for count in given))


def through_call(gates: tuple[Gate, ...], call: Site, function: Site) -> tuple[Gate, ...] | None:
    """The gates as the caller of a function sees them; None if the call shuts one."""
    if not isinstance(call.node, ast.Call) or not isinstance(function.node, nodes.Function):
        return ()
    given = bind(call, function)
    onward = []
    for gate in gates:
        constants: dict[str, object] = {}
        passed_on = []
        for name, parameter in gate.parameters:
            value = given.value(parameter)
            if isinstance(value, ast.Constant) and _stays(parameter, value.value, function):
                constants[name] = value.value
            elif isinstance(value, ast.Name) and _stays(parameter, None, function):
                passed_on.append((name, value.id))
        if _truth(gate.test, constants) is (not gate.needed):
            return None
        onward += [Gate(gate.test, gate.needed, tuple(passed_on))] if passed_on else []
    return tuple(onward)


def passes(call: Site, keywords: set[str], constant: object) -> bool:
    """Whether a call gives one of some keywords a constant, whichever way its code has gone."""
    given = (each.value for each in getattr(call.node, "keywords", ()) if each.arg in keywords)
    return any(_is_always(call.at(value), constant) for value in given)


def _is_always(value: Site, constant: object) -> bool:
    file, options = value.file, [value.node]
    for node in options:
        if isinstance(node, ast.IfExp):
            options += [node.body, node.orelse]
        elif isinstance(node, ast.Name):
            # Another file can set a global before a function reads it.
            is_exposed = file.variable(node).is_global and file.function_around(node)
            values = file.values_at(node)
            if is_exposed or not values.complete:
                return False
            options += [each for each in values if each not in options]
        elif not (isinstance(node, ast.Constant) and node.value == constant):
            return False
    return True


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


def _stays(name: str, value: object, function: Site) -> bool:
    """Whether a parameter keeps its value. `count = checked(count)` is taken to keep a one."""
    file = function.file
    bindings = file.scopes.opened_by(function.node).variables[name].bindings
    rebound = [file.parent(node) for node in bindings if isinstance(node, ast.Name)]
    return all(
        value == 1
        and isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.Call)
        and [ast.unparse(argument) for argument in statement.value.args] == [name]
        for statement in rebound
    )
