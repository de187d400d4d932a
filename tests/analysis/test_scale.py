"""Shapes that blow up analyses. Work is counted in function calls, so that no test is timed."""

import cProfile
import pstats

import pytest

from safeify import limits
from safeify.analysis.evaluation.engine import _thinned
from safeify.analysis.evaluation.values import ANY_KEY, Box
from safeify.analysis.facts import forms
from safeify.analysis.stack import with_deep_stack
from support import make_project

SEND = "import pickle\npickle.dumps({})\n"


def import_cycle(size):
    files = {
        f"m{i}.py": f"from m{(i + 1) % size} import *\nimport m{(i - 1) % size}\n"
        for i in range(size)
    }
    files[f"m{size - 1}.py"] += "def make():\n    return lambda: 1\n"
    return files | {"main.py": "from m0 import make\n" + SEND.format("make()")}


def one_attribute_name(size):
    classes = "".join(
        f"class C{i}:\n    def __init__(self, step):\n        self.step = step\nC{i}(lambda: {i})\n"
        for i in range(size)
    )
    return classes + "def save(job):\n    pickle.dumps(job.step)\n" + SEND.format("C0(lambda: 0)")


def chain_of_returns(size):
    links = "".join(f"def f{i}():\n    return f{i + 1}()\n" for i in range(size))
    return links + f"def f{size}():\n    return lambda: 1\n" + SEND.format("f0()")


def chain_of_arguments(size):
    links = "".join(f"def f{i}(x):\n    f{i + 1}(x)\n" for i in range(size))
    return f"import pickle\n{links}def f{size}(x):\n    pickle.dumps(x)\nf0(lambda: 1)\n"


def doubling_calls(size):
    links = "".join(f"def f{i}(x):\n    return f{i + 1}(x) or f{i + 1}([x])\n" for i in range(size))
    return links + f"def f{size}(x):\n    return x\n" + SEND.format("(f0(1), lambda: 1)")


def huge_literal(size):
    rows = ", ".join(f"'k{i}': [{i}, (1.5, 'x')]" for i in range(size * 10))
    return f"table = {{{rows}, 'step': lambda: 1}}\n" + SEND.format("table")


def long_sum(size):
    return f"total = {' + '.join(['x'] * size)}\n" + SEND.format("(total, lambda: 1)")


def work(folder, files):
    profile = cProfile.Profile()
    found = with_deep_stack(lambda: profile.runcall(lambda: make_project(folder, files).crossings))
    assert len(found.definitions) == 1
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "shape",
    [
        import_cycle,
        one_attribute_name,
        chain_of_returns,
        chain_of_arguments,
        doubling_calls,
        huge_literal,
        long_sum,
    ],
)
def test_ten_times_the_code_is_at_most_twelve_times_the_work(tmp_path, shape):
    work(tmp_path / "warm-up", shape(2))
    assert work(tmp_path / "large", shape(1000)) <= 12 * work(tmp_path / "small", shape(100))


def test_a_search_that_runs_out_of_budget_says_so(tmp_path):
    crossings = make_project(tmp_path, chain_of_returns(7000)).crossings
    assert not crossings.definitions
    assert [place.line for place in crossings.unexamined] == [14004]


def test_a_class_factory_that_is_applied_to_its_own_result_ends(tmp_path):
    source = """
        def extended(base):
            class Part(base):
                def __getstate__(self):
                    return super().__getstate__()
            return Part
        import pickle
        pickle.dumps(extended(extended(object))())
    """
    [sent] = make_project(tmp_path, source).crossings.definitions
    assert sent.definition.name == "Part"


def test_a_list_that_is_added_to_itself_again_and_again_is_not_written_out(tmp_path):
    source = "steps = [lambda: 1]\n" + "steps = steps + steps\n" * 60 + SEND.format("steps")
    [sent] = make_project(tmp_path, source).crossings.definitions
    assert sent.definition.name == "<lambda>"


def test_merged_containers_hold_each_part_once():
    """`a.lines += b.lines` merges copies of the same parts, again and again."""
    name, frame = [forms.NAME, 0], object()
    copies = [Box("sequence", [(ANY_KEY, name, frame)]) for _ in range(4 * limits.VALUES)]
    boxes = [value for value in _thinned(dict.fromkeys(copies)) if isinstance(value, Box)]
    assert [len(box.parts) for box in boxes if box.is_merged] == [1]
