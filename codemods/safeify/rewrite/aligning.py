"""Breaks a line as PEP 8 and yapf do: arguments fill their lines, under the first of them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from typing import NamedTuple

from safeify.rewrite.layout import Layout
from safeify.rewrite.text import IN_COMMENT, STRING_BREAK, leading_space, masked

_OPENING, _CLOSING = "([{", ")]}"
# Where the inside of a pair of brackets may break. The first kind that it has is used.
_BREAKS = tuple(map(re.compile, (r" (?=for )", r"(?<=,) ", r" (?=or |and |if |else )")))
_IN_COMPREHENSION = re.compile(r" (?=for |if )")


def logical_lines(code: str) -> Iterator[tuple[int, int]]:
    """The start and end of each run of lines that brackets hold together."""
    start = position = depth = 0
    for line in masked(code).split("\n"):
        depth += sum(map(line.count, _OPENING)) - sum(map(line.count, _CLOSING))
        position += len(line) + 1
        if depth <= 0 and not line.endswith("\\"):
            yield start, position - 1
            start, depth = position, 0


def flattened(code: str) -> str | None:
    """A logical line on one line. None if a comment, a string or a backslash prevents that."""
    mask = masked(code)
    if IN_COMMENT in mask or STRING_BREAK in mask or "\\" in mask:
        return None
    for gap in reversed(list(re.finditer(r" *\n\s*", mask))):
        start, end = gap.span()
        closes = mask[end] in _CLOSING
        if closes and mask[start - 1] == "," and not _makes_a_tuple(mask, start - 1):
            start -= 1
        code = code[:start] + " " * (not closes and mask[start - 1] not in _OPENING) + code[end:]
    return code


def _makes_a_tuple(mask: str, comma: int) -> bool:
    """Whether a last comma is the only one in its brackets, and these are not a call's."""
    depth = 0
    for index in reversed(range(comma)):
        depth += (mask[index] in _CLOSING) - (mask[index] in _OPENING)
        if depth < 0:
            return (mask[index] == "(") != _follows_value(mask, index) and mask[index] != "{"
        if depth == 0 and mask[index] == ",":
            return "lambda" in mask  # The comma may be between its parameters.
    return True


def _follows_value(mask: str, bracket: int) -> bool:
    """Whether a bracket opens a call or a subscript."""
    before = re.search(r"(\w+|[)\]])$", mask[:bracket])
    return before is not None and not keyword.iskeyword(before[0])


def aligned(code: str, layout: Layout) -> str | None:
    """A logical line with its indent, laid out anew. None if it cannot be made to fit."""
    indent, flat = leading_space(code), flattened(code.strip())
    if flat is None or "\t" in indent:
        return None
    # What hangs from a header goes deeper than its block.
    hang = len(indent) + len(layout.unit) * (1 + flat.endswith(":"))
    fitted = _Line(flat, layout.limit).fit(0, len(flat), len(indent), 0, hang)
    return indent + fitted.text if fitted else None


class _Fitted(NamedTuple):
    cost: float  # A line costs 1.
    text: str


class _Line:
    def __init__(self, text: str, limit: int) -> None:
        self._text, self._mask, self._limit = text, masked(text), limit

    def fit(self, start: int, end: int, column: int, tail: int, hang: int) -> _Fitted | None:
        """A part that begins at a column, and that `tail` more characters follow."""
        if column + end - start + tail <= self._limit:
            return _Fitted(0, self._text[start:end])
        found = []
        for opening, closing in reversed(self._brackets(start, end)):
            head, rest = self._text[start : opening + 1], self._text[closing:end]
            is_subscript = head[-1] == "[" and _follows_value(self._mask, opening)
            if column + len(head) > self._limit or closing == opening + 1 or is_subscript:
                continue
            for at, gap, cost in ((column + len(head), "", 0), (hang, "\n" + " " * hang, 1.5)):
                if inside := self._fill(opening + 1, closing, at, len(rest) + tail):
                    found.append(_Fitted(inside.cost + cost, head + gap + inside.text + rest))
        return min(found, key=lambda each: each.cost, default=None)

    def _fill(self, start: int, end: int, column: int, tail: int) -> _Fitted | None:
        """The items between two brackets, as many to a line as fit."""
        lines: list[str] = []
        cost = 0.0
        for first, last in self._items(start, end):
            after, item = tail * (last == end), self._text[first:last]
            is_open = lines and "\n" not in lines[-1]
            if is_open and column + len(f"{lines[-1]} {item}") + after <= self._limit:
                lines[-1] += f" {item}"
            elif fitted := self.fit(first, last, column, after, column + 4):
                lines.append(fitted.text)
                cost += fitted.cost + bool(fitted.cost)  # An item is best left whole.
            else:
                return None
        return _Fitted(cost + len(lines) - 1, ("\n" + " " * column).join(lines))

    def _brackets(self, start: int, end: int) -> list[tuple[int, int]]:
        """The outermost pairs in a part."""
        pairs, opened = [], []
        for index in range(start, end):
            if self._mask[index] in _OPENING:
                opened.append(index)
            elif self._mask[index] in _CLOSING and opened:
                pair = opened.pop(), index
                pairs += [] if opened else [pair]
        return pairs

    def _items(self, start: int, end: int) -> list[tuple[int, int]]:
        top = list(self._mask)
        for opening, closing in self._brackets(start, end):
            top[opening:closing] = "_" * (closing - opening)
        text = "".join(top)
        kind = next((each for each in _BREAKS if each.search(text, start, end)), _BREAKS[0])
        kind = _IN_COMPREHENSION if kind is _BREAKS[0] else kind
        cuts = [match.start() for match in kind.finditer(text, start, end)]
        return list(zip([start, *(cut + 1 for cut in cuts)], [*cuts, end], strict=True))
