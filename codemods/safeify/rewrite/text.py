"""Questions about source text that the syntax tree cannot answer, and moving text unharmed."""

from __future__ import annotations

import ast
import contextlib
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from safeify import limits
from safeify.semantic.nodes import DefOrClass, string
from safeify.sources.parsed import ParsedFile

Position = tuple[int, int]  # a line from 1, and a column in characters

# What `masked` puts for a character of a comment, one of a string, and a line break in a string.
IN_COMMENT, IN_STRING, STRING_BREAK = "#", '"', "'"

_CODING = re.compile(r"#.*?coding[:=]")
PRAGMA = re.compile(
    r"#\s*(noqa|nosec|(type|pylint|pyright|pragma|fmt|ruff|safeify):)", re.IGNORECASE
)
_CELL_MARKER = re.compile(r"#\s*(%%|In\[)")


class Token(NamedTuple):
    is_comment: bool  # or else a string
    start: Position
    end: Position
    text: str  # empty for an f-string that the tokenizer takes apart


def strings_and_comments(source: str) -> Iterator[Token]:
    """Works on any fragment of code, whatever its indentation."""
    # Inside brackets the tokenizer pays no heed to indents.
    tokens = []
    with warnings.catch_warnings(), contextlib.suppress(tokenize.TokenError, SyntaxError):
        warnings.simplefilter("ignore")
        for token in tokenize.generate_tokens(io.StringIO(f"(\n{source}\n)").readline):
            tokens.append(token)
    opened: list[Position] = []
    for token in tokens:
        kind = tokenize.tok_name[token.type]
        start, end = (token.start[0] - 1, token.start[1]), (token.end[0] - 1, token.end[1])
        if kind.endswith("STRING_START"):
            opened.append(start)
        elif kind.endswith("STRING_END"):
            start = opened.pop()
            if not opened:
                yield Token(False, start, end, "")
        elif kind in ("STRING", "COMMENT") and not opened:
            yield Token(kind == "COMMENT", start, end, token.string)


def masked(source: str) -> str:
    """Code of the same length, in which strings and comments cannot be taken for anything else."""
    starts = [0, *itertools.accumulate(len(line) + 1 for line in source.split("\n"))]
    parts, position = [], 0
    for token in strings_and_comments(source):
        start, end = (starts[line - 1] + column for line, column in (token.start, token.end))
        mark = IN_COMMENT if token.is_comment else IN_STRING
        hidden = STRING_BREAK.join(mark * len(line) for line in source[start:end].split("\n"))
        parts += [source[position:start], hidden]
        position = end
    return "".join(parts) + source[position:]


def comments_in(source: str) -> list[str]:
    """Each comment of a fragment of code, with its `#`."""
    if "#" not in source:
        return []
    return [token.text.rstrip() for token in strings_and_comments(source) if token.is_comment]


def too_large(text: str) -> str | None:
    """A clause that says so, if a file is too large to be rewritten."""
    if len(text) <= limits.CHARACTERS_TO_REWRITE:
        return None
    return f"checking a file of {len(text) / 1e6:.0f} MB would take too much memory"


def starts_definition(code: str) -> bool:
    return code.lstrip().startswith(("def ", "async def ", "class ", "@", "#"))


