"""A closure reads a variable when it is called, a partial when it is made. Can anyone tell?"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal

from safeify.rules.hoisting.lifetime import is_brief
from safeify.rules.hoisting.source import Source
from safeify.semantic import nodes
from safeify.semantic.nodes import Def
from safeify.semantic.scopes import Variable


@dataclass(frozen=True)
class Problem:
    kind: Literal["unbound", "rebound", "nonlocal"]
    variable: Variable
    node: ast.AST
    may_have_value: bool = True  # where the function is made


def problem_at(source: Source, variable: Variable, site: ast.AST, lingers: bool) -> Problem | None:
    """What goes wrong if `variable` is read at `site`: a def, a lambda or a use of one.

    `lingers` says that what a call returns can still read the variable, as a generator does.
    """
    if declaration := source.nonlocal_of(variable):
        return Problem("nonlocal", variable, declaration)
    points = _points(source, variable, site)
    rebinding = next(filter(None, (source.flow.rebinding_after(variable, p) for p in points)), None)
    if rebinding and not is_brief(source, site, variable, lingers):
        return Problem("rebound", variable, rebinding, _may_be_bound(variable, site))
    if not is_bound_at(source, variable, site):
        return Problem("unbound", variable, site, _may_be_bound(variable, site))
    return None


def _may_be_bound(variable: Variable, site: ast.AST) -> bool:
    return any(
        isinstance(b, ast.arg) or nodes.start(b) < nodes.start(site) for b in variable.bindings
    )


def is_bound_at(source: Source, variable: Variable, site: ast.AST) -> bool:
    return all(source.flow.is_bound(variable, point) for point in _points(source, variable, site))


def _points(
    source: Source, variable: Variable, site: ast.AST, seen: tuple[ast.AST, ...] = ()
) -> list[ast.AST]:
    """The earliest places in the variable's own scope from which `site` can be reached."""
    between = []
    for scope in source.scopes.around(site).chain():
        if scope is variable.scope:
            break
        between.append(scope)
    if not between:
        return [site]
    outermost = between[-1].node
    if outermost in seen:
        return []
    waits = any(scope.kind == "function" for scope in between)
    if waits and isinstance(outermost, Def | ast.ClassDef) and not outermost.decorator_list:
        # Nothing in it runs before its name is used.
        name = source.scopes.variable(outermost)
        if name.only_binding and name.scope is variable.scope and name.loads:
            settled = source.flow.is_bound(variable, outermost)
            if not settled or source.flow.rebinding_after(variable, outermost):
                found = [_points(source, variable, n, (*seen, outermost)) for n in name.loads]
                return [point for points in found for point in points] or [outermost]
    return [outermost]
