"""A value is followed to its uses, however it gets there."""

import pytest

from safeify import limits

HEADER = "import functools, inspect, multiprocessing, dataclasses, copy, tool\n"


def uses_of(program, code, **options):
    made = program({"main.py": HEADER + code.replace("; ", "\n"), "other.py": OTHER})
    return made.model.uses(made.site("make()"), **options)


OTHER = "def name_of(job):\n    return job.fn.__name__\n"
JOB = "class Job:; \tdef __init__(self, fn):; \t\tself.fn = fn; "


@pytest.mark.parametrize(
    "code",
    [
        "make().__name__",
        "x = make(); y = x or None; y.__name__",
        "def g(a, b):; \tb.__name__; g(1, make())",
        "def g(*rest):; \th(*rest); def h(a):; \ta.__name__; g(make())",
        "def g(**named):; \th(**named); def h(a):; \ta.__name__; g(a=make())",
        "def g():; \treturn 1, make(); a, b = g(); b.__name__",
        "def g():; \tyield make(); for each in g():; \teach.__name__",
        "table = {'k': make()}; for k, v in table.items():; \tv.__name__",
        "rows = []; def add(into):; \tinto.append(make()); add(rows); rows[0].__name__",
        "[f.__name__ for i, f in enumerate([make()])]",
        JOB + "import other; other.name_of(Job(make()))",
        "@dataclasses.dataclass; class Job:; \tfn: object; Job(make()).fn.__name__",
        "def g(a, b):; \ta.__name__; functools.partial(g, make())(2)",
        "def g(a, b):; \tb.__name__; multiprocessing.Process(target=g, args=(1, make()))",
        "def g(a):; \ta.__name__; multiprocessing.Pool().map(g, [make()])",
        "def g(a):; \ta.__name__; list(map(g, [make()]))",
        "'{0.__name__}'.format(make())",
        "getattr(make(), '__name__', None)",
        "def deco(f):; \treturn make(); @deco; def g():; \tpass; g.__name__",
        "def f():; \tglobal X; \tX = make(); def g():; \tX.__name__",
        "def g():; \treturn make(); h = g; table = [h]; table[0]().__name__",
    ],
)
def test_a_read_is_found(program, code):
    uses = uses_of(program, code, parts=False)
    assert ("__name__",) in [use.part for use in uses]
    assert uses.complete


@pytest.mark.parametrize(
    "code",
    [
        "x = make(); x = 1; x.__name__",
        "a, b = 1, make(); a.__name__",
        "table = {'k': make(), 'other': 1}; table['other'].__name__",
        "def same(a):; \treturn a; same(make()); same(1).__name__",
    ],
)
def test_another_value_is_not_taken_for_it(program, code):
    assert ("__name__",) not in [use.part for use in uses_of(program, code)]


@pytest.mark.parametrize(
    ("code", "kind", "part"),
    [
        ("make()(1)", "call", ()),
        ("sorted([1], key=make())", "call", ()),
        ("make() is print", "compare", ()),
        ("{make(): 1}", "compare", ()),
        ("inspect.signature(make())", "inspect", ()),
        ("class A:; \tm = make()", "inspect", ()),
        ("copy.deepcopy([make()])", "copy", ()),
        ("multiprocessing.Pool().map(make(), [])", "send", ()),
        ("make().rows.append(1)", "change", ("rows", None)),
        ("make()['a'].b = 1", "change", ("a", "b")),
        ("def put(o, k):; \to[k] = 1; put(make(), 'a')", "change", ("a",)),
        ("make().pop('a')", "remove", ("a",)),
        ("make().close()", "method", ()),
    ],
)
def test_kinds(program, code, kind, part):
    uses = uses_of(program, code)
    assert (kind, part) in [(use.kind, use.part) for use in uses]
    assert uses.complete


def test_only_the_value_itself_makes_an_escape_incomplete(program):
    assert not uses_of(program, "tool.register(make())").complete
    assert uses_of(program, "tool.register([make()], make().size)").complete


def test_here_stops_at_an_attribute(program):
    uses = uses_of(program, JOB + "Job(make()).fn.__name__", reach="here")
    assert [use.kind for use in uses] == ["pass", "store"]


def test_results_of_methods(program):
    code = "cursor = make().cursor(); cursor.execute('')"
    assert "execute" not in [use.name for use in uses_of(program, code)]
    assert "execute" in [use.name for use in uses_of(program, code, results=True)]


def test_the_limit_is_said(program, monkeypatch):
    monkeypatch.setattr(limits, "STEPS_OF_A_VALUE", 3)
    assert not uses_of(program, "a = make(); b = a; c = b; d = c; e = d; e()").complete


def test_a_function_of_a_module_keeps_nothing(program):
    uses = uses_of(program, "import numpy; numpy.add(1, 2, out=make())")
    assert [use.kind for use in uses] == ["change"]


def test_a_limit_is_told_from_an_escape(program, monkeypatch):
    code = "a = make(); tool.register(a); b = a; c = b; d = c; e = d; e()"
    assert not uses_of(program, code).met_limit
    monkeypatch.setattr(limits, "STEPS_OF_A_VALUE", 5)
    assert uses_of(program, code).met_limit


def test_the_files_of_all_attributes_share_one_limit(program, monkeypatch):
    code = JOB + "job = Job(make()); job.other = job.fn; job.other()"
    assert uses_of(program, code).complete
    monkeypatch.setattr(limits, "FILES_OF_A_VALUE", 2)
    assert uses_of(program, code).met_limit


def test_an_attribute_with_a_common_name_is_followed_only_in_its_class(program, monkeypatch):
    code = JOB + "job = Job(make()); job.fn()"
    monkeypatch.setattr(limits, "FILES_AMONG_TOO_MANY", 1)
    assert uses_of(program, code).complete
    monkeypatch.setattr(limits, "ACCESSES_OF_A_NAME", 1)
    assert uses_of(program, code).met_limit


def test_a_target_before_a_star_keeps_its_position(program):
    uses = uses_of(program, "first, *_ = 1, make(); first.__name__")
    assert ("__name__",) not in [use.part for use in uses]
