"""What a run of the pipeline gives back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from safeify.findings import SYNTAX_ERROR, Finding, Notice, Unexamined
from safeify.pipeline.history import History, connected
from safeify.pipeline.ledger import Entry
from safeify.rules.context import Failure
from safeify.sources.reading import encode
from safeify.sources.syntax import python_needed

if TYPE_CHECKING:
    from safeify.analysis.project import Project

_FORKED = "workers are pinned to fork, which Windows lacks; --assume-spawn fixes what it hides"


@dataclass(frozen=True)
class FileChange:
    path: str
    before: bytes | None  # None for a module that a fix creates
    after: bytes
    findings: tuple[Finding, ...] = ()  # those whose fixes made it, in whichever file they are


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)  # `fixed` where `changes` cures them
    changes: list[FileChange] = field(default_factory=list)
    # Every changed file is in one group. Write all of a group's files, or none.
    groups: list[frozenset[str]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    unexamined: list[Unexamined] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)  # of the changed files


# Asked once for each fix, safe or not, with the changes that this fix alone would make.
Approve = Callable[[Finding, list[FileChange]], bool]


def outcome_of(original: Project, entries: Iterable[Entry], history: History) -> Outcome:
    unsafe_fixes = original.settings.unsafe_fixes
    findings = {entry: entry.finding(unsafe_fixes) for entry in entries if not entry.is_excused}
    causes: dict[str, list[Finding]] = defaultdict(list)
    for applied in history.applied():
        for path in applied.paths:
            causes[path].extend(findings[entry] for entry in applied.entries)
    return Outcome(
        findings=list(_sorted([*findings.values(), *_syntax_errors(original)])),
        changes=[
            file_change(original, {}, path, text, _sorted(causes[path]))
            for path, text in sorted(history.texts.items())
        ],
        groups=connected(applied.paths for applied in history.applied()),
        notices=_notices(original, findings.values()),
        texts=dict(history.texts),
    )


def file_change(
    original: Project, edited: Mapping[str, str], path: str, text: str, why: tuple[Finding, ...]
) -> FileChange:
    """The change to `text` from the file's text in `edited`, or else from the original."""
    raw = original.raw(path) if path in original.paths else None
    form = b"" if raw is None else raw
    before = encode(edited[path], form) if path in edited else raw
    return FileChange(path, before, encode(text, form), why)


def _sorted(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(findings), key=lambda each: (each.key, each.message)))


def _syntax_errors(project: Project) -> list[Finding]:
    workspace = project.workspace
    return [
        Finding.unreadable(
            path,
            error.line,
            f"This file cannot be read as Python: {error.message.rstrip('.')}.",
            "It is left out of the analysis."
            + ("" if python_needed([error.message]) else " Repair it, or exclude it."),
        )
        for path, error in project.unreadable.items()
        if path in workspace.targets and SYNTAX_ERROR in workspace.rules_for(path)
    ]


def _notices(project: Project, findings: Iterable[Finding]) -> list[Notice]:
    forked = [each for each in project.crossings.forked if each.path in project.workspace.targets]
    pins = [each for each in project.crossings.pins if each.path in project.workspace.targets]
    reported = {(finding.path, finding.line) for finding in findings if finding.is_pinned_fork}
    pins = [each for each in pins if (each.path, each.line) not in reported]
    return [Notice(place.path, place.line, _FORKED) for place in forked[:1]] + pins
