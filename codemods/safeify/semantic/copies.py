"""The calls that copy or compile the project's objects within one process."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cache
from typing import Literal

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Call, Definition, Place
from safeify.semantic.files import Files, Site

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
        self._calls = cache(self._find_calls)
        self._reach = cache(self._find_reach)
        self._handed_on = cache(self._find_handed_on)

    def of(
        self,
        *definitions: Definition,
        kinds: tuple[CopyKind, ...] = _KINDS,
        made_at: Site | None = None,
    ) -> Found[Copy]:
        """The calls that reach one of some functions, or an instance of one of some classes.

        A deep copy reaches all that its argument holds. Incomplete if a file that knows one of
        them copies something that could not be resolved, or hands the copying function on.
        Where there are too many calls, only those files are searched. An unresolved copy does not
        count if the function that makes the value, at `made_at`, is done with it by then.
        """
        project = self._project
        homes = {definition.place.path for definition in definitions}

        def knows(path: str) -> bool:
            return not homes.isdisjoint([path, *project.imports(path)])

        too_many = {kind for kind in kinds if self._are_too_many(kind)}
        calls = [
            self._reach(kind, call.library[0], call.place)
            for kind in kinds
            for call in self._calls(kind)
            if kind not in too_many or knows(call.place.path)
        ]
        found = (each for each in calls if not each.definitions.isdisjoint(definitions))
        unresolved = [
            each.place.path
            for each in calls
            if not each.complete and not (made_at and self._precedes(each.place, made_at))
        ]
        unresolved += [path for kind in kinds for path in self._handed_on(kind)]
        return Found(
            tuple(Copy(each.kind, each.name, self._files.site(each.place)) for each in found),
            not any(map(knows, unresolved)) and not too_many,
            met_limit=bool(too_many),
        )

    def _precedes(self, place: Place, site: Site) -> bool:
        if place.path != site.path:
            return False
        file, call = site.file, self._files.site(place).node
        is_beside = file.function_around(call) is file.function_around(site.node)
        return is_beside and not file.flow.may_follow(call, site.node)

    def _are_too_many(self, kind: CopyKind) -> bool:
        """Whether the project has more calls of a kind than are followed."""
        return kind != "copies-argument" and len(self._calls(kind)) > limits.COPYING_CALLS

    def _find_calls(self, kind: CopyKind) -> list[Call]:
        return self._project.calls_to(*self._project.catalog.effects.calls(kind))

    def _find_reach(self, kind: CopyKind, name: str, place: Place) -> _Reach:
        return _Reach(kind, name, place, *self._reached(kind, place))

    def _find_handed_on(self, kind: CopyKind) -> list[str]:
        """The files with a call such as `map(copy.copy, items)`."""
        project = self._project
        names = [tuple(name.split(".")) for name in project.catalog.effects.calls(kind)]
        spellings = {words[start:] for words in names for start in range(len(words))}
        lasts = sorted({words[-1] for words in names})
        paths = dict.fromkeys(path for last in lasts for path in project.files_using(last))
        return [
            path
            for path in paths
            if any(
                words in spellings and project.global_kinds(path).get(words[0]) == "import"
                for summary in project.summaries_with(path, *lasts)
                for words, _ in summary.passed
            )
        ]

    def _reached(self, kind: CopyKind, place: Place) -> tuple[frozenset[Definition], bool]:
        if kind == "copies-argument":
            given = self._project.resolve_in_call(place, 0)
            return frozenset((*given.instances, *given.functions)), not given.unknown
        site = self._files.site(place)
        call = site.node
        if isinstance(call, ast.Call):
            given_nodes = [*call.args, *(keyword.value for keyword in call.keywords)]
            if given_nodes and call not in getattr(site.parent, "decorator_list", ()):
                held = self._project.held_by(place.path, given_nodes[0])
                return frozenset(held), held.complete
        return frozenset(), True
