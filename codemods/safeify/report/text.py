"""Findings for people, laid out like a compiler's errors."""

from __future__ import annotations

import re
from collections.abc import Sequence

from safeify.findings import Finding, Step
from safeify.report.console import Console, columns, printable
from safeify.report.locating import Sources, place_name
from safeify.wording import listed

_ROUTE_HEAD, _ROUTE_TAIL = 3, 3
_LONGEST_EXCERPT = 200
_CONFIDENCE_NOTES = {
    "likely": "likely: a step was matched by name, or assumed",
    "observed": "observed in your log or trace",
}


class FindingPrinter:
    def __init__(self, console: Console, sources: Sources, *, whole_routes: bool = False) -> None:
        self._console = console
        self._sources = sources
        self._whole_routes = whole_routes

    def one_line(self, finding: Finding) -> None:
        self._console.line(*self._lead(finding), _flat(finding.message))

    def brief(self, finding: Finding) -> None:
        """With no source or route. In a pipe this is one line too."""
        self._console.paragraph(*self._lead(finding), text=_flat(finding.message), indent=4)

    def unreadable_files(self, findings: Sequence[Finding]) -> None:
        """Several `syntax-error` findings, in one line."""
        reasons = {finding.problem.partition(": ")[2] for finding in findings}
        why = f"In each, {reasons.pop()}" if len(reasons) == 1 else "-v gives the reasons."
        names = listed([place_name(finding) for finding in findings], briefly=True)
        text = f"{len(findings):,} files cannot be read as Python: {names}. {why}"
        self._console.paragraph((f"{findings[0].rule}:", "error"), " ", text=text, indent=4)

    def full(self, finding: Finding) -> None:
        self._console.paragraph(*self._lead(finding), text=finding.problem, indent=4)
        self._excerpt(finding)
        if finding.error:
            self._field("causes", "error", finding.error)
        self._route(finding)
        if finding.safety == "unsafe" and not finding.fixed:
            self._field("unsafe", "warning", finding.remedy)
        elif finding.fixable:
            self._field("fixed" if finding.fixed else "fix", "good", finding.remedy)
        else:
            self._field("no fix", "warning", finding.remedy)
        self._console.line()

    def _lead(self, finding: Finding) -> tuple[str | tuple[str, str], ...]:
        label = (
            (f"fixed {finding.rule}:", "good") if finding.fixed else (f"{finding.rule}:", "error")
        )
        return (f"{place_name(finding)}:", "strong"), " ", label, " "

    def _field(self, label: str, style: str, text: str) -> None:
        prose, *code = text.split("\n")
        self._console.paragraph((f"{label:>8}:", style), " ", text=prose)
        for line in code:
            self._console.line(f"{'':10}{line}".rstrip())

    def _excerpt(self, finding: Finding) -> None:
        line = self._sources.code(finding)
        if line is None:
            return
        code = printable(line.strip()[:1000].expandtabs(4))
        room = (self._console.width or _LONGEST_EXCERPT) - 11
        if len(code) > room:
            code = code[: max(room - 3, 1)] + "..."
        start, end = _span(finding, code)
        marks = " " * columns(code[:start]) + "^" * max(columns(code[start:end]), 1)
        self._console.line((f"{finding.line:>7} |", "frame"), " ", code)
        self._console.line((f"{'|':>9}", "frame"), " ", (marks, "error"))

    def _route(self, finding: Finding) -> None:
        steps: list[Step | str] = list(finding.route)
        hidden = len(steps) - _ROUTE_HEAD - _ROUTE_TAIL
        if hidden > 1 and not self._whole_routes:
            steps[_ROUTE_HEAD:-_ROUTE_TAIL] = [f"... {hidden} more steps; -v shows them"]
        if note := _CONFIDENCE_NOTES.get(finding.confidence):
            steps.append(f"({note})")
        for index, step in enumerate(steps):
            label = (f"{'route:' if index == 0 else '':>9}", "note")
            if isinstance(step, str):
                self._console.line(label, " ", (step, "faint"))
            else:
                place = (f"{place_name(step)}:", "place")
                self._console.paragraph(label, " ", place, " ", text=step.note, indent=14)


def _flat(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", text)


def _span(finding: Finding, code: str) -> tuple[int, int]:
    """A finding has no column: mark the line's one lambda, or else all of its code."""
    if finding.rule == "lambda" and code.count("lambda") == 1:
        start = code.index("lambda")
        return start, start + len("lambda")
    return 0, len(code.partition("  #")[0].rstrip())
