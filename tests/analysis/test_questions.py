"""What `Project` tells its callers about the main guard, and about its own blind spots."""

import ast

import pytest

from safeify.analysis.facts.guard import is_main_test
from support import make_project


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("__name__ == '__main__'", True),
        ("'__main__' == __name__", True),
        ("__name__ in ('__main__',)", True),
        ("__name__ == '__main__' and ready", True),
        ("not (__name__ != '__main__' or quiet)", True),
        ("__name__ != '__main__'", False),
        ("__name__ != '__main__' or quiet", False),
        ("__name__ != '__main__' and quiet", None),
        ("__name__ == '__main__' or debug", None),
        ("__name__ in ('__main__', '__mp_main__')", None),
        ("__name__ == 'tools'", None),
    ],
)
def test_main_tests(test, expected):
    assert is_main_test(ast.parse(test, mode="eval").body) is expected


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("from main import work\nwork(1)", False),
        ("def work(x): pass\nprint(work)", False),
        ("from main import work\ndef run(): return map(work, [1])", True),
        ("def run():\n    from main import work as task\n    return {'a': task}", True),
        ("from main import *\ndef run(step=work): pass", True),
        ("import main\nsteps = [main.work]", True),
    ],
)
def test_a_function_that_is_used_as_a_value_has_unknown_callers(tmp_path, use, expected):
    project = make_project(tmp_path, {"main.py": "def work(x): pass", "other.py": use})
    assert project.has_unknown_callers(project.definitions("main.py")[1]) is expected


def test_a_route_that_only_a_test_takes_is_marked(tmp_path):
    send = "import multiprocessing, lib\nmultiprocessing.Process(target=lib.make())\n"
    files = {"lib.py": "def make():\n    return lambda: 1", "test_it.py": send}
    [sent] = make_project(tmp_path, files).crossings.definitions
    assert sent.passage.from_test
    [sent] = make_project(tmp_path, {"main.py": send}).crossings.definitions
    assert not sent.passage.from_test


def test_a_step_that_a_library_keeps_runs_in_the_workers(tmp_path):
    source = """
        import webdataset
        def decode(sample): pass
        webdataset.WebLoader(webdataset.WebDataset("a.tar").map(decode), num_workers=2)
    """
    workers = make_project(tmp_path, source).crossings.workers
    assert [entry.function.name for entry in workers] == ["decode"]


@pytest.mark.parametrize("same_values", [True, False])
def test_answers_outlast_edits_to_other_files(tmp_path, same_values):
    steps = "def first():\n    pass\n"
    files = {"main.py": "import steps\ndef a():\n    b()\ndef b():\n    steps.first()\n"}
    project = make_project(tmp_path, files | {"steps.py": steps})
    _, a, b = project.definitions("main.py")
    known = project.calls_in(a)
    assert project.calls_in(b)[0].callees[0].place.line == 1
    edited = project.with_texts({"steps.py": "\n" + steps}, same_values=same_values)
    assert (edited.calls_in(a) is known) == same_values
    assert edited.calls_in(b)[0].callees[0].place.line == 2
