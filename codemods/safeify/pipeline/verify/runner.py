"""Runs the user's command on a version of the files, under a start method, and keeps its log."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safeify.analysis.project import Project
from safeify.catalog.loading import Catalog
from safeify.evidence.log import Log, decode_output, read_log
from safeify.evidence.running import Extra, Run, Unattended, run_traced
from safeify.pipeline.outcome import FileChange
from safeify.pipeline.verify.leftovers import Leftovers
from safeify.pipeline.verify.monitor import Monitor, Trouble, troubles_in
from safeify.pipeline.verify.output import Output
from safeify.pipeline.verify.suites import SuiteResult, read_suite
from safeify.pipeline.verify.worktree import Worktree

# A run hangs once it has taken this many seconds, plus so many times a run that finished. Fresh
# workers import everything again, so another start method gets more.
_ALLOWANCE_FOR_SAME_METHOD = (20, 10)
_ALLOWANCE_FOR_OTHER_METHOD = (120, 30)
_CHARACTERS_SEARCHED_FOR_ERRORS = 500_000  # at the end of each stream


@dataclass(frozen=True)
class Command:
    line: str
    timeout: float | None  # for each run
    logs: Path  # an empty folder for them
    # Entered around each run, with a label such as "Run 3: the original, under spawn".
    progress: Callable[[str], AbstractContextManager[object]]
    announce: Callable[[str], None]  # is told how long it may all take


@dataclass(frozen=True, eq=False)
class Execution:
    """One run of the command."""

    start_method: str
    run: Run
    stdout: str
    stderr: str
    log: Path
    given_up_because: str
    catalog: Catalog

    @cached_property
    def troubles(self) -> list[Trouble]:
        return troubles_in(self.run.records)

    @cached_property
    def output(self) -> Output:
        return Output(self.stdout, is_whole=self.run.ending == "exit")

    @cached_property
    def suite(self) -> SuiteResult | None:
        return read_suite(f"{self.stdout}\n{self.stderr}")

    @property
    def worker_methods(self) -> frozenset[str]:
        """The start methods by which its workers really started."""
        return frozenset(record["method"] for record in self.run.events("child"))

    @cached_property
    def errors(self) -> Log:
        """Those that it printed, and those of workers whose output a test runner swallowed."""
        streams = (text[-_CHARACTERS_SEARCHED_FOR_ERRORS:] for text in (self.stdout, self.stderr))
        return read_log(
            "\n".join([*(each.traceback for each in self.troubles), *streams]), self.catalog
        )

    @property
    def has_worker_error(self) -> bool:
        """Whether it shows an error of a kind that only starting or feeding workers causes."""
        if self.run.ending == "given-up" or any(each.stage != "run" for each in self.troubles):
            return True
        return any(each.is_about_workers or each.kind == "echo" for each in self.errors.failures)

    @property
    def ended_well(self) -> bool:
        """It exited with 0, or ran to the time limit with workers that gave results."""
        if self.run.ending == "timeout":
            return bool(self.run.events("result"))
        return self.run.ending == "exit" and self.run.status == 0


class Runner:
    def __init__(self, command: Command, worktree: Worktree, project: Project) -> None:
        self.count = 0
        # The signatures of the errors that the program causes in its workers on purpose.
        self.tolerated: frozenset[str] = frozenset()
        self.leftovers = Leftovers(worktree.root)
        self._command = command
        self._worktree = worktree
        self._catalog = project.catalog
        self._assumes_spawn = project.settings.assume_spawn
        self._first: Execution | None = None
        self._has_repeated = False  # The second run shows whether leftovers matter.
        self._latest: dict[object, Execution] = {}
        self._usual_seconds: dict[str, float] = {}  # of the original's runs that finished well

    def result(self, changes: Sequence[FileChange], start_method: str, what: str) -> Execution:
        """The latest run with these changes, or a new one. `what` describes them to the user."""
        return self.known(changes, start_method) or self.run(changes, start_method, what)

    def known(self, changes: Sequence[FileChange], start_method: str) -> Execution | None:
        return self._latest.get(_key(changes, start_method))

    def run(self, changes: Sequence[FileChange], start_method: str, what: str) -> Execution:
        self._worktree.check_out(changes)
        execution = self._execute(start_method, what)
        if self._first is None:
            self._first = execution
        elif not self._has_repeated:
            self._has_repeated = True
            execution = self._retry_without_leftovers(self._first, execution, what)
        self._latest[_key(changes, start_method)] = execution
        if not changes and execution.run.ending == "exit" and execution.ended_well:
            self._usual_seconds.setdefault(start_method, execution.run.seconds)
        return execution

    def run_with_unshared_offsets(self) -> Execution:
        """The original under fork, but with a file offset for each worker."""
        self._worktree.check_out([])
        return self._execute("fork", "the original with its files unshared", "unshare-offsets")

    def _retry_without_leftovers(self, first: Execution, second: Execution, what: str) -> Execution:
        """Repeat a second run that fails in a new way, as `os.mkdir` does on a leftover."""
        if second.run.ending != "exit" or second.ended_well or second.has_worker_error:
            return second
        errors = [[each.text for each in run.errors.failures] for run in (first, second)]
        is_new = first.ended_well or errors[0] != errors[1]
        if not is_new or not self.leftovers.has_visible(first.run):
            return second
        for execution in (second, first):
            self.leftovers.set_aside(execution.run, execution.log)
        self.leftovers.keep_apart(
            "The command failed when it ran again, so the files that each run added to the "
            "project were moved next to its log."
        )
        return self._execute(second.start_method, what)

    def _execute(self, start_method: str, what: str, *extras: Extra) -> Execution:
        if self.leftovers.are_kept_apart or not self._has_repeated:
            extras = (*extras, "record-files")
        if self._assumes_spawn and start_method == "spawn":
            extras = (*extras, "only-spawn")
        self.count += 1
        command = self._command
        log = command.logs / f"{self.count}-{start_method}.log"
        # Files, not pipes: a worker that outlives the program would hold a pipe open.
        with log.open("a+b") as out, tempfile.TemporaryFile("a+b") as err:
            monitor = Monitor(
                lambda: sum(os.fstat(file.fileno()).st_size for file in (out, err)),
                self.tolerated,
                max(self._usual_seconds.values(), default=None),
                self._most_seconds(start_method),
            )
            unattended = Unattended(start_method, out, err, monitor.gives_up, extras)
            with command.progress(f"Run {self.count}: {what}, under {start_method}"):
                run = run_traced(command.line, timeout=command.timeout, unattended=unattended)
            stdout = decode_output(log.read_bytes())
            err.seek(0)
            stderr = decode_output(err.read())
            err.seek(0)
            shutil.copyfileobj(err, out)
        if run.ending == "interrupt":
            raise KeyboardInterrupt
        execution = Execution(start_method, run, stdout, stderr, log, monitor.reason, self._catalog)
        if self.leftovers.are_kept_apart:
            self.leftovers.set_aside(run, log)
        return execution

    def _most_seconds(self, start_method: str) -> float | None:
        if start_method in self._usual_seconds:
            (grace, factor), usual = _ALLOWANCE_FOR_SAME_METHOD, self._usual_seconds[start_method]
        elif self._usual_seconds:
            (grace, factor), usual = _ALLOWANCE_FOR_OTHER_METHOD, max(self._usual_seconds.values())
        else:
            return None
        return grace + factor * usual

    def usual_seconds(self, start_method: str) -> float | None:
        """How long the original took to finish well under a start method, if it did."""
        return self._usual_seconds.get(start_method)


def _key(changes: Sequence[FileChange], start_method: str) -> object:
    return start_method, *((change.path, change.after) for change in changes)
