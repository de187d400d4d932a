"""Puts text from the project into Markdown so that it stays text.

A backslash does not stop GitHub from linking `@name` or `#1`. A code span does, so any word
that is not plainly a word goes into one.
"""

from __future__ import annotations

import re
from urllib.parse import quote

from safeify.findings import Finding, Step

_LONGEST = 2000
_PIECE = re.compile(r"`(?P<code>[^`]+)`|[^ `]+|`+| +")
_PUNCTUATED = re.compile(r"""([("']*)(.*?)([)"'.,;:?]*)""")
_PLAIN = re.compile(r"(?!.*gh-\d)([^\W_]+(['/-][^\W_]+)*|\d+(\.\d+)+)?", re.IGNORECASE)


def code(text: str) -> str:
    text = _one_line(text)
    fence = "`" * (1 + max(map(len, re.findall(r"`+", text)), default=0))
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def prose(text: str) -> str:
    """A sentence of safeify's, in which backticks mark code."""
    written = ""
    for piece in _PIECE.finditer(_one_line(text)):
        part = code(piece["code"]) if piece["code"] else _word(piece[0])
        # Two spans that touch would be read as one longer fence.
        written += " " + part if written.endswith("`") and part.startswith("`") else part
    return written


def label(place: Finding | Step) -> str:
    return f"{place.path}:cell {place.cell}" if place.cell else f"{place.path}:{place.line}"


def link(files_url: str, place: Finding | Step, *, short: bool = False) -> str:
    """A link to the lines of a finding or a step. A `short` one shows no folders."""
    text = code(label(place).rpartition("/")[2] if short else label(place))
    if place.path.startswith("../"):
        return text
    last = place.end_line if isinstance(place, Finding) else place.line
    lines = f"L{place.line}-L{last}" if last > place.line else f"L{place.line}"
    view = "?plain=1" if place.cell else ""  # a rendered notebook has no lines
    return f"[{text}]({files_url}/{quote(place.path, errors='surrogateescape')}{view}#{lines})"


def _word(word: str) -> str:
    match = _PUNCTUATED.fullmatch(word)
    assert match
    opening, core, closing = match.groups()
    if word.isspace() or _PLAIN.fullmatch(core):
        return word
    while closing.startswith(")") and core.count("(") > core.count(")"):
        core, closing = core + ")", closing[1:]
    return f"{opening}{code(core)}{closing}"


def _one_line(text: str) -> str:
    text = " ".join(text.split())
    if len(text) > _LONGEST:
        text = text[:_LONGEST] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
