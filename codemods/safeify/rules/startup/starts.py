"""Finds the modules that start workers as they are imported."""

from __future__ import annotations

import ast
from collections import defaultdict, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cache

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Place, WorkerStart
from safeify.catalog.startup import Launcher
from safeify.findings import Step
from safeify.rules.context import Context
from safeify.rules.startup.switches import Gate, gates_before, passes, through_call
from safeify.rules.startup.workers import Workers
from safeify.semantic import nodes
from safeify.semantic.calls import Caller
from safeify.semantic.edges import Edge
from safeify.semantic.files import Site


@dataclass(frozen=True)
class Start:
    """A place that leads to a start of workers."""

    caller: Caller
    launcher: Launcher | None
    is_conditional: bool = False  # a function on the way may not get as far
    gates: tuple[Gate, ...] = ()  # the tests further down that this function's parameters decide
    seems_off: bool = False  # the script seems to choose a way without workers

    @property
    def site(self) -> Site:
        return self.caller.site


def starts_on_import(context: Context, workers: Workers) -> dict[str, list[Start]]:
    """For each module, the unguarded places in its own code that start workers."""
    found: dict[str, list[Start]] = defaultdict(list)
    ways = _Ways(context, workers)
    for boundary in context.project.crossings.starts:
        with context.isolated(f"the workers at {boundary.call.path}:{boundary.call.line}"):
            for start in _Search(context, workers, ways, boundary).starts():
                found[start.caller.path].append(start)
    return dict(sorted(found.items()))


class _Ways:
    """The calls that lead down to each place where workers start."""

    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._calls = context.model.calls
        self._order = workers.order
        self._to = cache(self._find)
        # The loaders of many scripts are started at one place, as in a trainer.
        self.climbed: dict[object, Found[Start]] = {}

    def judged(self, start: Start, inner: Caller) -> Start | None:
        """None where the constants and objects that a script passes down choose another way."""
        outer, project = start.caller, self._context.project
        if outer.inside == inner.inside or self._context.settings.assume_spawn:
            return start
        ways = self._to(inner.site, inner.place)
        if ways.complete and not project.may_reach(outer.place, ways.items):
            return None
        if inner.path != outer.path and project.is_made_elsewhere(inner.inside, outer.path):
            return replace(start, seems_off=True)
        return replace(
            start, seems_off=not project.may_reach(outer.place, ways.items, by_name=True)
        )

    def _find(self, site: Site, place: Place) -> Found[tuple[Definition, Place, bool]]:
        calls = self._calls
        above = calls.above(site, guesses=True, also=self._indirect_callers)
        edges = (edge for code in {c.inside: 0 for c in above} for edge in calls.edges_to(code))
        last = {place, *(edge.place for edge in edges if edge.kind != "call")}
        complete = above.complete and all(self._indirect_callers(c).complete for c in above)
        return Found(tuple((c.inside, c.place, c.place in last) for c in above), complete)

    def _indirect_callers(self, caller: Caller) -> Found[Caller]:
        is_handed_on = any(edge.kind == "callback" for edge in self._calls.edges_to(caller.inside))
        return self._order.indirect_callers(caller) if is_handed_on else Found()


