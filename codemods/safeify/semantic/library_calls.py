"""What a library's call does with a value that is being followed, going by the catalog."""

from __future__ import annotations

import ast
import string
from collections.abc import Iterator

from safeify.catalog.entries import Arguments, Boundary
from safeify.semantic import nodes
from safeify.semantic.arguments import argument
from safeify.semantic.effects import CallEffects
from safeify.semantic.values import (
    KEPT,
    RESULT,
    WHOLE,
    HandedTo,
    Key,
    Outcome,
    Part,
    PutInto,
    Tracked,
    Use,
    UseKind,
    key_of,
)

_FORMATTER = string.Formatter()


class LibraryCall:
    """One call, and one of its operands that is being followed."""

    def __init__(self, call: CallEffects, value: Tracked) -> None:
        self._call = call
        self._node = call.node
        self._value = value
        self._result = value.at(call.node)

    def _use(self, kind: UseKind, keys: Part = (), *, doubtful: bool = False) -> Use:
        is_method = nodes.method_call(self._call.file, self._value.site.node) is self._node
        name = self._call.word if is_method else next(iter(self._call.names), self._call.word)
        return Use(kind, self._value, name, self._node, keys, doubtful)

    def _key(self, position: int) -> Key:
        given = self._node.args[position : position + 1]
        return key_of(self._value, given[0]) if given else None

    def _item(self, key: Key = None) -> list[Tracked]:
        """The call's result, as an item of the value."""
        return list(filter(None, [self._result.unwrapped(key)]))

    def _items(self, *keys: Key) -> list[Tracked]:
        """The call's result, as a collection of the value's items."""
        return [item.wrapped(None, *keys) for item in self._item()]

    # --- The value is the receiver

    def of_receiver(self) -> Iterator[Outcome]:
        call, value = self._call, self._value
        if call.does("gets-item"):
            yield from self._item(self._key(0))
        elif call.does("gives-values") or (call.word == "items" and not self._node.args):
            yield from self._items(*[1] * (call.word == "items"))
        elif call.does("gives-view") or (value.inside and call.word == "copy"):
            yield self._result
        elif value.inside and (member := value.at(self._node.func).unwrapped(call.word)):
            if value.inside[0] is not None:
                yield member
        elif not value.inside:
            yield self._result._replace(part=(*value.part, call.word, RESULT))
        if value.inside:
            yield self._use("send" if call.boundaries else "method")
        elif call.changes_receiver():
            yield from self._changes()
            yield from [] if call.is_for_effect else [self._use("method")]
        else:
            is_suspect = call.is_for_effect or call.does("may-mutate", "mutates")
            keys = (self._key(0),) if call.does("gets-item") else ()
            yield self._use("method", keys, doubtful=is_suspect and not call.is_output())

    def _changes(self) -> Iterator[Use]:
        call = self._call
        kind: UseKind = "remove" if call.does("removes-item") or "del" in call.word else "change"
        keys: list[Key] = [None]
        if call.word == "update" and not self._node.args:
            keys = [keyword.arg for keyword in self._node.keywords]
        elif call.does("gets-item") or nodes.is_dunder(call.word):
            keys = [self._key(0)]
        yield from (self._use(kind, (key,)) for key in keys)

    # --- The value is an argument

    def of_argument(self) -> list[Outcome]:
        ways = (self._sent, self._by_name, self._formatted, self._stored, self._kept, self._used)
        return next(filter(None, (list(way()) for way in ways)))

    @property
    def _position(self) -> int | None:
        node = self._value.site.node
        return next((i for i, given in enumerate(self._node.args) if given is node), None)

    @property
    def _keyword(self) -> str | None:
        return getattr(self._value.site.parent, "arg", None)

    def _is_among(self, wanted: Arguments) -> bool:
        given = (argument(self._node, keyword, position) for keyword, position in wanted.items())
        return any(node is self._value.site.node for node in given)

    def _sent(self) -> Iterator[Outcome]:
        for boundary in self._call.boundaries or self._call.inherited_boundaries:
            yield self._use("send")
            yield from self._to_worker(boundary)
            if boundary.starts and not boundary.results:  # a process, pool or loader
                yield self._result.wrapped(KEPT)

    def _to_worker(self, boundary: Boundary) -> Iterator[HandedTo]:
        """The value as an argument of the functions that the worker runs."""
        value, position = self._value._replace(in_worker=True), self._position
        places = ((name, boundary.sends.get(name, -1)) for name in boundary.runs)
        functions = list(filter(None, (argument(self._node, *place) for place in places)))
        if any(function is value.site.node for function in functions):
            return
        for function in functions:
            offset = self._node.args.index(function) + 1 if function in self._node.args else 1
            index = None if position is None else position - offset
            if self._is_among(boundary.sends):
                yield from self._unpacked(function, value)
            elif self._is_among(boundary.sends_items) or boundary.sends_rest_items is not None:
                for item in filter(None, [value.unwrapped(None)]):
                    is_starred = "star" in self._call.word
                    yield from self._unpacked(function, item) if is_starred else ()
                    yield from () if is_starred else [HandedTo(function, item, index or 0)]
            elif boundary.sends_rest is not None:
                yield HandedTo(function, value, self._keyword or index)

    def _unpacked(self, function: ast.expr, packed: Tracked) -> Iterator[HandedTo]:
        """A tuple or dict of arguments."""
        key = packed.inside[0] if packed.inside else None
        written = getattr(packed.site.node, "elts", None)
        if item := packed.unwrapped(key):
            yield HandedTo(function, item, key, len(written) if written else None)

    def _by_name(self) -> Iterator[Outcome]:
        """`getattr` and its like."""
        word, position, arguments = self._call.word, self._position, self._node.args
        is_builtin = self._call.file.is_builtin(self._node.func, word)
        is_unbound = word in ("__setattr__", "__delattr__") and len(arguments) > 1 + ("set" in word)
        if not (is_builtin or is_unbound):
            return
        if position == 0 and word in ("getattr", "hasattr"):
            yield self._use("read", (self._key(1),))
            yield from self._item(self._key(1)) if word == "getattr" else ()
        elif position == 0 and word.strip("_") in ("setattr", "delattr"):
            yield self._use("change" if "set" in word else "remove", (self._key(1),))
        elif position == 0 and word in ("vars", "type") and len(arguments) == 1:
            yield from (self._use("inspect"), self._result)
        elif position == 2 and word == "getattr":
            yield self._result
        elif position == 2 and word.strip("_") == "setattr":
            key = self._key(1)
            yield self._use("store")
            owner = self._call.file.resolve(arguments[0])
            if owner.classes or (owner.unknown and not owner.instances):
                yield Use("inspect", self._value, "__get__")
            yield PutInto(
                arguments[0], self._value.wrapped(key), key if isinstance(key, str) else None
            )
        elif position == 2 and word == "type":
            yield Use("inspect", self._value._replace(inside=self._value.inside[1:]), "__get__")

    def _formatted(self) -> Iterator[Outcome]:
        """`"{0.__name__}".format(value)` reads an attribute."""
        template = getattr(self._node.func, "value", None)
        if self._call.word != "format" or template is None:
            return
        texts = [text for text in self._call.constants(template) if isinstance(text, str)]
        yield self._use("read")
        try:
            fields = [name or "" for text in texts for _, name, _, _ in _FORMATTER.parse(text)]
        except ValueError:
            return
        yield from (self._use("read", (f.split(".")[1],)) for f in fields if "." in f)

    def _stored(self) -> Iterator[Outcome]:
        """`items.append(value)` and its like."""
        call, value = self._call, self._value
        receiver = getattr(self._node.func, "value", None)
        is_last = self._position in (None, len(self._node.args) - 1)
        if receiver is None or not is_last:
            return
        if call.does("gets-item") and self._position == 1:
            yield self._result
        # `numpy.add(a, b)` is a function of a module, which keeps nothing.
        owner = call.file.resolve(receiver).library
        if call.does("adds") and not (owner and all(map(str.isidentifier, owner))):
            is_merged = call.word.startswith(("extend", "update")) and not self._keyword
            key = self._keyword or (self._key(0) if call.does("gets-item") else None)
            yield self._use("store")
            yield from [self._use("compare")] if call.word == "add" else ()
            if not is_merged:
                yield PutInto(receiver, value.wrapped(key))
            elif item := value.unwrapped(None):
                yield PutInto(receiver, value if value.inside else item.wrapped(None))

    def _kept(self) -> Iterator[Outcome]:
        """The call's result is the value, or holds it."""
        call, catalog, position = self._call, self._call.catalog, self._position
        if call.does("binds-arguments"):
            yield self._use("store")
            yield self._result.wrapped(KEPT)
            if position != 0 and self._node.args:
                parameter = self._keyword or (position and position - 1)
                yield HandedTo(self._node.args[0], self._value, parameter)
        elif call.does("copies-argument", "deep-copies", "compiles"):
            yield self._use("copy")
            # A function's copy is the function, and a shallow copy holds what the original holds.
            if self._value.inside and call.does("copies-argument"):
                yield self._result
        elif holders := [catalog.holders[name] for name in call.names if name in catalog.holders]:
            yield self._use("store")
            is_namespace = any(each.keeps_rest == 0 for each in holders) and self._keyword
            held = self._value.wrapped(self._keyword if is_namespace else KEPT)
            receiver = getattr(self._node.func, "value", None)
            in_place = receiver is not None and any(each.in_place for each in holders)
            yield PutInto(receiver, held) if in_place and receiver else held.at(self._node)
        elif not call.does("passes-items"):
            for entry in filter(None, map(catalog.passthroughs.get, call.names)):
                yield self._use("read")
                if entry.returns in ("items", "groups"):
                    yield from self._items(*[None] * (entry.returns == "groups"))
                elif entry.returns == "arguments" or position == entry.position:
                    yield self._result

    def _used(self) -> Iterator[Outcome]:
        call, value, position = self._call, self._value, self._position
        is_callback = (
            self._keyword
            or (position == 0 and not call.does("picks-item"))
            or not call.does("iterates")
        )
        if call.changes_argument(value.site.node) and not call.does("picks-item"):
            yield self._use("change", (None,))
        elif call.does("calls-argument") and is_callback and self._is_callable():
            yield self._use("call")
        elif self._keyword and call.word in ("dict", "OrderedDict"):
            yield from (self._use("store"), self._result.wrapped(self._keyword))
        elif call.does("iterates", "picks-item"):
            yield self._use("iterate")
            yield from self._iterated()
        elif call.does("compares"):
            yield self._use("compare")
        elif call.does("introspects"):
            yield self._use("inspect")
        elif call.does("gets-item") and position == 0:
            yield self._use("compare")._replace(name="key")
        elif call.does("calls-argument"):
            yield self._use("read")
            for function in self._callbacks():
                yield from self._unpacked(function, value) if value.inside else ()
                yield from () if value.inside else [HandedTo(function, value, None)]
        elif position == 0 and (hook := self._hook()):
            yield from (self._use("read"), HandedTo(hook, value._replace(inside=()), 0))
        elif call.does("reads-argument", "computes", "seeds", "changes-files") or call.is_output():
            yield self._use("read")
        else:
            is_function = not any("(" in name for name in call.names)
            doubtful = call.is_for_effect and (not call.names or is_function)
            yield self._use("escape", WHOLE, doubtful=doubtful or call.word == "exec")

    def _hook(self) -> ast.expr | None:
        """The project's function that an encoder asks about what it does not know."""
        entry = self._call.find("asks-hook")
        hook = self._call.keyword(*entry.keywords) if entry else None
        return hook if hook in self._callbacks() else None

    def _is_callable(self) -> bool:
        """Whether this argument is the function, and not the data, of a call such as `map`."""
        if self._keyword:
            return self._keyword not in ("args", "kwargs", "default", "iterable")
        takes_data_first = self._call.word in ("sorted", "min", "max", "groupby", "accumulate")
        resolved = self._value.site.resolve()
        is_first = self._position == 0 and not takes_data_first
        return is_first or bool(resolved.functions or resolved.classes)

    def _iterated(self) -> Iterator[Outcome]:
        call, word = self._call, self._call.word
        if call.does("picks-item"):
            yield from self._item()
        elif word in ("enumerate", "zip"):
            yield from self._items(1 if word == "enumerate" else self._position)
        elif word in ("dict", "OrderedDict") and self._value.inside:
            pairs = self._value.inside[:2] == (None, 1)
            yield (
                self._result._replace(inside=(None, *self._value.inside[2:]))
                if pairs
                else self._result
            )
        elif call.does("passes-items"):
            yield from self._items()
        for function in self._callbacks() if call.does("calls-argument") else ():
            for item in filter(None, [self._value.unwrapped(None)]):
                yield HandedTo(function, item, None if len(self._node.args) > 2 else 0)

    def _callbacks(self) -> list[ast.expr]:
        """The call's other arguments that are functions of the project."""
        given = [*self._node.args, *(keyword.value for keyword in self._node.keywords)]
        others = (node for node in given if node is not self._value.site.node)
        return [node for node in others if self._call.file.resolve(node).functions]
