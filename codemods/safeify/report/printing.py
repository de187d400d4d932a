"""Decides what goes to stdout and what to stderr."""

from __future__ import annotations

from collections.abc import Sequence

from safeify.findings import SYNTAX_ERROR, Finding
from safeify.options import Options
from safeify.report.console import Console
from safeify.report.result import Result, all_findings
from safeify.report.summary import print_problems, print_summary
from safeify.report.text import FindingPrinter


def print_report(
    results: Sequence[Result], options: Options, stdout: Console, stderr: Console
) -> None:
    findings = all_findings(results)
    try:
        if options.format != "text":
            stdout.data(_for_machines(findings, options.format).encode())
        elif options.prints_diff:
            _print_diffs(results, stdout)
            _print_findings(results, findings, options, stderr)
        else:
            _print_findings(results, findings, options, stdout)
    finally:  # a failed write must be told even if stdout has gone
        print_problems(results, options, stderr)
    if not options.quiet:
        print_summary(results, findings, options, stderr)


def _for_machines(findings: list[Finding], name: str) -> str:
    if name == "sarif":
        from safeify.report.sarif import as_sarif

        return as_sarif(findings)
    from safeify.report.machine import as_annotations, as_json

    return as_json(findings) if name == "json" else as_annotations(findings)


def _print_diffs(results: Sequence[Result], stdout: Console) -> None:
    from safeify.report.diff import patch, patch_path, print_diff

    named = [(patch_path(r.workspace.root, c.path), c) for r in results for c in r.changes]
    for path, change in sorted(named, key=lambda pair: pair[0]):
        if stdout.is_terminal:
            print_diff(path, change.before, change.after, stdout)
            stdout.line()
        else:
            stdout.data(patch(path, change.before, change.after))


def _print_findings(
    results: Sequence[Result], findings: list[Finding], options: Options, console: Console
) -> None:
    originals = {r.shown(c.path): c.before for r in results for c in r.changes if c.before}
    printer = FindingPrinter(console, originals, whole_routes=options.verbose)
    # What needs the reader comes last, next to the prompt.
    settled = [f for f in findings if f.fixed or (options.diff and f.fixable)]
    left = [f for f in findings if not (f.fixed or (options.diff and f.fixable))]
    left.sort(key=lambda finding: finding.rule == SYNTAX_ERROR)
    if options.quiet:
        for finding in left:
            printer.one_line(finding)
        return
    if not options.interactive:
        for finding in settled:
            (printer.full if options.verbose else printer.brief)(finding)
        if settled and not options.verbose:
            console.line()
    for finding in left:
        if options.interactive and finding.fixable:
            printer.brief(finding)
            console.line()
        else:
            printer.full(finding)
    if left and left[-1].rule == SYNTAX_ERROR and console.is_terminal:
        console.line()
