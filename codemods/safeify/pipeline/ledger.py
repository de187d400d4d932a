"""Follows each hazard from round to round, and turns it into a finding."""

from __future__ import annotations

import dataclasses
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from safeify.findings import Finding, FindingKey
from safeify.pipeline.line_map import LineMap
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Span

_CONFIDENCE = ("observed", "certain", "likely")
_CURED_BY_ANOTHER = Fix("Another fix cures it.", ())


@dataclass(eq=False)
class Entry:
    """One hazard."""

    first: Diagnosis  # as first seen, placed in the original text
    born: int  # how many rounds of fixes had been applied by then
    open: list[Fix | Refusal] = field(default_factory=list)  # its remedies in the latest round
    applied: list[Fix] = field(default_factory=list)
    is_excused: bool = False  # it is neither reported nor rewritten

    @property
    def key(self) -> FindingKey:
        return self.first.path, self.first.line, self.first.rule, self.first.symbol

    def finding(self, unsafe_fixes: bool) -> Finding:
        first = self.first
        remedy = _worst(self.open or self.applied or [_CURED_BY_ANOTHER])
        is_fix = isinstance(remedy, Fix)
        doubt = remedy.doubt if isinstance(remedy, Fix) else None
        return Finding(
            rule=first.rule,
            path=first.path,
            line=first.line,
            end_line=first.end_line,
            symbol=first.symbol,
            problem=first.problem,
            error=first.error,
            remedy=_sentences(remedy, is_begun=bool(self.applied)),
            fixable=is_fix and (not doubt or unsafe_fixes or not self.open),
            fixed=not self.open,
            confidence=first.passage.confidence,
            route=first.passage.route,
            safety=("unsafe" if doubt else "safe") if is_fix else None,
            doubt=doubt,
        )


def _worst(remedies: Sequence[Fix | Refusal]) -> Fix | Refusal:
    """The first refusal, or else the first unsafe fix, or else the first fix."""
    return min(remedies, key=lambda each: 0 if isinstance(each, Refusal) else 2 - bool(each.doubt))


def _sentences(remedy: Fix | Refusal, is_begun: bool) -> str:
    if isinstance(remedy, Fix):
        doubt = f" This fix is unsafe, because {remedy.doubt.rstrip('.')}." if remedy.doubt else ""
        return remedy.summary + doubt
    verdict = "Only partly rewritten" if is_begun else "Not rewritten"
    reason = f"{verdict}, because {remedy.reason.rstrip('.')}." if remedy.reason else ""
    advice = remedy.advice[:1].upper() + remedy.advice[1:]
    if advice and "\n" not in advice and not advice.endswith("."):
        advice += "."
    return f"{reason} {advice}".strip()


class Ledger:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.origins = LineMap()

    def post(self, diagnoses: Iterable[Diagnosis], rounds: int) -> list[tuple[Diagnosis, Entry]]:
        """Record a round. Returns each diagnosis, placed in the original text, with its entry."""
        known = _Matcher(entry for entry in self.entries if entry.open)
        for entry in self.entries:
            entry.open = []
        new: dict[object, Entry] = {}
        posted = []
        for diagnosis in map(self.placed, diagnoses):
            match = known.same_hazard(diagnosis)
            entry = match or Entry(diagnosis, rounds)
            if match is None:
                entry = new.setdefault((entry.key, diagnosis.problem), entry)
                entry.first = min(entry.first, diagnosis, key=_uncertainty)
            entry.open.append(diagnosis.remedy)
            posted.append((diagnosis, entry))
        self.entries.extend(new.values())
        return posted

    def rewind(self, rounds: int) -> None:
        """Forget the hazards that later rounds uncovered, and let any other come back."""
        self.entries = [entry for entry in self.entries if entry.born <= rounds]
        for entry in self.entries:
            entry.open = [entry.first.remedy]

    def placed(self, diagnosis: Diagnosis) -> Diagnosis:
        """The diagnosis with the line numbers of the original text."""
        origin = self.origins.line
        line = origin(diagnosis.path, diagnosis.line)
        route = self.origins.route(diagnosis.passage.route)
        return dataclasses.replace(
            diagnosis,
            path=self.origins.path(diagnosis.path),
            line=line,
            end_line=max(line, origin(diagnosis.path, diagnosis.end_line)),
            passage=dataclasses.replace(diagnosis.passage, route=route),
            hidden_by=tuple(
                Span(
                    self.origins.path(span.path),
                    *sorted(origin(span.path, end) for end in (span.first, span.last)),
                )
                for span in diagnosis.hidden_by
            ),
        )


def _uncertainty(diagnosis: Diagnosis) -> tuple[bool, int]:
    return diagnosis.passage.speculative, _CONFIDENCE.index(diagnosis.passage.confidence)


class _Matcher:
    """Finds a hazard's entry. A fix may have moved it or renamed what holds it, but hardly both."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._index: dict[object, list[Entry]] = defaultdict(list)
        for entry in sorted(entries, key=_line):
            for key in _index_keys(entry.first):
                self._index[key].append(entry)

    def same_hazard(self, diagnosis: Diagnosis) -> Entry | None:
        def likeness(entry: Entry) -> tuple[int, bool, int]:
            first = entry.first
            same_name = _name(first) == _name(diagnosis)
            signs = (
                2 * (first.line == diagnosis.line)
                + 2 * (first.symbol == diagnosis.symbol)
                + (same_name and first.line <= diagnosis.line <= first.end_line)
                + same_name
            )
            return signs, first.problem == diagnosis.problem, -abs(first.line - diagnosis.line)

        on_line, *namesakes = (self._index.get(key, []) for key in _index_keys(diagnosis))
        candidates = list(on_line)
        for entries in namesakes:
            after = bisect_right(entries, diagnosis.line, key=_line)
            candidates += entries[max(after - 1, 0) : after + 1]
        best = max(candidates, key=likeness, default=None)
        return best if best is not None and likeness(best)[0] >= 2 else None


def _index_keys(diagnosis: Diagnosis) -> list[object]:
    parts = (diagnosis.line, diagnosis.symbol, f".{_name(diagnosis)}")
    return [(diagnosis.path, diagnosis.rule, part) for part in parts]


def _name(diagnosis: Diagnosis) -> str:
    return diagnosis.symbol.rpartition(".")[2]


def _line(entry: Entry) -> int:
    return entry.first.line
