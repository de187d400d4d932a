"""New lines are broken as the file's own are, at the length that it keeps to."""

import ast
from pathlib import Path

import pytest

import safeify
from safeify.rewrite.aligning import aligned, logical_lines
from safeify.rewrite.layout import Layout
from support import rewrite

_PROGRAM = """import multiprocessing

{habit}


def main(first_weight, second_weight):
    with multiprocessing.Pool() as pool:
        found = pool.map(lambda n: n * first_weight + second_weight, [10, 20])
    return found
"""
_BY_HAND = "print('one',\n      'two')"
_BY_BLACK = 'print(\n    "one",\n    "two",\n)'
_LONG = "\n".join([f"print({', '.join(['1000'] * 18)})"] * 2)
_CALL = "found = pool.map("
_TASK = "functools.partial(_compute_found, first_weight, second_weight),"


@pytest.mark.parametrize(
    ("habit", "settings", "expected"),
    [
        (_BY_BLACK, {}, f"{_CALL}\n            {_TASK} [10, 20]\n        )\n"),
        (_BY_HAND, {}, f"{_CALL}\n            {_TASK}\n            [10, 20])\n"),
        (_BY_HAND, {"line_length": 90}, f"{_CALL}{_TASK}\n{' ' * 25}[10, 20])\n"),
        (_LONG, {}, f"{_CALL}{_TASK} [10, 20])\n"),
        (
            _LONG,
            {"states_line_length": True},
            f"{_CALL}\n            {_TASK} [10, 20]\n        )\n",
        ),
    ],
    ids=["black", "79 columns", "aligned", "long lines", "a stated length"],
)
def test_a_long_line_is_broken_in_the_files_way(tmp_path, habit, settings, expected):
    assert expected in rewrite(tmp_path, _PROGRAM.format(habit=habit), **settings).texts["main.py"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = f(\n    aaaa,\n    bbbb,\n    cccc,\n)", "x = f(aaaa, bbbb,\n      cccc)"),
        ("x = (\n    aaaa,\n)", "x = (aaaa,)"),
        ("x = y[\n    aaaa,\n]", "x = y[aaaa,]"),
        ("x = f('a, (b', 'c, d', e)", "x = f('a, (b',\n      'c, d', e)"),
        ("with a_long_name(aa, b):", "with a_long_name(aa,\n                 b):"),
        ("with a_longer_name(aaa, b):", "with a_longer_name(\n        aaa, b):"),
        ("x = [a for a, b in cc]", "x = [a\n     for a, b in cc]"),
        ("x = f(a,  # why\n      b)", None),
        ("x = a_name_that_is_too_long", None),
    ],
)
def test_aligning(code, expected):
    assert aligned(code, Layout(20, "    ", True, False)) == expected


def test_aligning_never_changes_what_code_means():
    layout = Layout(60, "    ", True, False)
    for path in sorted(Path(safeify.__file__).with_name("rewrite").rglob("*.py")):
        before = after = path.read_text("utf-8")
        for start, end in reversed(list(logical_lines(before))):
            line = before[start:end]
            after = after[:start] + (aligned(line, layout) or line) + after[end:]
        assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(before)), path


@pytest.mark.parametrize("limit", [100, 120])
def test_a_file_that_black_leaves_alone_shows_its_length(tmp_path, limit):
    call = "print(Pool().map(abs, [1, 2]), {})"
    filled = call.format("1" * (limit - len(call)))
    source = f"from multiprocessing import Pool\n\n{filled}\n"
    after = rewrite(tmp_path, source).texts["main.py"]
    assert f"    print(\n        {filled[len('print(') : -1]}\n    )\n" in after
