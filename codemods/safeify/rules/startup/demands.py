"""What workers read of a script's globals, and which of its statements decide what they get."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from safeify.analysis.model import Definition
from safeify.rules.startup.script import Script, Write
from safeify.rules.startup.statements import (
    Statement,
)
from safeify.rules.startup.workers import Launch, Run
from safeify.semantic import nodes
from safeify.semantic.globals import NAME_ONLY, Access
from safeify.semantic.idle_writes import is_idle
from safeify.semantic.references import Global

Read = tuple[Launch, Run, Access]


@dataclass
class Demand:
    """The reads of one global by workers, and the writes that decide what they get."""

    variable: Global
    reads: list[Read] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    late: list[Statement] = field(default_factory=list)  # those that write it after the last start
    staging: str | None = None  # why no one value serves all workers

    @property
    def writers(self) -> list[Statement]:
        return list(dict.fromkeys(statement for statement, _ in self.writes))


class Demands:
    def __init__(self, script: Script, kept: Container[Statement]) -> None:
        """`kept` are the statements that stay importable so far."""
        self._script, self._kept = script, kept
        self._workers, self._model = script.workers, script.workers.model

    def worker_reads(self) -> Iterator[Read]:
        workers, file = self._workers, self._script.file
        for launch in self._script.launches:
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

    def reads_through_holders(self, statements: list[Statement]) -> Iterator[Read]:
        """An object that a kept statement stores shows workers what is done to it later, too."""
        for statement in statements:
            for read in statement.reads:
                changes = self._script.changes(read)
                is_changed = any(
                    other.index > statement.index
                    and other not in self._kept
                    and len(write.part) > len(read.part)
                    for other, write in changes
                )
                if is_changed and any(
                    u.kind == "store" for u in self._model.uses(read.site, "here")
                ):
                    for launch in self._script.launches:
                        yield from ((launch, each, read) for each in self._workers.runs(launch)[:1])

    def of(self, reads: Iterable[Read]) -> list[Demand]:
        """Those for globals that the script writes."""
        found: dict[Global, Demand] = {}
        for launch, run, read in reads:
            found.setdefault(read.binding, Demand(read.binding)).reads.append((launch, run, read))
        for demand in found.values():
            self._find_writes(demand)
        return [demand for demand in found.values() if demand.writes or demand.late]

    def _find_writes(self, demand: Demand) -> None:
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
                elif is_early or statement in self._kept or statement.is_definition:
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

    def possible_reads(self) -> Iterator[Access]:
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
