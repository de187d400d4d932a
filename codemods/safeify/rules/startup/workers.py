"""The places where fresh workers start, and what the workers of each run, read and write."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

from safeify import limits
from safeify.analysis.found import Found
from safeify.analysis.model import Definition, Place, SentClass, WorkerEntry
from safeify.catalog.startup import Launcher
from safeify.findings import Route, Step
from safeify.rewrite.edits import Edit
from safeify.rules.context import Context
from safeify.semantic import nodes
from safeify.semantic.arguments import first_argument
from safeify.semantic.calls import Visit
from safeify.semantic.files import Site
from safeify.semantic.globals import Access
from safeify.semantic.order import Order, Prelude
from safeify.semantic.references import Global
from safeify.semantic.uses import Reach
from safeify.semantic.values import first_key
from safeify.sources.entry_points import is_notebook

if TYPE_CHECKING:
    from safeify.rules.startup.statements import Behaviour

# What pickle and libraries call on an object that travels inside another.
_CALLED_IN_WORKERS = ("__call__", "__setstate__")


@dataclass(eq=False)
class Launch:
    """A call that makes workers, or a call that uses workers whose maker is not known."""

    place: Place
    launcher: Launcher | None  # None if the catalog does not say how it takes set-up
    entries: list[WorkerEntry] = field(default_factory=list)
    # For a call of a helper: the launch in it, and the edits that make it pass set-up on.
    behind: Launch | None = None
    edits: tuple[Edit, ...] = ()
    cut_searches: set[Global | Site] = field(default_factory=set)

    @property
    def reach(self) -> Reach:
        """How far its globals are followed."""
        return "here" if len(self.cut_searches) >= limits.CUT_SEARCHES_OF_A_LAUNCH else "everywhere"

    @property
    def is_given_up(self) -> bool:
        return len(self.cut_searches) >= limits.CUT_SEARCHES_AT_MOST

    @property
    def where(self) -> str:
        return f"{self.place.path}:{self.place.line}"


@dataclass(frozen=True)
class Run:
    """A function that workers run, with the entry point that leads to it."""

    entry: WorkerEntry
    visit: Visit

    @property
    def function(self) -> Definition:
        return self.visit.function

    @property
    def route(self) -> Route:
        """From the function up to the boundary."""
        boundary, name = self.entry.boundary, self.entry.function.name
        return *self.visit.route, Step(boundary.path, boundary.line, f"workers run `{name}`")


class Workers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.model = context.model
        self.project = context.project
        self.order = Order(self.model)
        self.behaviours: dict[Definition, Behaviour] = {}  # Scripts run many of the same functions.
        self.runs = cache(self._runs)
        self.reads = cache(self._reads)
        self.own_writes = cache(self._own_writes)
        self._functions = cache(self._find_functions)
        self._functions_naming = cache(self._find_functions_naming)
        self.is_hidden = cache(self._is_hidden)
        self.starts = cache(self._starts)
        self.constructors = cache(self._constructors)
        self.imported_by = cache(self._imported_by)

    @cached_property
    def launches(self) -> list[Launch]:
        """Those whose workers may be new interpreters."""
        found: dict[Place, Launch] = {}
        for entry in self.project.crossings.workers:
            if entry.fresh and not entry.passage.speculative and any(entry.boundary.end):
                for place in entry.made_at or (entry.boundary,):
                    if place not in found:
                        found[place] = Launch(place, self._launcher(place, entry))
                    found[place].entries.append(entry)
        return [found[place] for place in sorted(found)]

    def _launcher(self, place: Place, entry: WorkerEntry) -> Launcher | None:
        launchers = self.project.catalog.launchers
        names = [entry.name] if place == entry.boundary else [entry.name.partition("()")[0]]
        names += self.project.resolve_in_call(place).library
        return next(filter(None, map(launchers.get, names)), None) if entry.made_at else None

    def site(self, launch: Launch) -> Site:
        return self.model.site(launch.place)

    def _starts(self, launch: Launch) -> list[Site]:
        """The places that set its workers going."""
        site = self.site(launch)
        if not (launch.launcher and launch.launcher.lazy):
            return [site]
        return list(self.order.starts_of(site, launch.launcher)) or [site]

    def _constructors(self, launch: Launch) -> list[Site]:
        """For a call of a subclass, the calls by which its `__init__`s go on to the library's."""
        site = self.site(launch)
        made = site.file.callee(site.node).classes if isinstance(site.node, ast.Call) else ()
        lineages = (cls.lineage for cls in self.model.classes.all_of(made))
        methods = (base.method("__init__") for lineage in lineages for base in lineage)
        calls = (
            method.file.site(node)
            for method in filter(None, methods)
            for node in nodes.own_nodes(method.node)
            if nodes.calls_inherited(node, "__init__")
        )
        return list(dict.fromkeys(calls))

    def _imported_by(self, path: str) -> frozenset[str]:
        """A module, and all that it may import, however indirectly."""
        found, pending = {path}, [path]
        for module in pending:
            new = set(self.project.imports(module)) - found
            found |= new
            pending += new
        return frozenset(found)

    def is_run_as_script(self, path: str, launch: Launch) -> bool:
        """Whether a module may be `__main__` when it leads to a launch."""
        roots = self.model.calls.roots(self.site(launch).inside)
        return self.project.has_main_guard(path) and self.project.module(path) in roots

    # --- What they run

    def _runs(self, launch: Launch) -> list[Run]:
        """The functions that its workers surely run, and whose globals they import afresh."""
        found = self._own_runs(launch)
        # A worker that starts workers of its own must have what those read.
        seen = {launch}
        for run in found:
            for inner in self._launches_in.get(run.function, ()):
                if inner not in seen:
                    seen.add(inner)
                    own = (each for each in self._own_runs(inner) if not each.entry.initializer)
                    found += [replace(each, entry=run.entry) for each in own]
        return found

    @cached_property
    def _launches_in(self) -> dict[Definition | None, list[Launch]]:
        found: dict[Definition | None, list[Launch]] = {}
        for launch in self.launches:
            found.setdefault(self.project.around_call(launch.place), []).append(launch)
        return found

    def _own_runs(self, launch: Launch) -> list[Run]:
        is_test, found = self.project.is_test, []
        for entry in [*launch.entries, *self._passengers(launch)]:
            visits = self.model.calls.run_by(entry)
            if not visits.complete:
                reason = "these workers run too much code to see all the globals that they read"
                self._context.unexamined(entry.boundary.path, entry.boundary.line, reason)
            found += [
                Run(entry, visit)
                for visit in self._without_notebooks(launch, visits.items)
                if not visit.guessed
                and (is_test(entry.boundary.path) or not is_test(visit.function.place.path))
                and not self._brings_its_globals(entry, visit.function)
            ]
        return found

    def is_complete(self, launch: Launch) -> bool:
        searches = map(self.model.calls.run_by, launch.entries)
        return not launch.is_given_up and all(search.complete for search in searches)

    def _note_cut(self, launch: Launch, subject: Global | Site) -> None:
        """Count a search for its workers that met a limit."""
        launch.cut_searches.add(subject)
        if launch.reach == "here":
            reason = "these workers read too many widely used globals to follow each to its end"
            self._context.unexamined(launch.place.path, launch.place.line, reason)

    def unexamined_in_a_test(self, setting: Site, name: str) -> None:
        """List a setting that a test makes for its own checks, as a rule, and not for workers."""
        reason = f"a test sets `{name}`, and workers that it may start use that"
        self._context.unexamined(setting.path, setting.line, reason)

    def writes(self, launch: Launch, variable: Global) -> Found[Access]:
        """The writes to a variable, searched as far as the launch can still afford."""
        found = self.model.globals.writes(variable, launch.reach)
        if not found.complete:
            self._note_cut(launch, variable)
        return found

    def prelude(self, launch: Launch, site: Site) -> Prelude | None:
        """How the parent alone runs some code before these workers start, if it does."""
        reach = launch.reach
        if self.order.is_cut_short(site, reach=reach):
            self._note_cut(launch, site)
        starts = [self.site(launch), *self.starts(launch), *self.constructors(launch)]
        found = self.order.prelude(site, starts, reach)
        return None if found and self._is_of_another_test(launch, found.launch.inside) else found

    def _is_of_another_test(self, launch: Launch, code: Definition) -> bool:
        """Tests and scripts that give loaders to one helper do not start a test's own workers."""
        site, is_test = self.site(launch), self.project.is_test
        made, found = (
            is_test(f.place.path) and f.name.startswith("test") for f in (site.inside, code)
        )
        return made and (found or code.kind == "module") and code not in self.order.frames(site)

    def _without_notebooks(self, launch: Launch, visits: Sequence[Visit]) -> Sequence[Visit]:
        """What a notebook gives to a library's pipeline does not run in a test's workers."""
        foreign = {visit.function for visit in visits if is_notebook(visit.function.place.path)}
        if (
            not (foreign and self.project.is_test(launch.place.path))
            or visits[0].function in foreign
        ):
            return visits
        receivers = {visit.function: visit.receiver for visit in visits}
        reached = [visits[0].function]
        for function in reached:
            kinds = {None, receivers[function]}
            callees = {e.callee for each in kinds for e in self.model.calls.callees(function, each)}
            reached += callees.intersection(receivers).difference(foreign, reached)
        return [visit for visit in visits if visit.function in reached]

    def _passengers(self, launch: Launch) -> Iterator[WorkerEntry]:
        """Callables inside what is sent, which a library's code calls, as it does transforms."""
        project, first = self.project, launch.entries[0]
        held = {sent.definition for sent in self.classes_sent_by(launch)}
        boundaries = project.catalog.boundaries.get(first.name, [])
        sends = [each.sends for each in boundaries if each.runs_methods and not each.sends_self]
        if sends and not project.importers(launch.place.path):
            site = self.site(launch)
            given = first_argument(site.node, sends[0]) if isinstance(site.node, ast.Call) else None
            held.update(project.held_by(site.path, given) if given else ())
        known = {entry.function for entry in launch.entries}
        for definition in sorted(held):
            receiver = definition if definition.kind == "class" else None
            lineage = self.model.cls(receiver).lineage if receiver else []
            methods = (
                method
                for base in lineage
                for name in _CALLED_IN_WORKERS
                for method in project.children_named(base.definition, name)
            )
            for function in methods if receiver else [definition]:
                if function not in known and function.kind in ("function", "lambda"):
                    passage = replace(first.passage, confidence="likely")
                    yield replace(
                        first,
                        function=function,
                        receiver=receiver,
                        passage=passage,
                        initializer=False,
                    )

    def classes_sent_by(self, launch: Launch) -> list[SentClass]:
        places = dict.fromkeys([launch.place, *(entry.boundary for entry in launch.entries)])
        return [sent for p in places for sent in self._classes_by_line.get((p.path, p.line), [])]

    @cached_property
    def _classes_by_line(self) -> dict[tuple[str, int], list[SentClass]]:
        found: dict[tuple[str, int], list[SentClass]] = {}
        for sent in self.project.crossings.classes:
            is_sure = sent.passage.pickled and not sent.passage.speculative
            for end in sent.passage.route[-1:] if is_sure else ():
                found.setdefault((end.path, end.line), []).append(sent)
        return found

    @cached_property
    def unnamed(self) -> frozenset[Definition]:
        """What is sent and cannot be found by name, which is for the hoisting rules to mend."""
        return frozenset(sent.definition for sent in self.project.crossings.definitions)

    def sends_by_value(self, entry: WorkerEntry) -> bool:
        """Whether the boundary's pickler sends a script's functions whole, with their globals."""
        catalog = self.project.catalog
        boundaries = catalog.boundaries.get(entry.name, [])
        return any(catalog.picklers[boundary.pickler].closures for boundary in boundaries)

    def _brings_its_globals(self, entry: WorkerEntry, function: Definition) -> bool:
        project, path, home = self.project, function.place.path, entry.function.place.path
        is_closure = "<locals>" in function.symbol and function not in self.unnamed
        if not (is_closure or self.sends_by_value(entry)) or project.importers(path):
            return False
        if self.sends_by_value(entry):
            return True
        # A closure that is no hazard came in a wrapper, unless the worker made it.
        runs = [visit.function for visit in self.model.calls.run_by(entry)]
        if path == home or project.enclosing(function) in runs:
            return False
        imported = project.global_kinds(home)
        return any(p.closures and p.name in imported for p in project.catalog.picklers.values())

    # --- What they read and write

    def _reads(self, launch: Launch, every: bool = False) -> list[tuple[Access, Run]]:
        """Their reads of globals. Unless `every`, only of those that may be written."""
        variables, found = self.model.globals, []
        for run in sorted(self.runs(launch), key=lambda run: len(run.visit.route)):
            if launch.is_given_up:
                break
            accesses = variables.in_function(run.function, only_written=not every)
            reads = [access for access in accesses if access.kind == "read"]
            found += [(read, run) for read in reads]
            # Asked already now, to learn early that there is too much to follow.
            for variable in () if every else dict.fromkeys(read.origin for read in reads):
                if variables.may_be_written(variable):
                    self.writes(launch, variable)
        return [*found, *self._class_reads(launch, [read.origin for read, _ in found])]

    def _class_reads(self, launch: Launch, named: list[Global]) -> Iterator[tuple[Access, Run]]:
        """Their reads of a class's attributes through an instance, or through a parameter."""
        project, variables = self.project, self.model.globals
        sent = self.model.classes.all_of(each.definition for each in self.classes_sent_by(launch))
        classes = [Global(base.path, base.name) for cls in sent for base in cls.lineage]
        for path in dict.fromkeys(entry.boundary.path for entry in launch.entries):
            summaries = map(project.summary, self.model.files.code_in(path))
            names = {name for summary in summaries for name in summary.names}
            named += [variables.references.origin(Global(path, name)) for name in sorted(names)]
        for variable in dict.fromkeys([*classes, *named]):
            if launch.is_given_up:
                return
            module = project.module(variable.path)
            is_data = variables.kind(variable) not in ("class", "late")
            definitions = [] if is_data else project.children_named(module, variable.name)
            if [each.kind for each in definitions] == ["class"] and variables.may_be_written(
                variable
            ):
                keys = {first_key(write.part) for write in self.writes(launch, variable)}
                for key in sorted(filter(None, keys)):
                    if not self.model.attribute(self.model.cls(definitions[0]), key).always_set:
                        yield from self._attribute_reads(launch, variable, key)

    def _attribute_reads(
        self, launch: Launch, cls: Global, name: str
    ) -> Iterator[tuple[Access, Run]]:
        for run in self.runs(launch):
            if name in self.project.summary(run.function).attributes:
                code = self.model.site(run.function)
                for node in nodes.own_nodes(code.node):
                    if isinstance(node, ast.Attribute) and node.attr == name:
                        owner = code.file.resolve(node.value)
                        kinds = self.model.classes.all_of((*owner.classes, *owner.instances))
                        bases = {(base.path, base.name) for each in kinds for base in each.lineage}
                        if cls in bases and isinstance(node.ctx, ast.Load):
                            yield Access("read", cls, cls, (name,), code.at(node)), run

    def companions(self, launch: Launch, entry: WorkerEntry) -> list[WorkerEntry]:
        """An entry point, and those that surely run in the same worker."""
        if entry.made_at:
            others = launch.entries
        else:
            near = {entry.boundary.path, *self.project.imports(entry.function.place.path)}
            others = [
                other
                for other in self.project.crossings.workers
                if other.boundary == entry.boundary or other.boundary.path in near
            ]
        together = (
            other
            for other in others
            if other.initializer or (other.receiver and other.boundary == entry.boundary)
        )
        return list(dict.fromkeys([entry, *together]))

    @cached_property
    def initializing(self) -> frozenset[Definition]:
        """The functions that initializers run."""
        entries = (entry for entry in self.project.crossings.workers if entry.initializer)
        return frozenset(v.function for entry in entries for v in self.model.calls.run_by(entry))

    def _own_writes(self, launch: Launch, entry: WorkerEntry, variable: Global) -> list[Access]:
        """What the worker of one entry point writes to a variable for itself."""
        variables, functions = self.model.globals, self._functions(launch, entry)
        naming = self._functions_naming(launch, entry).get(variable, ())
        computed = variables.computed_stores(variable.path)
        accesses = [a for each in naming for a in variables.in_function(each, only_written=True)]
        accesses += [store for store in computed if store.site.inside in functions]
        writes = (a for a in accesses if a.kind != "read" and written_variable(a) == variable)
        return list(dict.fromkeys(writes))

    def _find_functions(self, launch: Launch, entry: WorkerEntry) -> dict[Definition, None]:
        """All that the worker of one entry point runs."""
        searches = map(self.model.calls.run_by, self.companions(launch, entry))
        return dict.fromkeys(visit.function for visits in searches for visit in visits)

    def _find_functions_naming(
        self, launch: Launch, entry: WorkerEntry
    ) -> dict[Global, list[Definition]]:
        found: dict[Global, list[Definition]] = {}
        for function in self._functions(launch, entry):
            for variable in self.model.globals.named_by(function):
                found.setdefault(variable, []).append(function)
        return found

    def _is_hidden(self, variable: Global) -> bool:
        """Whether only `def`, `class` and `import` statements under a main guard bind it."""
        if self.model.globals.kind(variable) != "late":
            return False
        file = self.model.file(variable.path)
        bindings = file.global_named(variable.name).bindings
        return bool(bindings) and all(
            is_definition(node) and file.flow.is_main_only(node) for node in bindings
        )


def is_definition(binding: ast.AST) -> bool:
    """Whether a name is bound by `def`, `class` or `import`, so that pickle cannot carry it."""
    return isinstance(binding, nodes.DefOrClass | ast.alias)


def written_variable(write: Access) -> Global:
    """The variable that a write binds, or whose object it changes."""
    return write.binding if write.kind == "bind" else write.origin
