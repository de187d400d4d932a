"""Reads which tests failed from pytest's or unittest's report.

A suite with one old failure exits with 1 whatever a fix does to its other tests.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

_PYTEST_TOTALS = re.compile(
    r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in \d+\.\d+s\b", re.MULTILINE
)
_PYTEST_COUNT = re.compile(r"(\d+) (passed|failed|error)")
_PYTEST_FAILED = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::.+?)?)(?: - .*)?$", re.MULTILINE)
_UNITTEST_RAN = re.compile(r"^Ran (\d+) tests? in \d", re.MULTILINE)
_UNITTEST_FAILED = re.compile(r"^={70}\n(?:FAIL|ERROR): (\S+ \(\S+\))", re.MULTILINE)


@dataclass(frozen=True)
class SuiteResult:
    passed: int
    ran: int  # those that passed or failed
    errors: int  # pytest's: each may be a further test, or the teardown of one that ran
    failed: tuple[str, ...]  # the names of failures and errors, sorted

    def harm_since(self, earlier: SuiteResult) -> str | None:
        """A clause on the tests that passed in an earlier run and do not now, if there are any."""
        has_fewer = self.passed < earlier.passed
        # A test that the earlier run did not get to had not passed.
        got_further = self.ran > earlier.ran + earlier.errors
        if not earlier.passed or (got_further and not has_fewer):
            return None
        if broken := [name for name in self.failed if name not in earlier.failed]:
            return f"`{broken[0]}` failed, which had passed"
        fell = f"the number of passing tests fell from {earlier.passed} to {self.passed}"
        return fell if has_fewer else None


def read_suite(printed: str) -> SuiteResult | None:
    """None unless a test runner got as far as its totals."""
    text = "\n".join(printed.splitlines())
    counts = Counter[str]()
    for number, word in _PYTEST_COUNT.findall(" ".join(_PYTEST_TOTALS.findall(text))):
        counts[word] += int(number)
    failed = set(_UNITTEST_FAILED.findall(text))
    if totals := _UNITTEST_RAN.findall(text):
        ran = sum(map(int, totals))
        failures = min(len(failed), ran)  # A failed `setUpClass` is named, and is no test.
        counts.update(passed=ran - failures, failed=failures)
    if not counts:
        return None
    names = tuple(sorted(failed.union(_PYTEST_FAILED.findall(text))))
    return SuiteResult(
        counts["passed"], counts["passed"] + counts["failed"], counts["error"], names
    )
