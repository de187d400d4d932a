"""What a run tells its user: findings, and the routes that justify them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Confidence = Literal["observed", "certain", "likely"]
Safety = Literal["safe", "unsafe"]
FindingKey = tuple[str, int, str, str]  # path, line, rule and symbol

SYNTAX_ERROR = "syntax-error"
RULE_NAMES = (
    "local-function",
    "lambda",
    "local-class",
    "eager-handle",
    "shared-handle",
    "unpicklable-state",
    "getattr-recursion",
    "unpicklable-exception",
    "main-guard",
    "worker-global",
    "not-importable",
    SYNTAX_ERROR,
)
# The symbol of a `main-guard` finding for a request for fork: the method's name, as logs give it.
PINNED_FORK = "fork"


@dataclass(frozen=True)
class Step:
    """One hop of a route. Paths are POSIX and relative to the project's root."""

    path: str
    line: int
    note: str
    cell: int | None = None  # as in `Finding`


Route = tuple[Step, ...]


@dataclass(frozen=True)
class Finding:
    """One hazard, placed in the file as it was before the run."""

    rule: str
    path: str
    line: int
    end_line: int
    symbol: str
    problem: str  # what is wrong, in one sentence
    error: str  # what the user would see without the fix; may be empty
    remedy: str  # what the fix does; without a fix, why not and what a person can do
    fixable: bool  # this run's options would apply a fix
    fixed: bool
    confidence: Confidence
    route: Route
    safety: Safety | None = None  # the grade of its fix; None without one
    doubt: str | None = None  # for an unsafe fix, what could not be shown; `remedy` says it too
    cell: int | None = None  # in a notebook, counted from 1; `line` is then inside that cell

    @property
    def key(self) -> FindingKey:
        return self.path, self.line, self.rule, self.symbol

    @property
    def is_pinned_fork(self) -> bool:
        """Whether it is about code that asks for fork by name, and not about a missing guard."""
        return self.rule == "main-guard" and self.symbol == PINNED_FORK

    @property
    def message(self) -> str:
        return f"{self.problem} {self.remedy}".strip()

    @classmethod
    def unreadable(cls, path: str, line: int, problem: str, remedy: str = "") -> Finding:
        """The `syntax-error` finding for a file or folder that is left out."""
        return cls(
            SYNTAX_ERROR,
            path,
            line=line,
            end_line=line,
            symbol="<module>",
            problem=problem,
            error="",
            remedy=remedy,
            fixable=False,
            fixed=False,
            confidence="certain",
            route=(),
        )


@dataclass(frozen=True, order=True)
class Unexamined:
    """A place where a finding may hide, because a search did not finish there."""

    path: str
    line: int
    reason: str  # a clause: "`jobs` comes from code that is not in the project"
    cell: int | None = None


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, and that is no finding."""

    path: str
    line: int
    message: str
    cell: int | None = None
