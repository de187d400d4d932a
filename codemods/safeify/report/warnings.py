"""Notes, warnings and errors. A message that applies to many places is printed once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from safeify.options import Options
from safeify.report.console import Console
from safeify.report.locating import place_name
from safeify.report.result import Report, Result
from safeify.wording import count, listed

_KILLED = (
    "an earlier run was killed before it moved this into place, so a fix that spans files may be "
    "half applied; review your changes, then delete it"
)

# A label, a place (or none), and the text, in which `{was}` agrees with the number of places.
Message = tuple[str, str, str]


def print_warnings(report: Report, options: Options, console: Console) -> None:
    # The workspaces of a monorepo share what the search for files met.
    messages = dict.fromkeys(_messages(report, options))
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for label, place, text in messages:
        if label == "note":  # -v asks for one line each
            console.labelled(label, text)
        else:
            places[label, text].append(place)
    for (label, text), where in places.items():
        text = text.replace("{was}", "was" if len(where) == 1 else "were")
        console.labelled(label, listed(where, briefly=not options.verbose) + text)
    _print_crashes(report, options, console)


def _messages(report: Report, options: Options) -> Iterator[Message]:
    if options.verbose:
        for result in report.results:
            for path, why in result.workspace.skipped:
                yield "note", "", f"skipped {result.shown(path)}: {why}"
        for place in (*report.unexamined, *report.unread):
            yield "note", "", f"not examined: {place_name(place)}: {place.reason}"
        for entry in report.stale:
            yield "note", "", f"stale in the baseline: {entry}"
    for result in report.results:
        if not options.quiet:
            yield from (("warning", "", text) for text in result.workspace.warnings)
            for notice in result.notices:
                if options.verbose or notice.path in result.workspace.targets:
                    yield "warning", place_name(result.locator.place(notice)), f": {notice.message}"
        for path in result.workspace.leftovers:
            yield "warning", result.shown(path), f": {_KILLED}"
        yield from _write_failures(result)
    if report.stale and not options.quiet:
        entries = count(len(report.stale), "stale entry", "stale entries")
        yield "warning", "", f"the baseline has {entries}; --update-baseline removes what is gone"


def _write_failures(result: Result) -> Iterator[Message]:
    for failure in result.write_failures:
        text = f" {{was}} not written: {failure.reason}"
        if others := [result.shown(path) for path in failure.unwritten if path != failure.path]:
            text += f"; nor was the rest of its fix, in {', '.join(others)}"
        if failure.half_applied:
            names = ", ".join(map(result.shown, failure.half_applied))
            text += f"; the fix is half applied: restore {names} from version control"
        yield "error", result.shown(failure.path), text


def _print_crashes(report: Report, options: Options, console: Console) -> None:
    crashes = [crash for result in report.results for crash in result.crashes]
    if options.verbose:
        for crash in crashes:
            console.crash(crash.message, crash.traceback)
    elif crashes:
        others = f" (and {count(len(crashes) - 1, 'more failure')})" if crashes[1:] else ""
        console.crash(crashes[0].message + others, "")
