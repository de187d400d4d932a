"""A value as it is followed forwards, and the uses that are found on its way."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal, NamedTuple

from safeify import limits
from safeify.semantic import nodes
from safeify.semantic.arguments import bind
from safeify.semantic.files import Site

Key = str | int | None  # an attribute, a key or a position; None is any
Part = tuple[Key, ...]  # `("TRAIN", "SCALES")` for `cfg.TRAIN["SCALES"]`
WHOLE: Part = ()
RESULT = "()"  # the key of what a call of the value returns
KEPT = "<kept>"  # the key under which a library's object holds it, out of sight

UseKind = Literal[
    "read",  # computed with, formatted, or given to a library that only reads it
    "test",  # asked for its truth, or whether it is None
    "iterate",
    "enter",  # by `with`
    "call",  # called, here or by the library function `name`
    "method",  # its method `name` is called
    "change",  # an item or attribute is stored, or a library changes it in place
    "remove",  # a change that only takes something out
    "compare",  # with another object; `name` is `is`, `==`, `in`, `key` or a function's
    "inspect",  # by `name`, such as `inspect.signature`; `__get__` if a class gets it as a member
    "copy",  # by `name`, which copies or compiles it
    "store",  # in a variable, attribute or container, and followed from there
    "pass",  # to one of the project's functions, and followed there
    "return",
    "send",  # to another process
    "escape",  # to code that is neither read nor in the catalog
]


class Tracked(NamedTuple):
    """An expression whose value is, or holds, a part of the value that is being followed."""

    site: Site
    part: Part = WHOLE
    inside: Part = ()  # if not empty, the expression only holds it, under these keys
    calls: tuple[Site, ...] = ()  # those that were entered on the way here, outermost first
    detached: bool = False  # it came through an attribute, a global or a return to any caller
    in_worker: bool = False  # it is the copy that a worker was sent

    def at(self, node: ast.AST) -> Tracked:
        # The busiest line of a search. This makes named tuples in half the time.
        site = tuple.__new__(Site, (self.site.file, node))
        return tuple.__new__(Tracked, (site, *self[1:]))

    def wrapped(self, *keys: Key) -> Tracked:
        """As held by something more. What lies deeper than the limit is kept out of sight."""
        inside = (*keys, *self.inside)
        return self._replace(inside=inside if len(inside) <= limits.KEYS_OF_A_PART else (KEPT,))

    def unwrapped(self, key: Key) -> Tracked | None:
        """What one of its attributes or items is. None if that is nothing that is followed."""
        if not self.inside:
            is_deep = len(self.part) >= limits.KEYS_OF_A_PART
            return self._replace(part=self.part if is_deep else (*self.part, key))
        held = self.inside[0]
        is_same = held != KEPT and (None in (held, key) or held == key)
        return self._replace(inside=self.inside[1:]) if is_same else None

    def jumped(self, site: Site) -> Tracked:
        """At a place that may run at any time."""
        return self._replace(site=site, calls=(), detached=True)

    @property
    def is_itself(self) -> bool:
        return not (self.part or self.inside)


class Use(NamedTuple):
    """One thing that code does with a value, with a part of it, or with what holds it."""

    kind: UseKind
    value: Tracked
    name: str = ""
    call: ast.Call | None = None  # the call that makes the use, in the same file
    keys: Part = ()  # what a change or a read concerns, within `value`
    doubtful: bool = False  # code that cannot be read may change the value here

    @property
    def site(self) -> Site:
        """The expression that is used."""
        return self.value.site

    @property
    def part(self) -> Part:
        return (*self.value.part, *self.keys)[: limits.KEYS_OF_A_PART]

    @property
    def inside(self) -> Part:
        return self.value.inside

    @property
    def when(self) -> Site:
        """The outermost call that leads to it; with none, its own place."""
        return self.value.calls[0] if self.value.calls else self.site

    @property
    def changes(self) -> bool:
        """Whether it surely changes the value, and not just what holds the value."""
        return self.kind in ("change", "remove") and not self.inside

    @property
    def may_change(self) -> bool:
        return self.changes or (self.doubtful and not self.inside)


@dataclass(frozen=True)
class PutInto:
    """The value goes into the object that an expression gives."""

    container: ast.expr
    value: Tracked  # as that object holds it
    name: str | None = None  # the attribute, if it is set as one


@dataclass(frozen=True)
class HandedTo:
    """A library will call one of the project's functions with the value."""

    function: ast.expr
    value: Tracked
    parameter: Key  # its position or name; None for any
    count: int | None = None  # how many positional arguments the function is given, if known


@dataclass(frozen=True)
class Unfinished:
    """A question on the way met its limit."""


Outcome = Use | Tracked | PutInto | HandedTo | Unfinished  # of one step of a search


def key_of(value: Tracked, node: ast.expr) -> Key:
    """The one string or position that an index is, here or in the call that led here."""
    file, calls = value.site.file, value.calls
    parameter = file.variable(node).only_binding if isinstance(node, ast.Name) else None
    function = file.function_around(node) if isinstance(parameter, ast.arg) else None
    if function and calls and isinstance(calls[-1].node, ast.Call):
        given = bind(calls[-1], file.site(function)).given.get(nodes.last_name(node))
        return key_of(Tracked(calls[-1], calls=calls[:-1]), given) if given else None
    step = calls[-1].node if function and calls else None
    if function and isinstance(step, ast.Attribute | ast.Subscript):  # It runs a special method.
        is_key = nodes.positional(function)[1:2] == [parameter]
        if is_key and isinstance(step, ast.Subscript):
            return key_of(Tracked(calls[-1], calls=calls[:-1]), step.slice)
        if is_key and nodes.is_dunder(getattr(function, "name", "")):
            return nodes.last_name(step)
    options: frozenset[object] = frozenset()
    if isinstance(node, ast.Constant):
        options = frozenset([node.value])
    elif nodes.last_name(node).isupper() and not (resolved := file.resolve(node)).unknown:
        options = resolved.constants
    only = next(iter(options)) if len(options) == 1 else None
    return only if isinstance(only, str) or (type(only) is int and only >= 0) else None


def overlap(first: Part, second: Part) -> bool:
    """Whether two parts of one object may be the same, or one may lie in the other."""
    return all(None in pair or pair[0] == pair[1] for pair in zip(first, second, strict=False))


def first_key(part: Part) -> str | None:
    return part[0] if part and isinstance(part[0], str) else None
