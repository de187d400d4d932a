"""Order, dominance, bindings and the main guard."""

import ast
import textwrap

import pytest


def function(body):
    return "def f(p, q):\n" + textwrap.indent(body.replace("; ", "\n").replace(">", "    "), "    ")


@pytest.mark.parametrize(
    ("body", "dominates", "b_after_a", "a_after_b"),
    [
        ("a(); b()", True, True, False),
        ("if p:; >a(); b()", False, True, False),
        ("if p:; >a(); else:; >b()", False, False, False),
        ("if p:; >a(); >return; b()", False, False, False),
        ("if p:; >a(); else:; >raise E; b()", True, True, False),
        ("if p:; >a(); else:; >sys.exit(); b()", True, True, False),
        ("for x in p:; >a(); >b()", True, True, True),
        ("for x in p:; >a(); >b(); >break", True, True, False),
        ("for x in a():; >b()", True, True, False),
        ("while True:; >a(); >if p:; >>break; b()", True, True, False),
        ("try:; >a(); except E:; >b()", False, True, False),
        ("try:; >a(); finally:; >q(); b()", True, True, False),
        ("try:; >a(); >return; finally:; >b()", False, True, False),
        ("with suppress(E):; >a(); b()", False, True, False),
        ("q(a(), b())", True, True, False),
        ("b() if a() else q", True, True, False),
        ("p and a(); b()", False, True, False),
        ("[a() for x in p]; b()", False, True, False),
        ("a(); def g():; >b()", True, True, False),
        ("match p:; >case 1:; >>a(); b()", False, True, False),
    ],
)
def test_order(program, body, dominates, b_after_a, a_after_b):
    code = program(function(body))
    a, b = code.site("a()"), code.site("b()")
    flow = a.file.flow
    assert flow.dominates(a.node, b.node) == dominates
    assert flow.may_follow(b.node, a.node) == b_after_a
    assert flow.may_follow(a.node, b.node) == a_after_b


@pytest.mark.parametrize(
    ("body", "values", "is_bound"),
    [
        ("x = 1; x = 2; use(x)", ["2"], True),
        ("x = 1; if p:; >x = 2; use(x)", ["1", "2"], True),
        ("if q():; >x = 1; use(x)", ["1"], False),
        ("if p:; >x = 1; if p:; >use(x)", ["1"], True),
        ("x = 1; for y in p:; >use(x); >x = 2", ["1", "2"], True),
        ("x = 1; use(x); x = 2", ["1"], True),
        ("x = 1; del x; use(x)", [], False),
        ("try:; >x = 1; except E:; >x = 2; use(x)", ["1", "2"], True),
        ("try:; >q(); except E as x:; >pass; use(x)", [], False),
        ("x, y = 1, 2; use(x)", ["1"], True),
        ("x = 0; x = 1; def g():; >use(x); x = 2", ["1", "2"], True),
    ],
)
def test_values(program, body, values, is_bound):
    site = program(function(body)).site("use(x)")
    file, name = site.file, site.node.args[0]
    assert [ast.unparse(value) for value in file.values_at(name)] == values
    assert file.flow.is_bound(file.variable(name), name) == is_bound


@pytest.mark.parametrize(
    ("code", "is_main_only"),
    [
        ("if __name__ == '__main__':; >a()", True),
        ("if __name__ == '__main__' and ready:; >a()", True),
        ("if __name__ == '__main__' or ready:; >a()", False),
        ("if __name__ != '__main__':; >pass; else:; >a()", True),
        ("if __name__ == '__main__':; >pass; else:; >a()", False),
        ("def f():; >if __name__ != '__main__':; >>return; >a()", True),
        ("a(); if __name__ == '__main__':; >pass", False),
    ],
)
def test_main_guard(program, code, is_main_only):
    site = program(code.replace("; ", "\n").replace(">", "    ")).site("a()")
    assert site.file.flow.is_main_only(site.node) == is_main_only


def test_conditions_include_early_exits(program):
    site = program(function("if not p:; >return; if q:; >pass; else:; >a()")).site("a()")
    conditions = site.file.flow.conditions(site.node)
    assert [(ast.unparse(test), holds) for test, holds in conditions] == [
        ("q", False),
        ("not p", False),
    ]


@pytest.mark.parametrize(
    ("body", "follows"),
    [
        ("a(); b()", True),
        ("a(); if p:; >return; b()", False),
        ("try:; >a(); >return; finally:; >b()", True),
    ],
)
def test_always_follows(program, body, follows):
    code = program(function(body))
    a, b = code.site("a()"), code.site("b()")
    assert a.file.flow.always_follows([b.node], a.node) == follows
