"""Decides what goes to stdout and what to stderr."""

from __future__ import annotations

from safeify.findings import SYNTAX_ERROR
from safeify.options import Options
from safeify.report.console import Console
from safeify.report.result import Report
from safeify.report.summary import print_summary
from safeify.report.text import FindingPrinter
from safeify.report.verdict import print_verdict
from safeify.report.warnings import print_warnings


def print_report(report: Report, options: Options, stdout: Console, stderr: Console) -> None:
    if options.format != "text":
        stdout.data(_for_machines(report, options.format).encode())
    elif options.prints_diff:
        _print_diffs(report, stdout)
        _print_findings(report, options, stderr)
    else:
        _print_findings(report, options, stdout)
    print_warnings(report, options, stderr)
    if not options.quiet and not stdout.is_broken:  # as in `safeify --check | head`
        print_summary(report, options, stderr)
    for result in report.results:
        verdict = result.verdict
        if verdict and not (options.quiet and verdict.is_verified and not verdict.taken_back):
            print_verdict(verdict, result.locator, stderr, verbose=options.verbose)


def _for_machines(report: Report, name: str) -> str:
    if name == "sarif":
        from safeify.report.sarif import as_sarif

        return as_sarif(report.findings, report.sources)
    from safeify.report.machine import as_annotations, as_json

    return as_json(report) if name == "json" else as_annotations(report.findings, report.sources)


def _print_diffs(report: Report, stdout: Console) -> None:
    from safeify.report.diff import patch, patch_path, print_diff

    named = [(patch_path(r.workspace.root, c.path), c) for r in report.results for c in r.changes]
    for path, change in sorted(named, key=lambda pair: pair[0]):
        if stdout.is_terminal:
            print_diff(path, change.before, change.after, stdout)
            stdout.line()
        else:
            stdout.data(patch(path, change.before, change.after))


def _print_findings(report: Report, options: Options, console: Console) -> None:
    printer = FindingPrinter(console, report.sources, whole_routes=options.verbose)
    # What needs the reader comes last, next to the prompt.
    settled = [f for f in report.findings if f.fixed or (options.diff and f.fixable)]
    left = [f for f in report.findings if not (f.fixed or (options.diff and f.fixable))]
    hazards = [finding for finding in left if finding.rule != SYNTAX_ERROR]
    unreadable = [finding for finding in left if finding.rule == SYNTAX_ERROR]
    if options.quiet:
        for finding in hazards + unreadable:
            printer.one_line(finding)
        return
    if not options.interactive:
        for finding in settled:
            (printer.full if options.verbose else printer.brief)(finding)
        if settled and not options.verbose:
            console.line()
    for finding in hazards:
        if options.interactive and finding.safety:  # the review has shown it in full
            printer.brief(finding)
            console.line()
        else:
            printer.full(finding)
    if len(unreadable) > 1 and not options.verbose:
        printer.unreadable_files(unreadable)
    else:
        for finding in unreadable:
            printer.brief(finding)
    if unreadable and console.is_terminal:
        console.line()
