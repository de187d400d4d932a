"""Whether new code gets type annotations, and how they are written."""

from __future__ import annotations

import ast
import itertools
import re
from functools import lru_cache

from safeify.semantic.nodes import Def
from safeify.sources.parsed import ParsedFile


def has_annotations(function: Def) -> bool:
    parameters = (node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))
    return bool(function.returns) or any(parameter.annotation for parameter in parameters)


@lru_cache(maxsize=256)
def is_annotated(node: ast.AST) -> bool:
    """Whether most functions in a module, class or function have annotations."""
    marks = [has_annotations(part) for part in ast.walk(node) if isinstance(part, Def)]
    return sum(marks) * 2 > len(marks)


@lru_cache(maxsize=64)
def is_fully_annotated(tree: ast.Module) -> bool:
    """Whether every function has annotations, as a strict type checker demands."""
    marks = [has_annotations(part) for part in ast.walk(tree) if isinstance(part, Def)]
    return bool(marks) and all(marks)


def postpones_annotations(file: ParsedFile) -> bool:
    return any(
        isinstance(statement, ast.ImportFrom)
        and statement.module == "__future__"
        and any(alias.name == "annotations" for alias in statement.names)
        for statement in file.tree.body[:8]
    )


@lru_cache(maxsize=64)
def oldest_python(file: ParsedFile, declared: tuple[int, int]) -> tuple[int, int]:
    """The project's oldest Python, or a later one that the file's signatures need already."""
    if postpones_annotations(file):
        return max(declared, (3, 7))
    tops = file.tree.body
    members = (node for top in tops if isinstance(top, ast.ClassDef) for node in top.body)
    needed = [declared]
    for node in (*tops, *members):
        if isinstance(node, Def):
            written = (getattr(part, "annotation", None) for part in ast.walk(node.args))
            needed += map(_needed_python, filter(None, (*written, node.returns)))
    return max(needed)


def with_typing_names(annotation: str, file: ParsedFile) -> str:
    """`Dict[...]` for `dict[...]`, and so on, where the file imports that name already."""
    heads = itertools.takewhile(lambda s: not isinstance(s, Def | ast.ClassDef), file.tree.body)
    imports = (s for s in heads if isinstance(s, ast.ImportFrom) and s.module == "typing")
    for alias in (alias for each in imports for alias in each.names if not alias.asname):
        if alias.name in ("Dict", "List", "Tuple", "Set"):
            annotation = re.sub(rf"(?<![\w.]){alias.name.lower()}\[", f"{alias.name}[", annotation)
    return annotation


def needs_quotes(annotation: str, oldest: tuple[int, int]) -> bool:
    """Whether the oldest supported Python would fail to evaluate `list[int]` or `A | B`."""
    return _needed_python(ast.parse(annotation, mode="eval")) > oldest


def _needed_python(annotation: ast.AST) -> tuple[int, int]:
    needed = (3, 0)
    for node in ast.walk(annotation):
        if isinstance(node, ast.BinOp):
            return 3, 10
        if isinstance(node, ast.Subscript):
            generic = ast.unparse(node.value)
            if generic.rpartition(".")[2].islower() or generic.startswith("collections."):
                needed = 3, 9
    return needed
