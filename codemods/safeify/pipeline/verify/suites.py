"""Reads which tests failed from pytest's or unittest's report.

A suite with one old failure exits with 1 whatever a fix does to its other tests.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

_PYTEST_TOTALS = re.compile(
    r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in \d+\.\d+s\b", re.MULTILINE
)
_PYTEST_RAN = re.compile(r"(\d+) (?:passed|failed|error)")
_PYTEST_FAILED = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::.+?)?)(?: - .*)?$", re.MULTILINE)
_UNITTEST_RAN = re.compile(r"^Ran (\d+) tests? in \d", re.MULTILINE)
_UNITTEST_FAILED = re.compile(r"^={70}\n(?:FAIL|ERROR): (\S+ \(\S+\))", re.MULTILINE)


@dataclass(frozen=True)
class SuiteResult:
    ran: int
    failed: tuple[str, ...]  # their names, sorted

    def broken_since(self, earlier: SuiteResult) -> list[str]:
        """The tests that fail now and did not. There are none if the earlier run ended sooner."""
        if self.ran > earlier.ran:
            return []
        return [name for name in self.failed if name not in earlier.failed]


def read_suite(printed: str) -> SuiteResult | None:
    """None unless a test runner got as far as its totals."""
    text = "\n".join(printed.splitlines())
    counts = _PYTEST_RAN.findall(" ".join(_PYTEST_TOTALS.findall(text)))
    counts += _UNITTEST_RAN.findall(text)
    failed = {*_PYTEST_FAILED.findall(text), *_UNITTEST_FAILED.findall(text)}
    return SuiteResult(sum(map(int, counts)), tuple(sorted(failed))) if counts else None
