"""Notebooks through the command: cells in every format, and nothing lost."""

import difflib
import io
import json
import shutil

import pytest

from safeify.report.console import Console
from safeify.report.diff import print_diff
from safeify.sources import reading
from support.golden import contents
from support.notebooks import code, markdown, notebook, sources

PLOT = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "AAAA"}}
TASK = "%%time\n\ndef task(x):\n    return x + 1"
CELLS = (
    markdown("# Study"),
    code("from multiprocessing import Pool\n%matplotlib inline", outputs=[PLOT]),
    TASK,
    "!ls\nPool(2).map(task, [1, 2])",
)
STUDY = {"study.ipynb": notebook(*CELLS)}


def stored_line(number):
    return STUDY["study.ipynb"].decode().split("\n")[number - 1]


def test_text_names_the_cell_and_the_line_in_it(project, safeify):
    project(STUDY)
    out = safeify("--check").out
    assert out.startswith("study.ipynb:cell 3:3: not-importable: ")
    assert "3 | def task(x):" in out and "study.ipynb:cell 4:2: sent to" in out


def test_json_has_cells(project, safeify):
    project(STUDY)
    for _ in ("fresh", "cached"):
        [finding] = safeify("--check", "--format=json").findings
        assert (finding["cell"], finding["line"], finding["end_line"]) == (3, 3, 4)
        assert "def task" in stored_line(finding["file_line"])
        assert (finding["route"][-1]["cell"], finding["route"][-1]["line"]) == (4, 2)


def test_sarif_and_annotations_point_into_the_file(project, safeify):
    project(STUDY)
    [result] = safeify("--format=sarif", "--check").json["runs"][0]["results"]
    region = result["locations"][0]["physicalLocation"]["region"]
    start, end = region["startLine"], region["endLine"]
    assert stored_line(start)[region["startColumn"] - 1 :].startswith('"def task')
    assert stored_line(end)[: region["endColumn"] - 1].endswith('x + 1"')
    assert result["message"]["text"].startswith("Cell 3, line 3: ")
    annotation = safeify("--format=github", "--check").out
    assert f"file=study.ipynb,line={start},endLine={end}," in annotation
    assert "::Cell 3, line 3: " in annotation


def test_a_message_cites_lines_by_their_cells(project, safeify):
    project({"study.ipynb": notebook(*CELLS, "def task(x):\n    return 0", CELLS[-1])})
    assert "on line 3 of cell 3 and again on line 1 of cell 5" in safeify().out


def test_git_sees_only_the_changed_lines_of_source(project, safeify):
    root = project(STUDY)
    assert safeify().code == 0
    texts = (raw.decode().split("\n") for raw in (*STUDY.values(), contents(root)["study.ipynb"]))
    assert [line for line in difflib.ndiff(*texts) if line[0] in "+-"] == [
        '+     "from study_workers import task"',
        '-     "def task(x):\\n",',
        '-     "    return x + 1"',
    ]
    assert "No problems found in 3 files" in safeify().err


def test_git_applies_the_diff_with_its_new_module(project, safeify, git, tmp_path):
    root = project({"my studies/é.ipynb": STUDY["study.ipynb"].replace(b"\n", b"\r\n")})
    in_place = shutil.copytree(root, tmp_path / "in place")
    assert safeify(in_place).code == 0
    git("apply", typed=safeify("--diff").raw)
    assert contents(root) == contents(in_place) and len(contents(root)) == 3


def test_a_terminal_shows_the_change_by_cell():
    before, after = (reading.NotebookBytes(notebook("same", f"x = {n}")) for n in (1, 2))
    screen = io.StringIO()
    print_diff("a.ipynb", before, after, Console(screen))
    assert screen.getvalue().splitlines() == [
        "--- a/a.ipynb:cell 2",
        "+++ b/a.ipynb:cell 2",
        "@@ -1,1 +1,1 @@",
        "-x = 1",
        "+x = 2",
    ]


@pytest.mark.parametrize("answer", ["y", "n"])
def test_review_shows_the_cell_and_the_new_module(project, safeify, answer):
    root = project(STUDY)
    shown = safeify("-i", typed=f"{answer}\n").err
    assert "+++ b/study.ipynb:cell 3" in shown and "+++ b/study_workers.py" in shown
    assert (root / "study_workers.py").exists() == (answer == "y")
    assert (contents(root)["study.ipynb"] == STUDY["study.ipynb"]) == (answer == "n")


