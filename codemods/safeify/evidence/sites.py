"""Adds what a sighting implies: what travels with it, and what runs in its workers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from safeify.analysis.model import Definition, Sighting
from safeify.analysis.routes.sightings import Companion, Task, call_at, place_of
from safeify.evidence.locating import Locator
from safeify.findings import Step

_RUN_BY_WORKERS = ("__call__", "__getitem__", "__iter__", "run")


def companions(locator: Locator, sightings: Sequence[Sighting]) -> list[Sighting]:
    """The classes that travel with a sighted function. They stay in view once it is hoisted."""
    project = locator.project
    functions = [each for each in sightings if each.definition.kind not in ("class", "module")]
    if not functions:
        return []
    found = project.with_sightings(sightings, only=True).crossings
    kept: list[Sighting] = []
    unread = {each.route[-1] for each in functions if each.pickled}
    for sent in found.classes:
        if sent.passage.route[-1] in unread and not sent.passage.speculative:
            kept.append(Companion(sent.definition, sent.passage.route))
    return kept


def tasks(locator: Locator, sent: Iterable[Definition], end: Step) -> Iterator[Task]:
    """The functions that may run in the workers of a call which reading does not know of."""
    project = locator.project
    call = call_at(project.file(end.path), end.line)
    if call is None:
        return
    known = {each.function for each in project.crossings.workers if not each.passage.speculative}
    for definition in sent:
        functions = [definition] if definition.kind in ("function", "lambda") else []
        for cls in locator.family(definition) if definition.kind == "class" else ():
            symbols = [f"{cls.symbol}.{name}" for name in _RUN_BY_WORKERS]
            functions += [d for d in project.definitions(cls.place.path) if d.symbol in symbols]
        for function in functions:
            if function not in known:
                yield Task(function, (end,), None, False, False, place_of(end.path, call))
