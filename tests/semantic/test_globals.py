"""Reads and writes of module-level variables, across files."""

import pytest

from safeify import limits
from safeify.semantic.references import Global

SETTINGS = """
RATE = 1
TABLE = {"a": []}
ROWS = TABLE["a"]

class Config:
    depth = 1

    @classmethod
    def deepen(cls):
        cls.depth = 2

def table():
    return TABLE

def editing():
    yield TABLE

OPTIONS = _O = {}

class Store:
    def __setitem__(self, key, value):
        vars(self)[key] = value

STORE = Store()
"""


def model_of(program, code):
    files = {
        "main.py": code.replace("; ", "\n"),
        "pkg/settings.py": SETTINGS,
        "pkg/__init__.py": "",
    }
    return program(files)


@pytest.mark.parametrize(
    ("code", "name", "kind", "part"),
    [
        ("from pkg import settings; settings.RATE = 2", "RATE", "bind", ()),
        ("import pkg.settings; pkg.settings.RATE = 2", "RATE", "bind", ()),
        ("import pkg.settings as s; setattr(s, input(), 2)", "RATE", "bind", ()),
        ("def f():; \tfrom pkg import settings; \tsettings.RATE = 2", "RATE", "bind", ()),
        ("from pkg.settings import TABLE as T; T['b'] = 2", "TABLE", "change", ("b",)),
        ("from pkg.settings import *; TABLE.clear()", "TABLE", "remove", (None,)),
        ("from pkg.settings import ROWS; ROWS.append(1)", "TABLE", "change", ("a", None)),
        ("from pkg.settings import table; table()['b'] = 2", "TABLE", "change", ("b",)),
        (
            "from pkg.settings import TABLE; def fill(t):; \tt['b'] = 1; fill(TABLE)",
            "TABLE",
            "change",
            ("b",),
        ),
        (
            "from pkg.settings import editing; with editing() as t:; \tt['b'] = 2",
            "TABLE",
            "change",
            ("b",),
        ),
        ("from pkg.settings import _O; _O['a'] = 1", "OPTIONS", "change", ("a",)),
        ("from pkg.settings import Config; type(Config()).w = 2", "Config", "change", ("w",)),
        ("from pkg.settings import Config; Config().__class__.w += 2", "Config", "change", ("w",)),
        ("from pkg.settings import Config; Config.width = 2", "Config", "change", ("width",)),
    ],
)
def test_writes(program, code, name, kind, part):
    found = model_of(program, code).model.globals
    variable = Global("pkg/settings.py", name)
    writes = found.writes(variable)
    assert found.may_be_written(variable)
    assert writes.complete
    assert [(w.kind, w.part) for w in writes if w.path == "main.py"] == [(kind, part)]


def test_a_class_is_written_through_cls(program):
    writes = model_of(program, "").model.globals.writes(Global("pkg/settings.py", "Config"))
    assert ("change", ("depth",)) in [(write.kind, write.part) for write in writes]


@pytest.mark.parametrize(
    ("code", "name", "part"),
    [
        ("from pkg import settings; def f():; \treturn settings.RATE + 1", "RATE", ()),
        ("from pkg.settings import ROWS; def f():; \treturn ROWS[0] + 1", "TABLE", ("a", 0)),
        ("from pkg.settings import TABLE; def f():; \tt = TABLE; \tprint(t['a'])", "TABLE", ("a",)),
        ("from pkg.settings import Config; def f():; \treturn Config.depth", "Config", ("depth",)),
    ],
)
def test_reads(program, code, name, part):
    made = model_of(program, code)
    accesses = made.model.globals.in_function(made.definition("f"))
    reads = [a.part for a in accesses if a.origin == ("pkg/settings.py", name) and a.part != ("",)]
    assert reads == [part]


def test_what_nothing_writes_is_ruled_out_without_parsing(program):
    made = model_of(program, "from pkg import settings; def f():; \treturn settings.RATE")
    assert not made.model.globals.reads_written(made.definition("f"))


def test_a_special_method_is_given_its_key(program):
    model = model_of(program, "from pkg.settings import STORE; STORE['b'] = 2").model
    writes = model.globals.writes(Global("pkg/settings.py", "STORE"))
    assert {write.part for write in writes if write.kind == "change"} == {("b",)}


def test_an_import_under_a_guard_may_be_written(program):
    code = "def f():; \treturn a; if __name__ == '__main__':; \timport a"
    model = model_of(program, code).model
    assert model.globals.reads_written(model.project.definitions("main.py")[1])


def test_writes_nearby_are_incomplete_if_the_object_goes_further(program):
    variables = model_of(program, "from pkg.settings import table; table()['b'] = 2").model.globals
    table = Global("pkg/settings.py", "TABLE")
    assert variables.writes(table).complete
    assert not variables.writes(table, "here").complete


def test_a_builtin_is_written_only_where_a_module_is_given_its_own(program):
    code = "from pkg import settings; settings.open = print; settings.len.cache = {}"
    variables = model_of(program, code).model.globals
    assert [write.line for write in variables.writes(Global("pkg/settings.py", "open"))] == [2]
    assert variables.writes(Global("pkg/settings.py", "len")).is_surely_empty


def test_of_too_many_files_those_that_store_to_a_global_are_searched(program, monkeypatch):
    monkeypatch.setattr(limits, "FILES_FOR_A_GLOBAL", 2)
    monkeypatch.setattr(limits, "FILES_AMONG_TOO_MANY", 2)
    files = {f"{name}.py": "import settings\nprint(settings.RATE)" for name in "abc"}
    files |= {"settings.py": "RATE = 1", "z.py": "import settings\nsettings.RATE = 2"}
    writes = program(files).model.globals.writes(Global("settings.py", "RATE"))
    assert [write.path for write in writes] == ["settings.py", "z.py"]
    assert not writes.complete


def test_a_getter_is_entered_only_where_its_result_is_changed(program, monkeypatch):
    config = """
        class Config:
            @property
            def rows(self):
                a = self; b = a; c = b; d = c; e = d
                return e._rows

        CONFIG = Config()
    """
    variable = Global("config.py", "CONFIG")
    code = "from config import CONFIG\nprint(CONFIG.rows)\n"
    model = program({"config.py": config, "main.py": code + "CONFIG.rows.append(1)"}).model
    assert ("_rows", None) in [write.part for write in model.globals.writes(variable)]
    monkeypatch.setattr(limits, "STEPS_OF_A_VALUE", 4)
    assert program({"config.py": config, "main.py": code}).model.globals.writes(variable).complete


def test_a_library_is_not_taken_for_a_module_of_its_name(program):
    code = "import pkg.engine\ndef f():\n    from engine import knobs\n    knobs.size = 1"
    made = program({"main.py": code, "pkg/__init__.py": "", "pkg/engine.py": ""})
    accesses = made.model.globals.in_function(made.definition("f"))
    assert ("pkg/engine.py", "knobs") not in [access.origin for access in accesses]
