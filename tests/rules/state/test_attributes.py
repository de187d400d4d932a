"""Each kind of state, in the shapes in which classes hold it."""

import copy
import pickle
import textwrap

import pytest

IMPORTS = """
import collections, functools, importlib, json, multiprocessing, queue, random, struct
import threading, types, weakref
from concurrent.futures import ThreadPoolExecutor

SHARED = threading.Lock()

"""


def program(init, use, extra="", parameters="", arguments=""):
    def block(code, depth):
        return textwrap.indent(textwrap.dedent(code).strip("\n"), "    " * depth)

    return (
        f"{IMPORTS}\nclass Thing:\n    def __init__(self{parameters}):\n{block(init, 2)}\n\n"
        f"    def use(self):\n{block(use, 2)}\n\n{block(extra, 1)}\n\n"
        f"def make():\n    return Thing({arguments})\n\n"
        "def work(thing):\n    return thing.use()\n"
    )


def each(cases):
    return pytest.mark.parametrize("source", cases.values(), ids=list(cases))


LOCKED = "with self.lock:\n    return 1"
CURED = {
    "lock": program("self.lock = threading.Lock()", LOCKED),
    "private": program(
        "self.__lock = threading.RLock()", "with self.__lock, self.__lock:\n    return 1"
    ),
    "module-level lock": program("self.lock = SHARED", "return self.lock is SHARED"),
    "or a stand-in": program(
        "import contextlib\nself.lock = threading.Lock() if safe else contextlib.nullcontext()",
        LOCKED,
        "",
        ", safe",
        "True",
    ),
    "a view or a list": program(
        "self.names = names.keys() if names else ['b']",
        "return 'a' in self.names, len(self.names)",
        "",
        ", names",
        "{'a': 1}",
    ),
    "through a local": program("lock = threading.Lock()\nself.lock = lock", LOCKED),
    "imported in the method": program("from threading import RLock\nself.lock = RLock()", LOCKED),
    "from a helper": program(
        "self.lock = self.new_lock()", LOCKED, "def new_lock(self):\n    return threading.Lock()"
    ),
    "set in a helper": program(
        "self.setup()", LOCKED, "def setup(self):\n    self.lock = threading.Lock()"
    ),
    "or None": program(
        "self.lock = threading.Lock() if safe else None", LOCKED, "", ", safe", "True"
    ),
    "sometimes absent": program(
        "if safe:\n    self.lock = threading.Lock()", LOCKED, "", ", safe", "True"
    ),
    "default for a parameter": program(
        "self.lock = lock or threading.Lock()", LOCKED, "", ", lock=None"
    ),
    "default in a branch": program(
        "if lock is None:\n    lock = threading.Lock()\nself.lock = lock", LOCKED, "", ", lock=None"
    ),
    "condition on another lock": program(
        "self.lock = threading.Lock()\nself.ready = threading.Condition(self.lock)",
        "with self.ready:\n    return self.lock.locked()",
    ),
    "semaphore of a kept size": program(
        "self.size = size\nself.lock = threading.Semaphore(size)",
        "return self.lock._value",
        "",
        ", size",
        "3",
    ),
    "semaphore of a size that changes": program(
        "self.size = size\nself.lock = threading.Semaphore(self.size * 2)\nself.grow()",
        "return self.lock._value",
        "def grow(self):\n    self.size += 1",
        ", size",
        "3",
    ),
    "list of locks": program(
        "self.locks = [threading.Lock() for _ in range(count)]",
        "return [lock.locked() for lock in self.locks]",
        "",
        ", count",
        "3",
    ),
    "dict of locks": program(
        "self.locks = {}\nfor key in 'ab':\n    self.locks[key] = threading.Lock()",
        "return {key: lock.locked() for key, lock in self.locks.items()}",
    ),
    "thread-local with a first value": program(
        "self.local = threading.local()\nself.local.depth = depth",
        "return self.local.depth",
        "",
        ", depth",
        "4",
    ),
    "executor that workers use": program(
        "self.threads = ThreadPoolExecutor(max_workers=count)",
        "return self.threads.submit(abs, -1).result(), self.threads._max_workers",
        "",
        ", count",
        "3",
    ),
    "lazy executor": program(
        "self.threads = None\nself.use()",
        "if self.threads is None:\n    self.threads = ThreadPoolExecutor(2)\n"
        "return self.threads.submit(abs, -1).result()",
    ),
    "thread and its event": program(
        "self.stop = threading.Event()\nself.thread = threading.Thread(target=int)",
        "return 1",
        "def close(self):\n    self.stop.set()\n    self.thread.join()",
    ),
    "list of threads": program(
        "self.threads = []\nself.threads.append(threading.Thread(target=int))", "return 1"
    ),
    "spent generator": program(
        "self.rows = (n for n in range(3))\nself.all = list(self.rows)", "return self.all"
    ),
    "view of a kept parameter": program(
        "self.table = table\nself.sizes = table.values()",
        "self.table['c'] = 3\nreturn list(self.sizes)",
        "",
        ", table",
        "{'a': 1}",
    ),
    "view that is iterated": program("self.names = {'a': 1}.keys()", "return sorted(self.names)"),
    "view with set operations": program(
        "self.names = table.keys()", "return self.names & {'a', 'z'}", "", ", table", "{'a': 1}"
    ),
    "view of a dict that is replaced": program(
        "self.table = {'a': 1}\nself.pairs = self.table.items()\nself.clear()",
        "return ('a', 1) in self.pairs",
        "def clear(self):\n    self.table = {}",
    ),
    "mapping proxy": program(
        "self._table = {}\nself.table = types.MappingProxyType(self._table)",
        "self._table['a'] = 1\nreturn dict(self.table)",
    ),
    "mapping proxy of a temporary": program(
        "self.table = types.MappingProxyType({'a': 1})", "return type(self.table), self.table['a']"
    ),
    "module": program("self.codec = json", "return self.codec.dumps(1)"),
    "module imported in the method": program(
        "import marshal\nself.codec = marshal", "return self.codec.dumps(1)"
    ),
    "module by name": program(
        "self.codec = importlib.import_module(name)",
        "return self.codec.__name__",
        "",
        ", name",
        "'os.path'",
    ),
    "module or an object": program(
        "self.rng = random.Random(seed) if seed else random",
        "return self.rng.choice([1])",
        "",
        ", seed",
        "0",
    ),
    "cache on a method": program(
        "self.use = functools.lru_cache(size)(self.use)",
        "return self.use.cache_info().maxsize",
        "",
        ", size",
        "5",
    ),
    "cache beside a method": program(
        "self.cached = functools.lru_cache(maxsize=None)(self.double)",
        "return self.cached(2)",
        "def double(self, n):\n    return n * 2",
    ),
    "struct": program(
        "self.layout = struct.Struct(form)", "return self.layout.pack(1)", "", ", form", "'<i'"
    ),
    "weak cache that workers leave alone": program(
        "self.seen = weakref.WeakValueDictionary()",
        "return 1",
        "def note(self, x):\n    self.seen[1] = x",
    ),
}


