"""Finds the globals that workers read, and that only the parent has set."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from safeify.analysis.model import Definition, WorkerEntry
from safeify.rules.context import Context
from safeify.rules.startup.reruns import guarded_scripts, varying_globals
from safeify.rules.startup.sendable import is_shared_view
from safeify.rules.startup.transfers import values_on_import
from safeify.rules.startup.workers import Launch, Run, Workers, is_definition, written_variable
from safeify.semantic import nodes
from safeify.semantic.calls import Caller
from safeify.semantic.files import Site
from safeify.semantic.globals import ANY_NAME, NAME_ONLY, Access
from safeify.semantic.idle_writes import is_idle
from safeify.semantic.model import Model
from safeify.semantic.order import Prelude
from safeify.semantic.references import Global
from safeify.semantic.values import WHOLE, first_key
from safeify.sources.entry_points import is_unimportable


@dataclass(frozen=True)
class Lack:
    """A write that a forked worker would have seen, and a read that it affects."""

    write: Access
    read: Access
    run: Run
    # None for an object that is made on import, so that each fresh worker has its own.
    prelude: Prelude | None
    is_default: bool = False  # The function took the object when it was defined.
    varies: bool = False  # Each import makes it anew, from the clock or by chance.

    @property
    def variable(self) -> Global:
        is_computed = self.write.binding.name == ANY_NAME
        return self.read.binding if is_computed else written_variable(self.write)


class Lacks:
    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._workers = workers
        self._model = workers.model
        self._globals = workers.model.globals
        self._order = workers.order
        self._prelude = cache(self._find_prelude)
        self._writes_before_import = cache(self._find_writes_before_import)
        self._unfinished: set[Global] = set()  # Not all of their writes were seen.
        self._writes = cache(self._find_writes)
        self._is_idle = cache(self._find_idle)

    def of(self, launch: Launch) -> list[Lack]:
        found: list[Lack] = []
        judged: set[object] = set()
        for read, run in self._workers.reads(launch):
            key = read.binding, read.origin, read.part, run.entry, run.function
            if key not in judged and not self._is_exempt(read, run):
                judged.add(key)
                found += self._of_read(launch, read, run)
        found += self._of_defaults(launch)
        found += self._of_varying(launch)
        reads = (read for read, _ in self._workers.reads(launch))
        wanted = {variable for read in reads for variable in (read.binding, read.origin)}
        for variable in sorted(wanted & self._unfinished - {lack.variable for lack in found}):
            line = next(map(nodes.line_of, self._globals.binders(variable)), 1)
            reason = f"workers read `{variable.name}`, which has too many uses to see what sets it"
            self._context.unexamined(variable.path, line, reason)
        return found

    def _is_exempt(self, read: Access, run: Run) -> bool:
        """Whether the read needs nothing from the parent, or is for another rule to mend."""
        if is_unimportable(read.binding.path):
            return True  # The function must first move to a module that workers can import.
        if self._workers.is_hidden(read.binding):
            return True
        if read.part != NAME_ONLY and _is_stored_into(read.site):
            return True
        # Hoisted out of a guard, a function gets the guard's variables as arguments.
        function = self._model.site(run.function)
        is_captured = read.binding.path == function.path and run.function in self._workers.unnamed
        return is_captured and function.file.flow.is_main_only(function.node)

    def _of_read(self, launch: Launch, read: Access, run: Run) -> Iterator[Lack]:
        for variable in dict.fromkeys([read.binding, read.origin]):
            for write in self._shared_objects.get(variable, ()):
                is_read = write.kind == "bind" or (read.part != NAME_ONLY and write.affects(read))
                if is_read and not self.is_provided(launch, run.entry, write, read):
                    yield Lack(write, read, run, None)
            for write in self._writes(launch, variable):
                if not write.affects(read) or (read.part == NAME_ONLY and write.kind != "bind"):
                    continue
                yield from self._of_write(launch, write, read, run)
        for write in self._writes_before_import(launch, read.binding):
            yield from self._of_write(launch, write, read, run)

    def _of_write(self, launch: Launch, write: Access, read: Access, run: Run) -> Iterator[Lack]:
        # A search nearby is the cheapest of these questions, and a full one the dearest.
        if launch.reach == "here" and not self._prelude(write, launch):
            return
        if self._is_idle(write) or self.is_provided(launch, run.entry, write, read):
            return
        prelude = self._prelude(write, launch)
        if prelude and _expects_fork(write.site) and not self._context.settings.assume_spawn:
            reason = f"workers read `{write.binding.name}`, which seems to be set only if they fork"
            self._context.unexamined(write.path, write.line, reason)
        elif prelude:
            yield Lack(write, read, run, prelude)

    def _find_writes_before_import(self, launch: Launch, variable: Global) -> list[Access]:
        """The writes that decide its value, because its module is first imported after them."""
        file, sources = self._model.file(variable.path), []
        for binder in filter(file.runs_on_import, self._globals.binders(variable)):
            origin = self._globals.references.origin(variable)
            if origin != variable:
                sources.append(Access("read", origin, origin, NAME_ONLY, file.site(binder)))
            elif not is_definition(binder):
                sources += self._globals.in_nodes(file.path, [file.statement(binder)])
        writes = [
            write
            for source in sources
            if source.kind == "read" and source.origin.path != variable.path
            for each in dict.fromkeys([source.binding, source.origin])
            for write in self._writes(launch, each)
            if write.affects(source) and (write.kind == "bind" or source.part != NAME_ONLY)
        ]
        imports = (
            self._order.late_imports(variable.path)
            if writes and launch.reach == "everywhere"
            else []
        )
        return [
            Access("bind", variable, variable, WHOLE, write.site)
            for write in writes
            if imports and not self._is_idle(write)
            if any(self._order.precedes(write.site, site) for site in imports)
        ]

    def _find_writes(self, launch: Launch, variable: Global) -> list[Access]:
        """Those that may leave the parent with another value than a fresh import gives."""
        if not self._globals.may_be_written(variable):
            return []
        writes = self._workers.writes(launch, variable)
        late = [
            write
            for write in writes
            # Whoever reads it has imported its own module.
            if not (write.path == variable.path and self._order.runs_on_import(write.site))
        ]
        is_fixed = self._globals.is_immutable(variable)  # Only a binding can then matter.
        if not (writes.complete or (is_fixed and self._globals.references.to(variable).complete)):
            self._unfinished.add(variable)
        return late

    def _find_prelude(self, write: Access, launch: Launch) -> Prelude | None:
        workers, site = self._workers, self._workers.site(launch)
        is_imported = any(run.function.place.path == write.path for run in workers.runs(launch))
        if is_imported and self._order.runs_on_import(write.site):
            return None
        order, reach = self._order, launch.reach
        prelude = workers.prelude(launch, write.site) or order.prelude_through_framework(
            write.site, site, workers.imported_by, reach
        )
        if not prelude and reach == "everywhere" and order.is_cut_short(write.site, site):
            name = write.binding.name
            reason = f"too much code leads here to tell if `{name}` is set before workers start"
            self._context.unexamined(write.path, write.line, reason)
        return prelude

    # --- Writes that change nothing

    def _find_idle(self, write: Access) -> bool:
        is_moot = write.kind == "remove" and self._starts_empty(write.origin)
        return is_moot or is_idle(self._model, write)

    def _starts_empty(self, variable: Global) -> bool:
        """Whether a fresh worker has nothing in it, and so lacks what the parent takes out."""
        file = self._model.file(variable.path)
        values = [nodes.assigned_value(file, node) for node in self._globals.binders(variable)]
        if not (values and all(map(_is_empty, values))):
            return False
        writes = self._globals.writes(variable)
        frames = (self._order.frames(write.site) for write in writes if write.kind == "change")
        callers = (caller for each in frames for callers in each.values() for caller in callers)
        is_seen = writes.complete and not self._order.is_cut_short(*(w.site for w in writes))
        return is_seen and not any(map(self._order.is_on_import, callers))

    # --- What a worker does for itself

    def is_provided(self, launch: Launch, entry: WorkerEntry, write: Access, read: Access) -> bool:
        """Whether an initializer sets it, or it is a cache that the worker fills for itself."""
        # What travels with a task can run only within it, so the task may provide for it too.
        is_passenger = entry not in launch.entries and launch.launcher and launch.launcher.is_task
        if is_passenger and all(self.is_provided(launch, e, write, read) for e in launch.entries):
            return True
        anything = [Global(each.path, ANY_NAME) for each in (read.binding, read.origin)]
        variables = dict.fromkeys([read.binding, read.origin, *anything])
        writes = (
            own for each in variables for own in self._workers.own_writes(launch, entry, each)
        )
        if any(self._makes_up_for(each, write, read) for each in writes):
            return True
        if is_carried := write.kind == "bind" and self._is_carried_by_name(entry, read):
            reason = f"workers read `{read.binding.name}`, which a job seems to carry by its name"
            self._context.unexamined(write.path, write.line, reason)
        return is_carried

    def _is_carried_by_name(self, entry: WorkerEntry, read: Access) -> bool:
        """Whether a job's class lists it as `module.name`, and sets such names in the worker."""
        if entry.receiver is None:
            return False
        project = self._model.project
        module = project.module_name(read.binding.path).rpartition(".")[2]
        visits = self._model.calls.run_by(entry)
        own = (v.function for v in visits if project.enclosing(v.function) == entry.receiver)
        return any("setattr" in project.summary(each).names for each in own) and any(
            nodes.string(node) == f"{module}.{read.binding.name}"
            for node in nodes.descendants(self._model.site(entry.receiver).node)
        )

    def _makes_up_for(self, own: Access, write: Access, read: Access) -> bool:
        if own.kind == "change" and own.origin.name == ANY_NAME:
            # It fills the module's objects, which it picks by name.
            return write.kind != "bind" and own.origin.path == read.origin.path
        if not own.affects(read) or own.kind == "doubt" or self._is_only_a_default(own, write):
            return False
        if own.site != write.site and self._only_adds(own):
            return False
        if own.kind == "bind":
            return not self._is_only_sometimes(own)
        if own.kind == "remove":  # It takes out what the parent put in.
            return write.kind == "remove"
        mine, theirs = first_key(own.part), first_key(write.part)
        if write.kind != "bind":
            return mine in (None, theirs) or theirs is None
        # The parent built a table, and the worker fills its own.
        is_table = mine is None and not self._shared_objects.get(write.binding)
        return is_table and self.exists_on_import(write.binding) and self._is_as_good(write)

    def _is_as_good(self, bind: Access) -> bool:
        """Whether the import leaves an object to fill, and the parent's is not in shared memory."""
        early = values_on_import(self._model, bind.binding)
        if early and all(each and nodes.is_none(each.node) for each in early):
            return False
        value = nodes.assigned_value(bind.site.file, bind.node)
        if value is None:
            return True
        site, handles = bind.site.at(value), self._model.catalog.handles
        made = (handles.get(name.removesuffix("()")) for name in site.resolve().library)
        return not (
            any(e and e.kind == "shared" for e in made) or is_shared_view(self._model, site)
        )

    def _is_only_sometimes(self, own: Access) -> bool:
        """Whether a task sets it to a literal on some paths, and leaves the old value on others."""
        file, function = own.site.file, own.site.file.function_around(own.node)
        if not (function and isinstance(own.node, ast.Name)):
            return False
        variable = file.variable(own.node)
        tests = [test for test, _ in file.flow.conditions(own.node)]
        return (
            nodes.is_literal(nodes.assigned_value(file, own.node))
            and variable not in file.scopes.mentions(tests)
            and own.site.inside not in self._workers.initializing
            and not file.flow.always_runs(variable.bindings, function)
        )

    def _only_adds(self, own: Access) -> bool:
        """Whether it builds on the parent's value: by `+=`, or in a task by `append`."""
        called = nodes.called_name(nodes.method_call(own.site.file, own.node))
        appends = called in ("append", "add") and own.site.inside not in self._workers.initializing
        return appends or isinstance(own.site.statement, ast.AugAssign)

    def _is_only_a_default(self, own: Access, write: Access) -> bool:
        """Whether the worker fills it in if it is empty, where the parent put something else."""
        statement, theirs = own.site.statement, write.site.statement
        if not (isinstance(statement, ast.Assign) and isinstance(theirs, ast.Assign)):
            return False
        file, target = own.site.file, ast.dump(statement.targets[0])
        tests = [test for test, _ in file.flow.conditions(statement)]
        asked = (node for test in tests for node in nodes.descendants(test))
        loaded = target.replace("Store()", "Load()")
        if not any(ast.dump(node) == loaded and nodes.is_tested(file, node) for node in asked):
            return False
        setter = own.site.inside
        mentioned = file.scopes.mentions([file.parent(statement) or statement])
        if setter == write.site.inside:
            return self._is_asked_in_two_ways(setter, [v.name for v in mentioned if v.parameter])
        if nodes.is_none(theirs.value):
            return False
        if self._model.calls.is_entry(setter) and any(each.parameter for each in mentioned):
            return False  # It makes the value again, from what the parent passes.
        mine, other = (ast.dump(getattr(s.value, "func", s.value)) for s in (statement, theirs))
        return mine != other and nodes.called_name(theirs.value) != setter.name

    def _is_asked_in_two_ways(self, getter: Definition, parameters: list[str]) -> bool:
        """Whether some calls say how to fill it in, and others count on that having been done."""
        edges = [e for e in self._model.calls.callers(getter) if e.kind == "call" and not e.guessed]
        calls = [self._model.site(edge.place) for edge in edges] if parameters else []
        given = [self._model.bind(c, getter).given for c in calls if isinstance(c.node, ast.Call)]
        return any(len({name in each for each in given}) > 1 for name in parameters)

    def exists_on_import(self, variable: Global) -> bool:
        """Whether a fresh worker finds something under the name, and so raises no error."""
        file = self._model.file(variable.path)
        bindings = file.global_named(variable.name).bindings
        real = (node for node in bindings if not is_for_type_checkers(file.site(node)))
        callers = (caller for node in real for caller in self._model.calls.above(file.site(node)))
        return hasattr(builtins, variable.name) or any(map(self._order.is_on_import, callers))

    # --- What each import makes anew

    @cached_property
    def _shared_objects(self) -> dict[Global, list[Access]]:
        """The globals that are given a `multiprocessing` lock, queue or value on import."""
        project = self._model.project
        names = [name for name, entry in project.catalog.handles.items() if entry.kind == "shared"]
        found: dict[Global, list[Access]] = {}
        for call in project.calls_to(*names):
            for caller in self._model.calls.above(call.place):
                if self._order.is_on_import(caller) and not self._only_names(caller):
                    for write in _holders(caller.site):
                        found.setdefault(write.origin, []).append(write)
        for buffer in [*found]:
            for write in self._views_of(buffer):
                found.setdefault(write.origin, []).append(write)
        return found

    def _of_varying(self, launch: Launch) -> Iterator[Lack]:
        """A script's globals that its import makes from the clock or by chance."""
        paths = {variable.path for variable in self._varying}
        for run in self._workers.runs(launch):
            if run.function.place.path in paths:
                for read in self._globals.in_function(run.function):
                    write = self._varying.get(read.binding) if read.kind == "read" else None
                    if write and not self.is_provided(launch, run.entry, write, read):
                        yield Lack(write, read, run, None, varies=True)

    @cached_property
    def _varying(self) -> dict[Global, Access]:
        found = {}
        for file in guarded_scripts(self._workers):
            for name, target in varying_globals(self._model, file).items():
                variable = Global(file.path, name)
                found[variable] = Access("bind", variable, variable, WHOLE, file.site(target))
        return found

    def _of_defaults(self, launch: Launch) -> Iterator[Lack]:
        """The shared objects that a task has as the defaults of its parameters."""
        paths = {variable.path for variable in self._shared_objects}
        for run in self._workers.runs(launch):
            site = self._model.site(run.function) if run.function.place.path in paths else None
            if site and isinstance(site.node, nodes.Def) and run.function == run.entry.function:
                given = [default for _, default in nodes.defaults(site.node)]
                for read in self._globals.in_nodes(site.path, given):
                    for write in self._shared_objects.get(read.origin, ())[-1:]:
                        yield Lack(write, read, run, None, is_default=True)

    def _views_of(self, buffer: Global) -> Iterator[Access]:
        """The globals that are made on import as arrays over its memory."""
        for site in (each.site for each in self._globals.references.to(buffer)):
            value = getattr(site.statement, "value", None)
            is_early = value and site.file.runs_on_import(site.node)
            kinds = site.file.resolve(value).library if value and is_early else ()
            if self._model.catalog.effects.find("views", kinds):
                yield from _holders(site)

    def _only_names(self, caller: Caller) -> bool:
        """Whether it puts a function into a table, and gives it to no library that may call it."""
        is_call = self._model.project.around_call(caller.place) is not None
        edges = self._model.calls.made_by(caller.site)
        if is_call or any(edge.kind != "callback" for edge in edges):
            return False
        site = caller.site
        calls = (node for node in nodes.executed([site.node]) if isinstance(node, ast.Call))
        return not any(site.file.callee(call).library for call in calls)


