"""The calls that copy or compile the project's objects within one process."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from safeify.analysis.model import Definition, Place
from safeify.semantic.files import Files, Site
from safeify.semantic.found import Found

CopyKind = Literal["copies-argument", "deep-copies", "compiles"]
_KINDS: tuple[CopyKind, ...] = ("copies-argument", "deep-copies", "compiles")


@dataclass(frozen=True)
class Copy:
    kind: CopyKind
    name: str  # of the library's function
    call: Site


@dataclass(frozen=True)
class _Reach:
    kind: CopyKind
    name: str
    place: Place
    definitions: frozenset[Definition]
    complete: bool


class Copies:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._project = files.project

    def of(self, *definitions: Definition) -> Found[Copy]:
        """The calls that reach one of some functions, or an instance of one of some classes.

        A deep copy reaches all that its argument holds. Incomplete if a call in a file that
        knows one of them copies something that could not be resolved.
        """
        homes = {definition.place.path for definition in definitions}
        found = (each for each in self._all if not each.definitions.isdisjoint(definitions))
        unresolved = (each.place.path for each in self._all if not each.complete)
        return Found(
            tuple(Copy(each.kind, each.name, self._files.site(each.place)) for each in found),
            all(homes.isdisjoint([path, *self._project.imports(path)]) for path in unresolved),
        )

    @cached_property
    def _all(self) -> list[_Reach]:
        project = self._project
        return [
            _Reach(kind, call.library[0], call.place, *self._reached(kind, call.place))
            for kind in _KINDS
            for call in project.calls_to(*project.catalog.effects.calls(kind))
        ]

    def _reached(self, kind: CopyKind, place: Place) -> tuple[frozenset[Definition], bool]:
        if kind == "copies-argument":
            given = self._project.resolve_in_call(place, 0)
            return frozenset((*given.instances, *given.functions)), not given.unknown
        site = self._files.site(place)
        call = site.node
        if isinstance(call, ast.Call) and isinstance(site.parent, ast.expr | ast.stmt):
            given_nodes = [*call.args, *(keyword.value for keyword in call.keywords)]
            if given_nodes and call not in getattr(site.parent, "decorator_list", ()):
                return self._project.held_by(place.path, given_nodes[0])
        return frozenset(), True
