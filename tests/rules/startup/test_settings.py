"""Settings that a script fills at run time. Each shape is conf.py, what sets, and what is read."""

import re
import textwrap

import pytest

from safeify import pipeline
from support import make_project, rewrite
from support.programs import run_program


def with_method(body, *others):
    """An object whose `configure(values)` has a body."""
    methods = "\n".join([f"def configure(self, values):\n{textwrap.indent(body, '    ')}", *others])
    conf = f"class Config:\n    scale = 1\n{textwrap.indent(methods, '    ')}\nhp = Config()\n"
    return conf, "hp.configure({'scale': 10})", "hp.scale"


EACH = "for name, value in values.items():\n    "
SET = "def set(self, name, value):\n    setattr(self, name, value)"
PLAIN = "class Config:\n    scale = 1\nhp = Config()\n"
STORE = (
    "class Config:\n    def __init__(self):\n        self._data = {'scale': 1}\n"
    "    def __getattr__(self, name):\n        return self._data[name]\n"
    "    def __setitem__(self, name, value):\n        self._data[name] = value\n"
    "    def set(self, name, value):\n        self._data[name] = value\n"
    "    @property\n    def double(self):\n        return 2 * self._data['scale']\n"
    "    def table(self):\n        return self._data\nhp = Config()\n"
)
TREE = (
    "from easydict import EasyDict\n_C = EasyDict()\nhp = _C\n_C.TRAIN = EasyDict(scale=1)\n"
    "def merge(a, b):\n    for k, v in a.items():\n        if isinstance(v, dict):\n"
    "            merge(v, b[k])\n        else:\n            b[k] = v\n"
    "def from_file(values):\n    merge(values, _C)\n"
    "def from_list(keys, value):\n    d = _C\n    for key in keys[:-1]:\n        d = d[key]\n"
    "    d[keys[-1]] = value\n"
    "def get():\n    return _C\n"
    "def copied(cfg):\n    cfg = cfg.copy()\n    cfg.TRAIN = 2\n    return cfg\n"
    "def show(cfg):\n    for value in cfg.values():\n        show(value)\n"
)
YACS = (
    "from yacs.config import CfgNode as CN\n_C = CN()\n_C.scale = 1\nhp = _C\n"
    "def update_config(cfg, path):\n    cfg.defrost()\n    cfg.merge_from_file(path)\n"
)
MODULE = "hp = None\nscale = 1\n"
HOLDER = (
    f"{PLAIN}class Loader:\n    def __init__(self, cfg):\n        self.cfg = cfg\n"
    "    def load(self):\n        self.cfg.scale = 10\n"
)
DEEP = [f"def step{n}(self, v):\n    return self.step{n + 1}(v)" for n in range(3)]
NAMESPACE = (
    "import argparse\nhp = argparse.Namespace(scale=1)\nparser = argparse.ArgumentParser()\n"
    "parser.add_argument('scale', type=int)\n"
)

