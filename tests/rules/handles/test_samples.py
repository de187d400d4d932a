"""Most samples define `build()`, as `support.readers` describes. The rest are whole programs."""

import pickle
from pathlib import Path

import pytest

from support import rewrite
from support.cases import cases
from support.golden import as_list
from support.readers import check_fixed, in_child, load, program, reads

SAMPLES = Path(__file__).with_name("samples")


@cases(*(SAMPLES / f"{name}.txt" for name in ("opens", "derived", "lazy")))
def test_reads_the_same_everywhere(case, tmp_path, files):
    after = check_fixed(case.files["main.py"], tmp_path, files, pool=case.title.startswith("pool:"))
    assert all(text in after for text in as_list(case.writes))
    assert not any(text in after for text in as_list(case.extra.get("lacks", ())))


@cases(SAMPLES / "refused.txt")
def test_is_left_alone_for_the_stated_reason(case, tmp_path):
    result = rewrite(tmp_path, program(case.files["main.py"]))
    assert not result.changes
    [finding, *_] = [finding for finding in result.findings if case.says in finding.message]
    assert finding.safety == ("unsafe" if case.extra.get("unsafe") else None)


@cases(SAMPLES / "sound.txt")
def test_finds_nothing_in_sound_code(case, tmp_path):
    assert rewrite(tmp_path, program(case.files["main.py"])).findings == []


@cases(*(SAMPLES / f"{name}.txt" for name in ("programs", "surroundings", "closed")))
def test_whole_programs(case, tmp_path):
    case.check(tmp_path)


PLAIN = """
    class Data:
        def __init__(self, path):
            self.file = {opening}

        def read(self, index):
            if self.file is None:
                return None
            self.file.seek(index * 8)
            return self.file.read(8)

        def close(self):
            self.file.close()

    def build():
        return Data("a.txt")
"""


def rewritten(folder, opening="open(path, 'rb')", **settings):
    before = program(PLAIN.format(opening=opening))
    return before, rewrite(folder, before, **settings).texts["main.py"]


def test_one_plain_handle_costs_few_lines(tmp_path):
    before, after = rewritten(tmp_path)
    assert 0 < after.count("\n") - before.count("\n") <= 15


def test_closing_opens_nothing(tmp_path, files):
    _, after = rewritten(tmp_path)
    assert in_child(lambda: load(after, files).Data("missing.txt").close()) is None


def test_keep_first_open_keeps_the_constructor_failing(tmp_path, files):
    _, after = rewritten(tmp_path, keep_first_open=True)
    with pytest.raises(AssertionError, match="FileNotFoundError"):
        in_child(lambda: load(after, files).Data("missing.txt") and None)


def test_an_old_pickle_without_a_handle_still_loads(tmp_path, files):
    before, after = rewritten(tmp_path, "open(path, 'rb') if path else None")
    assert before != after
    blob = in_child(lambda: pickle.dumps(load(before, files).Data(None)))
    assert set(in_child(lambda: load(after, files) and reads(pickle.loads(blob)))) == {"None"}


def test_a_guarded_import_stays_where_it_is_checked(tmp_path):
    source = """
        import multiprocessing

        class Data:
            def __init__(self, path):
                try:
                    import lmdb
                except ImportError:
                    raise ImportError("Please install lmdb.")
                self.env = lmdb.open(path, readonly=True)

            def read(self, index):
                return self.env.begin().get(index)

        def main():
            multiprocessing.Pool().map(Data("a.lmdb").read, [])
    """
    result = rewrite(tmp_path, source)
    assert result.summary == ["eager-handle Data.env fixed"]
    constructor = result.texts["main.py"].split("def __init__")[1].split("def ")[0]
    assert "try:\n            import lmdb  # noqa: F401\n" in constructor


@pytest.mark.parametrize(
    ("opening", "words"),
    [
        ("lmdb.open(path, readonly=True, lock=False)", "opens it when needed"),
        ("lmdb.open(path, readonly=True)", "once in each process"),
        ("self.open(path).get('a')", "a handle from h5py's `self.open(path).get`"),
    ],
)
def test_the_finding_says_what_is_held_and_what_is_done(opening, words, tmp_path):
    source = f"""
        import h5py, lmdb, multiprocessing

        class Data:
            def __init__(self, path):
                self.rows = {opening}

            def open(self, path):
                return h5py.File(path, "r")

            def read(self, index):
                return len(self.rows)

        def main():
            multiprocessing.Process(target=Data("a").read, args=(0,)).start()
    """
    assert words in rewrite(tmp_path, source).findings[0].message
