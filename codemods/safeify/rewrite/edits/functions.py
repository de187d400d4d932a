"""Edits that move functions and classes to module level."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.rewrite.edits import CreateModule, Edit
from safeify.semantic.nodes import Def
from safeify.sources.parsed import ParsedFile


@dataclass(frozen=True)
class Annotation:
    code: str
    forward: bool = False  # It names something that is defined further down.


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Annotation | None = None


@dataclass(frozen=True)
class CopyFunction(Edit):
    """Write a `def` or a lambda as the function `name`. Other edits deal with the original."""

    function: Def | ast.Lambda
    name: str
    # The top-level statement to go above. With None it replaces the statement that holds it.
    above: ast.stmt | None
    changes: tuple[Edit, ...] = ()  # made in the copy only
    leading: tuple[Parameter, ...] = ()  # new first parameters
    positional_only: bool = False  # `leading` is followed by `/`
    # By parameter, or "return": what it becomes, with None for nothing.
    defaults: tuple[tuple[str, str | None], ...] = ()
    annotations: tuple[tuple[str, Annotation | None], ...] = ()
    preamble: tuple[ast.stmt | str, ...] = ()  # new first statements: the author's, or new code
    exact_docstring: bool = False  # Its lines are not dedented, since the program reads it.
    comments_of: ast.stmt | None = None  # the statement whose comments describe a lambda
    below: ast.stmt | None = None  # It is a method, and goes below this one instead.
    drops_result: bool = False  # A lambda's body becomes a plain statement, with no `return`.
    docstring: str = ""  # for a function that has none
    was_redefinition: bool = False  # Its old name was bound already, so a `noqa` for that goes.
    old_name: str | None = None  # It is given this `__name__`.


@dataclass(frozen=True)
class ShareFunction(CreateModule):
    """Create a module for one function of the file `source`. `code` is the module's docstring."""

    source: ParsedFile
    function: CopyFunction


@dataclass(frozen=True)
class AppendFunction(Edit):
    """End a module with a function of the file `source`."""

    source: ParsedFile
    function: CopyFunction


@dataclass(frozen=True)
class CopyStatement(Edit):
    """Write a statement, with its comments, above a top-level one."""

    statement: ast.stmt
    above: ast.stmt


@dataclass(frozen=True)
class CopyIntoFactory(Edit):
    """Write a function that makes a class and returns it, above a top-level statement."""

    cls: ast.ClassDef
    name: str
    above: ast.stmt
    parameters: tuple[Parameter, ...]
    returns: Annotation | None
    preamble: tuple[str, ...]
    changes: tuple[Edit, ...]  # made in the copy only


@dataclass(frozen=True)
class NameResult(Edit):
    """Make `return value` assign its value to a variable first, and return that."""

    statement: ast.Return
    name: str
    annotation: str | None


@dataclass(frozen=True)
class DeclareClass(Edit):
    """Write a class that only declares some attributes, above a top-level statement."""

    name: str
    fields: tuple[Parameter, ...]
    above: ast.stmt


@dataclass(frozen=True)
class KeepImport(Edit):
    """Mark an import whose names are no longer used, so that it stays for what it does."""

    statement: ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class DropDefault(Edit):
    function: Def
    parameter: str
