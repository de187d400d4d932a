"""`--baseline`, `--update-baseline` and `--exit-zero`."""

from pathlib import Path

import pytest

from support.golden import contents
from support.samples import FIXABLE, REFUSED, sender

STORED = Path(__file__).with_name("stored")
SETTING = {"pyproject.toml": "[tool.safeify]\nbaseline = 'known.txt'\n"}
OLD, NEW = "lambda old: old", "lambda new: -new"


def pool(*tasks, name="main"):
    calls = "".join(f"        pool.map({task}, [1])\n" for task in tasks)
    return (
        f"from multiprocessing import Pool\n\n\ndef {name}():\n    with Pool() as pool:\n{calls}"
        f"\n\nif __name__ == '__main__':\n    {name}()\n"
    )


def entries(root):
    return [line.split()[:3] for line in (root / "known.txt").read_text().splitlines()[2:]]


def test_known_findings_are_neither_reported_nor_rewritten(project, safeify):
    root = project({"b.py": FIXABLE, "a b#.py": REFUSED, "old.py": "print 1\n"})
    before = contents(root)
    wrote = safeify("--baseline", "known.txt", "--update-baseline")
    assert (wrote.code, wrote.out) == (0, "")
    assert "Wrote 3 findings to known.txt." in wrote.err
    assert entries(root) == [
        ["a%20b%23.py", "local-function", "main.<locals>.add"],
        ["b.py", "local-function", "make_scaler.<locals>.scale"],
        ["old.py", "syntax-error", "<module>"],
    ]
    for _ in ("fresh", "cached"):
        ran = safeify("--baseline", "known.txt")
        assert (ran.code, ran.out) == (0, "")
        assert "hides 3 known problems" in ran.err and "stale" not in ran.err
    assert contents(root).items() >= before.items()
    assert safeify("--check").code == 1


@pytest.mark.parametrize(
    "edited",
    ["# moved\n\n" + pool(OLD), pool("lambda old: old + 1"), pool(OLD, name="renamed")],
    ids=["moved", "edited", "renamed"],
)
def test_an_entry_outlives_an_edit(project, safeify, edited):
    project({"main.py": pool(OLD), **SETTING})
    safeify("--update-baseline")
    project(edited)
    ran = safeify("--check")
    assert ran.code == 0 and "stale" not in ran.err


@pytest.mark.parametrize("tasks", [(NEW, OLD), (OLD, NEW), (OLD, OLD)])
def test_a_new_finding_beside_a_known_one_is_fixed_alone(project, safeify, tasks):
    root = project({"main.py": pool(OLD), **SETTING})
    safeify("--update-baseline")
    project(pool(*tasks))
    assert [finding["fixed"] for finding in safeify("--format=json").findings] == [True]
    text = (root / "main.py").read_text()
    assert text.count("lambda") == text.count(OLD) == 1


def test_stale_entries_are_named_and_fail_nothing(project, safeify):
    root = project({"a.py": FIXABLE, "b.py": FIXABLE, "c.py": FIXABLE, **SETTING})
    safeify("--update-baseline")
    project({"a.py": ""})
    (root / "b.py").unlink()
    ran = safeify("--check", "-v")
    assert ran.code == 0 and "2 stale entries" in ran.err
    assert "a.py: local-function `make_scaler.<locals>.scale`" in ran.err
    safeify("--update-baseline")
    assert [path for path, _, _ in entries(root)] == ["c.py"]


@pytest.mark.parametrize("part", [["b.py"], ["--select=lambda"]])
def test_a_partial_run_leaves_other_entries_alone(project, safeify, part):
    root = project({"a.py": FIXABLE, "b.py": sender("", OLD), **SETTING})
    safeify("--update-baseline")
    whole = entries(root)
    assert "stale" not in safeify("--check", *part).err
    safeify("--update-baseline", *part)
    assert entries(root) == whole and len(whole) == 2


def test_a_file_that_no_longer_parses_keeps_its_entries(project, safeify):
    project({"a.py": FIXABLE, **SETTING})
    safeify("--update-baseline")
    project({"a.py": FIXABLE + "("})
    assert "stale" not in safeify("--check").err


def test_the_working_directory_does_not_matter(project, safeify, monkeypatch):
    root = project({"src/a.py": FIXABLE, **SETTING})
    safeify("--update-baseline")
    monkeypatch.chdir(root / "src")
    assert safeify("--check").code == safeify("--check", "--baseline=../known.txt").code == 0


def test_two_branches_that_accept_findings_merge(project, safeify, git):
    root = project({**{f"{name}.py": FIXABLE for name in "bcd"}, **SETTING})

    def commit(files):
        project(files)
        safeify("--update-baseline")
        git("add", ".")
        git("commit", "-m", "accept")

    git("init")
    commit({})
    git("branch", "other")
    commit({"a.py": FIXABLE})
    git("checkout", "other")
    commit({"e.py": FIXABLE})
    git("merge", "-")
    assert len(entries(root)) == 5 and safeify("--check").code == 0


def test_an_update_settles_a_merge_conflict(project, safeify):
    root = project({"a.py": FIXABLE, **SETTING})
    safeify("--update-baseline")
    clean = (root / "known.txt").read_text()
    project({"known.txt": f"{clean}<<<<<<< ours\n=======\nx.py lambda f 0\n>>>>>>> theirs\n"})
    assert "known.txt:4: an unresolved merge conflict" in safeify().err
    safeify("--update-baseline")
    assert (root / "known.txt").read_text() == clean


@pytest.mark.parametrize(
    ("content", "args", "words"),
    [
        (None, [], "no such baseline; --update-baseline makes it"),
        (b"import os\n", ["--update-baseline"], "not a baseline"),
        (b"# safeify baseline, version 2\n", ["--update-baseline"], "needs a newer safeify"),
        (b"# safeify baseline, version 1\na.py lambda\n", [], "known.txt:2: expected a path"),
        ("# safeify baseline, version 1\n".encode("utf-16"), [], "UTF-8"),
        (None, ["--update-baseline", "--diff"], "does not go with"),
    ],
)
def test_a_bad_baseline_stops_the_run(project, safeify, content, args, words):
    root = project({"a.py": FIXABLE, **SETTING, **({"known.txt": content} if content else {})})
    before = contents(root)
    ran = safeify(*args)
    assert ran.code == 2 and words in ran.err
    assert contents(root) == before


def test_an_update_needs_a_file(project, safeify):
    project(FIXABLE)
    assert "needs --baseline FILE" in safeify("--update-baseline").err


@pytest.mark.parametrize("saved", [b"\n", b"\r\n"], ids=["lf", "crlf"])
def test_the_stored_sample_of_version_1_is_read_and_written(project, safeify, saved):
    """Users keep such files. If this fails, change the version and not the sample."""
    root = project({"src/my train.py": FIXABLE, "jobs.py": pool(OLD, OLD, NEW), **SETTING})
    sample = (STORED / "baseline-1.txt").read_bytes()
    project({"known.txt": sample.replace(b"\n", saved)})
    ran = safeify("--check")
    assert ran.code == 0 and "stale" not in ran.err
    safeify("--update-baseline")
    assert (root / "known.txt").read_bytes() == sample


def test_exit_zero_passes_findings_but_not_failures(project, safeify):
    root = project({"a.py": FIXABLE, "b.py": REFUSED})
    ran = safeify("--check", "--exit-zero")
    assert ran.code == 0 and "b.py:7: local-function" in ran.out
    assert safeify("--exit-zero", "missing.py").code == 2
    (root / "a.py").chmod(0o444)
    assert safeify("--exit-zero").code == 2
