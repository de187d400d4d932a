"""Follows each hazard from round to round, and turns it into a finding."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from safeify.findings import Finding
from safeify.pipeline.origins import Origins
from safeify.rules.diagnosis import Diagnosis, Fix, Refusal, Span

_CONFIDENCE = ("observed", "certain", "likely")


@dataclass(eq=False)
class Entry:
    """One hazard."""

    first: Diagnosis  # as first seen, placed in the original text
    open: list[Fix | Refusal] = field(default_factory=list)  # its remedies in the latest round
    applied: list[Fix] = field(default_factory=list)
    refusal: Refusal | None = None  # set when its fix was tried, and failed

    @property
    def key(self) -> tuple[str, int, str, str, str]:
        first = self.first
        return first.path, first.line, first.rule, first.symbol, first.problem

    def finding(self, unsafe_fixes: bool) -> Finding:
        first = self.first
        if self.open:
            refusals = (remedy for remedy in self.open if isinstance(remedy, Refusal))
            remedy = self.refusal or next(refusals, None) or _least_safe(self.open)
        else:
            remedy = _least_safe(self.applied or [Fix("Another fix cures it.", ())])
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
            fixable=isinstance(remedy, Fix) and (not doubt or unsafe_fixes or not self.open),
            fixed=not self.open,
            confidence=first.passage.confidence,
            route=first.passage.route,
            safety=("unsafe" if doubt else "safe") if isinstance(remedy, Fix) else None,
            doubt=doubt,
        )


def _least_safe(remedies: Sequence[Fix | Refusal]) -> Fix | Refusal:
    return next((each for each in remedies if isinstance(each, Fix) and each.doubt), remedies[0])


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
        self.origins = Origins()

    def post(self, diagnoses: list[Diagnosis]) -> dict[Fix, list[Entry]]:
        """Record a round. Returns its fixes, in the rules' order, with the hazards they cure."""
        known: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in self.entries:
            if entry.open:
                known[entry.first.path, entry.first.rule].append(entry)
            entry.open = []
        new: dict[object, Entry] = {}
        fixes: dict[Fix, list[Entry]] = defaultdict(list)
        for diagnosis in map(self.placed, diagnoses):
            match = _same_hazard(diagnosis, known[diagnosis.path, diagnosis.rule])
            entry = match or Entry(diagnosis)
            if match is None:
                entry = new.setdefault(entry.key, entry)
                entry.first = min(entry.first, diagnosis, key=_doubt)
            entry.open.append(diagnosis.remedy)
            if isinstance(diagnosis.remedy, Fix) and entry not in fixes[diagnosis.remedy]:
                fixes[diagnosis.remedy].append(entry)
        self.entries.extend(new.values())
        return fixes

    def placed(self, diagnosis: Diagnosis) -> Diagnosis:
        origin = self.origins.line
        line = origin(diagnosis.path, diagnosis.line)
        route = tuple(
            dataclasses.replace(step, line=origin(step.path, step.line))
            for step in diagnosis.passage.route
        )
        return dataclasses.replace(
            diagnosis,
            line=line,
            end_line=max(line, origin(diagnosis.path, diagnosis.end_line)),
            passage=dataclasses.replace(diagnosis.passage, route=route),
            hidden_by=tuple(
                Span(span.path, origin(span.path, span.first), origin(span.path, span.last))
                for span in diagnosis.hidden_by
            ),
        )


def _doubt(diagnosis: Diagnosis) -> tuple[bool, int]:
    return diagnosis.passage.speculative, _CONFIDENCE.index(diagnosis.passage.confidence)


def _same_hazard(diagnosis: Diagnosis, entries: list[Entry]) -> Entry | None:
    """A fix nearby may have moved it, or renamed the function around it, but hardly both."""

    def likeness(entry: Entry) -> tuple[int, bool, int]:
        first = entry.first
        same_name = first.symbol.rpartition(".")[2] == diagnosis.symbol.rpartition(".")[2]
        signs = (
            2 * (first.line == diagnosis.line)
            + 2 * (first.symbol == diagnosis.symbol)
            + (same_name and first.line <= diagnosis.line <= first.end_line)
            + same_name
        )
        return signs, first.problem == diagnosis.problem, -abs(first.line - diagnosis.line)

    best = max(entries, key=likeness, default=None)
    return best if best is not None and likeness(best)[0] >= 2 else None
