"""Catalog entries for things that cannot be pickled, or that forked processes must not share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from safeify.catalog.entries import Arguments, Constant

HandleKind = Literal[
    "handle",  # opened from a name, so another process can open its own
    "derived",  # made from a handle: a cursor, a transaction, a csv reader
    "pointer",  # a C pointer
    "stream",  # cannot be opened again: a socket, a pipe, a temporary file
    "standard",  # a standard output or the environment, which every process has under the same name
    "lock",
    "thread-local",
    "pool",
    "thread",
    "process",
    "shared",  # from multiprocessing: may be passed only as a process starts
    "view",
    "module",
    "generator",
    "iterator",  # pickles until Python 3.13
    "counter",  # such an iterator, whose `repr` shows the arguments that would continue it
    "index",  # an rtree index, which pickles without its entries
    "weakref",
    "cache",
    "other",
]


@dataclass(frozen=True)
class Mode:
    """The argument that says whether a handle can change what it is opened on."""

    keyword: str
    position: int = -1
    default: Constant | None = None
    # Constants, or the last part of a library's name for one, such as `ACCESS_READ`.
    reads: tuple[Constant, ...] = ()
    # With these, opening again destroys nothing, so it is safe where nothing writes.
    updates: tuple[Constant, ...] = ()


@dataclass(frozen=True)
class Position:
    """The methods of a handle that remembers how far it has read."""

    advances: tuple[str, ...] = ()  # iterating over it does too
    sets: tuple[str, ...] = ()  # after these, what was read before does not matter
    neutral: tuple[str, ...] = ()  # these depend on no position
    beneath: tuple[str, ...] = ()  # attributes that give the stream which it reads from
    methods_only: bool = False  # iterating over it, or passing it on, does not
    unbuffered: bool = (
        False  # forked workers can take turns at it, and the program may rely on that
    )
    tell: bool = False  # `seek(tell())` on a new handle restores it


@dataclass(frozen=True)
class Handle:
    call: tuple[str, ...]
    kind: HandleKind = "handle"
    # The names of its type in pickle's errors; the first is shown to users.
    types: tuple[str, ...] = ()
    error: str = ""  # what pickle raises, if not "cannot pickle '<type>' object"
    # The modes in which it has another type than the first, by the name of that type.
    types_by_mode: dict[str, tuple[Constant, ...]] = field(default_factory=dict, hash=False)
    # Other calls that make it, each only when given one of some keywords.
    made_by: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    is_object: bool = False  # `call` names the object itself, which the library made on import
    # It is no hazard in a project that gives one of these calls that keyword.
    unless_given: dict[str, str] = field(default_factory=dict, hash=False)
    pickles: bool = False
    # What a forked child does with the one it inherits: go on using it, or open its own after
    # it has dropped, closed, or kept alive the old one.
    after_fork: Literal["use", "drop", "close", "keep"] = "use"
    # The argument that names what is opened. `self = 0` is the receiver, as in `path.open()`.
    path: Arguments = field(default_factory=dict, hash=False)
    remote: bool = False  # it names a server, not a file
    mode: Mode | None = None
    position: Position | None = None
    # A path that equals the first, or contains any other, names something private to the handle.
    private_paths: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()  # methods that change the data, or begin a transaction
    statements: tuple[str, ...] = ()  # methods whose first argument is SQL
    settings: tuple[str, ...] = ()  # methods that configure it, to be called again on a new one
    once_per_process: bool = False  # the library refuses a second open of one path
    reuses_open: bool = False  # a second open of one path shares the first one's descriptor
    creates: bool = False  # unless its `mode` is a reader's, the first open makes what is missing
    mapped: bool = False  # it is memory, so reading it moves no offset that a fork shares
    # Without this argument, it takes the first row that it reads for its header.
    header: Arguments = field(default_factory=dict, hash=False)
    may_pickle: bool = False  # on some systems, so old pickles may hold one
    # A forked child can go on using it after all, if this argument is one of its `reads`.
    usable_when: Mode | None = None
    # The call often returns plain data. It is a handle only where the path has this suffix, or,
    # for "", where the result is named by a string key or used as a group or dataset.
    only_with: str | None = None
    annotation: str = ""  # its class, for typed code, unless that is what is called
    text_annotation: str = ""  # the same, where its mode makes it give text
    # The attribute that gives the path which it was opened from, and for a member of a file, the
    # one that gives its key there. With these it is opened again however it was first made.
    path_attribute: str = ""
    key_attribute: str = ""
    deep_copies: bool = False  # `copy.deepcopy` takes it, though pickle does not
    # When a copy may have a new one instead: if only workers use it, if they use it at all, or
    # whenever they may, because an unused one costs nothing.
    renew: Literal["never", "if-private", "if-used", "always"] = "never"
    managed: str = ""  # the method of `multiprocessing.Manager()` that makes a shared one
    source: str = ""

    def type_for(self, mode: object = None) -> str:
        """The type that pickle names for one opened in `mode`, which is None if not known."""
        named = (name for name, modes in self.types_by_mode.items() if mode in modes)
        return next(named, self.types[0] if self.types else "")

    def error_for(self, mode: object = None) -> str:
        """What pickle raises for one opened in `mode`; empty if the entry does not say."""
        name = self.type_for(mode)
        return self.error or (name and f"TypeError: cannot pickle '{name}' object")


@dataclass(frozen=True)
class Pickler:
    name: str
    closures: bool = False  # takes lambdas, nested functions and local classes by value
    accepts: tuple[str, ...] = ()  # the handles that it takes: by kind, call, or name of type
    accepts_reading: tuple[str, ...] = ()  # types that it takes only if they are open for reading
    rejects: tuple[str, ...] = ()  # calls whose handles it does not take, whatever their type
    source: str = ""

    def takes(self, handle: Handle, mode: object = None) -> bool:
        """Whether it can send a handle that was opened in `mode`, which is None if not known."""
        if not set(handle.call).isdisjoint(self.rejects):
            return False
        name = handle.type_for(mode)
        if not {handle.kind, name, *handle.call}.isdisjoint(self.accepts):
            return True
        readable = (*handle.mode.reads, *handle.mode.updates) if handle.mode else ()
        return name in self.accepts_reading and mode in readable
