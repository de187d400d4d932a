"""Modes, exit codes and streams."""

import os
import subprocess
import sys

import pytest

from safeify import __version__, pipeline
from support import run_program
from support.golden import contents
from support.samples import FACTORY, FIXABLE, REFUSED, SOUND, sender


def test_rewrites_in_place_and_then_has_nothing_to_do(project, safeify):
    root = project(FIXABLE)
    first = safeify()
    assert first.code == 0
    assert "main.py:5: fixed local-function:" in first.out
    assert "Fixed 1 problem in 1 file." in first.err
    assert run_program(root, "spawn").stdout == "[10, 20, 30]\n"

    fixed = contents(root)
    second = safeify()
    assert (second.code, second.out) == (0, "")
    assert "No problems found in 2 files." in second.err
    assert contents(root) == fixed


@pytest.mark.parametrize("flag", ["--check", "--diff", "--dry-run"])
def test_previews_write_nothing(project, safeify, flag):
    root = project(FIXABLE)
    before = contents(root)
    assert safeify(flag, "--no-cache").code == 1
    [finding] = safeify(flag, "--no-cache", "--format=json").findings
    assert (finding["fixable"], finding["fixed"]) == (True, False)
    assert contents(root) == before
    assert not (root / ".safeify_cache").exists()


def test_a_refusal_remains_while_the_rest_is_fixed(project, safeify):
    root = project({"a.py": FIXABLE, "b.py": REFUSED})
    ran = safeify()
    assert ran.code == 1
    assert "Fixed 1 problem" in ran.err and "1 problem needs a fix by hand" in ran.err
    assert (root / "b.py").read_text() == REFUSED


def test_json_places_findings_from_the_working_directory(project, safeify, monkeypatch):
    root = project({"lib/scaling.py": FACTORY, "main.py": sender("from lib.scaling import *")})
    monkeypatch.chdir(root / "lib")
    [finding] = safeify("--format", "json").findings
    route = finding.pop("route")
    assert finding.pop("message") == f"{finding.pop('problem')} {finding.pop('remedy')}"
    assert "pickle" in finding.pop("error")
    assert finding == {
        "rule": "local-function",
        "path": "scaling.py",
        "line": 2,
        "end_line": 3,
        "symbol": "make_scaler.<locals>.scale",
        "fixable": True,
        "fixed": True,
        "safety": "safe",
        "doubt": None,
        "confidence": "certain",
    }
    assert route[0]["path"] == "scaling.py"
    assert (route[-1]["path"], route[-1]["line"]) == ("../main.py", 6)


def test_given_files_are_the_only_ones_written(project, safeify):
    root = project({"a.py": FACTORY, "b.py": FIXABLE, "main.py": sender("from a import *")})
    assert safeify("a.py").code == 0
    assert (root / "a.py").read_text() != FACTORY
    assert (root / "b.py").read_text() == FIXABLE


def test_output_does_not_depend_on_order_jobs_or_cache(project, safeify):
    project({"a/x.py": FIXABLE, "b/y.py": REFUSED, "c.py": FIXABLE})
    first = safeify("--check", "--no-cache", "a", "b", "c.py")
    assert safeify("--check", "c.py", "b", "a/", "a/x.py", "--jobs=2") == first
    assert safeify("--check", "b", "./c.py", "a") == first


def test_any_word_can_be_a_path(project, safeify):
    project({"check/main.py": FIXABLE, "-v/main.py": FIXABLE})
    assert len(safeify("--format=json", "check", "--", "-v").findings) == 2


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["missing.py"], "error: missing.py: "),
        (["--select", "lambda,local-fun"], "did you mean `local-function`?"),
        (["--ignore", "x"], "choose from local-function, lambda"),
        (["--explain", "lamda"], "did you mean `lambda`?"),
        (["--from-error", "missing.log"], "missing.log: No such file"),
        (["--trace-timeout", "3"], "needs --trace"),
        (["--trace", "x", "--trace-timeout", "nan"], "positive number"),
        (["--jobs", "0"], "at least 1"),
        (["-i", "--check"], "nothing to ask"),
        (["-i", "--from-error", "-"], "give --from-error a file"),
        (["-q", "-v"], "choose one"),
    ],
)
def test_wrong_usage_is_one_line_and_writes_nothing(project, safeify, args, words):
    root = project({"main.py": FIXABLE})
    ran = safeify(*args, ".")
    assert (ran.code, ran.out) == (2, "")
    assert ran.err.startswith("error: ") and ran.err.count("\n") == 1
    assert words in ran.err
    assert (root / "main.py").read_text() == FIXABLE


def test_an_empty_folder_says_so(project, safeify):
    (project() / "empty").mkdir()
    ran = safeify("empty")
    assert (ran.code, ran.err) == (0, "No Python files to check.\n")


def test_a_bug_shows_its_traceback_only_with_verbose(project, safeify, monkeypatch):
    project(SOUND)
    monkeypatch.setattr(pipeline, "run", lambda *args, **options: 1 / 0)
    safeify.may_crash = True
    ran = safeify()
    assert ran.code == 2
    assert "ZeroDivisionError" in ran.err and "Traceback" not in ran.err
    assert "Traceback" in safeify("-v").err


def test_a_crashed_rule_is_no_clean_run(project, safeify, monkeypatch):
    project(SOUND)
    outcome = pipeline.Outcome(failures=[pipeline.Failure("safeify failed on main.py", "")])
    monkeypatch.setattr(pipeline, "run", lambda *args, **options: outcome)
    safeify.may_crash = True
    ran = safeify()
    assert ran.code == 2
    assert "failed on main.py" in ran.err and "No problems" not in ran.err


def python(*args, **options):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, **options)


def test_version_loads_nothing_heavy():
    ran = python("-X", "importtime", "-m", "safeify", "--version")
    assert ran.stdout == f"safeify {__version__}\n"
    assert not [name for name in ("libcst", "black", "safeify.sources") if name in ran.stderr]


def test_a_closed_pipe_ends_the_run_quietly(project):
    project(FIXABLE)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "safeify", "--check"]
    ran = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (1, b"")


def test_works_in_parallel_without_fork(project, tmp_path):
    filler = "".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(40))
    project({"main.py": FIXABLE, **{f"m{n}.py": filler for n in range(250)}})
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "from multiprocessing import context as c\n"
        "c._default_context._default_context = c._concrete_contexts['spawn']\n"
        "c._concrete_contexts = {'spawn': c._concrete_contexts['spawn']}\n"
        "c.DefaultContext.get_all_start_methods = lambda self: ['spawn']\n"
        "import multiprocessing\n"
        "multiprocessing.get_all_start_methods = lambda: ['spawn']\n"
        "vars(os).pop('fork', None)\n"
    )
    environment = dict(os.environ, PYTHONPATH=str(tmp_path))
    ran = python("-m", "safeify", "--check", "--jobs=2", env=environment)
    assert ran.returncode == 1, ran.stderr
    assert "main.py:5: local-function" in ran.stdout
