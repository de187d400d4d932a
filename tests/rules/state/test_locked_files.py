"""A lock that guards a file is never replaced by one for each process."""

import pytest

from safeify import limits
from support import rewrite

PROGRAM = """\
import json, multiprocessing, os, pathlib, sqlite3, threading, zipfile
import h5py, numpy as np, yaml

def store(path):
    pathlib.Path(path).write_text("1")

def update(path):
    store(path)

class Tally:
    def __init__(self, path):
        self.path = path
        self.lock = threading.Lock()

    def add(self, n, mode="a"):
        with self.lock:
            {}

def main():
    multiprocessing.Pool(2).map(Tally("a").add, [1])
"""
WRITES = [
    "np.save(self.path, np.load(self.path) + n)",
    "n.to_parquet(self.path)",
    "h5py.File(self.path, 'a')['n'] = n",
    "zipfile.ZipFile(self.path, mode='w').writestr('n', n)",
    "pathlib.Path(self.path).open('r+').write(n)",
    "open(self.path, mode)",
    "json.dump(n, n.file)",
    "os.replace(n, self.path)",
    "sqlite3.connect(self.path).commit()",
    "update(self.path)",
]
READS = [
    "return np.load(self.path)",
    "return open('a').read()",
    "n.append(h5py.File(self.path, 'r').keys() is None)",
    "return yaml.dump(n), n.to_json()",
    "print(n)",
]


@pytest.mark.parametrize("code", WRITES)
def test_refuses_a_writer(code, tmp_path):
    result = rewrite(tmp_path, PROGRAM.format(code))
    assert not result.changes
    assert "it guards a file" in result.findings[0].message


@pytest.mark.parametrize("code", READS)
def test_gives_a_reader_a_new_lock(code, tmp_path):
    assert rewrite(tmp_path, PROGRAM.format(code)).summary == ["unpicklable-state Tally.lock fixed"]


def test_it_is_unsafe_when_there_is_too_much_to_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_BELOW", 20)
    chain = "".join(f"def step{n}():\n    step{n + 1}()\n" for n in range(30))
    result = rewrite(tmp_path, PROGRAM.format("step0()") + chain)
    assert result.findings[0].safety == "unsafe"
    assert not result.changes
    assert "too much code" in result.findings[0].message


@pytest.mark.parametrize(
    ("code", "shown"), [("TOTAL[0] += n", "TOTAL"), ("self.path[0][n] = 1", "tally.path")]
)
def test_refuses_an_update_that_the_parent_awaits(code, shown, tmp_path):
    source = PROGRAM.format(code).replace('Tally("a").add', "tally.add") + f"    print({shown})\n"
    source = source.replace("def main():", "TOTAL = [0]\ndef main():\n    tally = Tally([[0]])")
    result = rewrite(tmp_path, source)
    assert not result.changes
    assert "their own copies" in result.findings[0].message
