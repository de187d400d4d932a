"""Plans a hand-over: the one initializer of a launch, and how its workers come to run it."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from safeify.catalog.startup import Launcher
from safeify.rewrite.edits import Edit, InsertAfter, InsertBefore, ref
from safeify.rewrite.edits.startup import (
    Continuation,
    DefineInitializer,
    ExtendFunction,
    PassInitializer,
    Slot,
    Value,
    names_in,
    tuple_of,
)
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix, Refused
from safeify.rules.startup.launch_calls import doubt_about_call, given, room_for_arguments
from safeify.rules.startup.parameters import as_parameters, can_write, mentions_if_private, words_in
from safeify.rules.startup.spelling import Speller
from safeify.rules.startup.transfers import Transfer, Transfers
from safeify.rules.startup.workers import Launch, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import first_argument
from safeify.semantic.classes import Method
from safeify.semantic.files import Site
from safeify.sources.entry_points import is_unimportable

_AS_ARGUMENT = "pass it to the task as an argument"
_ON_THE_OBJECT = "keep the value on the object, and set the global in `run`"
_ATTRIBUTE = "_parent_values"


@dataclass(frozen=True)
class HandOver:
    """The edits for one launch."""

    edits: tuple[Edit, ...]
    name: str  # of the initializer; empty if the values go to the workers' own function
    doubt: str | None
    may_be_large: bool
    launch: Launch


class Planner:
    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._workers = workers
        self._model = context.model
        self._defined: dict[DefineInitializer, DefineInitializer] = {}
        self._named: set[tuple[str, str]] = set()
        self._run_method = cache(self._find_run_method)

    def transfers(self, launch: Launch, owner: str | None = None) -> Transfers:
        """The planner of one initializer's parts. Raises `Refused` if there can be none.

        `owner` is the module that gets the initializer if workers cannot import the launch's.
        """
        if launch.launcher is None:
            raise Refused(f"no way is known to set up the workers at {launch.where}", _AS_ARGUMENT)
        run = self._run_method(launch)
        home = run.file.path if run else launch.place.path
        if is_unimportable(home):
            if run or not owner or is_unimportable(owner):
                raise Refused(f"workers cannot import an initializer from {home}", _AS_ARGUMENT)
            home = owner
        return Transfers(self._workers, launch, Speller(self._context, self._workers, launch, home))

    def doubt(self, launch: Launch, transfers: Sequence[Transfer]) -> str | None:
        """What cannot be shown about handing some things over at a launch."""
        if doubt := next(filter(None, (transfer.doubt for transfer in transfers)), None):
            return doubt
        is_plain = (each.is_plain and not self._is_late(launch, each) for each in transfers)
        if launch.launcher and launch.launcher.per_task and not all(is_plain):
            return "the values would be pickled with each task, under fork too"
        run = self._run_method(launch)
        if run is None:
            return doubt_about_call(self._workers, launch)
        if any(cls.has("__getstate__", "__reduce__") for cls in run.owner.relatives):
            return f"`{run.owner.name}` chooses what it pickles, and may leave the values out"
        setters = {site.inside for transfer in transfers for site in transfer.spoilers}
        for cls in run.owner.subclasses:
            first = cls.method(run.node.name)
            if first and first.definition != run.definition:
                below = self._model.calls.below(first.definition, cls.definition)
                if any(visit.function in setters - {run.definition} for visit in below):
                    return f"{first.label} may set a value that {run.label} would then put back"
        return None

    # --- The whole

    def plan(self, planner: Transfers, transfers: Sequence[Transfer]) -> HandOver:
        """Raises `Refused`."""
        launch, file = planner.launch, planner.speller.file
        site, run = self._workers.site(launch), self._run_method(launch)
        spellings = [spelling for transfer in transfers for spelling in transfer.spellings]
        values = tuple(dict.fromkeys(value for each in transfers for value in each.values))
        if run and any(value.is_local for value in values):
            raise Refused(f"`{run.owner.name}` cannot see the set-up's variables", _AS_ARGUMENT)
        is_late = any(self._is_late(launch, transfer) for transfer in transfers)
        is_late |= file is not site.file and not run
        is_late &= not all(value.is_local for value in values)
        doubt, is_large = self.doubt(launch, transfers), any(t.may_be_large for t in transfers)
        is_direct = not (is_late or run) and file is site.file
        if is_direct and (passed := as_parameters(self._workers, launch, transfers)):
            return HandOver(passed, "", doubt, is_large, launch)
        self._check_python(launch)
        anchor = run.node if run else site.node
        definition = DefineInitializer(
            file.path,
            before=file.top_statement(anchor) if run or file is site.file else None,
            name="",
            values=values,
            body=tuple(dict.fromkeys(line for each in transfers for line in each.body)),
            rebinds=tuple(dict.fromkeys(name for each in transfers for name in each.rebinds)),
            imports=tuple(dict.fromkeys(filter(None, (s.local_import for s in spellings)))),
            collector="" if is_late else None,
            subjects=tuple(dict.fromkeys(filter(None, (each.subject for each in transfers)))),
        )
        if run and launch.launcher:
            edits = list(self._for_subclass(definition, run, launch.launcher.subclass))
        else:
            edits = self._for_call(definition, planner)
        return HandOver(
            (
                *edits,
                *launch.edits,
                *(edit for transfer in transfers for edit in transfer.declarations),
                *filter(None, (spelling.top_import for spelling in spellings)),
            ),
            edits[0].name if isinstance(edits[0], DefineInitializer) else "",
            doubt,
            is_large,
            launch,
        )

    def _check_python(self, launch: Launch) -> None:
        """An initializer must exist in the oldest Python that the project names."""
        launcher, settings = launch.launcher, self._context.settings
        assert launcher
        if settings.states_python and settings.oldest_python < launcher.since:
            needed = ".".join(map(str, launcher.since))
            raise Refused(
                f"`{next(iter(launcher.function))}` needs Python {needed}, and the project "
                "allows an older one",
                f"require Python {needed}, or {_AS_ARGUMENT}",
            )

    def _is_late(self, launch: Launch, transfer: Transfer) -> bool:
        """Whether its values must be looked up as each worker starts."""
        launcher, site, order = launch.launcher, self._workers.site(launch), self._workers.order
        assert launcher and isinstance(site.node, ast.Call)
        if self._run_method(launch):
            return False
        # A subclass may set values before its base starts workers, or ask for them to be renewed.
        restarts = given(site.node, launcher.restarts_with) or self._workers.constructors(launch)
        # The call's own arguments may be worked out after the values are.
        callers = (c for each in transfer.spoilers for c in order.frames(each).get(site.inside, ()))
        inner = (caller.site.node for caller in callers if caller.site != site)
        if transfer.is_late or any(site.file.flow.contains(site.node, node) for node in inner):
            return True
        if launch.behind:
            made, kind = self._workers.site(launch.behind), launch.behind.launcher
            starts = self._workers.starts(launch.behind)
            assert isinstance(made.node, ast.Call)
            is_lost = kind and kind.lazy and not order.starts_of(made, kind).complete
            if is_lost or (kind and given(made.node, kind.restarts_with)):
                return bool(transfer.spoilers)  # Its workers may start at any time.
            return any(order.may_run_before_inner(each, site, starts) for each in transfer.spoilers)
        if not (launcher.lazy or restarts):
            return False
        found = order.starts_of(site, launcher)
        return any(order.may_run_between(each, site, found) for each in transfer.spoilers)

    def _named_once(self, wanted: DefineInitializer, names: Sequence[str]) -> DefineInitializer:
        """Launches that hand over the same things in the same way share one initializer."""
        key = replace(wanted, before=None)
        known = self._defined.get(key)
        if not known or getattr(known.before, "lineno", 0) > getattr(wanted.before, "lineno", 0):
            path = wanted.path
            file = self._model.file(path)
            unused = (n for n in names if (path, n) not in self._named)
            name = next((n for n in unused if not file.global_named(n).bindings), names[0])
            self._named.add((path, name))
            collector = wanted.collector
            if collector is not None:
                words = name.replace("_and_", "_").removesuffix("_worker").split("_")[2:]
                stem = "".join(word.capitalize() for word in words) or "Parent"
                collector = self._context.free_name(path, f"_{stem}Values")
            name = self._context.free_name(path, name)
            self._defined[key] = replace(wanted, name=name, collector=collector)
        return self._defined[key]

    # --- A call that takes a function

    def _for_call(self, definition: DefineInitializer, planner: Transfers) -> list[Edit]:
        launch, launcher = planner.launch, planner.launch.launcher
        site = self._workers.site(launch)
        call = site.node
        assert launcher and isinstance(call, ast.Call)
        function = Slot(next(iter(launcher.function)), first_argument(call, launcher.function))
        then = self._continuation(site, launcher, planner)
        if launcher.is_task and then is None:
            raise Refused(f"the task at {site.where} is not written in the call", _AS_ARGUMENT)
        definition = replace(definition, then=then, passes=tuple(launcher.passes.items()))
        if then and then.takes_keywords:
            self._check_keywords(definition, site, launcher)
        if own_function := self._extensible(definition, site, function):
            first: Edit = ExtendFunction(site.path, own_function, definition)
            definition = replace(definition, name=own_function.name)
        else:
            first = definition = self._named_once(definition, self._names(definition, launch))

        prefix = ""
        if definition.path != site.path:
            speller = Speller(self._context, self._workers, launch, site.path)
            module = speller.module(definition.path)
            if module.top_import or module.local_import:
                raise Refused(f"{site.path} does not import {definition.path}", _AS_ARGUMENT)
            prefix = f"{module.code}."
        direct = (v for v in definition.values if v.is_local or not definition.collector)
        codes = [planner.at_launch.get(value.code, value.code) for value in direct]
        codes[:0] = [f"{prefix}{definition.collector}()"] if definition.collector else []
        passes_old = bool(then and then.is_parameter)
        arguments = room_for_arguments(call, launcher)
        if passes_old and arguments and _is_dotted_name(function.node):
            codes.append(nodes.dotted(function.node))
            passes_old = False
        arguments = None if passes_old else arguments
        passing = PassInitializer(
            site.path, call, prefix + definition.name, tuple(codes), function, arguments, passes_old
        )
        edits: list[Edit] = [first, passing]
        if definition.imports and not definition.collector:
            code = "\n".join(definition.imports)
            edits.append(InsertBefore(site.path, site.statement, code, blank_after=1))
        return edits

    def _names(self, definition: DefineInitializer, launch: Launch) -> list[str]:
        """For an initializer, the best first."""
        then, inside = definition.then, self._workers.site(launch).inside
        tasks = (e.function.name.strip("_") for e in launch.entries if not e.initializer)
        task = next((name for name in tasks if name.isidentifier()), "other")
        if not (then and launch.launcher and launch.launcher.is_task):
            return [
                "_init_worker",
                f"_init_{task.removesuffix('_worker').removesuffix('_wrapper')}_worker",
            ]
        if not then.is_parameter:
            named = then.name.rpartition(".")[2].strip("_")
            return [f"_init_and_{named}" if named.split("_")[0] == "run" else f"_run_{named}"]
        only = definition.subjects[0].split("`")[1] if len(definition.subjects) == 1 else "globals"
        caller = inside.name.strip("_") if inside.kind == "function" else task
        return [f"_run_with_{only.rpartition('.')[2].strip('_').lower()}", f"_run_{caller}_worker"]

    def _extensible(
        self, definition: DefineInitializer, site: Site, slot: Slot
    ) -> ast.FunctionDef | None:
        """The call's own function, if nothing else uses it and it can do the initializer's work."""
        file, then = site.file, definition.then
        if not (isinstance(slot.node, ast.Name) and then) or then.is_parameter:
            return None
        function = file.variable(slot.node).only_binding
        if definition.collector is not None or not isinstance(function, ast.FunctionDef):
            return None
        if mentions_if_private(self._workers, site.at(function)) != [slot.node]:
            return None
        code = "\n".join([*definition.imports, *definition.body])
        parameters = {value.parameter for value in definition.values}
        body = nodes.code_of(function)
        heading = list(itertools.takewhile(lambda node: isinstance(node, ast.Global), body))
        declarations = [n for n in nodes.own_nodes(function) if isinstance(n, ast.Global)]
        fits = (
            len(heading) < len(body)
            and heading == declarations
            and parameters.isdisjoint(words_in(function))
            and _sees_the_module(site.at(function), code, parameters)
            and all(can_write(file, v.type, function) for v in definition.values if v.type)
        )
        return function if fits else None

    def _continuation(
        self, site: Site, launcher: Launcher, planner: Transfers
    ) -> Continuation | None:
        assert isinstance(site.node, ast.Call)
        function, is_unpacked = given(site.node, launcher.function), nodes.has_unpacking(site.node)
        if function is None:
            return Continuation(ref(launcher.default)) if launcher.default else None
        has_arguments = given(site.node, launcher.arguments) is not None
        has_room = bool(launcher.arguments)
        then = Continuation(
            nodes.dotted(function),
            takes_arguments=has_arguments or (is_unpacked if has_room else launcher.is_task),
            takes_keywords=bool(planner.launch.behind)
            or (bool(launcher.keywords) and is_unpacked)
            or given(site.node, launcher.keywords) is not None,
            gives_result=launcher.per_task or bool(planner.launch.behind),
        )
        if planner.speller.file is site.file and self._is_fixed_name(site.at(function)):
            return then
        resolved = site.file.resolve(function)
        is_written_out = isinstance(function, ast.Lambda)
        call = self._model.effects(site.at(function)) if isinstance(function, ast.Call) else None
        is_written_out |= bool(call and (call.does("binds-arguments") or call.callee.classes))
        binding = isinstance(function, ast.Name) and site.file.variable(function).only_binding
        is_written_out |= isinstance(binding, nodes.Def)
        # `initializer=set_up(x)` runs in the parent, and passes None.
        is_sure = is_written_out or (
            launcher.is_task and not call and None not in resolved.constants
        )
        name = planner.parameter(next(iter(launcher.function)), *launcher.passes)
        return replace(then, name=name, is_parameter=True, may_be_none=not is_sure)

    def _is_fixed_name(self, site: Site) -> bool:
        """Whether it names one function, and a fresh worker finds the same under that name."""
        if not (isinstance(site.node, ast.expr) and _is_dotted_name(site.node)):
            return False
        root = nodes.root_of(site.node)
        reference = self._model.globals.references.at(site.at(root))
        if not (
            reference and reference.site.node is site.node and site.file.variable(root).is_global
        ):
            return False
        variables = self._model.globals
        is_single = site.file.variable(root).only_binding is not None
        is_function = variables.kind(reference.origin) == "function"
        is_function |= self._workers.is_hidden(reference.origin)
        return is_single and is_function and len(variables.writes(reference.origin)) == 1

    def _check_keywords(
        self, definition: DefineInitializer, site: Site, launcher: Launcher
    ) -> None:
        """The task's keyword arguments pass through the initializer, beside its parameters."""
        assert isinstance(site.node, ast.Call) and definition.then
        function = given(site.node, launcher.function)
        names = {definition.then.name, *(value.parameter for value in definition.values)}
        for task in site.file.resolve(function).functions if function else ():
            node = self._model.site(task).node
            assert isinstance(node, nodes.Function)
            if clash := names.intersection(nodes.parameter_names(node)):
                raise Refused(f"`{task.name}` has a parameter `{min(clash)}` too", "rename it")

    # --- A subclass with a method that the worker runs

    def _find_run_method(self, launch: Launch) -> Method | None:
        launcher = launch.launcher
        for entry in launch.entries if launcher and launcher.subclass else ():
            assert launcher
            if entry.receiver and entry.function.name == launcher.subclass[1]:
                cls = self._model.cls(entry.receiver)
                run = cls.method(entry.function.name)
                bases = run.owner.library_bases if run else []
                if any(self._context.project.catalog.launchers.get(b) is launcher for b in bases):
                    return run
        return None

    def _for_subclass(
        self, definition: DefineInitializer, run: Method, names: tuple[str, ...]
    ) -> Iterator[Edit]:
        """`start` takes the values, and `run` puts them in place unless the parent calls it."""
        cls, path = run.owner, run.file.path
        if "." in cls.definition.symbol or cls.has(_ATTRIBUTE):
            raise Refused(f"`{cls.name}` cannot be given a `start` for it", _ON_THE_OBJECT)
        start, own = names[0], cls.own_method(names[0])
        is_plain = not any(each.has(start) for each in cls.subclasses)
        is_plain &= not self._model.calls.callers(run.definition).items
        holder = own.self_name if own else "self"
        if is_plain and self._fits_in_attributes(definition, run):
            values = definition.values
            take = "\n".join(f"{holder}.{_kept_as(value)} = {value.code}" for value in values)
            lines = [f"global {', '.join(definition.rebinds)}"] if definition.rebinds else []
            lines += [f"{value.code} = {run.self_name}.{_kept_as(value)}" for value in values]
            put, drop = "\n".join(lines), []
        else:
            wanted = ["_init_worker", f"_init_{cls.name.lower()}"]
            definition = self._named_once(definition, wanted)
            yield definition
            kept, codes = f"{holder}.{_ATTRIBUTE}", (value.code for value in definition.values)
            take = "\n".join([*definition.imports, f"{kept} = {tuple_of(codes)}"])
            put = f"{definition.name}(*{run.self_name}.{_ATTRIBUTE})"
            drop = [] if is_plain else [f"del {kept}"]
            if not is_plain:
                put = f'if hasattr({run.self_name}, "{_ATTRIBUTE}"):\n    {put}'
        take = f"# Unless it is forked, the new process would lack this.\n{take}"
        if own:
            calls = [n for n in nodes.own_nodes(own.node) if nodes.calls_inherited(n, start)]
            if not calls:
                raise Refused(f"{own.label} does not start the process itself", _ON_THE_OBJECT)
            for statement in map(own.file.statement, calls):
                yield InsertBefore(path, statement, take)
                yield from (InsertAfter(path, statement, code) for code in drop)
        else:
            header = f"def {start}(self){' -> None' if run.node.returns else ''}:"
            method = "\n    ".join([header, *take.split("\n"), f"super().{start}()", *drop])
            yield InsertBefore(path, run.node, method)
        yield InsertBefore(path, nodes.code_of(run.node)[0], put)

    def _fits_in_attributes(self, definition: DefineInitializer, run: Method) -> bool:
        """Whether `run` can assign a value or two itself, each from a new attribute."""
        values = definition.values
        return (
            0 < len(values) <= 2
            and not definition.imports
            and definition.body == tuple(f"{value.code} = {value.parameter}" for value in values)
            and not any(isinstance(node, ast.Global) for node in nodes.own_nodes(run.node))
            and _sees_the_module(run.site, "\n".join(value.code for value in values))
            and not any(self._context.project.files_using(_kept_as(v)) for v in values)
        )


