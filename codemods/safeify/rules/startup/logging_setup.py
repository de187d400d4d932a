"""Workers log, and only the parent has set logging up."""

from __future__ import annotations

import ast
import dataclasses
import logging
from collections.abc import Iterable, Iterator

from safeify.analysis.model import WorkerEntry
from safeify.findings import Step
from safeify.rules.context import Context
from safeify.rules.diagnosis import Diagnosis, Refusal
from safeify.rules.startup.advice import how_to_run
from safeify.rules.startup.parent import all_that_runs, prelude
from safeify.rules.startup.program import Program, Site, Visit
from safeify.rules.startup.scopes import executed
from safeify.rules.startup.worker_global import RULE
from safeify.rules.syntax import body_of, called_name

_SET_UP = (
    "logging.basicConfig",
    "logging.config.dictConfig",
    "logging.config.fileConfig",
    "logging.getLogger().addHandler",
    "logging.root.addHandler",
)
_SET_UP_WORDS = frozenset(name.rpartition(".")[2] for name in _SET_UP)
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "exception": logging.ERROR,
    "critical": logging.CRITICAL,
}
# Further down, a log call is a helper's aside, and not what the worker was meant to report.
_MOST_CALLS_DOWN = 2


def diagnose(context: Context, program: Program) -> Iterator[Diagnosis]:
    for entry in program.fresh_workers if program.project.calls_to(*_SET_UP) else ():
        with context.isolated(f"the worker at {entry.boundary.path}:{entry.boundary.line}"):
            if found := _diagnose(program, entry):
                yield found


def _diagnose(program: Program, entry: WorkerEntry) -> Diagnosis | None:
    records = list(log_calls(program, entry))
    if not records:
        return None
    sites = [program.site_at(call.place) for call in program.project.calls_to(*_SET_UP)]
    for site in sites:
        assert isinstance(site.node, ast.Call)
        to_console = _adds_console(program, site, site.node)
        lost = next((each for each in records if _is_lost(each[1], site.node, to_console)), None)
        if lost is None or not _concerns(program, site, lost[0]):
            continue
        if before := prelude(program, site.path, site.node, entry):
            if _worker_sets_up(program, entry, sites, before.launch.path):
                return None
            return _describe(program, entry, site, *lost)
    return None


def log_calls(program: Program, entry: WorkerEntry) -> Iterator[tuple[Visit, ast.Call]]:
    for visit in program.run_by_worker(entry):
        if visit.guessed or len(visit.route) > _MOST_CALLS_DOWN:
            continue
        for call in _calls(program, visit, _LEVELS):
            names = program.library_names(visit.function.place.path, call)
            if any(name.startswith("logging.") for name in names):
                yield visit, call


def _calls(program: Program, visit: Visit, words: Iterable[str]) -> Iterator[ast.Call]:
    text = program.accesses.suspects.text_of(visit.function)
    if not any(f"{word}(" in text for word in words):
        return
    for node in executed(body_of(program.project.node(visit.function))):
        if isinstance(node, ast.Call) and called_name(node) in words:
            yield node


def _concerns(program: Program, set_up: Site, logs: Visit) -> bool:
    """A handler on a named logger is known to serve only the module that has that logger."""
    source = program.project.file(set_up.path).text
    assert isinstance(set_up.node, ast.Call)
    on_root = called_name(set_up.node) != "addHandler" or "getLogger()" in source
    return on_root or set_up.path == logs.function.place.path


def _adds_console(program: Program, site: Site, set_up: ast.Call) -> bool:
    handlers = program.project.resolve(site.path, set_up.args[0]).library if set_up.args else ()
    return handlers == ("logging.StreamHandler()",)


def _is_lost(record: ast.Call, set_up: ast.Call, to_console: bool) -> bool:
    """With no set-up, warnings and errors still reach standard error."""
    level = _LEVELS[called_name(record)]
    if called_name(set_up) != "basicConfig":
        is_sent_elsewhere = called_name(set_up) == "addHandler" and not to_console
        return level == logging.INFO or (level > logging.INFO and is_sent_elsewhere)
    options = {keyword.arg: keyword.value for keyword in set_up.keywords}
    if level >= logging.WARNING:
        stream = ast.unparse(options["stream"]) if "stream" in options else "sys.stderr"
        return "filename" in options or "handlers" in options or not stream.startswith("sys.std")
    if "level" not in options:
        return False
    word = getattr(options["level"], "attr", None) or getattr(options["level"], "value", "")
    return level >= _LEVELS.get(str(word).lower(), logging.INFO)


def _worker_sets_up(program: Program, entry: WorkerEntry, sites: list[Site], script: str) -> bool:
    visits = all_that_runs(program, entry)
    if any(next(_calls(program, visit, _SET_UP_WORDS), None) for visit in visits):
        return True
    loaded = {script, *(visit.function.place.path for visit in visits)}
    loaded.update(path for module in list(loaded) for path in program.project.imports(module))
    return any(
        program.runs_on_import(outer) and outer.path in loaded
        for site in sites
        for outer in program.leading_to(site.path, site.node)[:20]
    )


def _describe(
    program: Program, entry: WorkerEntry, site: Site, visit: Visit, record: ast.Call
) -> Diagnosis:
    name = visit.function.name
    route = (
        Step(site.path, site.line, "logging is set up here"),
        Step(visit.function.place.path, record.lineno, f"`{name}` logs"),
        *visit.route,
        Step(entry.boundary.path, entry.boundary.line, f"workers run `{entry.function.name}`"),
    )
    return Diagnosis(
        rule=RULE,
        path=site.path,
        line=site.line,
        end_line=getattr(site.node, "end_lineno", site.line),
        symbol="logging",
        problem="Logging is set up only in the parent, and its workers log.",
        error="under spawn and forkserver, the workers' records are silently lost",
        passage=dataclasses.replace(entry.passage, route=route),
        remedy=Refusal(
            "only you can tell where the workers' records should go",
            "move the set-up into a module-level `def _set_up_logging():` that opens any file for "
            f"appending, and {how_to_run(program, entry, '_set_up_logging')}",
        ),
    )
