"""Turns the agent's records into sightings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from safeify.analysis.model import Definition, Place, Sighting
from safeify.analysis.project import Project
from safeify.evidence import implications
from safeify.evidence.finder import SourceFinder
from safeify.evidence.from_log import evidence_from_log
from safeify.evidence.implications import as_wrapped_functions, narrowed
from safeify.evidence.log import read_log
from safeify.evidence.model import (
    ATTRIBUTE_RULES,
    Confirmation,
    Evidence,
    EvidenceError,
    Lead,
    ObservedHazard,
)
from safeify.evidence.running import Record, Run
from safeify.findings import Finding, Route, Step

_BOUNDARY_NOTES = {
    "start": "passed to a process that starts here",
    "task": "sent to a pool here",
    "result": "sent back by a worker that starts here",
    "message": "sent to another process here",
}
_CLASS_RULES = {
    "getattr": "getattr-recursion",
    "exception": "unpicklable-exception",
    "altered-exception": "unpicklable-exception",
}
_NAME_RULES = ("local-function", "lambda", "local-class", "unpicklable-state")


@dataclass(frozen=True)
class _Seen:
    """One record, in the project's terms."""

    record: Record
    owners: list[tuple[int, Definition]]  # the project's instances on the path, by step
    site: Route  # where it was sent; empty if none of the project's lines was running
    pickled: bool

    def path(self, last: int | None = None) -> str:
        steps = self.record["steps"]
        return "".join(step["label"] for step in steps[: None if last is None else last + 1])

    def attribute(self, index: int) -> str | None:
        """The attribute by which the path leaves the instance at a step."""
        label: str = self.record["steps"][index + 1]["label"]
        return label[1:] if label[1:].isidentifier() and label.startswith(".") else None


def require_watched(run: Run, command: str, stderr: str = "") -> None:
    """Raise `EvidenceError` unless the command started a Python that was traced."""
    if not run.events("process"):
        last_words = [f"It said `{line}`." for line in stderr.strip().splitlines()[-1:]]
        raise EvidenceError(" ".join([_nothing_watched(run, command), *last_words]))


def evidence_from_trace(project: Project, run: Run) -> Evidence:
    reader = _TraceReader(project, run)
    # Shortest paths first, and in the same order whichever process was the quickest.
    for record in sorted(run.events("seen"), key=_order):
        reader.read(record)
    died_early = run.ending == "exit" and run.status != 0 and not run.events("crossing")
    seen = (narrowed(each, project.crossings) for each in reader.sightings.values())
    sightings = list(as_wrapped_functions(project, seen))
    sightings += reader.tasks([each for each in sightings if each.pickled])
    confirmations = tuple(dict.fromkeys(reader.shared_globals(run)))
    shared = (
        f"Forked workers inherit an open file in `{each.symbol}` ({each.step.path}), and its "
        "offset moved. That is harmless only if they never read it."
        for each in confirmations
    )
    evidence = Evidence(
        project,
        sightings=tuple(dict.fromkeys(sightings)),
        hazards=tuple(reader.hazards.values()),
        confirmations=(*confirmations, *dict.fromkeys(reader.confirmations)),
        notes=(*_run_notes(run, sorted(reader.lines.values())), *shared),
        leads=tuple(_died_starting(reader.finder, run)),
        unresolved=died_early or reader.has_stray,
    )
    # What a worker died of as it started is in no message, but its traceback tells.
    deaths = [each["text"] for each in run.events("trouble") if _tells_of_a_start(each)]
    if not deaths:
        return evidence
    log = read_log("\n".join(dict.fromkeys(deaths)), project.catalog)
    return Evidence.joined(project, [evidence, evidence_from_log(project, log)])


def _tells_of_a_start(trouble: Record) -> bool:
    return trouble["stage"] == "start" and bool(trouble["text"])


def _died_starting(finder: SourceFinder, run: Run) -> Iterator[Lead]:
    has_failed = run.status != 0 or not all(map(_tells_of_a_start, run.events("trouble")))
    if run.ending == "exit" and has_failed and not run.events("result"):
        frames = (frame for record in run.events("child") for frame in record["site"])
        located = ((path, line) for file, line in frames if (path := finder.file_here(file)))
        path, line = next(located, ("", 0))
        if run.events("crossing"):
            advice = "the run failed before any worker gave a result, and no finding says why"
            yield Lead(advice, ("main-guard", "worker-global"), path, line)


