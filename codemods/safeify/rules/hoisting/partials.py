"""Subclasses of `partial`, for a project that needs more of a function than to call it."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from safeify.analysis.model import Resolved
from safeify.rewrite.annotations import is_fully_annotated
from safeify.rewrite.edits import Edit, ref
from safeify.rewrite.edits.helpers import DefineHelper
from safeify.rules.hoisting.names import Names
from safeify.rules.hoisting.plan import Member
from safeify.rules.hoisting.source import Source
from safeify.semantic.nodes import Def, start

PARTIAL = ref("functools.partial")
_ANY = ref("typing.Any")


@dataclass(frozen=True)
class _Extra:
    """Something that a function does and a plain partial does not."""

    adjective: str
    does: str
    briefly: str  # for a list of several
    body: str = ""
    typed_body: str = ""


_LAMBDA = _Extra(
    "Lambda", "has a lambda's `__name__`", "has a name", *['__name__ = "<lambda>"'] * 2
)
_NAMED = _Extra("Named", "keeps attributes such as `__name__` when multiprocessing pickles it", "")
_BINDS = _Extra(
    "Method",
    "binds as a method, like a function",
    "binds as a method",
    "def __get__(self, instance, owner=None):\n"
    f"    return self if instance is None else {PARTIAL}(self, instance)",
    f"def __get__(self, instance: object, owner: object = None) -> {_ANY}:\n"
    f"    return self if instance is None else {PARTIAL}(self, instance)",
)
_SHARED = _Extra(
    "Shared",
    "deep copies share, as they share a function",
    "is shared by deep copies",
    "def __deepcopy__(self, memo):\n    return self",
    "def __deepcopy__(self, memo: object) -> object:\n    return self",
)


def partial_class(
    source: Source, names: Names, member: Member, first: ast.AST
) -> tuple[str, list[Edit]]:
    """What to make a member's partial with, and the edits that define that above `first`."""
    extras = _extras(source, member)
    if not extras:
        return PARTIAL, []
    summary = f"A partial that {' and '.join(extra.does for extra in extras)}."
    if len(extras) > 1:
        summary = f"A partial that {' and '.join(extra.briefly for extra in extras)}."
    wanted = f"_{''.join(extra.adjective for extra in extras)}Partial"
    owner = source.owner(first)
    if name := names.helper_in_scope(wanted, summary, owner):
        return name, []
    name = names.for_helper(wanted)
    is_typed = is_fully_annotated(source.file.tree)
    parts = [f'"""{summary}"""', *(e.typed_body if is_typed else e.body for e in extras)]
    opening, base = "", PARTIAL
    if is_typed:
        parts.insert(
            1, "" if _LAMBDA in extras or not member.closure.traits.reads else "__name__: str"
        )
        opening, base = _generic_base(source, name)
    body = "\n\n".join(filter(None, parts)).replace("\n", "\n    ").replace("\n    \n", "\n\n")
    code = f"{opening}class {name}({base}):\n    {body}"
    # Above every definition, so that those which are fixed later can use it too.
    definitions = (node for node in source.file.tree.body if isinstance(node, Def | ast.ClassDef))
    above = min(owner, next(definitions, owner), key=start)
    return name, [DefineHelper(source.path, name, code, above, "_partials")]


def _generic_base(source: Source, name: str) -> tuple[str, str]:
    """The statements that a typed subclass needs above it, and its base."""
    result = f"{name.removesuffix('Partial')}Result"
    opening = f'{result} = {ref("typing.TypeVar")}("{result}")\n\n\n'
    if source.python >= (3, 9):
        return opening, f"{PARTIAL}[{result}]"
    # Before Python 3.9 a partial cannot be subscripted at run time.
    return (
        f"{opening}if {ref('typing.TYPE_CHECKING')}:\n    {name}Base = {PARTIAL}\n"
        f"else:\n    {name}Base = {{{result}: {PARTIAL}}}\n\n\n"
    ), f"{name}Base[{result}]"


def _extras(source: Source, member: Member) -> list[_Extra]:
    traits = member.closure.traits
    if member.is_function:
        return []
    wanted = {
        # A lambda is an expression, so no statement can follow it to set its name.
        _LAMBDA: isinstance(member.node, ast.Lambda) and "__name__" in traits.reads,
        _BINDS: traits.binds,
        _SHARED: traits.deep_copied and not _is_immutable(source, member),
    }
    extras = [extra for extra, is_wanted in wanted.items() if is_wanted]
    # multiprocessing pickles a plain partial without its attributes, and any subclass with.
    return extras or ([_NAMED] if traits.reads or traits.stores else [])


def _is_immutable(source: Source, member: Member) -> bool:
    values = [name.loads[0] for name in member.captures if name.loads]
    resolved = map(source.resolve, [*values, *dict(member.closure.late_defaults).values()])
    return not member.closure.traits.distinct and all(map(_is_constant, resolved))


def _is_constant(value: Resolved) -> bool:
    is_other = value.unknown or value.instances or value.library or value.functions
    return not is_other and bool(value.constants or value.classes)