def only_silences(model: Model, writes: Sequence[Access]) -> bool:
    """Whether they switch a stream to the null device and back. Workers then only say more."""
    if not writes or any(write.kind != "bind" for write in writes):
        return False
    home = model.file(writes[0].binding.path)
    early = filter(home.runs_on_import, model.globals.binders(writes[0].binding))
    defaults = {nodes.dotted(nodes.assigned_value(home, node)) for node in early} - {"?"}
    silencing = []
    for write in writes:
        file = write.site.file
        value = nodes.assigned_value(file, write.node)
        if isinstance(value, ast.Call):
            names = tuple(name for node in value.args[:1] for name in file.resolve(node).library)
            silencing.append(model.catalog.effects.find("discards", names) is not None)
        elif nodes.dotted(value) not in defaults:
            return False
    return bool(defaults and silencing) and all(silencing)


def is_for_type_checkers(site: Site) -> bool:
    tests = site.file.flow.conditions(site.node)
    return any(holds and nodes.last_name(test) == "TYPE_CHECKING" for test, holds in tests)


def _expects_fork(write: Site) -> bool:
    """Whether a write is under a test for fork, or for the Pythons that fork by default."""
    file = write.file
    tests = [test for test, holds in file.flow.conditions(write.node) if holds]
    flags = [
        node for test in tests for node in nodes.descendants(test) if isinstance(node, ast.Name)
    ]
    tests += filter(None, (file.only_value(file.variable(flag)) for flag in flags))
    return any(map(_is_true_of_fork, (node for test in tests for node in nodes.descendants(test))))


