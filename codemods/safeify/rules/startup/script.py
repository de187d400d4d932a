"""A script's top-level statements: which of them write what, and which a worker can repeat."""

from __future__ import annotations

import ast
import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

from safeify import limits
from safeify.analysis.model import Definition
from safeify.catalog.startup import Launcher
from safeify.rules.startup.repeats import Obstacle
from safeify.rules.startup.statements import Inherited, Statement, Statements
from safeify.rules.startup.workers import Launch, Workers, is_definition, written_variable
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import File, Site
from safeify.semantic.globals import ANY_NAME, NAME_ONLY, Access
from safeify.semantic.references import Global
from safeify.semantic.values import WHOLE

Write = tuple[Statement, Access]


class Script:
    def __init__(
        self, workers: Workers, file: File, starts: Mapping[ast.AST, Launcher | None]
    ) -> None:
        self.workers = workers
        self.file = file
        self._model = workers.model
        self._reader = Statements(workers, file)
        self.statements = [self._read(node, index) for index, node in enumerate(file.tree.body)]
        self._by_node = {statement.node: statement for statement in self.statements}
        self.launches = self._find_launches()
        # A start that no launch is seen to lead to, as through a partial, may be any of them.
        seen = {statement for each in self.launches.values() for statement in each}
        others = set(map(self.holding, starts)) - seen
        for statements in filter(None, self.launches.values()):
            statements[:] = sorted({*statements, *others}, key=lambda each: each.index)
        self.launchers = {*starts.values(), *(launch.launcher for launch in self.launches)}
        for statement in (
            *map(self.holding, starts),
            *(s for e in self.launches.values() for s in e),
        ):
            statement.starts = True
        indexes = [statement.index for statement in self.statements if statement.starts]
        self.first_start, self.last_start = min(indexes), max(indexes)
        self._binds: dict[Global, list[Write]] = defaultdict(list)
        self._seen_changes: dict[Global, list[Write]] = defaultdict(list)
        self._readers: dict[Global, list[Write]] = defaultdict(list)
        self._index_accesses()
        self._changes = cache(self._find_changes)
        self.obstacle = cache(self._obstacle)
        self.rests_on = cache(self._rests_on)

    def _read(self, node: ast.stmt, index: int) -> Statement:
        statement = self._reader.read(node)
        statement.index = index
        return statement

    def holding(self, node: ast.AST) -> Statement:
        return self._by_node[self.file.top_statement(node)]

    def is_guard(self, statement: Statement) -> bool:
        """Whether it asks which process this is, so that it is no business of a new guard."""
        return self.file.flow.tests_process(statement.node)

    def _find_launches(self) -> dict[Launch, list[Statement]]:
        """Those of this program, each with the statements that are seen to start its workers."""
        workers, module = self.workers, self.workers.project.module(self.file.path)
        imported, found = workers.imported_by(self.file.path), {}
        for launch in (each for each in workers.launches if each.place.path in imported):
            sites = [*workers.starts(launch), workers.site(launch)]
            frames = [workers.order.frames(site).get(module, []) for site in sites]
            callers = [caller for each in frames[:-1] for caller in each] or frames[-1]
            is_own = any(run.function.place.path == self.file.path for run in workers.runs(launch))
            if callers or is_own or workers.order.may_be_called_unseen(sites[-1]):
                statements = {self.holding(caller.site.node) for caller in callers}
                found[launch] = sorted(statements, key=lambda statement: statement.index)
        return found

    # --- Who writes what

    def _index_accesses(self) -> None:
        for statement in self.statements:
            if statement.is_import and any(v.path != self.file.path for v in self._written):
                statement.accesses += self._reads_of_import(statement)
            for access in statement.accesses:
                # A change through an alias is found where the alias is made.
                is_own = access.site.file is self.file and access.site.inside.kind == "module"
                owner = self.holding(access.node) if is_own else statement
                if self.is_guard(owner):
                    continue
                if access.kind == "read":
                    self._readers[access.origin].append((statement, access))
                elif not self._is_of_a_module(access):
                    index = self._binds if access.kind == "bind" else self._seen_changes
                    index[written_variable(access)].append((owner, access))
        for writes in self._binds.values():
            writes.sort(key=lambda write: write[0].index)

    def _is_of_a_module(self, write: Access) -> bool:
        """`os.remove(path)` looks like a change to `os`. What sets a library up is judged apart."""
        if write.kind != "doubt" or self._model.globals.kind(write.origin) != "import":
            return False
        file = self._model.file(write.origin.path)
        binders = self._model.globals.binders(write.origin)
        return all(isinstance(file.parent(node), ast.Import) for node in binders)

    @property
    def _written(self) -> Iterator[Global]:
        yield from self._seen_changes
        yield from self._binds

    def _reads_of_import(self, statement: Statement) -> Iterator[Access]:
        """A module that is imported after the script has changed another may read the change."""
        project, variables, path = self.workers.project, self._model.globals, self.file.path
        for alias in getattr(statement.node, "names", ()):
            modules = project.modules_named(path, *(alias.asname or alias.name).split("."))
            origin = variables.references.origin(Global(path, nodes.bound_name(alias) or ""))
            if not modules and origin.path != path:
                yield Access("read", origin, origin, NAME_ONLY, self.file.site(alias))
                modules = (origin.path,)
            for module in (each for each in modules if each != path):
                run = variables.in_nodes(module, self._model.file(module).tree.body)
                yield from (access for access in run if access.kind == "read")

    def _find_changes(self, variable: Global) -> list[Write]:
        """The statements that may change an object, under any of its names, in their order."""
        variables, found = self._model.globals, list(self._seen_changes.get(variable, ()))
        if variables.is_immutable(variable) or not variables.may_be_written(variable):
            return found
        for write in (each for each in variables.writes(variable) if each.kind != "bind"):
            found += [
                (each, write) for each in self._running(write.site) if not self.is_guard(each)
            ]
        if any(statement.wears for statement, _ in self._binds.get(variable, ())):
            reads = (pair for pair in self._readers[variable] if pair[1].part != NAME_ONLY)
            found += [(s, Access("doubt", r.binding, variable, WHOLE, r.site)) for s, r in reads]
        seen = {statement for statement, _ in [*found, *self._binds.get(variable, ())]}
        for method in self._changing_methods(variable):
            write = Access("doubt", variable, variable, WHOLE, self._model.site(method))
            found += [(s, write) for s in self._by_function.get(method, ()) if s not in seen]
        return sorted(dict.fromkeys(found), key=lambda write: write[0].index)

    def _changing_methods(self, variable: Global) -> Iterator[Definition]:
        """Those of its class that may change their object. It may be this one, by another name."""
        file, model = self._model.file(variable.path), self._model
        values = (nodes.assigned_value(file, node) for node in model.globals.binders(variable))
        classes = (cls for value in values if value for cls in file.resolve(value).instances)
        for method in (each for cls in model.classes.all_of(classes) for each in cls.methods()):
            if method.definition in self._by_function and not method.is_constructor:
                first = nodes.positional(method.node)[:1]
                uses = (use for each in first for use in model.uses(method.site.at(each), "here"))
                if any(use.may_change or (use.kind == "call" and None in use.part) for use in uses):
                    yield method.definition

    def _running(self, site: Site) -> list[Statement]:
        if site.file is self.file and site.inside.kind == "module":
            return [self.holding(site.node)]
        return self._by_function.get(site.inside, [])

    @cached_property
    def _by_function(self) -> dict[object, list[Statement]]:
        found: dict[object, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for function in statement.functions:
                found[function].append(statement)
        return found

    def binds(self, variable: Global) -> list[Write]:
        computed = self._binds.get(Global(variable.path, ANY_NAME), [])
        own = self._binds.get(variable, [])
        is_data = computed and not any(is_definition(write.node) for _, write in own)
        is_data = is_data and self._model.globals.kind(variable) not in (
            "function",
            "class",
            "import",
        )
        return sorted([*own, *computed], key=lambda write: write[0].index) if is_data else own

    def changes(self, read: Access) -> list[Write]:
        if read.part == NAME_ONLY:
            return []
        return [write for write in self._changes(read.origin) if write[1].may_affect(read)]

    def writes_before(self, read: Access, index: int) -> list[Write]:
        """The writes that decide what a read gets at a statement. Scripts reuse names."""
        binds = self.binds(read.binding)
        end = bisect.bisect_left(binds, index, key=lambda write: write[0].index)
        start = next((i for i in reversed(range(end)) if _replaces(*binds[i])), None)
        since = binds[start][0].index if start is not None and read.binding == read.origin else 0
        changes = [write for write in self.changes(read) if since <= write[0].index < index]
        return [*binds[start or 0 : end], *changes]

    def _rests_on(self, statement: Statement) -> list[Statement]:
        """The earlier statements without which it would do something else."""
        found: dict[Statement, None] = {}
        own = defaultdict(list)
        for write in statement.writes:
            if write.kind == "bind" and not isinstance(write.site.parent, ast.AugAssign):
                own[write.binding].append(write)
        for read in statement.reads:
            binders = [w.node for w in own.get(read.binding, ()) if w.site.file is read.site.file]
            if not any(read.site.file.flow.dominates(node, read.node) for node in binders):
                found.update(dict.fromkeys(s for s, _ in self.writes_before(read, statement.index)))
        return list(found)

    # --- What a worker can do without

    def only_gives_names(self, statement: Statement) -> bool:
        """Whether an import takes names from the project's code, and sets nothing up."""
        workers, path = self.workers, self.file.path
        names = [nodes.bound_name(alias) or "*" for alias in getattr(statement.node, "names", ())]
        origins = {self._model.globals.references.origin(Global(path, n)).path for n in names}
        is_used = any(self.file.global_named(name).loads for name in names)
        if not (isinstance(statement.node, ast.ImportFrom) and is_used) or path in origins:
            return False
        homes = {run.function.place.path for each in self.launches for run in workers.runs(each)}
        loaded = {module for home in homes - {path} for module in workers.imported_by(home)}
        new = {module for origin in origins for module in workers.imported_by(origin)} - loaded
        return len(new) <= limits.MODULES_OF_A_GUARDED_IMPORT and not any(map(self._sets_up, new))

    def _sets_up(self, path: str) -> bool:
        """Whether importing a module configures the process, or changes another module."""
        file = self._model.file(path)
        reader = Statements(self.workers, file)
        run = (reader.read(node) for node in file.tree.body if not file.flow.tests_process(node))
        return any(
            each.set_up or each.inherited_writes or any(w.origin.path != path for w in each.writes)
            for each in run
        )

    # --- What a worker can repeat

    def _obstacle(self, statement: Statement) -> Obstacle | None:
        """The gravest reason why the statement should not stay importable."""
        if statement.starts:
            return Obstacle("harm", "effect", "which starts workers")
        found = statement.obstacles
        if statement.is_definition:  # Pickle needs it, whatever its decorators do.
            found = [each for each in found if each.cause in ("chance", "order")]
        found = [*found, *self._inherited_changes(statement), *self._file_changes(statement)]
        return max(found, key=lambda each: each.rank, default=None)

    def _inherited_changes(self, statement: Statement) -> Iterator[Obstacle]:
        """A worker starts with the environment, arguments and folder as the parent left them."""
        for name, key in sorted(statement.inherited_reads | statement.inherited_writes, key=repr):
            is_read = (name, key) in statement.inherited_reads
            for (other, its_key), last in self._last_setters.items():
                is_same = other == name and (key == its_key or None in (key, its_key))
                if is_same and last.index + is_read > statement.index:
                    reason = f"where `{name}` would be another after line {last.line}"
                    yield Obstacle("doubt", "timing", reason)

    @cached_property
    def _last_setters(self) -> dict[Inherited, Statement]:
        early = self.statements[: self.last_start + 1]
        return {key: statement for statement in early for key in statement.inherited_writes}

    def _file_changes(self, statement: Statement) -> Iterator[Obstacle]:
        """What it finds on disk may have changed by the time that a worker looks."""
        looks = (call for call in statement.calls if call.does("reads-file", "lists-files"))
        for look in looks:
            later = [call for index, call in self._file_changers if index > statement.index]
            spoiler = next((call for call in later if _spoils(call, look)), None)
            if later:
                where = (spoiler or later[0]).site.where
                reason = (
                    f"where `{nodes.dotted(look.node.func)}` may find other files after {where}"
                )
                yield Obstacle("doubt" if spoiler else "caution", "timing", reason)

    @cached_property
    def _file_changers(self) -> list[tuple[int, CallEffects]]:
        """The calls that change files before the last worker has started, by their statements."""
        found = [
            (s.index, call) for s in self.statements[: self.last_start + 1] for call in s.calls
        ]
        for launch in self.launches:
            functions = dict.fromkeys(run.function for run in self.workers.runs(launch))
            calls = (call for each in functions for call in self._reader.of_function(each).calls)
            found += [(self.last_start, call) for call in calls]
        return [
            (i, call) for i, call in found if call.changes_a_file() or call.does("makes-folder")
        ]


def _replaces(statement: Statement, write: Access) -> bool:
    """Whether a statement always binds a name. One that reads it too rests on what came before."""
    is_sure = not isinstance(statement.node, nodes.Loop) and write.binding.name != ANY_NAME
    return is_sure and write.site.statement is statement.node


def _spoils(change: CallEffects, look: CallEffects) -> bool:
    if look.does("lists-files"):
        return True
    is_test = look.does("computes") or look.word.startswith(("is_", "exists"))
    return (is_test and change.does("makes-folder")) or _file_of(change) == _file_of(look)


def _file_of(call: CallEffects) -> str:
    """The expression that names the file which a call works on."""
    on_path = not call.node.args or call.word.startswith("write_")
    return ast.dump(getattr(call.node.func, "value", call.node) if on_path else call.node.args[0])
