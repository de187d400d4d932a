"""Prints to a terminal or a pipe. Whatever comes from the user's files is printed as text."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import Any, TextIO

import click

# Controls that move the cursor, reorder the text or break a line, and undecodable bytes.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A CI runner obeys `::command::` at the start of a line of its log, and `##[command]` anywhere.
_CI_COMMAND = re.compile(r"(?:(?<=^:)|(?<=\s:))(?=:[\w-]+(?:\s.*)?::)|(?<=##)(?=(?:vso)?\[)")
_CODE = re.compile("`[^`]*`")
_LONGEST_UNBROKEN = 50
_STYLES: dict[str, dict[str, Any]] = {
    "error": {"fg": "red", "bold": True},
    "warning": {"fg": "yellow", "bold": True},
    "note": {"fg": "cyan", "bold": True},
    "good": {"fg": "green", "bold": True},
    "strong": {"bold": True},
    "frame": {"fg": "blue", "bold": True},
    "place": {"fg": "cyan"},
    "faint": {"dim": True},
    "added": {"fg": "green"},
    "removed": {"fg": "red"},
}

Piece = str | tuple[str, str]  # text, or text and the name of its style


def printable(text: str) -> str:
    text = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    return _CI_COMMAND.sub(" ", text) if "::" in text or "##" in text else text


def columns(text: str) -> int:
    """How wide a terminal draws the text."""
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def _glued(code: re.Match[str]) -> str:
    return code[0].replace(" ", "\0") if len(code[0]) <= _LONGEST_UNBROKEN else code[0]


class Console:
    """Output that nobody reads is dropped: the stream is None if it was closed at the start."""

    def __init__(self, stream: TextIO | None) -> None:
        self.stream = stream or io.TextIOWrapper(io.BytesIO(), "utf-8")
        self.is_broken = False
        self.is_terminal = self.stream.isatty()
        self.can_redraw = self.is_terminal and os.environ.get("TERM") != "dumb"
        self.colour = self.can_redraw and not os.environ.get("NO_COLOR")
        # In a pipe a sentence stays on one line, for grep.
        self.width = min(shutil.get_terminal_size().columns, 120) if self.is_terminal else None

    def line(self, *pieces: Piece, end: str = "\n") -> None:
        text = "".join(map(self._styled, pieces)) + end
        encoding = self.stream.encoding or "utf-8"
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        with self._writing():
            click.echo(text, self.stream, nl=False, color=self.colour)

    def paragraph(self, *lead: Piece, text: str, indent: int | None = None) -> None:
        """`text` after `lead`. If a terminal is too narrow for that, the text wraps under its own
        start or, given `indent`, goes below the lead.
        """
        used = sum(columns(printable(p if isinstance(p, str) else p[0])) for p in lead)
        if self.width is None or used + columns(text) < self.width:
            self.line(*lead, text)
            return
        if indent:
            self.line(*lead)
            lead, used = (" " * indent,), indent
        wrapper = textwrap.TextWrapper(
            self.width - 1,
            initial_indent=" " * used,
            subsequent_indent=" " * (used if indent is None else indent),
            break_long_words=False,
            break_on_hyphens=False,
        )
        # No printable text holds a NUL, so it can stand for a space that must not break.
        glued = _CODE.sub(_glued, printable(text))
        first, *rest = [line.replace("\0", " ") for line in wrapper.wrap(glued)] or [""]
        self.line(*lead, first[used:])
        for line in rest:
            self.line(line)

    def labelled(self, label: str, text: str) -> None:
        self.paragraph((f"{label}:", label), " ", text=text)

    def data(self, content: bytes) -> None:
        """Bytes for another program, untouched by the locale or by newline translation."""
        with self._writing():
            self.stream.flush()
            self.stream.buffer.write(content)
            self.stream.buffer.flush()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Windows reports a closed pipe as EINVAL.
            if error.errno not in (errno.EPIPE, errno.EINVAL, errno.EBADF):
                raise
            self.is_broken = True
            # Python flushes the stream once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())

    def crash(self, message: str, traceback: str) -> None:
        for line in traceback.splitlines():
            self.line(line)
        self.labelled("error", message)
        self.labelled("note", "this is a bug in safeify; please report it with the output of -v")

    def _styled(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return printable(piece)
        text = printable(piece[0])
        return click.style(text, **_STYLES[piece[1]]) if self.colour and text else text
