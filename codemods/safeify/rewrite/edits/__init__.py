"""Edits as data: what a rule wants changed. Nothing here touches text or loads LibCST.

Nodes are those of `project.file(path)`. New code is a string, written from column 0 with four-space
indents and double quotes; it is given the file's own habits when it is rendered.

To add a kind of edit, define a frozen subclass of `Edit` in a module of this package, and its
renderer in a module of `rewrite.renderers`.
"""

from __future__ import annotations

import ast
from dataclasses import KW_ONLY, dataclass

from safeify.rewrite.ranges import Block as Block
from safeify.rewrite.ranges import Edit as Edit
from safeify.rewrite.ranges import Import as Import
from safeify.rewrite.ranges import Replace as Replace
from safeify.semantic.nodes import Def
from safeify.sources.parsed import Located

REFERENCE_MARK = "\0"  # No Python source holds this character.


def ref(dotted: str) -> str:
    """A placeholder for a library's name, to put in an edit's code: `f"{ref('os.getpid')}()"`.

    It is rendered as the file spells that name there, and an import is added if one is needed.
    A colon says where the module ends, as in `pkg.tables:labels` or `pkg.tables:`.
    """
    return f"{REFERENCE_MARK}{dotted}{REFERENCE_MARK}"


def readable(code: str) -> str:
    """The code for a message, with each `ref` as its full name."""
    return code.replace(REFERENCE_MARK, "")


@dataclass(frozen=True)
class ReplaceExpression(Edit):
    """Put `code` in the place of an expression or keyword argument. No brackets are added."""

    node: Located
    code: str


@dataclass(frozen=True)
class Rename(Edit):
    """Change one occurrence of a name."""

    node: ast.Name | ast.Attribute | ast.arg | ast.keyword | Def | ast.ClassDef
    name: str


@dataclass(frozen=True)
class _Insertion(Edit):
    _: KW_ONLY
    # The least number of blank lines on each side. None sets a `def` or `class` apart as usual.
    blank_before: int | None = None
    blank_after: int | None = None
    verbatim: bool = False  # The code is final, indents and all.


@dataclass(frozen=True)
class InsertBefore(_Insertion):
    """Add statements above one, and above its decorators and the comments attached to it."""

    statement: ast.stmt
    code: str
    below_comments: bool = False  # It is a part of the step that they describe.


@dataclass(frozen=True)
class InsertAfter(_Insertion):
    statement: ast.stmt
    code: str


@dataclass(frozen=True)
class AppendToBody(_Insertion):
    """Add last statements to a module, class, function or other block."""

    node: ast.AST
    code: str


@dataclass(frozen=True)
class ReplaceStatement(Edit):
    """Comments in its lines stay, unless the fix's new code has them already.

    `with_comments` takes in those attached above it, and those that end its block.
    """

    statement: ast.stmt
    code: str
    with_comments: bool = False


@dataclass(frozen=True)
class DeleteStatement(Edit):
    """Leaves `pass` if the block empties. Comments fare as in `ReplaceStatement`."""

    statement: ast.stmt
    with_comments: bool = False


@dataclass(frozen=True)
class AddArgument(Edit):
    """Without a `position`, a keyword goes last and a positional argument after the others."""

    call: ast.Call
    code: str
    keyword: str | None = None
    position: int | None = None


@dataclass(frozen=True)
class AddElement(Edit):
    """Add an item to a display, last unless `position` is given. A dict's item needs a `key`."""

    display: ast.Tuple | ast.List | ast.Set | ast.Dict
    code: str
    key: str | None = None
    position: int | None = None


@dataclass(frozen=True)
class AddParameter(Edit):
    """Without a `position` among the positional parameters, it goes last of its kind."""

    function: Def | ast.Lambda
    name: str
    annotation: str | None = None
    default: str | None = None
    position: int | None = None
    keyword_only: bool = False


@dataclass(frozen=True)
class AddDecorator(Edit):
    """Add a decorator, by default the innermost. `code` has no `@`."""

    definition: Def | ast.ClassDef
    code: str
    outermost: bool = False


@dataclass(frozen=True)
class DropDecorator(Edit):
    decorator: ast.expr


@dataclass(frozen=True)
class CreateModule(Edit):
    """Write a file that does not exist. Several fixes may ask for the very same one."""

    code: str
