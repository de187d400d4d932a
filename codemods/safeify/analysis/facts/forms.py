"""The layout of facts.

Facts are tuples and lists, so that they are cheap to build, cache and load. An expression is a list
that starts with one of the tags below, or None where its value can only be plain data. A *clock*
numbers the file's statements in order.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Literal, NamedTuple, TypedDict

Expr = Any
Span = list[int]  # line, column, end line, end column
Condition = list[Any]  # see `conditions.condition`

CONST = 0  # value
NAME = 1  # name, clock
ATTR = 2  # object, attribute
CALL = 3  # index into the file's calls
ITEM = 4  # container, key
EACH = 5  # iterable: any one of its items
NTH = 6  # sequence, position
SEQUENCE = 7  # items, whether positions are kept
MAPPING = 8  # [key expression or STAR, value] pairs; for a copy made item by item, its source
DEF = 9  # index into the file's scopes, whether it is yet to be decorated
EITHER = 10  # options; for `a if test else b`, the condition if it is simple
GENERATOR = 11  # item, span
ENTER = 12  # context manager
JOIN = 13  # left, right, operator
IMPORT = 14  # module
FROM = 15  # module with its leading dots, name
PARAM = 16  # index into the scope's parameters
STAR = 17  # iterable to unpack
TEXT = 18  # the constant start of a string
CAUGHT = 19  # exception class, the block that was tried
IS_ZERO = 20  # what an argument such as `workers == 0` tests
LAZY = 21  # a function that returns values; made during a search, and never cached

ANY_ATTRIBUTE = "*"
NEVER = 1 << 30  # a clock

POSITIONAL, KEYWORD_ONLY, REST, REST_KEYWORDS = range(4)  # the kinds of parameter
# An annotation of mere data is one of these, as a constant.
SCALAR, NUMERIC = "scalar", "numeric"

TYPE_TESTS = frozenset({"isinstance", "issubclass", "super"})  # they only look at a class
PICKLING_METHODS = frozenset({"__getstate__", "__reduce__", "__reduce_ex__"})
CLASS_FACTORIES = frozenset(
    {"namedtuple", "NamedTuple", "Enum", "IntEnum", "StrEnum", "Flag", "IntFlag"}
    | {"make_dataclass", "type", "new_class"}
)


class Call(NamedTuple):
    callee: Expr
    arguments: list[Expr]
    keywords: list[tuple[str | None, Expr]]  # None for `**`
    span: Span
    scope: int
    clock: int
    block: int


Calls = list[Call] | dict[int, Call]  # by index


class Binding(NamedTuple):
    """An assignment to a name."""

    value: Expr
    clock: int
    block: int
    line: int
    adds: bool  # it only puts the value's items into the container that is there
    run_in: int  # the scope that runs it


class Store(NamedTuple):
    """An assignment to an attribute. It starts like a `Binding`."""

    value: Expr
    clock: int
    block: int
    line: int
    adds: bool
    run_in: int
    owner: Expr
    attribute: str
    span: Span


class Block(NamedTuple):
    start: int  # its first clock
    end: int  # its last
    resume: int  # the clock from which its bindings show again; `NEVER` if it leaves the function
    parent: int
    kind: str  # body, branch, main, loop, try, or `expects` for a test that expects an error
    catches: list[str]


class Parameter(NamedTuple):
    name: str
    kind: int
    has_default: bool
    default: Expr
    annotation: Expr


class Field(NamedTuple):
    """An annotated name in a class body."""

    name: str
    has_default: bool
    default: Expr
    annotation: Expr
    span: Span


class Exit(NamedTuple):
    """A `return`, `yield` or `raise`."""

    value: Expr
    line: int
    clock: int
    block: int


class Test(NamedTuple):
    """What must hold for a block to run."""

    block: int
    condition: Condition
    is_first: bool  # it is the `if` of its chain


class TypeTest(NamedTuple):
    """What a test such as `isinstance` says of a variable in a block."""

    block: int
    classes: Expr
    holds: bool
    is_whole: bool  # all values of those classes enter the block


class Pickling(TypedDict, total=False):
    """See `pickling.summarise_pickling`."""

    form: Literal["refuses", "all-but", "only", "opaque"]
    named: list[str]
    prefixes: list[str]
    tables: list[str]
    inherits: bool
    builds: bool


class ScopeFacts(TypedDict, total=False):
    """A module body, function, lambda or class, as it is cached. `Scope` explains the keys."""

    kind: Literal["module", "function", "lambda", "class"]
    name: str
    span: Span
    parent: int
    clock: int
    children: list[int]
    names: dict[str, list[Binding]]
    parameters: list[Parameter]
    stores: list[Store]
    returns: list[Exit]
    yields: list[Exit]
    raises: list[Exit]
    tests: list[Test]
    type_tests: dict[str, list[TypeTest]]
    fields: list[Field]
    bases: list[Expr]
    decorators: list[int]
    free: list[str]
    declared: dict[str, bool]
    attributes: list[str]
    stored: list[str]
    gives: str
    pickling: Pickling
    summary: list[Any]
    adds: bool  # some of its bindings only add items
    stars: list[str]  # of a module: what it imports with `*`
    classes: list[int]  # of a module: all that are in it


def last_word(expr: Expr, calls: Calls) -> str:
    """The name that an expression ends in: `c` for `a.c`, `c()` for `c(x)`, `c[]` for `c[x]`."""
    if expr is None:
        return ""
    tag = expr[0]
    if tag == NAME:
        return str(expr[1])
    if tag in (ATTR, FROM):
        return str(expr[2])
    if tag == CALL:
        return last_word(calls[expr[1]].callee, calls) + "()"
    if tag == ITEM and expr[1] and NAME <= expr[1][0] <= ATTR:
        return last_word(expr[1], calls) + "[]"
    if tag == ENTER:
        return last_word(expr[1], calls)
    return ""


def first_parameter(method: str, decorators: Collection[str]) -> str:
    """What a method is given first: an `instance`, its `class`, or `nothing`."""
    if "staticmethod" in decorators:
        return "nothing"
    implicit = method in ("__new__", "__init_subclass__", "__class_getitem__")
    return "class" if implicit or "classmethod" in decorators else "instance"


def mangle(name: str, class_name: str) -> str:
    if class_name and name.startswith("__") and not name.endswith("__"):
        return f"_{class_name.lstrip('_')}{name}"
    return name
