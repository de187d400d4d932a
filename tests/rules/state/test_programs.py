"""Whole programs, which are rewritten and then run."""

from pathlib import Path

from support.cases import cases


@cases(*sorted(Path(__file__).with_name("programs").glob("*.txt")))
def test_program(case, tmp_path):
    case.check(tmp_path)
