"""Compares two versions of a file, statement by statement."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from safeify.sources.reading import parse

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPOUND = (ast.If, ast.For, ast.While, ast.With, ast.Try)
_JUMPS = (ast.Return, ast.Raise, ast.Break, ast.Continue)


@dataclass(frozen=True)
class Hunk:
    """Some statements of one function, class or module, and those that replace them."""

    function: int  # the old line of the outermost `def` around them, or 0
    old: Sequence[int]  # their lines
    new: Sequence[int]
    text: str  # of both
    is_compound: bool  # one of them has a block, and is no definition
    leaves: bool  # one of them is a `return`, `raise`, `break` or `continue`


class Comparison:
    """Raises `UnreadableSource` if either text does not parse."""

    def __init__(self, old: str, new: str) -> None:
        self._lines = old.split("\n"), new.split("\n")
        self.moved: dict[int, int] = {}  # the new number of each line of code that is unchanged
        self.hunks = list(self._compare(parse(old).body, parse(new).body, 0))

    def _compare(self, old: list[ast.stmt], new: list[ast.stmt], function: int) -> Iterator[Hunk]:
        keys = [
            [tuple(lines[number - 1] for number in _own_lines(node, lines)) for node in body]
            for body, lines in zip((old, new), self._lines, strict=True)
        ]
        matcher = difflib.SequenceMatcher(None, keys[0], keys[1], autojunk=False)
        for tag, start, end, new_start, new_end in matcher.get_opcodes():
            gone, come = old[start:end], new[new_start:new_end]
            if tag == "equal":
                for before, after in zip(gone, come, strict=True):
                    yield from self._match(before, after, function)
                continue
            is_one = len(gone) == len(come) == 1
            inner = self._within(gone[0], come[0], function) if is_one else None
            yield from [self._hunk(gone, come, function)] if inner is None else inner

    def _within(self, old: ast.stmt, new: ast.stmt, function: int) -> list[Hunk] | None:
        """The edits in a compound statement, if they leave the ways through it as they were."""
        blocks = _blocks(old), _blocks(new)
        heads = _head_lines(old, self._lines[0]), _head_lines(new, self._lines[1])
        shapes = [
            ([lines[number - 1] for number in head], list(map(_shape, bodies)))
            for lines, head, bodies in zip(self._lines, heads, blocks, strict=True)
        ]
        if not (isinstance(old, _COMPOUND) and heads[0]) or shapes[0] != shapes[1]:
            return None
        moved = dict(self.moved)
        hunks = [h for pair in zip(*blocks, strict=True) for h in self._compare(*pair, function)]
        if any(hunk.is_compound or hunk.leaves for hunk in hunks):
            self.moved = moved
            return None
        self.moved.update(zip(*heads, strict=True))
        return hunks

    def _match(self, old: ast.stmt, new: ast.stmt, function: int) -> Iterator[Hunk]:
        lines = _own_lines(old, self._lines[0]), _own_lines(new, self._lines[1])
        self.moved.update(zip(*lines, strict=True))
        if isinstance(old, _DEFINITIONS) and isinstance(new, _DEFINITIONS):
            own = 0 if isinstance(old, ast.ClassDef) else old.lineno
            yield from self._compare(old.body, new.body, function or own)

    def _hunk(self, gone: list[ast.stmt], come: list[ast.stmt], function: int) -> Hunk:
        old, new = ([n for node in side for n in _all_lines(node)] for side in (gone, come))
        lines = [self._lines[0][n - 1] for n in old] + [self._lines[1][n - 1] for n in new]
        others = [node for node in gone + come if not isinstance(node, _DEFINITIONS)]
        is_compound = any(hasattr(node, "body") or hasattr(node, "cases") for node in others)
        leaves = any(isinstance(node, _JUMPS) for node in gone + come)
        return Hunk(function, old, new, "\n".join(lines), is_compound, leaves)


def _blocks(node: ast.stmt) -> list[list[ast.stmt]]:
    owners = (node, *getattr(node, "handlers", ()))
    return [getattr(each, name, []) for each in owners for name in ("body", "orelse", "finalbody")]


def _shape(block: list[ast.stmt]) -> tuple[bool, bool]:
    """Whether it is a lone `if`, which after `else` is an `elif`, and whether it ends in a jump."""
    last = block[-1] if block else None
    return len(block) == 1 and isinstance(last, ast.If), isinstance(last, _JUMPS)


def _head_lines(node: ast.stmt, lines: list[str]) -> list[int]:
    """A compound statement's lines of code outside its blocks. Empty if a block shares one."""
    blocks = list(filter(None, _blocks(node)))
    if any(lines[block[0].lineno - 1][: block[0].col_offset].strip() for block in blocks):
        return []
    inner = {number for block in blocks for each in block for number in _all_lines(each)}
    outer = (number for number in _all_lines(node) if number not in inner)
    return [number for number in outer if lines[number - 1].lstrip()[:1] not in ("", "#")]


def _all_lines(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _own_lines(node: ast.stmt, lines: list[str]) -> range:
    """A statement's lines. For a definition, those of its header."""
    if not isinstance(node, _DEFINITIONS):
        return _all_lines(node)
    first = node.body[0]
    is_below = lines[first.lineno - 1][: first.col_offset].isspace()
    last = _all_lines(first).start - is_below
    while lines[last - 1].lstrip()[:1] in ("", "#"):
        last -= 1
    return range(_all_lines(node).start, last + 1)
