from pathlib import Path

from support.cases import cases


@cases(Path(__file__).with_name("grades.txt"))
def test_grades(case, tmp_path):
    case.check(tmp_path)
