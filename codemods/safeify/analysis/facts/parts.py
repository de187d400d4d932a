"""Stores a file's facts as one line of JSON for each function or method that is in no function.

A search enters half of a large project's files, and few of the functions in each.
"""

from __future__ import annotations

import bisect
import itertools
import json
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import orjson

from safeify.analysis.facts.forms import Block, Call, ScopeFacts, Span

T = TypeVar("T")

SCOPES, CALLS, BLOCKS = TABLES = range(3)
TOP = 0  # the part that holds all that is in no function, so the classes too
# For each of the tables, where a function's records start or end.
Marks = list[int]


class Extent(NamedTuple):
    """What one function takes up, in the tables, on the clock and in the text."""

    start: Marks
    end: Marks
    clock: int  # at its end
    body: Span


def _encode(data: object) -> bytes:
    try:
        return orjson.dumps(data, default=tuple)
    except orjson.JSONEncodeError:  # It takes neither deep nesting nor lone surrogates.
        return _encode_anything(data).encode("utf-8", "surrogatepass")


_encode_anything = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def _decode(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return json.loads(text.decode("utf-8", "surrogatepass"))


def typed(kind: type[T], records: list[T] | None) -> list[T]:
    """Records that JSON has turned into lists, as the named tuples that they were."""
    new: Any = tuple.__new__
    return [new(kind, record) for record in records] if records else []


def dump(tables: list[list[Any]], extents: list[Extent]) -> bytes:
    scopes, calls, blocks = tables
    sizes = [len(table) for table in tables]
    starts = [[extent.start[t] for extent in extents] for t in TABLES]
    ends = [[extent.end[t] for extent in extents] for t in TABLES]
    top = [[tables[t][i] for i in _outside(starts[t], ends[t], sizes[t])] for t in TABLES]
    parts = ([scopes[a:x], calls[b:y], blocks[c:z]] for (a, b, c), (x, y, z), *_ in extents)
    texts = list(map(_encode, [top, *parts]))
    offsets = [0, *itertools.accumulate(len(text) + 1 for text in texts)]
    lines = [scopes[index]["span"][0] for index in starts[SCOPES]]
    outline = [extent[2:] for extent in extents]
    return b"\n".join([_encode([starts, ends, sizes, lines, offsets]), _encode(outline), *texts])


def _outside(starts: list[int], ends: list[int], size: int) -> list[int]:
    gaps = map(range, [0, *ends], [*starts, size])
    return list(itertools.chain.from_iterable(gaps))


class Records(dict[int, T]):
    """One table, by index. It holds the records of the parts that have been asked for."""

    def __init__(self, load: Callable[[int], object]) -> None:
        self._load = load

    def __iter__(self) -> NoReturn:
        raise TypeError("it may hold only some of the records")

    def __missing__(self, index: int) -> T:
        self._load(index)
        if index not in self:
            raise KeyError(index)
        return self[index]


class Parts:
    def __init__(self, body: bytes | memoryview) -> None:
        contents, self._outline, self._text = bytes(body).split(b"\n", 2)
        self._starts, self._ends, self.sizes, self._lines, self._offsets = _decode(contents)
        self.asked: set[str] = set()  # the words that it has been searched for
        self._indexes: dict[int, list[Any]] = {}
        self.scopes: Records[ScopeFacts] = Records(self._loader(SCOPES))
        self.calls: Records[Call] = Records(self._loader(CALLS))
        self.blocks: Records[Block] = Records(self._loader(BLOCKS))
        self.indexes(TOP)

    def _loader(self, table: int) -> Callable[[int], object]:
        return lambda index: self.indexes(self.holding(table, index))

    def _read(self, part: int) -> Any:
        return _decode(self._text[self._offsets[part] : self._offsets[part + 1]])

    def extents(self) -> list[Extent]:
        starts, ends = (map(list, zip(*marks, strict=True)) for marks in (self._starts, self._ends))
        rows = zip(starts, ends, _decode(self._outline), strict=True)
        return [Extent(start, end, *rest) for start, end, rest in rows]

    def holding(self, table: int, index: int) -> int:
        part = bisect.bisect_right(self._starts[table], index)
        return part if part and index < self._ends[table][part - 1] else TOP

    def from_line(self, line: int) -> int:
        """The last part to start at or above a line."""
        return bisect.bisect_right(self._lines, line)

    def mentioning(self, word: str) -> list[int]:
        self.asked.add(word)
        quoted, offsets = _encode(word.partition("(")[0].partition("[")[0]), self._offsets
        found: list[int] = []
        position = 0
        while (position := self._text.find(quoted, position)) >= 0:
            found.append(bisect.bisect_right(offsets, position) - 1)
            position = offsets[found[-1] + 1]
        return found

    def indexes(self, part: int) -> list[Any]:
        """Load a part. For each table, the indexes of its records."""
        found = self._indexes.get(part)
        if found is None:
            starts, ends = self._starts, self._ends
            if part == TOP:
                found = [_outside(starts[t], ends[t], self.sizes[t]) for t in TABLES]
            else:
                found = [range(starts[t][part - 1], ends[t][part - 1]) for t in TABLES]
            scopes, calls, blocks = self._read(part)
            self.scopes.update(zip(found[SCOPES], scopes, strict=True))
            self.calls.update(zip(found[CALLS], typed(Call, calls), strict=True))
            self.blocks.update(zip(found[BLOCKS], typed(Block, blocks), strict=True))
            self._indexes[part] = found
        return found
