"""A notebook reads as a script, and an edit to the script changes only its own lines."""

import ast
import json

import pytest

from safeify.sources.notebooks.magics import read_cell
from safeify.sources.notebooks.script import written_files
from safeify.sources.reading import NotebookBytes, Unwritable, decode, encode
from support.notebooks import code, document, jupyter, markdown, notebook, sources


def with_sources(saved, change):
    return saved | {"cells": [c | {"source": change(c["source"])} for c in saved["cells"]]}


EDITORS = {
    "jupyter": jupyter,
    "colab": lambda saved: json.dumps(
        dict(reversed(saved.items())), indent=2, ensure_ascii=False
    ).encode(),
    "vs code on windows": lambda saved: jupyter(
        with_sources(saved, lambda lines: [line.replace("\n", "\r\n") for line in lines])
    ),
    "git on windows": lambda saved: jupyter(saved).replace(b"\n", b"\r\n"),
    "kaggle": lambda saved: json.dumps(
        with_sources(saved, "".join), separators=(",", ":")
    ).encode(),
    "one line": lambda saved: json.dumps(saved).encode(),
    "tabs": lambda saved: json.dumps(saved, indent="\t").encode(),
    "byte order mark": lambda saved: b"\xef\xbb\xbf" + jupyter(saved),
    "escaped markup": lambda saved: (
        jupyter(saved).replace(b"<", b"\\u003c").replace(b"/", b"\\/").replace(b"1.5", b"1.50")
    ),
}
OUTPUT = {"output_type": "display_data", "metadata": {"source": [1.5, float("nan")]}, "data": {}}


def study(change=str):
    return document(
        markdown('# Größe "source": ['),
        change("import os\n%matplotlib inline"),
        code(change("%%time\nsmall = 1 < 2 / 3  # ✓ \\n\nsize = 1\n!ls"), outputs=[OUTPUT]),
        "%%bash\nsize = 1",
        "",
        change("print(size)"),
    )


@pytest.mark.parametrize("save", EDITORS.values(), ids=EDITORS)
def test_an_edit_is_saved_as_the_editor_would_save_it(save):
    def change(text):
        return text.replace("size = 1", "size = 'é'\n\nmore = 2").replace("import os\n", "")

    raw = NotebookBytes(save(study()))
    assert encode(decode(raw), raw) == raw
    assert encode(change(decode(raw)), raw) == save(study(change))


def test_a_cell_of_one_line_grows_in_the_files_layout():
    raw = NotebookBytes(notebook("a = 1"))
    assert encode(decode(raw).replace("a = 1", "a = 1\nb = 2"), raw) == notebook("a = 1\nb = 2")


@pytest.mark.parametrize("save", EDITORS.values(), ids=EDITORS)
def test_a_line_is_found_in_its_cell_and_in_the_file(save):
    raw = NotebookBytes(save(study()))
    place = raw.notebook.locate(decode(raw).split("\n").index("size = 1") + 1)
    assert place == (3, 3)
    assert b"size = 1" in raw.split(b"\n")[raw.notebook.file_line(*place) - 1]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("!echo don't (\nkept", {"kept"}),
        ("for kept in ():\n    !rm $x\n    %cd {x}", {"kept"}),
        ("kept = !ls\na, b = %sx ls", {"kept", "a", "b"}),
        ("!wget a \\\n   b\nkept", {"kept"}),
        ("np.sum?\n??np\n*int*?", set()),
        ("%pip install torch", set()),
        ("kept = (a\n% b\n!= c)\n!ls", {"kept", "a", "b", "c"}),
        ("kept = '''\n!ls\n'''\n!ls", {"kept"}),
        ("kept = a \\\n% b  # what?", {"kept", "a", "b"}),
        ("%time kept = f(a)  # note", {"kept", "f", "a"}),
        ("if a:\n    %timeit -n 1 -r3 -o f(b)", {"a", "f", "b"}),
        ("kept = %time f(a)", {"kept", "f", "a"}),
        ("%time !ls", set()),
        ("#@title Set up\n%%capture out\n%%time\nkept\n", {"kept"}),
        ("\n  a = 1\n  if a:\n      kept\n\n", {"a", "kept"}),
        ("kept = await f()", {"kept", "f"}),
        ("%%writefile x.py\ndef broken(:", set()),
    ],
)
def test_ipython_syntax_is_masked_and_restored(source, names):
    cell = read_cell(source)
    found = {node.id for node in ast.walk(ast.parse(cell.code)) if isinstance(node, ast.Name)}
    assert found - {"get_ipython"} == names
    assert cell.source_with(cell.code) == source
    assert (cell.head + cell.code + cell.tail).count("\n") == source.count("\n")


def test_a_string_that_looks_like_a_magic_is_left_alone():
    assert "\n!ls\n" in read_cell("text = '''\n!ls\n'''\n!pwd").code


def test_a_magic_without_its_percent_sign_gets_one_if_the_cell_grows():
    raw = NotebookBytes(notebook("pip install torch"))
    assert encode(decode(raw), raw) == raw
    assert sources(encode("import os\n" + decode(raw), raw)) == ["import os\n%pip install torch"]


def test_written_files_are_listed():
    raw = NotebookBytes(notebook("%%writefile -a 'tasks.py'\nx = 1", "y = 2"))
    assert written_files(decode(raw)) == ["tasks.py"]


def test_code_put_at_the_top_goes_below_a_cell_magic():
    raw = NotebookBytes(notebook("%%html\n<b>", "%%time\nx = 1"))
    assert sources(encode("import os\n" + decode(raw), raw))[1] == "%%time\nimport os\nx = 1"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("f(a)", "f(\n    a\n)", "magic in cell 1"), ("# <cell 2>", "", "across")],
)
def test_what_the_cells_cannot_hold_is_refused(old, new, words):
    raw = NotebookBytes(notebook("%time f(a)", "b"))
    with pytest.raises(Unwritable, match=words):
        encode(decode(raw).replace(old, new), raw)
