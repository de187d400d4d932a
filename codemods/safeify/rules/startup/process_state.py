"""Settings inside libraries, such as a seed or a warning filter, that only the parent has made."""

from __future__ import annotations

import ast
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from safeify.analysis.model import Definition
from safeify.catalog.effects import matches
from safeify.catalog.startup import ProcessState
from safeify.rewrite.edits import ref
from safeify.rewrite.edits.startup import Value
from safeify.rules.startup import logging_setup
from safeify.rules.startup.transfers import Transfer, Transfers
from safeify.rules.startup.workers import Launch, Run, Workers
from safeify.semantic import nodes
from safeify.semantic.arguments import first_argument
from safeify.semantic.files import File, Site
from safeify.semantic.model import Model
from safeify.semantic.order import Prelude

# The inherited settings that a function's own code reads, each with its key or None.
KeysRead = Callable[[Definition], set[tuple[str, str | None]]]


@dataclass(frozen=True)
class StateLack:
    """A setting that a forked worker would have had, and a place where workers depend on it."""

    state: ProcessState
    setting: Site
    prelude: Prelude
    run: Run
    line: int  # of the use, in the function that `run` names


class ProcessStates:
    def __init__(self, workers: Workers, keys_read: KeysRead) -> None:
        self._keys_read = keys_read
        self._workers = workers
        self._model = workers.model
        self._project = workers.project
        self._order = workers.order
        self._settings = cache(self._find_settings)
        self._uses = cache(self._find_uses)

    def lacks(self, launch: Launch) -> Iterator[StateLack]:
        may_fork = any(entry.passage.inherited for entry in launch.entries)
        ignored = launch.launcher.ignores if launch.launcher else ()
        for state in self._project.catalog.states.values():
            # A worker that is never forked has never had what can be saved and restored.
            is_missed = may_fork and launch.launcher if state.save else state.inherited == "never"
            is_called = state.stored_in or self._project.calls_to(*state.set_by)
            if is_missed and is_called and not matches(ignored, state.set_by):
                yield from self._lacks_of(launch, state)

    def _lacks_of(self, launch: Launch, state: ProcessState) -> Iterator[StateLack]:
        workers = self._workers
        uses = [
            (run, n) for run in workers.runs(launch) for n in self._uses(run.function, state.name)
        ]
        for setting in self._settings(state.name) if uses else ():
            if not state.save:
                floor = logging_setup.disabled_level(workers, launch)
                felt = [u for u in uses if logging_setup.is_lost(self._model, setting, *u, floor)]
            else:
                felt = [] if self._is_harmless(state, setting) else uses
            prelude = workers.prelude(launch, setting) if felt else None
            if not prelude:
                continue
            others = (use for use in felt if not self._reads_other_keys(state, setting, use[0]))
            lacking = (use for use in others if not self._is_own(launch, use[0], state, prelude))
            starts = [workers.site(launch), *workers.starts(launch)]
            if (use := next(lacking, None)) and not (
                self._is_undone(state, setting, starts) or self._is_inherited(state, setting)
            ):
                is_test = self._project.is_test
                if is_test(setting.path) and not is_test(use[0].function.place.path):
                    workers.unexamined_in_a_test(setting, state.name)
                else:
                    yield StateLack(state, setting, prelude, *use)

    def _is_harmless(self, state: ProcessState, setting: Site) -> bool:
        given = getattr(setting.node, "args", [])[:1]
        if state.advances:  # Given no seed, a generator is as random as a fresh worker's.
            return not getattr(setting.node, "keywords", None) and all(map(nodes.is_none, given))
        return any(nodes.string(node) in state.harmless for node in given)

    def _reads_other_keys(self, state: ProcessState, setting: Site, run: Run) -> bool:
        """Whether one environment variable is set, and a function is seen to read only others."""
        key = nodes.string(getattr(setting.node, "slice", None))
        if key is None or state.inherited == "never":
            return False
        keys = {each for name, each in self._keys_read(run.function) if name == state.name}
        return bool(keys) and keys.isdisjoint((key, None))

    def _is_undone(self, state: ProcessState, setting: Site, starts: list[Site]) -> bool:
        """Whether it holds only inside a `with` block, in which no workers start."""
        file = setting.file
        for block in file.ancestors(setting.node) if state.undone_by else ():
            managers = (item.context_expr for item in getattr(block, "items", ()))
            names = (n for m in managers if isinstance(m, ast.Call) for n in file.callee(m).library)
            if not set(state.undone_by).isdisjoint(names):
                frames = (self._order.frames(start).get(setting.inside, ()) for start in starts)
                inside = [caller.site.node for each in frames for caller in each]
                inside += [n for n in nodes.descendants(block) if isinstance(n, ast.Yield)]
                is_seen = not self._order.is_cut_short(*starts)
                return is_seen and not any(file.flow.contains(block, node) for node in inside)
        return False

    def _is_inherited(self, state: ProcessState, setting: Site) -> bool:
        workers = self._workers
        starts = (site for launch in workers.launches for site in workers.starts(launch))
        return state.inherited == "once" and not any(
            self._order.precedes(start, setting) for start in starts
        )

    def _is_own(self, launch: Launch, run: Run, state: ProcessState, prelude: Prelude) -> bool:
        """Whether the worker makes the setting for itself. Logging may be set up on import."""
        calls, settings = self._model.calls, self._settings(state.name)
        companions = self._workers.companions(launch, run.entry)
        functions = {visit.function for entry in companions for visit in calls.run_by(entry)}
        if any(site.inside in functions for site in settings):
            return True
        modules = {prelude.launch.path, *(function.place.path for function in functions)}
        modules.update(path for module in list(modules) for path in self._project.imports(module))
        callers = (caller for site in settings for caller in calls.above(site))
        return not state.save and any(
            caller.path in modules and self._order.is_on_import(caller) for caller in callers
        )

    # --- Where it is set and used

    def _find_settings(self, name: str) -> list[Site]:
        return settings_of(self._model, self._project.catalog.states[name])

    def _find_uses(self, function: Definition, name: str) -> list[int]:
        """The lines on which a function's own code depends on a setting. Nothing is parsed."""
        state, summary = self._project.catalog.states[name], self._project.summary(function)
        calls = self._project.calls_in(function)
        lines = [call.place.line for call in calls if matches(state.read_by, call.library)]
        objects = [each for each in state.stored_in if matches(state.read_by, [each])]
        is_named = not _words(objects).isdisjoint(summary.names | summary.attributes)
        is_caught = matches(state.read_by, (f"builtins.{word}" for word in summary.names))
        return lines or ([function.place.line] if is_named or is_caught or state.pervasive else [])

    # --- The hand-over

    def transfer(self, planner: Transfers, lacks: list[StateLack]) -> Transfer:
        """Raises `Refused`."""
        state, launch = lacks[0].state, planner.launch
        if not state.save:
            return logging_setup.transfer(planner, [lack.setting for lack in lacks])
        parameter = planner.parameter(f"{state.name.replace('.', '_')}{'_state' * state.advances}")
        if parameter in state.name.split("."):
            parameter = planner.parameter(f"parent_{parameter}")
        value = Value(parameter, _code(state.save), _code(state.type) or None)
        transfer = Transfer([value], [_code(state.restore).replace("$", parameter)])
        transfer.spoilers += self._settings(state.name)
        if state.advances:
            transfer.is_late = not self._starts_at_once(launch)
            if self.shares_state(launch, lacks[0]):
                transfer.doubt = "every worker would draw the same numbers, as forked ones do"
            elif self.is_in_a_library(launch, lacks[0]):
                transfer.doubt = f"the workers at {launch.where} may not be meant to be seeded"
        return transfer

    def is_in_a_library(self, launch: Launch, lack: StateLack) -> bool:
        """Whether the workers are made in a module that has no part in the setting."""
        path = launch.place.path
        leads = (caller.path for caller in self._model.calls.above(lack.setting))
        return bool(self._project.importers(path)) and path not in leads

    def _starts_at_once(self, launch: Launch) -> bool:
        """Whether no statement stands between making the workers and starting them."""
        site = self._workers.site(launch)
        block = site.file.flow.block(site.statement)
        adjacent = block[block.index(site.statement) :][:2]
        return all(start.statement in adjacent for start in self._workers.starts(launch))

    def shares_state(self, launch: Launch, lack: StateLack) -> bool:
        """Whether several workers may start from one setting."""
        callers = self._model.calls.above(launch.place)
        for caller in callers:
            flow, function = caller.site.file.flow, self._model.site(caller.inside).node
            settings = self._order.frames(lack.setting).get(caller.inside, ())
            loops = [n for n in caller.site.file.ancestors(caller.site.node) if _is_loop(n)]
            is_renewed = any(flow.contains(n, s.site.node) for n in loops[:1] for s in settings)
            if flow.repeats(caller.site.node, function) and not is_renewed:
                return True
        return self.is_pool(launch) or not callers.complete

    def is_pool(self, launch: Launch) -> bool:
        """Whether one call may make several workers."""
        site, launcher = self._workers.site(launch), launch.launcher
        if not (launcher and launcher.count and isinstance(site.node, ast.Call)):
            return False
        count = first_argument(site.node, launcher.count)
        resolved = count and site.file.resolve(count)
        return not resolved or resolved.unknown or resolved.constants != {1}