FILLED = {
    "__setattr__": with_method(f"{EACH}self.__setattr__(name, value)"),
    "object.__setattr__": with_method(f"{EACH}object.__setattr__(self, name, value)"),
    "super().__setattr__": with_method(f"{EACH}super().__setattr__(name, value)"),
    "an item of __dict__": with_method(f"{EACH}self.__dict__[name] = value"),
    "__dict__.update": with_method("self.__dict__.update(values)"),
    "a new __dict__": with_method("self.__dict__ = values"),
    "vars": with_method("vars(self).update(values)"),
    "a local for __dict__": with_method("own = self.__dict__\nown.update(values)"),
    "its class": with_method("type(self).scale = values['scale']"),
    "a chain of methods": with_method(
        "self.step0(values)", *DEEP, "def step3(self, v):\n    self.set('scale', v['scale'])", SET
    ),
    "a base by its name": (
        with_method("vars(self).update(values)")[0]
        + "class Sub(Config):\n    def configure(self, v):\n        Config.configure(self, v)\n"
        "hp = Sub()\n",
        "hp.configure({'scale': 10})",
        "hp.scale",
    ),
    "made by a function": (
        with_method("vars(self).update(values)")[0].replace("hp =", "def make():\n    return")
        + "hp = make()\n",
        "hp.configure({'scale': 10})",
        "hp.scale",
    ),
    "a loop over objects": with_method("for each in (self,):\n    each.scale = 10"),
    "unpacked": with_method("own, _ = self, 1\nown.scale = 10"),
    "a walrus": with_method("if own := self:\n    own.scale = 10"),
    "a context manager": with_method(
        "with self.edit() as own:\n    own.scale = 10",
        "@__import__('contextlib').contextmanager\ndef edit(self):\n    yield self",
    ),
    "from outside, by __dict__": (PLAIN, "hp.__dict__.update(scale=10)", "hp.scale"),
    "from outside, by vars": (PLAIN, "vars(hp)['scale'] = 10", "getattr(hp, 'scale')"),
    "an inner table": (STORE, "hp.set('scale', 10)", "hp.scale"),
    "__setitem__ and a property": (STORE, "hp['scale'] = 10", "hp.double"),
    "a table that a method returns": (STORE, "hp.table().update(scale=10)", "hp.scale"),
    "merged under another name": (TREE, "conf.from_file({})", "hp.TRAIN.scale"),
    "walked down to": (TREE, "conf.from_list(['TRAIN', 'scale'], 10)", "hp.TRAIN.scale"),
    "a part is handed on": (TREE, "conf.merge({}, hp.TRAIN)", "hp['TRAIN']['scale']"),
    "through a getter": (TREE, "conf.get().TRAIN.scale = 10", "hp.TRAIN.scale"),
    "a getter's result": (TREE, "c = conf.get()\nc.TRAIN.scale = 10", "hp.TRAIN.scale"),
    "a name for a part": (TREE, "part = hp.TRAIN\npart.scale = 10", "hp.TRAIN.scale"),
    "read by a name for a part": (f"{TREE}T = hp.TRAIN\n", "conf.from_file({})", "conf.T.scale"),
    "bound together": (
        "hp = _C = {}\ndef put():\n    _C['scale'] = 10\n",
        "conf.put()",
        "hp['scale']",
    ),
    "yacs": (YACS, "hp.merge_from_other_cfg({})", "hp.scale"),
    "yacs, by a helper": (YACS, "conf.update_config(hp, 'a.yaml')", "hp.scale"),
    "OmegaConf": (
        "from omegaconf import OmegaConf\nhp = OmegaConf.create()\n",
        "conf.OmegaConf.update(hp, 'scale', 10)",
        "hp.scale",
    ),
    "configparser": (
        "import configparser\nhp = configparser.ConfigParser()\n",
        "hp.read('a.ini')",
        "hp.getint('a', 'scale')",
    ),
    "argparse's namespace": (NAMESPACE, "args = conf.parser.parse_args(['10'], hp)", "hp.scale"),
    "an object that holds it": (HOLDER, "loader = conf.Loader(hp)\nloader.load()", "hp.scale"),
    "a class, by setattr": ("class hp:\n    scale = 1\n", "setattr(hp, 'scale', 10)", "hp.scale"),
    "a class, by its own method": (
        "class hp:\n    scale = 1\n    @classmethod\n    def load(cls, values):\n"
        "        for k in values:\n            setattr(cls, k, values[k])\n",
        "hp.load({'scale': 10})",
        "hp.scale",
    ),
    "a module, by setattr": (MODULE, "for k in ['scale']:\n    setattr(conf, k, 10)", "conf.scale"),
    "a module, by __dict__": (MODULE, "conf.__dict__.update({'scale': 10})", "conf.scale"),
    "a module, by a helper": (
        f"{MODULE}def fill(module, k):\n    setattr(module, k, 10)\n",
        "conf.fill(conf, 'scale')",
        "conf.scale",
    ),
    "a module, by globals()": (
        f"{MODULE}def load(values):\n    globals().update(values)\n",
        "conf.load({'scale': 10})",
        "conf.scale",
    ),
    "a module, by sys.modules": (
        f"import sys\n{MODULE}def put(k):\n    setattr(sys.modules[__name__], k, 10)\n",
        "conf.put('scale')",
        "conf.scale",
    ),
    "through *args": (
        f"{PLAIN}def fill(*all):\n    all[0].scale = 10\n",
        "conf.fill(hp)",
        "hp.scale",
    ),
    "a module that lacks the name": ("hp = None\n", "setattr(conf, 'scale', 10)", "conf.scale"),
}
# A guard must not hide these, but they are too unsure to report.
DOUBTED = {
    "a library's method": ("import lib\nhp = lib.Config()\n", "hp.absorb('a')", "hp.scale"),
    "a library's function": (f"import lib\n{PLAIN}", "conf.lib.absorb(hp)", "hp.scale"),
    "a library's own object": ("hp = 1\n", "from lib import C\nC.merge_from_file('a')", "C.scale"),
    "a method found by name": with_method("getattr(self, values)(10)"),
    "a method that is handed on": with_method("list(map(self.set, values, values))", SET),
    "a bound method": (f"{STORE}put = hp.set\n", "conf.put('scale', 10)", "hp.scale"),
    "a bound method in the script": (STORE, "put = hp.set\nput('scale', 10)", "hp.scale"),
    "exec": ("hp = {}\n", "exec('scale = 10', hp)", "hp['scale']"),
}
BESIDE = {
    "another attribute": with_method("self.set('other', values)", SET),
    "another key of an inner table": (STORE, "hp.set('other', 10)", "hp.scale"),
    "another key of a part": (TREE, "hp.TRAIN.flipped = True", "hp.TRAIN.scale"),
}
UNCHANGED = {
    "a library that comes by a star": (
        "import lib\nhp = 1\n",
        "from conf import *\nlib.load(1)",
        "lib.x",
    ),
    "a method that only reads": with_method("print(self.scale, vars(self))"),
    "a copy": (TREE, "print(conf.copied(hp))", "hp.TRAIN.scale"),
    "a recursive reader": (TREE, "conf.show(hp)", "hp.TRAIN.scale"),
    "printed and saved": (TREE, "import json\nprint(hp)\njson.dump(hp, None)", "hp.TRAIN.scale"),
    "a setting is handed on": (f"import lib\n{PLAIN}", "conf.lib.absorb(hp.scale)", "hp.scale"),
    "a string is handed on": ("import lib\nhp = str(1)\n", "conf.lib.absorb(hp)", "hp"),
}
GUARD = "if __name__ == '__main__':\n"
START = "with mp.Pool(1) as pool:\n    print(pool.map(task, [1]))\n"