def _order(record: Record) -> tuple[bool, bool, int, str]:
    rest = repr([record["steps"], record.get("subject"), record["site"], record["boundary"]])
    return record["kind"] == "instance", record["kind"] == "descriptor", len(record["steps"]), rest


def _nothing_watched(run: Run, command: str) -> str:
    if run.met_old_python:
        return "The program must run on Python 3.8 or later to be watched; use --from-error."
    if run.ending != "exit":
        return f"`{command}` was stopped before it started Python."
    if run.status != 0:
        return f"`{command}` ended with status {run.status} before any Python could be watched."
    return (
        f"`{command}` started no Python that could be watched. The tracer gets in through "
        "PYTHONPATH, so not under -I, -E or -S, in a container, or where a script replaces it."
    )


def _run_notes(run: Run, hazards: list[str]) -> list[str]:
    notes = []
    if run.ending != "exit":
        cause = "at the time limit" if run.ending == "timeout" else "on request"
        notes.append(f"Stopped the program {cause}; using what was seen until then.")
    elif run.status != 0:
        notes.append(f"The program ended with status {run.status}; using what was seen until then.")
    if run.events("no-snapshot"):
        notes.append("Some pickling methods could not be tried out, so their source was read.")
    faults = sorted({record["error"] for record in run.events("fault")})
    notes += [f"The tracer passed over a message that it could not read ({e})." for e in faults[:3]]
    if not run.events("crossing"):
        notes.append("The run started no worker, and sent nothing to another process.")
    elif hazards:
        headline = f"The run showed {len(hazards)} hazard{'s' if hazards[1:] else ''}:"
        notes.append("\n".join([headline, *hazards]))
    elif not run.events("result") and (run.status != 0 or run.events("trouble")):
        notes.append("No worker gave a result, so the run shows little of what they need.")
    else:
        notes.append("The run showed no hazard in what it sent to other processes.")
    return notes


