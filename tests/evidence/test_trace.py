"""What a traced run shows."""

import re
import sys

import pytest

from support import START_METHODS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


def shown(evidence):
    """The path in the live object of each hazard, with its line."""
    found = re.findall(r"\n  \S+:(\d+): `(.+?)` is", evidence.notes[-1])
    return {path: int(line) for line, path in found}


@pytest.mark.parametrize("method", START_METHODS)
def test_one_run_shows_every_hazard_with_its_path_and_line(trace, method):
    evidence = trace(
        """
        import collections, functools, multiprocessing, threading, zipfile

        class Part:
            __slots__ = ("__guard", "unset")
            def __init__(self):
                self.__guard = threading.Lock()
            def apply(self): ...

        class Model:
            def __init__(self):
                self.steps = [1, {"first": functools.partial(Part().apply)}]
                self.counts = collections.defaultdict(lambda: 0)
                self.archive = zipfile.ZipFile("out.zip", "w")
                self.dropped = threading.Lock()
                class Local: ...
                self.local = Local()
            def __getstate__(self):
                return dict(self.__dict__, dropped=None)

        if __name__ == "__main__":
            model = Model()
            multiprocessing.Process(target=id, args=(model,)).start()
        """,
        method,
    )
    assert shown(evidence) == {
        "model.steps[1]['first'].func.__self__._Part__guard": 6,
        "model.counts.default_factory": 12,
        "model.archive": 13,
        "model.local": 15,
    }
    assert {sighting.route[-1].line for sighting in evidence.sightings} == {22}


@pytest.mark.parametrize("method", START_METHODS)
def test_children_are_watched(trace, method):
    evidence = trace(
        """
        import multiprocessing

        def fit(value):
            return {"predict": lambda: value}

        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                pool.apply(fit, (1,))
        """,
        method,
    )
    assert shown(evidence) == {"result['predict']": 4}
    assert evidence.sightings[0].route[-1].line == 7


def test_each_way_of_sending_is_watched(trace):
    evidence = trace(
        """
        import concurrent.futures, contextlib, multiprocessing as mp

        with mp.Pool(1) as pool, contextlib.suppress(Exception):
            list(pool.imap(id, (lambda: 4 for _ in "a")))
        with concurrent.futures.ProcessPoolExecutor(1) as executor:
            executor.submit(id, lambda: 6).exception()
            executor.map(id, [lambda: 7])
        mp.Queue().put(lambda: 8)
        with contextlib.suppress(Exception):
            mp.Pipe()[0].send(lambda: 10)
        """
    )
    ends = sorted((s.definition.place.line, s.route[-1].line) for s in evidence.sightings)
    assert ends == [(line, line) for line in (4, 6, 7, 8, 10)]


def test_sound_sends_show_nothing(trace):
    evidence = trace(
        """
        import logging, multiprocessing as mp, pathlib, re
        from multiprocessing.pool import ThreadPool

        ThreadPool(1).map(lambda value: value, [1])
        shared = (mp.Lock(), mp.Queue(), mp.Value("i"), mp.RawArray("d", 2), mp.Pipe(), mp.Event())
        plain = (logging.getLogger("a"), pathlib.Path(), re.compile("a"), type(None), ..., len)
        mp.Process(target=id, args=((shared, plain, ValueError("a")),)).start()
        """
    )
    assert (evidence.sightings, evidence.hazards, evidence.unresolved) == ((), (), False)


def test_a_pinned_fork_pickles_nothing_unless_spawn_is_assumed(trace):
    program = """
        import multiprocessing
        multiprocessing.get_context("fork").Pool(1, initializer=lambda: None).close()
    """
    assert shown(trace(program)) == {}
    assert shown(trace(program, settings={"assume_spawn": True})) == {"initializer": 2}


READER = """
    import multiprocessing, os

    class Records:
        def __init__(self):
            self.file = open(__file__, "rb", buffering=0)
            {remember}
        def __getstate__(self):
            return dict(self.__dict__, file=None)
        def read(self):
            {read}

    records = Records()
    multiprocessing.Process(target=records.read).start()
"""


@pytest.mark.parametrize(
    ("remember", "read", "hazards"),
    [
        ("", "self.file.read(1)", {"records.file": 5}),
        ("", "os.pread(self.file.fileno(), 1, 0)", {}),
        ("self.pid = os.getpid()", "self.pid == os.getpid() and self.file.read(1)", {}),
    ],
)
def test_a_descriptor_is_a_hazard_if_the_child_moves_its_offset(trace, remember, read, hazards):
    assert shown(trace(READER.format(remember=remember, read=read))) == hazards


def test_what_cannot_be_unpickled_is_a_hazard(trace):
    evidence = trace(
        """
        import multiprocessing

        class Late(Exception):
            def __init__(self, job, days):
                super().__init__(job)

        class Proxy:
            def __init__(self):
                self.inner = 1
            def __getattr__(self, name):
                return getattr(self.inner, name)

        class Job:
            def __run(self, *arguments): ...
            def start(self):
                multiprocessing.Process(target=self.__run, args=(Late(1, 2), Proxy())).start()

        Job().start()
        """
    )
    assert sorted(shown(evidence).values()) == [3, 7, 14]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older code objects have no columns")
def test_lambdas_on_one_line_are_told_apart(trace):
    evidence = trace(
        """
        import multiprocessing
        pair = (lambda: 1, lambda: 2)
        multiprocessing.Process(target=pair[1]).start()
        """
    )
    assert [sighting.definition.place.column for sighting in evidence.sightings] == [19]


def test_a_dependencys_hazard_is_reported_where_the_project_sends_it(trace, tmp_path):
    (tmp_path / "vendor.py").write_text("def make():\n    return lambda: None\n")
    program = """
        import multiprocessing, vendor
        multiprocessing.Process(target=vendor.make()).start(){}
    """
    (finding,) = trace(program.format("")).unreported([])
    assert (finding.rule, finding.line, finding.fixable) == ("lambda", 2, False)
    assert "vendor.py" in finding.problem
    assert trace(program.format("  # safeify: ignore[lambda]")).unreported([]) == []


def test_without_fork_pickling_methods_are_left_to_the_analysis(trace):
    evidence = trace(
        """
        import multiprocessing, os

        class Store:
            def __getstate__(self):
                raise SystemExit("pickled")

        def refuse():
            raise OSError("no memory")

        worker = multiprocessing.Process(target=id, args=([Store(), lambda: 1],))
        os.fork = refuse
        worker.start()
        """
    )
    assert {sighting.definition.name for sighting in evidence.sightings} == {"Store", "<lambda>"}


@pytest.mark.parametrize(
    ("keeps", "name"),
    [
        ("FILES = {'a': open(__file__, 'rb')}\ndef file(): return FILES['a']", "FILES"),
        ("class Held: file = open(__file__, 'rb')\ndef file(): return Held.file", "Held.file"),
        ("@functools.lru_cache(None)\ndef file(): return open(__file__, 'rb')", "file"),
    ],
)
def test_a_file_in_a_global_bears_out_a_finding_but_makes_none(trace, keeps, name):
    evidence = trace(
        "import functools, multiprocessing\n"
        f"{keeps}\n"
        "UNREAD = open(__file__)\n"
        "def read(): file().read()\n"
        "file()\n"
        "multiprocessing.Process(target=read).start()\n"
    )
    assert [s.symbol for s in evidence.confirmations if "shared-handle" in s.rules] == [name]
    assert evidence.completed([]) == []
