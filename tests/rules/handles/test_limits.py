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


def test_settings_that_change_beyond_the_callers_that_are_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_ABOVE", 3)
    source = READER.format("load(path)") + "def load(cfg):\n    return gzip.open(cfg.name, 'rb')\n"
    source += chain(6, "Reader(x)")
    user = (
        "from main import send, step0\n"
        "def go(cfg):\n    reader = step0(cfg)\n    cfg.name = 'b'\n    send(reader)\n"
    )
    assert "which may change (user.py:4)" in refusal(tmp_path, {"main.py": source, "user.py": user})


def test_a_sequential_read_with_too_many_callers(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_ABOVE", 3)
    source = READER.format("open(path, 'rb')").replace("        self.file.seek(index)\n", "")
    source = source.partition("def send")[0] + chain(6, "x.read(0)")
    source += "def main():\n    reader = Reader('a')\n"
    source += (
        "    multiprocessing.Process(target=reader.read, args=(0,)).start()\n    step0(reader)\n"
    )
    assert "too much code reads it" in refusal(tmp_path, source)


def test_a_release_that_runs_too_much_code_to_rule_out_a_new_open(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_BELOW", 4)
    methods = (
        "        self.reset()\n"
        "    def reset(self):\n        self.file = None\n        step0(self)\n"
        "    def start(self):\n        self.file = open('a', 'rb')\n"
    )
    source = READER.format("open(path, 'rb')").replace("    def read", methods + "    def read")
    source = source.replace("self.file = open(path, 'rb')", "self.start()")
    source += chain(6, "x.start()") + "def main():\n    send(Reader('a'))\n"
    assert rewrite(tmp_path, source).findings


def test_a_cache_with_too_many_callers_is_listed_as_unexamined(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_ABOVE", 3)
    source = "import multiprocessing\nFILE = open('a', 'rb')\n" + chain(6, "FILE.read(x)")
    source += "def main():\n    multiprocessing.Process(target=step0, args=(1,)).start()\n"
    assert any("`FILE`" in place.reason for place in rewrite(tmp_path, source).unexamined)


def test_a_start_too_far_down_to_tell_whether_a_read_precedes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FUNCTIONS_ABOVE", 4)
    source = READER.format("open(path, 'rb')").replace("        self.file.seek(index)\n", "")
    source = source.partition("def send")[0].replace("read(1)", "read()")
    source += chain(6, "multiprocessing.Process(target=x.read, args=(0,)).start()")
    source += "def main():\n    reader = Reader('a')\n    reader.read(0)\n    step0(reader)\n"
    assert "if the parent reads first" in refusal(tmp_path, source)


def test_a_read_before_workers_in_a_function_with_no_known_caller(tmp_path):
    source = READER.format("open(path, 'rb')").replace("        self.file.seek(index)\n", "")
    source = source.partition("def send")[0].replace("read(1)", "read()")
    source += "def main():\n    reader = Reader('a')\n    reader.read(0)\n"
    source += "    multiprocessing.Process(target=reader.read, args=(0,)).start()\n"
    assert ".tell()" in rewrite(tmp_path, source).texts["main.py"]
