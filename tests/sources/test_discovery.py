import os
import random
import shutil
import subprocess

import pytest

from safeify.sources.configuration import Overrides
from safeify.sources.discovery import find_workspaces
from support import write_files


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*items):
        for item in items:
            write_files(tmp_path, item if isinstance(item, dict) else {item: ""})
        return tmp_path

    return write


def targets(*paths, **overrides):
    workspaces = find_workspaces(paths or ["."], Overrides(**overrides))
    return sorted(path for workspace in workspaces for path in workspace.targets)


def git(*args):
    if not shutil.which("git"):
        pytest.skip("needs git")
    environment = dict(os.environ, GIT_CONFIG_GLOBAL=os.devnull, XDG_CONFIG_HOME=os.devnull)
    return subprocess.run(["git", *args], env=environment, check=True, capture_output=True).stdout


@pytest.mark.parametrize("marker", ["pyproject.toml", "setup.py", ".git/HEAD"])
def test_a_file_brings_in_its_whole_project(tree, marker):
    root = tree(f"p/{marker}", "p/pkg/a.py", "p/b.py", "outside.py")
    [workspace] = find_workspaces(["p/pkg/a.py"])
    assert (workspace.root, workspace.targets) == (root / "p", {"pkg/a.py"})
    assert set(workspace.files) - {"setup.py"} == {"b.py", "pkg/a.py"}


def test_a_module_named_setup_marks_no_root(tree):
    root = tree("pyproject.toml", "pkg/__init__.py", "pkg/sub/setup.py", "pkg/sub/a.py")
    assert find_workspaces(["pkg/sub/a.py"])[0].root == root


def test_a_lone_file_brings_in_only_what_it_imports(tree):
    tree(
        {"run.py": "import os, a\nfrom pkg import b", "pkg/b.py": "from .c import x", "a.py": "("},
        *("pkg/__init__.py", "pkg/c.py", "pkg/unused.py", "stranger.py"),
    )
    [workspace] = find_workspaces(["run.py"])
    assert workspace.files == ("a.py", "pkg/__init__.py", "pkg/b.py", "pkg/c.py", "run.py")
    assert workspace.targets == {"run.py"}


def test_an_installed_library_is_its_own_project(tree):
    root = tree("pyproject.toml", "main.py", ".venv/lib/site-packages/lib/a.py")
    [workspace] = find_workspaces([".venv/lib/site-packages/lib"])
    assert (workspace.root, workspace.files) == (root / ".venv/lib/site-packages/lib", ("a.py",))


def test_environments_and_build_folders_are_skipped(tree):
    tree(
        *("any/pyvenv.cfg", "any/a.py", "conda/conda-meta/x", "conda/a.py", "build/lib/a.py"),
        *(".tox/a.py", "x/node_modules/a.py", "._a.py", "a.pyi"),
        *("pkg/build/__init__.py", "env/a.py", "gui.pyw"),
    )
    assert targets() == ["env/a.py", "gui.pyw", "pkg/build/__init__.py"]
    assert dict(find_workspaces(["."])[0].skipped)["any/"] == "a virtual environment"


def test_what_the_user_names_is_read_though_git_ignores_it(tree):
    tree("pyproject.toml", {".gitignore": "gen/\nb.py"}, "gen/deep/a.py", "b.py", "build/c.py")
    assert targets() == []
    assert targets("gen/deep", "b.py", "build") == ["b.py", "build/c.py", "gen/deep/a.py"]


def test_a_tracked_file_is_never_ignored(tree):
    tree({".gitignore": "data/"}, "pkg/data/loader.py", "pkg/data/scratch.py", "data/a.py")
    git("init")
    git("add", "--force", "pkg/data/loader.py")
    assert targets() == ["pkg/data/loader.py"]


def test_ignore_files_above_the_root_count(tree):
    tree({".gitignore": "*_pb2.py", ".git/info/exclude": "mine.py"})
    tree("p/pyproject.toml", "p/a.py", "p/a_pb2.py", "p/mine.py")
    assert targets("p") == ["a.py"]


def test_gitignore_agrees_with_git(tree):
    rng = random.Random(0)
    files = [f"{a}{b}{n}.py" for a in ("", "a/", "b/") for b in ("", "a/", "b c/") for n in "xy"]
    patterns = ["a", "a/", "/a", "a/*", "a/**", "**/a", "a/**/x.py", "*.py", "x.py", "/x.py", "*"]
    patterns += ["b c/", "*/", "b/a", "?.py", "[x-z].py", "*/x.py", "# a", "b ", "[", "a/*/", "**/"]
    patterns += ["[!x].py", "x**", "**.py", r"b\ c", "**/a/**", "/**/y.py", "/", "[z-a]", "x.py/"]
    tree(*files)
    git("init")
    for _ in range(150):
        texts = {
            name: rng.choice(["\n", "\r\n"])
            .join(rng.choice(["", "", "!"]) + line for line in rng.sample(patterns, 3))
            .encode()
            for name in (".gitignore", "a/.gitignore")
        }
        tree(texts)
        listed = git("ls-files", "-z", "--others", "--exclude-standard", "*.py")
        assert targets() == sorted(listed.decode().split("\0")[:-1]), texts


@pytest.mark.parametrize("pattern", ["gen", "gen/", "p/gen", "./p/gen/*", "gen/*.py", "**/a.py"])
def test_exclude_counts_from_the_root_or_the_working_directory(tree, pattern):
    tree("p/pyproject.toml", "p/gen/a.py", "p/b.py")
    assert targets("p", exclude=(pattern,)) == ["b.py"]
    assert targets("p/gen/a.py", exclude=(pattern,)) == []


def test_a_monorepo_is_analysed_whole_with_each_packages_settings(tree):
    tree(
        {
            "pyproject.toml": "[tool.safeify]\nignore = ['lambda']",
            "a/pyproject.toml": "[tool.black]\nline-length = 70\n[tool.safeify]\nexclude = ['/g']",
            "b/pyproject.toml": "[project]\nname = 'b'",
            "template/pyproject.toml": "{% not toml %}",
        },
        *("a/x.py", "a/g/x.py", "b/x.py", "g/x.py"),
    )
    first, second = find_workspaces(["a", ".", "b/x.py"])
    assert first.files == second.files == ("a/x.py", "b/x.py", "g/x.py")
    assert (first.targets, first.settings.line_length) == ({"a/x.py"}, 70)
    assert (second.targets, second.settings.line_length) == ({"b/x.py", "g/x.py"}, 88)
    assert "lambda" not in first.settings.rules


def test_separate_projects_stay_apart(tree):
    root = tree("b/setup.py", "a/setup.py")
    assert [workspace.root for workspace in find_workspaces(["b", "a"])] == [root / "a", root / "b"]
