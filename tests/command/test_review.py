"""What a person reads, in a pipe and on a terminal, and what they answer."""

import contextlib
import io
import os
import subprocess
import sys
import threading
from dataclasses import replace

import click
import pytest

from safeify.findings import Finding, Step
from safeify.report import progress
from safeify.report.console import Console
from safeify.report.locating import Sources
from safeify.report.text import FindingPrinter
from support.samples import FIXABLE, REFUSED

FINDING = Finding(
    rule="lambda",
    path="main.py",
    line=1,
    end_line=1,
    symbol="<lambda>",
    problem="A lambda reaches a worker.",
    error="PicklingError: Can't pickle <lambda>",
    remedy="Make it a function.",
    fixable=True,
    fixed=False,
    confidence="certain",
    route=(Step("main.py", 1, "made here"), Step("run.py", 9, "sent by Pool.map")),
)
SOURCE = {"main.py": "    名前 = lambda x: x\n".encode()}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def colour_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.delenv("NO_COLOR", raising=False)


def printed(finding, stream=None, **options):
    stream = stream or io.StringIO()
    FindingPrinter(Console(stream), Sources(SOURCE), **options).full(finding)
    return stream.getvalue()


def test_a_finding_reads_like_a_compiler_error():
    assert printed(FINDING).splitlines() == [
        "main.py:1: lambda: A lambda reaches a worker.",
        "      1 | 名前 = lambda x: x",
        "        |        ^^^^^^",
        "  causes: PicklingError: Can't pickle <lambda>",
        "   route: main.py:1: made here",
        "          run.py:9: sent by Pool.map",
        "     fix: Make it a function.",
        "",
    ]


def test_a_long_route_keeps_its_ends():
    finding = replace(FINDING, route=tuple(Step("a.py", n, f"step {n}.") for n in range(20)))
    short = printed(finding)
    assert "step 0." in short and "step 19." in short and "14 more steps" in short
    assert printed(finding, whole_routes=True).count("a.py") == 20


def test_prose_wraps_on_a_terminal_and_code_in_advice_does_not():
    code = "def start():\n    " + "x, " * 30 + "x"
    finding = replace(FINDING, fixable=False, remedy="Many words. " * 20 + "\n" + code)
    *prose, first, second, _ = click.unstyle(printed(finding, Terminal())).splitlines()
    assert max(map(len, prose)) < 60
    assert [first[10:], second[10:]] == code.split("\n")


def test_a_short_command_is_not_broken_over_two_lines():
    for padding in range(12):
        finding = replace(FINDING, remedy="word " * padding + "See `safeify --explain lambda`.")
        assert "`safeify --explain lambda`" in printed(finding, Terminal())


def test_a_far_off_file_is_named_by_its_absolute_path(project, safeify, monkeypatch):
    far = "deep/" * 60
    root = project({"main.py": FIXABLE, f"{far}x.py": ""})
    monkeypatch.chdir(root / far)
    assert safeify("--check", root).out.startswith(f"{root / 'main.py'}:5: ")
    assert safeify("--format=json", root).findings[0]["path"].startswith("../")


def test_a_refusal_shows_the_source_and_the_reason(project, safeify):
    project(REFUSED)
    ran = safeify()
    assert "7 | def add(value):" in ran.out
    assert "`total`" in ran.out.partition("no fix:")[2]
    assert "safeify --explain local-function" in ran.err


def test_the_excerpt_is_of_the_file_as_it_was(project, safeify):
    project(FIXABLE)
    assert "5 | def scale(value):" in safeify("-v").out


def test_quiet_is_one_line_for_each_finding_left(project, safeify):
    project({"a.py": FIXABLE, "b.py": REFUSED})
    ran = safeify("-q")
    assert ran.out.startswith("b.py:7: local-function: ")
    assert (ran.out.count("\n"), ran.err) == (1, "")


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("y\nn\ny\n", "ac"),
        ("n\na\n", "bc"),
        ("y\nq\n", "a"),
        ("y\n", "a"),
        ("\nwhat\nAPPLY\nskip\nskip\n", "a"),
    ],
)
def test_interactive_applies_what_is_accepted(project, safeify, typed, written):
    root = project({f"{name}.py": FIXABLE for name in "abc"})
    ran = safeify("-i", typed=typed)
    assert "".join(n for n in "abc" if (root / f"{n}.py").read_text() != FIXABLE) == written
    assert ran.code == 1
    first_question = ran.err.partition("Apply this fix?")[0]
    assert "route: a.py:5" in first_question and "-    def scale(value):" in first_question


def test_interactive_with_diff_prints_only_what_is_accepted(project, safeify):
    root = project({"a.py": FIXABLE, "b.py": FIXABLE})
    ran = safeify("-i", "--diff", typed="n\ny\n")
    assert ran.out.startswith("diff --git a/b.py") and "a/a.py" not in ran.out
    assert "The diff has those you accepted" in ran.err
    assert (root / "b.py").read_text() == FIXABLE


def on_terminal(*args, **environment):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "safeify", *args]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | environment):
        os.close(theirs)
        seen = b""
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                seen += chunk
    return seen.decode()


def test_colour_is_for_terminals_that_want_it(project, safeify):
    project(FIXABLE)
    assert "\x1b[31m-    def scale(value):" in on_terminal("--diff")
    assert "\x1b" not in on_terminal("--check", NO_COLOR="1")
    piped = safeify("--diff")
    assert "\x1b" not in piped.out + piped.err


@pytest.mark.parametrize(
    ("stream", "seconds", "shown"),
    [(Terminal, 1, True), (Terminal, 0, False), (io.StringIO, 1, False)],
)
def test_progress_shows_on_a_terminal_after_a_while(monkeypatch, stream, seconds, shown):
    screen, now = stream(), 0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    status = progress.Progress(Console(screen))
    with status.showing("Reading files"):
        now += seconds
        status.count(5, 10)
    if shown:
        assert "5/10" in screen.getvalue()
        assert screen.getvalue().split("\r")[-2].isspace()
    else:
        assert screen.getvalue() == ""


def test_work_of_unknown_length_shows_a_clock(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    screen, drawn = Terminal(), threading.Event()
    screen.flush = drawn.set
    with progress.Progress(Console(screen)).timing("Following routes"):
        assert drawn.wait(30)
    assert screen.getvalue().startswith("Following routes... ")


def test_the_clock_keeps_off_a_question(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0.001)
    screen, drawn = Terminal(), threading.Event()
    screen.flush = drawn.set
    status = progress.Progress(Console(screen))
    with status.timing("Planning fixes"):
        assert drawn.wait(30)
        with status.paused():
            drawn.clear()
            assert screen.getvalue().endswith(" \r")
            assert not drawn.wait(0.05)
        assert drawn.wait(30)