class _TraceReader:
    def __init__(self, project: Project, run: Run) -> None:
        self.project = project
        self.finder = SourceFinder(project)
        self.sightings: dict[tuple[Definition, str | None], Sighting] = {}
        self.hazards: dict[object, ObservedHazard] = {}
        self.lines: dict[object, str] = {}
        self.confirmations: list[Confirmation] = []
        self._targets: list[tuple[list[Definition], Step, bool]] = []  # and whether at a start
        self.has_stray = False
        self._starts = {record["pid"]: record["site"] for record in run.events("child")}
        self._moved = {record["descriptor"] for record in run.events("moved")}
        self._files: dict[str, str | None] = {}

    def read(self, record: Record) -> None:
        kind, steps = record["kind"], record["steps"]
        pickled = not record["fork_only"] or self.project.settings.assume_spawn
        if not pickled and kind != "descriptor":
            return
        classes = ((index, self._class_of(step)) for index, step in enumerate(steps))
        owners = [(index, cls) for index, cls in classes if cls is not None]
        seen = _Seen(record, owners, self._site(record), pickled)
        itself = owners[-1][1] if owners and owners[-1][0] == len(steps) - 1 else None
        if kind == "target":
            at_start = record["boundary"] == "start"
            self._targets += [(self._subjects(record), end, at_start) for end in seen.site]
        elif kind == "main":
            if path := self._file(record["file"]):
                step = Step(path, 1, f"seen as `{seen.path()}`")
                self.confirmations.append(Confirmation(("main-guard",), step, record["symbol"]))
        elif kind == "instance":
            if itself is not None:
                self._sight(itself, seen, self._route(seen, itself, f"seen as `{seen.path()}`"))
        elif (handle := self._handle_on_path(seen)) is not None:
            self._read_held(seen, handle)
        elif kind in _CLASS_RULES and itself is not None:
            self._read_definition(seen, itself, _CLASS_RULES[kind])
        elif subjects := self._subjects(record):
            for subject in subjects:
                # A wrapper holds the function whose name it took, and is itself the hazard.
                if "<" in subject.symbol or not steps[-1]["label"].startswith(".<captured"):
                    self._read_definition(seen, subject, _rule_for(subject.kind))
        elif kind != "altered-exception":  # A library's doubled message is not worth a report.
            self._read_held(seen, len(steps) - 1)

    def tasks(self, unread: list[Sighting]) -> Iterator[Sighting]:
        for sighting in unread:
            yield from implications.tasks(self.finder, [sighting.definition], sighting.route[-1])
        ends = {sighting.route[-1] for sighting in unread}
        for functions, end, at_start in self._targets if unread else ():
            if at_start or end in ends:  # What a process is started with may set its globals.
                for task in implications.tasks(self.finder, functions, end):
                    yield replace(task, initializer=at_start)

    def shared_globals(self, run: Run) -> Iterator[Confirmation]:
        """The globals whose file's offset moved. The parent may have moved it: a rule decides."""
        for record in sorted(run.events("global"), key=lambda each: (each["file"], each["name"])):
            path, name = self._file(record["file"]), record["name"]
            if path is not None and record["descriptor"] in self._moved:
                note = f"seen as `{name}`, an open file whose offset forked processes share"
                yield Confirmation(("shared-handle",), Step(path, 1, note), name)

    def _handle_on_path(self, seen: _Seen) -> int | None:
        """The first step that is a handle. The locks and files inside it need no report."""
        steps = seen.record["steps"]
        for index, step in enumerate(steps):
            module, _, name = step["type"].rpartition(".")
            names = (step["type"], f"{module.partition('.')[0]}.{name}")
            entries = (self.project.catalog.handles.get(name) for name in names)
            if any(entry and entry.kind != "process" and not entry.pickles for entry in entries):
                return index
        return None

    def _read_definition(self, seen: _Seen, definition: Definition, rule: str) -> None:
        route = self._route(seen, definition, f"seen as `{seen.path()}`")
        self._sight(definition, seen, route)
        if rule in _CLASS_RULES.values():
            problem = f"`{definition.symbol}` reached another process, and cannot be rebuilt there."
            inside = tuple(self.finder.lineage(definition))
        else:
            problem = f"`{definition.symbol}` reached another process, and pickle cannot find it."
            inside = (definition,)
        rules = _NAME_RULES if rule in _NAME_RULES else (rule,)
        finding = _finding(rule, route, definition.symbol, problem, seen, "Change it by hand.")
        finding = replace(finding, end_line=definition.end_line)
        what = f"`{definition.symbol}`" if rule in _NAME_RULES else f"a `{definition.symbol}`"
        self._add(definition, ObservedHazard(finding, rules, inside), f"`{seen.path()}` is {what}")

    def _read_held(self, seen: _Seen, index: int) -> None:
        """Record a library's object, at the project's attribute that holds it."""
        steps = seen.record["steps"]
        owner_index, owner = next(
            (each for each in reversed(seen.owners) if each[0] < index), (-1, None)
        )
        rule, what = _describe_held(seen.record, index)
        path = seen.path(index)
        captured = any("<" in step["label"] for step in steps[owner_index + 1 : index + 1])
        if captured and seen.pickled and not seen.record["by_value"]:
            return  # A closure's capture: the closure itself is the hazard to report.
        shared = seen.record["kind"] == "descriptor"
        # An inherited file does harm only if it is used in the child, which moves its offset.
        harmful = not shared or seen.record["descriptor"] in self._moved
        line = f"`{path}` is {what}"
        problem = f"`{path}` reached another process, and is {what}."
        attribute = seen.attribute(owner_index) if owner else None
        if owner is not None:
            file, number = self.finder.store_of(owner, attribute or "")
            route = (Step(file, number, f"seen as `{path}`"), *self._holders(seen, owner_index))
            self._sight(owner, seen, route, attribute)
            symbol = f"{owner.symbol}.{attribute}" if attribute else owner.symbol
            remedy = (
                "safeify cannot see how it is made. Make it on first use in each process, and "
                "leave it out in `__getstate__`."
            )
            rule = rule if rule in ATTRIBUTE_RULES else "unpicklable-state"
            finding = _finding(rule, route, symbol, problem, seen, remedy)
            hazard = ObservedHazard(
                finding, ATTRIBUTE_RULES, tuple(self.finder.lineage(owner)), attribute
            )
            if harmful:
                self._add((owner, attribute), hazard, line)
        elif harmful and seen.site:
            where = seen.site[-1]
            route = (replace(where, note=f"seen as `{path}`, {where.note}"),)
            if made_at := self._maker_of(steps[index]["type"], where):
                route = (Step(made_at.path, made_at.line, f"seen as `{path}`"), where)
                self.confirmations.append(Confirmation(ATTRIBUTE_RULES, route[0]))
            remedy = "No class of this project holds it. Make it in the worker instead."
            symbol = self.finder.around(where.path, where.line).symbol
            finding = _finding(rule, route, symbol, problem, seen, remedy)
            self._add((where, path), ObservedHazard(finding, (rule, *ATTRIBUTE_RULES)), line)
        elif harmful:
            self.has_stray = True
            self.lines.setdefault(path, f"  outside the project: {line}")

    def _maker_of(self, type_name: str, site: Step) -> Place | None:
        """Where reading has an object of that type made, to be sent as it is from near a site."""
        function = self.finder.around(site.path, site.line)
        found = set()
        for loose in self.project.crossings.loose:
            entry, end = loose.resource.entry, loose.resource.passage.route[-1]
            is_near = self.finder.around(end.path, end.line) == function
            if is_near and type_name.removeprefix("builtins.") in (*entry.types, *entry.call):
                found.add(loose.resource.made_at)
        return found.pop() if len(found) == 1 else None

    def _add(self, key: object, hazard: ObservedHazard, line: str) -> None:
        self.hazards.setdefault(key, hazard)
        self.lines.setdefault(key, f"  {hazard.finding.path}:{hazard.finding.line}: {line}")

    def _sight(
        self, definition: Definition, seen: _Seen, route: Route, attribute: str | None = None
    ) -> None:
        new = Sighting(definition, route, attribute, seen.record["forks"], seen.pickled)
        old = self.sightings.get((definition, attribute), new)
        self.sightings[definition, attribute] = replace(
            old, inherited=old.inherited or new.inherited, pickled=old.pickled or new.pickled
        )

    def _route(self, seen: _Seen, definition: Definition, note: str) -> Route:
        first = Step(definition.place.path, definition.place.line, note)
        return (first, *self._holders(seen, len(seen.record["steps"]) - 1))

    def _holders(self, seen: _Seen, below: int) -> Route:
        """The rest of a route: the project's objects that the path runs through, and the site."""
        steps = []
        for index, owner in reversed(seen.owners):
            if index < below and (attribute := seen.attribute(index)):
                file, line = self.finder.store_of(owner, attribute)
                steps.append(Step(file, line, f"held in `{owner.name}.{attribute}`"))
        return (*dict.fromkeys(steps), *seen.site)

    def _site(self, record: Record) -> Route:
        for file, line in (*record["site"], *self._starts.get(record["pid"], ())):
            if path := self._file(file):
                return (Step(path, line, _BOUNDARY_NOTES[record["boundary"]]),)
        return ()

    def _file(self, file: str) -> str | None:
        if file not in self._files:
            self._files[file] = self.finder.file_here(file)
        return self._files[file]

    def _class(self, described: Record) -> Definition | None:
        path = self._file(described["file"])
        if path is None:
            return None
        return self.finder.class_named(path, described["symbol"], described["line"])

    def _class_of(self, step: Record) -> Definition | None:
        """The nearest of the object's classes that has a `class` statement in the project."""
        found = map(self._class, step["classes"])
        return next((each for each in found if each and each.kind == "class"), None)

    def _subjects(self, record: Record) -> list[Definition]:
        subject = record.get("subject")
        if subject is None:
            return []
        if record["kind"] == "class":
            return list(filter(None, [self._class(subject)]))
        path = self._file(subject["file"])
        if path is None:
            return []
        return self.finder.function_at(path, subject["name"], subject["line"], subject["inside"])