def _is_true_of_fork(node: ast.AST) -> bool:
    match node:
        case ast.Compare(_, [ast.Eq()], [ast.Constant("fork")]):
            return True
        case ast.Compare(version, [ast.Lt()], [ast.Tuple([ast.Constant(3), ast.Constant(14)])]):
            return nodes.last_name(version) == "version_info"
    return False


def _is_stored_into(site: Site) -> bool:
    """Whether it is the `state` of `state.key = 1`, whatever `__setattr__` may look at."""
    target = site.parent
    is_target = isinstance(getattr(target, "ctx", None), ast.Store)
    is_owner = getattr(target, "value", None) is site.node
    return is_target and is_owner and isinstance(site.statement, ast.Assign)


def _holders(made: Site) -> Iterator[Access]:
    """The global, or the attribute of a class, that a statement gives its value to."""
    file, statement = made.file, made.statement
    owner = file.parent(statement)
    for target in nodes.targets_of(file, getattr(statement, "value", None) or statement):
        if isinstance(target, ast.Name) and isinstance(owner, ast.ClassDef):
            variable = Global(file.path, owner.name)
            yield Access("change", variable, variable, (target.id,), made.at(target))
        elif isinstance(target, ast.Name):
            variable = Global(file.path, target.id)
            yield Access("bind", variable, variable, WHOLE, made.at(target))


def _is_empty(value: ast.expr | None) -> bool:
    if isinstance(value, ast.Call):
        return not (value.args or value.keywords)
    return isinstance(value, ast.List | ast.Dict) and len(nodes.descendants(value)) <= 2
