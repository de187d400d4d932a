"""What a run has read of a project. `impact.py` holds edits against it."""

from __future__ import annotations

from typing import TypedDict


class FileReads(TypedDict, total=False):
    """What was read of one file. It is stored as JSON."""

    text: bool  # all of it, comments too
    unparsed: list[int]  # if it was parsed, the lines of the functions whose bodies were not
    words: list[str]  # that it was searched for
    fragments: list[str]  # the same, where they may be parts of longer words
    kinds: list[str]  # of the index, whose words in this file were listed
    scopes: dict[str, list[str]]  # by index, what `Scope.reads` gives


class Reads(TypedDict):
    index: dict[str, list[str]]  # by kind, the words that were looked up
    files: dict[str, FileReads]
