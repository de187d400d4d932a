"""Gives workers a script's variables as arguments of their task, in place of an initializer."""

from __future__ import annotations

import ast
import builtins
import keyword
from collections.abc import Iterator, Sequence

from safeify.analysis.found import Found
from safeify.rewrite.annotations import has_annotations
from safeify.rewrite.edits import (
    AddArgument,
    AddElement,
    AddParameter,
    DeleteStatement,
    Edit,
    Rename,
    ReplaceExpression,
    ReplaceStatement,
    ref,
)
from safeify.rewrite.edits.startup import names_in, tuple_of
from safeify.rewrite.text import is_echoed
from safeify.rules.startup.absence import is_bound
from safeify.rules.startup.launch_calls import given, room_for_arguments
from safeify.rules.startup.transfers import Transfer
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.files import File, Site
from safeify.semantic.references import Global

# With more of these, one initializer is the smaller change.
_MOST_VALUES = 3
_MOST_FUNCTIONS = 3
_MOST_CALLS = 4


class _Unfit(Exception):
    """The values need an initializer."""


def _require(condition: object) -> None:
    if not condition:
        raise _Unfit


def as_parameters(
    workers: Workers, launch: Launch, transfers: Sequence[Transfer]
) -> tuple[Edit, ...]:
    """The edits that pass some globals down to their readers. Empty if that will not do."""
    try:
        _require(len(transfers) <= _MOST_VALUES and not launch.edits)
        _require(all(transfer.variable for transfer in transfers) and workers.is_complete(launch))
        return tuple(_Passing(workers, launch, transfers).edits())
    except _Unfit:
        return ()


def mentions_if_private(workers: Workers, function: Site) -> list[ast.Name] | None:
    """All that names a function, if its parameters can change with no other code the wiser."""
    file, node, project = function.file, function.node, workers.project
    if not isinstance(node, ast.FunctionDef) or node.decorator_list or nodes.is_generator(node):
        return None
    variable = file.variable(node)
    # A key in `**options` may have the name of a new parameter.
    if not (variable.is_global and variable.only_binding) or node.args.kwarg:
        return None
    is_script = not (file.is_in_package or project.importers(file.path))
    if not (is_script or node.name.startswith("_") or file.flow.is_main_only(node)):
        return None
    references = workers.model.globals.references
    found = references.to(Global(file.path, node.name))
    is_seen = found.complete and all(each.site.file is file for each in found)
    if not is_seen or file.scope_readers or any(references.to_module(file.path)):
        return None
    if file.names_in_a_string(node.name) or _is_taken_from_main(workers, file, node.name):
        return None
    return None if any(is_echoed(file.parsed, load) for load in variable.loads) else variable.loads


def _is_taken_from_main(workers: Workers, script: File, name: str) -> bool:
    """Whether other code may reach it through `__main__`, which is the name of no file."""
    project = workers.project
    starring = (
        path for path in workers.imported_by(script.path) if project.may_import_name(path, "*")
    )
    for file in map(workers.model.file, {*project.files_using(name), *starring}):
        for node in file.parsed.walk_naming("__main__"):
            words = getattr(node, "module", None), getattr(node, "name", None), nodes.string(node)
            if "__main__" in words and not isinstance(file.parent(node), ast.Compare):
                return True
    return False


def words_in(function: ast.AST) -> set[str]:
    """The names that a function reads or binds."""
    parts = nodes.descendants(function)
    return {name for n in parts if (name := getattr(n, "id", None) or nodes.bound_name(n))}


def can_write(file: File, kind: str, function: ast.stmt) -> bool:
    """Whether the names in a type are defined above a function."""
    bindings = (node for name in names_in(kind) for node in file.global_named(name).bindings)
    return all(nodes.line_of(node) < function.lineno for node in bindings)


