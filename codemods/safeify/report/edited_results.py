"""The result of the last run, for a project whose edits since then touch nothing that it read."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from safeify.findings import Finding
from safeify.report.result import Result
from safeify.report.result_cache import from_json, to_json
from safeify.sources import cache
from safeify.sources.ignore_comments import ignore_comments
from safeify.sources.reading import NotebookBytes, UnreadableSource, decode
from safeify.sources.snapshot import Snapshot
from safeify.sources.workspace import Workspace

if TYPE_CHECKING:
    from safeify.analysis.reads import Reads

_NAME = "reads"
# Comparing a file costs several parses, so after more edits a new run is as quick.
_MOST_EDITED_FILES = 40

Moves = Mapping[str, Mapping[int, int]]  # for each edited file, the new number of each line


def save_reads(result: Result, setting: str, snapshot: Snapshot, reads: Reads) -> None:
    """The blob is the length of a JSON header, that header, and the files as they were."""
    if not (result.changes or result.crashes):
        scripts = {p: raw for p, raw in snapshot.sources.items() if type(raw) is not NotebookBytes}
        sizes = {path: len(raw) for path, raw in scripts.items()}
        header = json.dumps([setting, snapshot.digests, sizes, reads, to_json(result)]).encode()
        cache.save(result.workspace.root, _NAME, [b"%16d" % len(header), header, *scripts.values()])


def load_after_edits(workspace: Workspace, setting: str, snapshot: Snapshot) -> Result | None:
    data = cache.load(workspace.root, _NAME)
    if data is None:
        return None
    try:
        start = 16 + int(bytes(data[:16]))
        stored_setting, digests, sizes, reads, stored = json.loads(bytes(data[16:start]))
        if stored_setting != setting or digests.keys() != snapshot.digests.keys():
            return None
        starts = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=start), strict=False))
        edited = [path for path, digest in digests.items() if snapshot.digests[path] != digest]
        old = {path: bytes(data[starts[path] :][: sizes[path]]) for path in edited}
        moves = _moves(reads, old, snapshot.sources)
        # A message does not say in which file a bare line is, but a rule has parsed that file.
        is_parsed = any("unparsed" in reads["files"].get(path, ()) for path in edited)
        if moves is None or (is_parsed and re.search(r"line \d", json.dumps(stored))):
            return None
        return _moved(from_json(workspace, stored), moves)
    except (KeyError, TypeError, ValueError, UnreadableSource):
        return None


def _moves(reads: Reads, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Moves | None:
    """None if one of the edits touches what was read."""
    from safeify.analysis.impact import unread_edit
    from safeify.analysis.stack import with_deep_stack

    moves = {}
    for path in old if len(old) <= _MOST_EDITED_FILES else ():
        texts = decode(old[path]), decode(new[path])
        if any(map(ignore_comments, texts)):
            return None  # Its ignore comments are checked, whatever else is read.
        lines = with_deep_stack(partial(unread_edit, reads, path, *texts))
        if lines is None:
            return None
        moves[path] = lines
    return moves or None


def _moved(result: Result, moves: Moves) -> Result:
    """Raises `KeyError` if the result names a line that is gone."""
    place = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, moves))}):(\d+)")

    def in_words(text: str) -> str:
        return place.sub(lambda match: f"{match[1]}:{moves[match[1]][int(match[2])]}", text)

    def move(item: Any) -> Any:
        texts = {k: in_words(v) for k, v in vars(item).items() if isinstance(v, str)}
        lines = moves.get(item.path)
        # Line 1 also stands for a file as a whole.
        if lines is not None and (isinstance(item, Finding) or (item.line == 1 != lines.get(1, 1))):
            raise KeyError(item.line)
        line = item.line if lines is None or item.line == 1 else lines[item.line]
        return replace(item, **texts, line=line)

    findings = (replace(move(each), route=tuple(map(move, each.route))) for each in result.findings)
    return replace(
        result,
        findings=tuple(findings),
        notices=tuple(map(move, result.notices)),
        unexamined=tuple(map(move, result.unexamined)),
    )
