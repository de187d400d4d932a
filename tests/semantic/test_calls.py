"""The call graph, with the calls that no syntax shows."""

import pytest

from safeify import limits
from safeify.rules.context import Context
from support import make_project

PROGRAM = """
import dataclasses, multiprocessing

class Rows:
    def __getitem__(self, index):
        return index
    def __len__(self):
        return 1
    @property
    def size(self):
        return 1
    def unused(self):
        pass

@dataclasses.dataclass
class Point:
    x: int
    def __post_init__(self):
        pass

def by_size(item):
    return item

def both():
    pass

def task(item):
    rows = Rows()
    both()
    return sorted([rows[0], rows.size, Point(1)], key=by_size)

def main():
    both()
    len(Rows())
    multiprocessing.Pool().map(task, [1])

if __name__ == "__main__":
    main()
"""


def test_below(program):
    code = program(PROGRAM)
    found = code.model.calls.below(code.definition("task"))
    assert found.complete
    assert {visit.function.symbol for visit in found} == {
        *("task", "both", "by_size", "Rows.__getitem__", "Rows.size", "Point.__post_init__")
    }


def test_below_one_statement(program):
    code = program(PROGRAM)
    found = code.model.calls.below_sites([code.site("len(Rows())")])
    assert [visit.function.symbol for visit in found] == ["Rows.__len__"]


def test_above(program):
    code = program(PROGRAM)
    found = code.model.calls.above(code.site("len(Rows())"))
    assert [caller.inside.symbol for caller in found] == ["main", "<module>"]
    assert found.items[1].site == code.site("main()")


@pytest.mark.parametrize(
    ("symbol", "parent", "worker", "unknown"),
    [
        ("main", True, False, False),
        ("task", False, True, False),
        ("both", True, True, False),
        ("by_size", False, True, False),
        ("Rows.size", False, True, False),
        ("Rows.__getitem__", False, True, False),
        ("Rows.__len__", True, False, False),
        ("Point.__post_init__", False, True, False),
        ("Rows.unused", False, False, True),
    ],
)
def test_runs_in(program, symbol, parent, worker, unknown):
    code = program(PROGRAM)
    runs = code.model.calls.runs_in(code.definition(symbol))
    assert (runs.parent, runs.worker, runs.unknown) == (parent, worker, unknown)


def test_depth_is_no_limit_and_the_limit_is_said(program, monkeypatch):
    code = program("".join(f"def f{n}():\n    f{n + 1}()\n" for n in range(40)))
    assert len(code.model.calls.below(code.definition("f0"))) == 40
    monkeypatch.setattr(limits, "FUNCTIONS_BELOW", 5)
    assert not code.model.calls.below(code.definition("f1")).complete


@pytest.mark.parametrize(("limit", "complete"), [(1, True), (0, False)])
def test_a_search_of_callers_says_when_it_left_files_out(tmp_path, monkeypatch, limit, complete):
    monkeypatch.setattr(limits, "FILES_FOR_AN_OPERATOR", limit)
    model = Context(make_project(tmp_path, PROGRAM)).model
    (method,) = (code for code in model.files.code_in("main.py") if code.name == "__getitem__")
    assert model.calls.roots(method).complete == complete
    inside = model.site(method)
    assert model.calls.above(inside.at(inside.node.body[0])).complete == complete