class _Passing:
    """Raises `_Unfit`."""

    def __init__(self, workers: Workers, launch: Launch, transfers: Sequence[Transfer]) -> None:
        self._workers = workers
        self._model = workers.model
        self._launch = launch
        self._file = workers.site(launch).file
        self._runs = {run.function for run in workers.runs(launch)}
        self._transfers = {each.variable: each for each in transfers if each.variable}
        # The variables that each function takes.
        self._takes: dict[ast.FunctionDef, list[Global]] = {}
        for variable in self._transfers:
            self._check_variable(variable)
            for function in self._chain(variable):
                self._takes.setdefault(function, []).append(variable)
        _require(0 < len(self._takes) <= _MOST_FUNCTIONS)

    def _check_variable(self, variable: Global) -> None:
        file, variables = self._file, self._model.globals
        references, writes = variables.references.to(variable), variables.writes(variable)
        _require(references.complete and all(each.site.file is file for each in references))
        binds = [write.site for write in writes if write.kind == "bind"]
        # One with a default on import is a setting of the module, which suits an initializer.
        is_setting = len({file.runs_on_import(each.node) for each in binds}) > 1
        _require(not is_setting or (self._launch.launcher and self._launch.launcher.is_task))
        _require(self._runs.isdisjoint(each.inside for each in binds))

    def _chain(self, variable: Global) -> list[ast.FunctionDef]:
        """The workers' functions that read it, and those that call them."""
        file, calls, found = self._file, self._model.calls, []
        visits = (v for entry in self._launch.entries for v in calls.run_by(entry, guesses=True))
        possible = {visit.function for visit in visits}
        for load in file.global_named(variable.name).loads:
            code = file.site(load).inside
            if code in self._runs:
                found.append(self._outermost(load))
            elif code.kind != "module":  # An initializer would serve a reader that is not seen.
                is_method = isinstance(self._model.site(code).parent, ast.ClassDef)
                _require(code not in possible and not (is_method and calls.runs_in(code).unknown))
        found = list(dict.fromkeys(found))
        for function in found:
            _require(len(found) <= _MOST_FUNCTIONS)
            for mention in self._mentions(function):
                if file.site(mention).inside in self._runs:
                    found += {self._outermost(mention)} - {*found}
        return found

    def _outermost(self, node: ast.AST) -> ast.FunctionDef:
        """The function of the module in whose body a node is."""
        function = self._file.function_around(node)
        while function and (outer := self._file.function_around(function)):
            function = outer
        if not isinstance(function, ast.FunctionDef):
            raise _Unfit
        return function

    def _mentions(self, function: ast.FunctionDef) -> list[ast.Name]:
        found = mentions_if_private(self._workers, self._file.site(function))
        if not found:
            raise _Unfit
        return found

    def edits(self) -> Iterator[Edit]:
        mentions = [(f, mention) for f in self._takes for mention in self._mentions(f)]
        _require(len(mentions) <= _MOST_CALLS)
        for function, variables in self._takes.items():
            yield from self._take(function, variables)
        for function, mention in mentions:
            if call := nodes.call_of(self._file, mention):
                yield from self._pass_in_a_call(call, function)
            else:
                yield from self._pass_to_workers(mention, function)

    # --- The functions

    def _take(self, function: ast.FunctionDef, variables: list[Global]) -> Iterator[Edit]:
        file, path = self._file, self._file.path
        inside = nodes.descendants(function)
        for position, variable in enumerate(variables):
            name, own = _parameter(variable), file.global_named(variable.name)
            kind = self._transfers[variable].values[0].type if has_annotations(function) else None
            _require(not has_annotations(function) or (kind and can_write(file, kind, function)))
            _require(not any(file.flow.contains(function, node) for node in own.bindings))
            _require(file.scopes.lookup(name, file.scopes.opened_by(function)).is_global)
            yield AddParameter(path, function, name, kind, position=position)
            if name == variable.name:
                continue
            _require(name not in words_in(function) and not file.global_named(name).bindings)
            _require(not (keyword.iskeyword(name) or hasattr(builtins, name)))
            for load in (
                n for n in own.loads if any(file.flow.contains(s, n) for s in function.body)
            ):
                _require(not is_echoed(file.parsed, load))
                yield Rename(path, load, name)
        _require(len(set(map(_parameter, variables))) == len(variables))
        names = {variable.name for variable in variables}
        for node in (
            n for n in inside if isinstance(n, ast.Global) and names.intersection(n.names)
        ):
            _require(file.function_around(node) is function)
            if rest := [name for name in node.names if name not in names]:
                yield ReplaceStatement(path, node, f"global {', '.join(rest)}")
            else:
                yield DeleteStatement(path, node)

    # --- Their callers

    def _pass_in_a_call(self, call: ast.Call, function: ast.FunctionDef) -> Iterator[Edit]:
        site = self._file.site(call)
        for position, variable in enumerate(self._takes[function]):
            if site.inside in self._runs:
                code = _parameter(variable)
                inner = self._file.scopes.lookup(code, self._file.scopes.around(call))
                _require(inner.is_global)
            else:
                code = self._name_at(site, variable)
                self._check_call_in_parent(site, variable)
            yield AddArgument(site.path, call, code, position=position)

    def _check_call_in_parent(self, call: Site, variable: Global) -> None:
        """The variable must keep its value for as long as the function may read it."""
        order = self._workers.order
        _require(not self._model.calls.runs_in(call.inside).worker)
        for write in self._transfers[variable].spoilers:
            _require(write.inside in order.frames(call) and not order.precedes(call, write))

    def _name_at(self, site: Site, variable: Global) -> str:
        scopes = self._file.scopes
        _require(scopes.lookup(variable.name, scopes.around(site.node)).is_global)
        _require(is_bound(self._workers, site, variable))
        return variable.name

    def _pass_to_workers(self, mention: ast.Name, function: ast.FunctionDef) -> Iterator[Edit]:
        """The function, or a partial of it, is given to one of the launch's boundaries."""
        file, model, path = self._file, self._model, self._file.path
        bound = nodes.receiving_call(file, mention)
        if not (bound and bound.args[:1] == [mention]) or not model.effects(file.site(bound)).does(
            "binds-arguments"
        ):
            bound = None
        call = nodes.receiving_call(file, bound or mention)
        if call is None:
            raise _Unfit
        site, task = file.site(call), file.definition(function)
        places = [entry.boundary for entry in self._launch.entries if entry.function == task]
        if self._launch.behind:  # Only a helper that takes no initializer has them go with a task.
            _require(places and self._launch.launcher and self._launch.launcher.is_task)
            places = [self._launch.place]
        _require(site.place in places and site.inside not in self._runs)
        _require(sum(file.flow.contains(call, each) for each in self._mentions(function)) == 1)
        codes = [self._name_at(site, variable) for variable in self._takes[function]]
        for variable in self._takes[function]:
            self._check_sending(site, self._transfers[variable])
        if bound:
            yield from (AddArgument(path, bound, c, position=i) for i, c in enumerate(codes, 1))
        else:
            yield from self._with_its_arguments(site, mention, codes)

    def _check_sending(self, boundary: Site, transfer: Transfer) -> None:
        """What goes with each task is a copy under fork too, and of the value at that time."""
        made, launcher = self._workers.site(self._launch), self._launch.launcher
        assert launcher
        if boundary == made and not launcher.per_task:
            return
        _require(transfer.is_plain)
        if boundary != made:
            order, used = self._workers.order, Found((boundary,))
            _require(not any(order.may_run_between(s, made, used) for s in transfer.spoilers))

    def _with_its_arguments(self, site: Site, task: ast.Name, codes: list[str]) -> Iterator[Edit]:
        """Among the arguments that the call has for the task, or else in a partial."""
        call, launcher, path = site.node, self._launch.launcher, site.path
        assert launcher and isinstance(call, ast.Call)
        passes = {boundary.passes for boundary in self._model.effects(site).boundaries}
        display = None
        if site.place == self._launch.place:
            is_own = given(call, launcher.function) is task
            if is_own and (room := room_for_arguments(call, launcher)):
                if room.node is None:
                    yield AddArgument(path, call, tuple_of(codes), room.keyword)
                    return
                display = room.node
        elif passes == {"*"} and call.args[:1] == [task]:
            yield from (AddArgument(path, call, c, position=i) for i, c in enumerate(codes, 1))
            return
        elif len(passes) == 1 and (name := passes.pop()):
            slots = self._model.effects(site).boundaries[0].sends
            display = argument(call, name, slots.get(name, -1))
        if isinstance(display, ast.Tuple | ast.List):
            yield from (AddElement(path, display, c, position=i) for i, c in enumerate(codes))
        else:
            yield ReplaceExpression(
                path, task, f"{ref('functools.partial')}({', '.join([task.id, *codes])})"
            )


def _parameter(variable: Global) -> str:
    return variable.name.lower() if variable.name.isupper() else variable.name
