"""Decides whether a run passed, and if not, why."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from itertools import pairwise

from safeify.evidence.finder import installed_package, is_standard
from safeify.evidence.log import LoggedError, read_log
from safeify.pipeline.verify.output import missing_line, other_difference
from safeify.pipeline.verify.runner import Execution, Runner
from safeify.pipeline.verify.verdict import RunResult, State

_LINES_SHOWN = 4
_LONGEST_ERROR = 240
_FRAME = re.compile(r'\s*File "([^"]+)", line \d+')
_ADDRESS = re.compile(r" at 0x\w+")
# A run that is stopped at the limit hangs, if it used to finish within this share of it.
_USUAL_SHARE_OF_THE_LIMIT = 1 / 3


def deliberate_errors(first: Execution) -> frozenset[str]:
    """The errors of workers that a run outlived, and that no start method causes."""
    return frozenset(
        trouble.signature
        for trouble in (first.troubles if first.ended_well else ())
        if trouble.stage == "run"
        and not any(each.is_about_workers for each in read_log(trouble.traceback).failures)
    )


def judge(
    runner: Runner, execution: Execution, references: Sequence[Execution], peer: Execution | None
) -> RunResult:
    """It must repeat the output of `references`. `peer` ran the same files, by another method."""
    if error := _error(runner, execution):
        excerpt = _excerpt(_leading_to(error, execution))
        state: State = "unrelated" if _is_unrelated(runner, execution, peer) else "failed"
        return RunResult(state, execution.log, _shortened(error), excerpt, execution.suite)
    if references:
        expected = [reference.output for reference in references]
        difference = missing_line(expected, execution.output)
        if difference is None and execution.start_method == "fork":
            difference = other_difference(expected, execution.output)
        if difference:
            return RunResult("differs", execution.log, difference)
    return RunResult("passed" if execution.run.ending == "exit" else "stopped", execution.log)


def _error(runner: Runner, execution: Execution) -> str | None:
    run = execution.run
    troubles = [each for each in execution.troubles if each.signature not in runner.tolerated]
    if run.ending == "given-up":
        return "; ".join([execution.given_up_because, *map(str, troubles[:1])])
    if run.ending == "exit" and run.status != 0:
        failure = _main_failure(execution)
        if execution.suite:  # A failed test's name says more than a worker's exit status.
            troubles = [each for each in troubles if each.traceback]
        if troubles and (failure is None or failure.kind == "echo" or troubles[0].stage == "start"):
            return str(troubles[0])
        if failure and failure.kind == "main-guard" and not failure.name:
            return "a worker starts workers of its own as it imports the main module"
        if (
            execution.suite
            and execution.suite.failed
            and not (failure and failure.is_about_workers)
        ):
            first, *others = execution.suite.failed
            return f"`{first}` and {len(others)} more fail" if others else f"`{first}` fails"
        return failure.text if failure else f"it exited with status {run.status}"
    if troubles:
        return str(troubles[0])
    if run.ending == "timeout":
        usual = runner.usual_seconds(execution.start_method)
        if usual is not None and usual < run.seconds * _USUAL_SHARE_OF_THE_LIMIT:
            return f"it hangs: it reached the time limit, and used to finish in {usual:.1f} s"
        if not execution.ended_well:
            step = "gave a result" if run.events("child") else "started"
            return f"it reached the time limit before any worker {step}; it may need a longer one"
    return None


def _main_failure(execution: Execution) -> LoggedError | None:
    """The first error that is about workers, or else the last one."""
    failures = execution.errors.failures
    about_workers = [each for each in failures if each.is_about_workers]
    others = [each for each in failures if each.kind != "echo"] or failures
    return next(iter([*about_workers, *others[-1:]]), None)


def _is_unrelated(runner: Runner, execution: Execution, peer: Execution | None) -> bool:
    """Whether it fails with no sign of workers' trouble, and fails alike under another method."""
    run = execution.run
    if execution.has_worker_error:
        return False
    if run.events("moved") and execution.start_method == "fork":
        return False  # Its workers shared a file's offset.
    if run.ending == "timeout":
        return False
    if peer is None:
        return not run.events("crossing")
    return _error(runner, peer) == _error(runner, execution)


def _leading_to(error: str, execution: Execution) -> str:
    """What was printed up to an error. What follows is mostly its after-effects."""
    for trouble in execution.troubles:
        if trouble.traceback and trouble.error in error:
            return trouble.traceback  # Workers interleave theirs in the log.
    for printed in (execution.stderr, execution.stdout):
        if error in printed:
            return printed[: printed.index(error) + len(error)]
    if execution.suite and "\nFAILED " in execution.stdout:
        return execution.stdout
    return execution.stderr.strip() or execution.stdout


def _excerpt(printed: str) -> tuple[str, ...]:
    """The last frames in the program's own code, with their source; or else the last lines."""
    lines = [line.rstrip() for line in printed.splitlines() if line.strip()]
    own = [
        (line.strip(), f"  {source.strip()}")
        for line, source in pairwise(lines)
        if (frame := _FRAME.match(line)) and source.startswith("    ")
        if not (is_standard(file := frame[1].replace("\\", "/")) or installed_package(file))
    ]
    return tuple([line for pair in own for line in pair] or lines)[-_LINES_SHOWN:]


def _shortened(error: str) -> str:
    """A long message's first sentence, or as many words as fit, with no address."""
    error = _ADDRESS.sub("", error)
    if len(error) > _LONGEST_ERROR:
        error = error.partition(". ")[0]
    return textwrap.shorten(error, _LONGEST_ERROR, placeholder=" ...")
