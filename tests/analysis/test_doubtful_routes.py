"""A doubtful route is no finding, and is not passed over in silence either."""

from pathlib import Path

from safeify import pipeline
from support.cases import cases


@cases(Path(__file__).with_name("doubtful.txt"))
def test_the_doubtful_twin_is_only_listed(case, tmp_path):
    doubtful = pipeline.run(case.twin(0).project(tmp_path / "doubtful"), check_only=True)
    assert not doubtful.findings
    assert [f"{each.path}:{each.line}" for each in doubtful.unexamined] == [case.unexamined]
    case.assert_says(doubtful.unexamined[0].reason)
    assert pipeline.run(case.twin(1).project(tmp_path / "sure"), check_only=True).findings
