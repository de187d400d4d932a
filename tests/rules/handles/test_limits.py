"""A safety check that cannot read all that it needs to leaves the code alone."""

from safeify import limits
from support import rewrite


def chain(length, last, name="step"):
    """`step0(x)` calls `step1(x)`, and so on; the last one returns `last`."""
    steps = (f"def {name}{n}(x):\n    return {name}{n + 1}(x)\n" for n in range(length))
    return "".join(steps) + f"def {name}{length}(x):\n    return {last}\n"


def refusal(folder, files):
    result = rewrite(folder, files)
    assert not result.changes
    return " ".join(finding.message for finding in result.findings)


READER = """\
import gzip, multiprocessing, os, random
class Reader:
    def __init__(self, path):
        self.file = {}
    def read(self, index):
        self.file.seek(index)
        return self.file.read(1)
def send(reader):
    multiprocessing.Pool(2).map(reader.read, [1])
"""


def test_an_opener_that_varies_far_down(tmp_path):
    source = READER.format("step0(path)") + "def step0(x):\n    return gzip.open(name0(x), 'rb')\n"
    source += chain(5, "random.choice(x)", "name") + "def main():\n    send(Reader('ab'))\n"
    assert "may answer differently" in refusal(tmp_path, source)


def test_a_removal_far_above_the_open(tmp_path):
    source = READER.format("open(path, 'rb')")
    source += chain(8, "multiprocessing.Process(target=Reader(x).read, args=(1,))")
    source += "def main(path):\n    job = step0(path)\n    os.remove(path)\n    job.start()\n"
    assert "is removed or replaced" in refusal(tmp_path, source)


def test_an_open_with_too_many_callers_to_rule_out_a_removal(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_ABOVE", 5)
    source = READER.format("open(path, 'rb')") + "def tidy():\n    os.remove('a.bin')\n"
    source += "".join(f"def use{n}():\n    send(Reader('a.bin'))\n" for n in range(10))
    assert "perhaps before a worker opens it" in refusal(tmp_path, source)
