"""A notebook's code cells as one script, in which a comment marks the start of each cell.

Comments at its top note what else rules must know of the notebook.
"""

from __future__ import annotations

import bisect
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safeify.sources.notebooks.document import file_lines, source_spans, with_sources
from safeify.sources.notebooks.magics import CellCode, read_cell

# Blank lines keep the mark from being taken for the comment of a statement.
_CELL = "# <cell {}>\n\n{}\n\n\n"
_MARK = re.compile(r"(?m)^# <cell (\d+)>$")
_WRITES = "# <writes {}>\n"
_WRITTEN = re.compile(r"(?m)^# <writes (.*)>\n")
_READ_BY = "# <cell {} is read by {}>\n"
_NOTES = re.compile(r"(?m)^# <(?:writes|cell \d+ is read by) .*>\n")
_NBDEV_EXPORT = re.compile(r"(?m)^#\s*\|?\s*export[is]?\s*$")


class NotebookError(ValueError):
    """Valid JSON that is no notebook, or a script that does not fit its cells. Holds a clause."""


@dataclass(frozen=True)
class Cell:
    number: int  # from 1, among all cells
    source: str  # with line feeds
    line_end: str
    parts: CellCode
    tool: str | None  # that takes its parameters or its exports from the cell


def written_files(script: str) -> list[str]:
    """The files that a notebook's `%%writefile` cells write."""
    return _WRITTEN.findall(script)


def cell_at(script: str, line: int) -> int:
    """The number of the cell that holds a line of a script."""
    return int([1, *_MARK.findall("\n".join(script.split("\n")[:line]))][-1])


def tool_reading(script: str, line: int) -> str | None:
    """The tool, such as papermill, for which the cell that holds a line has a special meaning."""
    note = re.search(rf"(?m)^# <cell {cell_at(script, line)} is read by (.*)>$", script)
    return note[1] if note else None


class Notebook:
    """Raises ValueError for bytes that are no notebook."""

    def __init__(self, raw: bytes) -> None:
        document = json.loads(raw.decode("utf-8-sig"))
        self.is_python = _language(document).startswith(("python", "ipython"))
        cells = _code_cells(document) if self.is_python else []
        self._raw = raw
        self._cells = [cell for cell in cells if cell.parts.code]
        notes = [_WRITES.format(name) for cell in cells if (name := cell.parts.written_file)]
        notes += (_READ_BY.format(cell.number, cell.tool) for cell in cells if cell.tool)
        chunks = ["".join(notes)]
        self._starts: list[int] = []  # the script's line of each cell's mark
        line = 1
        for cell in self._cells:
            line += chunks[-1].count("\n")
            self._starts.append(line)
            chunks.append(_CELL.format(cell.number, cell.parts.code))
        self.script = "".join(chunks)
        self.script.encode()  # JSON can spell half a surrogate pair, and Python source cannot

    def locate(self, line: int) -> tuple[int, int]:
        """The cell, and the line in it, of a line of the script."""
        if not self._cells:
            return 1, 1
        index = max(bisect.bisect(self._starts, line) - 1, 0)
        parts = self._cells[index].parts
        offset = min(max(line - self._starts[index] - 2, 0), parts.code.count("\n"))
        return self._cells[index].number, parts.head.count("\n") + offset + 1

    @cached_property
    def sources(self) -> dict[int, str]:
        """The source of each cell with Python in it, by the cell's number."""
        return {cell.number: cell.source for cell in self._cells}

    def file_line(self, cell: int, line: int) -> int:
        """The line of the JSON text that holds a cell's line."""
        lines = self._file_lines.get(cell) or [1]
        return lines[min(line, len(lines)) - 1]

    @cached_property
    def _file_lines(self) -> dict[int, list[int]]:
        text = self._raw.decode()
        spans = enumerate(source_spans(text), 1)
        return {n: file_lines(text, span) for n, span in spans if span and n in self.sources}

    def with_script(self, script: str) -> bytes:
        """The notebook's bytes, with the cells of an edited script."""
        lead, *marked = _MARK.split(_NOTES.sub("", script))
        if marked[::2] != [str(cell.number) for cell in self._cells]:
            raise NotebookError("it would move code across the notebook's cells")
        codes = [code.lstrip("\n").rstrip() for code in marked[1::2]]
        if lead.strip():
            codes[0] = f"{lead.strip()}\n{codes[0]}"
        sources = {}
        for cell, code in zip(self._cells, codes, strict=True):
            if code != cell.parts.code:
                source = cell.parts.source_with(code)
                if read_cell(source).code != code:
                    raise NotebookError(f"a magic in cell {cell.number} cannot hold the new code")
                sources[cell.number - 1] = source.replace("\n", cell.line_end)
        return with_sources(self._raw.decode(), sources).encode()


def _code_cells(document: Any) -> list[Cell]:
    if _field(document, "worksheets") is not None:
        raise NotebookError("it has the notebook format 3; open and save it in Jupyter")
    if not isinstance(cells := _field(document, "cells"), list):
        raise NotebookError("it is no notebook, since it has no list of cells")
    found = []
    for number, cell in enumerate(cells, 1):
        language = _field(cell, "metadata", "vscode", "languageId") or "python"
        if _field(cell, "cell_type") == "code" and language == "python":
            source = cell.get("source", "")
            if not isinstance(source, str | list) or not all(isinstance(s, str) for s in source):
                raise NotebookError(f"the source of cell {number} is not text")
            source = "".join(source)
            line_end = "\r\n" if "\r\n" in source else "\n"
            source = source.replace("\r\n", "\n").replace("\r", "\n")
            found.append(Cell(number, source, line_end, read_cell(source), _tool(cell, source)))
    return found


def _tool(cell: Any, source: str) -> str | None:
    tags = _field(cell, "metadata", "tags")
    if isinstance(tags, list) and "parameters" in tags:
        return "papermill"
    return "nbdev" if _NBDEV_EXPORT.search(source) else None


def _language(document: Any) -> str:
    named = _field(document, "metadata", "language_info", "name")
    return str(named or _field(document, "metadata", "kernelspec", "language") or "python").lower()


def _field(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