def test_an_ignore_comment_and_a_baseline_silence_a_cell(project, safeify):
    silenced = TASK.replace("(x):", "(x):  # safeify: ignore[not-importable]")
    project({"study.ipynb": notebook(*CELLS[:2], silenced, CELLS[3])})
    assert safeify("--check").code == 0
    project(STUDY)
    safeify("--baseline=known.txt", "--update-baseline")
    project({"study.ipynb": notebook("new = 1", *CELLS)})
    assert safeify("--check", "--baseline=known.txt").code == 0


def test_a_kernels_traceback_leads_to_the_fix(project, safeify):
    root = project(STUDY)
    log = "AttributeError: Can't get attribute 'task' on <module '__main__' (built-in)>\n"
    ran = safeify("--from-error", "-", "--format=json", typed=log)
    assert [(f["rule"], f["fixed"]) for f in ran.findings] == [("not-importable", True)]
    assert ran.code == 0 and (root / "study_workers.py").exists()


def test_a_lone_notebook_is_fixed_and_later_extends_its_module(tmp_path, safeify):
    file = tmp_path / "study.ipynb"
    file.write_bytes(STUDY["study.ipynb"])
    assert safeify(file).code == 0
    later = "def other(x):\n    return task(x)\n\nPool(2).map(other, [1])"
    file.write_bytes(notebook(*sources(file.read_bytes())[1:], later))
    assert safeify(file).code == 0
    assert [path.name for path in tmp_path.glob("*.py")] == ["study_workers.py"]
    assert "def other" in (tmp_path / "study_workers.py").read_text()


def test_papermills_parameters_make_the_fix_unsafe(project, safeify):
    parameters = code("RATE = 2", metadata={"tags": ["parameters"]})
    cells = (CELLS[1], parameters, "def task(x):\n    return x * RATE", CELLS[3])
    project({"study.ipynb": notebook(*cells)})
    [finding] = safeify("--format=json").findings
    assert finding["safety"] == "unsafe" and "papermill" in finding["doubt"]


def test_other_languages_and_checkpoints_are_skipped(project, safeify):
    project({"r.ipynb": notebook("x <- function(", language="R")})
    project({".ipynb_checkpoints/study-checkpoint.ipynb": STUDY["study.ipynb"]})
    ran = safeify("-v")
    assert ran.code == 0 and "No problems found in 1 file." in ran.err
    assert "skipped r.ipynb: a notebook in another language" in ran.err


BROKEN = {
    "cut short": (STUDY["study.ipynb"][:200], "not valid JSON"),
    "empty": (b"", "it is empty"),
    "a list": (b"[]", "no list of cells"),
    "format 3": (b'{"worksheets": []}', "format 3"),
    "conflict": (b'{\n<<<<<<< HEAD\n"cells": []}', "merge conflict"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "utf-16": ("{}".encode("utf-16"), "not UTF-8"),
    "half a character": (b'{"cells": [{"cell_type": "code", "source": "#\\ud800"}]}', "UTF-8"),
    "no text": (json.dumps({"cells": [code("") | {"source": [1]}]}).encode(), "cell 1 is not"),
    "nested": (b"[" * 200_000, "JSON cannot be read"),
    "a cell": (notebook("x = 1", "%%time\n\nx = = 2", "y = = 3"), "a.ipynb:cell 2:3: "),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_notebook_gets_one_line(project, safeify, name):
    content, words = BROKEN[name]
    root = project({"a.ipynb": content})
    ran = safeify()
    [said] = ran.out.splitlines()
    assert ran.code == 1 and "syntax-error" in said and words in said
    assert (root / "a.ipynb").read_bytes() == content


def test_outputs_have_a_limit_of_their_own(project, safeify, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    plot = PLOT | {"data": {"image/png": "A" * 5000}}
    project({"study.ipynb": notebook(code("1", outputs=[plot]), *CELLS)})
    assert safeify("--check", "--format=json").findings[0]["rule"] == "not-importable"
    monkeypatch.setattr(reading, "MAX_NOTEBOOK_BYTES", 4000)
    assert "clear its outputs" in safeify("--check").out
