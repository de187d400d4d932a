"""What an expression can be, and the trail by which each value got there.

Values compare by identity: the evaluator makes each one once.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from safeify import limits
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr
from safeify.analysis.index.modules import Scope
from safeify.analysis.model import Place

# How far a trail can be doubted.
CERTAIN = 0
LIKELY = 1  # a step was matched by a rare name, or assumed
WIDE = 2  # a step was matched by a common name, among classes with a shared base or registry
SPECULATIVE = 3


class Link(enum.Enum):
    """What kind of step a value takes. `routes/grading.py` counts those that are guesses."""

    PLAIN = enum.auto()
    PASSED = enum.auto()  # from an argument to a parameter
    POOLED = enum.auto()  # the same, by one of the calls that one instance stands for
    CROWDED = enum.auto()  # the same, where the calls are many
    CHOSEN = enum.auto()  # made by a call that may be of any of many classes
    IMPORTED = enum.auto()  # a module, by a name that is a value
    BRANCH = enum.auto()  # stored or returned in a branch, which need not run
    LATE = enum.auto()  # stored by code that is no part of setting the object up
    PATCHED = enum.auto()  # stored by other code, into what may be another instance of the class
    FORWARDED = enum.auto()  # given by `__getattr__`
    SELF = enum.auto()  # the `self` of the method at that line, which several classes inherit


GIVEN = (Link.PASSED, Link.POOLED, Link.CROWDED)


class Origin(NamedTuple):
    doubt: int
    path: str
    line: int
    note: str  # empty in a link that only adds doubt
    earlier: Origin | None
    link: Link = Link.PLAIN
    # The function that it is returned by, or passed to by one of several calls that count as one.
    through: Scope | None = None


class Value:
    __slots__ = ()
    depth = 0  # how many calls deep its context goes
    traced = True  # whether it can be, or lead to, a hazard


class Simple(Value):
    __slots__ = ("name",)
    traced = False

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


PLAIN = Simple("plain")  # numbers, text and the like
OPAQUE = Simple("opaque")  # made by a library, so not worth a guess
UNKNOWN = Simple("unknown")  # may well be an object of the project's

Values: TypeAlias = dict[Value, Origin | None]
NOTHING: Values = {}
ONLY_PLAIN: Values = {PLAIN: None}
ONLY_OPAQUE: Values = {OPAQUE: None}
ONLY_UNKNOWN: Values = {UNKNOWN: None}


@dataclass(eq=False, slots=True)
class Constant(Value):
    value: object
    is_default: bool = False  # of a setting that users or a config can give another value
    traced = False


@dataclass(eq=False, slots=True)
class IsZero(Value):
    """The result of a test such as `workers == 0`, in a function."""

    scope: Scope
    word: str
    traced = False


@dataclass(eq=False, slots=True)
class Text(Value):
    """A string of which only the start is known."""

    start: str
    traced = False


@dataclass(eq=False, slots=True)
class Package(Value):
    """A module or package of the project."""

    stem: str


@dataclass(eq=False, slots=True, repr=False)
class Frame:
    """A scope as it runs. Without `arguments`, it stands for all of its calls at once."""

    scope: Scope
    outer: Frame | None
    receiver: Value | None
    arguments: Arguments | None
    depth: int
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def is_one_call(self) -> bool:
        """Whether its arguments are known: its own, or those that its instance is made with."""
        if self.arguments:
            return True
        made = type(self.receiver) is Instance and self.receiver.arguments
        return bool(made) and self.scope.name == "__init__"


class Unpacked(NamedTuple):
    """The key of a `*` or `**` part."""

    start: int | None  # the position of its first item, if that is known
    taken: frozenset[str] = frozenset()  # keywords that a parameter has used up
    mapping: bool = False


ANY_KEY = Simple("any key")
Part: TypeAlias = tuple[object, Expr, Frame]  # a key or position, and what stands there


@dataclass(eq=False, slots=True, repr=False)
class Arguments:
    call: f.Call
    frame: Frame
    parts: list[Part]

    @property
    def line(self) -> int:
        return int(self.call.span[0])

    @property
    def path(self) -> str:
        return self.frame.scope.module.path

    @property
    def place(self) -> Place:
        return self.frame.scope.place(self.call.span)


@dataclass(eq=False, slots=True)
class Function(Value):
    scope: Scope
    outer: Frame
    undecorated: bool = False  # as its first decorator receives it


@dataclass(eq=False, slots=True)
class Class(Value):
    scope: Scope
    outer: Frame


@dataclass(eq=False, slots=True)
class MadeClass(Value):
    """A class made by a call such as `namedtuple(...)`, or an instance of one."""

    arguments: Arguments
    fields: Arguments | None = None


@dataclass(eq=False, slots=True)
class Instance(Value):
    """Without `arguments`, it stands for every instance of exactly this class."""

    cls: Class
    arguments: Arguments | None

    @property
    def depth(self) -> int:  # type: ignore[override]
        made = self.arguments.frame.depth + 1 if self.arguments else 0
        return max(made, self.cls.outer.depth)


@dataclass(eq=False, slots=True)
class Method(Value):
    function: Function
    receiver: Value


@dataclass(eq=False, slots=True)
class Super(Value):
    after: Scope
    receiver: Value


@dataclass(eq=False, slots=True)
class Partial(Value):
    arguments: Arguments  # the function comes first


@dataclass(eq=False, slots=True)
class Library(Value):
    """Something from outside the project, by its canonical name."""

    name: str
    arguments: Arguments | None = None  # of the latest call in the name
    source: Value | None = None  # what was called there; for an inherited method, its `self`
    traced: bool = False


@dataclass(eq=False, slots=True)
class Box(Value):
    """A container. Its parts are evaluated only when something looks inside."""

    kind: str  # sequence, mapping, fields, iterator, generator or view
    parts: list[Part]
    keeps: list[Part] = field(default_factory=list)  # pickled with it, though not items
    made_at: Place | None = None
    made_in: Scope | None = None
    maker: str = ""  # the call that made it, if the catalog says that its result does not pickle
    is_merged: bool = False  # it stands for many others

    @property
    def is_plain(self) -> bool:
        """Whether it is a display of nothing but constants."""
        return (
            self.kind in ("sequence", "mapping")
            and not self.keeps
            and all(part[1] is None or part[1][0] == f.CONST for part in self.parts)
        )


@dataclass(eq=False, slots=True)
class Caught(Value):
    """Whatever a `try` block raises. That is worked out only if it is sent."""

    frame: Frame
    block: int
    kind: str  # the name of the class after `except`


@dataclass(eq=False, slots=True)
class BoxMethod(Value):
    box: Value
    name: str
    traced = False


Base: TypeAlias = Class | str  # a library's class goes by its canonical name
Keys: TypeAlias = frozenset[object] | None  # None for any key
# The calls of a function, each with its doubt, and whether unseen callers remain.
Sites: TypeAlias = tuple[list[tuple[Arguments, int]], bool]


def maker_of(value: Library) -> Library | None:
    """What was called to make the value, unless it is an attribute or item of something."""
    source = value.source
    if type(source) is Library and value.arguments and value.arguments is not source.arguments:
        return source
    return None


def doubt_of(origin: Origin | None) -> int:
    return origin[0] if origin else CERTAIN


def steps_of(origin: Origin | None) -> list[Origin]:
    """The latest first."""
    steps = []
    while origin is not None:
        if origin.note:
            steps.append(origin)
        origin = origin.earlier
    return steps


def compound(first: int, second: int) -> int:
    """The doubt of a route with both steps: it can bear one wide guess."""
    return SPECULATIVE if first == second == WIDE else max(first, second)


def start(value: Value, path: str, line: int, note: str, doubt: int = CERTAIN) -> Values:
    return {value: Origin(doubt, path, line, note, None)}


def step(
    values: Values,
    path: str,
    line: int,
    note: str,
    doubt: int = CERTAIN,
    link: Link = Link.PLAIN,
    through: Scope | None = None,
) -> Values:
    stepped = values
    for value, origin in values.items():
        if value.traced:
            if stepped is values:
                stepped = dict(values)
            worst = origin[0] if origin and origin[0] > doubt else doubt
            stepped[value] = Origin(worst, path, line, note, origin, link, through)
    return stepped


def passing(sites: int, into_any_instance: bool) -> Link:
    if not into_any_instance or sites < 2:
        return Link.PASSED
    return Link.POOLED if sites < limits.CROWD else Link.CROWDED


def relinked(values: Values, link: Link) -> Values:
    """With their latest step of another kind."""
    return {value: origin and origin._replace(link=link) for value, origin in values.items()}


def doubted(values: Values, doubt: int) -> Values:
    if not doubt:
        return values
    return {
        value: origin if doubt_of(origin) >= doubt else Origin(doubt, "", 0, "", origin)
        for value, origin in values.items()
    }


def merge(into: Values, values: Values, via: Origin | None = None) -> None:
    """Add `values`, which are no surer than `via`. Each value keeps its surest trail."""
    if via and via[0]:
        values = doubted(values, via[0])
    if not into:
        into.update(values)
        return
    for value, origin in values.items():
        known = into.setdefault(value, origin)
        if known and known[0] and doubt_of(origin) < known[0]:
            into[value] = origin


def constants(values: Values) -> frozenset[object] | None:
    """The values as constants, or None if they may be anything else."""
    found = [value.value for value in values if isinstance(value, Constant)]
    return frozenset(found) if found and len(found) == len(values) else None


def lazy(compute: Any) -> Expr:
    return [f.LAZY, compute]
