"""The last lines of a run: what was fixed, what is left, what was not examined, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from safeify.findings import SYNTAX_ERROR, Finding
from safeify.options import Options
from safeify.report.console import Console
from safeify.report.result import Report
from safeify.sources.syntax import python_needed
from safeify.wording import count


class _Line(NamedTuple):
    headline: str
    style: str
    advice: str = ""


def print_summary(report: Report, options: Options, console: Console) -> None:
    for headline, style, advice in _lines(report, options):
        console.paragraph((headline, style), " " if advice else "", text=advice, indent=0)


def _lines(report: Report, options: Options) -> Iterator[_Line]:
    hazards = [finding for finding in report.findings if finding.rule != SYNTAX_ERROR]
    left = [finding for finding in hazards if not finding.fixed]
    accepted = sum(len(result.accepted) for result in report.results)
    if report.updated:
        yield from (_Line(sentence, "good") for sentence in report.updated)
    elif not hazards:
        yield from _without_hazards(report, options, is_new=bool(accepted))
    if fixed := [finding for finding in hazards if finding.fixed]:
        yield _about_fixed(fixed, sum(len(result.changes) for result in report.results))
    if fixable := [finding for finding in left if finding.fixable]:
        yield _about_fixable(fixable, options)
    if unsafe := [finding for finding in left if finding.safety and not finding.fixable]:
        yield _about_unsafe(unsafe)
    if refused := [finding for finding in left if not finding.safety and not finding.fixable]:
        yield _about_refused(refused)
    if accepted:
        yield _Line(f"The baseline hides {count(accepted, 'known problem')}.", "note")
    if report.unexamined or report.unread:
        yield _about_unexamined(report, options)


def _without_hazards(report: Report, options: Options, is_new: bool) -> Iterator[_Line]:
    results = report.results
    files = sum(len(r.workspace.targets - {place.path for place in r.unread}) for r in results)
    if not files and not report.unread:
        skipped = any(result.workspace.skipped for result in results) and not options.verbose
        advice = "-v lists what was skipped." if skipped else ""
        yield _Line("No Python files to check.", "warning", advice)
    elif files and not any(result.unresolved or result.crashes for result in results):
        new = "new " if is_new else ""
        if report.unexamined or report.unread:
            yield _Line(f"No {new}findings in what was examined of {count(files, 'file')}.", "note")
        else:
            yield _Line(f"No {new}problems found in {count(files, 'file')}.", "good")


def _about_fixed(fixed: Sequence[Finding], files: int) -> _Line:
    advice = "Review the changes and run your tests."
    if any(finding.rule == "main-guard" and not finding.is_pinned_fork for finding in fixed):
        advice += " A guard reads best with `git diff -w --color-moved`."
    headline = f"Fixed {count(len(fixed), 'problem')} in {count(files, 'file')}{_of_which(fixed)}."
    return _Line(headline, "good", advice)


def _about_fixable(fixable: Sequence[Finding], options: Options) -> _Line:
    files = count(len({finding.path for finding in fixable}), "file")
    problems, unsafe = f"{count(len(fixable), 'problem')} in {files}", _of_which(fixable)
    if options.writes:
        advice = "Run safeify again to review what you skipped." if options.interactive else ""
        return _Line(f"{problems} can be fixed, but the fix was not applied.", "warning", advice)
    if options.diff and not options.interactive:
        advice = "Run without --diff to apply" + ("." if options.verbose else "; -v shows routes.")
        return _Line(f"Would fix {problems}{unsafe}.", "warning", advice)
    advice = "Run without --check to apply, or with --diff to preview."
    if options.diff:
        advice = "The diff has those you accepted."
    return _Line(f"{problems} can be fixed{unsafe}.", "warning", advice)


def _of_which(findings: Sequence[Finding]) -> str:
    unsafe = sum(finding.safety == "unsafe" for finding in findings)
    return f", {unsafe:,} with an unsafe fix" if unsafe else ""


def _about_unsafe(unsafe: Sequence[Finding]) -> _Line:
    problems = count(len(unsafe), "problem has", "problems have")
    advice = "Review with -i, or apply with --unsafe-fixes."
    return _Line(f"{problems} an unsafe fix, which was not applied.", "warning", advice)


def _about_refused(refused: Sequence[Finding]) -> _Line:
    rule = refused[0].rule
    return _Line(
        f"{count(len(refused), 'problem needs', 'problems need')} a fix by hand.",
        "error",
        f"See `safeify --explain {rule}`; `# safeify: ignore[{rule}]` silences a line.",
    )


def _about_unexamined(report: Report, options: Options) -> _Line:
    places = len({(place.path, place.cell, place.line) for place in report.unexamined})
    numbers = {"place": places, "file": len(report.unread)}
    what = " and ".join(count(number, noun) for noun, number in numbers.items() if number)
    steps = [] if options.verbose else ["-v says where and why."]
    if places and not options.verify:
        steps.append("`--trace COMMAND` watches what a real run sends.")
    if version := python_needed(place.reason for place in report.unread):
        steps.append(f"For newer syntax, run safeify under Python {version} or later.")
    elif report.unread:
        steps.append("Repair or exclude what cannot be read.")
    verb = "was" if sum(numbers.values()) == 1 else "were"
    return _Line(f"{what} {verb} not examined, and may hide a problem.", "warning", " ".join(steps))
