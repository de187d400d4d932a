"""What a run says of unsafe fixes, of what it did not examine, and of new modules."""

import sys
from dataclasses import replace

import pytest

from safeify import pipeline
from safeify.findings import Unexamined
from safeify.pipeline import FileChange, rounds
from safeify.rules.diagnosis import Fix
from support.samples import FIXABLE, SOUND


@pytest.fixture
def doubts(monkeypatch):
    """Makes every fix in a file whose name has `risky` unsafe."""
    diagnose_all = rounds.diagnose_all

    def doubted(context):
        return [
            replace(each, remedy=replace(each.remedy, doubt="`scale` may be inspected"))
            if "risky" in each.path and isinstance(each.remedy, Fix)
            else each
            for each in diagnose_all(context)
        ]

    monkeypatch.setattr(rounds, "diagnose_all", doubted)


def test_an_unsafe_fix_is_shown_with_its_doubt_and_counted(project, safeify, doubts):
    root = project({"a.py": FIXABLE, "risky.py": FIXABLE})
    grades = [(f["safety"], f["fixable"]) for f in safeify("--check", "--format=json").findings]
    assert grades == [("safe", True), ("unsafe", False)]
    ran = safeify()
    assert ran.code == 1 and (root / "risky.py").read_text() == FIXABLE
    assert "`scale` may be inspected" in ran.out.partition("unsafe: ")[2]
    assert "1 problem has an unsafe fix" in ran.err and "--unsafe-fixes" in ran.err
    assert "by hand" not in ran.err


def test_unsafe_fixes_are_applied_on_request(project, safeify, doubts):
    project({"risky.py": FIXABLE, "pyproject.toml": "[tool.safeify]\nunsafe-fixes = true"})
    assert safeify("--no-unsafe-fixes").code == 1
    ran = safeify()
    assert ran.code == 0 and "Fixed 1 problem in 1 file, 1 with an unsafe fix." in ran.err


@pytest.mark.parametrize(
    ("args", "typed", "written"),
    [([], "a\nn\n", "a z"), ([], "n\ny\nn\n", "risky"), (["--unsafe-fixes"], "a\n", "a risky z")],
)
def test_review_asks_about_each_unsafe_fix(project, safeify, doubts, args, typed, written):
    names = ["a", "risky", "z"]
    root = project({f"{name}.py": FIXABLE for name in names})
    ran = safeify("-i", *args, typed=typed)
    assert [n for n in names if (root / f"{n}.py").read_text() != FIXABLE] == written.split()
    assert ("Apply this unsafe fix?" in ran.err) == (not args)


def test_no_all_clear_where_something_was_not_examined(project, safeify, monkeypatch):
    project({"main.py": SOUND, "old.py": "print 1\n"})
    outcome = pipeline.Outcome(unexamined=[Unexamined("main.py", 1, "`task` is not resolved")])
    monkeypatch.setattr(pipeline, "run", lambda *args, **options: outcome)
    for _ in ("fresh", "cached"):
        ran = safeify("--ignore=syntax-error")
        assert ran.code == 0 and "No problems found" not in ran.err
        [line] = [line for line in ran.err.splitlines() if "not examined" in line]
        assert line.startswith("1 place and 1 file were") and "--trace" in line
    assert "not examined: main.py:1: `task` is not resolved" in safeify("-v").err
    place, file = safeify("--format=json").json["unexamined"]
    assert place == {"path": "main.py", "line": 1, "reason": "`task` is not resolved"}
    assert file["path"] == "old.py" and "Python 2" in file["reason"]


def test_a_whole_run_has_nothing_unexamined(project, safeify):
    project(SOUND)
    assert safeify("--format=json").json == {"findings": [], "unexamined": []}


def test_files_that_do_not_parse_share_a_line(project, safeify):
    project({f"old{n}.py": "print 1\n" for n in range(30)})
    [line] = safeify().out.splitlines()
    assert line.startswith("syntax-error: 30 files") and "27 more" in line and "Python 2" in line
    assert len(safeify("-v").out.splitlines()) == len(safeify("--format=json").findings) == 30


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="needs a Python without `type`")
def test_newer_syntax_calls_for_a_newer_python(project, safeify):
    project("type Number = int\n")
    ran = safeify()
    assert "under a Python newer than" in ran.out and "under Python 3.12 or later" in ran.err


@pytest.mark.parametrize(
    ("first_line", "is_read"),
    [
        ("#!/usr/bin/env python3", True),
        ("#! /opt/bin/python3.11 -u\r", True),
        ("#!/usr/bin/env -S uv run --script", True),
        ("#!/bin/sh\n# python", False),
        ("#!/opt/python/bin/perl", False),
        ("# python", False),
    ],
)
def test_a_script_is_known_by_its_shebang(project, safeify, first_line, is_read):
    root = project({"bin/train": f"{first_line}\n{FIXABLE}".encode()})
    assert safeify().code == 0
    assert (b"partial" in (root / "bin/train").read_bytes()) == is_read


def test_git_applies_a_new_module(project, safeify, git, monkeypatch):
    root = project(SOUND)
    outcome = pipeline.Outcome(changes=[FileChange("a b/new.py", None, b"x = 1\n")])
    monkeypatch.setattr(pipeline, "run", lambda *args, **options: outcome)
    git("apply", typed=safeify("--diff").raw)
    assert (root / "a b/new.py").read_bytes() == b"x = 1\n"
