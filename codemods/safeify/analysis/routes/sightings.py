"""Marks what a log or a trace saw as observed, and keeps track of it through edits."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from safeify.analysis.model import (
    Crossings,
    Holding,
    Passage,
    Place,
    SentClass,
    Sighting,
    WorkerEntry,
)
from safeify.sources.parsed import ParsedFile


@dataclass(frozen=True)
class Wrapped(Sighting):
    """A decorated function, sent as the wrapper that its name is bound to."""


@dataclass(frozen=True)
class Companion(Sighting):
    """Was not seen itself, but is taken to go the same way as something that was."""


@dataclass(frozen=True)
class Task(Companion):
    """A function that runs in the workers of a call which reading does not know as a boundary."""

    call: Place | None = None
    initializer: bool = False


def call_at(file: ParsedFile, line: int) -> ast.Call | None:
    """The outermost call that starts on a line, or else the innermost that spans it."""
    calls = [call for call in _calls(file) if call.lineno <= line <= (call.end_lineno or 0)]
    return next((call for call in calls if call.lineno == line), calls[-1] if calls else None)


def place_of(path: str, call: ast.Call) -> Place:
    end = (call.end_lineno or 0, call.end_col_offset or 0)
    return Place(path, call.lineno, call.col_offset, end)


def following_calls(
    sightings: Sequence[Sighting],
    before: Callable[[str], ParsedFile],
    after: Callable[[str], ParsedFile],
) -> Iterator[Sighting]:
    """The sightings, with each route ending where edits have moved the call that it ended at."""
    moved: dict[tuple[str, int], ast.Call | None] = {}
    for sighting in sightings:
        *steps, end = sighting.route
        old, new = before(end.path), after(end.path)
        if old.text == new.text:
            yield sighting
            continue
        if (end.path, end.line) not in moved:
            moved[end.path, end.line] = _counterpart(call_at(old, end.line), old, new)
        if call := moved[end.path, end.line]:
            sighting = replace(sighting, route=(*steps, replace(end, line=call.lineno)))
            if isinstance(sighting, Task):
                sighting = replace(sighting, call=place_of(end.path, call))
        if call or not isinstance(sighting, Task):
            yield sighting


def _counterpart(call: ast.Call | None, old: ParsedFile, new: ParsedFile) -> ast.Call | None:
    """Fixes add no boundaries, so among the calls of its name it keeps its rank."""
    if call is None:
        return None
    was, now = ([each for each in _calls(f) if _callee(each) == _callee(call)] for f in (old, new))
    return now[was.index(call)] if len(was) == len(now) else None


def _calls(file: ParsedFile) -> list[ast.Call]:
    calls = (node for node in ast.walk(file.tree) if isinstance(node, ast.Call))
    return sorted(calls, key=lambda call: (call.lineno, call.col_offset))


def _callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def mark_observed(found: Crossings, sightings: Sequence[Sighting]) -> None:
    for sighting in sightings:
        if isinstance(sighting, Task) and sighting.call is not None:
            passage = Passage(sighting.route[-1:], "likely", inherited=True)
            function, call = sighting.definition, sighting.call
            found.workers.append(
                WorkerEntry(function, None, call, passage, True, sighting.initializer)
            )
        if isinstance(sighting, Companion):
            continue
        tables: list[list[Any]] = [found.definitions, found.replaced, found.private_methods]
        for table in tables:
            for index, sent in enumerate(table):
                if sighting.definition in (sent.definition, getattr(sent, "stands_for", None)):
                    table[index] = replace(sent, passage=_observed(sent.passage, sighting))
        for index, cls in enumerate(found.classes):
            if cls.definition == sighting.definition:
                found.classes[index] = _observed_class(cls, sighting)


def _observed_class(cls: SentClass, sighting: Sighting) -> SentClass:
    holdings = tuple(
        _observed_holding(holding, sighting) if holding.attribute == sighting.attribute else holding
        for holding in cls.holdings
    )
    return replace(cls, passage=_observed(cls.passage, sighting), holdings=holdings)


def _observed_holding(holding: Holding, sighting: Sighting) -> Holding:
    passage = _observed(holding.resource.passage, sighting)
    return replace(holding, resource=replace(holding.resource, passage=passage))


def _observed(passage: Passage, sighting: Sighting) -> Passage:
    if passage.confidence == "observed":
        return passage
    # A log may name only the hazard, and then reading knows the rest of the way.
    route = sighting.route if len(sighting.route) > 1 else (*sighting.route, *passage.route[1:])
    return replace(
        passage, route=tuple(dict.fromkeys(route)), confidence="observed", speculative=False
    )
