"""Where edits fall in a file, and whether two of them can be made together."""

from __future__ import annotations

from safeify.rewrite.ranges import Block, NewFile, Replace
from safeify.sources.parsed import ParsedFile


def span(file: ParsedFile, edit: Replace | Block) -> tuple[int, int]:
    if isinstance(edit, Replace):
        return edit.start, edit.end
    return file.offset(edit.line), file.offset(edit.line + edit.replaces)


def overlap(file: ParsedFile, one: Replace | Block, other: Replace | Block) -> bool:
    """Edits that only touch do not overlap, and the same edit twice is made once."""
    if isinstance(one, NewFile):
        return one != other
    (start, end), (other_start, other_end) = span(file, one), span(file, other)
    return start < other_end and other_start < end and one != other
