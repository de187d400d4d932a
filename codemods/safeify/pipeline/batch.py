"""Applies the fixes of one round. A fix that fails a check takes no other with it."""

from __future__ import annotations

import os
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from safeify.analysis.stack import with_deep_stack
from safeify.rewrite.apply import apply_edits
from safeify.rewrite.checks import Rejected
from safeify.rewrite.overlap import span
from safeify.rewrite.ranges import Block, NewFile, RangeEdit, Replace
from safeify.rewrite.renderers import render
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix
from safeify.sources import reading
from safeify.sources.parsed import ParsedFile

T = TypeVar("T")


class Batch:
    def __init__(self, context: Context) -> None:
        self.fixes: list[Fix] = []
        self.rejected: dict[Fix, str] = {}
        self._context = context
        self._project = context.project
        self._rendered: dict[Fix, tuple[RangeEdit, ...]] = {}
        self._results: dict[tuple[RangeEdit, ...], str | Rejected] = {}
        self._claims: set[str] = set()
        self._edits: set[RangeEdit] = set()
        self._spans: dict[str, list[tuple[int, int]]] = defaultdict(list)  # sorted, disjoint

    def paths(self, fix: Fix) -> list[str]:
        """The files that a fix changes or creates."""
        return sorted({edit.path for edit in self._ranges(fix)})

    def fits(self, fix: Fix) -> bool:
        """Whether it can be rendered, and collides with none of the fixes added so far."""
        if fix.claims & self._claims:
            return False
        spans = self._new_spans(fix)
        return fix not in self.rejected and not any(self._is_taken(*each) for each in spans)

    def add(self, fix: Fix) -> None:
        for path, start, end in self._new_spans(fix):
            insort(self._spans[path], (start, end))
        self.fixes.append(fix)
        self._claims |= fix.claims
        self._edits.update(self._ranges(fix))

    def alone(self, fix: Fix) -> dict[str, str] | None:
        """The texts that one fix makes, or None if it is rejected."""
        texts = {}
        for path in self.paths(fix):
            result = self._rewrite(path, [fix])
            if isinstance(result, Rejected):
                self.rejected[fix] = str(result)
                return None
            texts[path] = result
        return texts

    def apply(self) -> dict[str, str]:
        """The new texts. Afterwards `fixes` holds those that are in them."""
        while True:
            by_path: dict[str, list[Fix]] = defaultdict(list)
            for fix in self.fixes:
                for path in self.paths(fix):
                    by_path[path].append(fix)
            texts: dict[str, str] = {}
            dropped: set[Fix] = set()
            for path, fixes in sorted(by_path.items()):
                if isinstance(text := self._rewrite(path, fixes), str):
                    texts[path] = text
                else:
                    # Fixes that fail only together wait, to be planned again on the new text.
                    dropped.update(self._failing(path, fixes) or fixes[(len(fixes) + 1) // 2 :])
            if not dropped:
                return texts
            self.fixes = [fix for fix in self.fixes if fix not in dropped]

    def _failing(self, path: str, fixes: Sequence[Fix]) -> list[Fix]:
        """Those that are rejected alone, found by bisection."""
        if isinstance(self._rewrite(path, fixes), str):
            return []
        if len(fixes) == 1:
            self.alone(fixes[0])
            return list(fixes)
        half = len(fixes) // 2
        return self._failing(path, fixes[:half]) + self._failing(path, fixes[half:])

    def _new_spans(self, fix: Fix) -> list[tuple[str, int, int]]:
        """Where its edits fall, but for those that another fix makes too."""
        return [
            (edit.path, *self._span(edit))
            for edit in self._ranges(fix)
            if isinstance(edit, Replace | Block) and edit not in self._edits
        ]

    def _span(self, edit: Replace | Block) -> tuple[int, int]:
        # Two different texts for one new file must collide.
        return (0, 1) if isinstance(edit, NewFile) else span(self._project.file(edit.path), edit)

    def _is_taken(self, path: str, start: int, end: int) -> bool:
        """Whether a span overlaps another fix's. Spans that only touch do not."""
        spans = self._spans[path]
        before = bisect_left(spans, (end, 0))
        return before > 0 and start < spans[before - 1][1]

    def _ranges(self, fix: Fix) -> tuple[RangeEdit, ...]:
        """The fix as range edits: none if it cannot be rendered, and then it is rejected."""
        if fix not in self._rendered:
            subject = fix.edits[0].path if fix.edits else fix.summary
            result = self._attempt(subject, partial(self._render, fix))
            if isinstance(result, Rejected):
                self.rejected[fix] = str(result)
            self._rendered[fix] = () if isinstance(result, Rejected) else result
        return self._rendered[fix]

    def _render(self, fix: Fix) -> tuple[RangeEdit, ...]:
        ranges = render(fix.edits, self._project.file, self._project.settings)
        created = {edit.path for edit in ranges if isinstance(edit, NewFile)}
        present = {path for path in sorted(created) if self._exists_already(path, ranges)}
        if not (ranges := tuple(edit for edit in ranges if edit.path not in present)):
            raise Rejected("its fix would change nothing")
        return ranges

    def _exists_already(self, path: str, ranges: Iterable[RangeEdit]) -> bool:
        """Whether an earlier fix made the very same module. Raises if another file is there."""
        project = self._project
        if path in project.paths:
            edits = [edit for edit in ranges if edit.path == path]
            text = apply_edits(ParsedFile(path, ""), edits, project.settings)
            if text == project.text(path):
                return True
        elif not os.path.lexists(project.workspace.root / path):
            return False
        raise Rejected(f"it would create {path}, which exists already")

    def _rewrite(self, path: str, fixes: Iterable[Fix]) -> str | Rejected:
        edits = tuple(edit for fix in fixes for edit in self._ranges(fix) if edit.path == path)
        if edits not in self._results:
            self._results[edits] = self._attempt(path, partial(self._checked_text, path, edits))
        return self._results[edits]

    def _attempt(self, subject: str, work: Callable[[], T]) -> T | Rejected:
        """The work's result, or why there is none. A crash is recorded as a failure."""
        with self._context.isolated(subject):
            try:
                return with_deep_stack(work)
            except Rejected as rejection:
                return rejection
        return Rejected("safeify failed while rewriting the file")

    def _checked_text(self, path: str, edits: tuple[RangeEdit, ...]) -> str:
        project = self._project
        file = project.file(path) if path in project.paths else ParsedFile(path, "")
        is_exported = partial(self._is_exported, path)
        text = apply_edits(file, edits, project.settings, is_exported)
        if text == file.text:
            raise Rejected("its fix would change nothing")
        try:
            reading.encode(text, project.raw(path) if path in project.workspace.files else b"")
        except reading.Unwritable as error:
            raise Rejected(str(error)) from None
        except UnicodeError:
            raise Rejected("the file's encoding cannot hold the new text") from None
        return text

    def _is_exported(self, path: str, name: str) -> bool:
        project = self._project
        module = project.module_name(path).rpartition(".")[2]
        return any(
            f"{module}.{name}" in project.text(other)
            or project.global_origin(other, name) == (path, name)
            for other in project.importers(path)
        )
