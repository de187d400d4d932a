"""The call graph: what a function runs, what runs it, and in which process."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal, NamedTuple

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Place, WorkerEntry
from safeify.findings import Route
from safeify.semantic import nodes
from safeify.semantic.classes import CONSTRUCTORS, Classes
from safeify.semantic.edges import Edge
from safeify.semantic.files import Files, Site
from safeify.semantic.unwritten_calls import UnwrittenCalls


class Visit(NamedTuple):
    """A function that a search reached, with the calls that lead back to where it began."""

    function: Definition
    route: Route = ()
    guessed: bool = False
    receiver: Definition | None = None  # the class of its `self`, where that is known


@dataclass(frozen=True)
class Caller:
    """A place in some code, with the calls that lead from it down to where a search began."""

    files: Files = field(compare=False, repr=False)
    inside: Definition
    place: Place
    route: Route = ()
    guessed: bool = False
    known: Site | None = field(default=None, compare=False)

    @cached_property
    def site(self) -> Site:
        """Its node, for which the file is parsed; for an implicit call, its statement."""
        return self.known or self.files.site_near(self.place)

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def line(self) -> int:
        return self.place.line


@dataclass(frozen=True)
class RunsIn:
    """The processes that are seen to run a function."""

    parent: bool
    worker: bool
    unknown: bool  # code that the project does not show may run it, in either

    @property
    def only_parent(self) -> bool:
        return not (self.worker or self.unknown)

    @property
    def only_worker(self) -> bool:
        return not (self.parent or self.unknown)


class Calls:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._files = classes.files
        self._project = classes.files.project
        self._unwritten = UnwrittenCalls(classes, self.is_entry)
        self.callees = cache(self._callees)
        self.edges_to = cache(self._edges_to)
        self.callers = cache(self._callers)
        self._edges_by_line = cache(self._sort_edges)
        self._class_around = cache(classes.definition_around)
        self.below = cache(self._below)
        self.runs_in = cache(self._runs_in)

    # --- Downwards

    def _callees(self, code: Definition, receiver: Definition | None = None) -> list[Edge]:
        """What its own code runs, when `self` is of the class `receiver`."""
        if code.kind == "factory":
            return []
        written = list(self._written_calls(code, receiver))
        return [*written, *self._unwritten.calls_in(code, receiver, {e.callee for e in written})]

    def _written_calls(self, code: Definition, receiver: Definition | None) -> Iterator[Edge]:
        project = self._project
        for call in project.calls_in(code, receiver):
            may_construct = all(callee.name == "__init__" for callee in call.callees)
            made = project.resolve_in_call(call.place).classes if may_construct else ()
            only = made[0] if len(made) == 1 else None
            for callee in call.callees:
                yield Edge("call", code, call.place, callee, call.guessed, only)
            for cls in self._classes.all_of(made):
                for callee in self._run_by_construction(cls.definition):
                    yield Edge("implicit", code, call.place, callee, False, cls.definition)

    def _run_by_construction(self, definition: Definition) -> Iterator[Definition]:
        """What runs beside `__init__`: `__post_init__`, and the lambdas that make defaults."""
        project = self._project
        for base in self._classes.of(definition).lineage:
            for name in sorted(base.names.intersection(CONSTRUCTORS) - {"__init__"}):
                yield from project.children_named(base.definition, name)
            if project.is_decorated(base.definition):
                yield from (c for c in project.children(base.definition) if c.kind == "lambda")

    def made_by(self, site: Site, receiver: Definition | None = None) -> list[Edge]:
        """The calls that one statement or expression makes, its class bodies' too."""
        file = site.file
        first = min(map(nodes.start, [site.node, *getattr(site.node, "decorator_list", ())]))
        last = nodes.end(site.node)
        scopes = file.scopes.around(site.node).chain()
        code = file.definition(next(s for s in scopes if s.kind != "comprehension").node)
        return [
            edge
            for edge in self._edges_by_line(code, receiver).between(first[0], last[0])
            if not any(edge.place.end)
            or (first <= (edge.place.line, edge.place.column) and edge.place.end <= last)
        ]

    def _sort_edges(self, code: Definition, receiver: Definition | None) -> _ByLine:
        return _ByLine(self.callees(code, receiver))

    def _below(
        self, function: Definition, receiver: Definition | None = None, *, guesses: bool = False
    ) -> Found[Visit]:
        """A function and all that it runs, nearest first.

        Functions that are matched by name alone come last, and only with `guesses` does the
        search go on from them.
        """
        return self._search([Visit(function, receiver=receiver)], guesses)

    def below_sites(
        self, sites: Iterable[Site], receiver: Definition | None = None, *, guesses: bool = False
    ) -> Found[Visit]:
        """The functions that some statements or expressions run, however indirectly."""
        edges = (edge for site in sites for edge in self.made_by(site, receiver))
        origins = (self._visit(Visit(edge.caller, receiver=receiver), edge) for edge in edges)
        return self._search(list(origins), guesses)

    def run_by(self, entry: WorkerEntry, *, guesses: bool = False) -> Found[Visit]:
        """What a worker runs, from one of its entry points."""
        return self.below(entry.function, entry.receiver, guesses=guesses)

    def _search(self, origins: list[Visit], guesses: bool) -> Found[Visit]:
        visits: dict[Definition, Visit] = {}
        followed: set[tuple[Definition, Definition | None]] = set()
        sure = deque(visit for visit in origins if not visit.guessed)
        unsure = deque(visit for visit in origins if visit.guessed)
        while (sure or unsure) and len(followed) < limits.FUNCTIONS_BELOW:
            visit = (sure or unsure).popleft()
            visits.setdefault(visit.function, visit)
            key = visit.function, visit.receiver
            if key in followed or (visit.guessed and not guesses):
                continue
            followed.add(key)
            for edge in self.callees(*key):
                if (edge.callee, self._receiver(visit, edge)) not in followed:
                    following = self._visit(visit, edge)
                    (unsure if following.guessed else sure).append(following)
        return Found(tuple(visits.values()), not sure and not unsure)

    def _visit(self, visit: Visit, edge: Edge) -> Visit:
        route, guessed = (edge.step, *visit.route), visit.guessed or edge.guessed
        return Visit(edge.callee, route, guessed, self._receiver(visit, edge))

    def _receiver(self, visit: Visit, edge: Edge) -> Definition | None:
        receiver = edge.receiver or visit.receiver
        is_own = receiver and self._class_around(edge.callee) in self._project.mro(receiver)
        return receiver if is_own else None

    # --- Upwards

    def _callers(self, function: Definition) -> Found[Edge]:
        """As `edges_to`, and incomplete if the function may be called where none is seen."""
        project, name = self._project, function.name
        is_open = nodes.is_dunder(name) and name not in CONSTRUCTORS  # Libraries call these too.
        is_known = function.kind == "class" or function in project.properties_named(name)
        complete = is_known or not (is_open or project.has_unknown_callers(function))
        return Found(
            self.edges_to(function), complete and not self._unwritten.is_cut_short(function)
        )

    def _edges_to(self, function: Definition) -> tuple[Edge, ...]:
        """The places that are seen to run a function."""
        project = self._project
        if function.kind in ("module", "factory"):
            return ()
        outer = project.enclosing(function)
        if function.kind == "class" and outer:
            return (Edge("implicit", outer, function.place, function),)
        edges = list(self.calls_of(function))
        edges += self._unwritten.calls_of(function, {edge.caller for edge in edges})
        if function.name in CONSTRUCTORS and function.name != "__init__" and outer:
            made = (
                call for cls in (outer, *project.subclasses(outer)) for call in project.callers(cls)
            )
            edges += [Edge("implicit", c.inside, c.place, function, c.guessed) for c in made]
        return tuple(dict.fromkeys(edges))

    def calls_of(self, function: Definition) -> tuple[Edge, ...]:
        """The calls of a function that are written out."""
        return tuple(
            Edge("call", call.inside, call.place, function, call.guessed)
            for call in self._project.callers(function)
            # Any object has `__len__`, so a guess at one says nothing.
            if not (call.guessed and nodes.is_dunder(function.name))
        )

    def at(self, where: Site | Place) -> Caller:
        """A place, as the start of a search upwards."""
        inside = None if isinstance(where, Site) else self._project.around_call(where)
        if isinstance(where, Place) and inside and inside.kind != "class":
            return Caller(self._files, inside, where)
        site = where if isinstance(where, Site) else self._files.site(where)
        return Caller(self._files, site.inside, site.place, known=site)

    def above(
        self,
        where: Site | Place,
        *,
        guesses: bool = False,
        most: int | None = None,
        also: Callable[[Caller], Iterable[Caller]] = lambda caller: (),
    ) -> Found[Caller]:
        """A place, and then the calls that lead to it, nearest first.

        Incomplete only at a limit. Ask `callers` whether one function's callers are all known.
        `most` lowers that limit, and `also` gives further places that run a caller's code.
        """
        found = [self.at(where)]
        seen: set[Definition] = set()
        for caller in found:
            if caller.inside not in seen:
                if len(seen) >= (most or limits.FUNCTIONS_ABOVE):
                    return Found(tuple(found), complete=False)
                seen.add(caller.inside)
                found += [outer for outer in self.outwards(caller) if guesses or not outer.guessed]
                found += also(caller)
        return Found(tuple(found), not any(map(self._unwritten.is_cut_short, seen)))

    def meetings(self, first: Site, second: Site) -> Found[tuple[Caller, Caller]]:
        """The pairs of places, each in one function or module, that lead to two others.

        Their order there is the order in which the two run.
        """
        firsts, seconds = self.above(first), self.above(second)
        by_code: dict[Definition, list[Caller]] = {}
        for caller in seconds:
            by_code.setdefault(caller.inside, []).append(caller)
        pairs = ((one, other) for one in firsts for other in by_code.get(one.inside, ()))
        return Found(tuple(pairs), firsts.complete and seconds.complete)

    def outwards(self, caller: Caller) -> Iterator[Caller]:
        """One step of `above`: the places that run the code which a caller is in."""
        for edge in self.edges_to(caller.inside):
            route, guessed = (edge.step, *caller.route), caller.guessed or edge.guessed
            yield Caller(self._files, edge.caller, edge.place, route, guessed)

    # --- Processes

    @cached_property
    def _entries(self) -> set[Definition]:
        return {entry.function for entry in self._project.crossings.workers}

    def is_entry(self, function: Definition) -> bool:
        """Whether a boundary has a worker call it."""
        return function in self._entries

    def roots(
        self, function: Definition, skip: Callable[[Edge], bool] = lambda edge: False
    ) -> Found[Definition]:
        """Where the runs of a function begin, leaving out the calls that `skip` picks.

        A root is a module, a worker's entry point, a framework's hook, or a function that nothing
        is seen to call.
        """
        roots: list[Definition] = []
        pending = {function}
        queue = [function]
        for current in queue:
            if len(pending) > limits.FUNCTIONS_ABOVE:
                return Found(tuple(roots), complete=False)
            edges = [edge for edge in self.edges_to(current) if edge.caller != current]
            if not edges or self.is_entry(current) or self._hook(current):
                roots.append(current)
            for edge in edges:
                if edge.caller not in pending and not skip(edge):
                    pending.add(edge.caller)
                    queue.append(edge.caller)
        return Found(tuple(roots), not any(map(self._unwritten.is_cut_short, queue)))

    def process_of(self, root: Definition) -> Literal["parent", "worker", "unknown"]:
        """The process in which a root runs."""
        if self.is_entry(root):
            return "worker"
        return "parent" if root.kind == "module" else self._hook(root) or "unknown"

    def _hook(self, function: Definition) -> Literal["parent", "worker"] | None:
        hooks = self._project.catalog.hooks if "." in function.symbol else []
        return next((hook.runs_in for hook in hooks if function.name in hook.method), None)

    def _runs_in(self, function: Definition) -> RunsIn:
        """Whether the parent runs a function, and whether a worker does."""
        roots = self.roots(function)
        seen = set(map(self.process_of, roots))
        return RunsIn("parent" in seen, "worker" in seen, "unknown" in seen or not roots.complete)


class _ByLine:
    """The edges of one function, by their lines."""

    def __init__(self, edges: list[Edge]) -> None:
        self._edges = sorted(edges, key=lambda edge: edge.place.line)
        self._lines = [edge.place.line for edge in self._edges]

    def between(self, first: int, last: int) -> list[Edge]:
        return self._edges[bisect_left(self._lines, first) : bisect_right(self._lines, last)]
