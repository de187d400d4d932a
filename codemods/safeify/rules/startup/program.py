"""Which functions a worker runs, and which code leads up to a place in the parent."""

from __future__ import annotations

import ast
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from safeify.analysis.model import Call, Definition, Place, SentClass, WorkerEntry
from safeify.findings import Route, Step
from safeify.rules.startup.accesses import Accesses
from safeify.rules.startup.aliases import Variable
from safeify.rules.startup.scopes import function_around, place_of, top_statement, under_main_guard
from safeify.rules.syntax import called_name

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_MOST_CALLS_DOWN = 6
_MOST_CALLS_UP = 5
_MOST_FUNCTIONS = 400
_LARGE = 400  # files
_HUGE = 1500  # files
_MOST_FOLLOWED_IF_LARGE = 60
_MOST_EXAMINED_IF_HUGE = 5  # files
_MOST_GETTERS = 2
_PASSED = re.compile(r"(?:[(,]\s*|=)(\w+)(?=\s*[,)])")
_ATTRIBUTE = re.compile(r"\.(\w+)\b(?!\()")
# Command-line libraries call the function that these are given.
_RUNNERS = frozenset({"run", "Fire", "CLI", "dispatch_command"})


@dataclass(frozen=True)
class Visit:
    """A function that runs, with the calls that lead back from it to where the search began."""

    function: Definition
    route: Route
    guessed: bool = False
    cut_short: bool = False  # the search ended before it followed this function's calls


@dataclass(frozen=True)
class Site:
    """A node in the code of a function or module, with the calls that lead down to a place."""

    inside: Definition
    line: int
    find_node: Callable[[], ast.AST]  # most sites' files are never parsed
    route: Route = ()
    guessed: bool = False

    @property
    def path(self) -> str:
        return self.inside.place.path

    @cached_property
    def node(self) -> ast.AST:
        return self.find_node()


