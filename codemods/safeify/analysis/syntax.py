"""Goes between definitions and places, the scopes in the facts, and `ast` nodes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.facts.recording import Recording
from safeify.analysis.index.modules import Scope
from safeify.analysis.index.program import Program
from safeify.analysis.model import Definition, Place, Sighting
from safeify.sources.parsed import ParsedFile

_DEFINES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


class Syntax:
    def __init__(self, program: Program, file: Callable[[str], ParsedFile]) -> None:
        self._program = program
        self._file = file
        self._lowered: dict[str, Recording] = {}

    def definitions(self, path: str) -> list[Definition]:
        module = self._program.module(path)
        scopes = [scope.definition for scope in module.scopes()]
        made = [
            module.scope_of_call(index).factory(call)
            for index, call in module.all_calls()
            if module.makes_class(index)
        ]
        return [scopes[0], *sorted(scopes[1:] + made)]

    def scope(self, definition: Definition) -> Scope:
        """For a call that makes a class, the scope that it stands in."""
        place = definition.place
        module = self._program.module(place.path)
        if definition.kind == "module":
            return module.top
        if definition.kind == "factory":
            return module.scope(self.call(place).scope)
        return module.scope_at(place.line, place.column)

    def call(self, place: Place) -> f.Call:
        return self._program.module(place.path).calls[self.index_of_call(place)]

    def index_of_call(self, place: Place) -> int:
        index = self._program.module(place.path).call_at(place)
        assert index is not None, place
        return index

    def enclosing(self, definition: Definition) -> Definition | None:
        scope = self.scope(definition)
        around = scope if definition.kind == "factory" else scope.parent
        return around.definition if around else None

    def definition(self, path: str, node: ast.AST) -> Definition:
        module = self._program.module(path)
        if isinstance(node, _DEFINES):
            return module.scope_at(node.lineno, node.col_offset).definition
        if isinstance(node, ast.Call):
            end = (node.end_lineno or 0, node.end_col_offset or 0)
            call = self.call(Place(path, node.lineno, node.col_offset, end))
            return module.scope(call.scope).factory(call)
        return module.top.definition

    def node(self, definition: Definition) -> ast.AST:
        if definition.kind == "module":
            return self._file(definition.place.path).tree
        return self.node_at(definition.place)

    def node_at(self, place: Place) -> ast.AST:
        nodes = self._file(place.path).nodes_at(place.line, place.column)
        if place.end == (0, 0):
            return next((node for node in nodes if isinstance(node, _DEFINES)), nodes[0])
        return next(
            node
            for node in nodes
            if isinstance(node, ast.expr) and (node.end_lineno, node.end_col_offset) == place.end
        )

    def lowered(self, path: str, node: ast.AST) -> tuple[Expr, Scope] | None:
        """What a node is in the facts. None for one that they leave out, such as an annotation."""
        module = self._program.module(path)
        if path not in self._lowered:
            self._lowered[path] = Recording(self._file(path).bodies, module.extents())
        found = self._lowered[path].of(node)
        return found and (found[0], module.scope(found[1]))

    def relocate(self, sightings: Sequence[Sighting], earlier: Syntax) -> list[Sighting]:
        """The sightings whose definitions are still there after edits, at their new places."""
        moved = []
        for sighting in sightings:
            old = sighting.definition
            before, after = (
                [d for d in syntax.definitions(old.place.path) if d.symbol == old.symbol]
                for syntax in (earlier, self)
            )
            # Of several with one name, as lambdas are, the text tells which were left.
            if len(before) != len(after):
                after = [d for d in after if ast.dump(self.node(d)) == ast.dump(earlier.node(old))]
                before = [old] * len(after)
            moved += [
                replace(sighting, definition=new)
                for was, new in zip(before, after, strict=True)
                if was == old
            ]
        return moved
