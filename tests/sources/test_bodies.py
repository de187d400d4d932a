"""Parsing bodies late gives the tree, the scopes and the facts that parsing them at once does."""

import ast
import textwrap
from pathlib import Path

import pytest

from safeify.analysis.facts.parts import Parts
from safeify.analysis.facts.recording import Recording
from safeify.analysis.loading import facts_of
from safeify.semantic import nodes
from safeify.semantic.scopes import Scopes
from safeify.sources.bodies import Bodies

AWKWARD = {
    "on the def's line": "def f(): return 1\ndef g(a,\n      b): return a\n",
    "one character": "def f():\n    0\ndef g():\n\tx\n",
    "semicolons": "def f():\n    a = 1; b = a;\nc = 2\n",
    "decorated first": "def f(g):\n    @g\n    def h():\n        pass\n    return h\n",
    "string at the margin": 'def f():\n    return """a\n"""\nx = f\n',
    "bracket at the margin": "class A:\n  def f(self):\n   return (self,\n)\n",
    "wide characters": "def f():\n    é = 'ü'\n    return é + '€'  # ok\n",
    "names to normalise": "\u03bc = 1\ndef f():\n    return \u00b5\n",
    "a trailing backslash": "def f():\n    x = 1 \\\n\ny = 2\n",
    "in blocks": "try:\n    async def f():\n        await g()\nexcept E:\n  def f():\n    f\n",
    "globals": "def f():\n    return X\ndef g():\n    def h():\n        global X\n        X = 1\n",
    "defaults": "def f(a=lambda: b(), c=(d := e())):\n    return a(c)\nb = f(d)\n",
    "private names": "class A:\n    def f(self):\n        return self.__x, __class__\n",
}
OWN = sorted((Path(__file__).parents[2] / "codemods/safeify/semantic").glob("[a-f]*.py"))


def split(text):
    extents = Parts(facts_of(text).body).extents()
    return extents, Bodies(text, [extent.body for extent in extents if extent.body])


def mentions(scopes, node):
    if not scopes.names_variable(node):
        return None
    variable = scopes.variable(node)
    return [list(map(nodes.start, each)) for each in (variable.bindings, variable.loads)]


@pytest.mark.parametrize("source", [*AWKWARD, *OWN], ids=lambda each: getattr(each, "name", each))
def test_the_same_as_a_whole_parse(source):
    text = AWKWARD.get(source) or source.read_text(encoding="utf-8")
    extents, late = split(text)
    whole = Bodies(text)
    scopes, facts = Scopes(late), Recording(late, extents)
    whole_scopes, whole_facts = Scopes(whole), Recording(whole, extents)
    dumps = [ast.dump(each, include_attributes=True) for each in (late.tree, ast.parse(text))]
    assert dumps[0] == dumps[1]
    pairs = zip(ast.walk(late.tree), ast.walk(whole.tree), strict=True)
    for node, twin in reversed(list(pairs)):
        assert facts.of(node) == whole_facts.of(twin)
        assert mentions(scopes, node) == mentions(whole_scopes, twin)


def test_only_the_functions_with_a_word_are_parsed():
    _, bodies = split(
        textwrap.dedent("""
            RATE = 1
            def reads():
                return RATE
            def other():
                return RATES
        """)
    )
    scopes = Scopes(bodies)
    assert bodies.unparsed() == bodies.functions
    assert [load.lineno for load in scopes.lookup("RATE", scopes.module).loads] == [4]
    assert [function.name for function in bodies.unparsed()] == ["other"]
