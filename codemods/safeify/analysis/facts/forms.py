"""The layout of facts.

Facts are nested lists, so that they are cheap to build, cache and load. An expression is a list
that starts with one of the tags below, or None where its value can only be plain data. A *clock*
numbers the file's statements in order. A *span* is `[line, column, end line, end column]`.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

Expr = Any
Record = Any
Table = list[Record] | dict[int, Record]  # by index

CONST = 0  # value
NAME = 1  # name, clock
ATTR = 2  # object, attribute
CALL = 3  # index into the file's calls
ITEM = 4  # container, key
EACH = 5  # iterable: any one of its items
NTH = 6  # sequence, position
SEQUENCE = 7  # items, whether positions are kept
MAPPING = 8  # [key expression or STAR, value] pairs
DEF = 9  # index into the file's scopes, whether it is yet to be decorated
EITHER = 10  # options
GENERATOR = 11  # item, span
ENTER = 12  # context manager
JOIN = 13  # left, right, operator
IMPORT = 14  # module
FROM = 15  # module with its leading dots, name
PARAM = 16  # index into the scope's parameters
STAR = 17  # iterable to unpack
TEXT = 18  # the constant start of a string
CAUGHT = 19  # exception class, the block that was tried
LAZY = 20  # a function that returns values; made during a search, and never cached

# A call: [function, arguments, [keyword or None, value] pairs, span, scope, clock, block]
CALLEE, ARGUMENTS, KEYWORDS, CALL_SPAN, CALL_SCOPE, CALL_CLOCK, CALL_BLOCK = range(7)

# A binding of a name: [value, clock, block, line, whether it only adds items, scope that runs it]
VALUE, CLOCK, BLOCK, LINE, ADDS, RUN_IN = range(6)

# A store into an attribute starts like a binding, and goes on: [..., object, attribute, span]
OBJECT, ATTRIBUTE, STORE_SPAN = range(6, 9)
ANY_ATTRIBUTE = "*"

# A block: [first clock, last clock, clock from which its bindings show again, parent, kind,
# errors that it catches]
START, END, RESUME, PARENT, KIND, CATCHES = range(6)
NEVER = 1 << 30

# A parameter: [name, kind, whether it has a default, default, annotation]
POSITIONAL, KEYWORD_ONLY, REST, REST_KEYWORDS = range(4)
# An annotation of mere data is one of these, as a constant.
SCALAR, NUMERIC = "scalar", "numeric"

PICKLING_METHODS = frozenset({"__getstate__", "__reduce__", "__reduce_ex__"})
CLASS_FACTORIES = frozenset(
    {"namedtuple", "NamedTuple", "Enum", "IntEnum", "StrEnum", "Flag", "IntFlag"}
    | {"make_dataclass", "type", "new_class"}
)


def last_word(expr: Expr, calls: Table) -> str:
    """The name that an expression ends with: `c` for `a.b.c`, and `c()` for `a.b.c(x)`."""
    if expr is None:
        return ""
    tag = expr[0]
    if tag == NAME:
        return str(expr[1])
    if tag in (ATTR, FROM):
        return str(expr[2])
    if tag == CALL:
        return last_word(calls[expr[1]][CALLEE], calls) + "()"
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
