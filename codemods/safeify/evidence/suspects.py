"""Which of the project's definitions an error can be about."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from safeify.analysis.model import (
    Definition,
    Holding,
    LooseResource,
    Passage,
    Resource,
    SentClass,
    Sighting,
)
from safeify.catalog.handles import Handle
from safeify.evidence.finder import SourceFinder, without_markup
from safeify.evidence.log import LoggedError
from safeify.findings import Route, Step
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.attributes import accesses_in

_MAIN_MODULES = ("main", "mp_main")


@dataclass(frozen=True, eq=False)
class Suspect:
    definition: Definition
    passage: Passage | None = None  # if reading found a route too
    holding: Holding | None = None


class Suspects:
    """Finds the suspects for one error. `frames` are its own in the project, outermost first."""

    def __init__(self, finder: SourceFinder, frames: Route) -> None:
        self.finder = finder
        self.project = finder.project
        self.frames = frames
        self._frame_files = {frame.path for frame in frames}
        self._frame_functions = {finder.around(frame.path, frame.line) for frame in frames}

    def named(self, failure: LoggedError, may_hold: Callable[[str], bool] = bool) -> list[Suspect]:
        """The functions and classes that go by the error's name, in the files that may hold it."""
        crossings = self.project.crossings
        sent = {each.function: each.passage for each in crossings.workers}
        for table in (crossings.classes, crossings.definitions, crossings.replaced):
            sent |= {each.definition: each.passage for each in table}
        sent |= {each.definition: each.passage for each in crossings.private_methods}
        # `functools.wraps` gives a wrapper the name of what it wraps.
        wrappers = [
            Suspect(each.definition, each.passage)
            for each in crossings.definitions
            if each.stands_for and self._is_named(each.stands_for, failure, str)
        ]
        for spelling in (str, without_markup):
            found = [
                Suspect(each, sent.get(each))
                for each in self.finder.definitions
                if each.kind != "module"
                and may_hold(each.place.path)
                and self._is_named(each, failure, spelling)
            ]
            if found:
                kept = [each for each in found if each.passage or not self._is_consumed(each)]
                return self.nearest(kept + wrappers)
        return []

    def _is_named(
        self, definition: Definition, failure: LoggedError, spelling: Callable[[str], str]
    ) -> bool:
        name, module = spelling(failure.name), failure.module
        if module == "?":
            return any(
                self._is_named(
                    definition,
                    LoggedError(
                        "definition", "", failure.name[dot.end() :], failure.name[: dot.start()]
                    ),
                    spelling,
                )
                for dot in re.finditer(r"\.", failure.name)
            )
        if definition.kind == "factory":
            matches = "." not in name and self.finder.makes_class(definition, failure.name)
        else:
            matches = spelling(definition.symbol) == name
        return matches and self._is_in_module(definition.place.path, module)

    def _is_in_module(self, path: str, module: str) -> bool:
        if not module:
            return True
        if module.startswith(("_", "*")) and without_markup(module) in _MAIN_MODULES:
            # A traceback starts in the main script, unless it is a worker's or a notebook's.
            return not self.frames or path in self._frame_files or path.endswith(".ipynb")
        own = self.project.module_name(path)
        return f".{own}".endswith(f".{module}") or f".{module}".endswith(f".{own}")

    def _is_consumed(self, suspect: Suspect) -> bool:
        """Whether it is a lambda that is only called, as a sort key is. Others share its name."""
        if suspect.definition.kind != "lambda":
            return False
        model = self.finder.model
        uses = model.uses(model.site(suspect.definition), parts=False)
        return uses.complete and bool(uses.items) and all(use.kind == "call" for use in uses)

    def holding(self, failure: LoggedError, *, inherited: bool = False) -> list[Suspect]:
        """The attributes that hold an object of the type in the error."""

        def among(classes: Iterable[SentClass], routed: bool) -> list[Suspect]:
            found = [
                Suspect(sent.definition, holding.resource.passage if routed else None, holding)
                for sent in classes
                for holding in sent.holdings
                if (inherited or not holding.dropped)
                and is_of_type(holding.resource.entry, failure)
                and self._has_mode_of(holding.resource, failure)
                and (not failure.keys or holding.attribute in failure.keys)
            ]
            # From Python 3.14, the error names every object on the way.
            names = {holder.rpartition(".")[2] for holder in failure.holders}
            return [each for each in found if not names or each.definition.name in names]

        crossings = self.project.crossings
        routed = among(crossings.classes, routed=True) + [
            Suspect(sent.definition, sent.passage)
            for sent in crossings.definitions
            if any(is_of_type(resource.entry, failure) for _, resource in sent.blockers)
        ]
        if any(self._nearness(each) > 1 for each in routed):
            return self.nearest(routed)
        known = {each.definition for each in routed}
        others = among(self._every_class, routed=False)
        return self.nearest(routed + [each for each in others if each.definition not in known])

    def _has_mode_of(self, resource: Resource, failure: LoggedError) -> bool:
        """Whether its mode can give the error's type: `open` gives one for text, one for bytes."""
        entry, call = resource.entry, self.project.node_at(resource.made_at)
        if not (entry.types_by_mode and entry.mode and isinstance(call, ast.Call)):
            return True
        given = argument(call, entry.mode.keyword, entry.mode.position)
        is_unpacked = any(each.arg is None for each in call.keywords)
        mode = nodes.string(given) if given or is_unpacked else entry.mode.default
        types = (name for name, modes in entry.types_by_mode.items() if mode in modes)
        return mode is None or next(types, entry.types[0]).endswith(failure.name.split(".")[-1])

    def loose(self, failure: LoggedError) -> list[LooseResource]:
        """The objects of the error's type that are sent as they are, from the frames' files."""
        return [
            each
            for each in self.project.crossings.loose
            if is_of_type(each.resource.entry, failure)
            and self._has_mode_of(each.resource, failure)
            and (not self.frames or self._nearness(Suspect(each.made_in, each.resource.passage)))
        ]

    def holders(self, failure: LoggedError) -> list[Definition]:
        """The project's classes in the notes of Python 3.14, innermost first."""
        found = []
        for holder in failure.holders:
            named = self.named(LoggedError("definition", "", holder, "?"))
            named = named or self.named(LoggedError("definition", "", holder, "__main__"))
            found += [each.definition for each in named if len(named) == 1]
        return found

    def dropping(self, failure: LoggedError) -> list[Suspect]:
        """The attributes of the error's type that are sent no longer."""
        found = self.holding(failure, inherited=True)
        return [each for each in found if each.passage and each.holding and each.holding.dropped]

    @cached_property
    def _every_class(self) -> list[SentClass]:
        """What each class would take along, if it were sent."""
        sightings = [
            Sighting(each, (Step(each.place.path, each.place.line, ""),))
            for each in self.finder.definitions
            if each.kind == "class"
        ]
        return self.project.with_sightings(sightings, only=True).crossings.classes

    def classes(self, fits: Callable[[Definition], bool]) -> list[Suspect]:
        sent = {each.definition: each.passage for each in self.project.crossings.classes}
        return self.nearest(
            Suspect(each, sent.get(each))
            for each in self.finder.definitions
            if each.kind == "class" and fits(each)
        )

    def nearest(self, suspects: Iterable[Suspect]) -> list[Suspect]:
        """Those most closely tied to the frames; among equals, those with a known route."""
        rank = {each: (self._nearness(each), each.passage is not None) for each in suspects}
        best = max(rank.values(), default=None)
        return [each for each in rank if rank[each] == best]

    def _nearness(self, suspect: Suspect) -> int:
        steps = suspect.passage.route if suspect.passage else ()
        if any(self.finder.around(step.path, step.line) in self._frame_functions for step in steps):
            return 2
        files = {suspect.definition.place.path, *(step.path for step in steps)}
        return 1 if files & self._frame_files else 0

    def owners(self, function: Definition) -> list[Definition]:
        """The class that keeps a closure on `self` for its own use.

        No other code takes the closure from there, so it can only have left inside an instance.
        """
        model = self.finder.model
        site = model.site(function)
        method = model.classes.method_around(site)
        if method is None:
            return []
        for store in accesses_in(method):
            parts = nodes.descendants(store.value) if store.value else ()
            if any(p is site.node or getattr(p, "id", "") == function.name for p in parts):
                outside = model.attribute(method.owner, store.name).outside
                if outside.complete and not outside.items:
                    return [method.owner.definition]
        return []


def is_of_type(entry: Handle, failure: LoggedError) -> bool:
    """Whether a handle of this entry can be what the error is about."""
    if failure.kind == "shared-handle" and failure.entry:
        return any(call.partition(".")[0] in failure.entry.library for call in entry.call)
    if any(name in failure.text for name in entry.types if " " in name or "<" in name):
        return True
    # The module's name comes and goes between versions of Python.
    names = (*entry.types, *entry.call) if entry.kind == "shared" else entry.types
    wanted = failure.name.rpartition(".")[2].lower()
    return any(name.rpartition(".")[2].lower() == wanted for name in names)
