"""Silencing by file, warnings about near misses, and what the first release stored."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.samples import FIXABLE

STORED = Path(__file__).with_name("stored")
FILES = ["a.py", "docs/deep/conf.py", "src/a.py", "tools/unit/b.py"]


def reported(safeify, *args):
    return [finding["path"] for finding in safeify("--check", "--format=json", *args).findings]


@pytest.mark.parametrize(
    ("pattern", "silenced"),
    [
        ("a.py", ["a.py", "src/a.py"]),
        ("src/a.py", ["src/a.py"]),
        ("tools/*.py", ["tools/unit/b.py"]),
        ("./tools/", ["tools/unit/b.py"]),
        ("**/{unit,docs}/*", ["docs/deep/conf.py", "tools/unit/b.py"]),
        ("!src/*", ["a.py", "docs/deep/conf.py", "tools/unit/b.py"]),
    ],
)
def test_per_file_ignores_match_as_in_ruff(project, safeify, pattern, silenced):
    project(dict.fromkeys(FILES, FIXABLE))
    assert reported(safeify) == FILES
    table = f"[tool.safeify.per-file-ignores]\n'{pattern}' = ['local-function']\n'*' = ['lambda']"
    root = project({"pyproject.toml": table})
    assert reported(safeify) == [path for path in FILES if path not in silenced]
    assert safeify().code == 0
    assert [path for path in FILES if (root / path).read_text() == FIXABLE] == silenced


def test_per_file_ignores_of_a_package_add_to_those_above(project, safeify):
    setting = "[tool.safeify]\nper-file-ignores = {{ '{}' = ['ALL'] }}"
    project({f"pkg/{name}.py": FIXABLE for name in "abc"} | {"b.py": FIXABLE, "old/a.py": "("})
    project(
        {"pyproject.toml": setting.format("a.py"), "pkg/pyproject.toml": setting.format("b.py")}
    )
    assert reported(safeify) == ["b.py", "pkg/c.py"]


@pytest.mark.parametrize(
    ("value", "words"), [("['lamda']", "did you mean `lambda`?"), ("'lambda'", "a list of rules")]
)
def test_a_wrong_per_file_ignore_is_named(project, safeify, value, words):
    project({"pyproject.toml": f"[tool.safeify.per-file-ignores]\n'a.py' = {value}"})
    ran = safeify()
    assert ran.code == 2 and words in ran.err


def test_a_misspelt_rule_in_comments_gets_one_warning(project, safeify):
    line = "x = 1  # safeify: ignore[lambda, local-fuction]\n"
    project({f"m{n}.py": line + "'# safeify: ignore[in-a-string]'\n" for n in range(9)})
    for _ in ("fresh", "cached"):
        ran = safeify()
        [warning] = [said for said in ran.err.splitlines() if said.startswith("warning")]
        assert ran.code == 0 and "m0.py:1, m1.py:1, m2.py:1 and 6 more: " in warning
        assert "`local-fuction`; did you mean `local-function`?" in warning
    assert "m8.py:1" in safeify("-v").err


@pytest.mark.parametrize("table", ["tool.Safeify", "tool.safefy", "tools.safeify", "safeify"])
def test_a_table_with_nearly_our_name_gets_a_warning(project, safeify, table):
    project({"pyproject.toml": f"[tool.safety]\n[project.scripts]\nsafeify = 'a'\n[{table}]\n"})
    ran = safeify()
    assert ran.code == 0 and ran.err.count("warning") == 1
    assert f"[{table}] is not read; did you mean [tool.safeify]?" in ran.err


def test_files_that_cannot_be_written_share_a_line(project, safeify):
    root = project({f"{name}.py": FIXABLE for name in "ab"})
    for name in "ab":
        (root / f"{name}.py").chmod(0o444)
    assert "error: a.py and b.py were not written: it is read-only\n" in safeify().err


@pytest.mark.skipif(os.name != "posix", reason="closes a descriptor before the program starts")
@pytest.mark.parametrize(
    ("closed", "args", "code"),
    [(1, [], 0), (1, ["--diff"], 1), (1, ["--format=json"], 0), (2, [], 0), (0, ["-i"], 2)],
)
def test_a_closed_stream_is_no_crash(project, closed, args, code):
    project(FIXABLE)
    command = [sys.executable, "-m", "safeify", *args]
    ran = subprocess.run(
        command, preexec_fn=lambda: os.close(closed), capture_output=True, input=b""
    )
    assert ran.returncode == code and b"bug" not in ran.stderr and b"Traceback" not in ran.stderr


def test_review_shows_a_guard_without_the_lines_that_it_only_indents(project, safeify):
    steps = "".join(f"print('step {n}')\n" for n in range(30))
    project(f"from multiprocessing import Pool\n\nprint(Pool().map(abs, [1]))\n{steps}")
    shown = safeify("-i", typed="n\n").err
    assert '+if __name__ == "__main__":' in shown.replace("'", '"')
    assert "step 15" not in shown and "\n-print" not in shown


def test_what_the_first_release_stored_still_works(project, safeify):
    """`stored/release-1/` holds its settings, an ignore comment, and the cache that it wrote."""
    root = project()
    shutil.copytree(STORED / "release-1", root, dirs_exist_ok=True)
    (root / "cache").rename(root / ".safeify_cache")
    for stored in list(root.rglob("*.txt")):
        stored.rename(stored.with_suffix(""))
    ran = safeify("--check", "--format=json")
    assert [(f["path"], f["line"], f["rule"]) for f in ran.findings] == [("jobs.py", 5, "lambda")]
    assert ran.code == 1 and "warning" not in ran.err
