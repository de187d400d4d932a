"""The results of recent runs that had nothing to write, for a project that has not changed."""

from __future__ import annotations

import json
from dataclasses import asdict, astuple, replace
from typing import Any

from safeify.findings import Finding, Notice, Step, Unexamined
from safeify.report.result import Result
from safeify.sources import cache
from safeify.sources.baseline import Entry
from safeify.sources.snapshot import Snapshot
from safeify.sources.workspace import Workspace

_NAME = "results"
_MOST_RUNS = 16  # the packages of a monorepo share one cache


def setting_key(
    workspace: Workspace, snapshot: Snapshot, check_only: bool, baseline: list[Entry]
) -> str:
    """Stands for all that a result depends on, except what the files hold."""
    inputs = (
        workspace.root.name,
        sorted(workspace.targets),
        replace(workspace.settings, per_file_ignores=()),
        {path: error.message for path, error in snapshot.unreadable.items()},
        snapshot.config_targets,
        check_only,
        baseline,
        {path: sorted(rules) for path, rules in workspace.ignored.items()},
        workspace.unlisted,
    )
    return cache.digest(ascii(inputs).encode())


def run_key(setting: str, snapshot: Snapshot) -> str:
    return cache.digest(ascii((setting, snapshot.digests)).encode())


def load_result(workspace: Workspace, key: str) -> Result | None:
    try:
        return from_json(workspace, _runs(workspace)[key])
    except (KeyError, TypeError, ValueError):
        return None


def save_result(result: Result, key: str) -> None:
    if not (result.changes or result.crashes):
        runs = _runs(result.workspace) | {key: to_json(result)}
        latest = dict(list(runs.items())[-_MOST_RUNS:])
        cache.save(result.workspace.root, _NAME, [json.dumps(latest).encode()])


def to_json(result: Result) -> list[Any]:
    places = (result.notices, result.unexamined, result.unread)
    rows = (list(map(astuple, each)) for each in places)
    return [list(map(asdict, result.findings)), *rows, result.accepted]


def from_json(workspace: Workspace, stored: list[Any]) -> Result:
    findings, notices, unexamined, unread, accepted = stored
    return Result(
        workspace,
        tuple(Finding(**f | {"route": tuple(Step(**s) for s in f["route"])}) for f in findings),
        notices=tuple(Notice(*notice) for notice in notices),
        unexamined=tuple(Unexamined(*place) for place in unexamined),
        unread=tuple(Unexamined(*place) for place in unread),
        accepted=tuple(Entry(*entry) for entry in accepted),
    )


def _runs(workspace: Workspace) -> dict[str, Any]:
    try:
        return dict(json.loads(bytes(cache.load(workspace.root, _NAME) or b"{}")))
    except (TypeError, ValueError):
        return {}
