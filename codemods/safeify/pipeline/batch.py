"""Applies the fixes of one round. A fix that fails a check takes no other with it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from safeify.analysis.stack import with_deep_stack
from safeify.rewrite.apply import apply_edits
from safeify.rewrite.checks import Rejected
from safeify.rewrite.overlap import overlap
from safeify.rewrite.ranges import Block, Edit, Import, RangeEdit, Replace
from safeify.rewrite.renderers import render
from safeify.rules.context import Context
from safeify.rules.diagnosis import Fix
from safeify.sources.reading import encode

if TYPE_CHECKING:
    from safeify.analysis.project import Project


def paths_of(fix: Fix) -> list[str]:
    return sorted({edit.path for edit in fix.edits})


class Batch:
    def __init__(self, context: Context) -> None:
        self.fixes: list[Fix] = []
        self.rejected: dict[Fix, str] = {}
        self._context = context
        self._project: Project = context.project
        self._claims: set[str] = set()
        self._edits: dict[str, list[Replace | Block]] = defaultdict(list)
        self._results: dict[tuple[Edit, ...], str | Rejected] = {}
        self._rendered: dict[Fix, tuple[RangeEdit, ...]] = {}

    def _ranges(self, fix: Fix) -> tuple[RangeEdit, ...]:
        """The fix as range edits: none if it cannot be rendered, and then it is rejected."""
        if fix not in self._rendered:
            project = self._project
            self._rendered[fix] = ()
            self.rejected[fix] = "safeify failed while rewriting the file"
            with self._context.isolated(fix.edits[0].path if fix.edits else fix.summary):
                try:
                    work = partial(render, fix.edits, project.file, project.settings)
                    self._rendered[fix] = with_deep_stack(work)
                    del self.rejected[fix]
                except Rejected as rejection:
                    self.rejected[fix] = str(rejection)
        return self._rendered[fix]

    def fits(self, fix: Fix) -> bool:
        if fix.claims & self._claims or (not self._ranges(fix) and fix in self.rejected):
            return False
        return not any(
            overlap(self._project.file(edit.path), edit, other)
            for edit in self._ranges(fix)
            if not isinstance(edit, Import)
            for other in self._edits[edit.path]
        )

    def add(self, fix: Fix) -> None:
        self.fixes.append(fix)
        self._claims |= fix.claims
        for edit in self._ranges(fix):
            if not isinstance(edit, Import):
                self._edits[edit.path].append(edit)

    def alone(self, fix: Fix) -> dict[str, str] | None:
        """The texts that one fix makes, or None if it is rejected."""
        texts = {}
        for path in paths_of(fix):
            result = self._rewrite(path, [fix])
            if isinstance(result, Rejected):
                self.rejected[fix] = str(result)
                return None
            texts[path] = result
        return texts

    def apply(self) -> dict[str, str]:
        """The new texts. Afterwards `fixes` holds those that are in them."""
        while True:
            paths = sorted({path for fix in self.fixes for path in paths_of(fix)})
            results = {path: self._rewrite(path, self.fixes) for path in paths}
            texts = {path: text for path, text in results.items() if isinstance(text, str)}
            if len(texts) == len(paths):
                return texts
            failed = next(path for path in paths if path not in texts)
            suspects = [fix for fix in self.fixes if failed in paths_of(fix)]
            # Fixes that fail only together wait, to be planned again on the new text.
            dropped = [fix for fix in suspects if self.alone(fix) is None] or suspects[1:]
            self.fixes = [fix for fix in self.fixes if fix not in dropped]

    def _rewrite(self, path: str, fixes: Iterable[Fix]) -> str | Rejected:
        edits = tuple(edit for fix in fixes for edit in self._ranges(fix) if edit.path == path)
        if edits not in self._results:
            self._results[edits] = Rejected("safeify failed while rewriting the file")
            with self._context.isolated(path):
                self._results[edits] = with_deep_stack(partial(self._checked_text, path, edits))
        return self._results[edits]

    def _checked_text(self, path: str, edits: tuple[Edit, ...]) -> str | Rejected:
        project = self._project
        file = project.file(path)
        try:
            is_exported = partial(self._is_exported, path)
            text = apply_edits(file, edits, project.settings.line_length, is_exported)
            encode(text, project.raw(path))
        except Rejected as rejection:
            return rejection
        except UnicodeError:
            return Rejected("the file's encoding cannot hold the new text")
        return Rejected("its fix would change nothing") if text == file.text else text

    def _is_exported(self, path: str, name: str) -> bool:
        project = self._project
        module = project.module_name(path).rpartition(".")[2]
        return any(
            f"{module}.{name}" in project.file(other).text
            or project.global_origin(other, name) == (path, name)
            for other in project.importers(path)
        )
