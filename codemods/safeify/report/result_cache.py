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


def run_key(
    workspace: Workspace, snapshot: Snapshot, check_only: bool, baseline: list[Entry]
) -> str:
    inputs = (
        workspace.root.name,
        sorted(workspace.targets),
        replace(workspace.settings, per_file_ignores=()),
        snapshot.digests,
        {path: error.message for path, error in snapshot.unreadable.items()},
        snapshot.config_targets,
        check_only,
        baseline,
        {path: sorted(rules) for path, rules in workspace.ignored.items()},
        workspace.unlisted,
    )
    return cache.digest(ascii(inputs).encode())


def load_result(workspace: Workspace, key: str) -> Result | None:
    try:
        findings, notices, unexamined, unread, accepted = _runs(workspace)[key]
        return Result(
            workspace,
            tuple(Finding(**f | {"route": tuple(Step(**s) for s in f["route"])}) for f in findings),
            notices=tuple(Notice(*notice) for notice in notices),
            unexamined=tuple(Unexamined(*place) for place in unexamined),
            unread=tuple(Unexamined(*place) for place in unread),
            accepted=tuple(Entry(*entry) for entry in accepted),
        )
    except (KeyError, TypeError, ValueError):
        return None


def save_result(result: Result, key: str) -> None:
    if not (result.changes or result.crashes):
        runs = _runs(result.workspace)
        runs[key] = [
            list(map(asdict, result.findings)),
            *(
                list(map(astuple, each))
                for each in (result.notices, result.unexamined, result.unread)
            ),
            result.accepted,
        ]
        latest = dict(list(runs.items())[-_MOST_RUNS:])
        cache.save(result.workspace.root, _NAME, [json.dumps(latest).encode()])


def _runs(workspace: Workspace) -> dict[str, Any]:
    try:
        return dict(json.loads(bytes(cache.load(workspace.root, _NAME) or b"{}")))
    except (TypeError, ValueError):
        return {}
