"""One run, step by step: find files, diagnose, write, report.

The analysis is imported by the step that needs it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from safeify import observing
from safeify.baselines import Baselines
from safeify.findings import SYNTAX_ERROR, Finding, Unexamined
from safeify.options import Options
from safeify.report.console import Console
from safeify.report.edited_results import load_after_edits, save_reads
from safeify.report.printing import print_report
from safeify.report.progress import Progress
from safeify.report.result import Report, Result
from safeify.report.result_cache import load_result, run_key, save_result, setting_key
from safeify.sources.discovery import find_workspaces
from safeify.sources.ignore_comments import misspelt_rules
from safeify.sources.snapshot import Snapshot, take_snapshot
from safeify.sources.usage import UsageProblem
from safeify.sources.workspace import Workspace

if TYPE_CHECKING:
    from safeify.analysis.project import Project
    from safeify.evidence import Evidence
    from safeify.pipeline import Approve, Outcome
    from safeify.report.review import Review


def run(options: Options) -> int:
    stderr = Console(sys.stderr)
    workspaces = find_workspaces(options.paths or (".",), options.overrides)
    for workspace in workspaces:
        _check_catalog(workspace)
    observing.check_scope(workspaces, options)
    if observing.settle_killed_runs(workspaces, options, stderr):
        workspaces = find_workspaces(options.paths or (".",), options.overrides)
    baselines = Baselines(workspaces, to_update=options.update_baseline)
    results = list(map(_Diagnoser(options, baselines, stderr).result, workspaces))
    if options.update_baseline:
        report = baselines.update(results)
    else:
        if options.writes and options.verify is None:
            results = [_write(result) for result in results]
        report = Report(results, baselines.stale(results))
    print_report(report, options, Console(sys.stdout), stderr)
    return _exit_code(report.results, options)


def _check_catalog(workspace: Workspace) -> None:
    if workspace.settings.catalog:
        from safeify.catalog.loading import CatalogError, load_catalog

        try:
            load_catalog(workspace.settings.catalog)
        except CatalogError as error:
            raise UsageProblem(f"pyproject.toml: [tool.safeify]: {error}") from None


class _Diagnoser:
    """Finds each workspace's result, and holds what they share: the evidence and the review."""

    def __init__(self, options: Options, baselines: Baselines, stderr: Console) -> None:
        self._options = options
        self._baselines = baselines
        self._stderr = stderr
        self._progress = Progress(stderr, enabled=not options.quiet)
        self._error_log = _read_log(options.from_error)
        self._evidence: Evidence | None = None
        self._review: Review | None = None
        if options.interactive:
            from safeify.report import review

            self._review = review.Review(stderr, _stdin("-i"))

    def result(self, workspace: Workspace) -> Result:
        options = self._options
        workspace = observing.as_the_log_shows(workspace, self._error_log)
        snapshot = take_snapshot(workspace if workspace.targets else replace(workspace, files=()))
        workspace = snapshot.narrowed(workspace)
        if not workspace.targets:
            result = self._fresh_result(workspace, snapshot, None)
        elif options.no_cache or options.has_evidence or options.interactive:
            result = self._fresh_result(workspace, snapshot, self._load(workspace, snapshot))
        else:
            result = self._cached_result(workspace, snapshot)
        return replace(result, sources=snapshot.sources)

    def _cached_result(self, workspace: Workspace, snapshot: Snapshot) -> Result:
        baseline = self._baselines.entries(workspace)
        setting = setting_key(workspace, snapshot, self._options.check_only, baseline)
        key = run_key(setting, snapshot)
        if result := load_result(workspace, key):
            return result
        if not (result := load_after_edits(workspace, setting, snapshot)):
            project = self._load(workspace, snapshot)
            result = self._fresh_result(workspace, snapshot, project)
            if reads := project.reads():
                save_reads(result, setting, snapshot, reads)
        save_result(result, key)
        return result

    def _fresh_result(
        self, workspace: Workspace, snapshot: Snapshot, project: Project | None
    ) -> Result:
        baseline = self._baselines.matcher(workspace, snapshot.sources)
        is_excused = baseline.take if baseline else lambda finding: False
        result = self._diagnose(project, is_excused) if project else Result(workspace)
        result = _with_unlisted_folders(result, is_excused)
        typos = (
            notice
            for path in sorted(workspace.targets)
            for notice in misspelt_rules(path, snapshot.sources.get(path, b""))
        )
        accepted = tuple(baseline.matched) if baseline else ()
        return replace(result, notices=(*result.notices, *typos), accepted=accepted)

    def _load(self, workspace: Workspace, snapshot: Snapshot) -> Project:
        from safeify.analysis.project import load_project

        with self._progress.showing("Reading files"):
            return load_project(
                workspace,
                snapshot,
                jobs=self._options.processes,
                use_cache=not self._options.no_cache,
                progress=self._progress.count,
            )

    def _diagnose(self, project: Project, is_excused: Callable[[Finding], bool]) -> Result:
        options, progress = self._options, self._progress
        approve = self._review.approver(project, progress) if self._review else None
        verdict = None
        if options.verify is None:
            outcome, unresolved = self._fix(project, approve, is_excused)
        else:
            outcome, verdict = observing.verified(
                project, options, approve, is_excused, progress, self._stderr
            )
            unresolved = not verdict.passed
        return Result(
            project.workspace,
            tuple(f if options.writes else replace(f, fixed=False) for f in outcome.findings),
            tuple(outcome.changes),
            tuple(outcome.groups),
            tuple(outcome.notices),
            tuple(outcome.failures),
            unresolved=unresolved,
            unexamined=tuple(outcome.unexamined),
            unread=tuple(Unexamined(p, e.line, e.message) for p, e in project.unreadable.items()),
            verdict=verdict,
        )

    def _fix(
        self, project: Project, approve: Approve | None, is_excused: Callable[[Finding], bool]
    ) -> tuple[Outcome, bool]:
        """The outcome, and whether a log or a trace showed a fault that no finding covers."""
        from safeify import pipeline

        options, progress = self._options, self._progress
        if options.has_evidence and self._evidence is None:
            self._evidence = observing.gathered(project, self._error_log, options, self._stderr)
        if evidence := self._evidence:
            project = project.with_sightings(evidence.sightings, only=False)
        with progress.timing("Following routes"):
            _ = project.crossings
        with progress.timing("Planning fixes"):
            outcome = pipeline.run(
                project, approve=approve, check_only=options.check_only, is_excused=is_excused
            )
        if evidence is None:
            return outcome, False
        outcome.findings = evidence.completed(outcome.findings)
        unexplained = evidence.unexplained(outcome.findings)
        for notice in unexplained:
            if notice.path in project.workspace.targets:
                outcome.notices.append(notice)
            else:
                self._stderr.labelled("warning", notice.message)
        return outcome, evidence.unresolved or bool(unexplained)


def _stdin(option: str) -> TextIO:
    if sys.stdin is None:
        raise UsageProblem(f"{option} reads stdin, which is closed")
    return sys.stdin


def _read_log(name: str | None) -> bytes | None:
    if name is None:
        return None
    try:
        return _stdin("--from-error -").buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise UsageProblem(f"{name}: {error.strerror}") from None


def _with_unlisted_folders(result: Result, is_excused: Callable[[Finding], bool]) -> Result:
    folders = [
        Unexamined(folder.rstrip("/") or ".", 1, f"This folder cannot be listed: {reason}.")
        for folder, reason in result.workspace.unlisted
    ]
    wanted = folders if SYNTAX_ERROR in result.workspace.settings.rules else []
    findings = (Finding.unreadable(folder.path, 1, folder.reason) for folder in wanted)
    return replace(
        result,
        findings=(*result.findings, *(f for f in findings if not is_excused(f))),
        unread=(*result.unread, *folders),
    )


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


def _exit_code(results: Sequence[Result], options: Options) -> int:
    if any(result.crashes or result.write_failures for result in results):
        return 2
    is_left = any(r.unresolved or not all(f.fixed for f in r.findings) for r in results)
    return int(is_left and not options.exit_zero)
