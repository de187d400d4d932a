"""After edits that touch nothing that a run read, its result is kept, and is the right one."""

import json
import random
import shutil
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from safeify.analysis import project
from safeify.cli import main
from support import write_files

ROOT = Path(__file__).parents[2]
GOLDEN = sorted(ROOT.glob("golden/*/*/after")) + sorted(ROOT.glob("golden/*/*/before"))
PROJECT = {
    "setup.py": "",
    "steps.py": "def make():\n    return lambda: 1\n",
    "main.py": """
        import multiprocessing
        import jobs

        if __name__ == "__main__":
            multiprocessing.Pool().map(jobs.work, [jobs.Job()])
    """,
    "jobs.py": """
        import steps

        SCALE = 1

        def report(rows):
            total = len(rows)
            return total

        class Job:
            def __init__(self):
                size = 3
                self.step = steps.make()

            def describe(self):
                text = "job"
                return text

        def work(job):
            return job.step() * SCALE
    """,
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs a check, and gives its JSON and whether the project was analysed for it."""
    monkeypatch.chdir(tmp_path)
    load, loads = project.load_project, []
    monkeypatch.setattr(project, "load_project", lambda *a, **k: loads.append(1) or load(*a, **k))

    def run(*options):
        loads.clear()
        result = CliRunner().invoke(main, ["--check", "--format=json", "--jobs=1", *options])
        return json.loads(result.stdout), bool(loads)

    return run


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("import steps", "# Jobs.\n\nimport steps", True),
        ("total = len(rows)", "rows = sorted(rows)\n    total = len(rows) + 1", True),
        ("return total", "if total:\n        print(total)\n    return rows", True),
        ("def report(rows):", "def report(rows, more):", False),
        ("self.step = steps.make()", "self.step = None", False),
        ("size = 3", "self.hook = lambda: 1", False),
        ('text = "job"', 'self.log = open("log")\n        text = "job"', False),
        ("total = len(rows)", "global SCALE\n    SCALE = total = 2", False),
        ("total = len(rows)", "total = rows.step = print", False),
        ("total = len(rows)", "total = steps.make(rows) or work(rows)", False),
        ("total = len(rows)", "import pickle\n    total = 1", False),
        ("total = len(rows)", "total = len(rows)  # safeify: ignore[lamda]", False),
        ("total = len(rows)", "total = len(rows", False),
    ],
)
def test_one_edit(tmp_path, check, old, new, is_kept):
    write_files(tmp_path, PROJECT)
    assert [step["path"] for step in check()[0]["findings"][0]["route"]].count("jobs.py")
    text = textwrap.dedent(PROJECT["jobs.py"]).lstrip("\n")
    assert old in text
    (tmp_path / "jobs.py").write_text(text.replace(old, new))
    assert check() == (check("--no-cache")[0], not is_kept)


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("count = 1", "count = 2", True),
        ("count = 1", "count = 1  # once\n        # and no more", True),
        ("count = 1", "step = None", False),
        ("count = 1", "return None", False),
        ("def make(", "def spare(rows):\n    return 1\ndef make(", True),
        ("def other():", "def other(size):", True),
        ("def other():", "def make(step):", False),
        ("def make(step):", "def make(step, more=1):", False),
        ("def make(", "def spare(pool):\n    pool.map(make, [])\ndef make(", False),
    ],
)
def test_an_edit_to_a_file_that_was_not_parsed(tmp_path, check, old, new, is_kept):
    steps = "def make(step):\n    if step:\n        count = 1\n        step = 0\n    return step\n"
    steps += "def other():\n    pass\n"
    sender = """
        import multiprocessing, steps
        def send():
            multiprocessing.Pool().map(print, [steps.make(print)])
    """
    write_files(tmp_path, {"setup.py": "", "steps.py": steps, "main.py": sender})
    check()
    write_files(tmp_path, {"steps.py": steps.replace(old, new)})
    assert check() == (check("--no-cache")[0], not is_kept)


def test_a_new_field_is_read(tmp_path, check):
    job = "import dataclasses\n@dataclasses.dataclass\nclass Job:\n    name: str\n"
    sender = """
        import multiprocessing, threading, jobs
        def send():
            multiprocessing.Pool().map(print, [jobs.Job("a", threading.Lock())])
    """
    write_files(tmp_path, {"setup.py": "", "jobs.py": job, "main.py": sender})
    assert not check()[0]["findings"]
    write_files(tmp_path, {"jobs.py": job + "    guard: object\n"})
    assert check()[0]["findings"]


def test_random_edits_to_the_golden_cases(tmp_path, check, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from edits import edited

    chance, kept = random.Random(0), 0
    for number, case in enumerate(chance.sample(GOLDEN, 25)):
        tree = shutil.copytree(case, tmp_path / str(number))
        (tree / "setup.py").touch()
        monkeypatch.chdir(tree)
        # Golden cases have little code that nothing runs, so some is added.
        for file in sorted(tree.rglob("*.py")):
            spare = b"\n\ndef spare(rows):\n    first = rows[0]\n    last = 1\n    return rows\n"
            file.write_bytes(file.read_bytes() + spare)
        check()
        for file in chance.choices(sorted(tree.rglob("*.py")), k=6):
            if text := edited(file.read_text(encoding="utf-8"), chance):
                file.write_text(text, encoding="utf-8")
                result, was_analysed = check()
                kept += not was_analysed
                assert was_analysed or result == check("--no-cache")[0]
    assert kept > 10
