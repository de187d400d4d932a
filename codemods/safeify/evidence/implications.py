"""Adjusts a sighting to what reading knows, and adds those that it implies."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from safeify.analysis.model import Crossings, Definition, Passage, Place, Sighting
from safeify.analysis.project import Project
from safeify.analysis.routes.sightings import Companion, Task, Wrapped, call_at, place_of
from safeify.evidence.finder import SourceFinder
from safeify.findings import Step
from safeify.semantic import nodes

_RUN_BY_WORKERS = ("__call__", "__getitem__", "__iter__", "run")


def narrowed(sighting: Sighting, read: Crossings) -> Sighting:
    """The sighting, reduced to a mere mark of "observed" if reading has its route already.

    Otherwise it stands for every instance or closure, and stays sent whatever is fixed. Reading
    knows better which of them are sent, and by what.
    """
    is_known = any(
        not passage.speculative
        and passage.pickled >= sighting.pickled
        and passage.inherited >= sighting.inherited
        for passage in _passages(sighting, read)
    )
    return replace(sighting, pickled=False, inherited=False) if is_known else sighting


def _passages(sighting: Sighting, read: Crossings) -> Iterator[Passage]:
    if sighting.definition.kind != "class":
        for each in (*read.definitions, *read.replaced):
            if each.definition == sighting.definition:
                yield each.passage
    for sent in read.classes:
        if sent.definition == sighting.definition:
            if sighting.attribute is None:
                yield sent.passage
            for holding in sent.holdings:
                if holding.attribute == sighting.attribute:
                    passage = holding.resource.passage
                    yield replace(passage, pickled=passage.pickled or holding.dropped)


def as_wrapped_functions(project: Project, sightings: Iterable[Sighting]) -> Iterator[Sighting]:
    """The sightings, with a decorator's wrapper replaced by the function that it wraps.

    It is sent under that function's name. The fix gives it the name; a hoist would not do.
    """
    for each in sightings:
        is_function = type(each) is Sighting and each.definition.kind == "function"
        wrapped = _wrapped_by(project, each.definition) if is_function and each.pickled else None
        yield Wrapped(wrapped, each.route, None, each.inherited) if wrapped else each


def _wrapped_by(project: Project, wrapper: Definition) -> Definition | None:
    """One of the functions that it stands for, if its maker is used as a decorator alone."""
    maker = wrapper
    while (outer := project.enclosing(maker)) and outer.kind == "function":
        node = project.node(outer)
        returned = nodes.returned(node) if isinstance(node, ast.FunctionDef) else []
        if not any(getattr(each, "id", None) == maker.name for each in returned):
            return None
        maker = outer
    if maker == wrapper:
        return None
    decorated = [_decorated_at(project, call.place) for call in project.callers(maker)]
    return decorated[0] if decorated and all(decorated) else None


def _decorated_at(project: Project, place: Place) -> Definition | None:
    """The module-level function whose outermost decorator is there."""
    for node in project.file(place.path).tree.body:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            first = node.decorator_list[0]
            if (first.lineno, first.col_offset) == (place.line, place.column):
                return project.definition(place.path, node)
    return None


def companions(finder: SourceFinder, sightings: Sequence[Sighting]) -> list[Sighting]:
    """The classes that travel with a sighted function. They stay in view once it is hoisted."""
    project = finder.project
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


def tasks(finder: SourceFinder, sent: Iterable[Definition], end: Step) -> Iterator[Task]:
    """The functions that may run in the workers of a call which reading does not know of."""
    project = finder.project
    call = call_at(project.file(end.path), end.line)
    if call is None:
        return
    known = {each.function for each in project.crossings.workers if not each.passage.speculative}
    for definition in sent:
        functions = [definition] if definition.kind in ("function", "lambda") else []
        for cls in finder.lineage(definition) if definition.kind == "class" else ():
            symbols = [f"{cls.symbol}.{name}" for name in _RUN_BY_WORKERS]
            functions += [d for d in project.definitions(cls.place.path) if d.symbol in symbols]
        for function in functions:
            if function not in known:
                yield Task(function, (end,), None, False, False, place_of(end.path, call))
