"""What the `analyse` step hands to the `publish` step."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from safeify.findings import SYNTAX_ERROR, Finding, Step


@dataclass(frozen=True)
class Result:
    mode: str
    checkout: str  # the top of the working tree
    commit: str  # what was analysed
    tree: str | None = None  # that commit's tree with the fixes; None if there are none
    verified: bool = False  # the `verify` input passed
    # Paths are relative to the checkout. In a notebook, lines are those of the stored file.
    findings: tuple[Finding, ...] = ()
    failed: bool = False  # safeify exited with 1
    unexamined: int = 0  # how many places, in the files that it could read
    created: list[str] = field(default_factory=list)  # the new modules in `tree`
    # With `--verify` in `args`: its sentences, and "before" or "after" -> start method -> result.
    verdict: list[str] = field(default_factory=list)
    verification: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def top(self) -> Path:
        return Path(self.checkout)

    @property
    def fixed(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fixed]

    @property
    def remaining(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.fixed]

    @property
    def unparsed(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.rule == SYNTAX_ERROR]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Result:
        data = json.loads(path.read_bytes())
        return cls(**{**data, "findings": tuple(map(read_finding, data["findings"]))})


def read_finding(data: Mapping[str, Any], locate: Callable[[str], str] = str) -> Finding:
    """A finding from safeify's JSON, with each of its paths passed through `locate`."""
    values = {each.name: data[each.name] for each in fields(Finding) if each.name in data}
    route = (Step(locate(s["path"]), s["line"], s["note"], s.get("cell")) for s in data["route"])
    values.update(path=locate(data["path"]), route=tuple(route))
    return Finding(**values)


def in_file_lines(data: Mapping[str, Any]) -> dict[str, Any]:
    """A finding or step from safeify's JSON, with a notebook's lines counted as GitHub does."""
    shift = data.get("file_line", data["line"]) - data["line"]
    lines = {key: data[key] + shift for key in ("line", "end_line") if key in data}
    return {**data, **lines, "route": [in_file_lines(step) for step in data.get("route", ())]}
