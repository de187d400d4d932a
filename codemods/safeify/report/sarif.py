"""Findings as SARIF 2.1.0, with each route as a code flow."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from safeify import __version__
from safeify.findings import RULE_NAMES, SYNTAX_ERROR, Finding, Step
from safeify.report.console import printable
from safeify.report.explain import load_explanations
from safeify.report.locating import Sources
from safeify.report.machine import message_with_cell

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def as_sarif(findings: Iterable[Finding], sources: Sources | None = None) -> str:
    """Fixed findings are left out: SARIF describes the code as it now is."""
    driver = {"name": "safeify", "version": __version__, "rules": _rules()}
    sources = sources or Sources()
    results = [_result(finding, sources) for finding in findings if not finding.fixed]
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rules() -> list[dict[str, Any]]:
    explanations = load_explanations()
    return [
        {
            "id": name,
            "shortDescription": {"text": explanations[name].title},
            "fullDescription": {"text": explanations[name].problem},
            "help": {"text": explanations[name].remedy},
        }
        for name in RULE_NAMES
    ]


def _result(finding: Finding, sources: Sources) -> dict[str, Any]:
    location = _location(finding, finding.end_line, sources)
    if finding.symbol:
        location["logicalLocations"] = [{"fullyQualifiedName": printable(finding.symbol)}]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": RULE_NAMES.index(finding.rule),
        "level": "warning" if finding.confidence == "likely" else "error",
        "message": _message(message_with_cell(finding)),
        "locations": [location],
        "properties": {
            "fixable": finding.fixable,
            "safety": finding.safety,
            "confidence": finding.confidence,
        },
    }
    if finding.route and finding.rule != SYNTAX_ERROR:
        steps = [
            {"location": _location(s, s.line, sources) | {"message": _message(s.note)}}
            for s in finding.route
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _location(place: Finding | Step, end_line: int, sources: Sources) -> dict[str, Any]:
    """A region of whole lines, less the indentation. GitHub requires its columns."""
    path = place.path
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    start = max(sources.file_line(place), 1)
    end = max(sources.file_line(place, end_line), start)
    first, last = ((sources.stored_line(path, line) or "").rstrip() for line in (start, end))
    region = {
        "startLine": start,
        "startColumn": len(first) - len(first.lstrip()) + 1,
        "endLine": end,
        "endColumn": len(last) + 1,
    }
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> dict[str, str]:
    """In a message, `[text](target)` is a link and `{0}` is a placeholder."""
    text = "\n".join(map(printable, text.split("\n")))
    if "](" in text:
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}
