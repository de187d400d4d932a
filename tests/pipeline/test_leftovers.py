import sys

import pytest

from safeify.evidence.running import Unattended, run_traced
from safeify.pipeline.verify.leftovers import Leftovers
from support import write_files


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("os.makedirs('a/b'); open('a/b/c', 'w'); open('old', 'a')", ["a"]),
        ("open('staged', 'w').close(); os.rename('staged', 'new')", ["new"]),
        ("open('../outside', 'w')", []),
        ("open('packed', 'w'); os.remove('old')", []),
        ("os.mkdir('done'); os.rename('old', 'done/old')", []),
    ],
)
def test_only_what_a_run_added_may_be_set_aside(tmp_path, monkeypatch, code, expected):
    root = tmp_path / "project"
    write_files(root, {"main.py": f"import os\n{code}", "old": "data"})
    monkeypatch.chdir(root)
    with (tmp_path / "log").open("wb") as log:
        unattended = Unattended("spawn", log, log, lambda *_: False, ("record-files",))
        run = run_traced(f'"{sys.executable}" main.py', unattended=unattended)
    assert run.status == 0
    assert Leftovers(root).set_aside(run, tmp_path / "log") == bool(expected)
    assert [path.name for path in tmp_path.glob("log.files/*")] == expected
