import textwrap

import pytest

from safeify import pipeline
from support import make_project, rewrite
from support.notebooks import notebook


def findings(tmp_path, top, reads, sets, pool="mp.Pool(2)", others=None):
    """`main` runs `sets`, then gives a pool a task that runs `reads`."""
    source = (
        f"import logging\nimport multiprocessing as mp\n{top}\n"
        f"def task(item):\n{textwrap.indent(reads, '    ')}\n"
        f"def main():\n{textwrap.indent(sets, '    ')}\n"
        f"    with {pool} as pool:\n        pool.map(task, [1])\n"
        "if __name__ == '__main__':\n    main()\n"
    )
    project = make_project(tmp_path, {"main.py": source, **(others or {})})
    outcome = pipeline.run(project, check_only=True)
    assert not outcome.failures, outcome.failures[0].traceback
    return [finding for finding in outcome.findings if finding.rule == "worker-global"]


SETTER = "X = 0\ndef set_x(value):\n    global X\n    X = value"
BOOK = (
    "class Book:\n    def __init__(self):\n        self.pages = {}\n        self.reads = 0\n"
    "    def enter(self, key):\n        self.pages[key] = 1\n"
    "    def find(self, key):\n        return self.pages[key]\n"
    "    def count(self):\n        self.reads = 1\nX = Book()"
)
OTHER = {
    "conf.py": "X = {}\ndef put(key):\n    X[key] = 1\ndef get(key):\n    return X[key]\n",
    "plugin.py": "import conf\nconf.put('a')\n",
}
INFO = "logging.basicConfig(level=logging.INFO)"

REPORTED = {
    "rebound": ("X = 0", "return X", "global X\nX = 1"),
    "never bound on import": ("", "return X", "global X\nX = 1"),
    "by a setter": (SETTER, "return X", "set_x(1)"),
    "set on import and again later": (f"{SETTER}\nset_x(1)", "return X", "set_x(2)"),
    "read by a helper": ("X = 0\ndef get():\n    return X", "return get()", "global X\nX = 1"),
    "item": ("X = {}", "return X['a']", "X['a'] = 1"),
    "appended": ("X = []", "return X[item]", "X.append(1)"),
    "filled by a function": ("X = {}\ndef fill(to):\n    to[1] = 1", "return X[1]", "fill(X)"),
    "registry object": (BOOK, "return X.find(item)", "X.enter(1)"),
    "class attribute": ("class X:\n    size = 0", "return X.size", "X.size = 1"),
    "through cls": (
        "class X:\n    size = 0\n    @classmethod\n    def grow(cls):\n        cls.size = 1\n"
        "    def get(self):\n        return self.size",
        "return X().get()",
        "X.grow()",
    ),
    "module attribute": ("import conf", "return conf.X", "conf.X = {1: 1}"),
    "imported name": ("from conf import X as Y", "return Y[1]", "Y.update({1: 1})"),
    "imported in the task": ("import conf", "from conf import X\nreturn X[1]", "conf.put(1)"),
    "registered by a late import": ("import conf", "return conf.get('a')", "import plugin"),
    "the worker changes another key": ("X = {}", "X['n'] = 1\nreturn X['a']", "X['a'] = 1"),
    "shared value made on import": ("X = mp.Value('i')", "X.value += 1", "pass"),
    "through a local": ("X = {}", "return X['a']", "table = X\ntable['a'] = 1"),
    "through a getter": ("X = {}\ndef get():\n    return X", "return get()[1]", "get()[1] = 1"),
    "read by a lambda": (SETTER, "return sorted(item, key=lambda n: n * X)", "set_x(1)"),
    "read by a callback": (
        f"{SETTER}\ndef key(n):\n    return X",
        "return sorted(item, key=key)",
        "set_x(1)",
    ),
    "read by a property": (
        f"{SETTER}\nclass Box:\n    @property\n    def size(self):\n        return X",
        "return Box().size",
        "set_x(1)",
    ),
    "through globals()": ("X = 0", "return X", "globals().update(X=1)"),
    "by setattr": ("import conf", "return conf.get(1)", "setattr(conf, 'X', {})"),
    "in place of a lazy default": (
        f"{SETTER}\ndef get():\n    global X\n    if not X:\n        X = 5\n    return X",
        "return get()",
        "set_x(1)",
    ),
    "lock made on import": ("X = mp.Lock()", "with X:\n    print(item)", "pass"),
}
SILENT = {
    "set on import": (f"{SETTER}\nset_x(1)", "return X", "pass"),
    "setter that nobody calls": (SETTER, "return X", "pass"),
    "a local of the same name": ("X = 0", "return X", "X = 1"),
    "shadowed in the task": ("X = 0", "return [X for X in item]", "global X\nX = 1"),
    "another key": ("X = {'b': 0}", "return X.get('b')", "X['a'] = 1"),
    "another attribute": (BOOK, "return X.find(item)", "X.count()"),
    "only made, not read": ("class X:\n    size = 0", "return X()", "X.size = 1"),
    "a cache that fills itself": (
        "X = {}\ndef get(key):\n    if key not in X:\n        X[key] = 1\n    return X[key]",
        "return get(item)",
        "get(1)",
    ),
    "a lazy singleton": (
        "X = None\ndef get():\n    global X\n    X = X or object()\n    return X",
        "return get()",
        "get()",
    ),
    "its module is imported late": ("", "from conf import X\nreturn X", "import conf"),
    "the task sets it": (SETTER, "set_x(item)\nreturn X", "set_x(1)"),
    "the environment": ("import os", "return os.environ['A']", "os.environ['A'] = '1'"),
    "a branch that returns": (SETTER, "return X", "if X:\n    set_x(1)\n    return"),
    "registered on import": ("import conf, plugin", "return conf.get('a')", "import plugin"),
    "warnings reach stderr anyway": ("", "logging.warning('a')", INFO),
    "below the parent's level": ("", "logging.debug('a')", INFO),
    "logging set up on import": (INFO, "logging.info('a')", INFO),
    "logging set up in the task": ("", f"{INFO}\nlogging.info('a')", INFO),
}