def program(conf, sets, reads, *, in_main):
    head = "import multiprocessing as mp\nimport conf\nfrom conf import hp\n"
    head += f"def task(item):\n    return {reads}\n"
    body = f"{sets}\n{START}"
    if in_main:
        body = f"def main():\n{textwrap.indent(body, '    ')}{GUARD}    main()\n"
    return {"conf.py": conf, "main.py": head + body}


def reported(tmp_path, files):
    outcome = pipeline.run(make_project(tmp_path, files), check_only=True)
    assert not outcome.failures, outcome.failures[0].traceback
    return outcome.findings


def importable(tmp_path, files):
    result = rewrite(tmp_path, files)
    assert result.summary == ["main-guard <module> fixed"], result.findings
    return result.texts["main.py"].partition("if __name__")[0]


def reaches_workers(sets, importable_part):
    """Whether a setting is repeated by each worker, or else handed over."""
    return f"\n{sets}\n" in importable_part or "def _init_worker" in importable_part


@pytest.mark.parametrize("shape", FILLED | DOUBTED)
def test_a_guard_does_not_hide_it(shape, tmp_path):
    conf, sets, reads = (FILLED | DOUBTED)[shape]
    assert reaches_workers(sets, importable(tmp_path, program(conf, sets, reads, in_main=False)))


@pytest.mark.parametrize("shape", UNCHANGED)
def test_a_guard_takes_what_changes_nothing(shape, tmp_path):
    call = UNCHANGED[shape][1].split("\n")[-1]
    assert call not in importable(tmp_path, program(*UNCHANGED[shape], in_main=False))


