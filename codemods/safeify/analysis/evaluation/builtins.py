"""The builtins and standard functions whose meaning a catalog entry cannot state."""

from __future__ import annotations

import functools
from collections.abc import Callable

from safeify.analysis.evaluation import values as v
from safeify.analysis.evaluation.engine import Engine
from safeify.analysis.evaluation.parameters import is_keyword
from safeify.analysis.evaluation.values import Arguments, Box, Part, Values, merge
from safeify.analysis.facts import forms as f
from safeify.analysis.facts.forms import Expr

ANY_MEMBER = "__dict__[]"  # of a library's module, picked by a computed name
_PLAIN = "len int float str bool repr range isinstance hasattr abs round print any all bytes"
_SEQUENCES = "builtins.list builtins.tuple builtins.set builtins.frozenset builtins.sorted"
_FILTERS = "builtins.filter itertools.filterfalse itertools.takewhile itertools.dropwhile"
_CLASS_FACTORIES = (
    "collections.namedtuple typing.NamedTuple enum.Enum enum.IntEnum enum.StrEnum enum.Flag "
    "enum.IntFlag dataclasses.make_dataclass types.new_class"
)


class Builtins:
    def __init__(self, evaluator: Engine) -> None:
        self._ev = evaluator
        self._handlers: dict[str, Callable[[Arguments], Values]] = {
            **{f"builtins.{name}": lambda _: v.ONLY_PLAIN for name in _PLAIN.split()},
            **dict.fromkeys([*_SEQUENCES.split(), "collections.deque"], self._sequence),
            **dict.fromkeys(_CLASS_FACTORIES.split(), self._made_class),
            "builtins.dict": self._mapping,
            "collections.OrderedDict": self._mapping,
            "collections.defaultdict": self._defaultdict,
            "builtins.iter": self._iterator,
            "builtins.reversed": self._iterator,
            "builtins.next": self._next,
            "random.choice": self._any_item,
            "builtins.max": self._extreme,
            "builtins.min": self._extreme,
            "builtins.zip": self._zip,
            "itertools.product": self._zip,
            "itertools.zip_longest": self._zip,
            "itertools.repeat": self._repeat,
            "itertools.chain": self._chain,
            "itertools.chain.from_iterable": self._flatten,
            "builtins.sum": self._sum,
            "functools.reduce": self._reduce,
            "dataclasses.replace": self._replace,
            "dataclasses.asdict": lambda arguments: self._fields(arguments, "mapping"),
            "dataclasses.astuple": lambda arguments: self._fields(arguments, "sequence"),
            "types.MethodType": self._bound_method,
            "builtins.locals": self._locals,
            "builtins.enumerate": self._enumerate,
            "builtins.map": self._map,
            **dict.fromkeys(_FILTERS.split(), self._filter),
            "itertools.starmap": self._starmap,
            "itertools.groupby": self._groupby,
            "builtins.dict.fromkeys": self._from_keys,
            "builtins.super": self._super,
            "builtins.type": self._type,
            "builtins.getattr": self._getattr,
            "builtins.eval": self._eval,
            "builtins.globals": self._globals,
            "builtins.vars": self._vars,
            "builtins.property": lambda _: v.ONLY_UNKNOWN,
            "functools.partial": self._partial,
        }

    def call(self, name: str, arguments: Arguments) -> Values | None:
        """None for a call that needs no special care."""
        handler = self._handlers.get(name)
        if handler is not None:
            memo = arguments.frame.memo
            return self._ev.remember(memo, (name, arguments), v.NOTHING, handler, arguments)
        if name in ("importlib.import_module", "builtins.__import__"):
            return self._import(arguments) or None
        return None

    def _given(self, arguments: Arguments, position: int) -> Values:
        return self._ev.parameters.argument(arguments, position, "")[0]

    def _items(self, arguments: Arguments, position: int) -> Expr:
        return v.lazy(lambda: self._ev.containers.each(self._given(arguments, position)))

    def _box(self, kind: str, item: Expr, arguments: Arguments, keeps: int = 0) -> Values:
        """A container of `item`, which also keeps the first `keeps` arguments."""
        return {Box(kind, [(v.ANY_KEY, item, arguments.frame)], arguments.parts[:keeps]): None}

    def _sequence(self, arguments: Arguments) -> Values:
        return self._box("sequence", self._items(arguments, 0), arguments)

    def _iterator(self, arguments: Arguments) -> Values:
        given = self._given(arguments, 0)
        same: Values = {b: t for b, t in given.items() if type(b) is Box and b.kind == "generator"}
        return same or self._box("iterator", self._items(arguments, 0), arguments)

    def _any_item(self, arguments: Arguments) -> Values:
        return self._ev.containers.each(self._given(arguments, 0))

    def _next(self, arguments: Arguments) -> Values:
        return self._any_item(arguments) | self._given(arguments, 1)

    def _extreme(self, arguments: Arguments) -> Values:
        options = [part for part in arguments.parts if not is_keyword(part)]
        if len(options) < 2:
            return self._any_item(arguments)
        return self._ev.containers.look_up(options, None)

    def _from_keys(self, arguments: Arguments) -> Values:
        return self._box("mapping", v.lazy(lambda: self._given(arguments, 1)), arguments)

    def _groupby(self, arguments: Arguments) -> Values:
        group = [f.SEQUENCE, [self._items(arguments, 0)], False]
        return self._box("iterator", [f.SEQUENCE, [None, group], True], arguments)

    def _zip(self, arguments: Arguments) -> Values:
        count = sum(not is_keyword(part) for part in arguments.parts)
        row = [f.SEQUENCE, [self._items(arguments, position) for position in range(count)], True]
        return self._box("iterator", row, arguments)

    def _chain(self, arguments: Arguments) -> Values:
        items = [self._items(arguments, position) for position in range(len(arguments.parts))]
        return self._box("iterator", [f.EITHER, items], arguments)

    def _repeat(self, arguments: Arguments) -> Values:
        return self._box("iterator", v.lazy(lambda: self._given(arguments, 0)), arguments)

    def _flatten(self, arguments: Arguments) -> Values:
        return self._box("iterator", [f.EACH, self._items(arguments, 0)], arguments)

    def _sum(self, arguments: Arguments) -> Values:
        start = arguments.parts[1][1] if len(arguments.parts) == 2 else None
        return self._flatten(arguments) if start and start[0] == f.SEQUENCE else v.ONLY_PLAIN

    def _reduce(self, arguments: Arguments) -> Values:
        items, frame = self._items(arguments, 1), arguments.frame
        pair = Arguments(arguments.call, frame, [(0, items, frame), (1, items, frame)])
        return self._ev.calls.call(self._given(arguments, 0), pair) | v.ONLY_OPAQUE

    def _replace(self, arguments: Arguments) -> Values:
        calls = self._ev.calls
        found = dict(self._given(arguments, 0))
        for cls in dict.fromkeys(value.cls for value in found if type(value) is v.Instance):
            merge(found, calls.construct(cls, calls.shifted(arguments, 1)))
        return found or v.ONLY_OPAQUE

    def _fields(self, arguments: Arguments, kind: str) -> Values:
        """A container of each dataclass's fields. A deep copy keeps the very functions."""
        ev = self._ev
        found: Values = {}
        for value, origin in self._given(arguments, 0).items():
            if type(value) is not v.Instance:
                found[v.OPAQUE] = None
                continue
            reads = {
                name: v.lazy(functools.partial(ev.attributes.of, value, name))
                for name in ev.heap.fields(value.cls)
            }
            keyed = reads.items() if kind == "mapping" else enumerate(reads.values())
            found[Box(kind, [(key, read, arguments.frame) for key, read in keyed])] = origin
        return found or v.ONLY_OPAQUE

    def _bound_method(self, arguments: Arguments) -> Values:
        methods: Values = {
            self._ev.make(v.Method, function, receiver): origin
            for function, origin in self._given(arguments, 0).items()
            for receiver in self._given(arguments, 1)
            if type(function) is v.Function and type(receiver) is v.Instance
        }
        note = "bound by `MethodType`"
        return v.step(methods, arguments.path, arguments.line, note) or v.ONLY_OPAQUE

    def _locals(self, arguments: Arguments) -> Values:
        frame, clock = arguments.frame, arguments.call.clock
        names = [parameter.name for parameter in frame.scope.parameters]
        parts: list[Part] = [(name, [f.NAME, name, clock], frame) for name in names]
        return {Box("mapping", parts): None, v.OPAQUE: None}

    def _vars(self, arguments: Arguments) -> Values:
        modules: Values = {
            m: t for m, t in self._given(arguments, 0).items() if type(m) is v.Package
        }
        namespaces = self._ev.attributes.of_all(modules, "__dict__")
        return (
            namespaces
            or self._box("mapping", v.lazy(lambda: v.ONLY_UNKNOWN), arguments) | v.ONLY_UNKNOWN
        )

    def _enumerate(self, arguments: Arguments) -> Values:
        return self._box(
            "iterator", [f.SEQUENCE, [None, self._items(arguments, 0)], True], arguments
        )

    def _map(self, arguments: Arguments) -> Values:
        def results() -> Values:
            count, frame = len(arguments.parts) - 1, arguments.frame
            items: list[Part] = [(n, self._items(arguments, n + 1), frame) for n in range(count)]
            given = Arguments(arguments.call, arguments.frame, items)
            return self._ev.calls.call(self._given(arguments, 0), given)

        return self._box("iterator", v.lazy(results), arguments, keeps=1)

    def _starmap(self, arguments: Arguments) -> Values:
        rows: list[Part] = [(v.Unpacked(0), self._items(arguments, 1), arguments.frame)]
        given = Arguments(arguments.call, arguments.frame, rows)
        results = v.lazy(lambda: self._ev.calls.call(self._given(arguments, 0), given))
        return self._box("iterator", results, arguments, keeps=1)

    def _filter(self, arguments: Arguments) -> Values:
        return self._box("iterator", self._items(arguments, 1), arguments, keeps=1)

    def _mapping(self, arguments: Arguments) -> Values:
        containers = self._ev.containers

        def of_pairs() -> Values:
            return containers.each(containers.each(self._given(arguments, 0)), frozenset([1]))

        def of_mapping() -> Values:
            given = self._given(arguments, 0).items()
            return {b: t for b, t in given if type(b) is not Box or b.kind == "mapping"}

        parts = list(filter(is_keyword, arguments.parts))
        if len(parts) < len(arguments.parts):
            parts.append((v.Unpacked(None, mapping=True), v.lazy(of_mapping), arguments.frame))
            parts.append((v.ANY_KEY, v.lazy(lambda: _traced(of_pairs())), arguments.frame))
        return {Box("mapping", parts): None}

    def _defaultdict(self, arguments: Arguments) -> Values:
        nothing = Arguments(arguments.call, arguments.frame, [])
        made = v.lazy(lambda: self._ev.calls.call(self._given(arguments, 0), nothing))
        box = self._box("mapping", made, arguments, keeps=1)
        return v.step(box, arguments.path, arguments.line, "kept by a `defaultdict`")

    def _partial(self, arguments: Arguments) -> Values:
        return v.start(v.Partial(arguments), arguments.path, arguments.line, "bound in a `partial`")

    def _made_class(self, arguments: Arguments) -> Values:
        if len(arguments.parts) < 2:
            return v.ONLY_OPAQUE
        return {self._ev.make(v.MadeClass, arguments, None): None}

    def _type(self, arguments: Arguments) -> Values:
        if len(arguments.parts) == 3:
            return self._made_class(arguments)
        # `type(x)(items)` rebuilds a container, behind a test that the search does not follow.
        subject = arguments.parts[0][1] if arguments.parts else None
        if arguments.frame.scope.module.word(subject) != "self":
            return v.ONLY_OPAQUE
        return {
            value.cls if type(value) is v.Instance else v.OPAQUE: None
            for value in self._given(arguments, 0)
        }

    def _super(self, arguments: Arguments) -> Values:
        frame: v.Frame | None = arguments.frame
        while frame is not None and not frame.scope.is_method:
            frame = frame.outer
        if frame is None or not frame.scope.parameters:
            return v.ONLY_UNKNOWN
        return {
            self._ev.make(v.Super, frame.scope.parent, receiver): None
            for receiver in self._ev.parameters.value(0, frame)
            if type(receiver) in (v.Instance, v.Class)
        } or v.ONLY_UNKNOWN

    def _getattr(self, arguments: Arguments) -> Values:
        ev = self._ev
        owners, names = self._given(arguments, 0), self._given(arguments, 1)
        found = dict(self._given(arguments, 2))
        for name in names:
            if type(name) is v.Constant and isinstance(name.value, str):
                merge(found, ev.attributes.of_all(owners, name.value))
        if v.constants(names) is None:
            packages = [owner for owner in owners if type(owner) is v.Package]
            for package in packages:
                is_own = package is ev.variables.package_of(arguments.path)
                pick = ev.variables.public_members if is_own else ev.variables.picked_from
                merge(found, v.doubted(pick(package.stem), v.LIKELY))
            for owner in owners:
                if type(owner) is v.Library and "(" not in owner.name:
                    merge(found, ev.libraries.named(f"{owner.name}.{ANY_MEMBER}"))
            if not packages:
                is_foreign = all(type(owner) is v.Library for owner in owners)
                found[v.OPAQUE if is_foreign else v.UNKNOWN] = None
        return found

    def _eval(self, arguments: Arguments) -> Values:
        """Only the common use: `eval(name)` or `eval("models." + name)` to pick a class."""
        ev, frame = self._ev, arguments.frame
        found: Values = {}
        for text in self._given(arguments, 0):
            source = text.start if type(text) is v.Text else getattr(text, "value", "")
            *path, last = str(source).split(".")
            owners = (
                ev.variables.read(path[0], f.NEVER - 1, frame) if path else self._module(arguments)
            )
            for name in path[1:]:
                owners = ev.attributes.of_all(owners, name)
            if type(text) is v.Constant:
                merge(found, ev.attributes.of_all(owners, last))
            else:
                merge(found, self._classes_in(owners))
        return found or v.ONLY_UNKNOWN

    def _module(self, arguments: Arguments) -> Values:
        return {self._ev.variables.package_of(arguments.path): None}

    def _classes_in(self, packages: Values) -> Values:
        return {
            member: v.Origin(v.LIKELY, "", 0, "", None)
            for package in packages
            if type(package) is v.Package
            for member in self._ev.variables.public_members(package.stem)
            if type(member) is v.Class
        }

    def _globals(self, arguments: Arguments) -> Values:
        return self._box(
            "mapping", v.lazy(lambda: self._classes_in(self._module(arguments))), arguments
        )

    def _import(self, arguments: Arguments) -> Values:
        """The project's modules that a dynamic import may mean."""
        ev = self._ev
        stems = []
        for name in self._given(arguments, 0):
            if type(name) is v.Constant and isinstance(name.value, str):
                stems.append(ev.imports.resolve(arguments.path, name.value))
            elif type(name) is v.Text and name.start:
                package, _, start = name.start.rpartition(".")
                home = ev.imports.resolve(arguments.path, package or ".")
                below = ev.imports.submodules(home) if home is not None else []
                stems += [stem for stem in below if stem.rpartition("/")[2].startswith(start)]
        found: Values = {ev.make(v.Package, stem): None for stem in stems if stem is not None}
        doubt, note = int(len(found) > 1), "imported by name"
        return v.step(found, arguments.path, arguments.line, note, doubt, v.Link.IMPORTED)


def _traced(values: Values) -> Values:
    return {value: origin for value, origin in values.items() if value.traced}
