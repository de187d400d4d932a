"""Gathers what searches find, and merges the routes by which one thing crosses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from safeify import limits
from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.heap import Stored
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import (
    Crossings,
    Definition,
    Holding,
    LooseResource,
    Passage,
    Place,
    Resource,
    SentClass,
    SentDefinition,
    SentMethod,
)
from safeify.analysis.routes.modes import CandidateRoute
from safeify.catalog.handles import Handle
from safeify.findings import Confidence, Step


class Owner(NamedTuple):
    """The attribute, or the capture, in which a value is found."""

    scope: Scope  # the class or the closure
    name: str
    stored: Stored | None = None  # None for a capture
    nested: bool = False
    dropped: bool = False


@dataclass
class Entry:
    route: CandidateRoute  # the surest
    first: Step | None
    pickled: bool
    inherited: bool
    from_test: bool
    about: Any
    assumed: bool

    def passage(self) -> Passage:
        doubt = self.route.doubt
        confidence: Confidence = "likely" if doubt else "certain"
        steps = self.route.steps(self.first)
        speculative = doubt >= v.SPECULATIVE
        return Passage(
            steps,
            confidence,
            self.pickled,
            self.inherited,
            speculative,
            self.from_test,
            self.assumed,
        )


class Results:
    def __init__(self) -> None:
        self.public: set[Definition] = set()  # the library's classes that its users send too
        self._tables: dict[str, dict[Hashable, Entry]] = defaultdict(dict)

    def _enter(
        self, table: str, key: Hashable, route: CandidateRoute, first: Step | None, about: Any
    ) -> None:
        known = self._tables[table].get(key)
        mode = route.mode
        assumed = mode.is_assumed and (known is None or known.assumed)
        if known:
            known.assumed = assumed
        if known is None or (known.route.doubt >= v.SPECULATIVE > route.doubt):
            self._tables[table][key] = Entry(
                route, first, mode.pickled, mode.inherited, mode.in_test, about, assumed
            )
        elif route.doubt < v.SPECULATIVE or known.route.doubt >= v.SPECULATIVE:
            if _rank(route) < _rank(known.route):
                known.route = route
            known.pickled |= mode.pickled
            known.inherited |= mode.inherited
            known.from_test &= mode.in_test

    def definition(
        self,
        definition: Definition,
        route: CandidateRoute,
        stands_for: Scope | None = None,
        replaced: bool = False,
    ) -> None:
        what = {"lambda": "a lambda is made", "factory": f"the class `{definition.name}` is made"}
        note = what.get(definition.kind, f"`{definition.name}` is defined")
        first = Step(definition.place.path, definition.place.line, note)
        table = "replaced" if replaced else "definitions"
        self._enter(table, definition, route, first, stands_for and stands_for.definition)

    def unimportable(self, definition: Definition, route: CandidateRoute) -> None:
        place = definition.place
        first = Step(place.path, place.line, f"`{definition.name}` is defined")
        self._enter("unimportable", definition, route, first, None)

    def instance(self, cls: Scope, route: CandidateRoute) -> None:
        self._enter("classes", cls.definition, route, None, None)

    def private_method(self, method: Scope, route: CandidateRoute) -> None:
        first = Step(method.module.path, method.line, f"`{method.name}` is defined")
        self._enter("methods", method.definition, route, first, None)

    def misbound(self, function: Scope, route: CandidateRoute) -> None:
        first = Step(function.module.path, function.line, f"`{function.name}` is defined")
        self._enter("misbound", function.definition, route, first, None)

    def resource(
        self,
        entry: Handle,
        made_at: Place,
        made_in: Scope,
        owner: Owner | None,
        route: CandidateRoute,
    ) -> None:
        where = owner and (owner.scope, owner.name, owner.stored and owner.stored.place)
        self._enter(
            "resources", (made_at, id(entry), where), route, None, (entry, made_at, made_in, owner)
        )

    def drop_scattered(self) -> list[tuple[Place, CandidateRoute]]:
        """Where one resource turns up under very many names, keep only the nearest name.

        It was in a table whose keys were lost, and is taken for each item. Returns where each
        such resource is made, with one of the routes that were dropped.
        """
        table = self._tables["resources"]
        holders: dict[Place, dict[Hashable, Owner]] = defaultdict(dict)
        for key, entry in sorted(table.items(), key=lambda pair: _rank(pair[1].route)):
            handle, made_at, made_in, owner = entry.about
            is_given = owner and owner.stored and owner.stored.scope is not made_in
            if is_given and handle.kind != "derived":
                holders[made_at][key] = owner
        dropped = []
        for made_at, owners in holders.items():
            names = list(dict.fromkeys(owner.name for owner in owners.values()))
            classes = {owner.scope for owner in owners.values()}
            if (
                len(names) > limits.NAMES_OF_A_RESOURCE
                and len(classes) > limits.HOLDERS_OF_A_RESOURCE
            ):
                entries = [table.pop(key) for key, o in owners.items() if o.name != names[0]]
                dropped.append((made_at, entries[0].route))
        return dropped

    def definitions(self) -> set[Definition]:
        tables = ("definitions", "replaced", "classes", "methods")
        return {key for name in tables for key in self._tables[name] if isinstance(key, Definition)}

    def has_only_classes(self) -> bool:
        """Whether nothing was found but instances of classes that pickle finds by name."""
        return not any(table for name, table in self._tables.items() if name != "classes")

    def found(self) -> set[Hashable]:
        """The definitions, and the places where the resources are made."""
        return {*self.definitions(), *(e.about[1] for e in self._tables["resources"].values())}

    def crossings(self) -> Crossings:
        found = Crossings()
        holdings: dict[Definition, list[Holding]] = {}
        blockers: dict[Definition, list[tuple[str, Resource]]] = {}
        local = self._tables["definitions"]
        for entry in sorted(self._tables["resources"].values(), key=lambda entry: entry.about[1]):
            handle, made_at, made_in, owner = entry.about
            if owner and owner.scope.definition in self.public and not made_in.module.is_test:
                entry.from_test = False
            resource = Resource(handle, made_at, entry.passage())
            if owner and owner.stored:
                holdings.setdefault(owner.scope.definition, []).append(_holding(owner, resource))
            elif owner and owner.scope.definition in local:
                if handle.only_with is None and not handle.pickles and entry.pickled:
                    blockers.setdefault(owner.scope.definition, []).append((owner.name, resource))
            else:
                found.loose.append(LooseResource(resource, made_in.definition))
        for definition, entry in self._sorted("definitions"):
            blocked = tuple(blockers.get(definition, ()))
            found.definitions.append(
                SentDefinition(definition, entry.passage(), blocked, entry.about)
            )
        for definition, entry in self._sorted("classes"):
            entry.from_test &= definition not in self.public
            held = sorted(holdings.get(definition, ()), key=lambda holding: holding.stored_at)
            found.classes.append(SentClass(definition, entry.passage(), tuple(held)))
        found.replaced = [
            SentDefinition(d, entry.passage()) for d, entry in self._sorted("replaced")
        ]
        found.unimportable = [
            SentDefinition(d, entry.passage()) for d, entry in self._sorted("unimportable")
        ]
        found.misbound = [SentMethod(d, entry.passage()) for d, entry in self._sorted("misbound")]
        found.private_methods = [
            SentMethod(d, entry.passage()) for d, entry in self._sorted("methods")
        ]
        return found

    def _sorted(self, table: str) -> list[tuple[Definition, Entry]]:
        return sorted(self._tables[table].items(), key=lambda item: item[0])  # type: ignore[arg-type]


def _rank(route: CandidateRoute) -> tuple[bool, bool, int]:
    """Of a hazard's routes, the one that is shown ranks lowest."""
    return not route.mode.pickled, route.mode.in_test, route.doubt


def _holding(owner: Owner, resource: Resource) -> Holding:
    stored = owner.stored
    assert stored is not None
    return Holding(
        owner.name, stored.place, stored.scope.definition, resource, owner.nested, owner.dropped
    )
