"""Imports run one way: each layer uses only those below it, and no modules form a circle."""

import ast
import graphlib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "codemods"
# From the top down. The plain modules at the end are open to all.
LAYERS = [
    *("__main__", "cli", "bot", "command", "baselines", "observing", "report", "pipeline"),
    *("rules", "rewrite", "evidence", "semantic", "analysis", "catalog", "options", "sources"),
    *("findings", "wording", "limits", "__init__"),
]
FILES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(SOURCE.rglob("*.py"))
}


def imported_by(module):
    """Each name that a module imports, anywhere in it; of safeify's own, the module."""
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in FILES else node.module


IMPORTS = {module: set(imported_by(module)) for module in FILES}


def layer(module):
    return [*module.split("."), "__init__"][1]


def test_no_layer_imports_one_above_it():
    upwards = [
        f"{module} imports {name}"
        for module, names in IMPORTS.items()
        for name in names & FILES.keys()
        if LAYERS.index(layer(name)) < LAYERS.index(layer(module))
    ]
    assert upwards == []


@pytest.mark.parametrize("name", ["semantic", "analysis"])
def test_no_circles(name):
    inside = {module for module in FILES if layer(module) == name}
    graph = {module: IMPORTS[module] & inside for module in inside}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(inside)


def test_only_rewrite_imports_the_formatters():
    users = {layer(m) for m, names in IMPORTS.items() for n in names if n in ("libcst", "black")}
    assert users == {"rewrite"}


def test_rules_render_nothing():
    renderers = ("editor", "renderers", "concrete", "splicing", "formatting", "apply")
    forbidden = tuple(f"safeify.rewrite.{name}" for name in renderers)
    rules = (module for module in FILES if layer(module) == "rules")
    assert [m for m in rules if any(name.startswith(forbidden) for name in IMPORTS[m])] == []
