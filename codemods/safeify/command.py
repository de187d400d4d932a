"""One run, step by step: find files, diagnose, write, report.

The analysis is imported by the step that needs it.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from safeify.findings import SYNTAX_ERROR, Finding, Notice
from safeify.options import Options
from safeify.report.console import Console
from safeify.report.printing import print_report
from safeify.report.progress import Progress
from safeify.report.remembered import recall, remember, run_key
from safeify.report.result import Result
from safeify.sources.configuration import shown
from safeify.sources.discovery import find_workspaces
from safeify.sources.snapshot import Snapshot, take_snapshot
from safeify.sources.usage import UsageProblem
from safeify.sources.workspace import Workspace

if TYPE_CHECKING:
    from safeify.analysis.project import Project
    from safeify.evidence import Evidence
    from safeify.report.review import Review


def run(options: Options) -> int:
    stderr = Console(sys.stderr)
    workspaces = find_workspaces(options.paths or (".",), options.overrides)
    for workspace in workspaces:
        _check_catalog(workspace)
    results = _diagnose_all(workspaces, options, stderr)
    if options.writes:
        results = [_write(result) for result in results]
    print_report(results, options, Console(sys.stdout), stderr)
    return _exit_code(results)


def _check_catalog(workspace: Workspace) -> None:
    if workspace.settings.catalog:
        from safeify.catalog.loading import CatalogError, load_catalog

        try:
            load_catalog(workspace.settings.catalog)
        except CatalogError as error:
            raise UsageProblem(f"pyproject.toml: [tool.safeify]: {error}") from None


def _diagnose_all(workspaces: list[Workspace], options: Options, stderr: Console) -> list[Result]:
    if options.has_evidence and len(roots := {w.root for w in workspaces}) > 1:
        names = ", ".join(sorted(map(shown, roots)))
        raise UsageProblem(f"--trace and --from-error take one project, not several: {names}")
    error_log = _read_log(options.from_error)
    review = _start_review(stderr) if options.interactive else None
    progress = Progress(stderr, enabled=not options.quiet)
    is_repeatable = not (options.no_cache or options.has_evidence or review)
    evidence, results = None, []
    for workspace in workspaces:
        if not workspace.targets:
            results.append(Result(workspace))
            continue
        snapshot = take_snapshot(workspace)
        key = run_key(workspace, snapshot, options.check and not options.diff)
        result = recall(workspace, key) if is_repeatable else None
        if result is None:
            project = _load(workspace, snapshot, options, progress)
            if options.has_evidence and evidence is None:
                evidence = _gather(project, error_log, options, stderr)
            result = _diagnose(project, evidence, options, review, progress)
            if is_repeatable:
                remember(result, key)
        results.append(result)
    return [_with_unlisted_folders(result) for result in results]


def _start_review(stderr: Console) -> Review:
    from safeify.report.review import Review

    return Review(stderr, sys.stdin)


def _load(
    workspace: Workspace, snapshot: Snapshot, options: Options, progress: Progress
) -> Project:
    from safeify.analysis.project import load_project

    with progress.showing("Reading files"):
        return load_project(
            workspace,
            snapshot,
            jobs=options.processes,
            use_cache=not options.no_cache,
            progress=progress.count,
        )


def _read_log(name: str | None) -> bytes | None:
    if name is None:
        return None
    try:
        return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise UsageProblem(f"{name}: {error.strerror}") from None


def _gather(project: Project, log: bytes | None, options: Options, stderr: Console) -> Evidence:
    from safeify.evidence import EvidenceError, gather

    try:
        evidence = gather(
            project,
            error_log=log,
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


def _diagnose(
    project: Project,
    evidence: Evidence | None,
    options: Options,
    review: Review | None,
    progress: Progress,
) -> Result:
    from safeify import pipeline

    if evidence:
        project = project.with_sightings(evidence.sightings, only=evidence.only)
    with progress.timing("Following routes"):
        _ = project.crossings
    approve = review.approver(project.workspace, progress) if review else None
    with progress.timing("Planning fixes"):
        outcome = pipeline.run(
            project, approve=approve, check_only=options.check and not options.diff
        )
    findings = evidence.completed(outcome.findings) if evidence else outcome.findings
    notices = list(outcome.notices)
    is_unexplained = bool(evidence and evidence.only and evidence.sightings and not findings)
    if evidence and is_unexplained:
        place = evidence.sightings[0].definition.place
        message = "the log points here, but no rule objects; if it still fails, try --trace"
        notices.append(Notice(place.path, place.line, message))
    return Result(
        project.workspace,
        tuple(f if options.writes else replace(f, fixed=False) for f in findings),
        tuple(outcome.changes),
        tuple(outcome.groups),
        tuple(notices),
        tuple(outcome.failures),
        unresolved=is_unexplained or bool(evidence and evidence.unresolved),
    )


def _with_unlisted_folders(result: Result) -> Result:
    if SYNTAX_ERROR not in result.workspace.settings.rules:
        return result
    unlisted = tuple(
        Finding.unreadable(folder.rstrip("/") or ".", 1, f"This folder cannot be listed: {reason}.")
        for folder, reason in result.workspace.unlisted
    )
    return replace(result, findings=result.findings + unlisted)


def _write(result: Result) -> Result:
    if not result.changes:
        return result
    from safeify.rewrite.writing import write_changes

    failures = write_changes(result.workspace.root, result.changes, result.groups)
    if not failures:
        return result
    unwritten = {path for failure in failures for path in failure.unwritten}
    changes = tuple(change for change in result.changes if change.path not in unwritten)
    undone = {f for change in result.changes if change.path in unwritten for f in change.findings}
    # A finding that another's fix cures belongs to no change, so trust only its own file.
    done = {f for change in changes for f in change.findings} - undone
    written = {change.path for change in changes}
    findings = tuple(
        replace(f, fixed=f.fixed and f not in undone and (f in done or f.path in written))
        for f in result.findings
    )
    return replace(result, findings=findings, changes=changes, write_failures=tuple(failures))


def _exit_code(results: list[Result]) -> int:
    if any(result.crashes or result.write_failures for result in results):
        return 2
    return int(any(r.unresolved or not all(f.fixed for f in r.findings) for r in results))
