"""Edits that add methods to a class, extend those that it has, or change its slots.

Their code calls the object `self` and its pickled state `state`.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.rewrite.edits import Edit
from safeify.rewrite.edits.code import Code
from safeify.semantic.nodes import Def

# For each variable of the new code, its name in the method that takes the code.
Variables = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class NewMethod:
    """Its types are written only in a class that has annotations."""

    name: str
    body: tuple[Code, ...]
    parameters: tuple[tuple[str, str], ...] = ()  # those after `self`, each with its type
    returns: str = "None"


@dataclass(frozen=True)
class AddMethods(Edit):
    """Add methods below `after`, above `before`, in place of `replacing`, or else last."""

    cls: ast.ClassDef
    methods: tuple[NewMethod, ...]
    after: ast.stmt | None = None
    before: ast.stmt | None = None
    replacing: ast.stmt | None = None


@dataclass(frozen=True)
class AddFunction(Edit):
    """Add a function, which has no `self`, above a statement of the module."""

    function: NewMethod
    before: ast.stmt


@dataclass(frozen=True)
class ExtendMethod(Edit):
    """Add statements below `after`, above `before`, or else first, below any docstring."""

    method: Def
    statements: tuple[Code, ...]
    variables: Variables = ()
    after: ast.stmt | None = None
    before: ast.stmt | None = None


@dataclass(frozen=True)
class OverrideKeys(Edit):
    """Make an expression that gives a dict give one with these entries, in the same style."""

    mapping: ast.expr
    entries: tuple[tuple[str, str], ...]
    variables: Variables = ()


@dataclass(frozen=True)
class CopyDict(Edit):
    """Add `.copy()` to an expression."""

    mapping: ast.expr


@dataclass(frozen=True)
class ExtractVariable(Edit):
    """Evaluate an expression above its statement, and read it from `target` in its place.

    `then` are statements for in between. With `copy`, the target gets a copy of the dict.
    """

    value: ast.expr
    target: str
    then: tuple[str, ...] = ()
    variables: Variables = ()
    copy: bool = False


@dataclass(frozen=True)
class DropReturn(Edit):
    """Turn `return call()` into `call()`."""

    statement: ast.Return


@dataclass(frozen=True)
class ChangeSlots(Edit):
    """Add names to the display that `__slots__` is assigned, and take others out."""

    display: ast.Tuple | ast.List
    add: tuple[str, ...]
    remove: tuple[str, ...] = ()


@dataclass(frozen=True)
class CompareByValue(Edit):
    """Turn `is` into `==`. With `only_type`, an `isinstance` test of `subject` goes first."""

    test: ast.Compare
    subject: ast.expr
    only_type: str | None = None


def names_tuple(names: list[str]) -> str:
    """The code of a tuple of strings."""
    quoted = ", ".join(f'"{name}"' for name in names)
    return f"({quoted},)" if len(names) == 1 else f"({quoted})"
