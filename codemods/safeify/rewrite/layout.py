"""How a file breaks its lines, which new code follows."""

from __future__ import annotations

import ast
from functools import lru_cache
from typing import NamedTuple

from safeify.rewrite.style import indent_unit
from safeify.rewrite.text import IN_COMMENT, IN_STRING, STRING_BREAK, masked, width
from safeify.sources.parsed import ParsedFile
from safeify.sources.settings import Settings

_PEP_8 = 79
_WIDEST = 120
_USUAL_LIMITS = (100, _WIDEST)
_LONG_LINES_FOR_A_HABIT = 2
_LONG_STRING = 40  # Black leaves a line long for the sake of one.


class Layout(NamedTuple):
    limit: int
    unit: str  # one level of indentation
    is_aligned: bool  # Arguments fill their lines, under the first of them.
    may_be_black: bool  # Nothing shows that black or ruff does not format it.


def layout_of(file: ParsedFile, settings: Settings) -> Layout:
    """Where the project states no line length, the file's own lines show it."""
    unit, limit = indent_unit(file), settings.line_length
    balance, has_spaces = _broken_by_hand(file), "\t" not in unit
    is_by_hand = balance > 0
    is_aligned = is_by_hand and has_spaces
    if settings.states_line_length or limit != Settings.line_length:
        return Layout(limit, unit, is_aligned, not is_by_hand)
    long = _code_past(file, limit)
    if sum(map(_could_break, long)) >= _LONG_LINES_FOR_A_HABIT:
        limit = min(max(map(width, long)), _WIDEST)
        return Layout(limit, unit, balance >= 0 and has_spaces, False)
    if is_by_hand and not _code_past(file, _PEP_8):
        limit = _PEP_8
    return Layout(limit, unit, is_aligned, not is_by_hand)


def wider_limits(file: ParsedFile, settings: Settings) -> list[int]:
    """The usual lengths that a formatter may have kept to, where the project states none."""
    limit = settings.line_length
    if settings.states_line_length or limit != Settings.line_length:
        return []
    if not _code_past(file, limit) or _broken_by_hand(file) > 0:
        return []
    return [n for n in _USUAL_LIMITS if not any(map(_could_break, _code_past(file, n)))]


@lru_cache(maxsize=64)
def _broken_by_hand(file: ParsedFile) -> int:
    """How many more of its broken calls close right after an argument than as black's do."""
    balance = 0
    for call in (node for node in ast.walk(file.tree) if isinstance(node, ast.Call)):
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        if call.end_lineno == call.lineno or not given:
            continue
        last = max(given, key=lambda node: node.lineno)
        is_generator = isinstance(last, ast.GeneratorExp)  # Its brackets are the call's.
        if last.lineno != call.func.end_lineno and not is_generator:
            closing = file.lines[(call.end_lineno or 0) - 1].lstrip()
            balance += -1 if closing.startswith(")") else 1
    return balance


@lru_cache(maxsize=64)
def _code_past(file: ParsedFile, limit: int) -> tuple[str, ...]:
    """The lines past a limit, masked, but for those that a comment or a docstring makes long."""
    if max(map(width, file.lines), default=0) <= limit:
        return ()
    long = (line for line in masked(file.text).split("\n") if width(line) > limit)
    return tuple(line for line in long if IN_COMMENT not in line and STRING_BREAK not in line)


def _could_break(line: str) -> bool:
    """Whether a formatter would have broken it at a comma."""
    return ", " in line and "(" in line and IN_STRING * _LONG_STRING not in line