@pytest.mark.parametrize("shape", REPORTED)
def test_reported(shape, tmp_path):
    (found,) = findings(tmp_path, *REPORTED[shape], others=OTHER)
    assert found.symbol == "X"
    assert found.fixable, found.message
    assert rewrite(tmp_path).summary == ["worker-global X fixed"]


@pytest.mark.parametrize("shape", SILENT)
def test_silent(shape, tmp_path):
    assert findings(tmp_path, *SILENT[shape], others=OTHER) == []


@pytest.mark.parametrize("pool", ["mp.get_context('fork').Pool(2)", "mp.Pool(2, set_x, (1,))"])
def test_a_pinned_fork_or_an_initializer_gives_workers_the_value(pool, tmp_path):
    assert findings(tmp_path, SETTER, "return X", "set_x(1)", pool) == []


def test_an_initializer_serves_only_its_own_pool(tmp_path):
    sets = "set_x(1)\nwith mp.Pool(2, set_x, (1,)) as pool:\n    pool.map(task, [2])"
    assert len(findings(tmp_path, SETTER, "return X", sets)) == 1


def test_one_write_is_one_finding_however_many_pools_lack_it(tmp_path):
    sets = "set_x(1)\nmp.Pool(2).map(other, [2])"
    assert len(findings(tmp_path, f"{SETTER}\ndef other(n):\n    return X", "return X", sets)) == 1


def test_a_function_that_the_parent_replaces(tmp_path):
    other = {"conf.py": "def step(n):\n    return n\ndef run(n):\n    return step(n)\n"}
    (found,) = findings(tmp_path, "import conf", "conf.run(1)", "conf.step = abs", others=other)
    assert found.symbol == "step"


