"""One file's facts, as scopes and as tables by word."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

from safeify.analysis.facts import forms as f
from safeify.analysis.facts.extract import Facts, handed_words
from safeify.analysis.facts.forms import Expr, last_word
from safeify.analysis.facts.parts import BLOCKS, CALLS, SCOPES, TOP, Extent, Parts, typed
from safeify.analysis.index.summary import Summary, summarise
from safeify.analysis.index.watched import Watched
from safeify.analysis.model import Definition, Place

K = TypeVar("K")
T = TypeVar("T")

_TEST_PATH = re.compile(r"(^|/)(tests?|testing)/|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
# The facts that statements add to, and whose reading is noted for `analysis/impact.py`.
ON_DEMAND = {"stores", "returns", "yields", "raises", "tests", "type_tests", "operands", "blocks"}
ON_DEMAND |= {"calls", "summary", "onward_calls", "children"}


class Scope:
    """A module body, function, lambda or class."""

    def __init__(self, module: Module, index: int) -> None:
        record = module.records[index]
        self.module = module
        self.index = index
        self._record = record
        self.kind = record["kind"]
        self.name = record["name"]
        self.span = record["span"]
        self.line = self.span[0]
        self.clock = record.get("clock", 0)  # at which it is defined
        self.parent: Scope | None = module.scope(record["parent"]) if index else None
        self.is_method = bool(
            self.kind == "function" and self.parent and self.parent.kind == "class"
        )
        self.parameters = typed(f.Parameter, record.get("parameters"))
        self.names = Watched(record["names"], _bindings)
        self.decorators = record.get("decorators", [])  # the calls that apply them, innermost first
        self.free = record.get("free", [])  # if it is local, what it reads and does not bind
        self.declared = record.get("declared", {})  # True for `global`, False for `nonlocal`
        self.gives = record.get("gives", "")  # `SCALAR` or `NUMERIC`, if its result is annotated so
        self.pickling = record.get("pickling")
        self.bases = record.get("bases", [])
        self.fields = typed(f.Field, record.get("fields"))
        self.attributes = record.get("attributes", [])  # those that its methods read from `self`

    def __repr__(self) -> str:
        return f"<{self.module.path}:{self.line} {self.symbol}>"

    def reads(self) -> list[str]:
        """Which facts of its statements have been read, and after a `=`, which of its names."""
        return [*vars(self).keys() & ON_DEMAND, *(f"={name}" for name in self.names.asked)]

    @cached_property
    def stores(self) -> list[f.Store]:
        return typed(f.Store, self._record.get("stores"))

    @cached_property
    def returns(self) -> list[f.Exit]:
        return typed(f.Exit, self._record.get("returns"))

    @cached_property
    def yields(self) -> list[f.Exit]:
        return typed(f.Exit, self._record.get("yields"))

    @cached_property
    def tests(self) -> list[f.Test]:
        return typed(f.Test, self._record.get("tests"))

    @cached_property
    def type_tests(self) -> dict[str, list[f.TypeTest]]:
        return {n: typed(f.TypeTest, t) for n, t in self._record.get("type_tests", {}).items()}

    @cached_property
    def operands(self) -> list[list[Any]]:
        """`[special method, object, lines]`, for each that its syntax runs."""
        return list(self._record["summary"][3])

    @cached_property
    def blocks(self) -> list[f.Block]:
        """Those of the outermost function that it is in."""
        return self.module._blocks_near(self.index)

    @cached_property
    def summary(self) -> Summary:
        calls = self.module.calls
        return summarise(self._record, (calls[i] for i in self.module._calls_of(self.index)))

    @cached_property
    def onward_calls(self) -> set[tuple[str, str]]:
        """The object and name of its calls through a base, and of those with its own name."""
        module, found = self.module, set()
        bases = {"super()", *map(module.word, self.parent.bases if self.parent else ())}
        for callee in (module.calls[index].callee for index in module._calls_of(self.index)):
            owner = module.word(callee[1]) if callee and callee[0] == f.ATTR else ""
            if (owner and owner in bases) or module.word(callee) == self.name:
                found.add((owner, module.word(callee)))
        return found

    @cached_property
    def raises(self) -> list[f.Exit]:
        return typed(f.Exit, self._record.get("raises"))

    @cached_property
    def symbol(self) -> str:
        parent = self.parent
        if parent is None or parent.declared.get(self.name):
            return self.name
        return parent.qualify(self.name)

    def qualify(self, name: str) -> str:
        if self.kind == "module":
            return name
        return f"{self.symbol}.{name}" if self.kind == "class" else f"{self.symbol}.<locals>.{name}"

    @cached_property
    def is_local(self) -> bool:
        """Whether it stands inside a function."""
        parent = self.parent
        return parent is not None and (parent.kind in ("function", "lambda") or parent.is_local)

    @cached_property
    def definition(self) -> Definition:
        line, column, end_line, _ = self.span
        place = Place(self.module.path, line, column)
        return Definition(place, end_line, self.kind, self.name, self.symbol)

    @cached_property
    def decorator_words(self) -> frozenset[str]:
        calls = self.module.calls
        words = (last_word(calls[index].callee, calls) for index in self.decorators)
        return frozenset(word.removesuffix("()") for word in words)

    @cached_property
    def binds(self) -> str:
        """What a method's first parameter is: an `instance`, its `class`, or `nothing`."""
        return f.first_parameter(self.name, self.decorator_words) if self.is_method else "nothing"

    @cached_property
    def is_property(self) -> bool:
        return any(word.lower().endswith("property") for word in self.decorator_words)

    @cached_property
    def own_stores(self) -> list[f.Store]:
        """Its stores into `self`."""
        return list(filter(self.is_own, self.stores))

    def is_own(self, store: f.Store) -> bool:
        owner = store.owner
        is_named = self.binds == "instance" and self.parameters and owner and owner[0] == f.NAME
        return bool(is_named and owner[1] == self.parameters[0].name)

    @cached_property
    def own_stores_by_attribute(self) -> dict[str, list[f.Store]]:
        found: dict[str, list[f.Store]] = {}
        for store in self.own_stores:
            found.setdefault(store.attribute, []).append(store)
        return found

    @cached_property
    def other_stores(self) -> list[f.Store]:
        own = set(map(id, self.own_stores))
        return [store for store in self.stores if id(store) not in own]

    @cached_property
    def stores_by_variable(self) -> dict[str, list[f.Store]]:
        found: dict[str, list[f.Store]] = {}
        for store in self.other_stores:
            if store.owner and store.owner[0] == f.NAME:
                found.setdefault(store.owner[1], []).append(store)
        return found

    @cached_property
    def children(self) -> list[Scope]:
        return [self.module.scope(index) for index in self._record.get("children", ())]

    def children_named(self, name: str) -> list[Scope]:
        """The `def` and `class` statements that bind a (mangled) name. No other is loaded."""
        values = (binding.value for binding in self.names.get(name, ()))
        defined = (self.module.scope(value[1]) for value in values if value and value[0] == f.DEF)
        return [scope for scope in defined if scope.kind != "lambda" and scope.parent is self]

    @cached_property
    def calls(self) -> list[int]:
        return self.module._calls_of(self.index)

    @cached_property
    def called_words(self) -> list[str]:
        calls = self.module.calls
        return [last_word(calls[index].callee, calls) for index in self.calls]

    @cached_property
    def members(self) -> set[str]:
        """What a class binds in its body, declares as a field, or stores into `self`."""
        return {
            *self._record["names"],
            *(field.name for field in self.fields),
            *self._record.get("stored", ()),
        }

    def assigned(self) -> list[Expr]:
        """The expressions that it binds, stores, returns or yields."""
        bound = [binding.value for bindings in self.names.values() for binding in bindings]
        given = [each.value for each in self.returns + self.yields]
        return bound + [store.value for store in self.stores] + given

    @cached_property
    def operands_by_word(self) -> dict[object, list[Expr]]:
        """The names, attributes and constants that it passes, stores or returns."""
        word = self.module.word
        return _grouped((e[1] if e[0] == f.CONST else word(e), e) for e in self._operands())

    def _operands(self) -> Iterator[Expr]:
        pending = [parameter.default for child in self.children for parameter in child.parameters]
        for index, word in zip(self.calls, self.called_words, strict=True):
            call = self.module.calls[index]
            if call.callee and call.callee[0] not in (f.NAME, f.ATTR):
                pending.append(call.callee)
            if word not in f.TYPE_TESTS:
                pending += [*call.arguments, *(value for _, value in call.keywords)]
        pending += self.assigned()
        for expr in pending:
            tag = expr[0] if expr else None
            if tag in (f.NAME, f.ATTR, f.CONST):
                yield expr
            elif tag in (f.SEQUENCE, f.EITHER):
                pending += expr[1]
            elif tag == f.MAPPING:
                pending += [part for pair in expr[1] for part in pair if part != f.STAR]
            elif tag == f.JOIN:
                pending += expr[1:3]
            elif tag in (f.STAR, f.GENERATOR, f.ITEM, f.EACH, f.NTH):
                pending.append(expr[1])

    def factory(self, call: f.Call) -> Definition:
        """A call in this scope that makes a class."""
        first = call.arguments[0] if call.arguments else None
        name = str(first[1]) if first and first[0] == f.CONST else "<type>"
        place = self.place(call.span)
        return Definition(place, place.end[0], "factory", name, self.qualify(name))

    def holds_line(self, line: int) -> bool:
        """Whether a line is in its own code. That of a module leaves out its functions."""
        if self.kind == "module":
            return self.module.function_at(line) is self
        return bool(self.line <= line <= self.span[2])

    def within(self, other: Scope) -> bool:
        return self is other or (self.parent is not None and self.parent.within(other))

    def place(self, span: f.Span) -> Place:
        return Place(self.module.path, span[0], span[1], (span[2], span[3]))


