"""Decides which of a script's statements stay importable, and what is handed over instead.

What workers read stays importable if it is shown to come out the same in each of them. If not, it
goes under the guard and is handed over. Only where that cannot be done does it stay in doubt.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from safeify.rules.diagnosis import Refused
from safeify.rules.startup import lifting, losses
from safeify.rules.startup.demands import Demand, Demands, Read
from safeify.rules.startup.handover import Planner
from safeify.rules.startup.lacks import Lacks, only_silences
from safeify.rules.startup.rebinding import transfer_for
from safeify.rules.startup.repeats import GRADES, Grade, Obstacle
from safeify.rules.startup.script import Script, Write
from safeify.rules.startup.statements import (
    Statement,
    is_shim,
)
from safeify.rules.startup.transfers import Need, Transfer, Transfers
from safeify.rules.startup.workers import Launch, is_definition
from safeify.semantic import nodes
from safeify.semantic.globals import NAME_ONLY, Access
from safeify.semantic.references import Global

_PASS_IT = "pass it to the workers as an argument, and run again"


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
        self._demands = Demands(script, self.kept)
        self._keep_imports()
        self._serve_workers()
        self.barred |= self._replaced - self.kept
        self._keep_the_rest()
        self.doubt = self.doubt or next(losses.lost_function_state(script, self.kept), None)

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
        if not all(map(self._workers.is_complete, self._script.launches)):
            self.doubt = self.doubt or "workers run too much code to see all that they read"
        demands = self._to_serve(self._demands.worker_reads())
        while demands:
            before = set(self.kept)
            failed = [demand for demand in demands if not self._keep_writers(demand)]
            for demand in failed:
                self._serve_otherwise(demand)
            new = sorted(self.kept - before, key=lambda statement: statement.index)
            self.kept_for_workers.update(new)
            demands = self._to_serve(self._demands.reads_through_holders(new))

    def _to_serve(self, reads: Iterable[Read]) -> list[Demand]:
        demands = [d for d in self._demands.of(reads) if not (d.staging and self._only_silences(d))]
        return sorted(demands, key=lambda d: max((s.index for s in d.writers), default=0))

    def _only_silences(self, demand: Demand) -> bool:
        """Whether all that stands in the way is a switch for messages. The default is kept."""
        late = [write for each, write in demand.writes if each.starts and write.kind != "doubt"]
        early = [statement for statement in demand.writers if not statement.starts]
        return only_silences(self._model, late) and not self._keep(early)

    def _keep_writers(self, demand: Demand, grade: Grade | None = None) -> bool:
        if demand.staging or self._keep(demand.writers, grade):
            return False
        self.barred.update(demand.late)
        return True

    def _serve_otherwise(self, demand: Demand) -> None:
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

    def _refusal(self, demand: Demand, error: Refused) -> Refused:
        reason = demand.staging
        if not reason:
            failure = self._keep(demand.writers, "doubt")
            assert failure
            reason = f"which needs line {failure[0].line}, {failure[1].reason}"
        reason = f"workers read `{demand.variable.name}`, {reason}, and {error.refusal.reason}"
        return Refused(reason, error.refusal.advice)

    def _hand_over(self, demand: Demand) -> Iterator[tuple[Transfers, Global, Transfer]]:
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
                yield planner, variable, transfer_for(planner, need)

    def _leave_for_lifting(self, demand: Demand, binds: list[Write]) -> None:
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
            elif self._defines(statement) or losses.is_set_up(script, statement):
                self._keep([statement], "caution")
            if statement not in self.kept and statement.index <= script.last_start:
                losses.check_log(script, statement)
                self.doubt = self.doubt or losses.lost_set_up(script, statement)
        for read in self._demands.possible_reads():
            writers = [s for s, _ in script.writes_before(read, script.first_start)]
            if (
                self._keep(writers, "caution")
                and read.part == (None,)
                and read.site.node in script.file.global_named(read.binding.name).bindings
            ):
                reason = f"workers look globals up by name, and may want `{read.binding.name}`"
                self.doubt = self.doubt or reason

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