class _Search:
    def __init__(
        self, context: Context, workers: Workers, ways: _Ways, boundary: WorkerStart
    ) -> None:
        self._ways = ways
        self._context = context
        self._model = context.model
        self._workers = workers
        self._boundary = boundary
        self._above = context.model.calls.above(boundary.call)
        self._launcher = context.project.catalog.launchers.get(boundary.name)
        self._entries = context.project.catalog.boundaries.get(boundary.name, [])
        inactive = (off for entry in self._entries for off in entry.inactive)
        self._counts = {off.keyword for off in inactive if 0 in off.equals}  # zero means no workers

    def starts(self) -> Iterator[Start]:
        name, place, above = self._boundary.name, self._boundary.call, self._above
        if not above.complete:
            self._list_as_unexamined()
        if not any(map(self._may_be_on_import, above)):
            return
        first, launcher = above.items[0], self._launcher
        if passes(first.site, self._counts, ...) and not self._context.settings.assume_spawn:
            reason = "the number of workers is still `...`; with any, this needs a main guard"
            self._context.unexamined(place.path, place.line, reason)
            return
        is_lazy = launcher.lazy if launcher else self._is_a_loader()
        note = f"`{name}` {'is made' if is_lazy else 'starts workers'} here"
        made = list(self._climb(replace(first, route=(Step(place.path, place.line, note),))))
        if not is_lazy:
            yield from made
            return
        made.sort(key=lambda start: start.seems_off)
        makers = {start.caller.path: start for start in reversed(made)}
        for site in self._workers.order.starts_of(first.site, launcher) if made else ():
            step = Step(site.path, site.line, "its workers start here")
            caller = replace(self._model.calls.at(site), route=(step,))
            for start in self._climb(caller, makers):
                maker = makers[start.caller.path]
                is_same = start.site.statement is maker.site.statement
                route = (*maker.caller.route, *(() if is_same else start.caller.route))
                unsure = start.is_conditional or maker.is_conditional
                seems_off = start.seems_off or maker.seems_off
                yield Start(replace(start.caller, route=route), launcher, unsure, (), seems_off)

    def _list_as_unexamined(self) -> None:
        reason = "too much code leads here to tell whether it runs as a module is imported"
        self._context.unexamined(self._boundary.call.path, self._boundary.call.line, reason)

    def _is_a_loader(self) -> bool:
        """Whether it only makes an object, whose workers start as it is read."""
        is_made = "()" not in self._boundary.name
        return is_made and any(each.runs_methods and not each.sends_self for each in self._entries)

    def _may_be_on_import(self, caller: Caller) -> bool:
        """Nothing is parsed."""
        is_call = self._context.project.around_call(caller.place) is not None
        is_guarded = is_call and self._context.project.is_under_main_guard(caller.place)
        return caller.inside.kind == "module" and not is_guarded

    def _climb(self, first: Caller, paths: Container[str] | None = None) -> Iterator[Start]:
        """The unguarded places in modules that lead to one, through calls that do not shut it.

        With `paths`, only those in some modules.
        """
        key = first, self._boundary.name, self._above.complete
        if key not in self._ways.climbed:
            self._ways.climbed[key] = self._in_modules(first)
        found = self._ways.climbed[key]
        if not found.complete:
            self._list_as_unexamined()
        wanted = (start for start in found if paths is None or start.caller.path in paths)
        return filter(None, (self._ways.judged(start, first) for start in wanted))

    def _in_modules(self, first: Caller) -> Found[Start]:
        pending = deque([Start(first, self._launcher)])
        seen: set[object] = set()
        found, complete = [], True
        while pending:
            start = pending.popleft()
            caller = start.caller
            if caller.site.file.flow.is_under_process_test(caller.site.node):
                continue
            if caller.inside.kind == "module":
                found.append(start)
            elif len(seen) >= limits.FUNCTIONS_ABOVE:
                complete = False
            elif not caller.guessed and (caller.inside, start.gates) not in seen:
                seen.add((caller.inside, start.gates))
                pending.extend(self._at_callers(start))
        return Found(tuple(found), complete)

    def _at_callers(self, start: Start) -> Iterator[Start]:
        calls, site = self._model.calls, start.site
        function = self._model.site(start.caller.inside)
        is_conditional = start.is_conditional or bool(site.file.flow.conditions(site.node))
        gates = (*start.gates, *gates_before(site, function, self._counts))
        edges = calls.callers(start.caller.inside)
        is_handed_on = False
        for edge, outer in zip(edges, calls.outwards(start.caller), strict=True):
            if not self._is_run(edge, outer):
                is_handed_on = True
                continue
            onward = through_call(gates, outer.site, function) if edge.kind == "call" else ()
            is_off = onward is None or passes(outer.site, self._counts, 0)
            if not is_off or self._context.settings.assume_spawn:
                yield Start(outer, self._launcher, is_conditional, onward or ())
        if is_handed_on and self._above.complete:
            written = {edge.place for edge in edges if edge.kind == "call"}
            others = self._workers.order.indirect_callers(start.caller)
            if not others.complete:
                self._list_as_unexamined()
            for outer in others:
                if outer.place not in written:
                    yield Start(outer, self._launcher, True)

    def _is_run(self, edge: Edge, outer: Caller) -> bool:
        """A function that is handed on runs at once only if the taker is known to call it."""
        if edge.kind != "callback":
            return True
        calls = (node for node in nodes.executed([outer.site.node]) if isinstance(node, ast.Call))
        return any(self._model.effects(outer.site.at(n)).does("calls-argument") for n in calls)