def test_joblib_sends_a_scripts_function_with_its_globals(tmp_path):
    source = """
        from joblib import Parallel, delayed
        if __name__ == "__main__":
            import math
            X = 2
            def task(item):
                return math.floor(X)
            Parallel(2)(delayed(task)(item) for item in "ab")
    """
    assert rewrite(tmp_path, source).findings == []


def test_another_scripts_setting_is_not_this_ones(tmp_path):
    other = {**OTHER, "tool.py": "import conf\nif __name__ == '__main__':\n    conf.put(1)\n"}
    assert findings(tmp_path, "import conf", "return conf.get(1)", "pass", others=other) == []


def test_logging_that_only_the_parent_sets_up(tmp_path):
    (found,) = findings(tmp_path, "log = logging.getLogger(__name__)", "log.info('a')", INFO)
    assert found.symbol == "logging"
    assert found.fixable


def test_unrelated_files_hide_nothing(tmp_path):
    empty = {f"unrelated/m{number}.py": "" for number in range(1600)}
    (found,) = findings(tmp_path, "import conf", "conf.get(1)", "conf.put(1)", others=OTHER | empty)
    assert found.path == "conf.py"


@pytest.mark.parametrize(("pickler", "symbols"), [("cloudpickle", []), ("json", ["NAME"])])
def test_a_closure_in_a_pickling_wrapper_brings_its_globals(tmp_path, pickler, symbols):
    library = (
        f"import multiprocessing as mp, {pickler}\n"
        "class Wrapper:\n    def __init__(self, make): self.make = make\n"
        f"    def __getstate__(self): return {pickler}.dumps(self.make)\n"
        "def work(wrapper): wrapper.make()\n"
        "def start(make): mp.Process(target=work, args=(Wrapper(make),)).start()\n"
    )
    script = (
        "from workers import start\n"
        "def maker():\n    def make(): return NAME\n    return make\n"
        "if __name__ == '__main__':\n    NAME = 'pole'\n    start(maker())\n"
    )
    project = make_project(tmp_path, {"main.py": script, "workers.py": library})
    found = pipeline.run(project, check_only=True).findings
    assert [each.symbol for each in found if each.rule == "worker-global"] == symbols


def test_picking_functions_by_name_loads_no_settings(tmp_path):
    reads = "for name in ['double']:\n    getattr(sys.modules[__name__], name)(item)\nreturn X['k']"
    top = "import sys\nX = {'k': 0}\ndef double(item): return 2 * item"
    assert [each.symbol for each in findings(tmp_path, top, reads, "X['k'] = 1")] == ["X"]


def test_a_closure_that_the_worker_makes_brings_nothing(tmp_path):
    library = (
        "import multiprocessing as mp, cloudpickle\n"
        "def work(maker): maker()()\n"
        "def start(maker): mp.Process(target=work, args=(maker,)).start()\n"
    )
    script = (
        "from workers import start\nNAME = 'cart'\n"
        "def maker():\n    def make(): return NAME\n    return make\n"
        "if __name__ == '__main__':\n    NAME = 'pole'\n    start(maker)\n"
    )
    project = make_project(tmp_path, {"main.py": script, "workers.py": library})
    found = pipeline.run(project, check_only=True).findings
    assert [each.symbol for each in found if each.rule == "worker-global"] == ["NAME"]


def test_a_notebook_s_stage_does_not_run_in_the_workers_of_a_test(tmp_path):
    files = {
        "conf.py": "UNIT = 'm'\ndef unit():\n    return UNIT\n",
        "stages.py": (
            "STAGES = []\ndef add(stage):\n    STAGES.append(stage)\n"
            "def run(row):\n    return [stage() for stage in STAGES]\n"
        ),
        "study.ipynb": notebook(
            "import conf, stages\ndef label():\n    return conf.unit()\nstages.add(label)"
        ),
        "test_stages.py": (
            "import multiprocessing, conf, stages\n"
            "def test_run():\n    conf.UNIT = 'ft'\n"
            "    multiprocessing.Pool(1).map(stages.run, [1])\n"
        ),
    }
    assert "UNIT" not in [finding.symbol for finding in rewrite(tmp_path, files).findings]
