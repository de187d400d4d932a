import ast
import textwrap

import black
import pytest

from safeify.rewrite.apply import apply_edits
from safeify.rewrite.checks import Rejected
from safeify.rewrite.editor import FileEditor
from safeify.rewrite.indentation import reindent
from safeify.rewrite.ranges import Import
from safeify.rewrite.text import comments_in
from safeify.sources.parsed import ParsedFile
from safeify.sources.settings import Settings

METHOD = 'def size(self):\n    """Its size.\n\n    In bytes.\n    """\n    return self.get("size")'


def editor_for(source):
    return FileEditor(ParsedFile("m.py", textwrap.dedent(source).lstrip("\n")))


def find(editor, kind, index=0):
    nodes = [node for node in ast.walk(editor.file.tree) if isinstance(node, kind)]
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))[index]


def result(editor, line_length=88, **options):
    return apply_edits(editor.file, editor.edits, Settings(line_length=line_length), **options)


def test_reindent_leaves_strings_alone():
    source = '    a = """x\n    y"""\n    b = f"""{a}\n    z"""\n\n    c = (1,\n         2)'
    assert reindent(source, "    ", "") == (
        'a = """x\n    y"""\nb = f"""{a}\n    z"""\n\nc = (1,\n     2)'
    )


def test_a_hash_in_a_string_is_no_comment():
    assert comments_in('    a = "# no"  # yes\n  b = 1 # too') == ["# yes", "# too"]


@pytest.mark.parametrize("unit", ["\t", "  ", "    "])
def test_new_code_takes_the_files_indents_and_quotes(unit):
    editor = editor_for(f"class A:\n{unit}name='a'\n")
    editor.insert_below(find(editor, ast.ClassDef).body[-1], METHOD, blank_before=1)
    deep = unit * 2
    assert result(editor) == (
        f"class A:\n{unit}name='a'\n\n{unit}def size(self):\n"
        f'{deep}"""Its size.\n\n{deep}In bytes.\n{deep}"""\n'
        f"{deep}return self.get('size')\n"
    )


def test_insertion_goes_above_decorators_and_comments_but_below_a_licence():
    editor = editor_for("# Licence\nx=1\n# About f\n@staticmethod\ndef f(): pass\n")
    editor.insert_above(find(editor, ast.Assign), "w = 0")
    editor.insert_above(find(editor, ast.FunctionDef), "y = 2", blank_before=1, blank_after=2)
    assert result(editor) == (
        "# Licence\nw = 0\nx=1\n\ny = 2\n\n\n# About f\n@staticmethod\ndef f(): pass\n"
    )


def test_a_last_method_comes_before_a_function_at_the_same_line():
    editor = editor_for("class A:\n    x=1\ny=2")
    editor.insert_above(find(editor, ast.Assign, 1), "z = 3")
    editor.insert_below(find(editor, ast.ClassDef).body[-1], "w = 4")
    editor.insert_below(editor.file.tree.body[-1], "v = 5")
    assert result(editor) == "class A:\n    x=1\n    w = 4\n\n\nz = 3\ny=2\nv = 5\n"


def test_deleting_closes_the_gap_and_leaves_pass_in_an_empty_block():
    editor = editor_for("def f( ):\n    print(1)\n\n    print(2)\n\nif f:\n    f()\n    f(1)\n")
    for index in (0, 2, 3):
        editor.delete(find(editor, ast.Expr, index))
    assert result(editor) == "def f( ):\n    print(2)\n\nif f:\n    pass\n"


def test_a_replaced_statement_keeps_its_comment():
    editor = editor_for("x=1  # one\ny=2  # two\n")
    editor.replace_statement(find(editor, ast.Assign), "x = 10")
    editor.replace_statement(find(editor, ast.Assign, 1), "y = 20\nz = 30")
    assert result(editor) == "x = 10  # one\n# two\ny = 20\nz = 30\n"


def test_a_comment_that_the_fix_moves_is_not_doubled():
    editor = editor_for("x=1  # one\ny=2\n")
    editor.delete(find(editor, ast.Assign))
    editor.insert_below(find(editor, ast.Assign, 1), "x = 1  # one")
    assert result(editor) == "y=2\nx = 1  # one\n"


def test_statements_that_share_a_line_are_unfolded():
    editor = editor_for("if True: a=1; b=2\n")
    editor.insert_above(find(editor, ast.Assign, 1), "c = 3")
    editor.insert_below(find(editor, ast.Assign, 1), "d = 4")
    assert result(editor) == "if True:\n    a=1\n    c = 3\n    b=2\n    d = 4\n"


def test_a_line_made_too_long_is_wrapped_and_its_neighbours_are_not():
    editor = editor_for("x = dict(a=1,\n         b=None,\n         c=3)\ny=print(None)\n")
    editor.replace(find(editor, ast.Constant, 1), "max(1000000, 2000000)")
    editor.replace(find(editor, ast.Constant, 3), "max(1000000, 2000000)")
    assert result(editor, line_length=29) == (
        "x = dict(a=1,\n         b=max(1000000,\n               2000000),\n"
        "         c=3)\ny = print(\n    max(1000000, 2000000))\n"
    )


def test_a_long_line_of_arguments_is_broken_where_it_stands():
    editor = editor_for("x = dict(  # why\n    a=(1, None),\n    b=2,\n)\n")
    editor.replace(find(editor, ast.Constant, 1), "1000000, 2000000")
    assert result(editor, line_length=20) == (
        "x = dict(  # why\n    a=(\n        1,\n        1000000,\n        2000000,\n    ),\n"
        "    b=2,\n)\n"
    )


