"""Lowers a parsed file once more, to tell what each of its nodes is in the facts."""

from __future__ import annotations

import ast
import copy
from typing import Any

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.facts.parts import SCOPES, Extent
from safeify.analysis.facts.statements import Lowering
from safeify.sources.bodies import Bodies


class Recording(Lowering):
    """A function that is parsed late is passed over, until one of its nodes is asked about."""

    def __init__(self, bodies: Bodies, extents: list[Extent]) -> None:
        super().__init__()
        self._bodies = bodies
        self._extents = {extent.start[SCOPES]: extent for extent in extents}
        self._lowered: dict[ast.AST, tuple[Expr, int]] = {}
        self._late: set[ast.AST] = set(bodies.functions)
        self._passed: dict[ast.AST | None, tuple[Extent, list[f.Parameter], int, int, str]] = {}
        self.lower_module(bodies.tree)

    def of(self, node: ast.AST) -> tuple[Expr, int] | None:
        """A node's expression and the index of its scope."""
        if node not in self._lowered:
            self._resume(self._bodies.at(getattr(node, "lineno", 0)))
        return self._lowered.get(node)

    def lower(self, node: Any) -> Expr:
        expr = super().lower(node)
        self._lowered[node] = expr, self.scope
        return expr

    def assign(self, target: Any, value: Expr) -> None:
        super().assign(target, value)
        self._lowered[target] = value, self.scope

    def _function(self, node: Any, parameters: list[f.Parameter]) -> int:
        if node not in self._late:
            return super()._function(node, parameters)
        index = len(self.scopes)
        extent = self._extents[index]
        self._passed[node] = extent, parameters, self.scope, self.clock, self.class_name
        self._new_scope("function", node.name, node)
        for table, size in zip(self._tables(), extent.end, strict=True):
            table += [{}] * (size - len(table))
        self.clock = extent.clock
        return index

    def _tables(self) -> list[list[Any]]:
        return [self.scopes, self.calls, self.blocks]

    def _resume(self, function: ast.AST | None) -> None:
        if function in self._passed:
            inner = copy.copy(self)
            extent, parameters, inner.scope, inner.clock, inner.class_name = self._passed.pop(
                function
            )
            tables = zip(self._tables(), extent.start, strict=True)
            inner.scopes, inner.calls, inner.blocks = (table[:size] for table, size in tables)
            Lowering._function(inner, function, parameters)
