from pathlib import Path

from support import rewrite
from support.cases import cases


@cases(Path(__file__).with_name("handovers.txt"), Path(__file__).with_name("guards.txt"))
def test_program(case, tmp_path):
    result = case.check(tmp_path)
    if all(finding.fixed for finding in result.findings):
        assert rewrite(tmp_path).findings == []
