"""The call graph: what a function runs, what runs it, and in which process."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Literal

from safeify import limits
from safeify.analysis.model import Definition, Place, WorkerEntry
from safeify.findings import Route, Step
from safeify.semantic import nodes
from safeify.semantic.classes import CONSTRUCTORS, Classes
from safeify.semantic.files import Files, Site
from safeify.semantic.found import Found


@dataclass(frozen=True)
class Edge:
    """One place where a function, class body or module runs a function."""

    # An `implicit` call is made by syntax, as of a property or `__getitem__`. A `callback` is
    # handed to other code, or defined and not called by name.
    kind: Literal["call", "implicit", "callback"]
    caller: Definition
    place: Place  # only its line counts, unless it has an `end`
    callee: Definition
    guessed: bool = False  # the callee was matched by its name alone
    receiver: Definition | None = None  # the class, where the call makes an instance

    @property
    def step(self) -> Step:
        return Step(self.place.path, self.place.line, f"`{self.callee.name}` is called here")


@dataclass(frozen=True)
class Visit:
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
        self.callees = cache(self._callees)
        self.edges_to = cache(self._edges_to)
        self.callers = cache(self._callers)
        self._edges_by_line = cache(self._sort_edges)
        self._unwritten_in = cache(self._find_unwritten)
        self._callbacks_in = cache(lambda code: tuple(self._callback_calls(code, None, set())))
        self.below = cache(self._below)
        self.runs_in = cache(self._runs_in)

    # --- Downwards

    def _callees(self, code: Definition, receiver: Definition | None = None) -> list[Edge]:
        """What its own code runs, when `self` is of the class `receiver`."""
        if code.kind == "factory":
            return []
        written = list(self._written_calls(code, receiver))
        return [*written, *self._unwritten_calls(code, receiver, {e.callee for e in written})]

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

    def _unwritten_calls(
        self, code: Definition, receiver: Definition | None, called: set[Definition]
    ) -> Iterator[Edge]:
        yield from self._operator_calls(code, receiver)
        yield from self._property_calls(code, receiver)
        yield from self._callback_calls(code, receiver, called)

    def _operator_calls(self, code: Definition, receiver: Definition | None) -> Iterator[Edge]:
        for call in self._project.implicit_calls(code, receiver):
            yield from (Edge("implicit", code, call.place, callee) for callee in call.callees)

    def _callback_calls(
        self, code: Definition, receiver: Definition | None, called: set[Definition]
    ) -> Iterator[Edge]:
        for callee, line in self._callbacks(code, receiver, called):
            if callee not in self._entries:  # It is handed to workers, and they run it.
                yield Edge("callback", code, Place(code.place.path, line, 0), callee)

    def _property_calls(
        self, code: Definition, receiver: Definition | None, only: str | None = None
    ) -> Iterator[Edge]:
        summary = self._project.summary(code)
        touched = summary.attributes | summary.changed
        asked = [name for name in touched if name == only] if only else touched
        names = set(filter(self._project.properties_named, asked))
        if not names:
            return
        site = self._files.site(code)
        own = nodes.self_name(site.node) if receiver and isinstance(site.node, nodes.Def) else None
        for node in nodes.own_nodes(site.node):
            if isinstance(node, ast.Attribute) and node.attr in names:
                is_own = receiver and nodes.is_name(node.value, own)
                owners = [receiver] if is_own else site.file.resolve(node.value).instances
                for accessor in self._accessors(filter(None, owners), node):
                    yield Edge("implicit", code, site.file.place(node), accessor)

    def _accessors(self, owners: Iterable[Definition], node: ast.Attribute) -> list[Definition]:
        """The getters that reading an attribute runs, or else the setters and deleters."""
        found, getters = [], self._project.properties_named(node.attr)
        for cls in self._classes.all_of(owners):
            definer = next((base for base in cls.lineage if node.attr in base.names), None)
            methods = self._project.children_named(definer.definition, node.attr) if definer else []
            if methods and methods[0] in getters:
                found += methods[:1] if isinstance(node.ctx, ast.Load) else methods[1:]
        return list(dict.fromkeys(found))

    def _callbacks(
        self, code: Definition, receiver: Definition | None, called: set[Definition]
    ) -> Iterator[tuple[Definition, int]]:
        project = self._project
        children = project.children(code)
        for child in children:
            is_nested = code.kind in ("function", "lambda") and child not in called
            if (
                child.kind == "class"
                or is_nested
                or (child.kind, code.kind) == ("lambda", "module")
            ):
                yield child, child.place.line
        for words, line in project.summary(code).passed:
            named = [c for c in children if (c.name,) == words and c.kind == "function"]
            yield from ((f, line) for f in named or self._functions_named(code, receiver, words))

    def _functions_named(
        self, code: Definition, receiver: Definition | None, words: tuple[str, ...]
    ) -> list[Definition]:
        """The functions that `name`, `module.name` or `self.name` may be, in some code."""
        project, path, name = self._project, code.place.path, words[-1]
        if words[:-1] in (("self",), ("cls",)):
            around = receiver or self._class_around(code)
            lineage = self._classes.of(around).lineage if around else []
            definer = next((base for base in lineage if name in base.names), None)
            methods = project.children_named(definer.definition, name) if definer else []
            return [method for method in methods if method not in project.properties_named(name)]
        if words[:-1] and project.global_kinds(path).get(words[0]) != "import":
            return []
        homes = project.modules_named(path, *words[:-1]) if words[:-1] else (path,)
        origins = filter(None, (project.global_origin(home, name) for home in homes))
        named = (project.children_named(project.module(home), word) for home, word in origins)
        return [each for found in named for each in found if each.kind == "function"]

    def _class_around(self, code: Definition | None) -> Definition | None:
        while code and code.kind != "class":
            code = self._project.enclosing(code)
        return code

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
                following = self._visit(visit, edge)
                if (following.function, following.receiver) not in followed:
                    (unsure if following.guessed else sure).append(following)
        return Found(tuple(visits.values()), not sure and not unsure)

    def _visit(self, visit: Visit, edge: Edge) -> Visit:
        receiver = edge.receiver or visit.receiver
        if receiver and self._class_around(edge.callee) not in self._project.mro(receiver):
            receiver = None
        route = (edge.step, *visit.route)
        return Visit(edge.callee, route, visit.guessed or edge.guessed, receiver)

    # --- Upwards

    def _callers(self, function: Definition) -> Found[Edge]:
        """As `edges_to`, and incomplete if the function may be called where none is seen."""
        project, name = self._project, function.name
        is_open = nodes.is_dunder(name) and name not in CONSTRUCTORS  # Libraries call these too.
        is_known = function.kind == "class" or function in project.properties_named(name)
        complete = is_known or not (is_open or project.has_unknown_callers(function))
        return Found(self.edges_to(function), complete)

    def _edges_to(self, function: Definition) -> tuple[Edge, ...]:
        """The places that are seen to run a function."""
        project = self._project
        if function.kind in ("module", "factory"):
            return ()
        outer = project.enclosing(function)
        if function.kind == "class" and outer:
            return (Edge("implicit", outer, function.place, function),)
        edges = list(self.calls_of(function))
        edges += self._unwritten_callers(function, {edge.caller for edge in edges})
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

    def _unwritten_callers(self, function: Definition, calling: set[Definition]) -> list[Edge]:
        """The edges to a function with no call in sight. `calling` is the code that has one."""
        project, name = self._project, function.name
        outer = project.enclosing(function)
        if outer and (outer.kind in ("function", "lambda") or function.kind == "lambda"):
            found = self._unwritten_calls(outer, None, {function} if outer in calling else set())
            return [edge for edge in found if edge.callee == function]
        if outer and nodes.is_dunder(name):
            paths, word = self._paths_near(outer) if name not in CONSTRUCTORS else [], None
        else:
            paths, word = [*dict.fromkeys([function.place.path, *project.files_using(name)])], name
        return [edge for path in paths for edge in self._unwritten_in(path, word).get(function, ())]

    def _find_unwritten(self, path: str, name: str | None) -> dict[Definition, list[Edge]]:
        """A file's unwritten calls, by callee: of functions of a name, or of special methods."""
        found: dict[Definition, list[Edge]] = {}
        for code in self._files.code_in(path):
            if name:
                edges = list(self._property_calls(code, None, name))
                if any(words[-1] == name for words, _ in self._project.summary(code).passed):
                    edges += self._callbacks_in(code)
            else:
                edges = [*self._operator_calls(code, None), *self._callbacks_in(code)]
            for edge in edges:
                found.setdefault(edge.callee, []).append(edge)
        return found

    def _paths_near(self, definition: Definition) -> list[str]:
        """The files of a class and its subclasses, their importers, and those on their routes."""
        project = self._project
        classes = {definition, *project.subclasses(definition)}
        sent = (each for each in project.crossings.classes if each.definition in classes)
        own = sorted({cls.place.path for cls in classes})
        routes = (step.path for each in sent for step in each.passage.route)
        importers = (other for path in own for other in project.importers(path))
        paths = dict.fromkeys([*own, *routes, *importers])
        return [path for path in paths if path in project.paths][: limits.FILES_FOR_AN_OPERATOR]

    def above(self, where: Site | Place, *, guesses: bool = False) -> Found[Caller]:
        """A place, and then the calls that lead to it, nearest first.

        Incomplete only at the limit. Ask `callers` whether one function's callers are all known.
        """
        inside = None if isinstance(where, Site) else self._project.around_call(where)
        if isinstance(where, Place) and inside and inside.kind != "class":
            found = [Caller(self._files, inside, where)]
        else:
            site = where if isinstance(where, Site) else self._files.site(where)
            found = [Caller(self._files, site.inside, site.place, known=site)]
        seen: set[Definition] = set()
        for caller in found:
            if caller.inside not in seen:
                if len(seen) >= limits.FUNCTIONS_ABOVE:
                    return Found(tuple(found), complete=False)
                seen.add(caller.inside)
                found += [outer for outer in self.outwards(caller) if guesses or not outer.guessed]
        return Found(tuple(found))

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
        return Found(tuple(roots))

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
