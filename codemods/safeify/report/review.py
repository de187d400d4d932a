"""`-i`: shows each fix with its route, and asks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TextIO

from safeify.findings import Finding
from safeify.report.console import Console
from safeify.report.diff import print_diff
from safeify.report.locating import Locator, Sources
from safeify.report.progress import Progress
from safeify.report.text import FindingPrinter
from safeify.sources.configuration import shown

if TYPE_CHECKING:
    from safeify.analysis.project import Project
    from safeify.pipeline import Approve, FileChange

_ANSWERS = {
    **dict.fromkeys(("y", "yes", "apply"), "apply"),
    **dict.fromkeys(("n", "no", "s", "skip"), "skip"),
    **dict.fromkeys(("a", "all"), "all"),
    **dict.fromkeys(("q", "quit"), "quit"),
}
_HELP = (
    "y  apply this fix",
    "n  skip it",
    "a  apply it and all the rest, but still ask about unsafe fixes",
    "q  skip it and all the rest, and write those already accepted",
    "Ctrl-C leaves without writing anything.",
)


class Review:
    def __init__(self, console: Console, answers: TextIO) -> None:
        self._console = console
        self._answers = answers
        self._for_the_rest: bool | None = None

    def approver(self, project: Project, progress: Progress) -> Approve:
        root = project.workspace.root
        locator = Locator(root, {path: project.raw(path) for path in project.paths})

        def approve(finding: Finding, changes: Sequence[FileChange]) -> bool:
            needs_own_answer = finding.safety == "unsafe" and not project.settings.unsafe_fixes
            if self._for_the_rest is False or (self._for_the_rest and not needs_own_answer):
                return self._for_the_rest
            with progress.paused():
                self._show(locator.finding(finding), {shown(root / c.path): c for c in changes})
                answer = self._ask("unsafe fix" if finding.safety == "unsafe" else "fix")
            if answer in ("all", "quit"):
                self._for_the_rest = answer == "all"
            return answer in ("apply", "all")

        return approve

    def _show(self, finding: Finding, changes: Mapping[str, FileChange]) -> None:
        FindingPrinter(self._console, Sources()).full(replace(finding, fixed=False))
        is_guard = finding.rule == "main-guard"
        for path, change in changes.items():
            print_diff(path, change.before, change.after, self._console, mark_indents=not is_guard)
        if is_guard:
            self._console.line(("(Lines that are only indented are not marked.)", "faint"))
        self._console.line()

    def _ask(self, subject: str) -> str:
        while True:
            prompt = (f"Apply this {subject}?", "frame")
            self._console.line(prompt, " [y]es, [n]o, [a]ll, [q]uit, [?]: ", end="")
            try:
                typed = self._answers.readline()
            finally:  # after Ctrl-C too
                self._console.line()
            answer = _ANSWERS.get(typed.strip().lower()) if typed else "quit"
            if answer:
                return answer
            for line in _HELP:
                self._console.line(line)
