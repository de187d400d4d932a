"""Edits that guard a script's statements, and that hand the parent's values to workers."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from safeify.rewrite.edits import REFERENCE_MARK, Edit

COLLECTED = "parent_values"  # the parameter that takes a collector


def tuple_of(items: Iterable[str]) -> str:
    """The code of a tuple, from that of its items."""
    items = list(items)
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def names_in(code: str) -> set[str]:
    """The variables that some new code mentions, other than through a `ref`."""
    tree = ast.parse("...".join(code.split(REFERENCE_MARK)[::2]))
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


@dataclass(frozen=True)
class Guard(Edit):
    """Gather top-level statements, in their order, under one `if __name__ == "__main__":`."""

    statements: tuple[ast.stmt, ...]
    below: ast.stmt | None = None  # the guard goes after this, not where the last of them stands
    into: ast.If | None = None  # they join this guard, at the side on which they stand


@dataclass(frozen=True)
class MoveAboveGuard(Edit):
    """Move statements out of a guard, with their comments, to stand just above it."""

    statements: tuple[ast.stmt, ...]
    guard: ast.stmt
    imports_below: ast.stmt | None = None  # where the imports among them go instead


@dataclass(frozen=True)
class Value:
    """One thing that the parent hands over."""

    parameter: str
    code: str  # evaluated in the parent
    type: str | None = None
    is_local: bool = False  # it can be evaluated only where the workers are made


@dataclass(frozen=True)
class Continuation:
    """The function that workers ran before, which the initializer calls last."""

    name: str
    is_parameter: bool = False
    may_be_none: bool = False
    takes_arguments: bool = False
    takes_keywords: bool = False
    gives_result: bool = False


@dataclass(frozen=True)
class DefineInitializer(Edit):
    """Add the module-level function that puts the parent's values in place in a worker."""

    before: ast.stmt | None  # None for the end of the module
    name: str
    values: tuple[Value, ...]
    body: tuple[str, ...]
    rebinds: tuple[str, ...] = ()  # the module's own globals
    imports: tuple[str, ...] = ()  # statements that cannot stand at the top of the module
    passes: tuple[tuple[str, str], ...] = ()  # the library's own arguments, each with its type
    then: Continuation | None = None
    # The name of a class to add, whose one instance stands for the values that are not local. It
    # looks them up as each worker starts.
    collector: str | None = None
    subjects: tuple[str, ...] = ()  # what it hands over, in words


@dataclass(frozen=True)
class ExtendFunction(Edit):
    """Make a function that only workers run take the values, and first put them in place."""

    function: ast.FunctionDef
    initializer: DefineInitializer


@dataclass(frozen=True)
class Slot:
    """A parameter of a call, and the argument that it has now."""

    keyword: str
    node: ast.expr | None = None


@dataclass(frozen=True)
class PassInitializer(Edit):
    """Give an initializer and its values to the call that makes workers."""

    call: ast.Call
    code: str  # the initializer's name
    values: tuple[str, ...]
    function: Slot
    arguments: Slot | None = None  # absent or a display; without it, the values go in a partial
    passes_old: bool = False  # the present function follows the values
