"""Parses a file without the bodies of its functions, and each body when it is first read.

Rules look into a few functions of many files, and a syntax tree takes 40 times the memory of its
text.
"""

from __future__ import annotations

import ast
import bisect
import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from safeify.sources.reading import parse

Def = ast.FunctionDef | ast.AsyncFunctionDef
Span = Sequence[int]  # line, column, end line, end column


class _Source(NamedTuple):
    line: int
    text: str


class _Unparsed(ast.AST):
    """A function whose body is still text. Reading `body` makes it an ordinary node."""

    source: _Source

    @functools.cached_property
    def body(self) -> list[ast.stmt]:
        line, text = vars(self).pop("source")
        self.__class__ = type(self).__bases__[1]
        match parse("\n" * (line - 2) + "if 1:\n" + text).body:
            case [ast.If(body=body)]:
                return body
        raise AssertionError(f"line {line} starts no body")


# Each has its base's name, by which `ast.dump` and `ast.unparse` go.
_UNPARSED = {
    kind: type(kind.__name__, (_Unparsed, kind), {})
    for kind in (ast.FunctionDef, ast.AsyncFunctionDef)
}


class Bodies:
    """A file's tree, and the functions in it whose bodies are parsed late."""

    def __init__(self, text: str, spans: Sequence[Span] = ()) -> None:
        """`spans` are the bodies of the functions that are in no function, in order."""
        # Python normalises names, so they may not be found in the text.
        is_searchable = text.isascii() or unicodedata.is_normalized("NFKC", text)
        lines = text.split("\n")
        taken = (_take_out(lines, *span) for span in spans if is_searchable)
        sources = [source for source in taken if source]
        self.tree = parse("\n".join(lines))
        by_line = {node.body[0].lineno: node for node in _outermost_functions(self.tree)}
        self.functions = [by_line[source.line] for source in sources]
        self.asked: set[str] = set()  # the words that they have been searched for
        self._texts: dict[Def, str] = {}
        for node, source in zip(self.functions, sources, strict=True):
            self._texts[node] = source.text
            del node.body
            vars(node)["source"] = source
            node.__class__ = _UNPARSED[type(node)]
        self._starts = [node.lineno for node in self.functions]

    def at(self, line: int) -> Def | None:
        """The one that has a line, from its `def` to its end."""
        index = bisect.bisect_right(self._starts, line) - 1
        is_inside = index >= 0 and line <= (self.functions[index].end_lineno or 0)
        return self.functions[index] if is_inside else None

    def naming(self, word: str) -> list[Def]:
        """Those whose body has a word."""
        self.asked.add(word)
        return [node for node, text in self._texts.items() if word in text and has_word(text, word)]

    def may_have(self, function: Def, word: str) -> bool:
        """False only for one of them whose body lacks a word."""
        self.asked.add(word)
        return function not in self._texts or has_word(self._texts[function], word)

    def unparsed(self) -> list[Def]:
        """Those whose body has not been read."""
        return [node for node in self.functions if isinstance(node, _Unparsed)]


def unparsed_from(node: ast.AST) -> int | None:
    """For a function whose body has not been read, the line on which that starts."""
    return node.source.line if isinstance(node, _Unparsed) else None


def has_word(text: str, word: str) -> bool:
    return word in text and _whole(word).search(text) is not None


@functools.cache
def _whole(word: str) -> re.Pattern[str]:
    literal = re.escape(word)
    return re.compile(rf"{literal}(?<![a-zA-Z_]{literal})(?![a-zA-Z0-9_])")


def _take_out(lines: list[str], line: int, column: int, last: int, end: int) -> _Source | None:
    """Put an empty list of the same extent in a body's place, unless it shares the `def`'s line."""
    indent = lines[line - 1][:column]
    room = end - (column if line == last else 0)
    if not indent.isspace() or room < 2:
        return None
    body = [*lines[line - 1 : last - 1], lines[last - 1].encode()[:end].decode()]
    lines[line - 1 : last] = [""] * len(body)
    lines[line - 1] = f"{indent}["
    lines[last - 1] += "]".rjust(room - (line == last))
    return _Source(line, "\n".join(body))


def _outermost_functions(tree: ast.Module) -> Iterator[Def]:
    pending: list[ast.AST] = list(tree.body)
    for node in pending:
        if isinstance(node, Def):
            yield node
        else:
            for field in ("body", "orelse", "handlers", "finalbody", "cases"):
                pending += getattr(node, field, ())