def leading_space(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def width(line: str) -> int:
    return len(line.expandtabs(4))


def code_line(file: ParsedFile, statement: ast.stmt) -> int:
    """The line of a statement's first decorator, or else its own."""
    decorators = getattr(statement, "decorator_list", None)
    if not decorators:
        return statement.lineno
    line: int = decorators[0].lineno
    while not file.lines[line - 1].lstrip().startswith("@"):
        line -= 1
    return line


def first_line(file: ParsedFile, statement: ast.stmt) -> int:
    """Where a statement starts, with its decorators and the comments that stand right above it.

    Comments that open the file, such as a licence, belong to the file.
    """
    start = line = code_line(file, statement)
    block, index = _place(file, statement)
    floor = last_line(block[index - 1]) if index else 0
    deepest = len(file.indent(statement))
    while line - 1 > floor:
        above = file.lines[line - 2]
        text = above.lstrip()
        if not text.startswith("#") or len(leading_space(above)) > deepest:
            break
        if _CELL_MARKER.match(text) or (line <= 3 and _CODING.match(text)):
            return line
        line -= 1
    return start if line == 1 else line


def last_line(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def closing_line(file: ParsedFile, statement: ast.stmt) -> int:
    """A statement's last line, counting the indented comments that end its block."""
    end = last_line(statement)
    depth = len(file.indent(statement))
    for number in range(end + 1, len(file.lines) + 1):
        line = file.lines[number - 1]
        if not line.strip():
            continue
        if not line.lstrip().startswith("#") or len(leading_space(line)) <= depth:
            break
        end = number
    return end


def siblings(file: ParsedFile, statement: ast.stmt) -> list[ast.stmt]:
    """The block that holds a statement."""
    return _place(file, statement)[0]


def _place(file: ParsedFile, statement: ast.stmt) -> tuple[list[ast.stmt], int]:
    """The block that holds a statement, and its index there."""
    places = _places(file.tree)
    return places[statement] if statement in places else _places(file.parent(statement))[statement]


@lru_cache(maxsize=64)
def _places(parent: ast.AST) -> dict[ast.stmt, tuple[list[ast.stmt], int]]:
    blocks = (getattr(parent, name, []) for name in ("body", "orelse", "finalbody"))
    return {node: (block, index) for block in blocks for index, node in enumerate(block)}


def follows_definition(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether a `def` or a `class` of the module stands above it, with no comment between."""
    block, index = _place(file, statement)
    if block is not file.tree.body or not index or not isinstance(block[index - 1], DefOrClass):
        return False
    between = file.lines[closing_line(file, block[index - 1]) : first_line(file, statement) - 1]
    return not any(map(str.strip, between))


def starts_line(file: ParsedFile, statement: ast.stmt) -> bool:
    return not file.text[file.offset(statement.lineno) : file.start(statement)].strip()


def shares_line(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether it is written as in `a; b` or `if a: b`."""
    block, index = _place(file, statement)
    following = block[index + 1 : index + 2]
    return not starts_line(file, statement) or bool(
        following and not starts_line(file, following[0])
    )


def has_comments(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether a comment stands in a statement's lines, or right above it."""
    lines = file.lines[first_line(file, statement) - 1 : last_line(statement)]
    return bool(comments_in("\n".join(lines)))


def heads_paragraph(file: ParsedFile, statement: ast.stmt) -> bool:
    """Whether a comment stands above a statement that more code follows with no blank line."""
    block, index = _place(file, statement)
    is_followed = any(
        node.lineno == last_line(statement) + 1 for node in block[index + 1 : index + 2]
    )
    return is_followed and first_line(file, statement) < statement.lineno


def is_echoed(file: ParsedFile, node: ast.expr) -> bool:
    """Whether it is in a field such as `f"{total=}"`, which prints its own text."""
    field = next((n for n in file.ancestors(node) if isinstance(n, ast.FormattedValue)), None)
    if field is None:
        return False
    rest = file.text[file.end(field.value) : file.offset(last_line(field) + 1)]
    # Before 3.12, the parser may misplace what is inside a string of several lines.
    is_misplaced = not file.source(node).endswith(getattr(node, "attr", getattr(node, "id", "")))
    return is_misplaced or rest.lstrip(" )\n").startswith("=")


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and string(statement.value) is not None


def without_outer_comments(code: str) -> str:
    """A statement without the comments above it and at its end, unless they speak to a tool."""
    lines = code.rstrip("\n").split("\n")
    for token in strings_and_comments(code):
        if token.is_comment and token.start[0] == len(lines) and not PRAGMA.match(token.text):
            lines[-1] = lines[-1][: token.start[1]].rstrip()
    return "\n".join(itertools.dropwhile(lambda line: line.lstrip()[:1] in ("#", ""), lines))
