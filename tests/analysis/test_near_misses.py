"""Routes that are false, each beside a twin that differs in one place and is true."""

from pathlib import Path

from safeify import pipeline
from support.cases import cases


def findings(project):
    assert not project.unreadable
    outcome = pipeline.run(project, check_only=True)
    assert not outcome.failures, outcome.failures[0].traceback
    return outcome.findings


def hazards(project):
    assert not project.unreadable
    found = project.crossings
    names = [sent.definition.name for sent in found.definitions + found.unimportable]
    names += [held.attribute for cls in found.classes for held in cls.holdings]
    names += [loose.resource.entry.kind for loose in found.loose]
    names += [start.name for start in found.starts if "Trainer" in start.name]
    return sorted(set(names))


@cases(Path(__file__).with_name("near_misses.txt"))
def test_only_the_twin_is_reported(case, tmp_path):
    assert not findings(case.twin(0).project(tmp_path / "false"))
    assert findings(case.twin(1).project(tmp_path / "true"))


@cases(Path(__file__).with_name("pairs.txt"))
def test_only_the_twin_crosses(case, tmp_path):
    assert hazards(case.twin(0).project(tmp_path / "false")) == []
    assert hazards(case.twin(1).project(tmp_path / "true")) == [case.extra["finds"]]
