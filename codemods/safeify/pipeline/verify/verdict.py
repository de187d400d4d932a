"""What `--verify` found out. Paths are relative to the project's root."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from safeify.findings import Finding
from safeify.pipeline.verify.suites import SuiteResult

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
    suite: SuiteResult | None = None  # if it is a test suite, and failed
    nearest: Finding | None = None  # the unfixed finding that is nearest to the error

    @property
    def passed(self) -> bool:
        return self.state in ("passed", "stopped")

    def harm_since(self, earlier: RunResult) -> str | None:
        """A clause on how it does worse than an earlier run under that method, if it does."""
        if self.passed:
            return None
        if self.state == "differs":  # A silent wrong answer is worse than a loud failure.
            return None if earlier.state == "differs" else self.error
        if earlier.passed:
            return f"it failed: {self.error}"
        if self.suite and earlier.suite:
            return self.suite.harm_since(earlier.suite)
        if earlier.state == self.state == "unrelated" and self._kind != earlier._kind:
            return f"it failed in a new way: {self.error}"
        return None

    @property
    def _kind(self) -> str:
        return self.error.partition(":")[0]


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
    worker_methods: frozenset[str]  # how its workers started, where spawn was the default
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

    @property
    def unix_methods(self) -> list[str]:
        """The start methods that the program asks for by name, and that Windows lacks."""
        return sorted(self.worker_methods & {"fork", "forkserver"})

    @property
    def is_verified(self) -> bool:
        """Whether it passed, and had a worker that started as it would on Windows."""
        return self.passed and bool(self.worker_methods.difference(self.unix_methods))
