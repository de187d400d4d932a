"""What `--verify` makes of a run's output."""

import pytest

from safeify.pipeline.verify.output import Output, missing_line, other_difference
from safeify.pipeline.verify.suites import SuiteResult, read_suite

PYTEST = """\
tests/test_a.py ..                                                       [100%]

=============================== warnings summary ===============================
tests/test_a.py::test_one
  /project/a.py:{line}: DeprecationWarning: old
    {call}()

-- Docs: https://docs.pytest.org/en/stable/how-to/capture-warnings.html
Name      Stmts   Miss  Cover
-----------------------------
a.py         {line}      1    90%
TOTAL        {line}      1    90%
{totals}
"""
BEFORE = PYTEST.format(line=12, call="work", totals="===== 2 passed, 1 warning in 9.50s =====")


def difference(before, after):
    references, output = [Output(before, is_whole=True)] * 2, Output(after, is_whole=True)
    return missing_line(references, output) or other_difference(references, output)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("INFO train.py:12 loss 0.5", "INFO train.py:15 loss 0.5"),
        ("train.py[line:12] loss 0.5", "train.py[line:15] loss 0.5"),
        ('File "train.py", line 12, in main', 'File "train.py", line 15, in main'),
        (BEFORE, PYTEST.format(line=15, call="_work", totals="==== 2 passed in 10.25s =======")),
    ],
)
def test_what_describes_the_source_is_not_compared(before, after):
    assert difference(before, after) is None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("INFO train.py:12 loss 0.5", "INFO train.py:15 loss 0.7"),
        ("train.py: 12 rows", "train.py: 15 rows"),
        ("train.py 12", "train.py 15"),
        (BEFORE, BEFORE.replace("2 passed", "1 passed, 1 skipped")),
    ],
)
def test_what_stands_beside_it_is(before, after):
    assert "in place of" in difference(before, after)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("3 passed in 0.10s", SuiteResult(3, 3, 0, ())),
        (
            "FAILED a.py::test[x y] - assert 1 == 2\r\nERROR b.py\r\n"
            "=== 1 failed, 4 passed, 2 skipped, 1 error in 65.20s (0:01:05) ===\r\n",
            SuiteResult(4, 5, 1, ("a.py::test[x y]", "b.py")),
        ),
        (
            f"{'=' * 70}\nFAIL: test_a (m.Case.test_a)\n\nRan 2 tests in 0.001s\n",
            SuiteResult(1, 2, 0, ("test_a (m.Case.test_a)",)),
        ),
        ("ERROR train.py - no data\n12 rows in 0.50s", None),
    ],
)
def test_a_test_runners_report_is_read(printed, expected):
    assert read_suite(printed) == expected


def report(totals, failed):
    return read_suite("".join(f"FAILED t.py::{name}\n" for name in failed) + f"{totals} in 0.10s")


BROKEN = "`t.py::c` failed, which had passed"


@pytest.mark.parametrize(
    ("before", "after", "harm"),
    [
        (("1 failed, 2 passed", "a"), ("1 failed, 2 passed", "a"), None),
        (("1 failed, 2 passed", "a"), ("2 failed, 1 passed", "ac"), BROKEN),
        # The error of a teardown is counted beside its test.
        (("1 failed, 2 passed", "a"), ("2 failed, 1 passed, 1 error", "ac"), BROKEN),
        (("1 failed, 2 passed", "a"), ("1 failed, 2 passed, 1 error", "ac"), BROKEN),
        # One test is mended, and another broken.
        (("2 passed, 1 error", "a"), ("1 failed, 2 passed", "c"), BROKEN),
        (("1 failed, 2 passed", "a"), ("3 failed, 1 passed", "acd"), BROKEN),
        (
            ("1 failed, 2 passed", ""),
            ("2 failed, 1 passed", ""),
            "the number of passing tests fell from 2 to 1",
        ),
        # The earlier run ended at its first failure, or as it collected the tests.
        (("1 failed, 1 passed", "a"), ("1 failed, 2 passed", "c"), None),
        (("1 error", "a"), ("1 failed", "c"), None),
    ],
)
def test_only_a_test_that_had_passed_is_broken(before, after, harm):
    assert report(*after).harm_since(report(*before)) == harm