def _kept_as(value: Value) -> str:
    """The prefix keeps it apart from the attributes that a library's class has, such as `_args`."""
    return f"_inherited_{value.parameter.removeprefix('parent_')}"


def _sees_the_module(function: Site, code: str, own: Container[str] = ()) -> bool:
    """Whether no local variable of a function would hide a name that some new code uses."""
    scopes, names = function.file.scopes, names_in(code)
    scope = scopes.opened_by(function.node)
    return all(name in own or scopes.lookup(name, scope).is_global for name in names)


def _is_dotted_name(node: ast.expr | None) -> bool:
    steps = list(nodes.chain(node)) if node else []
    return bool(steps) and all(isinstance(step, ast.Name | ast.Attribute) for step in steps)


def as_fix(handovers: Sequence[HandOver], summary: str = "") -> Fix:
    """One fix for the hand-overs of several launches."""
    edits = tuple(dict.fromkeys(edit for each in handovers for edit in each.edits))
    name, *others = dict.fromkeys(each.name for each in handovers)
    means = f"with `{name}`" if name else "as arguments"
    means = "at each place where they start" if others else means
    summary += f"Hand the parent's values to the workers, {means}."
    if any(each.may_be_large for each in handovers):
        summary += " Unless it is forked, each worker gets a copy of its own."
    places = ((each.launch.behind or each.launch).place for each in handovers)
    claims = frozenset(f"{place.path}:{place.line}:{place.column}:set-up" for place in places)
    return Fix(summary, edits, claims, next(filter(None, (h.doubt for h in handovers)), None))
