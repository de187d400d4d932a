"""Which differences in what a program prints count for `--verify`."""

import pytest

from safeify.pipeline.verify.output import Output, missing_line, other_difference

REPORT = "__ test_a __;-- Captured log call --;DEBUG a;-- Captured stdout call --;5;== 1 passed =="


def output(text):
    """Lines are parted by `;`. A run that ends in `...` was stopped."""
    return Output(text.removesuffix("...").replace(";", "\n"), is_whole=not text.endswith("..."))


@pytest.mark.parametrize(
    ("first", "second", "now", "difference"),
    [
        ("a;b", "a;b", "b;a;a", None),
        ("a;a", "a;a", "a", "it did not print `a`"),
        ("pid 1;ok", "pid 2;ok", "pid 3;ok", None),
        ("3 passed in 0.1s", "3 passed in 0.1s", "3 passed in 2.5s", None),
        ("loss 5 time: 1", "loss 5 time: 2", "loss 6 time: 1", "it printed `loss 6 time: 1` in"),
        ("ForkPoolWorker-1", "ForkPoolWorker-1", "SpawnPoolWorker-1", None),
        (REPORT, REPORT, "-- Captured stdout call --;5;== 1 passed ==", None),
        (REPORT, REPORT, "-- Captured stdout call --;== 1 passed ==", "it did not print `5`"),
        ("n 1;n 2;n 3...", "n 1;n 2...", "n 1...", None),
        ("n 1;n 2...", "n 1;n 2;n 3...", "n 1;n 2;n 3;n 4...", None),
        ("a;b;c", "a;b;c", "a;c...", "it did not print `b`"),
        ("n 1;n 2...", "n 1;n 2...", "n 7...", "it printed `n 7` in place of `n 1`"),
    ],
)
def test_what_was_printed_twice_must_be_printed_again(first, second, now, difference):
    found = missing_line([output(first), output(second)], output(now))
    assert found is None if difference is None else found.startswith(difference)


def test_more_lines_and_their_order_count_only_against_identical_references():
    same, varying = [output("a;b")] * 2, [output("a;b"), output("b;a")]
    assert other_difference(same, output("a;b;c")) == "it also printed `c`"
    assert "order" in other_difference(same, output("b;a"))
    assert other_difference(varying, output("b;a;c")) is None