@pytest.mark.parametrize("shape", FILLED)
def test_handed_over_when_only_the_parent_fills_it(shape, tmp_path):
    files = program(*FILLED[shape], in_main=True)
    (found,) = rewrite(tmp_path, files).findings
    assert (found.rule, found.fixed) == ("worker-global", True), found.message
    if not re.search("easydict|yacs|omegaconf|configparser", files["conf.py"]):
        run = run_program(tmp_path, "spawn")
        assert run.stdout.strip() in ("[10]", "[20]"), run.stderr


@pytest.mark.parametrize("shape", UNCHANGED | BESIDE | DOUBTED)
def test_not_reported(shape, tmp_path):
    assert reported(tmp_path, program(*(UNCHANGED | BESIDE | DOUBTED)[shape], in_main=True)) == []


def test_what_may_fill_it_and_cannot_be_repeated_is_handed_over(tmp_path):
    conf = DOUBTED["a library's method"][0]
    files = program(conf, "hp.absorb(input())", "hp.scale", in_main=False)
    assert "global hp" in importable(tmp_path, files)


def test_what_a_retained_statement_reads_is_filled_first(tmp_path):
    conf, sets, _ = FILLED["vars"]
    files = program(conf, f"{sets}\nSCALE = hp.scale", "SCALE", in_main=False)
    assert sets in importable(tmp_path, files)


@pytest.mark.parametrize(
    ("holds", "reads"),
    [
        ("ALL = {'a': hp}", "ALL['a'].scale"),
        ("class Job:\n    cfg = hp", "Job.cfg.scale"),
        ("def scale(cfg=hp):\n    return cfg.scale", "scale()"),
        ("LOADER = conf.Loader(hp)", "LOADER.cfg.scale"),
    ],
)
def test_what_workers_reach_through_a_holder_is_filled(holds, reads, tmp_path):
    sets = "vars(hp).update(scale=bool(mp.current_process().pid))"
    importable(tmp_path, program(HOLDER, f"{holds}\n{sets}", reads, in_main=False))
    assert run_program(tmp_path, "spawn").stdout == "[True]\n"


@pytest.mark.parametrize("line", ["from conf import scale", "from rates import scale"])
def test_what_a_later_import_reads_is_filled_first(line, tmp_path):
    conf, sets, _ = FILLED["a module, by globals()"]
    files = program(conf, f"{sets}\n{line}", "scale", in_main=False)
    assert sets in importable(tmp_path, files | {"rates.py": "import conf\nscale = conf.scale\n"})


def test_the_blame_goes_to_the_change_that_workers_read(tmp_path):
    sets = "hp.TRAIN.flipped = True\nconf.from_file({})"
    (found,) = reported(tmp_path, program(TREE, sets, "hp.TRAIN.scale", in_main=True))
    assert (found.symbol, found.path, found.line) == ("hp", "conf.py", 12)
    assert (found.route[1].line, found.route[1].note) == (8, "`from_file` is called here")


@pytest.mark.parametrize("takes", ["del hp[item]", "hp.pop(item)"])
def test_a_worker_that_takes_from_a_table_does_not_fill_it(takes, tmp_path):
    conf = f"hp = {{}}\ndef take(item):\n    found = hp[item]\n    {takes}\n    return found\n"
    (found,) = reported(tmp_path, program(conf, "hp[1] = 2", "conf.take(item)", in_main=True))
    assert found.symbol == "hp"


CLASS = "class hp:\n    wide = 0\n    def get(self):\n        return self.wide, self.tall\n"


def test_attributes_of_a_class_are_named_and_share_one_initializer(tmp_path):
    files = program(CLASS, "hp.wide = 1\nhp.tall = 2", "hp().get()", in_main=True)
    wide, tall = reported(tmp_path, files)
    assert wide.problem.startswith("`hp.wide` ")
    assert tall.error.startswith("AttributeError: `hp.tall` ")
    assert wide.remedy == tall.remedy
