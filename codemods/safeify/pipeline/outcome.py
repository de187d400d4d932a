"""What a run of the pipeline gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from safeify.findings import Finding, Notice, Unexamined
from safeify.rules.context import Failure


@dataclass(frozen=True)
class FileChange:
    path: str
    before: bytes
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


# Asked once for each fix, with the changes that this fix alone would make.
Approve = Callable[[Finding, list[FileChange]], bool]
