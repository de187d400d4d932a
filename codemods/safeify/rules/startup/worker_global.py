"""A worker reads a global, or depends on a library's setting, that only the parent has set."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from safeify.analysis.model import Definition, Place
from safeify.findings import Route, Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Refused, Span
from safeify.rules.startup import lifting, logging_setup
from safeify.rules.startup.handover import HandOver, Planner, as_fix
from safeify.rules.startup.lacks import Lack, Lacks, only_silences
from safeify.rules.startup.lazy_imports import import_where_read
from safeify.rules.startup.process_state import ProcessStates, StateLack
from safeify.rules.startup.rebinding import transfer_for
from safeify.rules.startup.relays import relays
from safeify.rules.startup.remaking import made_again
from safeify.rules.startup.statements import Inherited, Statements
from safeify.rules.startup.transfers import Need, Transfer, Transfers, public_name
from safeify.rules.startup.variants import name_apart
from safeify.rules.startup.workers import Launch, Run, Workers
from safeify.semantic import nodes
from safeify.semantic.files import Site
from safeify.semantic.order import Prelude
from safeify.semantic.references import Global
from safeify.semantic.values import first_key

RULE = "worker-global"
_SILENT = "under spawn and forkserver, workers silently use the value it had on import"


@dataclass(eq=False)
class _Item:
    """One global or setting that the workers of one launch lack."""

    launch: Launch
    subject: Global | str
    lacks: list[Lack]
    states: list[StateLack]
    transfer: Transfer | None = None
    remedy: Fix | Refusal | None = None


def diagnose(context: Context, workers: Workers, planner: Planner) -> Iterator[Diagnosis]:
    yield from _Rule(context, workers, planner).diagnose()


class _Rule:
    def __init__(self, context: Context, workers: Workers, planner: Planner) -> None:
        self._context = context
        self._model = context.model
        self._workers = workers
        self._planner = planner
        self._lacks = Lacks(context, workers)
        self._states = ProcessStates(workers, self._keys_read)
        self._named_apart = cache(partial(name_apart, context, workers))

    def diagnose(self) -> Iterator[Diagnosis]:
        """One for each variable, attribute or key of it, however many launches lack it."""
        items: list[_Item] = []
        plans: list[tuple[HandOver, list[_Item]]] = []
        for launch in self._workers.launches:
            with self._context.isolated(f"the workers at {launch.where}"):
                found = self._items(launch)
                for item in found:
                    item.remedy = self._define_elsewhere(item)
                wanted = [i for i in found if not (i.remedy or self._is_constant(i))]
                for nearest, group in self._by_nearest_launch(launch, wanted):
                    plans += self._plan(nearest, group)
                    # A helper is first made to pass set-up on. Its own may then run before that.
                    items += group if nearest.behind else []
                items += [item for item in found if item not in items]
        self._move_constants([item for item in items if self._is_constant(item)])
        _join(plans)
        diagnoses: dict[object, Diagnosis] = {}
        for item in items:
            for key, new in self._describe(item):
                old = diagnoses.setdefault(key, new)
                # One finding withholds the fixes at all the launches that it concerns.
                spans = tuple(dict.fromkeys([*old.hidden_by, *new.hidden_by]))
                best = min(old.remedy, new.remedy, key=_rank)
                diagnoses[key] = dataclasses.replace(old, hidden_by=spans, remedy=best)
        yield from diagnoses.values()

    def _keys_read(self, function: Definition) -> set[Inherited]:
        statements = Statements(self._workers, self._model.file(function.place.path))
        return statements.of_function(function).inherited_reads

    def _items(self, launch: Launch) -> list[_Item]:
        lacks = self._lacks.of(launch)
        rebound = {lack.variable for lack in lacks if lack.write.kind == "bind"}
        found: dict[Global | str, _Item] = {}
        for lack in lacks:
            if lack.write.kind == "bind" or lack.read.binding not in rebound:
                subject = lack.variable
                found.setdefault(subject, _Item(launch, subject, [], [])).lacks.append(lack)
        items = [found[variable] for variable in sorted(found)]
        for state in self._states.lacks(launch):
            name = state.state.name
            found.setdefault(name, _Item(launch, name, [], [])).states.append(state)
        return items + [item for item in found.values() if item.states]

    # --- Remedies

    def _is_constant(self, item: _Item) -> bool:
        subject = item.subject
        return isinstance(subject, Global) and lifting.is_constant(self._workers, subject)

    def _define_elsewhere(self, item: _Item) -> Fix | None:
        """For a name that an import or a `def` binds, which no hand-over could carry."""
        if not isinstance(item.subject, Global):
            return None
        reads = [lack.read for lack in item.lacks]
        return import_where_read(self._workers, item.subject, reads) or self._named_apart(
            item.subject
        )

    def _by_nearest_launch(
        self, launch: Launch, items: list[_Item]
    ) -> Iterator[tuple[Launch, list[_Item]]]:
        """A task's own globals are handed over where it is given to another module's helper."""
        relayed: dict[tuple[Place, Definition | None], tuple[Launch, list[_Item]]] = {}
        direct = []
        for item in items:
            entries = dict.fromkeys(lack.run.entry for lack in item.lacks)
            found = [relays(self._workers, launch, entry, item.subject[0]) for entry in entries]
            if not (found and all(found)):
                direct.append(item)
                continue
            for relay in (relay for each in found for relay in each):
                is_task = relay.launcher and relay.launcher.is_task
                key = relay.place, relay.entries[0].function if is_task else None
                relayed.setdefault(key, (relay, []))[1].append(item)
        yield launch, direct
        yield from sorted(relayed.values(), key=lambda pair: pair[0].place)

    def _move_constants(self, items: list[_Item]) -> None:
        for path in dict.fromkeys(item.subject[0] for item in items):
            own = [item for item in items if item.subject[0] == path]
            variables = [item.subject for item in own if isinstance(item.subject, Global)]
            edits = lifting.lift(self._workers, variables)
            fix = Fix("Move the constant above the guard.", edits)
            for item in own:
                item.remedy = fix

    def _plan(self, launch: Launch, items: list[_Item]) -> Iterator[tuple[HandOver, list[_Item]]]:
        """A hand-over of all that is safe, and if need be an unsafe one of all that can be sent."""
        if not items:
            return
        try:
            owners = (item.subject.path for item in items if isinstance(item.subject, Global))
            planner = self._planner.transfers(launch, next(owners, None))
            sendable = [item for item in items if self._transfer(planner, item)]
            self._doubt_halves(items)
            for item in sendable:
                if item.transfer:
                    item.transfer.doubt = item.transfer.doubt or _doubt(item)
            safe = [item for item in sendable if item.transfer and not item.transfer.doubt]
            if self._context.settings.unsafe_fixes:
                safe = sendable
            unsafe = [item for item in sendable if item not in safe]
            for group, parts in ((safe, safe), (unsafe, sendable)):
                if group:
                    transfers = [item.transfer for item in parts if item.transfer]
                    yield self._planner.plan(planner, transfers), group
        except Refused as error:
            for item in items:
                item.remedy = item.remedy or error.refusal

    def _doubt_halves(self, items: list[_Item]) -> None:
        """To mend half of a function that only reports, as a logger does, is seldom wanted."""
        refused = {
            lack.run.function: lack.variable
            for item in items
            if item.transfer is None
            for lack in item.lacks
        }
        for item in items:
            readers = [lack.run.function for lack in item.lacks]
            is_half = readers and all(each in refused for each in readers)
            if item.transfer and is_half and all(map(self._only_reports, readers)):
                is_silent = all(self._lacks.exists_on_import(lack.variable) for lack in item.lacks)
                clause = f"`{readers[0].name}` would still lack `{refused[readers[0]].name}`"
                item.transfer.doubt = item.transfer.doubt or (clause if is_silent else None)

    def _only_reports(self, function: Definition) -> bool:
        """Whether it is a helper that prints, and gives no result."""
        site = self._model.site(function)
        if not isinstance(site.node, nodes.Def) or self._model.calls.is_entry(function):
            return False
        prints = any(site.file.is_builtin(call.func, "print") for call in nodes.calls_in(site.node))
        return prints and not any(nodes.returned(site.node))

    def _transfer(self, planner: Transfers, item: _Item) -> bool:
        if lack := next((each for each in item.lacks if each.is_default), None):
            item.remedy = Refusal(
                f"`{lack.run.function.name}` keeps the one that its import made, as a default",
                "read the global in the function's body instead, and run again",
            )
            return False
        try:
            if isinstance(item.subject, str):
                item.transfer = self._states.transfer(planner, item.states)
                item.transfer.subject = f"`{item.subject}` set-up"
            else:
                item.transfer = transfer_for(planner, _need(item.subject, item.lacks))
        except Refused as error:
            if isinstance(item.subject, Global) and item.lacks[0].write.kind == "bind":
                item.transfer = made_again(planner, item.subject)
            item.remedy = None if item.transfer else error.refusal
        return item.transfer is not None

    # --- Wording

    def _describe(self, item: _Item) -> Iterator[tuple[object, Diagnosis]]:
        firsts = {first_key(lack.write.part): lack for lack in reversed(item.lacks)}
        for key, lack in reversed(firsts.items()):
            yield (
                (lack.variable, key, lack.write.path, lack.write.line),
                self._of_global(item, lack),
            )
        for state in item.states[:1]:
            place = state.setting.inside if state.setting.inside.kind != "module" else state.setting
            yield (item.subject, place), self._of_state(item, state)

    def _of_global(self, item: _Item, lack: Lack) -> Diagnosis:
        write, read, reader = lack.write, lack.read, lack.run.function.name
        variable = lack.variable if write.kind == "bind" else public_name(self._model, read)
        key = first_key(write.part)
        is_named = key and key == getattr(write.site.parent, "attr", None)
        shown = f"{variable.name}.{key}" if is_named else variable.name
        is_silent = self._lacks.exists_on_import(lack.variable) or write.kind != "bind"
        if lack.prelude is None:
            verb, problem = "made", "is made again by each fresh worker, so nothing is shared"
            error = "under spawn and forkserver, each process silently uses one of its own"
        else:
            verb = "set" if write.kind == "bind" else "changed"
            problem = f"is {verb} only in the parent, and `{reader}` reads it in a worker"
            error = _SILENT if is_silent else f"NameError: name '{variable.name}' is not defined"
            if missing := self._missing_attribute(lack):
                error = f"AttributeError: `{missing}` does not exist under spawn and forkserver"
        route = (
            Step(write.path, write.line, f"`{shown}` is {verb} here"),
            *_calls_up(lack.prelude),
            Step(read.path, read.line, f"`{reader}` reads it"),
        )
        is_wrong = is_silent and not only_silences(self._model, [e.write for e in item.lacks])
        spans = self._spans(item.launch, lack.run, lack.prelude) if is_wrong else ()
        return _diagnosis(
            item, write.site, variable.name, f"`{shown}` {problem}.", error, route, lack.run, spans
        )

    def _missing_attribute(self, lack: Lack) -> str | None:
        """An attribute that the parent adds to a class, or a global that it adds to a module."""
        variables, (path, name) = self._model.globals, lack.variable
        if lack.write.kind == "bind":
            is_new = lack.read.path != path and variables.kind(lack.variable) is None
            return f"{self._context.project.module_name(path)}.{name}" if is_new else None
        key = first_key(lack.write.part) if len(lack.write.part) == 1 else None
        for node in variables.binders(lack.variable) if key else ():
            if isinstance(node, ast.ClassDef) and not node.bases and key:
                writes = (w for w in variables.writes(lack.variable) if first_key(w.part) == key)
                is_set = any(self._workers.order.runs_on_import(write.site) for write in writes)
                has = self._model.cls(self._model.file(path).definition(node)).has(key)
                return None if is_set or has else f"{name}.{key}"
        return None

    def _of_state(self, item: _Item, lack: StateLack) -> Diagnosis:
        state, reader = lack.state, lack.run.function
        problem = (
            f"`{state.name}` is set only in the parent, and `{reader.name}` uses it in a worker."
        )
        error = "under spawn and forkserver, workers silently start without the setting"
        if state.inherited == "once":
            problem = f"`{state.name}` changes after the first start, and `{reader.name}` reads it."
            error = "under forkserver, workers silently get what it held at the first start"
        elif not state.save:
            problem = "Logging is set up only in the parent, and its workers log."
            error = "under spawn and forkserver, the workers' records are silently lost"
        route = (
            Step(lack.setting.path, lack.setting.line, f"`{state.name}` is set here"),
            *_calls_up(lack.prelude),
            Step(reader.place.path, lack.line, f"`{reader.name}` uses it"),
        )
        # A lost record is no wrong answer, and a pool deals out its random numbers by chance.
        states, launch = self._states, item.launch
        is_chance = state.advances and (
            states.is_pool(launch) or states.is_in_a_library(launch, lack)
        )
        is_wrong = state.save and not is_chance
        is_wrong = is_wrong or any(logging_setup.is_output(each.setting) for each in item.states)
        spans = self._spans(item.launch, lack.run, lack.prelude) if is_wrong else ()
        return _diagnosis(item, lack.setting, state.name, problem, error, route, lack.run, spans)

    def _spans(self, launch: Launch, run: Run, prelude: Prelude | None) -> tuple[Span, ...]:
        """The code in which a loud failure keeps the workers from running."""
        sites = [self._model.site(run.entry.boundary), self._workers.site(launch)]
        sites += [prelude.launch.site] if prelude else []
        tops = [s.file.function_around(s.node) or s.file.top_statement(s.node) for s in sites]
        pairs = zip(sites, tops, strict=True)
        return tuple(dict.fromkeys(Span(s.path, t.lineno, nodes.end(t)[0]) for s, t in pairs))


def _doubt(item: _Item) -> str | None:
    if any(lack.varies for lack in item.lacks):
        return "what a worker sets up on import may count on having a value of its own"
    if item.launch.reach == "here":
        return f"too little was seen of the globals that the workers at {item.launch.where} read"
    return None


def _need(variable: Global, lacks: list[Lack]) -> Need:
    binds = [lack for lack in lacks if lack.write.kind == "bind"]
    # An object that holds a shared one is refilled; a shared one must replace its namesake.
    in_place = all(lack.prelude is None for lack in binds)
    writes = tuple(dict.fromkeys(lack.write for lack in lacks))
    return Need(variable, in_place, writes, tuple(dict.fromkeys(lack.read for lack in lacks)))


def _calls_up(prelude: Prelude | None) -> Route:
    """The calls from a setting up to the code that also starts the workers."""
    return prelude.setting.route[::-1] if prelude else ()


def _diagnosis(
    item: _Item,
    site: Site,
    symbol: str,
    problem: str,
    error: str,
    route: Route,
    run: Run,
    spans: tuple[Span, ...],
) -> Diagnosis:
    assert item.remedy
    statement, passage = site.statement, run.entry.passage
    if any(lack.prelude and lack.prelude.is_guessed for lack in item.lacks[:1]):
        passage = dataclasses.replace(passage, confidence="likely")
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=site.line if hasattr(statement, "body") else nodes.end(statement)[0],
        symbol=symbol,
        problem=problem,
        error=error,
        passage=dataclasses.replace(passage, route=(*route, *run.route)),
        remedy=item.remedy,
        hidden_by=spans,
    )


def _rank(remedy: Fix | Refusal) -> int:
    """What can be done at one launch is done first. The rest is reported in the next round."""
    return 2 if isinstance(remedy, Refusal) else int(remedy.doubt is not None)


def _join(plans: list[tuple[HandOver, list[_Item]]]) -> None:
    """Give one fix to the hand-overs that have a global or a helper in common, and one grade."""
    groups: list[list[tuple[HandOver, list[_Item]]]] = []

    def keys(plan: tuple[HandOver, list[_Item]]) -> set[object]:
        shared = [*(item.subject for item in plan[1]), *filter(None, [plan[0].launch.behind])]
        return {(each, plan[0].doubt is None) for each in shared}

    for plan in plans:
        near = [group for group in groups if any(keys(plan) & keys(other) for other in group)]
        groups = [group for group in groups if all(group is not other for other in near)]
        groups.append([*(other for group in near for other in group), plan])
    for group in groups:
        fix = as_fix([handover for handover, _ in group])
        for item in (item for _, items in group for item in items):
            item.remedy = fix
