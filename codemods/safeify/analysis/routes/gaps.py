"""Keeps the places where a search could not tell whether a hazard crosses."""

from __future__ import annotations

from collections.abc import Container, Hashable

from safeify.analysis.model import Place
from safeify.analysis.routes.modes import CandidateRoute
from safeify.findings import Unexamined
from safeify.wording import listed_names

_Line = tuple[str, int]
_GUESSED = "by a route with too many guesses to follow"


class Gaps:
    """Holds one reason for each line. What is left inside the objects that a call sends is listed
    at that call; for classes that only their users send, once in each file."""

    def __init__(self) -> None:
        self._reasons: dict[_Line, str] = {}
        self._dropped: dict[Hashable, Unexamined] = {}
        self._named: set[str] = set()
        self._first_class: dict[str, int] = {}
        self._parts: dict[_Line, dict[str, Hashable]] = {}

    def add(self, place: Place, reason: str) -> None:
        self._reasons.setdefault((place.path, place.line), reason)

    def unfinished(self, place: Place, subject: str) -> None:
        self.add(place, f"the search for {subject} reached its limit")

    def left_inside(self, route: CandidateRoute, name: str, key: Hashable = None) -> None:
        """Note a class or an attribute that was not followed to its end. `key` stands for it."""
        start = route.start()
        line = start.line
        if route.mode.is_assumed:
            if name in self._named:
                return
            line = self._first_class.setdefault(start.path, line)
        self._named.add(name)
        self._parts.setdefault((start.path, line), {}).setdefault(name, key)

    def dropped(
        self, key: Hashable, place: Place, subject: str, boundary: Place, why: str = _GUESSED
    ) -> None:
        """Note a hazard whose route is too doubtful for a finding. `key` stands for it."""
        reason = f"{subject} may be sent from {boundary.path}:{boundary.line}, {why}"
        self._dropped.setdefault(key, Unexamined(place.path, place.line, reason))

    def unexamined(self, found: Container[Hashable]) -> list[Unexamined]:
        """All gaps, less the dropped routes of what was `found` by another."""
        reasons = {(u.path, u.line): u.reason for k, u in self._dropped.items() if k not in found}
        for where, parts in self._parts.items():
            if names := [name for name, key in parts.items() if key not in found]:
                inside = listed_names(names, briefly=True)
                reasons[where] = f"the search reached its limit inside {inside}"
        reasons |= self._reasons
        return sorted(Unexamined(*where, reason) for where, reason in reasons.items())
