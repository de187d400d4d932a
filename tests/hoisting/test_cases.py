"""The small programs in this folder's text files."""

from pathlib import Path

from support.cases import cases


@cases(*sorted(Path(__file__).parent.glob("*.txt")))
def test_case(case, tmp_path):
    case.check(tmp_path)