@each(CURED)
def test_cured(trial, source):
    trial(source).assert_cured()


REFUSED = {
    "is handed to the object": program(
        "self.lock = lock", LOCKED, "", ", lock", "threading.Lock()"
    ),
    "puts the items in before the attributes": program(
        "self.lock = threading.Lock()",
        "return 1",
        "def __setitem__(self, key, value):\n    with self.lock:\n        pass",
    ).replace("Thing:", "Thing(dict):"),
    "would count in its own copy": program(
        "self.lock = threading.Lock()\nself.last = 0",
        "with self.lock:\n    self.last += 1\n    return self.last",
    )
    + "def many():\n    multiprocessing.Pool().map(make().use, 'ab')\n",
    "it guards a file in": program("self.lock = threading.Lock()", "with self.lock:\n    note()")
    + "def note():\n    open('log', 'a')\n",
    "changes the module": program("self.codec = json\nself.codec.tag = 1", "return 1"),
    "guards a file": program(
        "self.lock = threading.Lock()",
        "with self.lock, open('log', 'a') as log:\n    log.write('x')",
    ),
    "made in more than one way": program(
        "self.lock = threading.RLock() if deep else threading.Lock()", LOCKED, "", ", deep", "True"
    ),
    "can also hold something else": program(
        "self.rows = (n for n in 'ab') if lazy else ['a']", "return 1", "", ", lazy", "True"
    ),
    "workers use it": program("self.rows = (n for n in 'ab')", "return next(self.rows)"),
    "Manager().Queue()": program("self.jobs = queue.Queue()", "return self.jobs.get()"),
    "refer to them weakly again": program("self.owner = weakref.ref(Thing)", "return self.owner()"),
    "pass it as the process starts": program("self.lock = multiprocessing.Lock()", LOCKED),
    "would still fail on `jobs`": program(
        "self.lock = threading.Lock()\nself.jobs = queue.Queue()", "return self.jobs.get()"
    ),
    "one of the things inside": program(
        "self.parts = {'n': 1, 'lock': threading.Lock()}", "return 1"
    ),
    "keep that value in an ordinary attribute": program(
        "self.local = threading.local()",
        "return getattr(self.local, 'user', None)",
        "def log_in(self):\n    self.local.user = 'root'",
    ),
}


