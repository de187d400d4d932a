"""Catalog entries for the libraries' base classes, their hooks, and decorators of classes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

BasePickling = Literal[
    "plain",  # no pickling methods of its own
    "restores",  # its state is a dict of attributes, and it has a `__setstate__`
    "bypasses",  # sends the attributes, but not through a `__getstate__` that can be extended
    "discards",  # sends no attributes
    "unknown",
]


@dataclass(frozen=True)
class Base:
    """A class that projects inherit from. `abc.` is a whole package, and `*Error` an ending."""

    name: tuple[str, ...]
    pickling: BasePickling = "plain"
    has_dict: bool = True  # it gives its subclasses' instances a `__dict__`
    is_exception: bool = False
    keeps_args: bool = False  # an exception whose constructor only puts its arguments in `args`
    is_dict: bool = False  # it is `dict`, or keeps its items in the same way
    # For a mapping, the number of arguments with which pickle calls the class of a copy.
    constructed_with: int | None = None
    fields: tuple[str, ...] = ()  # what those arguments set, outside `__dict__`
    sets: tuple[str, ...] = ()  # attributes that its constructor sets, and that subclasses read
    private: tuple[str, ...] | None = None  # all its names with one underscore, if they are known
    fills_with: tuple[str, ...] = ()  # pickle calls these with the items, ahead of the attributes
    # Its attributes that do not pickle, each with what a copy gets instead: a literal such as
    # "None", the name of a class to call, or "" if nothing will do.
    unpicklable: dict[str, str] = field(default_factory=dict, hash=False)
    source: str = ""


@dataclass(frozen=True)
class Hook:
    """Methods that a framework calls, so that the project shows no call of them."""

    method: tuple[str, ...]
    runs_in: Literal["parent", "worker"] = "parent"
    source: str = ""


@dataclass(frozen=True)
class ClassDecorator:
    """A decorator that writes a class's `__init__` from its fields."""

    call: tuple[str, ...]
    style: Literal["dataclass", "attrs"] = "dataclass"
    slots: bool = False  # the defaults of its options of these names
    frozen: bool = False
    auto_detect: bool = False
    source: str = ""