def _rule_for(kind: str) -> str:
    return {"lambda": "lambda", "function": "local-function"}.get(kind, "local-class")


def _describe_held(record: Record, index: int) -> tuple[str, str]:
    """The rule that it falls under, and a phrase for it."""
    kind, steps = record["kind"], record["steps"]
    name = steps[index]["type"].removeprefix("builtins.")
    if kind == "descriptor":
        return "shared-handle", f"an open `{name}`, whose offset forked processes share"
    if index == len(steps) - 1 and "subject" in record:
        subject = record["subject"]
        rule = _rule_for("lambda" if subject["name"] == "<lambda>" else kind)
        rule = "local-function" if kind == "method" else rule
        source = subject["file"] or "no file"
        return rule, f"`{subject['symbol']}` ({source}), which pickle cannot find by name"
    if kind in _CLASS_RULES:
        return _CLASS_RULES[kind], f"a `{name}`, which cannot be unpickled"
    rule = "eager-handle" if steps[-1]["type"].startswith("_io.") else "unpicklable-state"
    return rule, f"a `{name}`, which cannot be pickled"


def _finding(
    rule: str, route: Route, symbol: str, problem: str, seen: _Seen, remedy: str
) -> Finding:
    return Finding(
        rule=rule,
        path=route[0].path,
        line=route[0].line,
        end_line=route[0].line,
        symbol=symbol,
        problem=problem,
        error=seen.record.get("error", ""),
        remedy=remedy,
        fixable=False,
        fixed=False,
        confidence="observed",
        route=route,
    )
