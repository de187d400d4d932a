"""Findings for other programs: JSON and GitHub's annotations."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from safeify.findings import Finding, Step, Unexamined
from safeify.report.console import printable
from safeify.report.locating import Sources, place_name
from safeify.report.result import Report
from safeify.report.verdict import verdict_sentences


def as_json(report: Report) -> str:
    document: dict[str, Any] = {
        "findings": [_record(finding, report.sources) for finding in report.findings],
        "unexamined": [
            _place(place, report.sources) | {"reason": place.reason}
            for place in (*report.unexamined, *report.unread)
        ],
    }
    written = [
        {"path": result.shown(change.path), "created": change.before is None}
        for result in report.results
        if any(finding.fixed for finding in result.findings)
        for change in result.changes
    ]
    if written:
        document["written"] = written
    for result in report.results:
        if verdict := result.verdict:
            document["verification"] = {
                when: {method: "passed" if run.passed else "failed" for method, run in runs.items()}
                for when, runs in (("before", verdict.before), ("after", verdict.after))
            }
            document["verified"] = verdict.is_verified
            document["verdict"] = verdict_sentences(verdict, result.locator)
    return json.dumps(document, indent=2) + "\n"


def _record(finding: Finding, sources: Sources) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        **_place(finding, sources),
        "end_line": finding.end_line,
        "symbol": finding.symbol,
        "message": finding.message,
        "problem": finding.problem,
        "error": finding.error,
        "remedy": finding.remedy,
        "fixable": finding.fixable,
        "fixed": finding.fixed,
        "safety": finding.safety,
        "doubt": finding.doubt,
        "confidence": finding.confidence,
        "route": [_place(step, sources) | {"note": step.note} for step in finding.route],
    }


def _place(place: Finding | Step | Unexamined, sources: Sources) -> dict[str, Any]:
    in_cell = {"cell": place.cell, "file_line": sources.file_line(place)} if place.cell else {}
    return {"path": place.path, "line": place.line, **in_cell}


def as_annotations(findings: Iterable[Finding], sources: Sources | None = None) -> str:
    """One workflow command for each finding: an error, or a notice for one that was fixed."""
    sources = sources or Sources()
    return "".join(_annotation(finding, sources) for finding in findings)


def message_with_cell(finding: Finding) -> str:
    """For formats that point into a notebook's JSON, and so have no other place for the cell."""
    where = f"Cell {finding.cell}, line {finding.line}: " if finding.cell else ""
    return where + finding.message


def _annotation(finding: Finding, sources: Sources) -> str:
    properties = {
        "file": finding.path,
        "line": str(sources.file_line(finding)),
        "endLine": str(sources.file_line(finding, finding.end_line)),
        "title": f"safeify ({finding.rule}{', fixed' if finding.fixed else ''})",
    }
    lines = message_with_cell(finding).split("\n")
    if finding.error:
        lines.append(f"Causes: {finding.error}")
    if len(finding.route) > 1:
        lines += ["Route:", *(f"  {place_name(step)}: {step.note}" for step in finding.route)]
    head = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
    return f"::{'notice' if finding.fixed else 'error'} {head}::{'%0A'.join(map(_data, lines))}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
