"""Finds the cells' sources in a notebook's JSON text, and replaces them there.

Loading and dumping the JSON would change the spacing, numbers and escapes that each editor
writes in its own way. So only the strings of changed lines are written, and all else is kept.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")
# One line of a JSON string, with the escape that ends it.
_SPELT_LINE = re.compile(r'(?=[^"])(?:[^"\\]|\\[^n])*(?:\\n)?')
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Span(NamedTuple):
    start: int
    end: int


def source_spans(text: str) -> list[Span | None]:
    """Where each cell's `source` stands in a valid notebook."""
    cells = _members(text, text.index("{"))["cells"]
    return [_members(text, cell.start).get("source") for cell in _values(text, cells.start)]


def file_lines(text: str, source: Span) -> list[int]:
    """For each line of a cell, the line of the file on which it starts."""
    lines = []
    position, line, starts_line = 0, 1, True
    for string in _strings(text, source):
        line += text.count("\n", position, string.start)
        position = string.start
        for part in _LINE.findall(json.loads(text[slice(*string)])):
            if starts_line:
                lines.append(line)
            starts_line = part.endswith("\n")
    return lines


def with_sources(text: str, sources: Mapping[int, str]) -> str:
    """The notebook's text with new sources for the cells at some indexes."""
    spans = source_spans(text)
    ascii_only = text.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", text))
    for index in sorted(sources, reverse=True):
        span = spans[index]
        assert span is not None
        text = (
            text[: span.start] + _spelt(text, span, sources[index], ascii_only) + text[span.end :]
        )
    return text


def _spelt(text: str, old: Span, source: str, ascii_only: bool) -> str:
    """`source` as JSON, laid out as the old one, whose lines keep their escapes."""
    strings = _strings(text, old)
    known = {
        json.loads(f'"{line}"'): line
        for start, end in strings
        for line in _SPELT_LINE.findall(text, start + 1, end - 1)
    }
    lines = [
        known.get(line) or json.dumps(line, ensure_ascii=ascii_only)[1:-1]
        for line in _LINE.findall(source)
    ]
    if text[old.start] == '"':
        return '"' + "".join(lines) + '"'
    if not lines:
        return "[]"
    opening, closing = text[old.start : strings[0].start], text[strings[-1].end : old.end]
    comma = text[strings[0].end : strings[1].start] if strings[1:] else "," + opening[1:]
    return opening + comma.join(f'"{line}"' for line in lines) + closing


def _strings(text: str, source: Span) -> list[Span]:
    return [source] if text[source.start] == '"' else list(_values(text, source.start))


def _members(text: str, start: int) -> dict[str, Span]:
    values = _values(text, start)
    return {json.loads(text[slice(*key)]): next(values) for key in values}


def _values(text: str, start: int) -> Iterator[Span]:
    """The items of the array that opens at `start`, or the keys and values of an object in turn."""
    end = start + 1
    while (gap := _BETWEEN.match(text, end)) and text[gap.end()] not in "]}":
        end = _DECODER.raw_decode(text, gap.end())[1]
        yield Span(gap.end(), end)
