"""What `--assume-spawn` and `--everywhere` add to a plain run."""

import pytest

from support import make_project

HEADER = """\
import argparse, dataclasses, functools, multiprocessing as mp, sys
from concurrent.futures import ProcessPoolExecutor
import torch
from torch.utils.data import DataLoader

def make():
    def bad(*args):
        return args
    return bad
"""


def finds(folder, source, **settings):
    definitions = make_project(folder, source, **settings).crossings.definitions
    return any(sent.definition.name == "bad" for sent in definitions)


WORKAROUNDS = [
    "mp.get_context('fork').Process(target=make()).start()",
    "mp.set_start_method('fork'); mp.Process(target=make()).start()",
    "mp.get_context('fork').Pool(2, make())",
    "ProcessPoolExecutor(mp_context=mp.get_context('fork'), initializer=make())",
    "torch.multiprocessing.start_processes(make(), start_method='fork')",
    "DataLoader([], collate_fn=make(), num_workers=2, multiprocessing_context='fork')",
    "DataLoader([], collate_fn=make(), num_workers=0)",
    "WORKERS = 0; DataLoader([], collate_fn=make(), num_workers=WORKERS)",
    "DataLoader([], collate_fn=make(), **{'num_workers': 0})",
    "load = functools.partial(DataLoader, num_workers=0); load([], collate_fn=make())",
]


@pytest.mark.parametrize("code", WORKAROUNDS)
def test_assume_spawn_looks_past_a_workaround(tmp_path, code):
    source = f"{HEADER}\nif __name__ == '__main__':\n    {code}\n"
    assert not finds(tmp_path, source)
    assert finds(tmp_path, source, assume_spawn=True)


@pytest.mark.parametrize(
    "code",
    [
        "import joblib; joblib.Parallel(2)([joblib.delayed(make())()])",
        "import multiprocessing.pool as pools; pools.ThreadPool(2).map(make(), [1])",
    ],
)
def test_assume_spawn_adds_no_workers_that_nobody_asked_for(tmp_path, code):
    assert not finds(tmp_path, f"{HEADER}\n{code}\n", assume_spawn=True)


@pytest.mark.parametrize(
    "source",
    [
        "def make():\n    def bad(): ...\n    return bad",
        "def make():\n    def bad(): ...\n    return {'step': [bad]}",
        "def make():\n    def bad(): ...\n    yield bad",
        "def make():\n    class bad: ...\n    return bad()",
        "class A:\n    def tune(self):\n        def bad(): ...\n        self.step = bad",
        "import functools\ndef make():\n    def bad(x): ...\n    return functools.partial(bad, 1)",
        "def patch(model):\n    def bad(): ...\n    model.step = bad",
        "def extend(steps):\n    def bad(): ...\n    steps.append(bad)",
    ],
)
def test_everywhere_takes_what_outlives_its_function(tmp_path, source):
    assert not finds(tmp_path, source)
    assert finds(tmp_path, source, everywhere=True)


@pytest.mark.parametrize(
    "files",
    [
        "def order(rows):\n    def bad(row): ...\n    return sorted(rows, key=bad)",
        "def total(rows):\n    def bad(row): return 1\n    return [bad(row) for row in rows]",
        {"tests/test_a.py": "def make():\n    def bad(): ...\n    return bad"},
    ],
)
def test_everywhere_leaves_what_stays_in_its_function_or_in_tests(tmp_path, files):
    assert not finds(tmp_path, files, everywhere=True)