class Program:
    def __init__(self, project: Project, *, thorough: bool = False) -> None:
        self.project = project
        self._is_huge = len(project.paths) > _HUGE and not thorough
        launchers = {entry.boundary.path for entry in self.fresh_workers} if self._is_huge else None
        self.accesses = Accesses(project, launchers)
        self._is_large = len(project.paths) > _LARGE and not thorough
        self._examined: set[str] = set()
        self._followed: set[Definition] = set()
        self.late_imports = cache(self._late_imports)
        self.run_by = cache(self._run_by)
        self._mentioned_in = cache(self._find_mentioned)
        self._getters_near = cache(self._find_getters_near)
        self._getters_in = cache(self._find_getters)
        self.reaches_import = cache(self._reaches_import)
        self.leading_to = cache(self._leading_to)
        self.leading_to_call = cache(self._leading_to_call)
        self.library_names = cache(self._library_names)

    @cached_property
    def thorough(self) -> Program:
        """With no saving for a large project's sake. A rewrite must see all that workers read."""
        return Program(self.project, thorough=True) if self._is_large else self

    @cached_property
    def all_fresh_workers(self) -> list[WorkerEntry]:
        """Those that may start as new interpreters, at a call that the project makes."""
        return [
            entry
            for entry in self.project.crossings.workers
            if entry.fresh and not entry.passage.speculative and any(entry.boundary.end)
        ]

    @cached_property
    def fresh_workers(self) -> list[WorkerEntry]:
        """Those to examine. In a huge project, what only its library code starts is passed over."""
        project, crossings = self.project, self.project.crossings
        if len(project.paths) <= _HUGE:
            return self.all_fresh_workers
        # A fix to what they are sent could uncover a silent fault.
        mended = {s.passage.route[-1].path for s in crossings.definitions if s.passage.route}
        return [
            entry
            for entry in self.all_fresh_workers
            if entry.boundary.path in mended or project.has_main_guard(entry.boundary.path)
        ]

    def site(self, path: str, node: ast.AST) -> Site:
        function = function_around(self.project.file(path), node)
        inside = self.project.definition(path, function) if function else self.project.module(path)
        return Site(inside, getattr(node, "lineno", 1), lambda: node)

    def site_at(self, place: Place) -> Site:
        inside = self.project.around_call(place)
        if inside is None or inside.kind == "class":
            return self.site(place.path, self.project.node_at(place))
        return Site(inside, place.line, partial(self.project.node_at, place))

    def _library_names(self, path: str, call: ast.Call) -> tuple[str, ...]:
        return self.project.resolve_in_call(place_of(path, call)).library

    def run_by_worker(self, entry: WorkerEntry) -> list[Visit]:
        visits = self.run_by(entry.function, entry.receiver, mentions=True)
        if not self.sends_by_value(entry):
            return visits
        return [visit for visit in visits if self.project.importers(visit.function.place.path)]

    def sends_by_value(self, entry: WorkerEntry) -> bool:
        """Whether a script's functions travel whole, with the globals that they read."""
        if self.project.importers(entry.function.place.path):
            return False
        catalog, names = self.project.catalog, self.project.resolve_in_call(entry.boundary).library
        boundaries = (each for name in names for each in catalog.boundaries.get(name, []))
        return any(catalog.picklers[boundary.pickler].closures for boundary in boundaries)

    def comes_wrapped(self, function: Definition, entry: WorkerEntry) -> bool:
        """A script's closure that is no hazard, where the worker's module has a pickler for it."""
        project = self.project
        is_closure = "<locals>" in function.symbol and function not in self.unnamed
        home = entry.function.place.path
        if not is_closure or function.place.path == home or project.importers(function.place.path):
            return False
        makers = (visit.function for visit in self.run_by_worker(entry))
        if any(function.symbol.startswith(f"{maker.symbol}.<locals>") for maker in makers):
            return False  # The worker makes it, from its own import of the script.
        nodes = ast.walk(project.file(home).tree)
        imported = {node.name for node in nodes if isinstance(node, ast.alias)}
        return any(p.closures and p.name in imported for p in project.catalog.picklers.values())

    def classes_sent_at(self, boundary: Place) -> list[SentClass]:
        return self._classes_by_end.get((boundary.path, boundary.line), [])

    @cached_property
    def _classes_by_end(self) -> dict[tuple[str, int], list[SentClass]]:
        found: dict[tuple[str, int], list[SentClass]] = {}
        for sent in self.project.crossings.classes:
            for end in sent.passage.route[-1:] if sent.passage.pickled else ():
                found.setdefault((end.path, end.line), []).append(sent)
        return found

    @cached_property
    def unnamed(self) -> frozenset[Definition]:
        """What is sent and cannot be found by name, which is for the hoisting rules to mend."""
        return frozenset(sent.definition for sent in self.project.crossings.definitions)

    def takes_guard_along(self, function: Definition) -> bool:
        """Whether it is under a guard, whose variables it gets as arguments once it is hoisted."""
        if function not in self.unnamed:
            return False
        return under_main_guard(self.project.file(function.place.path), self.project.node(function))

    def is_hidden(self, variable: Variable) -> bool:
        """Whether only `def`, `class` and `import` statements under a guard bind it."""
        if self.project.global_kinds(variable[0]).get(variable[1]) != "late":
            return False
        file = self.project.file(variable[0])
        binders = self.accesses.binders(variable)
        return bool(binders) and all(
            not isinstance(node, ast.Name | ast.ExceptHandler) and under_main_guard(file, node)
            for node in binders
        )

    def sets_for_itself(self, entry: WorkerEntry, variable: Variable) -> bool:
        """Whether the worker, or an initializer, binds a global of a script."""
        if b"global" not in self.project.raw(variable[0]):
            return False
        starters = [entry, *(other for other in self.fresh_workers if other.initializer)]
        return any(
            access.kind == "bind" and access.binding == variable
            for starter in starters
            for visit in self.run_by_worker(starter)
            if visit.function.place.path == variable[0]
            for access in self.accesses.of_function(visit.function)
        )

    def _run_by(
        self, first: Definition, receiver: Definition | None = None, *, mentions: bool = False
    ) -> list[Visit]:
        """The function and those that it calls, nearest first.

        With `mentions`, also those that it runs with no call in sight: callbacks and properties.
        """
        visits = {first: Visit(first, ())}
        pending = deque([(visits[first], receiver)])
        guesses: dict[Definition, Visit] = {}
        followed = set()
        while pending and len(visits) < _MOST_FUNCTIONS:
            visit, receiver = pending.popleft()
            if not self._may_follow(visit.function):
                continue
            followed.add(visit.function)
            calls = self.project.calls_in(visit.function, receiver)
            for call in [*calls, *self._mentioned_in(visit.function)] if mentions else calls:
                for callee in call.callees:
                    if callee in visits or callee.kind not in ("function", "lambda"):
                        continue
                    step = Step(call.place.path, call.place.line, f"`{callee.name}` is called here")
                    found = Visit(callee, (step, *visit.route), call.guessed)
                    if call.guessed:
                        guesses.setdefault(callee, found)
                        continue
                    visits[callee] = found
                    if len(found.route) < _MOST_CALLS_DOWN:
                        pending.append((found, self._receiver_of(callee, receiver)))
        sure = (v if f in followed else replace(v, cut_short=True) for f, v in visits.items())
        return [*sure, *(v for v in guesses.values() if v.function not in visits)]

    def misses_calls(self, visits: list[Visit]) -> bool:
        """Whether the search that found them left a call of the project's own unfollowed."""
        found = {visit.function for visit in visits}
        return any(
            not call.guessed and not found.issuperset(call.callees)
            for visit in visits
            if visit.cut_short
            for call in self.project.calls_in(visit.function)
        )

    def may_examine(self, function: Definition) -> bool:
        """In a huge project, workers' code is parsed only in scripts and in a few other files."""
        path = function.place.path
        if not self._is_huge or self.project.has_main_guard(path):
            return True
        if len(self._examined) < _MOST_EXAMINED_IF_HUGE:
            self._examined.add(path)
        return path in self._examined

    def _may_follow(self, function: Definition) -> bool:
        """In a large project, calls are followed in its scripts and in a few other functions."""
        if not self._is_large or self.project.has_main_guard(function.place.path):
            return True
        if len(self._followed) < _MOST_FOLLOWED_IF_LARGE:
            self._followed.add(function)
        return function in self._followed

    def _find_mentioned(self, function: Definition) -> list[Call]:
        """From the text alone, since most of these functions are never parsed."""
        project, path = self.project, function.place.path
        text = self.accesses.suspects.text_of(function)
        found = [child for child in project.children(function) if child.kind != "class"]
        for name in dict.fromkeys(_PASSED.findall(text)):
            home, original = project.global_origin(path, name) or (path, "")
            if project.global_kinds(home).get(original) == "function":
                found += project.children_named(project.module(home), original)
        for name in dict.fromkeys(_ATTRIBUTE.findall(text)):
            getters = self._getters_near(path).get(name, [])
            found += getters if len(getters) <= _MOST_GETTERS else []
        return [Call(function.place, function, tuple(found), ())]

    def _find_getters_near(self, path: str) -> dict[str, list[Definition]]:
        """By name, the properties in a file and in those that it imports."""
        found: dict[str, list[Definition]] = {}
        for module in (path, *self.project.imports(path)):
            for getter in self._getters_in(module):
                found.setdefault(getter.name, []).append(getter)
        return found

    def _find_getters(self, path: str) -> list[Definition]:
        first: dict[str, Definition] = {}
        for getter in (
            self.project.properties(path) if b"property" in self.project.raw(path) else ()
        ):
            first.setdefault(getter.symbol, getter)
        return list(first.values())

    def _reaches_import(self, function: Definition, depth: int = _MOST_CALLS_UP) -> bool:
        """Whether some module may call a function outside its guard. Nothing is parsed."""
        if self._may_be_handed(function):
            return True
        if self._is_large and depth < _MOST_CALLS_UP - 1:
            return False
        return any(
            not self.project.is_under_main_guard(call.place)
            if call.inside.kind == "module"
            else depth and not call.guessed and self.reaches_import(call.inside, depth - 1)
            for call in self.project.callers(function)
        )

    def _may_be_handed(self, function: Definition) -> bool:
        raw = self.project.raw(function.place.path)
        return any(f"{runner}({function.symbol}".encode() in raw for runner in _RUNNERS)

    def _receiver_of(self, callee: Definition, receiver: Definition | None) -> Definition | None:
        inherited = receiver and self.project.enclosing(callee) in self.project.mro(receiver)
        return receiver if inherited else None

    def callers(self, site: Site) -> Iterator[Site]:
        """The places that run the function or module which a site is in."""
        function = site.inside
        if function.kind == "module":
            return
        note = f"`{function.name}` is called here"
        for call in self.project.callers(function):
            outer = self.site_at(call.place)
            route = (Step(outer.path, outer.line, note), *site.route)
            yield replace(outer, route=route, guessed=site.guessed or call.guessed)
        if self._may_be_handed(function):
            for node in _handed_to_runner(self.project.file(site.path).tree, function.name):
                route = (Step(site.path, node.lineno, note), *site.route)
                yield replace(self.site(site.path, node), route=route, guessed=site.guessed)

    def _leading_to(self, path: str, node: ast.AST) -> list[Site]:
        return self._with_callers(self.site(path, node))

    def _leading_to_call(self, place: Place) -> list[Site]:
        return self._with_callers(self.site_at(place))

    def _with_callers(self, first: Site) -> list[Site]:
        """A site, and the calls above it that are no guess."""
        sites = [first]
        seen = set()
        for site in sites:
            if site.inside not in seen and len(site.route) < _MOST_CALLS_UP:
                seen.add(site.inside)
                if len(seen) < (_MOST_CALLS_UP if self._is_large else _MOST_FUNCTIONS):
                    sites.extend(outer for outer in self.callers(site) if not outer.guessed)
        return sites

    def runs_on_import(self, site: Site) -> bool:
        if site.inside.kind != "module":
            return False
        return not under_main_guard(self.project.file(site.path), site.node)

    def _late_imports(self, path: str) -> list[Site]:
        """The imports of a module, if every one of them is in a function or under a guard."""
        name = self.project.module_name(path).rpartition(".")[2]
        at_top = re.compile(rb"\n(?:from|import) .*\b%b\b" % re.escape(name.encode()))
        if any(at_top.search(self.project.raw(other)) for other in self.project.importers(path)):
            return []
        sites = [
            self.site(importer, node)
            for importer in self.project.importers(path)
            for node in self.project.file(importer).walk_naming(name)
            if isinstance(node, ast.Import | ast.ImportFrom) and name in _words(node)
        ]
        return [] if any(map(self.runs_on_import, sites)) else sites

    def span_of(self, site: Site) -> tuple[int, int]:
        """The lines of the function, or of the module's statement, that a site is in."""
        if site.inside.kind != "module":
            return site.inside.place.line, site.inside.end_line
        statement = top_statement(self.project.file(site.path), site.node)
        return statement.lineno, statement.end_lineno or statement.lineno

    def starts_later(self, names: Iterable[str]) -> bool:
        """Whether a boundary only makes an object that starts workers when it is used."""
        return any(
            name in ("multiprocessing.Process", "concurrent.futures.ProcessPoolExecutor")
            or any(
                boundary.runs_methods and not boundary.sends_self and "()" not in name
                for boundary in self.project.catalog.boundaries.get(name, [])
            )
            for name in names
        )


def _words(statement: ast.Import | ast.ImportFrom) -> list[str]:
    dotted = [getattr(statement, "module", None) or "", *(alias.name for alias in statement.names)]
    return ".".join(dotted).split(".")


def _handed_to_runner(module: ast.Module, name: str) -> Iterator[ast.Call]:
    for statement in module.body:
        for inner in statement.body if isinstance(statement, ast.If) else [statement]:
            call = getattr(inner, "value", None)
            if (
                isinstance(call, ast.Call)
                and called_name(call) in _RUNNERS
                and any(getattr(argument, "id", None) == name for argument in call.args)
            ):
                yield call
