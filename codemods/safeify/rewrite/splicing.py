"""Puts edits into a file's text, and sets the blank lines around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from safeify.rewrite.formatting import format_snippet
from safeify.rewrite.layout import Layout
from safeify.rewrite.overlap import span
from safeify.rewrite.ranges import Block, Replace
from safeify.rewrite.style import requote
from safeify.rewrite.text import leading_space, starts_definition, width
from safeify.sources.parsed import ParsedFile

_CLAUSES = ("elif ", "else:", "except ", "except:", "finally:")
_LEEWAY = 24


class OverlappingEdits(Exception):
    pass


@dataclass(frozen=True)
class Spliced:
    text: str
    too_long: set[str]  # the lines that a `Replace` took past the limit


@dataclass(frozen=True)
class _Seam:
    line: int  # the index of the line below it
    blanks: int = 0
    deletion: bool = False
    ends_definition: bool = False


def splice(
    file: ParsedFile,
    edits: Iterable[Replace | Block],
    layout: Layout,
    within: tuple[int, int] | None = None,
) -> Spliced:
    """The file's text with the edits made, or only the range `within` of it."""
    position, stop = within or (0, len(file.text))
    parts: list[str] = []
    line = 0  # the index of the line that is being written
    seams: list[_Seam] = []
    limits: dict[int, int] = {}  # for the lines that a `Replace` wrote

    def write(text: str) -> int:
        nonlocal line
        if text:
            parts.append(text)
        line += text.count("\n")
        return line

    for edit in sorted(dict.fromkeys(edits), key=lambda edit: _order(file, edit)):
        start, end = span(file, edit)
        if start < position:
            raise OverlappingEdits(file.text.count("\n", 0, start) + 1)
        first = write(file.text[position:start])
        position = end
        if isinstance(edit, Replace):
            last = write(edit.text)
            limits |= dict.fromkeys(range(first, last + 1), _limit(file, start, end, layout))
            continue
        if parts and not parts[-1].endswith("\n"):
            write("\n")
        code = _render(file, edit, layout)
        seams.append(_Seam(line, edit.blank_before, not code, edit.ends_definition))
        seams.append(_Seam(write(code), edit.blank_after, False, edit.ends_definition))
    write(file.text[position:stop])
    lines = "".join(parts).split("\n")
    too_long = {lines[index] for index, limit in limits.items() if width(lines[index]) > limit}
    return Spliced("\n".join(_set_blank_lines(lines, seams)), too_long)


def _order(file: ParsedFile, edit: Replace | Block) -> tuple[int, int, bool, int]:
    # Of the blocks above one line, a deeper one ends what comes before, so it goes first.
    depth = 0
    if isinstance(edit, Block):
        depth = len(leading_space(edit.code.lstrip("\n")) if edit.verbatim else edit.indent)
    return *span(file, edit), isinstance(edit, Replace), -depth


def _limit(file: ParsedFile, start: int, end: int, layout: Layout) -> int:
    """How long a changed line may get. Where the author passed the limit, we may add a little."""
    last = file.text.find("\n", end)
    text = file.text[file.text.rfind("\n", 0, start) + 1 : last if last >= 0 else None]
    longest = max(map(width, text.split("\n")))
    return layout.limit if longest <= layout.limit else longest + _LEEWAY


def _render(file: ParsedFile, block: Block, layout: Layout) -> str:
    code = block.code
    if not code.strip():
        return ""
    if not block.verbatim:
        code = format_snippet(requote(code, file), block.indent, layout)
    return code if code.endswith("\n") else code + "\n"


def _set_blank_lines(lines: list[str], seams: list[_Seam]) -> list[str]:
    runs: dict[tuple[int, int], list[_Seam]] = defaultdict(list)
    for seam in seams:
        start = end = seam.line
        while start and not lines[start - 1].strip():
            start -= 1
        while end < len(lines) and not lines[end].strip():
            end += 1
        runs[start, end].append(seam)
    for (start, end), inside in sorted(runs.items(), reverse=True):
        if end == len(lines):
            if any(seam.deletion for seam in inside):
                lines[start:] = [""]
            continue
        wanted = end - start
        above = lines[start - 1] if start else ""
        opens_block = not start or (above.endswith(":") and not above.lstrip().startswith("#"))
        is_first = opens_block or (above[:1].isspace() and above.endswith(('"""', "'''")))
        if cuts := [seam.line for seam in inside if seam.deletion]:
            before, after = min(cuts) - start, end - max(cuts)
            closes_block = len(leading_space(lines[end])) < len(leading_space(above))
            wanted = after if closes_block else before if is_first else max(before, after)
        if start and any(seam.ends_definition for seam in inside):
            below = lines[end].lstrip()
            is_level = leading_space(lines[end]) == leading_space(above)
            follows_closely = opens_block or (is_level and (is_first or above.lstrip()[0] == "#"))
            if below.startswith(_CLAUSES) or (follows_closely and not starts_definition(below)):
                wanted = 0
        if not opens_block:
            wanted = max(wanted, *(seam.blanks for seam in inside))
        lines[start:end] = (lines[start:end] + [""] * wanted)[:wanted]
    return lines
