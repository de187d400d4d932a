"""Error logs and traced runs, turned into routes."""

from __future__ import annotations

from safeify.analysis.project import Project
from safeify.evidence.from_log import evidence_from_log
from safeify.evidence.from_trace import evidence_from_trace, require_watched
from safeify.evidence.log import read_log
from safeify.evidence.model import Evidence, EvidenceError
from safeify.evidence.running import run_traced

__all__ = ["Evidence", "EvidenceError", "gather", "lacks_fork"]


def gather(
    project: Project,
    *,
    error_log: str | bytes | None = None,
    command: str | None = None,
    timeout: float | None = None,
    stdout_taken: bool = False,
) -> Evidence:
    """Reads the text of a log, runs a command, or both.

    With `stdout_taken`, what the command prints goes to stderr.
    """
    parts = []
    if error_log is not None:
        parts.append(evidence_from_log(project, read_log(error_log, project.catalog)))
    if command is not None:
        run = run_traced(command, timeout=timeout, stdout_taken=stdout_taken)
        require_watched(run, command)
        parts.append(evidence_from_trace(project, run))
    return Evidence.joined(project, parts)


def lacks_fork(error_log: str | bytes) -> bool:
    """Whether a log shows that a pinned fork has to go, and with it all that it hides."""
    return any(failure.kind == "no-fork" for failure in read_log(error_log).failures)
