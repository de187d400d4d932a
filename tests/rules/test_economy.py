"""The rules parse few files, and what they skip hides no finding."""

import ast
import textwrap

import pytest

from safeify import limits
from safeify.rules import diagnose_all
from safeify.rules.context import Context
from safeify.sources import parsed
from safeify.sources.bodies import Bodies
from support import make_project, rewrite

SENDER = """
import copy, multiprocessing, threading
import kept, logs, models

class Thing:
    def __init__(self):
        self.lock = threading.Lock()
        self.model = models.Model()

def work(thing):
    line = logs.first_line("log")
    with thing.lock:
        return line

if __name__ == "__main__":
    with multiprocessing.Pool(1) as pool:
        pool.map(work, [Thing()])
"""
BYSTANDERS = {
    "kept.py": "import copy\n\ndef twin():\n    return copy.copy([1])\n",
    "logs.py": "def first_line(path):\n    file = open(path)\n    return file.readline()\n",
    "models.py": "class Model:\n    def __init__(self):\n        self.size = 1\n",
}


def test_a_file_that_no_worker_touches_is_not_parsed(tmp_path, monkeypatch):
    project = make_project(tmp_path, {"main.py": SENDER, **BYSTANDERS})
    texts = []
    monkeypatch.setattr(parsed, "Bodies", lambda *given: texts.append(given[0]) or Bodies(*given))
    context = Context(project)
    assert [each.symbol for each in diagnose_all(context)] == ["Thing.lock"]
    assert not context.failures
    assert project.text("main.py") in texts
    assert project.text("kept.py") not in texts
    assert len(texts) == len(set(texts))


@pytest.mark.parametrize(
    ("body", "outlives"),
    [
        ("return open(key)", True),
        ("file = open(key); return file", True),
        ("global FILE; FILE = open(key)", True),
        ("FILES[key] = open(key)", True),
        ("file = open(key); FILES.setdefault(key, file)", True),
        ("self.files[key] = open(key)", True),
        ("type(self).file = open(key)", True),
        ("self.file = open(key)", False),
        ("return open(key).read()", False),
        ("files = {}; files[key] = open(key)", False),
        ("with open(key) as file: FILES[key] = file.read()", False),
    ],
)
def test_whether_a_result_outlives_its_caller(tmp_path, body, outlives):
    source = f"FILES = {{}}\nclass Reader:\n    def get(self, key):\n        {body}\n"
    project = make_project(tmp_path, source)
    assert len(project.calls_to("builtins.open", outliving=True)) == outlives


def test_a_base_with_many_subclasses_is_examined(tmp_path):
    source = textwrap.dedent("""
        import multiprocessing

        class Base:
            def __init__(self):
                self.rows = [1]
            def __getstate__(self):
                del self.rows
                return self.__dict__
            def count(self):
                return len(self.rows)

        def send():
            multiprocessing.Pool().map(print, [Base()])
    """)
    source += "".join(f"class Heir{number}(Base): pass\n" for number in range(40))
    assert rewrite(tmp_path, source).summary == ["unpicklable-state Base.__getstate__ fixed"]


@pytest.mark.parametrize(
    "restore",
    [
        "self.guard = threading.Lock()",
        "self.__dict__['guard'] = threading.Lock()",
        "self.__dict__.update(guard=threading.Lock())",
    ],
)
def test_a_misnamed_attribute_is_found_where_no_worker_is_in_sight(tmp_path, restore):
    source = f"""
        import multiprocessing, threading

        class Thing:
            def __init__(self):
                self.lock = threading.Lock()
            def __getstate__(self):
                state = self.__dict__.copy()
                del state["lock"]
                return state
            def __setstate__(self, state):
                self.__dict__.update(state)
                {restore}

        def send():
            multiprocessing.Pool().map(print, [Thing()])
    """
    assert rewrite(tmp_path, source).summary == ["unpicklable-state Thing.__setstate__ fixed"]


def test_parents_are_right_in_whatever_order_they_are_asked_for():
    text = "@a(b)\nclass C(D):\n    @e\n    def f(self, g=1):\n        [h for h in g]\ni = 1\n"
    for index in range(len(list(ast.walk(ast.parse(text))))):
        file = parsed.ParsedFile("main.py", text)
        outer = list(ast.walk(file.tree))[index]
        inner = [n for n in ast.iter_child_nodes(outer) if not isinstance(n, ast.expr_context)]
        assert [file.parent(node) for node in inner] == [outer] * len(inner)


@pytest.mark.parametrize(("limit", "is_fixed"), [(2, True), (1, False)])
def test_a_fix_is_held_back_where_deep_copies_are_too_many(tmp_path, monkeypatch, limit, is_fixed):
    monkeypatch.setattr(limits, "COPYING_CALLS", limit)
    twins = "import copy\n\nA = copy.deepcopy([1])\nB = copy.deepcopy([2])\n"
    result = rewrite(tmp_path, {"main.py": SENDER, **BYSTANDERS, "twins.py": twins})
    (finding,) = result.summary
    assert finding.endswith(" fixed") == is_fixed


def test_a_plain_write_is_found_after_the_searches_of_a_launch_were_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STEPS_OF_A_VALUE", 3)
    monkeypatch.setattr(limits, "CUT_SEARCHES_OF_A_LAUNCH", 1)
    source = """
        import multiprocessing

        TABLE = []
        RATE = 1

        def describe():
            a = TABLE; b = a; c = b; d = c
            return d

        def work(item):
            return len(TABLE) + RATE

        def main():
            global RATE
            RATE = 2
            multiprocessing.Pool().map(work, [1])
    """
    result = rewrite(tmp_path, source)
    assert [finding.symbol for finding in result.findings] == ["RATE"]
    assert any("too many widely used globals" in place.reason for place in result.unexamined)


@pytest.mark.parametrize(("steps", "is_cut"), [(limits.STEPS_OF_A_VALUE, False), (1, True)])
def test_a_cut_search_for_a_start_through_a_table_is_listed(tmp_path, monkeypatch, steps, is_cut):
    monkeypatch.setattr(limits, "STEPS_OF_A_VALUE", steps)
    source = """
        import multiprocessing

        def start():
            multiprocessing.Pool(1).map(abs, [1])

        def keep(table, function):
            table["go"] = function

        steps = {}
        keep(steps, start)
        steps["go"]()
    """
    context = Context(make_project(tmp_path, source))
    rules = [each.rule for each in diagnose_all(context)]
    listed = [each for each in context.unexamined_places if "is imported" in each.reason]
    assert (rules, bool(listed)) == ([] if is_cut else ["main-guard"], is_cut)
