"""The cache never changes a result."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from safeify.cli import main
from support import write_files

NAMES = ["steps", "jobs", "tools", "extra"]
CONTENTS = [
    "def make():\n    return lambda: 1\n",
    "def make():\n    return lambda: 2\n",
    "def make():\n    return len(())\n ",
    "def make():\n    def step():\n        pass\n    return step\n",
    "def make(:\n",
    *(f"from {name} import make\n" for name in NAMES),
    *(f"import pickle, {name}\npickle.dumps({name}.make())\n" for name in NAMES),
]
PROJECT = {"setup.py": "", "steps.py": CONTENTS[0], "jobs.py": CONTENTS[-4]}
GOLDEN = sorted((Path(__file__).parents[2] / "golden").glob("*/*/before"))
CHECK = ["--check", "--format=json", "--jobs=1"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    write_files(tmp_path, PROJECT)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*options):
    result = CliRunner().invoke(main, [*CHECK, *options])
    return result.exit_code, json.loads(result.stdout)["findings"]


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_renames_and_deletions(root, seed):
    chance = random.Random(seed)
    seen = set()
    for _ in range(40):
        file, other = (root / f"{name}.py" for name in chance.sample(NAMES, 2))
        action = chance.choice(["edit"] * 5 + ["rename", "delete", "nothing"])
        if action == "edit":
            file.write_text(chance.choice(CONTENTS))
        elif action == "rename" and file.exists():
            file.replace(other)
        elif action == "delete":
            file.unlink(missing_ok=True)
        options = chance.choice([(), (), ("--everywhere",), ("--ignore=lambda",), ("setup.py",)])
        cached = run(*options)
        assert cached == run("--no-cache", *options)
        seen.add(str(cached))
    assert len(seen) > 3


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_cache_is_rebuilt(root, kept):
    expected = run()
    files = {file: file.read_bytes() for file in (root / ".safeify_cache").glob("[!.]*")}
    assert len(files) == 3
    for file, whole in files.items():
        file.write_bytes(whole[: int(len(whole) * kept)])
    assert run() == expected
    assert [len(file.read_bytes()) for file in files] == list(map(len, files.values()))


def test_an_unchanged_project_is_not_analysed_again(root, monkeypatch):
    expected = run()
    monkeypatch.delattr("safeify.analysis.project.load_project")
    assert run() == expected
    assert expected[1]


def test_a_check_does_not_stand_in_for_a_rewrite(root):
    run()
    assert CliRunner().invoke(main, ["--jobs=1"]).exit_code == 0
    assert run() == (0, [])


def test_two_runs_at_once(root):
    command = [sys.executable, "-m", "safeify", *CHECK]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    outputs = [json.loads(process.communicate()[0])["findings"] for process in runs]
    assert outputs[0] == outputs[1] == run()[1] == run("--no-cache")[1] != []


@pytest.mark.parametrize("case", random.Random(0).sample(GOLDEN, 8), ids=lambda c: c.parent.name)
def test_a_golden_case_as_its_files_are_fixed_one_by_one(case, tmp_path, monkeypatch):
    shutil.copytree(case, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    after = case.with_name("after")
    assert run() == run("--no-cache")
    for file in sorted(after.rglob("*.py")):
        shutil.copy(file, tmp_path / file.relative_to(after))
        assert run() == run("--no-cache", "--jobs=2")
