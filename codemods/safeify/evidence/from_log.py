"""Turns the errors in a log into sightings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from safeify.analysis.model import Definition, LooseResource, Sighting
from safeify.analysis.project import Project
from safeify.evidence import implications
from safeify.evidence.blame import TRY_TRACE, blame, is_in_unimportable_main
from safeify.evidence.finder import SourceFinder, is_standard, listed, without_markup
from safeify.evidence.implications import as_wrapped_functions, narrowed
from safeify.evidence.log import Frame, Log, LoggedError
from safeify.evidence.model import ATTRIBUTE_RULES, Confirmation, Evidence, Lead
from safeify.evidence.suspects import Suspect, Suspects
from safeify.findings import Route, Step

_COMMON_TYPE = re.compile(r"^(?:_?thread|_io|weakref|dict_|generator|module)|^Buffered|^TextIO")
_OBJECT = re.compile(r"pickle <([\w.]+) object at ")
_NOT_IN_WORKER = re.compile("get attribute|has no attribute")
# What multiprocessing and its kin call a worker's outermost frames.
_WORKER_FRAMES = ("_bootstrap", "worker", "_process_worker", "_worker_loop")
_STARTUP_RULES = ("worker-global", "main-guard")


def evidence_from_log(project: Project, log: Log) -> Evidence:
    reader = _LogReader(project, log)
    failures: dict[object, LoggedError] = {}
    for failure in log.failures:
        if failure.is_about_workers:
            # Each worker prints the same error, but for its addresses, or the data that it lost.
            if failure.kind == "shared-handle":
                failures.setdefault((failure.entry, failure.frames[-1:]), failure)
            else:
                failures.setdefault(re.sub(r"0x\w+", "", failure.text), failure)
    for failure in failures.values():
        reader.read(failure)
    if not failures:
        reader.give_up(_of_another_kind(log))
    reader.sightings += implications.companions(reader.finder, reader.sightings)
    return Evidence(
        project,
        sightings=tuple(dict.fromkeys(reader.sightings)),
        confirmations=tuple(reader.confirmations),
        notes=tuple(dict.fromkeys(reader.notes)),
        leads=tuple(reader.leads),
        unresolved=reader.unresolved,
    )


def _of_another_kind(log: Log) -> str:
    others = [failure for failure in log.failures if failure.kind != "echo"]
    if others:
        return f"The log's error is not one of pickling or of starting workers: {others[-1].text}"
    if log.failures:
        return (
            f"The log has only an after-effect: {log.failures[0].text}\n"
            "Another process failed first. Its error, often just above, is the one to give."
        )
    return "The log holds no Python error."


def _is_telling(failure: LoggedError) -> bool:
    """Whether the error alone can tie it to a project. Any library may hold a lock or a file."""
    return bool(failure.holders) or not _COMMON_TYPE.search(failure.name)


def _is_in_notebook(suspect: Suspect) -> bool:
    return suspect.definition.place.path.endswith(".ipynb")


def _ending_at(frame: Step) -> Step:
    return replace(frame, note="the log's traceback ends here")


def _rules_for(failure: LoggedError) -> tuple[str, ...]:
    """The rules that can account for an error without having a sighting marked as observed."""
    if failure.kind == "main-guard":
        return ("main-guard",)
    return ("main-guard", "not-importable") if _NOT_IN_WORKER.search(failure.text) else ()


class _LogReader:
    def __init__(self, project: Project, log: Log) -> None:
        self.project = project
        self.log = log
        self.finder = SourceFinder(project)
        self.sightings: list[Sighting] = []
        self.confirmations: list[Confirmation] = []
        self.notes: list[str] = []
        self.leads: list[Lead] = []
        self.unresolved = False
        self.frames = self._in_project(log.frames)

    def give_up(self, note: str) -> None:
        self.notes.append(note)
        self.unresolved = True

    def read(self, failure: LoggedError) -> None:
        if failure.kind == "global":
            self._read_missing_global(failure)
        elif failure.kind == "no-fork":
            self._read_pinned_fork(failure)
        elif failure.kind == "forked-state":
            self.give_up(self._explain_forked_state(failure))
        else:
            self._read_sent(failure)

    def _read_missing_global(self, failure: LoggedError) -> None:
        inside = self._worker_frames(failure)
        last = inside[-1] if inside else Step("", 0, "")
        note = "named by the log's error"
        for path in [last.path] if inside else self.finder.paths:
            self.confirmations.append(
                Confirmation(_STARTUP_RULES, Step(path, 1, note), failure.name)
            )
        # Reading may not know that the function runs in a worker.
        for end in [frame for frame in self.frames if frame not in inside][-1:] if inside else ():
            function = self.finder.around(inside[0].path, inside[0].line)
            self.sightings += implications.tasks(self.finder, [function], _ending_at(end))
        self.notes.append(f"{failure.text}\n  is how a fresh worker misses a global of its parent.")
        advice = f"no rule finds that only the parent sets `{failure.name}`; pass it to the workers"
        self.leads.append(Lead(advice, (), last.path, last.line))

    def _worker_frames(self, failure: LoggedError) -> Route:
        """The project's frames in the worker's part of a traceback."""
        outermost = [
            index
            for index, frame in enumerate(failure.frames)
            if frame.function in _WORKER_FRAMES and not self._in_project([frame])
        ]
        return self._in_project(failure.frames[max(outermost, default=0) :])

    def _read_pinned_fork(self, failure: LoggedError) -> None:
        pin = (self._in_project(failure.frames) or (Step("", 0, ""),))[-1]
        where = f" at {pin.path}:{pin.line}" if pin.path else ""
        self.notes.append(
            f"{failure.text}\n  comes from asking for {failure.name}{where}, which Windows lacks. "
            "This run goes as with --assume-spawn."
        )
        advice = f'no rule can rewrite the request for {failure.name}; ask for "spawn" instead'
        self.leads.append(Lead(advice, ("main-guard",), pin.path, pin.line, failure.name))

    def _explain_forked_state(self, failure: LoggedError) -> str:
        frames = self._worker_frames(failure) or self.frames
        where = [f"is raised from {each.path}:{each.line}." for each in frames[-1:]]
        advice = failure.entry.advice if failure.entry else ""
        return f"{failure.text}\n  {' '.join([*where, advice])}"

    def _read_sent(self, failure: LoggedError) -> None:
        """An error about something that crosses, or about the script that starts workers."""
        # A pool's own traceback follows its worker's, and workers interleave theirs.
        frames = self._in_project(failure.frames) or self.frames
        suspects = Suspects(self.finder, frames)
        if is_in_unimportable_main(self.log, failure):
            found = self._in_unimportable_main(failure, suspects)
        elif failure.kind == "main-guard":
            found = [Suspect(each) for each in self._scripts(failure)]
        elif failure.kind == "definition":
            found = self._holding_wrapper(failure, suspects) or suspects.named(failure)
            if not found and "<" in failure.name:  # A library's closure inside one of its handles.
                found = suspects.holding(failure)
        elif failure.kind == "private-method":
            found = suspects.named(replace(failure, name=self._method_symbol(failure), module=""))
        elif failure.kind == "getattr":
            found = self._forwarding_classes(failure, suspects)
        elif failure.kind == "exception":
            found = suspects.classes(lambda cls: self._is_exception_named(cls, failure.name))
        else:
            found = suspects.holding(failure, inherited=failure.kind == "shared-handle")
            if failure.kind == "shared-handle" or (self.log.frames and not frames):
                found = [each for each in found if each.passage or self._runs(each, frames)]
            if not frames and self._is_raised_elsewhere() and not _is_telling(failure):
                found = [each for each in found if self.log.from_notebook and _is_in_notebook(each)]
        if not found and (loose := self._loose(failure, suspects)):
            self._accept_loose(failure, loose)
        elif not found and (cure := self._cure(failure, suspects)):
            self.notes.append(f"{failure.text}\n  seems to be fixed already: {cure}.")
        elif not found:
            self._not_found(failure, suspects)
        elif self._is_ambiguous(found):
            candidates = listed(dict.fromkeys(each.definition for each in found))
            self.give_up(f"{failure.text}\n  may come from any of {candidates}. {TRY_TRACE}")
        else:
            self._accept(failure, found, suspects)

    def _holding_wrapper(self, failure: LoggedError, suspects: Suspects) -> list[Suspect]:
        """The attributes that hold a library's wrapper, which has taken a method's name."""
        wrapper = _OBJECT.search(failure.text)
        held = suspects.holding(replace(failure, kind="type", name=wrapper[1])) if wrapper else []
        owners = failure.name.split(".")[:-1]
        return [each for each in held if each.holding and each.definition.name in owners]

    def _runs(self, suspect: Suspect, frames: Route) -> bool:
        """Whether a traceback passes through a method of a class."""
        methods = (self.finder.around(frame.path, frame.line) for frame in frames)
        return suspect.definition in map(self.project.enclosing, methods)

    def _is_raised_elsewhere(self) -> bool:
        """Whether other code raised it. A queue's thread has only the standard library's frames."""
        return self.log.from_notebook or not all(is_standard(each.file) for each in self.log.frames)

    def _accept(self, failure: LoggedError, found: list[Suspect], suspects: Suspects) -> None:
        site = tuple(map(_ending_at, suspects.frames))
        places = []
        for suspect in found:
            definition, holding = suspect.definition, suspect.holding
            place = holding.stored_at if holding else definition.place
            route = (Step(place.path, place.line, "named by the log's error"), *site[-1:])
            passage = suspect.passage
            sighting = Sighting(
                definition,
                passage.route if passage else route,
                attribute=holding.attribute if holding else None,
                inherited=passage.inherited if passage else True,
                pickled=failure.kind != "shared-handle" or not passage or passage.pickled,
                damaged=failure.kind == "shared-handle",
            )
            sighting = narrowed(sighting, self.project.crossings)
            self.sightings += as_wrapped_functions(self.project, [sighting])
            guarded = "set_start_method" if failure.name == "context" else definition.symbol
            if failure.kind == "main-guard" or _NOT_IN_WORKER.search(failure.text):
                self.confirmations.append(Confirmation(("main-guard",), route[0], guarded))
            advice = "the log points here, but no rule objects; if it still fails, try --trace"
            self.leads.append(Lead(advice, _rules_for(failure), place.path, place.line))
            if passage is None and definition.kind != "module":
                for end in site[-1:]:
                    self.sightings += implications.tasks(self.finder, [definition], end)
                for carrier in self._carriers(failure, definition, suspects):
                    first = Step(carrier.place.path, carrier.place.line, "holds what the log names")
                    self.sightings.append(Sighting(carrier, (first, *site[-1:])))
            symbol = f"{definition.symbol}.{holding.attribute}" if holding else definition.symbol
            if definition.kind == "module":
                places.append(f"the start-up code of {place.path}")
            else:
                places.append(f"`{symbol}` ({place.path}:{place.line})")
        self.notes.append(f"{failure.text}\n  points to {', '.join(dict.fromkeys(places))}.")

    def _loose(self, failure: LoggedError, suspects: Suspects) -> list[LooseResource]:
        is_ours = suspects.frames or not self._is_raised_elsewhere()
        return suspects.loose(failure) if failure.kind == "type" and is_ours else []

    def _accept_loose(self, failure: LoggedError, found: list[LooseResource]) -> None:
        for loose in found:
            made_at = loose.resource.made_at
            step = Step(made_at.path, made_at.line, "named by the log's error")
            self.confirmations.append(Confirmation(ATTRIBUTE_RULES, step))
            where = f"{made_at.path}:{made_at.line}"
            self.notes.append(f"{failure.text}\n  points to what {where} makes.")

    def _carriers(
        self, failure: LoggedError, hazard: Definition, suspects: Suspects
    ) -> list[Definition]:
        """The classes that took it along a route that reading does not see."""
        found = suspects.owners(hazard) if hazard.kind in ("function", "lambda") else []
        found += suspects.holders(failure)
        return [each for each in dict.fromkeys(found) if each != hazard]

    def _is_ambiguous(self, found: list[Suspect]) -> bool:
        """Whether the suspects without a route are several. Those with one are all hazards."""
        origins = {
            (each.holding.stored_in if each.holding else each.definition)
            for each in found
            if each.passage is None
        }
        owners = {self._owner(origin) for origin in origins}
        return len(owners) > 1

    def _owner(self, definition: Definition) -> Definition:
        if definition.kind in ("class", "module"):
            return definition
        return self.project.enclosing(definition) or definition

    def _cure(self, failure: LoggedError, suspects: Suspects) -> str | None:
        """What shows that the code has changed since the log was written."""
        outer, nested, _ = failure.name.rpartition(".<locals>.")
        if is_in_unimportable_main(self.log, failure) or (self.log.frames and not suspects.frames):
            return None
        if failure.kind == "definition" and nested:
            for each in suspects.named(replace(failure, name=outer)):
                # A dependency may well have a `main` too, but hardly a class and method alike.
                if "." in outer or any(frame.note == outer for frame in suspects.frames):
                    return f"{listed([each.definition])} no longer defines it"
        for each in suspects.dropping(failure) if failure.kind == "type" else ():
            return f"{listed([each.definition])} leaves its handle out when it is pickled"
        return None

    def _not_found(self, failure: LoggedError, suspects: Suspects) -> None:
        note = f"{failure.text}\n  {blame(self.finder, self.log, failure, suspects)}"
        if failure.kind == "main-guard":
            self.leads.append(Lead(note.replace("\n ", ""), ("main-guard",)))
        elif failure.kind == "shared-handle":
            self.leads.append(Lead(note.replace("\n ", ""), ATTRIBUTE_RULES[:2]))
        else:
            self.give_up(note)

    def _in_unimportable_main(self, failure: LoggedError, suspects: Suspects) -> list[Suspect]:
        """The project's definitions of that name that are in a notebook or a `__main__.py`."""
        found = suspects.named(failure, lambda path: path.endswith((".ipynb", "__main__.py")))
        return [each for each in found if not self.log.from_notebook or _is_in_notebook(each)]

    def _in_project(self, frames: Iterable[Frame]) -> Route:
        located = (
            (self.finder.file_elsewhere(frame.file, frame.function), frame) for frame in frames
        )
        return tuple(
            Step(path, self._line_now(path, frame), frame.function)
            for path, frame in located
            if path is not None
        )

    def _line_now(self, path: str, frame: Frame) -> int:
        """The frame's line, or its function's first if the file has changed since."""
        module, *others = self.project.definitions(path)
        named = [
            each
            for each in others
            if without_markup(each.name) == without_markup(frame.function) != ""
        ]
        if named and not any(each.place.line <= frame.line <= each.end_line for each in named):
            return min((abs(each.place.line - frame.line), each.place.line) for each in named)[1]
        return max(1, min(frame.line, module.end_line))

    def _scripts(self, failure: LoggedError) -> list[Definition]:
        """The script that a starting worker was importing."""
        frames = self._in_project(failure.frames)
        paths = [frame.path for frame in frames if without_markup(frame.note) == ""][:1]
        if not self.log.frames:
            starts = self.project.crossings.starts
            paths = [start.call.path for start in starts if start.inside.kind == "module"]
        return [self.project.definitions(path)[0] for path in dict.fromkeys(paths)]

    def _method_symbol(self, failure: LoggedError) -> str:
        for cls in self.finder.definitions:
            if cls.kind == "class" and cls.name == failure.module:
                for owner in self.finder.lineage(cls):
                    if self._defines(owner, failure.name):
                        return f"{owner.symbol}.{failure.name}"
        return "?"

    def _forwarding_classes(self, failure: LoggedError, suspects: Suspects) -> list[Suspect]:
        running = {
            self.project.enclosing(self.finder.around(frame.path, frame.line))
            for frame in self._in_project(failure.frames)
            if without_markup(frame.note) in ("getattr", "getattribute")
        }
        if running:
            return suspects.classes(lambda cls: bool(running & set(self.finder.lineage(cls))))
        if "RecursionError" in failure.text:
            return []
        # `__getattr__ = dict.__getitem__` leaves no frame.
        return suspects.classes(lambda cls: self._defines(cls, "__getattr__"))

    def _defines(self, cls: Definition, name: str) -> bool:
        return name in self.project.members(cls) or bool(self.project.children_named(cls, name))

    def _is_exception_named(self, cls: Definition, name: str) -> bool:
        """Before Python 3.10, the error does not say whose `__init__` it is."""
        if name and without_markup(cls.symbol) != without_markup(name):
            return False
        bases = [base for base in self.project.mro(cls) if isinstance(base, str)]
        is_exception = any(base.endswith(("Error", "Exception", "Warning")) for base in bases)
        return is_exception and self._defines(cls, "__init__")