class ByWord(Generic[T]):
    """A table of a module's that is filled from just the parts in which a word stands."""

    def __init__(self, parts: Parts, entries: Callable[[int], Iterable[tuple[str, T]]]) -> None:
        self._parts = parts
        self._entries = entries
        self._by_part: dict[int, dict[str, list[T]]] = {}
        self._found: dict[str, list[T]] = {}

    def __getitem__(self, word: str) -> list[T]:
        found = self._found.get(word)
        if found is None:
            found = self._found[word] = []
            for part in self._parts.mentioning(word):
                if part not in self._by_part:
                    self._by_part[part] = _grouped(self._entries(part))
                found += self._by_part[part].get(word, ())
        return found


class Module:
    def __init__(self, path: str, facts: Facts) -> None:
        self.path = path
        self.facts = facts
        self.is_test = is_test_path(path)
        self._parts = parts = Parts(facts.body)
        self.records, self.calls, self.blocks = parts.scopes, parts.calls, parts.blocks
        self._scopes: dict[int, Scope] = {}
        self._mentioning: dict[str, list[Scope]] = {}
        self._calls: dict[int, dict[int, list[int]]] = {}
        self._calls_by_span: dict[int, dict[tuple[int, ...], int]] = {}  # by part
        self._scopes_by_start: dict[int, dict[tuple[int, ...], int]] = {}
        self.top = self.scope(0)
        self.star_imports = self.records[0]["stars"]
        self.class_indexes = self.records[0]["classes"]
        self.calls_by_word = ByWord(parts, self._called)
        self.calls_by_handed_word = ByWord(parts, self._handed)
        # By attribute, the stores of more than a constant into anything but `self`.
        self.outside_stores = ByWord(parts, self._outside_stores)

    def scope(self, index: int) -> Scope:
        scope = self._scopes.get(index)
        if scope is None:
            scope = self._scopes[index] = Scope(self, index)
        return scope

    def scopes(self) -> Iterator[Scope]:
        _ = self.top.children  # A function that is added changes this answer too.
        return map(self.scope, range(self._parts.sizes[SCOPES]))

    def scopes_mentioning(self, word: str) -> list[Scope]:
        """The scopes in or around which a word stands. Bindings of globals are in the first."""
        if word not in self._mentioning:
            parts = dict.fromkeys([TOP, *self._parts.mentioning(word)])
            indexes = (index for part in parts for index in self._parts.indexes(part)[SCOPES])
            self._mentioning[word] = list(map(self.scope, indexes))
        return self._mentioning[word]

    def extents(self) -> list[Extent]:
        """Those of the functions that are in no function."""
        return self._parts.extents()

    def all_calls(self) -> Iterator[tuple[int, f.Call]]:
        indexes = sorted(index for scope in self.scopes() for index in scope.calls)
        return ((index, self.calls[index]) for index in indexes)

    def reads(self) -> tuple[set[str], dict[str, list[str]]]:
        """The words that it has been searched for, and by index, what was read of each scope."""
        scopes = ((str(index), scope.reads()) for index, scope in self._scopes.items())
        return self._parts.asked, {index: read for index, read in scopes if read}

    @cached_property
    def classes(self) -> list[Scope]:
        return [self.scope(index) for index in self.class_indexes]

    def classes_named(self, name: str) -> list[Scope]:
        return [cls for cls in self.classes if cls.name == name]

    def classes_with_member(self, name: str) -> list[Scope]:
        return self._classes_by_member.get(name, [])

    def classes_with_base(self, word: str) -> list[Scope]:
        return self._classes_by_base.get(word, [])

    @cached_property
    def _classes_by_member(self) -> dict[str, list[Scope]]:
        return _grouped((name, cls) for cls in self.classes for name in cls.members)

    @cached_property
    def _classes_by_base(self) -> dict[str, list[Scope]]:
        return _grouped(
            (self.word(base[1] if base and base[0] == f.ITEM else base), cls)
            for cls in self.classes
            for base in cls.bases
        )

    def call_at(self, place: Place) -> int | None:
        """The call that is written at a place; or else, the applying of a decorator there."""
        span = place.line, place.column, *place.end
        for part in (self._parts.from_line(place.line), TOP):
            if part not in self._calls_by_span:
                indexes = reversed(self._parts.indexes(part)[CALLS])
                self._calls_by_span[part] = {tuple(self.calls[i].span): i for i in indexes}
            if span in self._calls_by_span[part]:
                return self._calls_by_span[part][span]
        return None

    def chained_calls(self, index: int) -> list[f.Call]:
        """A call, and those of the methods that are chained to it: `a().b().c()`."""
        chain, links = [self.calls[index]], [[f.CALL, index]]
        for later in self.scope(chain[0].scope).calls:
            callee = self.calls[later].callee
            if later > index and callee and callee[0] == f.ATTR and callee[1] == links[-1]:
                chain.append(self.calls[later])
                links.append([f.CALL, later])
        return chain

    def applies_decorator(self, index: int) -> bool:
        given: Expr = [f.CALL, index]
        while given and given[0] == f.CALL:
            given = next(iter(self.calls[given[1]].arguments), None)
        return bool(given and given[0] == f.DEF and given[2])

    def scope_of_call(self, index: int) -> Scope:
        return self.scope(self.calls[index].scope)

    def scope_at(self, line: int, column: int) -> Scope:
        """The function, lambda or class that starts at a position."""
        for part in (self._parts.from_line(line), TOP):
            if part not in self._scopes_by_start:
                indexes = filter(None, reversed(self._parts.indexes(part)[SCOPES]))
                starts = {tuple(self.records[i]["span"][:2]): i for i in indexes}
                self._scopes_by_start[part] = starts
            if index := self._scopes_by_start[part].get((line, column)):
                return self.scope(index)
        raise KeyError(f"{self.path}:{line}:{column}")

    def function_at(self, line: int) -> Scope:
        """The outermost function around a line, or else the module."""
        part = self._parts.from_line(line)
        above = self.scope(self._parts.indexes(part)[SCOPES][0])
        return above if part != TOP and above.holds_line(line) else self.top

    def word(self, expr: Expr) -> str:
        return last_word(expr, self.calls)

    def enclosing_blocks(self, index: int) -> Iterator[f.Block]:
        while index > 0:
            yield self.blocks[index]
            index = self.blocks[index].parent

    def is_in_a_branch(self, block: int) -> bool:
        return any(outer.kind == "branch" for outer in self.enclosing_blocks(block))

    def _blocks_near(self, scope: int) -> list[f.Block]:
        indexes = self._parts.indexes(self._parts.holding(SCOPES, scope))[BLOCKS]
        return [self.blocks[index] for index in indexes]

    def makes_class(self, index: int) -> bool:
        call = self.calls[index]
        word = self.word(call.callee)
        count = len(call.arguments) + len(call.keywords)
        return word in f.CLASS_FACTORIES and count >= (3 if word == "type" else 2)

    def _calls_of(self, scope: int) -> list[int]:
        part = self._parts.holding(SCOPES, scope)
        if part not in self._calls:
            indexes = self._parts.indexes(part)[CALLS]
            self._calls[part] = _grouped((self.calls[i].scope, i) for i in indexes)
        return self._calls[part].get(scope, [])

    def _called(self, part: int) -> Iterator[tuple[str, int]]:
        calls = self.calls
        for index in self._parts.indexes(part)[CALLS]:
            yield last_word(calls[index].callee, calls), index

    def _handed(self, part: int) -> Iterator[tuple[str, int]]:
        for index in self._parts.indexes(part)[CALLS]:
            for word in dict.fromkeys(handed_words(self.calls[index], self.calls)):
                yield word, index

    def _outside_stores(self, part: int) -> Iterator[tuple[str, f.Store]]:
        for index in self._parts.indexes(part)[SCOPES]:
            for store in self.scope(index).other_stores if "stores" in self.records[index] else ():
                if store.value and store.value[0] != f.CONST:
                    yield store.attribute, store


def _bindings(records: list[f.Binding]) -> list[f.Binding]:
    return typed(f.Binding, records)


def _grouped(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for key, item in pairs:
        if key in groups:
            groups[key].append(item)
        else:
            groups[key] = [item]
    return groups


@functools.cache
def is_test_path(path: str) -> bool:
    return _TEST_PATH.search(path) is not None
