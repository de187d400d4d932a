"""Routes that are false, each beside a twin that differs in one place and is true."""

import re
from pathlib import Path

import pytest

from safeify import pipeline
from support import make_project

HEADER = """\
import copyreg, concurrent.futures as cf, multiprocessing as mp, pickle, queue, threading, types
import collections, os, torch, torchvision.transforms as T
from torch.utils.data import DataLoader, Dataset, IterableDataset

def send(value):
    mp.Process(target=print, args=(value,)).start()
"""
TEXT = Path(__file__).with_name("near_misses.txt").read_text(encoding="utf-8")
PROGRAMS = dict(block.split("\n", 1) for block in TEXT.split("\n### ")[1:])
CHOICE = re.compile(r"<<(.*?)\|(.*?)>>", re.DOTALL)


def findings(folder, source):
    outcome = pipeline.run(make_project(folder, HEADER + source), check_only=True)
    assert not outcome.failures, outcome.failures[0].traceback
    return [f"{finding.rule} {finding.symbol}" for finding in outcome.findings]


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_the_twin_is_found(tmp_path, name):
    assert findings(tmp_path / "false", CHOICE.sub(r"\1", PROGRAMS[name])) == []
    found = findings(tmp_path / "true", CHOICE.sub(r"\2", PROGRAMS[name]))
    assert found
    assert not any(each.startswith("syntax-error") for each in found)


def test_a_holder_that_keeps_itself_ends_the_search(tmp_path):
    source = """
def build(parts):
    for _ in 'ab':
        parts = torch.nn.ModuleList([parts, lambda: 1])
    return parts[0][0]
if __name__ == "__main__":
    send(build([]))
"""
    assert findings(tmp_path, source) == ["lambda build.<locals>.<lambda>"]


@pytest.mark.parametrize(("others", "expected"), [(1, ["lambda <lambda>"]), (12, [])])
def test_a_much_used_dict_class_does_not_pool_its_items(tmp_path, others, expected):
    source = "class Options(dict):\n    def publish(self): send(self)\n"
    source += "TABLE = Options(act=lambda x: x)\n" + "Options(size=1)\n" * others
    assert findings(tmp_path, source) == expected
