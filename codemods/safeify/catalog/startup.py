"""Catalog entries for how workers are given what their parent has set up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from safeify.catalog.entries import Arguments


@dataclass(frozen=True, eq=False)
class Launcher:
    """A call that makes workers, and how it takes a function for each of them to run first."""

    call: tuple[str, ...]
    function: Arguments  # the one argument that takes the function
    default: str = ""  # the library's own function, used where none is given
    # Calls that, given a keyword, make a framework fill in the function where none is given.
    filled_by: dict[str, str] = field(default_factory=dict)
    arguments: Arguments = field(default_factory=dict)  # takes a tuple for the function
    keywords: Arguments = field(default_factory=dict)  # takes a dict for it
    # What the library itself passes to the function, first: each name with its type.
    passes: dict[str, str] = field(default_factory=dict)
    is_task: bool = False  # the function is the worker's whole job, not an initializer
    per_task: bool = False  # the function is pickled with each task, under fork too
    lazy: bool = False  # workers start when the result is used, not when it is made
    restarts_with: Arguments = field(default_factory=dict)  # makes it replace its workers
    count: Arguments = field(default_factory=dict)  # the number of workers, if it can be several
    # A subclass is started by the first method, and its worker runs the second.
    subclass: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()  # those of the result that can be used without starting it
    since: tuple[int, ...] = ()  # the first Python that has the `function` argument
    # Set-up that its workers do for themselves, or have no use for. These names take `*`.
    ignores: tuple[str, ...] = ()
    source: str = ""


@dataclass(frozen=True)
class ProcessState:
    """A library's own setting, which a forked worker inherits and a fresh one lacks.

    In code, `{a.b}` stands for a library's name, and `$` for the value that `save` gave. A colon
    says where the module ends, as in `{a:b.c}`.
    """

    name: str  # the symbol of its findings
    set_by: tuple[str, ...] = ()  # calls, by their exact names
    stored_in: tuple[str, ...] = ()  # objects whose attributes or items are assigned to
    # Calls and objects through which a worker depends on it. These names take `*`.
    read_by: tuple[str, ...] = ()
    pervasive: bool = False  # operators depend on it too, so any code may
    save: str = ""  # without this, the call that set it is repeated
    restore: str = ""
    type: str = ""  # of what `save` gives
    # Reading it changes it, so workers that get the same state all read the same numbers.
    advances: bool = False
    # Whether a fresh worker is given it anyway. A fork server keeps what it was given `once`.
    inherited: Literal["never", "once", "always"] = "never"
    undone_by: tuple[str, ...] = ()  # context managers that put it back as they end
    harmless: tuple[str, ...] = ()  # first arguments of `set_by` that workers can do without
    source: str = ""


@dataclass(frozen=True)
class Container:
    """How an object is given the contents of its pickled copy. Subclasses count too."""

    call: tuple[str, ...]
    # `overwrite` is `slice`, for an object that may refuse even its own items.
    refill: Literal["slice", "overwrite", "update", "clear-update", "clear-extend", "attributes"]
    copy: str = ""  # a builtin that takes out the contents, where the whole may not pickle
    source: str = ""
