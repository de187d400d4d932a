"""Edits that make a process open its own handles."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal

from safeify.rewrite.edits import (
    Edit,
    InsertAfter,
    InsertBefore,
    ReplaceExpression,
    ReplaceStatement,
    ref,
)
from safeify.rewrite.edits.code import Code
from safeify.rewrite.edits.helpers import DefineHelper
from safeify.semantic.nodes import Def

PID = f"{ref('os.getpid')}()"
KEEP_COMMENT = "# Closing what a fork inherited could disturb the parent."
REUSE_COMMENT = "# Let go of what a fork inherited, or the library would reuse it."
SHARED_COMMENT = "# Others may share it. It closes when the last of them lets go."
SHARED_DOCSTRING = "Share one {} handle per path in each process: it refuses to open a second."


@dataclass(frozen=True)
class WriteCode(Edit):
    """One of the plain edits, with code that holds excerpts."""

    kind: type[InsertBefore | InsertAfter | ReplaceStatement | ReplaceExpression]
    node: ast.stmt | ast.expr
    code: Code
    with_comments: bool = False  # as in `ReplaceStatement`
    below_comments: bool = False  # as in `InsertBefore`


@dataclass(frozen=True)
class DropAnnotation(Edit):
    """Make `name: type = value` a plain assignment."""

    statement: ast.AnnAssign


@dataclass(frozen=True)
class ExtendTest(Edit):
    """Join one more condition to a test, with the brackets that this needs."""

    test: ast.expr
    operator: Literal["and", "or"]
    code: str
    first: bool = False


@dataclass(frozen=True)
class WrapInTest(Edit):
    """Put neighbouring statements under an `if`."""

    statements: tuple[ast.stmt, ...]
    test: str


@dataclass(frozen=True)
class KeyByProcess(Edit):
    """Make a dict's key a pair of the process's id and that key."""

    key: ast.expr
    is_type: bool = False  # it is the type of the keys, in the dict's annotation


@dataclass(frozen=True)
class Declare(Edit):
    """Give an attribute or a variable a type, a value or both, next to a statement."""

    kind: type[InsertBefore | InsertAfter]
    statement: ast.stmt
    declarations: tuple[tuple[str, str, str], ...]  # target, type, value; either may be empty
    blank_before: int = 0
    blank_after: int = 0


@dataclass(frozen=True)
class ResetHandles(Edit):
    """Put statements that mark handles as not open in the place of one that opened them."""

    statement: ast.stmt
    before: tuple[Code, ...]
    owner: str
    handles: Handles
    declares: tuple[str, ...]  # the backing attributes that get their type here
    after: tuple[str, ...]


@dataclass(frozen=True)
class Member:
    name: str  # of the property
    backing: str  # the attribute behind it
    type: str = ""  # what the property returns; empty in a class without annotations
    header: str = ""  # an attribute to read from a new handle, so that it takes in its header

    @property
    def may_be_none(self) -> bool:
        return any(word in self.type for word in ("None", "Optional[", "Any"))

    @property
    def backing_type(self) -> str:
        return self.type if self.may_be_none else f"{self.type} | None"


@dataclass(frozen=True)
class Handles:
    """Handles that are opened together, and the attributes and methods that serve them."""

    members: tuple[Member, ...]
    pid: str | None = None  # the process that opened them; None if a forked one may use them
    switch: str | None = None  # false while there is nothing to open
    switch_is_path: bool = False  # so only None is false
    inherited: str | None = None  # keeps alive what a forked child must not close
    position: str | None = None
    tell: str | None = None  # the method that gives the position
    opener: str | None = None  # the method that opens them; None if the one property does

    @property
    def backing(self) -> list[str]:
        return [member.backing for member in self.members]

    @property
    def transient(self) -> list[str]:
        """The attributes that belong to one process."""
        return [*self.backing, *filter(None, [self.pid, self.inherited])]

    @property
    def switched_off(self) -> str:
        return "False" if self.is_typed else "None"

    @property
    def is_typed(self) -> bool:
        return bool(self.members[0].type)

    @property
    def no_pid(self) -> str:
        """What stands for no process. A number needs no annotation."""
        return "0" if self.is_typed else "None"


@dataclass(frozen=True)
class AddProperties(Edit):
    """Add the properties that open some handles once in each process."""

    after: ast.stmt
    handles: Handles
    opening: tuple[Code, ...]  # the statements that open them
    then: tuple[Code, ...] = ()  # statements that go through the properties, so run last
    release: Literal["", "close", "forget"] = ""  # what a forked child does with the old ones
    is_lazy: bool = True  # the first open is made by a property too
    is_assignable: bool = False


@dataclass(frozen=True)
class AddOpener(Edit):
    """Add a method that runs some statements, as a new process must."""

    after: ast.stmt
    name: str
    opening: tuple[Code, ...]
    is_typed: bool
    docstring: str


@dataclass(frozen=True)
class AddProcessGetter(Edit):
    """Add a function that gives each process its own value of a global."""

    assignment: ast.stmt
    variable: str
    value: ast.expr
    getter: str
    table: str
    type: str  # empty in a file without annotations
    above: ast.stmt | None  # where the function goes, if not right below the assignment


@dataclass(frozen=True)
class MemoiseByProcess(Edit):
    """Rename a memoised function and give it the process's id, behind one of its old name."""

    function: Def
    name: str
    parameter: str


def shared_opener(
    path: str,
    above: ast.stmt,
    names: tuple[str, str],
    call: str,
    *,
    keyword: str,
    returns: str,
    is_imported: bool,
    takes_more: bool,
    may_be_closed: bool,
) -> DefineHelper:
    """A function that stands for `call`, and opens each path once in a process.

    `names` are its own and its table's, and `keyword` is that of the path. `returns` is empty in a
    file without annotations. Unless the library `is_imported` with the module, it imports it.
    """
    (name, table), library = names, call.partition(".")[0]
    error, callee = (ref(each) if is_imported else each for each in (f"{library}.Error", call))
    anything = f": {ref('typing.Any')}" if returns else ""
    rest = ["*args"] * takes_more + ["**options"]
    signature = ", ".join(parameter + anything for parameter in (keyword, *rest))
    opened = f"{callee}({', '.join([keyword, *rest])})"
    weak, kind = ref("weakref.WeakValueDictionary"), returns if is_imported else ref("typing.Any")
    declared = f': "{weak}[tuple[int, object, str], {kind}]"' if returns else ""
    lines = [
        f"{table}{declared} = {weak}()",
        "",
        "",
        f"def {name}({signature}){f' -> {kind}' if returns else ''}:",
        f'    """{SHARED_DOCSTRING.format(library)}"""',
        *([] if is_imported else [f"    import {library}", ""]),
        f"    key = {PID}, {keyword}, repr(options)",
        f"    handle = {table}.get(key)",
    ]
    if may_be_closed:
        lines += [
            "    try:",
            "        handle = handle if handle is not None and handle.flags() else None",
            f"    except {error}:  # It has been closed.",
            "        handle = None",
        ]
    lines += [
        "    if handle is None:",
        "        try:",
        f"            handle = {opened}",
        f"        except {error}:  # Newer releases count one that was inherited by fork.",
        f"            for (pid, other, _), inherited in list({table}.items()):",
        f"                if other == {keyword} and pid != key[0]:",
        "                    inherited.close()",
        f"            handle = {opened}",
        f"        {table}[key] = handle",
        "    return handle",
    ]
    return DefineHelper(path, name, "\n".join(lines), above, "_handles")
