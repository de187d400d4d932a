"""What the analysis tells the rules."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

from safeify.catalog.handles import Handle
from safeify.findings import Confidence, Notice, Route, Unexamined


class Place(NamedTuple):
    """Where an `ast` node starts. `Project.node_at` gives the node."""

    path: str
    line: int
    column: int
    # The line and column where an expression ends, since several can start at one position.
    end: tuple[int, int] = (0, 0)


class Definition(NamedTuple):
    """A module body, `def`, lambda or `class`; or, as a `factory`, a call that makes a class."""

    place: Place
    end_line: int
    kind: Literal["module", "function", "lambda", "class", "factory"]
    name: str
    symbol: str  # its `__qualname__`


@dataclass(frozen=True)
class Passage:
    """How something reaches another process, over all the boundaries that it crosses."""

    route: Route  # from the hazard to the boundary
    confidence: Confidence = "certain"
    pickled: bool = True  # false when only a pinned fork passes it on
    inherited: bool = False  # a forked worker gets the live object
    speculative: bool = False  # rests on a wide guess: good for a report, not for a rewrite
    from_test: bool = False  # every boundary that it reaches is in a test
    assumed: bool = False  # it reaches no boundary in sight: the project's users do the sending


@dataclass(frozen=True)
class Resource:
    """Something that cannot be pickled or shared: a handle, lock, generator, module, view..."""

    entry: Handle
    made_at: Place  # the call, generator expression or import; it may be in a helper
    passage: Passage


@dataclass(frozen=True)
class SentDefinition:
    """A function, lambda or class that is sent, and that pickle cannot find by its name."""

    definition: Definition
    passage: Passage
    # Resources in its captures and defaults that no instance of the project's classes owns.
    blockers: tuple[tuple[str, Resource], ...] = ()
    # The module-level function or method whose name a decorator has bound this wrapper to.
    stands_for: Definition | None = None


@dataclass(frozen=True)
class Holding:
    """A resource in an attribute of a sent instance."""

    attribute: str  # as it stands in `__dict__`, so mangled if private
    stored_at: Place  # the assignment target, the `append`/`setattr` call, or the dataclass field
    stored_in: Definition  # the method, or the outside code, that holds `stored_at`
    resource: Resource
    nested: bool  # inside a container or a library's holder
    dropped: bool  # the class's pickling methods leave the attribute out


@dataclass(frozen=True)
class SentClass:
    """A concrete class of the project whose instances cross a boundary."""

    definition: Definition
    passage: Passage
    holdings: tuple[Holding, ...] = ()


@dataclass(frozen=True)
class LooseResource:
    """A resource that is sent as it is, in no attribute of the project's classes."""

    resource: Resource
    made_in: Definition


@dataclass(frozen=True)
class SentMethod:
    """A bound method that pickle looks up under a name which its class does not have."""

    definition: Definition
    passage: Passage


@dataclass(frozen=True)
class WorkerEntry:
    """A function that a boundary runs in another process."""

    function: Definition
    receiver: Definition | None  # the concrete class of `self`, for a method
    boundary: Place  # the call that hands it over
    passage: Passage  # `inherited` if the worker can be forked
    fresh: bool  # the worker can be a new interpreter, which imports the function's module
    initializer: bool  # it runs once as the worker starts
    name: str = ""  # of the boundary
    start_method: str = ""  # empty unless the project pins one
    made_at: tuple[Place, ...] = ()  # the catalog's launchers that made its workers, if known


@dataclass(frozen=True)
class WorkerStart:
    """A call that starts, or prepares to start, processes that import the main module again."""

    call: Place
    inside: Definition
    name: str  # of the boundary, such as `multiprocessing.Pool`


class Resolved(NamedTuple):
    """All that an expression may be."""

    constants: frozenset[object] = frozenset()  # strings, integers, booleans and None
    functions: tuple[Definition, ...] = ()  # bound methods and partials too
    classes: tuple[Definition, ...] = ()
    instances: tuple[Definition, ...] = ()  # their classes
    modules: tuple[str, ...] = ()  # the paths of the project's own
    library: tuple[str, ...] = ()  # canonical names: `os.path.join`, `builtins.open()`
    unknown: bool = False  # it may be something else too
    is_container: bool = False  # it is surely a list, a dict or their like, or else None


class Call(NamedTuple):
    place: Place
    inside: Definition  # the function, class body or module
    callees: tuple[Definition, ...]  # for a class, its `__init__`
    library: tuple[str, ...]  # canonical names
    guessed: bool = False  # the callees were matched by name


@dataclass(frozen=True)
class Sighting:
    """Something that a log or a trace saw crossing a boundary.

    For a class, the search goes on from its instances, to find all that travels with them;
    `attribute` names the one that was seen to hold a hazard.
    """

    definition: Definition
    route: Route  # from the definition to the boundary
    attribute: str | None = None
    inherited: bool = True
    pickled: bool = True
    _: KW_ONLY
    damaged: bool = False  # forked workers read wrong data through the attribute


@dataclass
class Crossings:
    """All that reaches another process. Every list is sorted by place."""

    definitions: list[SentDefinition] = field(default_factory=list)
    classes: list[SentClass] = field(default_factory=list)
    loose: list[LooseResource] = field(default_factory=list)
    private_methods: list[SentMethod] = field(default_factory=list)
    # Functions bound as methods, as by `types.MethodType`, under a name that the class lacks.
    misbound: list[SentMethod] = field(default_factory=list)
    # Functions sent by a decorator that has bound their name to its own wrapper.
    replaced: list[SentDefinition] = field(default_factory=list)
    # Top-level functions and classes of a notebook or a `__main__.py` that fresh workers need.
    unimportable: list[SentDefinition] = field(default_factory=list)
    workers: list[WorkerEntry] = field(default_factory=list)
    starts: list[WorkerStart] = field(default_factory=list)
    # The boundaries that a pinned fork spares from pickling.
    forked: list[Place] = field(default_factory=list)
    # With `--assume-spawn`, each pinned fork and count of no workers, and what to write instead.
    pins: list[Notice] = field(default_factory=list)
    # Dropped routes, unfinished searches, and payloads that could not be resolved.
    unexamined: list[Unexamined] = field(default_factory=list)
