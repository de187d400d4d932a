"""A global that cannot be sent, and how a fresh worker can make its own from what can be."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Sequence

from safeify.catalog.startup import ProcessState
from safeify.rewrite.edits import ref
from safeify.rewrite.edits.startup import Value, tuple_of
from safeify.rules.diagnosis import Refused
from safeify.rules.handles.attributes import called
from safeify.rules.handles.openings import Opening, handle_kinds, named_for
from safeify.rules.handles.safety import reopening, sql
from safeify.rules.handles.safety.files import FileEvents, Removal
from safeify.rules.startup.process_state import settings_of
from safeify.rules.startup.repeats import obstacle_in
from safeify.rules.startup.sendable import options_to_send
from safeify.rules.startup.statements import Statements
from safeify.rules.startup.transfers import Transfer, Transfers
from safeify.semantic import nodes
from safeify.semantic.effects import CallEffects
from safeify.semantic.files import Site
from safeify.semantic.references import Global
from safeify.semantic.values import Use, overlap

# The syntax of a value that is written out in full. A lambda or a choice is not.
_PLAIN = (
    *(ast.Call, ast.keyword, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Constant),
    *(ast.Tuple, ast.List, ast.BinOp, ast.UnaryOp, ast.JoinedStr, ast.FormattedValue),
    *(ast.expr_context, ast.operator, ast.unaryop),
)
# With these kinds, a new object is as good as the parent's, unless the parent has changed that.
_RENEWABLE = frozenset({"handle", "lock", "cache", "module", "other"})
_INERT = frozenset({"store", "test", "pass", "return"})
# Where an import looks. A fresh worker is given `sys.path` as it is at the start.
_IMPORT_SYSTEM = ProcessState(
    "sys.path",
    set_by=tuple(f"sys.path.{word}" for word in ("insert", "pop", "remove", "clear", "reverse")),
    stored_in=("sys.path", "sys.modules"),
)


def made_again(planner: Transfers, variable: Global) -> Transfer | None:
    """None unless a fresh worker is shown to get the like of what a forked one inherits.

    A forked worker keeps what it inherits, so nothing changes under fork.
    """
    try:
        return _Remaking(planner, variable).transfer()
    except Refused:
        return None


class _Remaking:
    def __init__(self, planner: Transfers, variable: Global) -> None:
        self._planner = planner
        self._workers = workers = planner.workers
        self._model = workers.model
        self._order = workers.order
        self._launch = planner.launch
        self._site = workers.site(planner.launch)
        self._variable = variable
        self._file = workers.model.file(variable.path)

    def transfer(self) -> Transfer | None:
        file, name = self._file, self._variable.name
        if not (file is self._site.file is self._planner.speller.file and self._is_in_sight(name)):
            return None
        places = self._places()
        if len({tuple(map(ast.dump, steps)) for steps in places}) != 1:
            return None
        ends = [file.site(steps[-1].targets[0]) for steps in places]
        is_view = self._is_shared_view(places[0])
        if not (tests := self._tests(places, ends, is_view)):
            return None
        test, presence = tests
        transfer = Transfer(rebinds=[name], spoilers=[*ends], subject=f"`{name}`")
        if keys := options_to_send(self._workers, self._launch, self._variable):
            return None if presence else self._with_options(transfer, keys, test)
        is_sound = (
            all(self._is_repeatable(steps, is_view) for steps in places)
            and all(self._is_steady(n, s, is_view) for s in places for n in self._inputs(s))
            and self._is_left_as_made(places, ends, is_view)
        )
        if not is_sound:
            return None
        self._with_steps(transfer, places[0], test, presence)
        is_local = any(value.is_local for value in transfer.values)
        return transfer if not is_local or self._is_settled(ends) else None

    def _tests(
        self, places: list[list[ast.Assign]], ends: list[Site], is_view: bool
    ) -> tuple[str, str] | None:
        """The code that asks whether a worker lacks it, and whether the parent has it.

        Either is empty where the answer is known to be yes. None if workers make it too.
        """
        file, name, first = self._file, self._variable.name, places[0][0]
        if any(self._model.calls.runs_in(end.inside).worker for end in ends):
            return None
        if any(file.runs_on_import(end.node) for end in ends):
            # A fresh worker's is a view of a buffer of its own.
            is_above = nodes.end(ends[0].node) < nodes.start(self._site.node)
            if not (is_view and is_above and len(places) == 1 and first in file.tree.body):
                return None
            return "", ""
        is_certain = self._order.always_precedes(ends, self._site)
        if any(map(file.runs_on_import, self._model.globals.binders(self._variable))):
            return f"{name} is None", "" if is_certain else f"{name} is not None"
        return f'"{name}" not in globals()', "" if is_certain else f'"{name}" in globals()'

    def _is_in_sight(self, name: str) -> bool:
        """Whether the global can be written by its name where the workers are made."""
        scopes = self._file.scopes
        is_mangled = nodes.mangle(name, "A") != name
        return scopes.lookup(name, scopes.around(self._site.node)).is_global and not is_mangled

    # --- The code

    def _with_steps(
        self, transfer: Transfer, steps: list[ast.Assign], test: str, presence: str
    ) -> None:
        """With `presence`, the parent may have none, and then sends None for what it is made of."""
        values: dict[str, Value] = {}
        names: dict[int, object] = {}
        for node in self._inputs(steps):
            code, root = ast.unparse(node), nodes.root_of(node)
            if code not in values:
                parameter = self._planner.parameter(nodes.last_name(node))
                sent = f"{code} if {presence} else None" if presence else code
                is_local = not self._file.variable(root).is_global
                values[code] = Value(parameter, sent, is_local=is_local)
            names[id(node)] = ast.Name(values[code].parameter)
        transfer.values = [*values.values()]
        if presence and values:
            test += f" and {transfer.values[0].parameter} is not None"
        elif presence:
            flag = self._planner.parameter(f"has_{self._variable.name.strip('_').lower()}")
            transfer.values = [Value(flag, presence, "bool")]
            test += f" and {flag}"
        lines = [ast.unparse(copy.deepcopy(step, names)) for step in steps]
        transfer.body = [_unless_forked(test, lines)] if test else lines

    def _with_options(self, transfer: Transfer, keys: dict[str, bool], test: str) -> Transfer:
        """Send only the options that workers read. `keys` says of each if it is surely there."""
        name = self._variable.name
        options = ", ".join(f"{key}={name}.{key}" for key in keys)
        if not all(keys.values()):  # One that is absent must be so in the worker too.
            wanted = tuple_of([f'"{key}"' for key in keys])
            options = f"**{{k: v for k, v in vars({name}).items() if k in {wanted}}}"
        value = Value(self._planner.parameter(name), f"{ref('argparse.Namespace')}({options})")
        transfer.values = [value]
        transfer.body = [_unless_forked(test, [f"{name} = {value.parameter}"])]
        transfer.spoilers += [write.site for write in self._model.globals.writes(self._variable)]
        return transfer

    # --- The assignments

    def _places(self) -> list[list[ast.Assign]]:
        """Each run of assignments to it, but for a default. Empty if anything else binds it."""
        file, found = self._file, list[list[ast.Assign]]()
        binders = file.global_named(self._variable.name).bindings
        binds = (w for w in self._model.globals.writes(self._variable) if w.kind == "bind")
        if any(write.node not in binders for write in binds):
            return []
        for binder in sorted(binders, key=nodes.start):
            statement = file.statement(binder)
            is_default = not found and nodes.is_none(nodes.assigned_value(file, binder))
            if is_default and statement in file.tree.body:
                continue
            if not (isinstance(statement, ast.Assign) and statement.targets == [binder]):
                return []
            block = file.flow.block(statement)
            if self._variable.name not in map(nodes.last_name, _names(statement.value)):
                found.append([statement])
            elif found and found[-1][-1:] == block[: block.index(statement)][-1:]:
                found[-1].append(statement)  # `grid = grid.reshape(...)`
            else:
                return []
        return found

    def _is_settled(self, ends: list[Site]) -> bool:
        """Whether local values, taken where the workers are made, serve all of them."""
        launcher = self._launch.launcher
        assert launcher
        if launcher.subclass and any(entry.receiver for entry in self._launch.entries):
            return False
        if not launcher.lazy:
            return True
        starts = self._order.starts_of(self._site, launcher)
        return not any(self._order.may_run_between(end, self._site, starts) for end in ends)

    def _is_shared_view(self, steps: list[ast.Assign]) -> bool:
        """Whether they make an array over a buffer, and at most give it another shape."""
        effects = self._model.catalog.effects
        calls = self._calls(steps)
        views = [
            call
            for call in calls
            if effects.find("views", tuple(f"{name}()" for name in call.names if "(" not in name))
        ]
        return (
            len(views) == 1
            and all(isinstance(step.value, ast.Call) for step in steps)
            and all(call in views or call.does("keeps-memory") for call in calls)
            and not views[0].handles  # A map of a file is opened anew.
        )

    def _calls(self, steps: list[ast.Assign]) -> list[CallEffects]:
        calls = (call for step in steps for call in nodes.calls_in(step))
        return [self._model.effects(self._file.site(call)) for call in calls]

    def _is_repeatable(self, steps: list[ast.Assign], is_view: bool) -> bool:
        if not all(isinstance(n, _PLAIN) for step in steps for n in nodes.descendants(step.value)):
            return False
        calls, value = self._calls(steps), steps[0].value
        if any(self._model.calls.made_by(self._file.site(step)) for step in steps):
            return False  # A property, say, would run once more in the parent.
        if any(map(self._loses_a_setting, steps)) or any(map(_uses_something_up, calls)):
            return False
        if is_view or len(steps) > 1 or not calls:
            return is_view
        for call in calls:
            obstacle = obstacle_in(call)
            if call.callee.functions or call.callee.classes:
                return False
            if obstacle and obstacle.grade != "caution" and not call.does("imports"):
                return False
            if call.node is value:
                if not call.handles or any(e.kind not in _RENEWABLE for e in call.handles):
                    return False
            elif call.handles or call.does("locates", "reads-file", "lists-files", "drifts"):
                return False  # What it finds may have changed since.
        return isinstance(value, ast.Call)

    def _loses_a_setting(self, step: ast.Assign) -> bool:
        """Whether it rests on `sys.argv` or the like, and a worker may inherit another by then."""
        states, made = self._model.catalog.states, self._file.site(step)
        statement = Statements(self._workers, self._file).read(step)
        read = [states[name] for name, _ in statement.inherited_reads]
        if any(state.inherited == "once" for state in read):
            return True  # A fork server may have begun before it was set.
        if any(call.does("imports") for call in statement.calls):  # A module may read any of them.
            read = [
                _IMPORT_SYSTEM,
                *(each for each in states.values() if each.inherited != "never"),
            ]
        events = FileEvents(self._model)
        changes = [site for state in read for site in settings_of(self._model, state)]
        changes += events.calls_that("removes") if _IMPORT_SYSTEM in read else ()
        return any(self._comes_between(events, change, made) for change in changes)

    def _comes_between(self, events: FileEvents, change: Site, made: Site) -> bool:
        """Whether the parent may make a change after the assignment, and then start workers."""
        if self._model.calls.runs_in(change.inside).only_worker:
            return False
        return events.may_follow(change, made) and events.workers_may_start_after(change)

    # --- What they read

    def _inputs(self, steps: list[ast.Assign]) -> Iterator[ast.expr]:
        """Each variable of the parent's, with the attributes that are taken from it."""
        file = self._file
        for name in (name for step in steps for name in _names(step.value)):
            if name.id == self._variable.name or self._is_of_a_library(name):
                continue
            node: ast.expr = name
            while isinstance(outer := file.parent(node), ast.Attribute):
                if nodes.call_of(file, outer):
                    break
                node = outer
            yield node

    def _is_of_a_library(self, name: ast.Name) -> bool:
        """Whether it is a builtin, or a library's name that importing the module brings."""
        file = self._file
        variable = file.variable(name)
        is_early = variable.is_import and all(map(file.runs_on_import, variable.bindings))
        is_named = any("(" not in each for each in file.resolve(name).library)
        return is_named and (is_early or file.is_builtin(name, name.id))

    def _is_steady(self, node: ast.expr, steps: list[ast.Assign], is_view: bool) -> bool:
        """Whether it can be written where the workers are made, and gives the same there."""
        file, made, site = self._file, self._file.site(steps[0]), self._site
        name = nodes.root_of(node)
        assert isinstance(name, ast.Name)
        variable, found = file.variable(name), file.resolve(node)
        if file.scopes.lookup(name.id, file.scopes.around(site.node)) is not variable:
            return False
        is_named = any("(" not in each and each != "sys.argv[]" for each in found.library)
        is_code = is_named or found.modules or found.functions or found.classes
        if is_code or not variable.bindings or handle_kinds(file.site(node)):
            return False
        if any(self._is_an_iterator(each.site) for each in self._model.origins(file.site(node))):
            return False  # The assignment has used it up.
        # Otherwise the object may be one that an earlier call made, from other values.
        is_near = made.inside == site.inside and file.flow.dominates(made.node, site.node)
        if is_near and file.flow.rebinding_between(variable, made.node, site.node):
            return False
        if variable.is_global:
            reads = self._model.globals.in_nodes(file.path, [node])
            searches = [self._model.globals.writes(each) for read in reads for each in read[1:3]]
            changes = [
                write.site
                for writes in searches
                for write in writes
                if any(map(write.affects, reads))
                and not (is_near and write.kind == "bind" and write.site.inside == site.inside)
            ]
        else:
            is_own = all(file.scopes.around(b) is variable.scope for b in variable.bindings)
            if not (is_near and is_own and variable.scope is file.scopes.around(made.node)):
                return False
            part = tuple(nodes.dotted(node).split(".")[1:])
            uses = (u for b in variable.bindings for u in self._model.uses(file.site(b), "here"))
            searches = []
            changes = [use.when for use in uses if use.changes and overlap(use.part, part)]
        if self._is_shared(node) and not is_view:
            return False  # Any process may have written into it since.
        if self._is_shared(node):  # What is written into it shows in every view.
            changes = [each for each in changes if each.node in variable.bindings]
        is_seen = all(each.complete for each in searches) or self._is_shared(node)
        return is_seen and not any(self._order.precedes(made, change) for change in changes)

    def _is_an_iterator(self, value: Site) -> bool:
        if not isinstance(value.node, ast.Call):
            return isinstance(value.node, ast.GeneratorExp)
        return self._model.effects(value).does("wears")

    def _is_shared(self, node: ast.expr) -> bool:
        handles = self._model.catalog.handles
        entries = [handles.get(n.removesuffix("()")) for n in self._file.resolve(node).library]
        return any(entry and entry.kind == "shared" for entry in entries)

    # --- What is done with the object

    def _is_left_as_made(
        self, places: list[list[ast.Assign]], ends: list[Site], is_view: bool
    ) -> bool:
        """Raises `Refused`, as the checks of handles do."""
        searches = [self._model.uses(end, results=not is_view) for end in ends]
        uses = [use for found in searches for use in found if not use.inside]
        is_seen = all(found.complete for found in searches)
        if is_view:
            is_shared = any(map(self._is_shared, self._inputs(places[0])))
            own = [use for use in uses if not use.value.part]
            return is_shared and not any(_reshapes(use) or self._is_kept(use) for use in own)
        value = self._file.site(places[0][0].value)
        entries = self._model.effects(value).handles if isinstance(value.node, ast.Call) else []
        kinds = {entry.kind for entry in entries}
        if kinds == {"handle"}:
            sites = [self._file.site(steps[0].value) for steps in places]
            openings = [Opening(self._model, site, entry) for site in sites for entry in entries]
            return is_seen and self._can_reopen(openings, uses)
        runs = {run.function for run in self._workers.runs(self._launch)}
        own = [
            use
            for use in uses
            if use.site.inside not in runs or self._model.calls.runs_in(use.site.inside).parent
        ]
        if kinds == {"module"} and any(map(self._varies_on_import, value.resolve().modules)):
            return False
        if kinds == {"cache"}:
            return not any(use.changes for use in own)
        # Any method may change it. A lock that `with` takes is given back.
        harmless = _INERT | {"enter"} if kinds == {"lock"} else _INERT
        return is_seen and all(use.kind in harmless for use in own)

    def _varies_on_import(self, path: str) -> bool:
        """Whether one of the project's modules comes out otherwise, or does harm, the next time."""
        file = self._model.file(path)
        reader = Statements(self._workers, file)
        run = (reader.read(node) for node in file.tree.body if not file.flow.tests_process(node))
        obstacles = (obstacle for statement in run for obstacle in statement.obstacles)
        return any(each.grade == "harm" and each.cause != "output" for each in obstacles)

    def _is_kept(self, use: Use) -> bool:
        """Whether importing the module puts it where a new one would not take its place."""
        is_own = any(
            nodes.is_name(each, self._variable.name)
            for each in getattr(use.site.statement, "targets", ())
        )
        return (
            use.kind in ("store", "escape") and not is_own and self._order.runs_on_import(use.when)
        )

    def _can_reopen(self, openings: list[Opening], uses: Sequence[Use]) -> bool:
        entry, events = openings[0].entry, FileEvents(self._model)
        for opening in openings:
            if (
                any(reopening.check_opening(opening))
                or (entry.mode and opening.can_write)
                or not opening.is_surely_a_handle
                or (opening.path and events.directory_change(opening.site))
            ):
                return False
            if any(self._may_take_away(each, opening) for each in events.removals([opening])):
                return False
        position = entry.position
        for use in uses:
            name, is_itself = called(use), use.value.is_itself
            if name in entry.statements and any(sql.check_statement(use, list(uses), openings)):
                return False
            if name != "commit" and name in entry.writes:
                return False
            is_set_up = reopening.is_setting(use.site, [entry])
            if is_itself and (is_set_up or use.changes):
                return False
            if is_itself and position and use.kind not in _INERT:
                member = getattr(use.site.parent, "attr", None)
                if member not in (*position.sets, *position.neutral):
                    return False
        return True

    def _may_take_away(self, removal: Removal, opening: Opening) -> bool:
        """A fresh worker may get to its open at any time after the parent's."""
        call = removal.call
        is_later = self._order.precedes(opening.site, call) or self._order.is_cut_short(call)
        return removal.is_temporary or is_later or self._model.calls.runs_in(call.inside).worker


def _uses_something_up(call: CallEffects) -> bool:
    """Whether it changes what it is given, as `names.pop()` does."""
    return call.does("removes-item", "mutates-argument") or call.changes_receiver()


def _unless_forked(test: str, lines: list[str]) -> str:
    return "\n    ".join([f"if {test}:  # A forked worker has the parent's.", *lines])


def _names(value: ast.expr) -> list[ast.Name]:
    names = (node for node in nodes.descendants(value) if isinstance(node, ast.Name))
    return sorted(names, key=nodes.start)


def _reshapes(use: Use) -> bool:
    """Whether it changes a view itself, as `grid.shape = ...` does, and not its memory."""
    outer = use.site.parent
    is_stored = isinstance(outer, ast.Attribute) and not isinstance(outer.ctx, ast.Load)
    return is_stored or named_for(use.site.file, "alters-view", called(use))