def test_a_black_clean_file_stays_clean():
    editor = editor_for(f'x = print(\n    "{"a" * 80}"\n)\n')
    editor.replace(find(editor, ast.Constant), "1")
    editor.insert_below(editor.file.tree.body[-1], "def f():\n    pass")
    text = result(editor)
    assert text == black.format_str(text, mode=black.Mode())


@pytest.mark.parametrize(
    ("text", "reason"),
    [("(", "would not compile"), ("missing", "undefined name"), ("[1]", "# why")],
)
def test_a_harmful_edit_is_rejected(text, reason):
    editor = editor_for("x = [\n    1,  # why\n]\n" if "#" in reason else "x = [1]\n")
    editor.replace(find(editor, ast.List), text)
    with pytest.raises(Rejected, match=reason):
        result(editor)


def test_overlapping_edits_are_rejected():
    editor = editor_for("x = [1]\n")
    editor.replace(find(editor, ast.List), "[2]")
    editor.replace(find(editor, ast.Constant), "3")
    with pytest.raises(Rejected, match="two ways"):
        result(editor)


@pytest.mark.parametrize(
    ("header", "expected", "spelling"),
    [
        ("", "import functools\n\n", "functools.partial"),
        ("#!/bin/python\n", "#!/bin/python\n\nimport functools\n\n", "functools.partial"),
        (
            '"""Doc."""\nfrom __future__ import annotations\n',
            '"""Doc."""\nfrom __future__ import annotations\n\nimport functools\n\n',
            "functools.partial",
        ),
        (
            "import abc\nimport os\nfrom a import b\n",
            "import abc\nimport functools\nimport os\nfrom a import b\n",
            "functools.partial",
        ),
        ("import numpy\n", "import functools\n\nimport numpy\n", "functools.partial"),
        ("import functools as ft\n", "import functools as ft\n", "ft.partial"),
        ("from functools import partial as p\n", "from functools import partial as p\n", "p"),
        ("from functools import wraps\n", "from functools import partial, wraps\n", "partial"),
        (
            "from functools import (\n    cache,  # c\n    lru_cache,\n)\n",
            "from functools import (\n    cache,  # c\n    lru_cache,\n    partial,\n)\n",
            "partial",
        ),
        ("functools = 1\n", "from functools import partial\n\nfunctools = 1\n", "partial"),
        (
            "functools = partial = 1\n",
            "import functools as _functools\n\nfunctools = partial = 1\n",
            "_functools.partial",
        ),
    ],
)
def test_a_reference_is_spelled_and_imported_as_the_file_would(header, expected, spelling):
    editor = editor_for(header + "x=None\n")
    node = find(editor, ast.Constant, -1)
    editor.replace(node, editor.reference("functools.partial", at=node))
    assert result(editor) == f"{expected}x={spelling}\n"


def test_a_parameter_that_shadows_an_import_is_respected():
    editor = editor_for("import os\ndef f(os):\n    return None\n")
    node = find(editor, ast.Constant)
    editor.replace(node, editor.reference("os.getpid", at=node))
    assert result(editor) == "import os\nfrom os import getpid\ndef f(os):\n    return getpid\n"


def test_a_projects_module_is_imported_after_the_path_is_set():
    editor = editor_for("import sys\nimport numpy\nsys.path.append('..')\nimport zoo\nx=None\n")
    node = find(editor, ast.Constant, -1)
    editor.replace(node, editor.reference("lib.load", at=node))
    assert result(editor).endswith("sys.path.append('..')\nimport lib\nimport zoo\nx=lib.load\n")


def test_only_imports_that_the_fix_leaves_unused_are_removed():
    editor = editor_for(
        "import abc\nimport os\nfrom io import FileIO, open\nx=[os, open]\nFileIO\n"
    )
    editor.replace(find(editor, ast.List), "1")
    assert result(editor) == "import abc\nfrom io import FileIO\nx=1\nFileIO\n"
    with pytest.raises(Rejected, match="imported but unused"):
        result(editor, is_exported=lambda name: name == "os")


@pytest.mark.parametrize(
    ("wanted", "below"),
    [(("app.tables", "rows"), "from app.io import read"), ((".", "rows"), "zoo")],
)
def test_an_import_goes_beside_those_of_its_package(wanted, below):
    editor = editor_for("from app.io import read\nfrom numpy import pi\nimport zoo\nx=None\n")
    editor.replace(find(editor, ast.Constant), "rows")
    editor.add(Import(editor.file.path, *wanted))
    assert f"{below}\nfrom {wanted[0]} import rows\n" in result(editor)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "for x in zip(\n    list(None), b\n):\n    pass\n",
            "for x in zip(\n    list(max(100000, 200000)),\n    b\n):\n    pass\n",
        ),
        (
            "x = dict(a=1,\n         b=None)\n",
            "x = dict(a=1,\n         b=max(100000,\n               200000))\n",
        ),
    ],
    ids=["hanging", "aligned"],
)
def test_the_other_lines_of_a_broken_call_stay(before, after):
    editor = editor_for(before)
    none = next(n for n in ast.walk(editor.file.tree) if getattr(n, "value", 0) is None)
    editor.replace(none, "max(100000, 200000)")
    assert result(editor, line_length=30) == after
