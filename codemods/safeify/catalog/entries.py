"""The form of catalog entries.

A name is dotted as it is imported. `()` stands for a call's result and `[]` for an item, as in
`multiprocessing.Pool().map`. Arguments are given as `keyword = position`, with -1 for one that
is passed by keyword only.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Arguments = dict[str, int]
Constant = str | int | bool


@dataclass(frozen=True)
class Inactive:
    """No workers when an argument is known to equal one of some constants ("None" for None)."""

    keyword: str
    position: int = -1
    equals: tuple[Constant, ...] = ()
    default: Constant | None = None
    # The argument is one of the call that made the receiver, as in `Parallel(n_jobs=1)(...)`.
    of_receiver: bool = False
    # It is one of the call that made another argument, as in `Trainer(args=Arguments(workers=0))`.
    of_argument: Arguments = field(default_factory=dict)


@dataclass(frozen=True)
class Requires:
    """A boundary only when an argument is one of some constants, or made by one of some calls."""

    keyword: str
    position: int = -1
    equals: tuple[Constant, ...] = ()
    made_by: tuple[str, ...] = ()
    of_receiver: bool = False


@dataclass(frozen=True)
class Boundary:
    """A call that hands values to another process. Subclasses of a class count too."""

    call: tuple[str, ...]
    sends: Arguments = field(default_factory=dict)
    sends_items: Arguments = field(default_factory=dict)  # iterated in the parent
    sends_rest: int | None = None  # all arguments from this position on, and other keywords
    sends_rest_items: int | None = None  # the items of all arguments from this position on
    sends_self: bool = False  # the receiver, as in `Process().start`
    sends_result_of: tuple[str, ...] = ()  # methods that a subclass overrides to make what is sent
    sends_class: bool = False  # the receiver's class, as a manager does when it starts
    runs: tuple[str, ...] = ()  # the keywords in `sends` that the worker calls
    # The keyword of the tuple that is all the positional arguments of what it runs; or "*", where
    # the rest of the call is.
    passes: str | None = None
    passes_after_rank: str | None = None  # the same, where the worker's number comes first
    # Methods that it calls on its arguments in the parent, to get the loaders that it then starts.
    asks_for: tuple[str, ...] = ()
    initializers: tuple[str, ...] = ()  # those that it calls once, as it starts
    runs_methods: tuple[str, ...] = ()  # the methods that it calls on what is sent
    results: bool = False  # what the worker returns or raises is sent back
    pickler: str = "multiprocessing"
    at_start: bool = False  # passed as the process starts, so under fork inherited, not pickled
    starts: bool = False  # its workers import the main module again
    start_method: str | None = None  # the keyword that takes a start method or a context
    always_fresh: bool = False  # never forks, whatever the default start method
    default_start_method: str | None = None  # its own default, in place of the process's
    inactive: tuple[Inactive, ...] = ()
    requires: tuple[Requires, ...] = ()
    # No workers unless an instance of the receiver's class has this method called, or is entered.
    started_by: str | None = None
    source: str = ""

    @property
    def is_bare_start(self) -> bool:
        """Whether it starts workers and takes no result from them, as `Process` does."""
        return self.starts and not self.results


@dataclass(frozen=True)
class Holder:
    """A library object that keeps some of its arguments."""

    call: tuple[str, ...]
    keeps: Arguments = field(default_factory=dict)
    keeps_items: Arguments = field(default_factory=dict)
    keeps_rest: int | None = None
    keeps_self: bool = False  # the receiver, as in `dataset.with_transform(...)`
    keeps_any: tuple[str, ...] = ()  # subclasses of these, where it is made out of sight
    in_place: bool = False  # the receiver keeps them, as in `dataset.set_transform(...)`
    only_after: str | None = None  # it keeps them if an earlier call in the chain sets this keyword
    source: str = ""


@dataclass(frozen=True)
class Passthrough:
    """A call whose result is, or holds the items of, what it was given."""

    call: tuple[str, ...]
    returns: Literal["argument", "arguments", "items", "groups", "self", "anything"] = "argument"
    position: int = 0
    source: str = ""


@dataclass(frozen=True)
class SentBase:
    """A class whose instances, and those of its subclasses, its users send to workers."""

    name: tuple[str, ...]
    registries: tuple[str, ...] = ()  # the classes in registries of these names count too
    runs_methods: tuple[str, ...] = ()
    source: str = ""
