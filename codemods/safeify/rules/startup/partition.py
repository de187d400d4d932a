"""Decides which of a script's statements stay importable, and what is handed over instead.

What workers read stays importable if it is shown to come out the same in each of them. If not, it
goes under the guard and is handed over. Only where that cannot be done does it stay in doubt.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from safeify.analysis.model import Definition
from safeify.catalog.effects import matches
from safeify.rules.diagnosis import Refused
from safeify.rules.startup import lifting
from safeify.rules.startup.handover import Planner
from safeify.rules.startup.lacks import Lacks, only_silences
from safeify.rules.startup.repeats import GRADES, Grade, Obstacle
from safeify.rules.startup.script import Script, Write
from safeify.rules.startup.statements import (
    Statement,
    changed_defaults,
    changes_closure,
    is_shim,
    state_of,
)
from safeify.rules.startup.transfers import Need, Transfer, Transfers
from safeify.rules.startup.workers import Launch, Run, is_definition
from safeify.semantic import nodes
from safeify.semantic.globals import NAME_ONLY, Access
from safeify.semantic.idle_writes import is_idle
from safeify.semantic.references import Global

# Logging is handed over, a worker inherits `sys.path`, and the rest have no settings.
_SET_UP_OTHERWISE = frozenset({"logging", "sys", "builtins", "multiprocessing"})
_PASS_IT = "pass it to the workers as an argument, and run again"


@dataclass
class _Demand:
    """The reads of one global by workers, and the writes that decide what they get."""

    variable: Global
    reads: list[tuple[Launch, Run, Access]] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    late: list[Statement] = field(default_factory=list)  # those that write it after the last start
    staging: str | None = None  # why no one value serves all workers

    @property
    def writers(self) -> list[Statement]:
        return list(dict.fromkeys(statement for statement, _ in self.writes))


class Partition:
    """Raises `Refused`. With `avoided`, those statements stay importable only if they must."""

    def __init__(
        self, script: Script, planner: Planner, lacks: Lacks, avoided: Iterable[Statement] = ()
    ) -> None:
        self._script = script
        self._workers = script.workers
        self._model = script.workers.model
        self._planner = planner
        self._lacks = lacks
        self._avoided = set(avoided)
        self.barred: set[Statement] = set()  # to run these would spoil what workers read
        self._replaced: set[Statement] = set()  # what these write is handed over
        self._failures: dict[tuple[Statement, int], tuple[Statement, Obstacle]] = {}
        self._handed: set[tuple[Launch, Global]] = set()
        self.kept: set[Statement] = set()
        self.kept_for_workers: set[Statement] = set()
        self.handovers: dict[Launch, tuple[Transfers, list[Transfer]]] = {}
        self.doubt: str | None = None
        self._keep_imports()
        self._serve_workers()
        self.barred |= self._replaced - self.kept
        self._keep_the_rest()
        self._check_function_state()

    # --- Keeping a statement, with all that it rests on

    def _keep(
        self, statements: Iterable[Statement], grade: Grade | None = None, *, exempt: bool = False
    ) -> tuple[Statement, Obstacle] | None:
        """Keep all of them, putting up with obstacles up to a grade. Else give the one in the way.

        With `exempt`, only what they rest on is judged.
        """
        rank = GRADES.index(grade) if grade else -1
        roots = [each for each in statements if each not in self.kept]
        pending, seen, worst = list(roots), set(roots), None
        for statement in pending:
            obstacle = None if exempt and statement in roots else self._obstacle(statement, rank)
            failure = self._failures.get((statement, rank))
            if obstacle and obstacle.rank > rank:
                failure = statement, obstacle
            if failure and not (exempt and statement in roots):
                self._failures.update({(roots[0], rank): failure} if len(roots) == 1 else {})
                return failure
            if obstacle and obstacle.grade == "doubt":
                worst = worst or f"workers would repeat line {statement.line}, {obstacle.reason}"
            new = [each for each in self._script.rests_on(statement) if each not in self.kept]
            pending += [each for each in new if each not in seen]
            seen.update(new)
        self.kept |= seen
        self.doubt = self.doubt or worst
        return None

    def _obstacle(self, statement: Statement, rank: int) -> Obstacle | None:
        if statement in self.barred:
            return Obstacle("harm", "timing", "which changes what earlier workers read")
        if statement in self._avoided and rank < 0:
            return Obstacle("caution", "timing", "which stands between two guards")
        return self._script.obstacle(statement)

    def _keep_imports(self) -> None:
        imports = (each for each in self._script.statements if each.is_import)
        for statement in (each for each in imports if each not in self._avoided):
            if failure := self._keep([statement], "doubt", exempt=True):
                reason = f"line {statement.line} needs line {failure[0].line}, {failure[1].reason}"
                raise Refused(reason, "import the module in the functions that use it")

    # --- What workers read

    def _serve_workers(self) -> None:
        demands = self._demands(self._worker_reads())
        while demands:
            before = set(self.kept)
            failed = [demand for demand in demands if not self._keep_writers(demand)]
            for demand in failed:
                self._serve_otherwise(demand)
            new = sorted(self.kept - before, key=lambda statement: statement.index)
            self.kept_for_workers.update(new)
            demands = self._demands(self._reads_through_holders(new))

    def _worker_reads(self) -> Iterator[tuple[Launch, Run, Access]]:
        workers, file = self._workers, self._script.file
        for launch in self._script.launches:
            if not workers.is_complete(launch):
                self.doubt = self.doubt or "workers run too much code to see all that they read"
            runs = workers.runs(launch)
            yield from ((launch, run, read) for read, run in workers.reads(launch, True))
            named = [(run.function, run) for run in runs]
            named += [
                (sent.definition, run)
                for sent in workers.classes_sent_by(launch)
                for run in runs[:1]
            ]
            for definition, run in named:  # Pickle finds these by their names.
                if definition.place.path == file.path and not definition.symbol.startswith("<"):
                    name = Global(file.path, definition.symbol.partition(".")[0])
                    yield (
                        launch,
                        run,
                        Access("read", name, name, NAME_ONLY, self._model.site(definition)),
                    )

    def _reads_through_holders(
        self, statements: list[Statement]
    ) -> Iterator[tuple[Launch, Run, Access]]:
        """An object that a kept statement stores shows workers what is done to it later, too."""
        for statement in statements:
            for read in statement.reads:
                changes = self._script.changes(read)
                is_changed = any(
                    other.index > statement.index
                    and other not in self.kept
                    and len(write.part) > len(read.part)
                    for other, write in changes
                )
                if is_changed and any(
                    u.kind == "store" for u in self._model.uses(read.site, "here")
                ):
                    for launch in self._script.launches:
                        yield from ((launch, each, read) for each in self._workers.runs(launch)[:1])

    def _demands(self, reads: Iterable[tuple[Launch, Run, Access]]) -> list[_Demand]:
        found: dict[Global, _Demand] = {}
        for launch, run, read in reads:
            found.setdefault(read.binding, _Demand(read.binding)).reads.append((launch, run, read))
        for demand in found.values():
            self._find_writes(demand)
        demands = [
            demand
            for demand in found.values()
            if (demand.writes or demand.late)
            and not (demand.staging and self._only_silences(demand))
        ]
        return sorted(demands, key=lambda d: max((s.index for s in d.writers), default=0))

    def _only_silences(self, demand: _Demand) -> bool:
        """Whether all that stands in the way is a switch for messages. The default is kept."""
        late = [write for each, write in demand.writes if each.starts and write.kind != "doubt"]
        early = [statement for statement in demand.writers if not statement.starts]
        return only_silences(self._model, late) and not self._keep(early)

    def _find_writes(self, demand: _Demand) -> None:
        script = self._script
        launches = list(dict.fromkeys(launch for launch, _, _ in demand.reads))
        whole = [script.first_start, script.last_start]
        spans = [[s.index for s in script.launches[each]] or whole for each in launches]
        first, last = min(span[0] for span in spans), max(span[-1] for span in spans)
        seen: set[Write] = set()
        for read in {(r.origin, r.part): r for _, _, r in demand.reads}.values():
            demand.writes += script.writes_before(read, first)
            for statement, write in [*script.binds(read.binding), *script.changes(read)]:
                if statement.index < first or (statement, write) in seen:
                    continue
                seen.add((statement, write))
                if statement.starts and is_idle(self._model, write):
                    continue
                is_first = not demand.writes and read.binding.path == script.file.path
                is_early = statement.index < last or (
                    statement.index == last and self._is_early(write, launches)
                )
                if statement.is_import or (is_first and not statement.starts):
                    demand.writes.append((statement, write))
                elif is_early or statement in self.kept or statement.is_definition:
                    demand.writes.append((statement, write))
                    verb = "may change" if write.kind == "doubt" else "changes"
                    when = "while it runs workers" if statement.starts else "after some start"
                    demand.staging = f"which line {statement.line} {verb} {when}"
                else:
                    demand.late.append(statement)

    def _is_early(self, write: Access, launches: list[Launch]) -> bool:
        """Whether the last statement that starts workers makes a write before it does so."""
        workers = self._workers
        starts = [site for launch in launches for site in workers.starts(launch)]
        is_known = all(self._script.launches[launch] for launch in launches)
        return not is_known or any(workers.order.precedes(write.site, each) for each in starts)

    def _keep_writers(self, demand: _Demand, grade: Grade | None = None) -> bool:
        if demand.staging or self._keep(demand.writers, grade):
            return False
        self.barred.update(demand.late)
        return True

    def _serve_otherwise(self, demand: _Demand) -> None:
        """Hand it over; or else keep it, with whatever doubt that leaves."""
        try:
            handed = list(self._hand_over(demand))
            doubts = (self._planner.doubt(p.launch, [t]) for p, _, t in handed)
            doubt = next(filter(None, doubts), None)
        except Refused as error:
            if not any(self._keep_writers(demand, grade) for grade in GRADES[:2]):
                raise self._refusal(demand, error) from None
            return
        if doubt and self._keep_writers(demand, "caution"):
            return
        self.doubt = self.doubt or doubt
        self.barred.update(demand.late)
        self._replaced.update(demand.writers)
        for planner, variable, transfer in handed:
            self._handed.add((planner.launch, variable))
            self.handovers[planner.launch][1].append(transfer)

    def _refusal(self, demand: _Demand, error: Refused) -> Refused:
        reason = demand.staging
        if not reason:
            failure = self._keep(demand.writers, "doubt")
            assert failure
            reason = f"which needs line {failure[0].line}, {failure[1].reason}"
        reason = f"workers read `{demand.variable.name}`, {reason}, and {error.refusal.reason}"
        return Refused(reason, error.refusal.advice)

    def _hand_over(self, demand: _Demand) -> Iterator[tuple[Transfers, Global, Transfer]]:
        binds = [(s, write) for s, write in demand.writes if write.kind == "bind"]
        defines = any(is_definition(write.node) for _, write in binds)
        is_changed = len(binds) < len(demand.writes)
        if defines and (not is_changed or self._keep([s for s, _ in binds], "caution")):
            self._leave_for_lifting(demand, binds)
            return
        is_bound_once = all(s.index < self._script.first_start for s, _ in binds)
        in_place = is_changed and is_bound_once
        in_place = in_place and not self._keep([statement for statement, _ in binds])
        writes = [write for _, write in demand.writes if not (in_place and write.kind == "bind")]
        by_launch: dict[tuple[Launch, Global], list[Access]] = defaultdict(list)
        for launch, run, read in demand.reads:
            felt = [
                w
                for w in writes
                if w.may_affect(read) and (w.kind == "bind" or read.part != NAME_ONLY)
            ]
            if not all(self._lacks.is_provided(launch, run.entry, w, read) for w in felt):
                by_launch[launch, read.origin if in_place else read.binding].append(read)
        for (launch, variable), reads in by_launch.items():
            if (launch, variable) not in self._handed:
                if launch not in self.handovers:
                    self.handovers[launch] = self._planner.transfers(launch), []
                planner = self.handovers[launch][0]
                need = Need(variable, in_place, tuple(writes), tuple(reads))
                yield planner, variable, planner.of(need)

    def _leave_for_lifting(self, demand: _Demand, binds: list[Write]) -> None:
        """A definition inside guarded code is moved out of it in the next round."""
        statement, write = binds[0]
        if len(binds) > 1 or write.node is statement.node or statement.is_import:
            raise Refused(
                "a definition cannot be handed over",
                f"give `{demand.variable.name}` one definition, which computes nothing that varies",
            )
        moved = lifting.movable(self._workers, demand.variable)
        reads = self._model.globals.in_nodes(write.path, moved)
        needed = (s for read in reads for s, _ in self._script.writes_before(read, statement.index))
        if self._keep(list(needed), "caution"):
            raise Refused("what its definition needs cannot stay importable", _PASS_IT)

    # --- What workers may need, or can do without

    def _keep_the_rest(self) -> None:
        script = self._script
        for statement in (each for each in script.statements if not script.is_guard(each)):
            if statement.is_definition and statement not in self._avoided:
                self._keep([statement], "caution", exempt=True)
            elif self._defines(statement) or self._is_set_up(statement):
                self._keep([statement], "caution")
            if statement not in self.kept and statement.index <= script.last_start:
                self._check_log(statement)
                self.doubt = self.doubt or self._lost_set_up(statement)
        for read in self._possible_reads():
            writers = [s for s, _ in script.writes_before(read, script.first_start)]
            if (
                self._keep(writers, "caution")
                and read.part == (None,)
                and read.site.node in script.file.global_named(read.binding.name).bindings
            ):
                reason = f"workers look globals up by name, and may want `{read.binding.name}`"
                self.doubt = self.doubt or reason

    def _check_function_state(self) -> None:
        """A closure's variables and a function's defaults cannot be handed over."""
        script = self._script
        runs = (run for launch in script.launches for run in self._workers.runs(launch))
        states = {state_of(run.function): run.function for run in runs}
        for statement in script.statements[: script.last_start]:
            skipped = () if statement in self.kept or statement.starts else statement.writes
            for function in filter(None, (states.get(write.binding) for write in skipped)):
                if self._may_change_state(statement, function):
                    reason = f"changes what `{function.name}` keeps between calls"
                    self.doubt = self.doubt or f"line {statement.line} {reason}"

    def _may_change_state(self, statement: Statement, function: Definition) -> bool:
        """A default is not changed by a call that gives an argument in its place."""
        model, site = self._model, self._model.site(function)
        names = changed_defaults(model, site)
        if not names or changes_closure(model, site):
            return True
        own = model.calls.made_by(self._script.file.site(statement.node))
        edges = [
            *own,
            *(edge for each in statement.functions for edge in model.calls.callees(each)),
        ]
        calls = [(e, model.files.site_near(e.place)) for e in edges if e.callee == function]
        return not calls or not all(
            edge.kind == "call"
            and isinstance(call.node, ast.Call)
            and set(names) <= model.bind(call, function).given.keys()
            for edge, call in calls
        )

    def _defines(self, statement: Statement) -> bool:
        """Whether it holds an import or a definition, stands for one, or makes a class."""
        if is_shim(self._script.file, statement.node):
            return True
        is_compound = isinstance(statement.node, ast.If | ast.Try)
        parts = nodes.executed([statement.node]) if is_compound else ()
        return any(map(is_definition, parts)) or statement.line in self._factory_lines

    @cached_property
    def _factory_lines(self) -> set[int]:
        definitions = self._workers.project.definitions(self._script.file.path)
        return {each.place.line for each in definitions if each.kind == "factory"}

    def _is_set_up(self, statement: Statement) -> bool:
        script, names = self._script, statement.set_up
        is_ignored = all(
            each and matches(each.ignores, [name]) for each in script.launchers for name in names
        )
        if statement.index > script.last_start or not names or is_ignored:
            return False
        if any(call.does("seeds") for call in statement.calls):
            # A forked worker goes on from the parent's last draw, and not from the seed.
            later = script.statements[statement.index + 1 : script.last_start + 1]
            return not any(c.does("draws") and not c.does("seeds") for s in later for c in s.calls)
        return True

    def _lost_set_up(self, statement: Statement) -> str | None:
        """Guarded code configures a library that workers use, in a way that nothing hands over."""
        project = self._workers.project
        known = [name for state in project.catalog.states.values() for name in state.set_by]
        calls = (call for call in statement.calls if call.does("sets-up"))
        own = (call for call in calls if not call.does("seeds", "sets-start-method", "once"))
        names = [name for call in own for name in call.names if name not in known]
        for launch in self._script.launches if names and not statement.starts else ():
            if launch.launcher and launch.launcher.ignores:
                continue  # A loader's workers have no use for most of a training script's settings.
            runs = [run.function for run in self._workers.runs(launch)]
            called = (name for run in runs for c in project.calls_in(run) for name in c.library)
            used = {name.partition(".")[0] for name in called} - _SET_UP_OTHERWISE
            lost = (name for name in names if name.partition(".")[0] in used)
            is_own = any(c.site.inside in runs for c in statement.calls if c.does("sets-up"))
            if (name := next(lost, None)) and not is_own:
                return f"workers would lack what `{name}` sets up, through line {statement.line}"
        return None

    def _check_log(self, statement: Statement) -> None:
        state = self._workers.project.catalog.states["logging"]
        sets_up = not set(state.set_by).isdisjoint(statement.set_up)
        empties = (
            call for call in statement.calls if call.does("sets-up") and call.overwrites_a_file()
        )
        runs = (run for launch in self._script.launches for run in self._workers.runs(launch))
        calls = (call for run in runs for call in self._workers.project.calls_in(run.function))
        is_own = not statement.starts
        if (
            sets_up
            and is_own
            and any(empties)
            and any(matches(state.read_by, c.library) for c in calls)
        ):
            raise Refused(
                f"workers log, and cannot repeat the set-up on line {statement.line}",
                "set logging up in an initializer that opens the file for appending",
            )

    def _is_only_called(self, function: Definition) -> bool:
        """Whether the script only calls it, and no decorator keeps it."""
        file, node = self._model.site(function)
        is_looked_up = file.scope_readers or any(
            self._model.globals.references.to_module(file.path)
        )
        if is_looked_up or not isinstance(node, nodes.Def):
            return False
        effects = self._model.catalog.effects
        names = (file.resolve(getattr(each, "func", each)).library for each in node.decorator_list)
        is_called = all(nodes.call_of(file, load) for load in file.variable(node).loads)
        return is_called and all(effects.find("only-wraps", each) for each in names)

    def _possible_reads(self) -> Iterator[Access]:
        """By the script's code that may run in a worker, though no call is seen to lead there."""
        workers, file, project = self._workers, self._script.file, self._workers.project
        sent = {
            base.definition
            for each in project.crossings.classes
            if each.definition.kind == "class"
            for base in self._model.cls(each.definition).lineage
        }
        for code in self._model.files.code_in(file.path):
            is_method = project.enclosing(code) in sent and code.name != "__init__"
            is_handed = code.kind != "class" and "." not in code.symbol
            is_handed = is_handed and not self._model.calls.callers(code).complete
            is_handed = is_handed and not self._is_only_called(code)
            if code.kind in ("function", "lambda") and (is_method or is_handed):
                below = (visit.function for visit in self._model.calls.below(code))
                for function in (each for each in below if each.place.path == file.path):
                    accesses = self._model.globals.in_function(function)
                    yield from (access for access in accesses if access.kind == "read")
        runs = (run.function for launch in self._script.launches for run in workers.runs(launch))
        own = [each for each in runs if each.place.path == file.path]
        if any(project.summary(each).names & {"globals", "eval"} for each in own):
            for name, variable in file.scopes.module.variables.items():
                for binding in variable.bindings[:1]:
                    named = Global(file.path, name)
                    yield Access("read", named, named, (None,), file.site(binding))
