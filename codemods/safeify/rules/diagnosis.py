"""What a rule returns: a hazard, with a fix or the reason why there is none."""

from __future__ import annotations

from dataclasses import dataclass

from safeify.analysis.model import Passage
from safeify.rewrite.edits import Edit


@dataclass(frozen=True, eq=False)
class Fix:
    """Edits that are applied together or not at all. Several diagnoses may share one fix.

    Fixes that overlap, or that make the same claim (such as one class's `__getstate__`), are not
    applied in the same round: the later one is planned again on the rewritten text.
    """

    summary: str  # an imperative sentence: "Hoist it to module level as `_collate`."
    edits: tuple[Edit, ...]
    claims: frozenset[str] = frozenset()
    # None for a safe fix. For an unsafe one, a clause with the one thing that could not be shown:
    # "`register` may read the function's name".
    doubt: str | None = None


@dataclass(frozen=True)
class Refusal:
    """Why there is no fix: a harm is seen, or there is no edit to make."""

    reason: str  # a clause that names what is in the way: "`width` is rebound on line 12"
    advice: str  # an imperative clause: "pass it as an argument"


class Refused(Exception):
    """Ends the planning of a fix, with the reason."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(reason)
        self.refusal = Refusal(reason, advice)


@dataclass(frozen=True)
class Span:
    path: str
    first: int
    last: int


@dataclass(frozen=True)
class Diagnosis:
    rule: str
    path: str
    line: int
    end_line: int
    symbol: str
    problem: str  # one sentence
    error: str  # the exception's text, or the symptom of a silent fault
    passage: Passage
    remedy: Fix | Refusal
    # For a silent fault: the code whose loud failures keep it from giving a wrong answer.
    # Fixes to what is sent there are withheld.
    hidden_by: tuple[Span, ...] = ()
