"""Whether a call turns its function's workers off, as `parallel=False` or `num_workers=0` does."""

from __future__ import annotations

import ast
import re

from safeify.rules.syntax import Function
from safeify.sources.parsed import ParsedFile

_SWITCH = re.compile(r"parallel|multi|pool|(^|_)n?(proc|worker|job|cpu|core|thread)", re.IGNORECASE)
_LOADER_COUNT = "num_workers"


def switches_of(file: ParsedFile, start: ast.AST, function: ast.AST) -> frozenset[str]:
    """The parameters for workers that a function tests on its way to a start."""
    if not isinstance(function, Function):
        return frozenset()
    tests = []
    inner = start
    for outer in file.ancestors(start):
        if isinstance(outer, ast.If | ast.IfExp) and inner is not outer.test:
            tests.append(outer.test)
        body = getattr(outer, "body", None)
        for earlier in (
            body[: body.index(inner)] if isinstance(body, list) and inner in body else ()
        ):
            if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], ast.Return):
                tests.append(earlier.test)
        if outer is function:
            break
        inner = outer
    names = {name for test in tests for name in _tested_for_serial(test)}
    return frozenset(name for name in names & _defaults(function).keys() if _SWITCH.search(name))


def _tested_for_serial(test: ast.expr) -> list[str]:
    """Not `workers > 0`, which lets one worker start, nor `== 0`, which may mean every core."""
    match test:
        case ast.Name(name) | ast.UnaryOp(ast.Not(), ast.Name(name)):
            return [name]
        case ast.Compare(ast.Name(name), [_], [ast.Constant(1 | 2)]):
            return [name]
        case ast.BoolOp(ast.And(), values):
            return [name for value in values for name in _tested_for_serial(value)]
    return []


def turns_off(call: ast.AST, function: ast.AST, switches: frozenset[str]) -> bool:
    if not isinstance(call, ast.Call) or not isinstance(function, Function):
        return False
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    if getattr(given.get(_LOADER_COUNT), "value", None) == 0:
        return True
    if None in given or any(isinstance(argument, ast.Starred) for argument in call.args):
        return False
    names = [each.arg for each in function.args.posonlyargs + function.args.args]
    names = names[names[:1] in (["self"], ["cls"]) :]
    values = _defaults(function) | dict(zip(names, call.args, strict=False)) | given
    return any(_is_off(name, values[name]) for name in switches)


def _is_off(name: str, value: ast.expr | None) -> bool:
    if not isinstance(value, ast.Constant):
        return False
    is_one_of_many = type(value.value) is int and value.value == 1 and name.endswith("s")
    return value.value is False or is_one_of_many


def _defaults(function: Function) -> dict[str | None, ast.expr | None]:
    """Every parameter, with its default or None."""
    signature = function.args
    positional = signature.posonlyargs + signature.args
    defaults = [None] * (len(positional) - len(signature.defaults)) + signature.defaults
    parameters = [*positional, *signature.kwonlyargs]
    return {p.arg: d for p, d in zip(parameters, defaults + signature.kw_defaults, strict=True)}
