"""Many short ways for a nested function to reach a worker, and near misses that do not."""

from pathlib import Path

from support.cases import cases


@cases(Path(__file__).with_name("reported_shapes.txt"))
def test_shape(case, tmp_path):
    project = case.project(tmp_path)
    assert not project.unreadable
    found = [sent for sent in project.crossings.definitions if sent.definition.name == "bad"]
    is_sent = not case.title.startswith("no_")
    assert [sent.passage.speculative for sent in found] == [False] * is_sent