def settings_of(model: Model, state: ProcessState) -> list[Site]:
    """The places in the project that change a setting."""
    project = model.project
    found = [model.site(call.place) for call in project.calls_to(*state.set_by)]
    for word in sorted(_words(state.stored_in)):
        for path in project.files_using(word):
            summaries = project.summaries_with(path, word)
            if any(word in each.changed | each.attributes | each.names for each in summaries):
                file = model.file(path)
                found += map(file.site, stores_into(file, file.parsed.walk_naming(word), state))
                found += _through_aliases(model, file, word, state)
    return sorted(dict.fromkeys(found), key=lambda site: site.place)


def _through_aliases(model: Model, file: File, word: str, state: ProcessState) -> Iterator[Site]:
    """Where `context` is changed, after `context = decimal.getcontext()`."""
    for node in file.parsed.walk_naming(word):
        is_named = isinstance(node, ast.expr) and nodes.last_name(node) == word
        is_kept = is_named and file.assigned_variable(node) is not None
        if is_kept and set(state.stored_in).intersection(file.resolve(node).library):
            yield from (use.site for use in model.uses(file.site(node)) if use.changes)


def stores_into(file: File, candidates: Iterable[ast.AST], state: ProcessState) -> list[ast.expr]:
    """The targets that assign to, or delete from, an object in which a setting lives."""
    words = _words(state.stored_in)
    found: list[ast.expr] = []
    for node in candidates:
        if not isinstance(node, ast.Attribute | ast.Subscript) or isinstance(node.ctx, ast.Load):
            continue
        if not words.isdisjoint(map(nodes.last_name, (node, node.value))):
            owners = file.resolve(node.value).library
            names = {*owners, *(f"{owner}.{nodes.last_name(node)}" for owner in owners)}
            found += [node] if names.intersection(state.stored_in) else []
    return found


def _is_loop(node: ast.AST) -> bool:
    return isinstance(node, nodes.Loop | nodes.Comprehension)


def _words(names: Iterable[str]) -> set[str]:
    return {name.removesuffix("()").rpartition(".")[2] for name in names}


def _code(template: str) -> str:
    """A catalog entry's code, with a placeholder for each library's name."""
    parts = string.Formatter().parse(template.replace(":", "|"))
    code = "".join(text + (ref(name) if name else "") for text, name, _, _ in parts)
    return code.replace("|", ":")
