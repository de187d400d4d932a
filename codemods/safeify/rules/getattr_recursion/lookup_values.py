"""The values that `lookups` computes with, and the ways in which a computation ends."""

from __future__ import annotations

import ast
from dataclasses import dataclass

SELF, SUPER, OPAQUE = object(), object(), object()


@dataclass(frozen=True)
class Made:
    """A function or an object that the look-up makes, whatever it is asked for."""

    what: str


@dataclass(frozen=True)
class Stored:
    """The value of an attribute of a filled instance."""

    attribute: str


class Unknown(Exception):
    """The code does something that is not modelled, so nothing is claimed about it."""


class Recursion(Exception):
    pass


class Raised(Exception):
    pass


class Returned(Exception):
    pass


def literal(node: ast.expr | None) -> object:
    try:
        return ast.literal_eval(node) if node else OPAQUE
    except (ValueError, TypeError):
        return OPAQUE


def is_plain(value: object) -> bool:
    return value is None or isinstance(value, str | int | float | tuple | list | set | dict)


def truth(value: object) -> bool:
    if not is_plain(value):
        raise Unknown
    return bool(value)
