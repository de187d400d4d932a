"""Keeps the places where a search could not tell whether a hazard crosses."""

from __future__ import annotations

from collections.abc import Container, Hashable

from safeify.analysis.model import Place
from safeify.findings import Unexamined


class Gaps:
    """Holds one reason for each line: the first that is given."""

    def __init__(self) -> None:
        self._reasons: dict[tuple[str, int], str] = {}
        self._dropped: dict[Hashable, Unexamined] = {}

    def add(self, place: Place, reason: str) -> None:
        self._reasons.setdefault((place.path, place.line), reason)

    def unfinished(self, place: Place, subject: str) -> None:
        self.add(place, f"the search for {subject} reached its limit")

    def dropped(self, key: Hashable, place: Place, subject: str, boundary: Place) -> None:
        """Note a route that rests on too many guesses. `key` stands for what is on it."""
        reason = (
            f"{subject} may be sent from {boundary.path}:{boundary.line}, "
            "by a route with too many guesses to follow"
        )
        self._dropped.setdefault(key, Unexamined(place.path, place.line, reason))

    def unexamined(self, found: Container[Hashable]) -> list[Unexamined]:
        """All gaps, less the dropped routes of what was `found` by another."""
        reasons = {(u.path, u.line): u.reason for k, u in self._dropped.items() if k not in found}
        reasons |= self._reasons
        return sorted(Unexamined(*where, reason) for where, reason in reasons.items())
