"""The command's part in `--from-error`, `--trace` and `--verify`.

What they need is imported by the step that needs it.
"""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from safeify.findings import Finding
from safeify.options import Options
from safeify.report.console import Console
from safeify.report.progress import Progress
from safeify.sources import cache
from safeify.sources.configuration import shortest_name, shown
from safeify.sources.journal import Journal
from safeify.sources.usage import UsageProblem
from safeify.sources.workspace import Workspace

if TYPE_CHECKING:
    from safeify.analysis.project import Project
    from safeify.evidence import Evidence
    from safeify.pipeline import Approve, Outcome
    from safeify.pipeline.verify import Verdict


def check_scope(workspaces: Sequence[Workspace], options: Options) -> None:
    if options.has_evidence and len(roots := {each.root for each in workspaces}) > 1:
        names = ", ".join(sorted(map(shown, roots)))
        flags = "--trace and --from-error take" if options.verify is None else "--verify takes"
        raise UsageProblem(f"{flags} one project, not several: {names}")
    asked = sum(bool(each.targets) for each in workspaces)
    if options.verify is not None and asked == 0:
        raise UsageProblem("--verify found no Python files to check")
    if options.verify is not None and asked > 1:
        raise UsageProblem("--verify takes one package at a time where their settings differ")


def settle_killed_runs(workspaces: Sequence[Workspace], options: Options, stderr: Console) -> bool:
    """Say what a killed `--verify` left; a new one first undoes it. True if files have changed."""
    restored: list[str] = []
    for root in dict.fromkeys(each.root for each in workspaces):
        if options.verify is not None and options.writes:
            from safeify.pipeline.verify import recover

            restored += (shown(root / path) for path in recover(root))
        elif state := Journal(root).describe():
            stderr.labelled("warning", state)
    if restored:
        names = ", ".join(restored)
        stderr.labelled("warning", f"a --verify run did not finish; put back the original {names}")
    return bool(restored)


def as_the_log_shows(workspace: Workspace, error_log: bytes | None) -> Workspace:
    """With `--assume-spawn`, if the log comes from a platform that has no fork."""
    if error_log is None:
        return workspace
    from safeify.evidence import lacks_fork

    settings = replace(workspace.settings, assume_spawn=True)
    return replace(workspace, settings=settings) if lacks_fork(error_log) else workspace


def gathered(
    project: Project, error_log: bytes | None, options: Options, stderr: Console
) -> Evidence:
    from safeify.evidence import EvidenceError, gather

    try:
        evidence = gather(
            project,
            error_log=error_log,
            command=options.trace,
            timeout=options.trace_timeout,
            stdout_taken=options.diff or options.format != "text",
        )
    except EvidenceError as error:
        raise UsageProblem(str(error)) from None
    if evidence.unresolved or not options.quiet:
        for note in evidence.notes:
            headline, *details = note.split("\n")
            stderr.labelled("note", headline)
            for detail in details:
                stderr.paragraph("  ", text=detail.strip())
    return evidence


def verified(
    project: Project,
    options: Options,
    approve: Approve | None,
    is_excused: Callable[[Finding], bool],
    progress: Progress,
    stderr: Console,
) -> tuple[Outcome, Verdict]:
    from safeify.evidence import EvidenceError
    from safeify.pipeline.verify import Command, verify

    def announce(text: str) -> None:
        if not options.quiet:
            stderr.labelled("note", text)

    def running(label: str) -> contextlib.AbstractContextManager[None]:
        if not (stderr.can_redraw or options.quiet):
            stderr.line(label)  # A CI job's log shows it too.
        return progress.timing(label)

    logs = _empty_log_folder(project.workspace.root, options)
    command = Command(options.verify or "", options.trace_timeout, logs, running, announce)
    limit = "" if command.timeout else " to its end (--trace-timeout sets a limit)"
    announce(
        f"--verify runs `{command.line}` several times{limit}. "
        f"Its output goes to {shortest_name(logs)}"
    )
    try:
        outcome, verdict = verify(
            project, command, approve=approve, check_only=options.check_only, is_excused=is_excused
        )
    except EvidenceError as error:
        raise UsageProblem(f"{error} That proves nothing either way; no file changed.") from None
    if not options.quiet:
        stderr.line()
    return outcome, verdict


def _empty_log_folder(root: Path, options: Options) -> Path:
    folder = root / cache.FOLDER / "verify"
    # Loading the project has made the cache's folder, if there can be one.
    if not options.no_cache and not folder.parent.is_symlink():
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.mkdir()
            return folder
    return Path(tempfile.mkdtemp(prefix="safeify-logs-"))
