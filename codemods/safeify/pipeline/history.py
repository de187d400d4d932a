"""The rounds of fixes applied so far, kept so that any fix can be taken back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from safeify.pipeline.ledger import Entry, Ledger
from safeify.rules.diagnosis import Fix


@dataclass(frozen=True, eq=False)
class Applied:
    fix: Fix
    paths: list[str]
    entries: list[Entry]  # the hazards that it cures


@dataclass
class _Round:
    fixes: list[Applied]
    # Each changed file's text and line origins before the round; None if it was untouched.
    earlier: dict[str, tuple[str, list[int]] | None]


class History:
    def __init__(self, ledger: Ledger) -> None:
        self.texts: dict[str, str] = {}  # of the files that differ from the original
        self._ledger = ledger
        self._rounds: list[_Round] = []

    def __len__(self) -> int:
        return len(self._rounds)

    def applied(self) -> Iterator[Applied]:
        return (applied for each in self._rounds for applied in each.fixes)

    def record(self, fixes: list[Applied], old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """Add a round, with the texts of its files before and after it."""
        origins = self._ledger.origins
        earlier = {p: (old[p], origins.lines[p]) if p in self.texts else None for p in new}
        self._rounds.append(_Round(fixes, earlier))
        origins.record_round(old, new)
        self.texts.update(new)
        for applied in fixes:
            for entry in applied.entries:
                entry.applied.append(applied.fix)

    def take_back(self, entries: Collection[Entry]) -> None:
        """Undo the fixes of some hazards, and those that may rest on them.

        Earlier rounds stay, and so does their own round's work in other files. Later rounds were
        planned on the text that goes, so they go too.
        """
        number, guilty = next(
            (number, guilty)
            for number, each in enumerate(self._rounds)
            if (guilty := [a for a in each.fixes if any(entry in entries for entry in a.entries)])
        )
        while len(self._rounds) > number + 1:
            last = self._rounds.pop()
            self._undo(last, set(last.earlier))
        touched = {path for applied in guilty for path in applied.paths}
        groups = connected(applied.paths for applied in self._rounds[-1].fixes)
        self._undo(self._rounds[-1], {p for group in groups if group & touched for p in group})
        self._ledger.rewind(number)

    def _undo(self, undone: _Round, paths: set[str]) -> None:
        origins = self._ledger.origins
        for path in paths:
            if earlier := undone.earlier.pop(path):
                self.texts[path], origins.lines[path] = earlier
            else:
                del self.texts[path], origins.lines[path]
        for applied in undone.fixes:
            for entry in applied.entries if applied.paths[0] in paths else ():
                entry.applied.remove(applied.fix)
        undone.fixes = [applied for applied in undone.fixes if applied.paths[0] not in paths]


def connected(links: Iterable[Collection[str]]) -> list[frozenset[str]]:
    """The groups of paths that the links join, directly or through others."""
    neighbours: dict[str, set[str]] = defaultdict(set)
    for first, *others in links:
        neighbours[first].update(others)
        for other in others:
            neighbours[other].add(first)
    groups = []
    while neighbours:
        start, pending = neighbours.popitem()
        group = {start}
        while pending:
            group.add(path := pending.pop())
            pending |= neighbours.pop(path, set())
        groups.append(frozenset(group))
    return sorted(groups, key=min)
