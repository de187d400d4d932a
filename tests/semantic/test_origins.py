"""A value is traced back to what it is made from."""

import ast

import pytest

from safeify import limits

HEADER = "import contextlib, os, pathlib, other\n"


def origins(program, code):
    text = HEADER + code.replace("; ", "\n")
    made = program({"main.py": text, "other.py": "ROOT = make()\n"})
    call = next(
        n for n in ast.walk(made.model.file("main.py").tree) if ast.unparse(n)[:4] == "use("
    )
    found = made.model.origins(
        made.model.file("main.py").site(getattr(call, "value", call).args[0])
    )
    return {ast.unparse(origin.site.node): origin.is_whole for origin in found}, found.complete


@pytest.mark.parametrize(
    "code",
    [
        "x = make(); use(str(x))",
        "def f(a):; \tuse(a); f(make())",
        "def f(a=make()):; \tuse(a); f()",
        "for x in [make()]:; \tuse(pathlib.Path(x).resolve())",
        "use(other.ROOT)",
        "class A:; \tdef __init__(s):; \t\ts.x = make(); use(A().x)",
        "xs = []; xs.append(make()); use(xs[0])",
        "map(lambda x: [use(x)], [make()])",
        "def f():; \tyield make(); with f() as x:; \tuse(x)",
        "class A:; \tdef __init__(s):; \t\ts.x = make(); \tdef m(s):; \t\tuse(s.x)",
    ],
)
def test_the_value_itself(program, code):
    assert origins(program, code)[0]["make()"] is True


@pytest.mark.parametrize("made", ["os.path.join(x, 'a')", "x / 'a'", "f'{x}/a'"])
def test_an_operand(program, made):
    assert origins(program, f"x = make(); use({made})")[0]["make()"] is False


@pytest.mark.parametrize(
    "code",
    [
        "x = make(); x = 1; use(x)",
        "def same(a):; \treturn a; same(make()); use(same(1))",
        "args = make(); use(args.folder)",
    ],
)
def test_what_it_does_not_come_from(program, code):
    assert "make()" not in origins(program, code)[0]


def test_the_limit_is_told(program, monkeypatch):
    monkeypatch.setattr(limits, "ORIGINS_OF_A_VALUE", 2)
    assert not origins(program, "a = make(); b = a; c = b; use(c)")[1]


def test_two_places_meet_in_the_code_that_leads_to_both(program):
    made = program({"main.py": "def f():\n\ta()\ndef g():\n\tb()\ng()\nf()\n"})
    [(first, second)] = made.model.calls.meetings(made.site("a()"), made.site("b()"))
    assert (first.line, second.line) == (6, 5)
