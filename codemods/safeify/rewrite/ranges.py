"""What edits are rendered to: changes to ranges of a file's text."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """A change that is wanted in one file. `rewrite.edits` has the kinds that rules use."""

    path: str


@dataclass(frozen=True)
class Replace(Edit):
    """Put `text`, verbatim, in place of a range of `ParsedFile.text`."""

    start: int
    end: int
    text: str
    spent: tuple[str, ...] = ()  # comments in its range that are meant to go


@dataclass(frozen=True)
class Block(Edit):
    """Put whole statements above `line`, or in place of `replaces` lines starting there.

    New code is written from column 0 with four-space indents; it is wrapped by black, converted to
    the file's indents and shifted to `indent`. With `verbatim`, `code` is final, indents and all.
    Empty `code` deletes lines. Blocks at one line keep the order in which they were made.
    """

    line: int
    code: str
    indent: str = ""
    replaces: int = 0
    verbatim: bool = False
    # At least this many blank lines end up on each side, those already there included.
    blank_before: int = 0
    blank_after: int = 0
    # It replaces a `def` or `class`, whose blank lines may go from the edges of a block.
    ends_definition: bool = False
    carried: bool = False  # The lines that it deletes go to another file, comments and all.
    spent: tuple[str, ...] = ()  # comments in its lines that are meant to go
    moved: bool = False  # `code` is the author's, from another file, and stays as it was there.


@dataclass(frozen=True)
class NewFile(Block):
    """The whole text of a file that does not exist yet."""


@dataclass(frozen=True)
class Import(Edit):
    """Add `import module` or `from module import name`."""

    module: str
    name: str | None = None
    alias: str | None = None


RangeEdit = Replace | Block | Import
