"""What the user asked for on the command line."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass

from safeify.sources.configuration import Overrides
from safeify.sources.usage import UsageProblem


@dataclass(frozen=True)
class Options:
    paths: tuple[str, ...] = ()
    diff: bool = False
    check: bool = False
    interactive: bool = False
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    assume_spawn: bool = False
    everywhere: bool = False
    unsafe_fixes: bool | None = None
    baseline: str | None = None
    update_baseline: bool = False
    exit_zero: bool = False
    from_error: str | None = None
    trace: str | None = None
    verify: str | None = None
    trace_timeout: float | None = None
    format: str = "text"
    no_cache: bool = False
    jobs: int | None = None
    quiet: bool = False
    verbose: bool = False

    def __post_init__(self) -> None:
        if self.interactive and self.check:
            raise UsageProblem("--check writes nothing, so -i has nothing to ask")
        if self.interactive and self.from_error == "-":
            raise UsageProblem("-i reads your answers from stdin; give --from-error a file")
        if self.update_baseline and (self.diff or self.interactive or self.has_evidence):
            raise UsageProblem(
                "--update-baseline does not go with --diff, -i, --trace, --from-error or --verify"
            )
        if self.quiet and self.verbose:
            raise UsageProblem("choose one of -q and -v")
        if self.trace_timeout is not None and self.trace is None and self.verify is None:
            raise UsageProblem("--trace-timeout needs --trace or --verify")
        if self.verify is not None and not self.verify.strip():
            raise UsageProblem('--verify needs a command, as in --verify "pytest -q"')
        if self.verify is not None and self.diff:
            raise UsageProblem("--verify runs the rewritten files, so it does not go with --diff")
        if self.verify is not None and (self.trace is not None or self.from_error is not None):
            raise UsageProblem("--verify traces its own runs; leave out --trace and --from-error")
        if self.trace_timeout is not None and not 0 < self.trace_timeout < math.inf:
            raise UsageProblem("--trace-timeout must be a positive number of seconds")
        if self.jobs is not None and self.jobs < 1:
            raise UsageProblem("--jobs must be at least 1")

    @property
    def writes(self) -> bool:
        return not (self.diff or self.check_only)

    @property
    def check_only(self) -> bool:
        """Whether fixes are planned, but not tried."""
        return (self.check and not self.diff) or self.update_baseline

    @property
    def prints_diff(self) -> bool:
        """Stdout holds one thing, and a machine format comes first."""
        return self.diff and self.format == "text"

    @property
    def has_evidence(self) -> bool:
        return any(each is not None for each in (self.from_error, self.trace, self.verify))

    @property
    def processes(self) -> int:
        if self.jobs is not None:
            return self.jobs
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return min(os.cpu_count() or 1, 61)  # the most that Windows can wait for

    @property
    def overrides(self) -> Overrides:
        return Overrides(
            self.select,
            self.ignore,
            self.exclude,
            self.assume_spawn,
            self.everywhere,
            self.unsafe_fixes,
            self.baseline,
        )
