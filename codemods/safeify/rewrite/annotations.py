"""Whether new code gets type annotations, and how they are written."""

from __future__ import annotations

import ast
from functools import lru_cache

from safeify.rewrite.edits import Def
from safeify.sources.parsed import ParsedFile


def has_annotations(function: Def) -> bool:
    parameters = (node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))
    return bool(function.returns) or any(parameter.annotation for parameter in parameters)


@lru_cache(maxsize=256)
def is_annotated(node: ast.AST) -> bool:
    """Whether most functions in a module, class or function have annotations."""
    marks = [has_annotations(part) for part in ast.walk(node) if isinstance(part, Def)]
    return sum(marks) * 2 > len(marks)


def postpones_annotations(file: ParsedFile) -> bool:
    return any(
        isinstance(statement, ast.ImportFrom)
        and statement.module == "__future__"
        and any(alias.name == "annotations" for alias in statement.names)
        for statement in file.tree.body[:8]
    )


def needs_quotes(annotation: str, oldest_python: tuple[int, int]) -> bool:
    """Whether the oldest supported Python would fail to evaluate `list[int]` or `A | B`."""
    for node in ast.walk(ast.parse(annotation, mode="eval")):
        if isinstance(node, ast.BinOp) and oldest_python < (3, 10):
            return True
        if isinstance(node, ast.Subscript) and oldest_python < (3, 9):
            generic = ast.unparse(node.value)
            if generic.rpartition(".")[2].islower() or generic.startswith("collections."):
                return True
    return False
