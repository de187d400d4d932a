"""Puts findings in the user's terms: paths from the working directory, and cells in notebooks."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from safeify.findings import Finding, Notice, Step, Unexamined
from safeify.sources.configuration import shown
from safeify.sources.entry_points import is_notebook
from safeify.sources.notebooks.script import Notebook
from safeify.sources.reading import UnreadableSource, decode, notebook_of, read

Placed = TypeVar("Placed", Finding, Step, Notice, Unexamined)

# How messages cite a line: `path:12`, `line 12 of path`, or `line 12` in the finding's own file.
_CITED = re.compile(r"(?P<path>[^\s`(]+\.ipynb):(?P<at>\d+)|\bline (?P<line>\d+)\b(?! of )")


class Locator:
    """`sources` holds the project's files as they were read, by their paths from `root`."""

    def __init__(self, root: Path, sources: Mapping[str, bytes]) -> None:
        self._root = root
        self._sources = sources

    def finding(self, finding: Finding) -> Finding:
        notebook = self._notebook(finding.path)
        located = self.place(finding)
        if notebook:
            cell, end_line = notebook.locate(finding.end_line)
            located = replace(located, end_line=end_line if cell == located.cell else located.line)
        return replace(
            located,
            problem=self._text(finding.problem, finding.path),
            remedy=self._text(finding.remedy, finding.path),
            doubt=finding.doubt and self._text(finding.doubt, finding.path),
            route=tuple(map(self.place, finding.route)),
        )

    def place(self, thing: Placed) -> Placed:
        path = shown(self._root / thing.path)
        if notebook := self._notebook(thing.path):
            cell, line = notebook.locate(thing.line)
            return replace(thing, path=path, cell=cell, line=line)
        return replace(thing, path=path)

    def _text(self, text: str, own_path: str) -> str:
        def cite(match: re.Match[str]) -> str:
            notebook = self._notebook(match["path"] or own_path)
            if notebook is None:
                return match[0]
            cell, line = notebook.locate(int(match["at"] or match["line"]))
            if match["path"]:
                return f"{match['path']}:cell {cell}:{line}"
            return f"line {line} of cell {cell}"

        return _CITED.sub(cite, text)

    def _notebook(self, path: str) -> Notebook | None:
        return notebook_of(self._sources.get(path, b""))


class Sources:
    """The text behind located findings. `originals` has the files that this run has rewritten."""

    def __init__(
        self, originals: Mapping[str, bytes | None] | None = None, folder: Path = Path()
    ) -> None:
        self._raw = {path: raw for path, raw in (originals or {}).items() if raw is not None}
        self._folder = folder
        self._lines: dict[str, list[str]] = {}

    def code(self, place: Finding | Step) -> str | None:
        """The line of Python at a place."""
        if place.cell and (notebook := notebook_of(self._read(place.path))):
            return _line(notebook.sources.get(place.cell, "").split("\n"), place.line)
        return self.stored_line(place.path, place.line)

    def file_line(self, place: Finding | Step | Unexamined, line: int | None = None) -> int:
        """The line of the stored file for a place's line, or for another line of its cell."""
        line = line or place.line
        notebook = notebook_of(self._read(place.path)) if place.cell else None
        return notebook.file_line(place.cell, line) if notebook and place.cell else line

    def stored_line(self, path: str, line: int) -> str | None:
        """A line of the file as it is stored, which for a notebook is JSON."""
        if path not in self._lines:
            raw = self._read(path)
            try:
                text = raw.decode(errors="replace") if is_notebook(path) else decode(raw)
            except UnreadableSource:
                text = ""
            self._lines[path] = text.split("\n") if text else []
        return _line(self._lines[path], line)

    def _read(self, path: str) -> bytes:
        if path not in self._raw:
            try:
                self._raw[path] = read(self._folder / path)
            except UnreadableSource:
                self._raw[path] = b""
        return self._raw[path]


def _line(lines: list[str], number: int) -> str | None:
    return lines[number - 1] if 0 < number <= len(lines) else None


def place_name(place: Finding | Step | Notice | Unexamined) -> str:
    """`path:line`, or in a notebook `path:cell 2:line`, as ruff writes it."""
    path = place.path
    if path.startswith("../../"):  # far off, and easier to read in full than as a run of `../`
        path = min(path, os.path.abspath(path), key=len)
    return f"{path}:cell {place.cell}:{place.line}" if place.cell else f"{path}:{place.line}"
