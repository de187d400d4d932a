"""Of two files with one name, an import finds the one that Python would."""

import pytest

from support import make_project

FACTORY = "def make():\n    return lambda: 1\n"
SEND = "\nimport pickle\npickle.dumps(make())\n"
PLAIN = "from steps import make"
EDITS = [
    "sys.path.append('third/helpers')",
    "sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'third', 'helpers'))",
    "sys.path += [str(Path(__file__).parents[1] / 'third' / 'helpers')]",
    "import site; site.addsitedir('third/helpers')",
    "import set_paths",
]
LAYOUTS = {
    "beside": ("a/steps.py", "a/run.py", PLAIN, []),
    "script in a package": ("a/steps.py", "a/run.py", PLAIN, ["a/__init__.py"]),
    "relative": ("a/steps.py", "a/b/run.py", "from ..steps import make", []),
    "star": ("a/steps.py", "a/run.py", "from steps import *", []),
    "alias": ("a/steps.py", "run.py", "import a.steps as s\nmake = s.make", []),
    "namespace": ("co/ml/steps.py", "app/run.py", "from co.ml.steps import make", []),
    "src": ("src/a/steps.py", "run.py", "from a.steps import make", ["src/a/__init__.py"]),
    "src as a package": (
        "src/a/steps.py",
        "run.py",
        "from a.steps import make",
        ["src/__init__.py", "src/a/__init__.py"],
    ),
    **{
        edit: ("third/helpers/steps.py", "tools/run.py", f"import sys\n{edit}\n{PLAIN}", [])
        for edit in EDITS
    },
}


@pytest.mark.parametrize(("meant", "script", "imports", "empty"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_file_that_is_meant(tmp_path, meant, script, imports, empty):
    files = {
        meant: FACTORY,
        "b/steps.py": FACTORY,
        script: imports + SEND,
        "tools/set_paths.py": "import sys\n" + EDITS[0],
        **dict.fromkeys(empty, ""),
    }
    found = make_project(tmp_path, files).crossings.definitions
    assert [sent.definition.place.path for sent in found] == [meant]


@pytest.mark.parametrize(("other", "is_found"), [("", True), ("from datasets import load", False)])
def test_a_bare_folder_with_the_name_of_a_library(tmp_path, other, is_found):
    script = "from datasets.steps import make" + SEND
    files = {"datasets/steps.py": FACTORY, "run.py": script, "other.py": other}
    assert bool(make_project(tmp_path, files).crossings.definitions) == is_found
