"""Turns a file's bytes into text and a syntax tree, and new text back into bytes."""

from __future__ import annotations

import ast
import codecs
import collections
import contextlib
import json
import os
import re
import sys
import tokenize
import warnings
from functools import cached_property

from safeify.sources.entry_points import is_notebook
from safeify.sources.notebooks.script import Notebook, NotebookError
from safeify.sources.syntax import explain_syntax_error

MAX_BYTES = 10_000_000  # of source; a notebook's outputs do not count
MAX_NOTEBOOK_BYTES = 200_000_000
_TOO_SHORT_TO_OVERFLOW = 40_000
_LINE_END = re.compile(rb"\r\n|\r|\n")


class UnreadableSource(Exception):
    """A file that cannot be read, decoded or parsed."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line


class Unwritable(UnicodeError):
    """New text that its file cannot hold. The argument is a clause that says why."""


class NotebookBytes(bytes):
    """A notebook as it is stored. `decode` and `encode` show its code cells as a script."""

    @cached_property
    def notebook(self) -> Notebook:
        if len(self) > MAX_NOTEBOOK_BYTES:
            raise UnreadableSource(
                f"it is larger than the limit of {MAX_NOTEBOOK_BYTES // 10**6} MB for a notebook; "
                "clear its outputs"
            )
        try:
            notebook = Notebook(self)
        except json.JSONDecodeError as error:
            raise UnreadableSource(_why_not_json(error), error.lineno) from None
        except NotebookError as error:
            raise UnreadableSource(str(error)) from None
        except UnicodeError:
            raise UnreadableSource("it is not UTF-8, as a notebook must be") from None
        except (ValueError, RecursionError) as error:
            raise UnreadableSource(f"its JSON cannot be read ({error})") from None
        if len(notebook.script) > MAX_BYTES:
            raise UnreadableSource(f"its code is larger than the limit of {MAX_BYTES // 10**6} MB")
        return notebook


def _why_not_json(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "it is empty, and so no notebook"
    if error.doc.startswith("version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull`"
    if error.doc.startswith("<<<<<<<", error.pos):
        return "it has an unresolved merge conflict"
    return f"it is not valid JSON, as a notebook must be ({error.msg.removesuffix(' at')})"


def notebook_of(raw: bytes) -> Notebook | None:
    """None for another kind of file, and for a notebook that cannot be read."""
    try:
        return raw.notebook if isinstance(raw, NotebookBytes) else None
    except UnreadableSource:
        return None


def read(path: str | os.PathLike[str]) -> bytes:
    """A file's bytes; of one that is too large, just enough for `decode` to refuse it."""
    is_stored_as_json = is_notebook(os.fspath(path))
    limit = MAX_NOTEBOOK_BYTES if is_stored_as_json else MAX_BYTES
    try:
        with open(path, "rb") as file:
            raw = file.read(limit + 1 if os.fstat(file.fileno()).st_size > limit else -1)
    except OSError as error:
        raise UnreadableSource(error.strerror or str(error)) from None
    return NotebookBytes(raw) if is_stored_as_json else raw


def decode(raw: bytes) -> str:
    """The text as Python reads it: no byte order mark, and every line ending a line feed."""
    if isinstance(raw, NotebookBytes):
        return raw.notebook.script
    if len(raw) > MAX_BYTES:
        raise UnreadableSource(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnreadableSource("it is saved as UTF-16, which Python cannot run; save it as UTF-8")
    if b"\0" in raw:
        raise UnreadableSource("it is a binary file")
    encoding = _encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise UnreadableSource(
            f"byte 0x{error.object[error.start]:02x} is not {encoding.removesuffix('-sig')}; "
            "save the file as UTF-8, or name its encoding in a `# coding:` line",
            len(_LINE_END.findall(error.object, 0, error.start)) + 1,
        ) from None
    except (UnicodeError, LookupError):
        raise UnreadableSource(f"it cannot be decoded as {encoding}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def encode(text: str, original: bytes) -> bytes:
    """`text` in the form of the file that it was edited from; unchanged lines keep their bytes.

    Raises UnicodeError if the file's encoding, or a notebook's cells, cannot hold it.
    """
    if isinstance(original, NotebookBytes):
        try:
            return NotebookBytes(original.notebook.with_script(text))
        except NotebookError as error:
            raise Unwritable(str(error)) from None
    encoding, mark = _encoding(original), b""
    if encoding == "utf-8-sig":
        encoding, mark, original = "utf-8", codecs.BOM_UTF8, original[len(codecs.BOM_UTF8) :]
    if original and not original.endswith((b"\n", b"\r")):
        text = text.removesuffix("\n")
    endings = collections.Counter(_LINE_END.findall(original))
    ending = endings.most_common(1)[0][0] if endings else b"\n"
    old_text = decode(mark + original)
    new, old = (t.encode(encoding).replace(b"\n", ending) for t in (text, old_text))
    if old != original:  # mixed endings, or an encoding with two spellings of a character
        new = _with_original_lines(new, old, original)
    if _encoding(mark + new) != _encoding(mark + original) or decode(mark + new) != text:
        raise UnicodeError(f"the new text would not read back the same in {encoding}")
    return mark + new


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if sys.version_info < (3, 11) and len(text) > _TOO_SHORT_TO_OVERFLOW:
                _check_depth(text)
            return ast.parse(text)
    except SyntaxError as error:
        raise UnreadableSource(explain_syntax_error(error, text), error.lineno or 1) from None
    except (RecursionError, MemoryError):
        raise UnreadableSource("it is nested too deeply") from None
    except ValueError as error:
        raise UnreadableSource(str(error)) from None


def _check_depth(text: str) -> None:
    """On 3.10, `ast.parse` overflows the C stack where the symbol table raises RecursionError."""
    import symtable

    with contextlib.suppress(SyntaxError):
        symtable.symtable(text, "<source>", "exec")


def _encoding(raw: bytes) -> str:
    # Only the coding line matters here, and Python lets its neighbours be in that encoding.
    mark = codecs.BOM_UTF8 if raw.startswith(codecs.BOM_UTF8) else b""
    head = _LINE_END.split(raw[len(mark) : 4096], 2)[:2]
    lines = [line.decode("ascii", "replace").encode() + b"\n" for line in head]
    try:
        return tokenize.detect_encoding(iter([mark + lines[0], *lines[1:]]).__next__)[0]
    except SyntaxError as error:
        raise UnreadableSource(f"its coding line is wrong ({error.msg})") from None
    except (LookupError, UnicodeError) as error:  # 3.14 tries the codec on these lines
        raise UnreadableSource(f"its coding line is wrong ({error})") from None


def _with_original_lines(new: bytes, old: bytes, original: bytes) -> bytes:
    """`new`, with each line that it shares with `old` spelled as it is in `original`."""
    import difflib

    lines, old_lines, spelled = (raw.splitlines(keepends=True) for raw in (new, old, original))
    if len(old_lines) != len(spelled):
        return new
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, old_lines, lines
    ).get_opcodes():
        if tag == "equal":
            lines[new_start:new_end] = spelled[start:end]
    # A lone carriage return and a blank line after it would read back as one line ending.
    joined = b"".join(lines)
    return joined if len(joined.splitlines()) == len(lines) else new
