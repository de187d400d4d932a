"""A file that black or `ruff format` left alone is left alone after its rewrite."""

import subprocess
import sys

import black
import pytest

from support import rewrite, write_files
from support.golden import CASES


def run_black(folder):
    for path in folder.rglob("*.py"):
        text = path.read_text("utf-8")
        path.write_text(black.format_str(text, mode=black.Mode()), "utf-8")


def run_ruff(folder):
    command = [sys.executable, "-m", "ruff", "format", "-q", "--isolated", "--no-cache", folder]
    subprocess.run(command, check=True)


def texts(folder):
    return {path: path.read_text("utf-8") for path in folder.rglob("*.py")}


def test_golden_cases_stay_formatted(tmp_path):
    changing = [case for case in CASES if case.expected().name == "after"]
    assert changing
    for formatter in (run_black, run_ruff):
        root = tmp_path / formatter.__name__
        folders = {case.copy("before", root / case.name): case for case in changing}
        formatter(root)
        for folder, case in folders.items():
            assert rewrite(folder, **case.settings).changes
        rewritten = texts(root)
        formatter(root)
        for path, text in texts(root).items():
            assert rewritten[path] == text, path


_GUARDED = """import multiprocessing


print("a line that fits until it is indented", multiprocessing.Pool().map(abs, [1, 2]))
"""
_UNPACKED = """import multiprocessing


def main(**options):
    multiprocessing.Pool().map(
        lambda number: -number - number - number - number - number - number,
        [1, 2, 3, 4, 5, 6, 7, 8, 9],
        **options
    )
"""


@pytest.mark.parametrize(
    ("formatter", "program"), [(run_ruff, _GUARDED), (run_black, _UNPACKED)], ids=["ruff", "black"]
)
def test_a_formatters_own_habits_are_recognised(tmp_path, formatter, program):
    write_files(tmp_path, program)
    formatter(tmp_path)
    assert rewrite(tmp_path).changes
    rewritten = texts(tmp_path)
    formatter(tmp_path)
    assert texts(tmp_path) == rewritten


def test_lines_that_black_would_change_stay(tmp_path):
    odd = "TABLE = [ 1,2,\n  3 ]\n"
    program = f"import multiprocessing\n{odd}multiprocessing.Pool().map(lambda x: -x, TABLE)\n"
    write_files(tmp_path, program)
    assert odd in rewrite(tmp_path).texts["main.py"]
