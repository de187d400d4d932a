"""Compares what a run printed with what the reference runs printed alike."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import and_

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
# Two runs under fork can agree on these by chance, or because both are under fork.
_INCIDENTAL = re.compile(
    r"\d+(?:\.\d+)? ?(?:[mnuµ]?s|secs?|seconds?|mins?|minutes?|\w+/s|s/\w+)\b"  # a time or a rate
    r"|\b\d+:\d\d(?::\d\d(?:[.,]\d+)?)?\b"  # a clock
    r"|\b0x[0-9a-f]{9,}\b"  # an address
    r"|forkserver|fork|spawn|__(?:mp_)?main__"
    r"|(?<=\.py)(?::|\W{1,3}line\W{1,2})\d+",  # a line of the source, which a fix moves
    re.IGNORECASE,
)
_ABOUT_TIME = re.compile(
    r"\b((?:time|elapsed|took|duration|speed|eta)\b\D{0,20})\d+(?:\.\d+)?", re.IGNORECASE
)
# Standard error is not compared, also where pytest repeats it or its log, under a test's name.
_CAPTURED = r"^-+ Captured (?:stderr|log) \w+ -+$(?:\n(?![-_=]+ .* [-_=]+$).*)*|^_+ \S+ _+$"
# Nor are pytest's warnings, or a table of coverage: they describe the source.
_WARNINGS = r"^=+ warnings summary.*(?:\n(?!-- Docs: |=+ ).*)*(?:\n-- Docs: .*)?|, \d+ warnings?\b"
_COVERAGE = r"^Name +Stmts +Miss.*(?:\n(?:-+$|\S+ +\d+ +\d+ .*))*"
_NOT_COMPARED = re.compile("|".join([_CAPTURED, _WARNINGS, _COVERAGE]), re.MULTILINE)
# Its length depends on the words that it surrounds.
_RULE = re.compile(r"(?<=={3})=+")
_LONGEST_QUOTE = 60


class Output:
    def __init__(self, text: str, is_whole: bool) -> None:
        self.is_whole = is_whole  # false if the run was stopped
        own = _NOT_COMPARED.sub("", "\n".join(text.splitlines()))
        printed = [line.rstrip() for line in own.split("\n") if line.strip()]
        self.lines = list(map(_masked, printed))
        self._as_printed = dict(zip(self.lines, printed, strict=True))

    def quote(self, line: str) -> str:
        text = self._as_printed[line].strip()
        return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


def _masked(line: str) -> str:
    return _ABOUT_TIME.sub(r"\1#", _INCIDENTAL.sub("#", _RULE.sub("", line)))


def steady_lines(references: Sequence[Output]) -> Counter[str]:
    """The lines that every reference printed, with how often."""
    return reduce(and_, map(Counter, _comparable(references)))


def _comparable(references: Sequence[Output]) -> list[list[str]]:
    """The lines of each, as far as all of them got."""
    samples = [each.lines for each in references]
    if all(each.is_whole for each in references):
        return samples
    return [lines[: min(map(len, samples))] for lines in samples]


def missing_line(references: Sequence[Output], output: Output) -> str | None:
    """A clause about a line that every reference printed and this run did not, if there is one.

    Order does not count, since workers race. Nor do more lines, since a fresh worker repeats
    what its modules print as they are imported.
    """
    first = references[0]
    samples, steady = _comparable(references), steady_lines(references)
    lacking = steady - Counter(output.lines)
    known = {line for each in references for line in each.lines}
    novel = [line for line in output.lines if line not in known]
    varying = {_shape(line) for lines in samples for line in lines if line not in steady}
    in_its_place = {_shape(line): line for line in reversed(novel) if _shape(line) not in varying}
    reached = len(samples[0]) if output.is_whole else _progress(samples[0], output)
    for index, line in enumerate(samples[0]):
        if line in lacking and (index < reached or _shape(line) in in_its_place):
            other = in_its_place.get(_shape(line)) or (novel[0] if novel and not varying else None)
            if other:
                return f"it printed {output.quote(other)} in place of {first.quote(line)}"
            return f"it did not print {first.quote(line)}"
    return None


def other_difference(references: Sequence[Output], output: Output) -> str | None:
    """A clause about more lines or another order, if the references were the very same."""
    expected = references[0].lines
    if not all(each.is_whole and each.lines == expected for each in references):
        return None
    if not output.is_whole or output.lines == expected:
        return None
    if extra := Counter(output.lines) - Counter(expected):
        return f"it also printed {output.quote(next(iter(extra)))}"
    return "it printed its lines in another order"


def _progress(reference: Sequence[str], output: Output) -> int:
    """How many of the reference's lines come before the last one that a stopped run reached."""
    counts, printed = Counter(reference), set(output.lines)
    reached = (i for i, line in enumerate(reference) if counts[line] == 1 and line in printed)
    return max(reached, default=0)


def _shape(line: str) -> str:
    return _NUMBER.sub("#", line)
