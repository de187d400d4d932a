"""What a run has to tell, for one project and for all together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from safeify.findings import Finding, Notice, Unexamined
from safeify.report.locating import Locator, Sources
from safeify.sources.baseline import Entry
from safeify.sources.configuration import shown
from safeify.sources.workspace import Workspace

if TYPE_CHECKING:
    from safeify.pipeline import Failure, FileChange
    from safeify.pipeline.verify import Verdict
    from safeify.rewrite.writing import WriteFailure


@dataclass(frozen=True)
class Result:
    """One workspace's. Paths count from its root, and lines in a notebook are its script's."""

    workspace: Workspace
    findings: tuple[Finding, ...] = ()  # `fixed` only if the fix is on disk
    changes: tuple[FileChange, ...] = ()
    groups: tuple[frozenset[str], ...] = ()
    notices: tuple[Notice, ...] = ()
    crashes: tuple[Failure, ...] = ()
    unresolved: bool = False  # a log or a trace showed a fault that no finding covers
    write_failures: tuple[WriteFailure, ...] = ()
    unexamined: tuple[Unexamined, ...] = ()
    unread: tuple[Unexamined, ...] = ()  # the files and folders that are left out
    accepted: tuple[Entry, ...] = ()  # the baseline's entries for the findings that it hides
    sources: Mapping[str, bytes] = field(default_factory=dict)  # as they were read
    verdict: Verdict | None = None  # with `--verify`, which has written the changes itself

    def shown(self, path: str) -> str:
        return shown(self.workspace.root / path)

    @property
    def locator(self) -> Locator:
        return Locator(self.workspace.root, self.sources)


@dataclass(frozen=True)
class Report:
    """All of a run's results. Its lists are sorted, and placed as the user reads them."""

    results: Sequence[Result]
    stale: Sequence[str] = ()  # baseline entries that match no finding
    updated: Sequence[str] = ()  # a sentence for each baseline that was written

    @cached_property
    def findings(self) -> list[Finding]:
        found = dict.fromkeys(r.locator.finding(f) for r in self.results for f in r.findings)
        return sorted(found, key=lambda f: (f.path, f.cell or 0, f.line, f.rule, f.symbol))

    @cached_property
    def unexamined(self) -> list[Unexamined]:
        return _sorted({r.locator.place(each) for r in self.results for each in r.unexamined})

    @cached_property
    def unread(self) -> list[Unexamined]:
        return _sorted({r.locator.place(each) for r in self.results for each in r.unread})

    @cached_property
    def sources(self) -> Sources:
        return Sources({r.shown(c.path): c.before for r in self.results for c in r.changes})


def _sorted(places: set[Unexamined]) -> list[Unexamined]:
    return sorted(places, key=lambda place: (place.path, place.cell or 0, place.line, place.reason))