@pytest.mark.parametrize(("words", "source"), REFUSED.items(), ids=list(REFUSED))
def test_refused(trial, words, source):
    trial(source).assert_refused(words)


def test_a_lock_that_counts_for_the_parent_is_refused(trial):
    source = program(
        "self.lock = threading.Lock()\nself.count = 0", "with self.lock:\n    self.count += 1"
    )
    source = source[: source.index("def make")] + textwrap.dedent("""
        def make(): ...
        def work(thing): ...
        def total():
            thing = Thing()
            with multiprocessing.Pool() as pool:
                pool.apply(thing.use)
            return thing.count
    """)
    trial(source).assert_refused("their own copies of `count`")


@pytest.mark.parametrize(
    "init",
    [
        "if safe:\n    self.lock = threading.Lock()",
        "self.lock = threading.Lock() if safe else None",
    ],
)
def test_an_object_without_the_lock_stays_so_and_its_old_pickle_loads(trial, init):
    run = trial(program(init, "return 1", "", ", safe", "True"))
    old = run.load(run.before).Thing(False)
    data = pickle.dumps(old)
    new = run.load(run.after).Thing(False)
    assert run.after != run.before
    assert vars(pickle.loads(data)) == vars(copy.deepcopy(new)) == vars(old)


def test_copies_share_the_lock_and_deep_copies_do_not(trial):
    extra = "def twin(self):\n    import copy\n    return copy.copy(self)"
    run = trial(program("self.lock = threading.Lock()", LOCKED, extra))
    thing = run.load(run.after).make()
    assert thing.twin().lock is thing.lock
    assert copy.deepcopy(thing).lock is not thing.lock


def test_a_copy_does_not_shut_down_the_pool_that_it_lacks(trial):
    extra = "def __del__(self):\n    self.threads.shutdown()"
    run = trial(program("self.threads = ThreadPoolExecutor()", "return 1", extra))
    run.assert_cured()
    copy.deepcopy(run.load(run.after).make()).__del__()


OWN_PROCESS = """
    import multiprocessing

    class Server:
        def start(self):
            {}

        def serve(self): ...

    def make(): ...
    def work(thing): ...
    Server().start
"""


def test_an_object_may_keep_the_one_process_that_it_is_sent_to(trial):
    start = "self.process = multiprocessing.Process(target=self.serve); self.process.start()"
    trial(OWN_PROCESS.format(start)).assert_untouched()


