"""What `--verify` found out. Paths are relative to the project's root."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from safeify.findings import Finding

State = Literal[
    "passed",
    "stopped",  # at the time limit, after its workers gave results: a pass
    "failed",
    "unrelated",  # it failed, but not over workers
    "differs",  # it ended well, and printed something else than the original under fork
]


@dataclass(frozen=True)
class RunResult:
    """How the command did under one start method."""

    state: State
    log: Path  # all that it printed
    error: str = ""  # a clause or an exception's line; empty for a pass
    excerpt: tuple[str, ...] = ()  # a few lines of what it printed
    nearest: Finding | None = None  # the unfixed finding that is nearest to the error

    @property
    def passed(self) -> bool:
        return self.state in ("passed", "stopped")

    def is_worse_than(self, earlier: RunResult) -> bool:
        """Whether a pass has become a failure, or a loud failure a silent wrong answer."""
        if earlier.passed:
            return not self.passed
        return self.state == "differs" and earlier.state != "differs"


@dataclass(frozen=True)
class TakenBack:
    finding: Finding
    start_method: str
    cause: str  # a clause on how the command failed with it


@dataclass(frozen=True)
class Verdict:
    command: str
    before: dict[str, RunResult]  # by start method
    after: dict[str, RunResult]  # empty with `--check`
    exercised: tuple[Finding, ...] = ()  # the fixes that were kept, and that the run reached
    unexercised: tuple[Finding, ...] = ()
    taken_back: tuple[TakenBack, ...] = ()
    notes: tuple[str, ...] = ()  # sentences

    @property
    def final(self) -> dict[str, RunResult]:
        """The results for the files as they are now."""
        return self.after or self.before

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.final.values())
