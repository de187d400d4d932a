"""Traces the lines of rewritten text back to the files as they were."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from safeify.findings import Route

# Underscores part words, since a moved function keeps its name but for them.
_WORD = re.compile(r"[^\W_]+")


class LineMap:
    """For each rewritten file, the original number of each of its lines."""

    def __init__(self) -> None:
        self.lines: dict[str, list[int]] = {}
        self._homes: dict[str, str] = {}  # for a new module, the file that its code came from

    def path(self, path: str) -> str:
        """The original file that a file's lines count in."""
        return self._homes.get(path, path)

    def line(self, path: str, line: int) -> int:
        lines = self.lines.get(path)
        return lines[min(max(line, 1), len(lines)) - 1] if lines else line

    def route(self, route: Route) -> Route:
        return tuple(
            replace(step, path=self.path(step.path), line=self.line(step.path, step.line))
            for step in route
        )

    def record_round(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """Record several files at once. A new one, with no old text, may hold moved code."""
        created = [path for path in new if not old[path]]
        edited = [path for path in new if old[path]]
        lost = {path: _counted(old[path]) - _counted(new[path]) for path in edited if created}
        for path in created:
            gained = _counted(new[path])
            shared = {source: (gained & lines).total() for source, lines in lost.items()}
            home = max(shared, key=shared.__getitem__) if any(shared.values()) else path
            self._homes[path] = self.path(home) if home != path else path
            self.lines[path] = [self.line(home, i + 1) for i in _sources(old[home], new[path])]
        for path in edited:
            self.record(path, old[path], new[path])

    def record(self, path: str, before: str, after: str) -> None:
        self.lines[path] = [self.line(path, index + 1) for index in _sources(before, after)]


def _counted(text: str) -> Counter[str]:
    """A text's lines by their words alone, since moved code may be formatted anew."""
    return Counter(filter(None, (" ".join(_WORD.findall(line)) for line in text.split("\n"))))


def _sources(before: str, after: str) -> list[int]:
    """For each new line, the index of the old line that it most likely came from."""
    old, new = ([line.strip() for line in text.split("\n")] for text in (before, after))
    kept = sorted(_kept_lines(old, new))
    removed = _RemovedLines(old, sorted(set(range(len(old))).difference(i for i, _ in kept)))
    sources: list[int] = []
    start = 0
    for end, new_end in [*kept, (len(old), len(new))]:
        position = start
        for line in new[len(sources) : new_end]:
            here = min(position, max(start, end - 1), len(old) - 1)
            source = removed.most_like(line, here)
            sources.append(here if source is None else source)
            position = sources[-1] + 1 if start <= sources[-1] < end else position
        sources.append(end)
        start = end + 1
    return sources[:-1]


def _kept_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The old and new index of each line that stays: a patience diff, as difflib is quadratic."""
    gaps = [(0, len(old), 0, len(new))]
    while gaps:
        start, end, new_start, new_end = gaps.pop()
        while start < end and new_start < new_end and old[start] == new[new_start]:
            yield start, new_start
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
            yield end, new_end
        was, now = _unique(old, start, end), _unique(new, new_start, new_end)
        anchors = _longest_rising([(was[line], now[line]) for line in was if line in now])
        for index, new_index in anchors:
            yield index, new_index
            gaps.append((start, index, new_start, new_index))
            start, new_start = index + 1, new_index + 1
        if anchors:
            gaps.append((start, end, new_start, new_end))


def _unique(lines: Sequence[str], start: int, end: int) -> dict[str, int]:
    counts = Counter(lines[start:end])
    return {lines[index]: index for index in range(start, end) if counts[lines[index]] == 1}


def _longest_rising(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence of the pairs whose second items rise."""
    tops: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        previous[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    found = []
    last = tops[-1] if tops else None
    while last is not None:
        found.append(last)
        last = previous[last]
    return found[::-1]


class _RemovedLines:
    """The old lines that were moved or changed, indexed by their text and by their words."""

    def __init__(self, old: Sequence[str], indexes: Iterable[int]) -> None:
        self._words: dict[int, set[str]] = {}
        self._by_text: dict[str, list[int]] = defaultdict(list)
        self._by_word: dict[str, list[int]] = defaultdict(list)
        for index in indexes:
            self._by_text[old[index]].append(index)
            self._words[index] = set(_WORD.findall(old[index]))
            for word in self._words[index]:
                self._by_word[word].append(index)

    def most_like(self, line: str, near: int) -> int | None:
        """The nearest with the same text; or else one that shares half of the words, if any."""
        words = set(_WORD.findall(line))
        if words and (same := _neighbours(self._by_text.get(line, ()), near)):
            return min(same, key=lambda index: abs(index - near))

        def likeness(index: int) -> tuple[float, int, int]:
            other = self._words[index]
            return 2 * len(words & other) / (len(words) + len(other)), -abs(index - near), index

        similar = {i for word in words for i in _neighbours(self._by_word.get(word, ()), near)}
        best = max(similar, key=likeness, default=None)
        return best if best is not None and likeness(best)[0] >= 0.5 else None


def _neighbours(indexes: Sequence[int], near: int) -> Sequence[int]:
    after = bisect_left(indexes, near)
    return indexes[max(after - 1, 0) : after + 1]
