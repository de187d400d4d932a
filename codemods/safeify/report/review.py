"""`-i`: shows each fix with its route, and asks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TextIO

from safeify.findings import Finding
from safeify.report.console import Console
from safeify.report.diff import print_diff
from safeify.report.progress import Progress
from safeify.report.result import relocated
from safeify.report.text import FindingPrinter
from safeify.sources.configuration import shown
from safeify.sources.workspace import Workspace

if TYPE_CHECKING:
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
    "a  apply it and all the rest",
    "q  skip it and all the rest, and write those already accepted",
    "Ctrl-C leaves without writing anything.",
)


class Review:
    def __init__(self, console: Console, answers: TextIO) -> None:
        self._console = console
        self._answers = answers
        self._for_the_rest: bool | None = None

    def approver(self, workspace: Workspace, progress: Progress) -> Approve:
        def approve(finding: Finding, changes: Sequence[FileChange]) -> bool:
            if self._for_the_rest is not None:
                return self._for_the_rest
            with progress.paused():
                self._show(workspace, finding, changes)
                answer = self._ask()
            if answer in ("all", "quit"):
                self._for_the_rest = answer == "all"
            return answer in ("apply", "all")

        return approve

    def _show(self, workspace: Workspace, finding: Finding, changes: Sequence[FileChange]) -> None:
        originals = {shown(workspace.root / c.path): c.before for c in changes if c.before}
        FindingPrinter(self._console, originals).full(
            replace(relocated(finding, workspace.root), fixed=False)
        )
        for change in changes:
            path = shown(workspace.root / change.path)
            print_diff(path, change.before, change.after, self._console)
        self._console.line()

    def _ask(self) -> str:
        while True:
            prompt = ("Apply this fix?", "frame")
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