def test_several_processes_are_left_out(trial):
    start = "self.all = [multiprocessing.Process(target=self.serve) for _ in 'ab']"
    run = trial(OWN_PROCESS.format(start))
    assert run.result.summary == ["unpicklable-state Server.all fixed"]
    assert "state.pop('all', None)" in run.after


@pytest.mark.parametrize("clear", ["del self.pool", "self.pool = None"])
def test_what_a_method_takes_away_again_is_not_sent(trial, clear):
    init = f"self.pool = ThreadPoolExecutor()\nself.pool.shutdown()\n{clear}"
    trial(program(init, "return 1")).assert_untouched()


def test_a_special_method_that_hands_out_the_work_runs_in_the_parent(trial):
    extra = "def __iter__(self):\n    return self.pool.imap(self.use, 'ab')"
    run = trial(program("self.pool = multiprocessing.Pool()", "return 1", extra))
    assert run.result.summary == ["unpicklable-state Thing.pool fixed"]


def test_a_view_that_a_worker_returns_is_still_a_view(trial):
    source = program("self.names = {'a': 1}.keys()", "return Thing()") + (
        "def show():\n    got = multiprocessing.Pool().apply(make)\n    return got.names & {1}\n"
    )
    run = trial(source)
    assert copy.deepcopy(run.load(run.after).make()).names & {"a"} == {"a"}


def test_a_field_that_others_fill_is_not_dropped_for_one_thing_in_it(trial):
    source = """
        import dataclasses, threading

        @dataclasses.dataclass
        class Request:
            payload: dict

        def make():
            return Request({"size": 1, "timer": threading.Thread()})

        def work(thing): ...
    """
    trial(source).assert_refused("one of the things inside")


MAILBOX = """
    import multiprocessing, queue

    class Clerk(multiprocessing.Process):
        def __init__(self):
            super().__init__()
            self.inbox = queue.Queue()

        def run(self):
            self.post()
            print(self.inbox.get())

        def post(self):
            self.inbox.put(1)

    def make(): ...
    def work(thing): ...
    def main():
        clerk = Clerk()
        {}
        clerk.start()
"""


@pytest.mark.parametrize(("parent", "verdict"), [("pass", "fixed"), ("clerk.post()", "left")])
def test_a_thread_queue_is_made_again_if_only_the_worker_uses_it(trial, parent, verdict):
    run = trial(MAILBOX.format(parent))
    assert run.result.summary == [f"unpicklable-state Clerk.inbox {verdict}"]


def test_what_is_sent_with_no_class_around_it_is_reported(trial):
    source = "def make():\n    return {'a': 1}.keys()\n\ndef work(names): ...\n"
    trial(source).assert_refused("`list(...)`")


def test_an_rtree_index_arrives_with_its_entries(trial):
    pytest.importorskip("rtree")
    init = "from rtree.index import Index\nself.index = Index(interleaved=False)\n"
    use = "return [(h.id, h.bounds, h.object) for h in self.index.intersection((0, 9, 0, 9), True)]"
    run = trial(
        program(
            init + "for n in sizes:\n    self.index.insert(n, (5, 6, 1, n), 'a')",
            use,
            "",
            ", sizes",
            "[2]",
        )
    )
    run.assert_cured()
    assert copy.deepcopy(run.load(run.after).Thing([])).use() == []


_DEFAULT_MODULE = """
    import json, marshal
    class Box:
        def __init__(self, codec=json):
            self.codec = codec
    def make():
        return Box({})
    def work(box):
        return box.codec.dumps(1)
"""


@pytest.mark.parametrize(
    ("given", "is_packaged", "is_by_name"),
    [("", False, False), ("marshal", False, True), ("", True, True)],
)
def test_a_default_module_needs_no_import_by_name(trial, given, is_packaged, is_by_name):
    run = trial(_DEFAULT_MODULE.format(given), is_packaged=is_packaged)
    run.assert_cured()
    assert ("import_module" in run.after) == is_by_name
