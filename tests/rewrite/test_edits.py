"""Each general kind of edit, from data to text."""

import ast

import pytest

from safeify.rewrite import edits as e
from safeify.rewrite.apply import apply_edits
from safeify.rewrite.renderers import render
from safeify.sources.parsed import ParsedFile

P = "m.py"
NAMES = "f = a = b = c = None\n"


def rewritten(text, make, kind):
    file = ParsedFile(P, NAMES + text)
    node = next(n for n in ast.walk(file.tree) if isinstance(n, kind))
    return apply_edits(file, render(make(node), lambda path: file)).replace(NAMES, "")


@pytest.mark.parametrize(
    ("before", "make", "after"),
    [
        ("f()", lambda n: [e.AddArgument(P, n, "a"), e.AddArgument(P, n, "b", "k")], "f(a, k=b)"),
        ("f(k=b, **c)", lambda n: [e.AddArgument(P, n, "a")], "f(a, k=b, **c)"),
        ("f(a, **c)", lambda n: [e.AddArgument(P, n, "b", "k")], "f(a, k=b, **c)"),
        ("f(x for x in b)", lambda n: [e.AddArgument(P, n, "a", None, 0)], "f(a, (x for x in b))"),
        (
            "f(\n  a,  # one\n  b,  # two\n)",
            lambda n: [e.AddArgument(P, n, "c", "k")],
            "f(\n  a,  # one\n  b,  # two\n  k=c,\n)",
        ),
        (
            "f(a)",
            lambda n: [e.AddArgument(P, n, "a", None, 0), e.Rename(P, n.args[0], "b")],
            "f(a, b)",
        ),
        ("f((b,))", lambda n: [e.AddElement(P, n.args[0], "a", position=0)], "f((a, b))"),
        ("f((a,))", lambda n: [e.AddElement(P, n.args[0], "b")], "f((a, b))"),
        ("f(())", lambda n: [e.AddElement(P, n.args[0], "b")], "f((b,))"),
        ("f({'a': a})", lambda n: [e.AddElement(P, n.args[0], "b", '"b"')], "f({'a': a, 'b': b})"),
        (
            "f(a)",
            lambda n: [e.ReplaceExpression(P, n.args[0], f"{e.ref('os.getpid')}()")],
            "import os\n\nf(os.getpid())",
        ),
    ],
)
def test_calls(before, make, after):
    assert rewritten(before + "\n", make, ast.Call) == after + "\n"


@pytest.mark.parametrize(
    ("before", "make", "after"),
    [
        ("g(x)", lambda n: [e.AddParameter(P, n, "w", position=0), e.Rename(P, n, "h")], "h(w, x)"),
        ("g(x, *y)", lambda n: [e.AddParameter(P, n, "w", default="1")], "g(x, w=1, *y)"),
        ("g(**y)", lambda n: [e.AddParameter(P, n, "w", keyword_only=True)], "g(*, w, **y)"),
        ("g(x, /)", lambda n: [e.AddParameter(P, n, "w", "int", "1")], "g(x, /, w: int = 1)"),
    ],
)
def test_headers(before, make, after):
    text = "class A:\n    def {}:  # why\n        # how\n        return 1\n"
    assert rewritten(text.format(before), make, ast.FunctionDef) == text.format(after)


def test_a_method_is_set_apart():
    def make(node):
        return [e.AppendToBody(P, node, "def g(self):\n    return 1")]

    assert rewritten("class A:\n\tx = 1\n", make, ast.ClassDef) == (
        "class A:\n\tx = 1\n\n\tdef g(self):\n\t\treturn 1\n"
    )


def test_a_new_module_gets_its_imports():
    edits = render([e.CreateModule(P, f"def pid():\n    return {e.ref('os.getpid')}()")], None)
    assert apply_edits(ParsedFile(P, ""), edits) == (
        "import os\n\n\ndef pid():\n    return os.getpid()\n"
    )


def test_a_quoted_annotation_gets_its_import():
    def make(node):
        return [e.AddParameter(P, node, "x", f"list[{e.ref('typing.Any')}]")]

    text = rewritten("def g():\n    pass\n", make, ast.FunctionDef)
    assert text.startswith("import typing\n") and 'def g(x: "list[typing.Any]"):' in text
