"""Windows, macOS and containers. `make test-wine` runs those for Windows on Linux."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from safeify.sources import filesystem, walking
from support import write_files
from support.samples import FIXABLE

windows = pytest.mark.skipif(os.name != "nt", reason="needs Windows")
FILES = ["main.py", "src/old/a.py", "vendor/a.py", "vendor/b.py"]


def rewritten(root, *args):
    """Runs the command in a process of its own, since click expands only `sys.argv`."""
    ran = subprocess.run([sys.executable, "-m", "safeify", *args], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return [path for path in FILES if (root / path).read_text() != FIXABLE]


def reported(safeify, *args):
    return [finding["path"] for finding in safeify("--check", "--format=json", *args).findings]


@pytest.fixture
def root(project):
    return project(dict.fromkeys(FILES, FIXABLE))


@pytest.fixture
def caseless(root):
    if not os.path.exists(root / "SRC"):
        pytest.skip("needs a file system that ignores case")


def test_an_exclude_pattern_is_not_expanded_into_paths(root):
    assert rewritten(root, "--exclude", "vendor/*") == ["main.py", "src/old/a.py"]


@windows
def test_wildcards_in_paths_are_expanded(root):
    assert rewritten(root, "*.py", r"vendor\a*") == ["main.py", "vendor/a.py"]


@pytest.mark.parametrize("pattern", [r"src\old", ".\\src\\old\\", os.path.join("{}", "src", "old")])
def test_exclude_takes_a_path_as_a_shell_completes_it(root, safeify, pattern):
    found = reported(safeify, "--exclude", pattern.format(os.path.realpath(root)))
    assert found == ["main.py", "vendor/a.py", "vendor/b.py"]


def test_patterns_ignore_case_only_where_the_file_system_does(root, safeify, monkeypatch):
    write_files(root, {".gitignore": "MAIN.py"})
    is_caseless = os.path.exists(root / "SRC")
    assert reported(safeify, "--exclude=Vendor") == (["src/old/a.py"] if is_caseless else FILES)
    monkeypatch.setattr(walking, "ignores_case", lambda folder: True)
    assert reported(safeify, "--exclude=Vendor") == ["src/old/a.py"]


def test_a_path_in_another_case_is_found(root, caseless, safeify):
    assert reported(safeify, "Src", "MAIN.PY") == ["main.py", "src/old/a.py"]


def test_a_name_is_respelt_as_its_folder_lists_it(project):
    root = project({"src/cafe\u0301.py": ""})
    stored = filesystem.spelt_as_stored(root / "Src/CAF\u00c9.py", os.listdir)
    assert str(stored) == str(root / "src/cafe\u0301.py")


@windows
def test_a_junction_is_not_walked(safeify, tmp_path):
    import _winapi

    # Wine makes no junction, but shows a Unix link to a folder as one. wine.sh prepares that.
    top = Path(os.environ.get("FOLDER_WITH_JUNCTION", tmp_path))
    write_files(top, {"project/setup.py": "", "outside/main.py": FIXABLE})
    if top == tmp_path:
        _winapi.CreateJunction(str(top / "outside"), str(top / "project/link"))
    ran = safeify("-v", top / "project")
    assert (top / "project/link/main.py").read_text() == FIXABLE
    assert "link: a junction" in ran.err


@pytest.fixture
def tracked_but_ignored(project, git):
    root = project({".gitignore": "data/", "data/loader.py": FIXABLE})
    git("init")
    git("add", "--force", "data/loader.py")
    return root


def test_a_checkout_of_another_user_is_listed(tracked_but_ignored, safeify, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert reported(safeify) == ["data/loader.py"]


def test_a_failure_of_git_is_no_empty_answer(tracked_but_ignored, safeify):
    (tracked_but_ignored / ".git/index").write_bytes(b"damaged" * 20)
    ran = safeify("--check")
    assert ran.code == 2 and "`git ls-files` failed" in ran.err


def test_a_missing_git_is_named(project, safeify, monkeypatch):
    project({".git/HEAD": "", ".gitignore": "data/", "data/loader.py": FIXABLE})
    monkeypatch.setenv("PATH", "")
    assert "warning: git is not installed" in safeify("--check").err


def test_the_workflow_runs_the_tests_on_three_systems():
    workflow = Path(__file__).parents[2] / ".github/workflows/tests.yml"
    job = yaml.safe_load(workflow.read_bytes())["jobs"]["tests"]
    systems = {name.partition("-")[0] for name in job["strategy"]["matrix"]["os"]}
    assert systems == {"ubuntu", "macos", "windows"}
    assert "pytest" in job["steps"][-1]["run"]
